from tests import shop
from tests.harness import kubetide
from tests.web.serving import Server


def test_tail_warns_of_expired_advice_and_outlives_a_foreign_record(kafka, tmp_path):
    topics = Server(kafka, tmp_path)
    topics.publish(*shop.renamed("fresh"), *shop.renamed("stale", valid_until=shop.hours_ago(1)))
    topics.send([("replicas/foreign", b"{")])
    done = kubetide("tail", "--once", *topics.service.options)
    assert done.returncode == 0, done.stderr
    assert "shop/fresh" in done.stdout
    assert done.stdout.splitlines()[-1].startswith("Expired: 2 messages")
    assert "replicas/foreign" in done.stderr
