"""State stays bounded, and silence is not idleness."""

import gc
import tracemalloc

from streams.engine.engine import Engine
from streams.settings import Settings
from tests.builders import DAY, GIB, HOUR, START, at, deleted, deployment, node, usage
from tests.harness import advise, fed


def day_of_churn(day):
    """A node and a workload that each live for one day, beside a workload that stays."""
    start = START + day * DAY
    passing = [node(f"n-{day}", created=start), *deployment(f"passing-{day}", 2, (f"n-{day}",), created=start)]
    pods = ("steady-0", f"passing-{day}-0", f"passing-{day}-1")
    return (
        at(start, *passing)
        + [usage(pod, 1440, 0.3, GIB / 2, start, 900) for pod in pods]
        + deleted(start + DAY, *passing)
    )


def test_sixty_days_of_churn_leave_memory_and_state_flat():
    engine, parts, sizes = Engine("default", Settings(history={"days": 5})), {}, {}
    fed(at(START, node("n1"), *deployment("steady")), engine)
    for day in range(60):
        if day == 46:
            tracemalloc.start()
        fed(day_of_churn(day), engine).sweep(settled=True)
        parts = {name: part for name, part in (parts | engine.save()).items() if part is not None}
        if day in (10, 53, 59):
            gc.collect()
            sizes[day] = (
                sum(len(piece) for part in parts.values() for piece in part),
                tracemalloc.get_traced_memory()[0],
            )
    tracemalloc.stop()
    assert sizes[59][0] < 1.05 * sizes[10][0]
    assert sizes[59][1] < 1.03 * sizes[53][1]


def test_a_gap_lowers_no_target_and_deletes_no_object():
    events = [*at(START, node("n1"), *deployment("cart")), usage("cart-0", 3 * 1440, 2, 2 * GIB, step=300)]

    def targets(later):
        found = {message["type"]: message for message in advise(events + later)}
        request = found["resources"]["containers"][0]["target"]
        return found["replicas"]["target"], found["replicas"]["live_target"], *request.values()

    heartbeat = [{"type": "MODIFIED", "object": node("n1"), "time": START + 20 * DAY}]
    resumed = [usage("cart-0", 30, 2, 2 * GIB, start=START + 4 * DAY + HOUR, step=300)]
    for later in (heartbeat, resumed):
        assert all(after >= before for before, after in zip(targets([]), targets(later), strict=True))
