"""The page under a proxy's path, and other people's pages beside the server."""

import pytest
from playwright.sync_api import expect

from tests.browser.tab import Tab
from tests.proxies import blank_site, under_prefix

TAKE_SEATS = """async ([url, room]) => {
  const post = { method: "POST", mode: "no-cors", body: JSON.stringify({ room }) };
  for (let seat = 0; seat < 4; seat++) await fetch(`${url}/v1/tickets`, post);
}"""
OPEN_SOCKET = """(url) => new Promise((resolve) => {
  Object.assign(new WebSocket(url), { onopen: () => resolve(true), onerror: () => resolve(false) });
})"""
WHEP = """async ([url, token]) => {
  const peer = new RTCPeerConnection();
  for (const kind of ["audio", "video"]) peer.addTransceiver(kind, { direction: "recvonly" });
  await peer.setLocalDescription();
  const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/sdp" };
  const answer = await fetch(url, { method: "POST", headers, body: peer.localDescription.sdp });
  await peer.setRemoteDescription({ type: "answer", sdp: await answer.text() });
  const received = async () => [...(await peer.getStats()).values()].some((each) => each.framesReceived);
  while (!(await received())) await new Promise((resolve) => setTimeout(resolve, 50));
  return (await fetch(new URL(answer.headers.get("Location"), url), { method: "DELETE", headers })).status;
}"""


@pytest.fixture
def stranger(tab: Tab):
    with blank_site() as site:
        tab.page.goto(site)
        yield tab.page


def test_a_foreign_page_gets_no_seat_and_no_websocket(stranger, server, room: str) -> None:
    stranger.evaluate(TAKE_SEATS, [server.url, room])
    ticket = server.http.post("/v1/tickets", json={"room": room}).json()
    server.http.delete(f"/v1/tickets/{ticket['ticket']}")
    assert (ticket["state"], ticket.get("seat")) == ("matched", 0)
    assert not stranger.evaluate(OPEN_SOCKET, server.url.replace("http", "ws") + ticket["socket_url"])


def test_a_foreign_page_cannot_frame_the_game(stranger, link: str) -> None:
    stranger.set_content(f'<iframe src="{link}"></iframe>')
    (frame,) = stranger.main_frame.child_frames
    assert frame.url.startswith("chrome-error:")


def test_a_foreign_page_with_a_token_gets_video_by_whep(stranger, server, room: str) -> None:
    ticket = server.http.post("/v1/tickets", json={"room": room}).json()
    assert stranger.evaluate(WHEP, [server.url + ticket["whep_url"], ticket["token"]]) == 200


@pytest.mark.parametrize("script", ["", "delete window.RTCPeerConnection"], ids=["WebRTC", "WebSocket"])
def test_the_page_plays_under_a_proxys_path(tab: Tab, server, room: str, script: str) -> None:
    tab.page.add_init_script(script)
    with under_prefix(server.url) as url:
        with tab.page.expect_websocket() if script else tab.page.expect_request("**/whep?*") as connection:
            ticket = tab.play(f"{url}/?room={room}")
        assert "/agora/v1/" in connection.value.url
        tab.expect_game()
        expect(tab.page.locator("video")).to_be_visible()
    server.http.delete(f"/v1/tickets/{ticket['ticket']}")


def test_an_invitation_to_a_path_ends_in_a_slash(tab: Tab, server) -> None:
    tab.page.goto(server.url)
    link = (
        """async () => (await import("./static/invite.js")).linkTo({ public_url: "https://example.com/agora" }, "r")"""
    )
    assert tab.page.evaluate(link) == "https://example.com/agora/?room=r"
