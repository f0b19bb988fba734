"""A real peer and a real client in one process. Between them, these run every use of aiortc's private parts."""

import asyncio
import gc
import itertools
import json
import re
import time
import weakref
import zlib
from contextlib import asynccontextmanager
from functools import partial

import numpy as np
import pytest
from aiortc import RTCRtpReceiver, RTCSessionDescription
from aiortc.rtp import unpack_header_extensions

from agora_ray.client.loadtest.aiortc_internals import offer_only
from agora_ray.client.loadtest.player import HeadlessPlayer
from agora_ray.errors import ApiError
from agora_ray.server.media.aiortc_internals import PLAYOUT_DELAY
from agora_ray.server.media.encoder import Broadcast, open_encoder
from agora_ray.server.media.video import Demand, Update, VideoConfig
from agora_ray.server.media.webrtc import WebRtcTransport
from agora_ray.server.media.websocket import WebSocketTransport
from agora_ray.server.rate_limits import DROPPED_DATAGRAM_BURST, MESSAGE_BURST
from tests.servers import free_port

VIDEO = VideoConfig(connect_seconds=100, silence_seconds=200)


@asynccontextmanager
async def pair(on_input=lambda message: None, video=VIDEO):
    """The client has made its offer."""
    peer, client = WebRtcTransport(30, video, ["127.0.0.1"], on_input), HeadlessPlayer("http://127.0.0.1")
    try:
        offer_only(client._receiver, "127.0.0.1")
        await client.peer.setLocalDescription()
        yield peer, client
    finally:
        await peer.close()
        await client.leave()


async def connect(peer, client):
    answer = await peer.answer(client.peer.localDescription.sdp)
    await client.peer.setRemoteDescription(RTCSessionDescription(answer, "answer"))
    client._watcher = asyncio.create_task(client._watch())
    await client.until(lambda: peer.connected and client.input.readyState == "open")


def streamer(peer):
    """Each call sends an update, with a gap before it. A frame's brightness tells its number."""
    encoder, numbers = open_encoder((64, 48), 30, VIDEO, False, peer.codec, 4000), itertools.count(0, 5)

    def send():
        first = next(numbers)
        frames = [encoder.encode(np.full((48, 64, 3), n % 10 * 25, np.uint8), n) for n in (first, first + 1)]
        peer.send(Update("", frames, {"tick": first + 1}, (0, 0), {}))

    return send


def test_both_ends_bind_only_the_chosen_address():
    async def addresses():
        async with pair() as (peer, client):
            offer = client.peer.localDescription.sdp
            return [set(re.findall(r"udp \d+ (\S+)", sdp)) for sdp in (offer, await peer.answer(offer))]

    assert asyncio.run(addresses()) == [{"127.0.0.1"}] * 2


def test_a_closed_peer_is_freed():
    async def visit():
        async with pair() as (peer, client):
            await connect(peer, client)
            send = streamer(peer)
            await client.until(lambda: send() or client.frames)
        return weakref.ref(peer)

    async def check():
        reference = await visit()
        async with asyncio.timeout(30):
            while reference():
                await asyncio.sleep(0.05)
                gc.collect()

    asyncio.run(check())


def test_a_state_names_the_timestamp_of_its_own_frame():
    async def watch():
        named, shown = {}, {}
        async with pair() as (peer, client):
            client.on_state = lambda state: named.update({state["rtp"]: state["tick"] % 10})
            client.on_frame = lambda frame, rtp: shown.update(
                {rtp: round(frame.to_ndarray(format="rgb24").mean() / 25)}
            )
            await connect(peer, client)
            send = streamer(peer)
            await client.until(lambda: send() or len(named.keys() & shown.keys()) >= 6)
        return [(named[rtp], shown[rtp]) for rtp in named.keys() & shown.keys()]

    assert set(asyncio.run(watch())) == {(1, 1), (6, 6)}


def test_the_headless_player_follows_changes_of_size():
    async def watch():
        async with pair() as (peer, client):
            await connect(peer, client)
            broadcast, numbers = Broadcast(partial(open_encoder, (640, 480), 30, VIDEO, False)), itertools.count(0, 2)

            def send(half):
                demands = {"": Demand("h264", 4000, peer.pacer.key_frames(time.monotonic()), half=half)}
                frames = broadcast.encode(np.zeros((2, 480, 640, 3), np.uint8), next(numbers), demands, "", 0)[""]
                peer.send(Update("", frames, {}, (0, 0), {}))
                return client.frame and client.frame.width == (320 if half else 640)

            for half in (False, True, False):
                await client.until(partial(send, half))

    asyncio.run(watch())


