from datetime import datetime

import yaml

from streams.web.alertmanager import Outbox
from tests import shop
from tests.builders import DAY, HOUR, START, stamp
from tests.harness import require
from tests.kafka import until
from tests.web.serving import get, running


def alert(time=START, **changes):
    fields = {"id": "alert/prod/oom_kills/cart", "cluster": "prod", "time": stamp(time), "reason": "Raise its memory."}
    fields |= {"type": "alert", "name": "oom_kills", "status": "firing", "severity": "warning", "labels": {}}
    return fields | changes


def sent(outbox, now, *alerts, delivered=True):
    """Each alert's severity, and how many seconds from now it ends."""
    due = outbox.due(shop.board(alerts).clusters.values(), START + now)
    if due and delivered:
        outbox.delivered(START + now)
    return {it["labels"]["severity"]: datetime.fromisoformat(it["endsAt"]).timestamp() - START - now for it in due}


def test_an_alert_is_resent_while_it_fires_and_its_end_is_repeated_for_five_minutes():
    outbox = Outbox()
    assert sent(outbox, 0, alert(), delivered=False) == {"warning": 300}
    assert sent(outbox, 5, alert()) == {"warning": 300}
    assert sent(outbox, 30, alert()) == {}
    assert sent(outbox, 65, alert()) == {"warning": 300}
    assert sent(outbox, 70, alert(severity="critical")) == {"critical": 300, "warning": 0}
    assert sent(outbox, 80) == {"critical": 0, "warning": -10}
    assert sent(outbox, 375) == {"critical": -295}
    assert sent(outbox, 500) == {}


def test_an_alert_keeps_its_start_until_it_has_ended():
    outbox = Outbox()
    for now, alerts in ((0, [alert()]), (100, [alert()]), (200, [])):
        (due,) = outbox.due(shop.board(alerts).clusters.values(), START + now)
        assert datetime.fromisoformat(due["startsAt"]).timestamp() == START


def test_replayed_history_pages_nobody_but_a_long_silence_does():
    assert sent(Outbox(), 3 * HOUR, alert()) == {}
    assert sent(Outbox(), 3 * DAY, alert(name="cluster_silent")) == {"warning": 300}


def test_an_alert_that_is_never_published_again_keeps_firing():
    advice = shop.one("savings", cluster="prod", time=stamp(START + DAY))
    assert sent(outbox := Outbox(), DAY, alert(), advice) == {"warning": 300}
    assert sent(outbox, 2 * DAY, alert(), advice) == {"warning": 300}


def test_alertmanager_shows_an_alert_firing_then_resolved(server, tmp_path):
    require("prometheus-alertmanager")
    labels = {"workload": shop.HOSTILE, "app.kubernetes.io/team": "shop", "9": "x", "alertname": "Other", "zone": ""}
    live = alert(labels=labels) | {"time": shop.hours_ago(0)}
    server.publish(live, alert(id="alert/prod/old"))

    def shown():
        answer = get(server.alertmanager_port, "/api/v2/alerts?filter=cluster%3Dprod")
        return answer.json if answer.status == 200 else None

    (tmp_path / "routes.yml").write_text(
        yaml.safe_dump({"route": {"receiver": "none"}, "receivers": [{"name": "none"}]})
    )
    flags = "--config.file=routes.yml", "--storage.path=data", "--cluster.listen-address="
    # It starts after the alert was first sent, so this takes a retry.
    with running(
        "prometheus-alertmanager", *flags, f"--web.listen-address=127.0.0.1:{server.alertmanager_port}", cwd=tmp_path
    ):
        (firing,) = until(shown)
        assert firing["status"]["state"] == "active"
        assert firing["annotations"] == {"summary": "Raise its memory."}
        assert datetime.fromisoformat(firing["startsAt"]) <= datetime.fromisoformat(firing["updatedAt"])
        own = {"alertname": "KubetideOomKills", "cluster": "prod", "severity": "warning"}
        assert firing["labels"] == own | {"workload": shop.HOSTILE, "app_kubernetes_io_team": "shop", "_9": "x"}
        server.publish(live | {"status": "resolved"})
        until(lambda: shown() == [], seconds=30)
