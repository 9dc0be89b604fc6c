"""What happened on a mean day."""

from collections import Counter

_HELD = ("node", "pod", "allocatable core", "requested core")


def figures(days):
    """Means a day, but for the shares of demand."""
    total = sum(days, Counter())
    demand = total.pop("demand")
    found = {"bill, USD": total.pop("bill") / len(days)}
    found |= {f"{name}s": total.pop(f"{name}-hours") / 24 / len(days) for name in _HELD}
    found |= {f"CPU demand {name}, %": 100 * total.pop(name, 0) / demand for name in ("unserved", "over request")}
    return found | {name: total[name] / len(days) for name in sorted(total)}


def show(alone, advised):
    columns = [figures(days[first:]) for first in (0, len(alone) // 2) for days in (alone, advised)]
    print(f"{'':38}{'all days':>20}{'second half':>20}\n{'a day':38}" + f"{'alone':>10}{'advised':>10}" * 2)
    for name in columns[1] | columns[0]:
        print(f"{name:38}" + "".join(f"{column.get(name, 0):10.3f}" for column in columns))