@pytest.mark.parametrize("protocol", ["", "deflate"])
def test_state_is_text_unless_its_channel_asks_for_it_compressed(protocol):
    async def first_message():
        async with pair() as (peer, client):
            await connect(peer, client)
            messages, send = [], streamer(peer)
            client.peer.createDataChannel("state", protocol=protocol).on("message", messages.append)
            await client.until(lambda: send() or messages)
            return messages[0]

    message = asyncio.run(first_message())
    assert isinstance(message, bytes if protocol else str)
    assert "tick" in json.loads(zlib.decompress(message) if protocol else message)


@pytest.mark.parametrize("narrowed", [False, True])
def test_frames_wait_while_the_link_is_full_and_are_dropped_if_it_has_narrowed(narrowed):
    async def watch():
        async with pair() as (peer, client):
            await connect(peer, client)
            peer.congestion.full = lambda now: True
            send = streamer(peer)
            send()
            await client.until(lambda: peer._holding)
            if narrowed:
                peer.congestion._lower_rate(time.monotonic())
                peer.demand(time.monotonic())
            assert peer._sent is None
            peer.congestion.full = lambda now: False
            await client.until(lambda: peer.pacer.wait(0) is None)
            return peer._sent and peer._sent.number

    assert asyncio.run(watch()) == (None if narrowed else 1)


@pytest.mark.parametrize("offered", [True, False])
def test_packets_ask_for_no_playout_delay_if_the_offer_allows(offered):
    async def extensions():
        async with pair() as (peer, client):
            lines, seen = client.peer.localDescription.sdp.splitlines(keepends=True), []
            answer = await peer.answer("".join(line for line in lines if offered or PLAYOUT_DELAY not in line))
            parser = client._receiver.transport._rtp_header_extensions_map
            parse = parser.get
            parser.get = lambda *packed: seen.append(dict(unpack_header_extensions(*packed))) or parse(*packed)
            await client.peer.setRemoteDescription(RTCSessionDescription(answer, "answer"))
            await client.until(lambda: peer.connected)
            streamer(peer)()
            await client.until(lambda: seen)
            return seen[0]

    assert asyncio.run(extensions()).get(6) == (bytes(3) if offered else None)


def test_a_receivers_reports_can_ask_for_a_key_frame():
    async def watch():
        async with pair() as (peer, client):
            await connect(peer, client)
            began, send = time.monotonic(), streamer(peer)
            await client.until(lambda: send() or client.frames)
            assert peer.pacer.key_frames(began) == 0
            await client._receiver._send_rtcp_pli(client._receiver.getSynchronizationSources()[0].source)
            await client.until(lambda: peer.pacer.key_frames(began) == 1)

    asyncio.run(watch())


def test_a_client_is_kept_for_as_long_as_it_answers_checks():
    async def watch():
        async with pair() as (peer, client):
            await connect(peer, client)
            peer.demand(time.monotonic())
            assert peer.gone(time.monotonic() + VIDEO.silence_seconds + 1), "its answer has not come yet"
            control = peer.congestion
            await client.until(lambda: control.round_trip < 100 and not control.unanswered(time.monotonic()))
            return peer.congestion.unanswered(time.monotonic() + 1000)

    assert asyncio.run(watch()) == 0


def test_a_client_without_h264_gets_vp8():
    async def watch():
        async with pair() as (peer, client):
            client.peer.getTransceivers()[0].setCodecPreferences(RTCRtpReceiver.getCapabilities("video").codecs[:2])
            await client.peer.setLocalDescription()
            await connect(peer, client)
            send = streamer(peer)
            await client.until(lambda: send() or client.frames > 2)
            return peer.codec

    assert asyncio.run(watch()) == "vp8"


def test_a_flood_of_messages_is_cut_off():
    peer = WebSocketTransport(30, VIDEO, "h264", lambda message: None)

    def cut_off():
        peer.read("{}")
        return peer.gone(time.monotonic())

    assert not any(cut_off() for _ in range(MESSAGE_BURST))
    assert any(cut_off() for _ in range(10 * MESSAGE_BURST))


