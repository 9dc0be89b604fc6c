import asyncio
import contextlib
import os
import signal
import socket
import subprocess
from urllib.parse import quote

import jsonschema
import openapi_spec_validator
import psutil
import pytest
import yaml

from streams.broker import following
from streams.broker.client import Broker
from streams.broker.settings import KafkaSettings
from streams.cli.lasting import first_to_end
from streams.events.outputs import MODELS
from streams.web import feed as feeds
from streams.web import metrics
from streams.web import server as web
from tests import shop
from tests.harness import ROOT, kubetide, require
from tests.kafka import free_port, until
from tests.web.serving import TOKEN, Server, get, running

ARN = "arn:aws:eks:eu-west-1:1:cluster/prod"


@pytest.mark.parametrize(
    "path", ["/", "/metrics", "/api/overview", "/api/replicas", "/api/keda/demo/shop/Deployment/cart"]
)
def test_no_data_leaves_without_the_token(server, path):
    for headers in ({}, {"Authorization": "Bearer wrong-\xe9"}, {"Authorization": f"Basic {TOKEN}"}):
        refusal = get(server.port, path, **headers)
        assert refusal.status == 401
        assert "storefront" not in refusal.text
    assert server.get(path).status == 200


def test_every_answer_is_as_the_openapi_document_says(server):
    document = get(server.port, "/openapi.json").json
    openapi_spec_validator.validate(document)
    names = {"cluster": "demo", "namespace": "shop", "kind": "Deployment", "name": "storefront"}
    paths = [path for path in document["paths"] if path.startswith("/api/")]
    assert len(paths) == len(MODELS) + 2
    for path in paths:
        answer = server.get(path.format(**names) + "?limit=3").json
        schema = document["paths"][path]["get"]["responses"]["200"]["content"]["application/json"]["schema"]
        jsonschema.validate(answer, schema | {"components": document["components"]})
        assert answer.get("items", answer)


def test_a_listing_filters_and_pages_the_messages_as_published(server):
    listing = server.get("/api/resources?cluster=demo&namespace=data&offset=1&limit=1").json
    assert listing == {"total": 3, "items": [shop.one("resources", "search")]}
    assert server.get("/api/resources?limit=0").status == 422


def test_keda_gets_the_live_count_or_an_error(server):
    def ask(name):
        return server.get(f"/api/keda/{ARN}/shop/Deployment/{name}")

    cases = {"stale": {"valid_until": shop.hours_ago(0.01)}, "none": {"live_target": None}, "zero": {"live_target": 0}}
    messages = {name: shop.renamed(name, ARN, **changes)[0] for name, changes in cases.items()}
    messages |= {name: shop.renamed(name, ARN, live_target=7)[0] for name in ("good", "spoilt")}
    server.publish(*messages.values())
    until(lambda: server.get(f"/api/replicas?cluster={quote(ARN)}").json["total"] == 5)
    assert ask("good").json == {"replicas": 7}
    assert [ask(name).status for name in (*cases, "unknown")] == [503, 503, 503, 404]
    gauges = [
        line for line in server.get("/metrics").text.splitlines() if "recommended_replicas{" in line and ARN in line
    ]
    assert len(gauges) == 2
    assert all(line.endswith(" 7.0") for line in gauges)

    server.send([(messages["good"]["id"], None), (messages["spoilt"]["id"], b"{broken")])
    until(lambda: ask("good").status == ask("spoilt").status == 404)


def test_the_keda_example_points_at_a_count(server):
    trigger = list(yaml.safe_load_all((ROOT / "deploy/keda.yaml").read_text()))[1]["spec"]["triggers"][0]["metadata"]
    path = trigger["url"].partition(":8080")[2].replace("/default/", "/demo/")
    assert server.get(path).json[trigger["valueLocation"]] == shop.one("replicas", "cart")["live_target"]


