"""What reaches sizing from the objects and settings that other packages read."""

from tests.builders import DAY, GIB, HOUR, MIB, START, at, container, deployment, node, stamp, usage
from tests.harness import advise


def target(events, **settings):
    (message,) = advise(events, "resources", **settings)
    return message["containers"][0]["target"]


def test_a_kill_in_an_undated_dump_keeps_its_own_time():
    controller, pod = deployment("cart", containers=[container(limits={"memory": "1Gi"})])
    for finished in (START + 20 * DAY - HOUR, START + 20 * DAY + HOUR):
        killed = {"terminated": {"reason": "OOMKilled", "finishedAt": stamp(finished)}}
        pod["status"]["containerStatuses"][0] |= {"restartCount": 1, "lastState": killed}
        assert target([controller, pod, usage("cart-0", 20 * 1440, 0.5, 300 * MIB, step=900)])["memory_bytes"] > GIB


def test_a_restart_that_only_the_count_tells_of_is_a_start_up():
    controller, pod = deployment("cart")
    events = [*at(START, controller, pod), usage("cart-0", 2 * 1440, lambda time: 0.1 + 1.9 * (time % HOUR < 90), GIB)]
    for count, start in enumerate(range(START, START + 2 * DAY, HOUR), start=1):
        for ready, time in (("False", start), ("True", start + 90)):
            condition = {"type": "Ready", "status": ready, "lastTransitionTime": stamp(time)}
            status = {"conditions": [condition], "containerStatuses": [{"name": "app", "restartCount": count}]}
            events += at(time, pod | {"status": pod["status"] | status})
    assert target(events)["cpu_millicores"] < 150


def test_a_configured_group_lifts_the_cap_of_the_largest_node():
    events = [
        *at(START, node("n1", memory="8Gi"), *deployment("cart")),
        usage("cart-0", 2 * 1440, 0.5, 9 * GIB, step=300),
    ]
    large = {"name": "large", "allocatable": {"cpu": "8", "memory": "32Gi"}}
    assert target(events)["memory_bytes"] <= 8 * GIB < target(events, node_groups=[large])["memory_bytes"]
