import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from streams.web import page as pages
from tests import shop
from tests.builders import deployment, node, usage
from tests.harness import kubetide, require, write_events
from tests.kafka import until
from tests.web.serving import TOKEN

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    require("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser):
    """Fails the test on a script error, a breach of the page's policy, or a request to anywhere else."""
    faults = []
    with browser.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        opened = context.new_page()
        opened.on("pageerror", faults.append)
        opened.on("console", lambda it: it.type == "error" and "401" not in it.text and faults.append(it.text))
        opened.on("request", lambda it: it.url.startswith(("file:", "http://127.0.0.1:")) or faults.append(it.url))
        yield opened
    assert not faults


def open_saved(page, folder, messages):
    (path := folder / "page.html").write_bytes(b"".join(pages.saved(shop.board(messages))))
    page.goto(path.as_uri())


def names(page):
    return page.locator("#rows td.name b")


def test_the_served_page_asks_for_the_token_then_explains_a_workload_and_follows_changes(page, server):
    page.clock.install()
    page.goto(f"{server.url}/#cluster=demo")
    for token in ("wrong", TOKEN):
        page.fill("#token", token)
        page.keyboard.press("Enter")
        expect(page.locator("#notices")).to_have_text("" if token == TOKEN else "The server refused that token.")
    expect(page.locator("#savings .big")).to_contain_text(
        f"${shop.one('savings')['saving_per_hour'] * 730:,.0f} a month"
    )
    expect(page.locator("#age")).to_contain_text("data from")
    expect(page.locator("#drains")).to_contain_text("postgres-0")
    expect(page.locator("#costs .trace")).to_have_count(2)

    page.click("#rows >> text=storefront")
    expect(page.locator("#detail")).to_contain_text(shop.one("resources", "storefront")["reason"])
    for kind, count in {"usage": 3, "forecast": 1, "request": 3, "target": 3, "uncapped": 3}.items():
        expect(page.locator(f"#detail .trace.{kind}")).to_have_count(count)
    page.click("text=Copy kubectl command")
    expect(page.get_by_text("Copied")).to_be_visible()
    command = server.get("/api/workloads/demo/shop/Deployment/storefront").json["patch"]["command"]
    assert page.evaluate("navigator.clipboard.readText()") == command
    page.keyboard.press("Escape")

    server.publish(*shop.renamed("newcomer"))
    until(lambda: server.get("/api/workloads/demo/shop/Deployment/newcomer").status == 200)
    page.clock.fast_forward(20_000)
    expect(page.locator("#rows")).to_contain_text("newcomer")


def test_many_workloads_can_be_searched_sorted_and_paged(page, tmp_path):
    open_saved(
        page,
        tmp_path,
        [it for number in range(130) for it in shop.renamed(f"web-{number:03}", reason=f"No. {number}.")],
    )
    expect(names(page)).to_have_count(25)
    page.click("th >> text=Workload")
    page.click("th >> text=Workload")
    expect(names(page).first).to_have_text("web-129")
    page.click("#rows >> text=Next")
    expect(names(page).first).to_have_text("web-104")
    page.fill("#search", "SHOP b-11")
    expect(names(page)).to_have_text([f"web-{number}" for number in range(119, 109, -1)])
    page.click("text=web-117")
    expect(page.locator("#detail")).to_contain_text("No. 117.")


@pytest.mark.parametrize("width", [1280, 360])
def test_hostile_names_are_shown_as_text_and_nothing_overflows(page, tmp_path, width):
    page.set_viewport_size({"width": width, "height": 800})
    open_saved(page, tmp_path, shop.hostile())
    for section in ("cluster", "steps", "drains", "scale-up", "costs", "alerts", "rejected"):
        expect(page.locator(f"#{section}")).to_contain_text(shop.SPELLED + r"\u{1b}[2J\u{202e}")
    assert page.evaluate("document.documentElement.scrollWidth") == width
    page.click("#rows >> text=<img src=x")
    expect(page.locator("#detail")).to_contain_text(shop.SPELLED)
    assert page.evaluate("[window.hit, document.images.length]") == [None, 0]


def test_analyze_writes_the_page_and_old_advice_says_so(page, tmp_path):
    events = write_events(tmp_path / "events.jsonl", [node("n1"), *deployment("web"), usage("web-0", 60, cpu=0.1)])
    assert kubetide("analyze", events, "--html", tmp_path / "page.html").returncode == 0
    page.goto((tmp_path / "page.html").as_uri())
    expect(page.locator("#notices")).to_contain_text("This advice expired")
    page.click("#rows >> text=web")
    expect(page.locator("#detail")).to_contain_text("There is nothing to apply")


def test_an_empty_page_says_what_to_send(page, tmp_path):
    open_saved(page, tmp_path, [])
    expect(page.locator("#notices")).to_contain_text("no advice yet")