def test_ports_come_from_the_range_and_are_offered_at_the_announced_address_too():
    port = free_port()
    video = VideoConfig(ports=(port, port), announce="192.0.2.7")

    async def answer():
        async with pair(video=video) as (peer, client), pair(video=video) as (late, _):
            offer = client.peer.localDescription.sdp
            offered = set(re.findall(r"udp \d+ (\S+) (\d+)", await peer.answer(offer)))
            with pytest.raises(ApiError, match="no free UDP port"):
                await late.answer(offer)
            return offered

    assert asyncio.run(answer()) == {("127.0.0.1", str(port)), ("192.0.2.7", str(port))}


def test_a_flood_is_dropped_unread_and_then_cut_off():
    async def flood():
        async with pair() as (peer, client):
            await connect(peer, client)
            wire = client._receiver.transport.transport
            while not peer.gone(time.monotonic()):
                await wire._send(bytes(20))
                await asyncio.sleep(0)
            return peer.dropped

    assert asyncio.run(asyncio.wait_for(flood(), 120)) > DROPPED_DATAGRAM_BURST


def test_messages_within_the_rate_are_cut_off_once_lost_chunks_make_them_costly():
    async def cut_off(peer, client):
        for _ in range(100):
            client.send((1, 0))
            await asyncio.sleep(0.02)
            if peer.gone(time.monotonic()):
                return True
        return False

    async def before_and_after():
        async with pair() as (peer, client):
            await connect(peer, client)
            before, sctp = await cut_off(peer, client), peer._connection.sctp
            # What a long flood leaves, when some of its datagrams were dropped.
            first = client.peer.sctp._local_tsn
            client.peer.sctp._local_tsn = (first + 50000) % 2**32
            sctp._sack_misordered |= {(first + ahead) % 2**32 for ahead in range(1, 50000)}
            return before, await cut_off(peer, client)

    assert asyncio.run(before_and_after()) == (False, True)


def test_a_flood_of_bad_inputs_gets_few_errors():
    def refuse(message):
        received.append(time.monotonic())
        raise ApiError(400, "bad_input", message)

    async def flood():
        async with pair(refuse) as (peer, client):
            await connect(peer, client)
            client.input.on("message", lambda message: errors.append(json.loads(message)))
            await client.until(lambda: client.input.send("no") or (len(received) > 20 and errors))

    received, errors = [], []
    asyncio.run(flood())
    assert errors[0] == {"error": {"code": "bad_input", "message": "no"}}
    assert len(errors) <= 1.1 + received[-1] - received[0]


def test_an_abandoned_offer_is_given_up_and_its_candidates_are_never_called():
    async def abandon():
        async with pair() as (peer, client):
            await peer.answer(client.peer.localDescription.sdp)
            assert peer._transceiver.sender.transport.transport.getRemoteCandidates() == []
            return [peer.gone(time.monotonic() + later) for later in (0, VIDEO.connect_seconds + 1)]

    assert asyncio.run(abandon()) == [False, True]


@pytest.mark.parametrize(
    ("old", "new", "code"),
    [
        ("v=0", "<html>", "bad_offer"),
        ("m=application", "m=video 9 UDP/TLS/RTP/SAVPF 96\r\n" * 4 + "m=application", "bad_offer"),
        ("a=ice-ufrag", "a=x", "bad_offer"),
        ("a=fingerprint", "a=x", "bad_offer"),
        ("m=video 9", "m=video x", "bad_offer"),
        ("H264", "H263", "no_codec"),
        ("a=recvonly", "a=sendonly", "no_codec"),
    ],
    ids=["not SDP", "many sections", "no ICE", "no DTLS", "bad line", "other codec", "sends"],
)
def test_an_offer_that_cannot_lead_to_video_is_refused(old, new, code):
    async def offer():
        async with pair() as (peer, client):
            sdp = re.sub(r"m=video \d+", "m=video 9", client.peer.localDescription.sdp)
            await peer.answer(sdp.replace(old, new))

    with pytest.raises(ApiError) as raised:
        asyncio.run(offer())
    assert raised.value.code == code


@pytest.mark.parametrize("parameters", ["", "a=fmtp:127 profile-level-id=42e01f\r\n"])
def test_an_offer_of_h264_that_names_no_packetization_mode_is_answered(parameters):
    async def codec():
        async with pair() as (peer, client):
            offer = re.sub(r"a=(rtpmap|fmtp|rtcp-fb):.*\n", "", client.peer.localDescription.sdp)
            offer = re.sub(r"(m=video \S+ \S+) .*\n", rf"\1 127\r\na=rtpmap:127 H264/90000\r\n{parameters}", offer)
            assert "packetization-mode=1" in await peer.answer(offer)
            return peer.codec

    assert asyncio.run(codec()) == "h264"