def test_promtool_accepts_the_metrics_and_prometheus_scrapes_them(server, tmp_path):
    require("prometheus", "promtool")
    text = server.get("/metrics").text
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
    assert all(f"\nkubetide_{name}{{" in text for name in metrics.GAUGES)

    job = {"job_name": "kubetide", "scrape_interval": "1s", "authorization": {"credentials": TOKEN}}
    job["static_configs"] = [{"targets": [f"127.0.0.1:{server.port}"]}]
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump({"scrape_configs": [job]}))
    port = free_port()

    def query(expression):
        answer = get(port, f"/api/v1/query?query={quote(expression)}")
        return answer.status == 200 and answer.json["data"]["result"]

    flags = "--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address=127.0.0.1:{port}"
    with running("prometheus", *flags, cwd=tmp_path):
        (found,) = until(lambda: query('kubetide_target_cpu_cores{cluster="demo",workload="storefront"}'))
        target = shop.one("resources", "storefront")["containers"][0]["target"]
        assert float(found["value"][1]) == target["cpu_millicores"] / 1000
        assert shop.HOSTILE in {it["metric"]["cluster"] for it in query("kubetide_hourly_saving")}


def test_by_default_it_is_for_this_machine_alone_and_stops_cleanly(kafka, tmp_path):
    with Server(kafka, tmp_path) as server:
        server.start(token=None)
        sockets = psutil.Process(server.process.pid).net_connections()
        assert [it.laddr.ip for it in sockets if it.status == psutil.CONN_LISTEN] == ["127.0.0.1"]
        assert get(server.port, "/", Host=f"localhost:{server.port}").status == 200
        assert get(server.port, "/", Host="rebound.example").status == 421

        taken = kubetide("serve", *server.service.options, "--port", server.port)
        assert (taken.returncode, taken.stderr.count("\n")) == (1, 1)
        assert "in use" in taken.stderr
        server.process.send_signal(signal.SIGTERM)
        assert server.process.wait(10) == 0


def test_an_empty_token_is_a_mistake_and_not_an_open_door():
    done = kubetide("serve", "--broker", "unused", env=os.environ | {"KUBETIDE_TOKEN": ""})
    assert done.returncode == 2
    assert "KUBETIDE_TOKEN" in done.stderr


def test_a_server_cut_off_from_kafka_gives_no_count(kafka, monkeypatch):
    """The count is still valid, but a newer one may exist."""
    monkeypatch.setattr(feeds, "CONTACT_SECONDS", 2)

    async def statuses(address):
        feed, listener = feeds.Feed(), web.listen("127.0.0.1", 0)
        feed.board = shop.board(shop.renamed("web"))
        feed.advice_read.set()
        *followers, contact = feed.readers(Broker(address, "unused", KafkaSettings()))
        for follower in followers:
            follower.close()
        found = []

        async def ask():
            await asyncio.sleep(2.5)
            for path in ("/api/keda/demo/shop/Deployment/web", "/metrics", "/"):
                found.append((await asyncio.to_thread(get, listener.getsockname()[1], path)).status)

        await first_to_end(web.serve(feed, listener, None), contact, ask())
        return found

    assert asyncio.run(statuses(kafka.address)) == [200, 200, 200]
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert asyncio.run(statuses(f"127.0.0.1:{deaf.getsockname()[1]}")) == [503, 503, 200]


def test_a_long_topic_is_read_in_turns_with_the_requests(server):
    server.send((f"cost/long/{number}", None) for number in range(3000))
    broker, read = Broker(server.service.address, server.service.prefix, KafkaSettings()), [0]

    async def follow():
        async with contextlib.aclosing(following.follow(broker, ["costs"])) as records:
            while await anext(records):
                read[-1] += 1

    async def take_turns():
        while True:
            read.extend([0] * bool(read[-1]))
            await asyncio.sleep(0)

    asyncio.run(first_to_end(follow(), take_turns()))
    assert sum(read) >= 3000 and max(read) <= 500
