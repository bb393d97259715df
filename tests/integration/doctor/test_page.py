"""The page, in Chromium. With PICTURES set to a folder, it also leaves screenshots there."""

import os
import shutil
from datetime import UTC, datetime, timedelta

import pytest
from harness import recorded
from lab import machine
from playwright.sync_api import sync_playwright

HOSTS = "#nodes > tbody:not([hidden]) th button"
QUIET = ("quic", "background-networking", "component-update", "sync")


@pytest.fixture(scope="module")
def browser():
    if not os.environ.get("CHROMIUM"):
        machine.install_missing(["chromium", "fonts-dejavu-core"])
    with sync_playwright() as playwright:
        program = os.environ.get("CHROMIUM") or shutil.which("chromium")
        yield playwright.chromium.launch(executable_path=program, args=[f"--disable-{name}" for name in QUIET])


@pytest.fixture
def show(browser, report, tmp_path):
    page = browser.new_page(viewport={"width": 1500, "height": 760})
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error.message))
    page.on("console", lambda message: errors.append(message.text))

    def load(nodes):
        report(nodes=list(nodes), formats=["html"])
        page.goto((tmp_path / "report.html").as_uri())
        return page

    yield load
    page.close()
    assert len(requests) == 1 and not errors


def hosts(page):
    return page.locator(HOSTS).all_text_contents()


@pytest.mark.parametrize("size", [3, 1000])
def test_it_fits_the_window_and_opens_a_nodes_findings(show, size):
    page = show(recorded.fleet(size))
    assert len(hosts(page)) == size and hosts(page)[0] == "gpu-1"
    fix = page.locator("#nodes code").first
    assert not fix.is_visible()
    page.locator(HOSTS).first.press("Enter")
    assert fix.inner_text() == "ansible-playbook gpunode.provision.site -e gpu_allow_reboot=true"
    assert fix.is_visible() and page.locator("mark").first.inner_text() == "580.142 open"
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    if folder := os.environ.get("PICTURES"):
        page.locator(HOSTS).first.blur()
        page.screenshot(path=f"{folder}/report-{size}.png")


def test_it_sorts_by_number_and_by_severity(show):
    page = show(recorded.fleet(1000))
    worst_first = hosts(page)
    page.click("thead >> text=Node")
    assert hosts(page) == [f"gpu-{number}" for number in range(1, 1001)]
    page.click("thead >> text=Node")
    assert hosts(page)[0] == "gpu-1000"
    page.click("thead >> text=Status")
    assert hosts(page) == worst_first


def test_it_filters_by_text_status_and_version(show):
    nodes = list(recorded.fleet(200))
    answered = {each["host"]: each["diagnosis"]["gpu"] for each in nodes if "diagnosis" in each}
    page = show(nodes)
    page.fill("#search", answered["gpu-77"]["devices"][2]["uuid"].upper())
    assert hosts(page) == ["gpu-77"] and page.inner_text("#shown") == "1 of 200 shown"
    page.fill("#search", "")
    page.click('[data-value="580.142 open"]')
    assert set(hosts(page)) == {host for host, facts in answered.items() if facts["driver"]["version"] == "580.142"}
    page.click('[data-value="580.142 open"]')
    page.click('[data-value="unreachable"]')
    assert hosts(page) == ["gpu-2"]


def test_an_old_record_is_marked_and_can_be_filtered(show):
    nodes = list(recorded.fleet(5))
    nodes[3]["time"] = nodes[0]["time"] = (datetime.now(UTC) - timedelta(days=3)).isoformat()
    page = show(nodes)
    page.locator(HOSTS).nth(2).click()
    if folder := os.environ.get("PICTURES"):
        page.screenshot(path=f"{folder}/report-stale.png")
    page.click('[data-value="stale"]')
    assert hosts(page) == ["gpu-4"] and "This result is 3 days old" in page.inner_text("#nodes")


def test_names_stay_text(show):
    name = """</script><img src=x onerror="document.title='x'">'&amp;{{ 1 }}"""
    page = show([{"host": name, "diagnosis": recorded.diagnosis(name=name, driver=name, kernel=name)}])
    assert hosts(page) == [name] and f"8x {name}" in page.inner_text("#nodes")
    assert page.title() == "GPU fleet" and not page.locator("img").count()
