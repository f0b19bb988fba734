"""Video that changes size within one stream."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import agora_ray.server
from agora_ray.server.media.downscaling import MAX_WAIT, half_size
from agora_ray.server.media.encoder import Broadcast, open_encoder
from agora_ray.server.media.video import Demand, VideoConfig
from tests.browser.tab import Tab
from tests.browser.test_problems import NO_WEBRTC, ONLY_VP8, expect_link
from tests.servers import eventually, titled

PAGE, LARGE = Path(agora_ray.server.__file__).with_name("page"), (640, 480)
# For each frame, the green of the view's top left and bottom right corners.
PROJECT = """async ([view, name, frames]) => {
  const { Projector, decodableCodecs } = await import("./projector.js");
  const { getContext } = HTMLCanvasElement.prototype;
  let pen, failed;
  HTMLCanvasElement.prototype.getContext = function (...options) { return (pen = getContext.apply(this, options)); };
  const codec = (await decodableCodecs()).find((each) => each.name === name);
  const projector = new Projector({ view, tick_rate: 30 }, codec, () => (failed = true));
  const seen = [];
  for (const [key, bytes] of frames) {
    projector.show([{ key, data: new Uint8Array(bytes) }]);
    while (projector.frames === seen.length && !failed) await new Promise((resolve) => setTimeout(resolve, 5));
    seen.push([[9, 9], [view[0] - 9, view[1] - 9]].map(([x, y]) => pen.getImageData(x, y, 1, 1).data[1]));
  }
  return seen;
}"""
# Over a WebSocket the video element always has the full size, so the size that came is read as it is drawn.
DECODED = """
const { drawImage } = CanvasRenderingContext2D.prototype;
CanvasRenderingContext2D.prototype.drawImage = function (picture, ...place) {
  if (picture.close) window.decodedWidth = picture.displayWidth ?? picture.width;
  drawImage.call(this, picture, ...place);
};
"""
NO_H264 = """
if (window.VideoDecoder) VideoDecoder.isConfigSupported = async ({ codec }) => ({ supported: codec === "vp8" });
"""


@pytest.mark.parametrize("codec", ["h264", "vp8", "jpeg"])
def test_a_websocket_s_frames_fill_the_view_at_either_size(tab: Tab, codec: str) -> None:
    broadcast, frames, corners = Broadcast(partial(open_encoder, LARGE, 30, VideoConfig(), False)), [], []
    for number, half in enumerate([False, False, True, True, False, False]):
        corners.append((20 + 30 * number, 230 - 30 * number))
        picture = np.full((*LARGE[::-1], 3), corners[-1][0], np.uint8)
        picture[240:, 320:] = corners[-1][1]
        (frame,) = broadcast.encode([picture], number, {"a": Demand(codec, 4000, half=half)}, "a", 0)["a"]
        frames.append((frame.key, list(frame.data)))
    tab.page.route("**/projector.js", lambda route: route.fulfill(path=PAGE / "projector.js"))
    tab.page.route("http://127.0.0.1/", lambda route: route.fulfill(content_type="text/html", body=""))
    tab.page.goto("http://127.0.0.1/")
    assert np.abs(np.subtract(tab.page.evaluate(PROJECT, [LARGE, codec, frames]), corners)).max() < 8


@contextmanager
def starved(server) -> Iterator[None]:
    """The renderers get their cores only now and then, as on a laptop that is busy with something else."""
    renderers, done = titled(server.family(), "Renderer"), threading.Event()

    def starve() -> None:
        while not done.wait(0.02):
            for renderer in renderers:
                renderer.suspend()
            time.sleep(0.2)
            for renderer in renderers:
                renderer.resume()

    (thread := threading.Thread(target=starve)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()


@pytest.mark.accept
@pytest.mark.parametrize(
    ("script", "codec", "transport"),
    [
        ("", "H.264", "WebRTC"),
        (ONLY_VP8, "VP8", "WebRTC"),
        (NO_WEBRTC, "H.264", "WebSocket"),
        (NO_WEBRTC + NO_H264, "VP8", "WebSocket"),
        (NO_WEBRTC + "delete window.VideoDecoder", "JPEG", "WebSocket"),
    ],
    ids=["WebRTC H.264", "WebRTC VP8", "WebSocket H.264", "WebSocket VP8", "WebSocket JPEG"],
)
def test_a_starved_renderer_s_view_shrinks_and_comes_back(tab: Tab, server, link, script, codec, transport) -> None:
    def until_width(wanted: int) -> None:
        width = partial(tab.page.evaluate, "window.decodedWidth ?? video.videoWidth")
        eventually(lambda: width() == wanted, f"video {wanted} wide", 3 * MAX_WAIT)

    full = tuple(server.http.get("/v1/world").json()["view"])
    if half_size(full) == full:
        pytest.skip("this game's view is too small to shrink")
    tab.page.add_init_script(DECODED + script)
    tab.play(link)
    expect_link(tab, codec, transport)
    until_width(full[0])
    box, offers = tab.page.locator("video").bounding_box(), len(tab.requests)
    with starved(server):
        until_width(half_size(full)[0])
        assert tab.page.locator("video").bounding_box() == box
        eventually(lambda: server.metric("agora_half_size_views") == 1, "the metric")
    until_width(full[0])
    assert tab.requests[offers:] == [], "it has not connected again"
