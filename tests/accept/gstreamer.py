"""Plays a WHEP URL with GStreamer's webrtcbin, offering what `whepsrc` does. It runs on the system's Python."""

import sys
import urllib.request

import gi

for name in ("Gst", "GstSdp", "GstWebRTC"):
    gi.require_version(name, "1.0")
from gi.repository import Gst, GstSdp, GstWebRTC  # noqa: E402

CAPS = (
    "application/x-rtp,media=audio,encoding-name=OPUS,payload=96,clock-rate=48000",
    "application/x-rtp,media=video,encoding-name=H264,payload=127,clock-rate=90000",
)


def ask(peer, signal, argument):
    promise = Gst.Promise.new()
    peer.emit(signal, argument, promise)
    promise.wait()
    return promise


def main(url, token):
    Gst.init(None)
    pipeline = Gst.parse_launch(
        "webrtcbin name=peer bundle-policy=max-bundle rtph264depay name=video ! avdec_h264 ! appsink name=frames sync=0"
    )
    peer, video, frames = map(pipeline.get_by_name, ("peer", "video", "frames"))
    (ice := peer.get_property("ice-agent")).emit("add-local-ip-address", "127.0.0.1")
    ice._ref()  # The binding would drop a reference that it does not own.
    peer.connect("pad-added", lambda _, pad: pad.link(video.get_static_pad("sink")))
    pipeline.set_state(Gst.State.PLAYING)
    for caps in CAPS:
        peer.emit("add-transceiver", GstWebRTC.WebRTCRTPTransceiverDirection.RECVONLY, Gst.Caps.from_string(caps))
    reply = (promise := ask(peer, "create-offer", None)).get_reply()
    offer = reply.get_value("offer").copy()
    del promise
    text = offer.sdp.as_text()
    assert "packetization-mode" not in text
    ask(peer, "set-local-description", offer)
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/sdp"}
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    sdp = opener.open(urllib.request.Request(url, text.encode(), headers)).read().decode()
    answer = GstWebRTC.WebRTCSessionDescription.new(
        GstWebRTC.WebRTCSDPType.ANSWER, GstSdp.sdp_message_new_from_text(sdp)[1]
    )
    ask(peer, "set-remote-description", answer)
    for _ in range(60):
        sample = frames.emit("try-pull-sample", 30 * Gst.SECOND)
        assert sample, "no frame came"
    print(*(sample.get_caps().get_structure(0).get_value(side) for side in ("width", "height")), flush=True)
    pipeline.set_state(Gst.State.NULL)


if __name__ == "__main__":
    main(*sys.argv[1:])
