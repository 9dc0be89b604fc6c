"""How long the page takes to open with 20,000 workloads, served from Apache Kafka and saved as a file."""

import shutil
import statistics
import tempfile
from pathlib import Path

import numpy as np
import psutil
from playwright.sync_api import sync_playwright

from streams.web import page as pages
from tests import shop
from tests.kafka import Kafka
from tests.web.serving import Server

WORKLOADS = 20_000
OPENINGS = 5
# Two frames after the rows are there, they have been painted.
PAINTED = """() => new Promise((done) => {
  const last = () => requestAnimationFrame(end);
  const look = () => requestAnimationFrame(document.querySelector("#rows td") ? last : look);
  const end = () => done(performance.now() / 1000);
  look();
})"""


def varied(value, noise):
    """With series of its own, so that the saved page compresses as a real one does."""
    if isinstance(value, dict):
        return {key: varied(inner, noise) for key, inner in value.items()}
    if isinstance(value, list) and value and not isinstance(value[0], dict):
        return (np.array([item or 0 for item in value]) * noise.uniform(0.8, 1.2, len(value))).astype(int).tolist()
    return [varied(item, noise) for item in value] if isinstance(value, list) else value


def messages():
    noise = np.random.default_rng(0)
    yield from shop.advice()
    for number in range(WORKLOADS):
        name = f"service-{number * 7919 % WORKLOADS}"
        replicas, resources = shop.renamed(name, namespace=f"team-{number % 200}")
        yield from (replicas, varied(resources, noise))
        yield shop.one(
            "cost",
            id=f"cost/demo/{name}",
            scope="workload",
            name=f"team-{number % 200}/Deployment/{name}",
            per_hour=number * 31 % 977 / 1000,
            start=shop.hours_ago(0)[:13] + ":00:00Z",
        )


def open_page(label, url):
    """The wall clock runs from the request to the painted table. The CPU time is that of the page's thread."""
    walls, cpus = [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for _ in range(OPENINGS):
            with browser.new_context() as context:
                tools = context.new_cdp_session(page := context.new_page())
                tools.send("Performance.enable", {"timeDomain": "threadTicks"})
                page.goto(url, wait_until="commit")
                walls.append(page.evaluate(PAINTED))
                metrics = {it["name"]: it["value"] for it in tools.send("Performance.getMetrics")["metrics"]}
                cpus.append(metrics["ThreadTime"])
    wall, cpu = statistics.median(walls), statistics.median(cpus)
    print(f"{label}: opens in {wall:.2f} s (median of {OPENINGS}; first {walls[0]:.2f} s), {cpu:.2f} browser CPU s")


def cpu_seconds(process, work):
    before = sum(process.cpu_times()[:2])
    work()
    return sum(process.cpu_times()[:2]) - before


def main(folder):
    with Kafka(folder).format() as kafka, Server(kafka, folder) as server:
        server.publish(*messages())
        process = psutil.Process(server.start(token=None).process.pid)
        print(f"serve: {sum(process.cpu_times()[:2]):.1f} CPU s to start, {process.memory_info().rss / 2**20:.0f} MiB")
        print(f"/: {cpu_seconds(process, lambda: server.get('/')):.2f} CPU s the first time")
        open_page("served", server.url)
        print(f"/: {cpu_seconds(process, lambda: server.get('/')):.2f} CPU s")
        print(f"/metrics: {cpu_seconds(process, lambda: server.get('/metrics')):.2f} CPU s")
    with (path := folder / "page.html").open("wb") as file:
        file.writelines(pages.saved(shop.board(messages())))
    open_page(f"saved, {path.stat().st_size / 2**20:.0f} MiB", path.as_uri())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
