"""What counts as news."""

from streams.engine.ledger import Ledger
from streams.events.alerts import Alert
from streams.events.base import moment
from streams.events.placement import Eviction
from tests.builders import HOUR, MINUTE, START


def news(ledger, *arguments, **options):
    return list(ledger.news(*arguments, **options))


def drain(now, saving=1.0):
    fields = {
        "id": "eviction/c/n",
        "cluster": "c",
        "time": moment(now),
        "valid_until": moment(now + HOUR),
        "reason": "",
    }
    return {
        "evictions": {
            fields["id"]: Eviction.model_construct(**fields, node="n", pods=[], saving_per_hour=saving, blocked_by=None)
        }
    }


def test_only_changes_and_heartbeats_are_news_until_the_input_settles():
    ledger = Ledger()
    minutes = [
        minute for minute in range(0, 100, 10) if news(ledger, drain(now := START + minute * MINUTE), now, False)
    ]
    assert minutes == [0, 20, 40, 60, 80]
    assert len(news(ledger, {}, now, settled=True)) == 1
    assert not news(ledger, drain(now), now, settled=True)
    assert len(news(ledger, drain(now, saving=2), now, settled=False)) == 1
    assert [item.value for item in news(ledger, {"evictions": {}}, now, settled=False)] == [None]


def test_an_alert_is_resolved_even_by_a_successor():
    alert = Alert(
        id="alert/c/x",
        cluster="c",
        time=moment(START),
        reason="",
        name="x",
        status="firing",
        severity="info",
        labels={},
    )
    ledger, restored, surprised = Ledger(), Ledger(), Ledger()
    (fired,) = news(ledger, {"alerts": {alert.id: alert}}, START, settled=False)
    restored.load("alerts", ledger.save()["alerts"])
    assert not restored.observe("alerts", alert.id, fired.value)
    assert surprised.observe("alerts", alert.id, fired.value)
    for successor in (restored, surprised):
        assert [item.message.status for item in news(successor, {"alerts": {}}, START + 1, False)] == ["resolved"]


def test_what_a_stale_worker_published_is_replaced():
    ledger = Ledger()
    (right,), (stale,) = news(ledger, drain(START), START, False), news(Ledger(), drain(START, saving=9), START, False)
    for value in (stale.value, None):
        assert ledger.observe("evictions", right.id, value)
        assert [item.value for item in news(ledger, drain(START), START, False)] == [right.value]
