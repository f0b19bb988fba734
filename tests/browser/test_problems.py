"""What the page says when something goes wrong, and that its way out works."""

import re

import httpx
import pytest
from playwright.sync_api import Route, expect

from tests.browser.tab import Tab

# Stands between the network and the decoder, and can lose every frame.
VALVE = """
const addTransceiver = RTCPeerConnection.prototype.addTransceiver;
RTCPeerConnection.prototype.addTransceiver = function (...options) {
  const transceiver = addTransceiver.apply(this, options);
  const { readable, writable } = transceiver.receiver.createEncodedStreams();
  const transform = (frame, out) => window.valveShut || out.enqueue(frame);
  readable.pipeThrough(new TransformStream({ transform })).pipeTo(writable).catch(() => {});
  return transceiver;
};
const createDataChannel = RTCPeerConnection.prototype.createDataChannel;
RTCPeerConnection.prototype.createDataChannel = function (label, options) {
  return (window[label] = createDataChannel.call(this, label, options));
};
"""


NO_WEBRTC = "delete window.RTCPeerConnection;"
NO_WAY_THROUGH = NO_WEBRTC + "window.Real = WebSocket; WebSocket = function () { return new Real('/no') }"
ONLY_VP8 = """
const add = RTCPeerConnection.prototype.addTransceiver;
RTCPeerConnection.prototype.addTransceiver = function (...options) {
  const transceiver = add.apply(this, options);
  transceiver.setCodecPreferences(RTCRtpReceiver.getCapabilities("video").codecs.filter((c) => /VP8/.test(c.mimeType)));
  return transceiver;
};
"""


def expect_link(tab: Tab, codec: str, transport: str) -> None:
    """The figures name them, and an input has been answered."""
    tab.expect_game()
    tab.page.locator("#options > *", has_text="figures").dispatch_event("click")
    expect(tab.page.locator("#meters")).to_contain_text(re.compile(rf"Latency\d+ ms.*Codec{codec}Link{transport}$"))
    colours = """() => {
      const pen = new OffscreenCanvas(32, 32).getContext("2d");
      pen.drawImage(document.querySelector("video"), 0, 0, 32, 32);
      return new Set(new Uint32Array(pen.getImageData(0, 0, 32, 32).data.buffer)).size;
    }"""
    assert tab.page.evaluate(colours) > 50


@pytest.mark.parametrize(
    ("script", "codec", "transport"),
    [(ONLY_VP8, "VP8", "WebRTC"), (NO_WEBRTC + "delete window.VideoDecoder", "JPEG", "WebSocket")],
    ids=["no H.264", "no WebRTC and no decoder"],
)
def test_a_lesser_browser_plays_too(tab: Tab, link: str, script: str, codec: str, transport: str) -> None:
    tab.page.add_init_script(script)
    tab.play(link)
    expect_link(tab, codec, transport)


def test_an_unreachable_server_then_a_warming_one(tab: Tab, link: str) -> None:
    tab.page.route("**/v1/world", lambda route: route.abort(), times=1)
    tab.page.goto(link)
    tab.expect_message("Cannot reach the server")

    warming = {"error": {"code": "warming", "message": "the models are loading"}}
    tab.page.route("**/v1/world", lambda route: route.fulfill(status=503, json=warming))
    tab.click("Try again")
    tab.expect_message("not ready yet")
    tab.expect_message("The models are loading.")
    tab.page.unroute("**/v1/world")
    expect(tab.page.get_by_role("button", name="Play")).to_be_visible()


def test_a_refused_ticket_gives_the_servers_reason(tab: Tab, server) -> None:
    tab.play(f"{server.url}/?room={'long' * 2000}")
    tab.expect_message("A room's name may have at most 64 characters.")
    tab.click("Back")
    expect(tab.page.locator("#room-company")).to_have_text("A room's name may have at most 64 characters.")


def test_the_queue_shows_the_position_and_leads_into_the_game(tab: Tab, link: str, api, full_room: list[str]) -> None:
    tab.play(link)
    tab.expect_message("This room is full")
    tab.expect_message("number 2 in its queue")
    api.delete(full_room[-1])
    tab.expect_message("number 1 in its queue")
    api.delete(full_room[0])
    tab.expect_game()


