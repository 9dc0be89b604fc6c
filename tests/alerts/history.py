"""What an alert did over a replay."""

from datetime import datetime

from tests.builders import MINUTE, START
from tests.harness import advise, advise_all, latest


def firing(events, name, **settings):
    return [each for each in advise(events, "alert", **settings) if each["name"] == name]


def turns(events, name, **settings):
    """Each change of an alert as (minutes since the start, severity or `resolved`, workload).

    Also checks that a new engine, shown everything at once, fires the very same alerts.
    """
    said, found, state = [each for each in advise_all(events, "alert", **settings) if each["name"] == name], [], {}
    for each in said:
        now = each["severity"] if each["status"] == "firing" else "resolved"
        if state.get(each["id"]) != now:
            state[each["id"]] = now
            minutes = (datetime.fromisoformat(each["time"]).timestamp() - START) / MINUTE
            found.append((minutes, now, each["labels"].get("workload")))
    left = {key: each for key, each in latest(said).items() if each["status"] == "firing"}
    assert left == {each["id"]: each for each in firing(events, name, **settings)}
    return found
