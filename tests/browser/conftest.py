import shutil
from collections.abc import Callable, Iterator

import httpx
import pytest
from playwright.sync_api import Browser, expect, sync_playwright

from agora_ray.world.state import SEATS
from tests.browser.tab import PATIENCE_MS, Tab

FLAGS = [
    "--allow-loopback-in-peer-connection",
    # Nothing leaves the machine: no updates, no look-ups, no mDNS.
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-features=WebRtcHideLocalIpsWithMdns",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
    "--disable-gpu",  # Emulating one costs far more than drawing without.
]


# Not per session: while Playwright runs, no other test could start an event loop.
@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if path is None:
        pytest.skip("needs Chromium or Chrome on PATH")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


@pytest.fixture
def new_tab(browser: Browser) -> Iterator[Callable[[], Tab]]:
    """Each tab is a person of its own, with its own storage. None may raise an uncaught error."""
    tabs: list[Tab] = []

    def new() -> Tab:
        permissions = ["clipboard-read", "clipboard-write"]
        context = browser.new_context(viewport={"width": 720, "height": 440}, permissions=permissions)
        tabs.append(Tab(context.new_page()))
        return tabs[-1]

    yield new
    for tab in tabs:
        for page in tab.page.context.pages:
            page.evaluate("document.getElementById('leave-now')?.click()")  # Frees the seat for the next test.
            page.goto("about:blank")
        tab.page.context.close()
    assert [error for tab in tabs for error in tab.errors] == []


@pytest.fixture
def tab(new_tab: Callable[[], Tab]) -> Tab:
    return new_tab()


@pytest.fixture
def link(server, room: str) -> str:
    """Leads to a world that no other test has touched."""
    return f"{server.url}/?room={room}"


@pytest.fixture
def api(server) -> Iterator[httpx.Client]:
    with httpx.Client(base_url=server.url, trust_env=False, timeout=60) as client:
        yield client


@pytest.fixture
def full_room(api: httpx.Client, room: str) -> Iterator[list[str]]:
    """The addresses of tickets for every seat, and of one that waits."""
    tickets = [api.post("/v1/tickets", json={"room": room}).json()["ticket"] for _ in range(SEATS + 1)]
    yield (paths := [f"/v1/tickets/{ticket}" for ticket in tickets])
    for path in paths:
        api.delete(path)