@pytest.mark.usefixtures("full_room")
def test_a_ticket_that_ends_in_the_queue(tab: Tab, link: str, api: httpx.Client) -> None:
    api.delete(f"/v1/tickets/{tab.play(link)['ticket']}")
    tab.expect_message("It was cancelled")
    with tab.page.expect_response("**/v1/tickets") as answer:
        tab.click("Join again")
    tab.expect_message("in its queue")
    with tab.page.expect_response(lambda response: response.request.method == "DELETE"):
        tab.click("Cancel")
    assert api.get(f"/v1/tickets/{answer.value.json()['ticket']}").json()["state"] == "cancelled"


def test_a_link_with_a_ticket_leads_straight_to_its_seat(tab: Tab, server, api: httpx.Client, room: str) -> None:
    ticket = api.post("/v1/tickets", json={"room": room, "name": "Ada"}).json()
    tab.page.goto(f"{server.url}/#ticket={ticket['ticket']}")
    tab.expect_game()
    assert ([member["name"] for member in tab.state["party"]], tab.page.url) == (["Ada"], f"{server.url}/")


def test_with_udp_blocked_the_page_takes_a_websocket_by_itself(tab: Tab, link: str) -> None:
    def hide_candidates(route: Route) -> None:
        answer = route.fetch()
        route.fulfill(response=answer, body=re.sub(r"a=candidate.*\n", "", answer.text()))

    tab.page.route(re.compile("whep"), hide_candidates)
    tab.play(link)
    expect_link(tab, "(H.264|VP8)", "WebSocket")


def test_with_no_way_through_the_page_says_so_and_keeps_the_seat(tab: Tab, link: str) -> None:
    tab.page.add_init_script(NO_WAY_THROUGH)
    tab.play(link)
    tab.expect_message("could not connect")
    tab.page.evaluate("() => { WebSocket = Real }")
    tab.click("Try again")
    tab.expect_game()
    assert sum(url.endswith("/v1/tickets") for url in tab.requests) == 1


def test_a_reload_keeps_the_character_and_leaving_gives_it_up(tab: Tab, link: str, api: httpx.Client) -> None:
    def body() -> int:
        tab.until("spy.state?.you.alive")
        return next(each["id"] for each in tab.state["entities"] if each["slot"] == 0)

    ticket, before = tab.join(link, "Ada"), body()
    tab.page.reload()
    tab.expect_game()
    assert (body(), tab.state["party"][0]["name"]) == (before, "Ada")
    with tab.page.expect_response(lambda response: response.request.method == "DELETE"):
        tab.leave()
    tab.page.reload()
    expect(tab.page.get_by_role("button", name="Play")).to_be_visible()
    assert api.get(f"/v1/tickets/{ticket['ticket']}").json()["state"] == "cancelled"


def test_frozen_video_then_a_lost_connection(tab: Tab, link: str, api: httpx.Client) -> None:
    tab.page.add_init_script(VALVE)
    ticket = tab.join(link, "Ada")
    tab.page.evaluate("window.valveShut = true")
    tab.expect_message("frozen")
    questions = []
    tab.page.on("dialog", lambda dialog: (questions.append(dialog.message), dialog.dismiss()))
    tab.page.locator("#status button", has_text="Leave").dispatch_event("click")
    assert [each.partition("?")[0] for each in questions] == ["Leave the game"]
    tab.page.evaluate("window.valveShut = false")
    tab.expect_game()

    with tab.page.expect_response(re.compile("whep")):  # With no click.
        tab.page.evaluate("window.input.close()")
    tab.expect_game()

    api.delete(f"/v1/tickets/{ticket['ticket']}")
    tab.expect_message("Your place was given up")
    with tab.page.expect_response("**/v1/tickets") as answer:
        tab.click("Join again")
    tab.expect_game()
    assert answer.value.json()["room"] == ticket["room"]
    tab.walk("KeyD", 0.1)  # Returns only once the new connection's inputs are acknowledged.
