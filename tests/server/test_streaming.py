"""Real WebRTC peers on a real server."""

import asyncio
import itertools
import json
import math
from contextlib import AsyncExitStack

import httpx
import pytest
from aiortc import RTCConfiguration, RTCPeerConnection, RTCSessionDescription

from agora_ray.client.loadtest.aiortc_internals import offer_only
from agora_ray.client.loadtest.player import HeadlessPlayer
from agora_ray.games.cinderkeep.spec import SPEC
from agora_ray.server.media.downscaling import half_size
from agora_ray.world.state import AGENTS
from tests.servers import bearer, eventually
from tests.worlds import VIEW

SDP = {"Content-Type": "application/sdp"}


async def more_video(*players):
    for player in players:
        await player.until(lambda player=player, wanted=player.frames + 6: player.frames >= wanted, "more video")


def party(player):
    return [member["name"] for member in player.state["party"]]


def position(player):
    return player.state["you"]["position"]


def test_people_join_and_leave_mid_game(server, room):
    async def play():
        async with AsyncExitStack() as stack:

            def join(name, **request):
                return stack.enter_async_context(HeadlessPlayer(server.url, room=room, name=name, **request))

            ada = await join("Ada", environment=SPEC.environments[1], kind=SPEC.playable[2])
            assert (ada.state["environment"], ada.state["you"]["kind"]) == (SPEC.environments[1], SPEC.playable[2])
            assert (ada.frame.width, ada.frame.height) in (VIEW, half_size(VIEW))
            assert ada.state["agents"] == AGENTS
            tick = ada.state["tick"]
            bo, cy, di = await join("Bo"), await join("Cy"), await join("Di")
            assert bo.state["tick"] > tick, "the same world, and not a new one"
            await ada.until(lambda: party(ada) == ["Ada", "Bo", "Cy", "Di"])

            await bo.leave()
            await ada.until(lambda: party(ada) == ["Ada", "Cy", "Di"])
            assert 1 not in [body["slot"] for body in ada.state["entities"]]
            ed = await join("Ed")
            assert party(ed) == ["Ada", "Ed", "Cy", "Di"]
            await ada.leave()
            await more_video(cy, di, ed)
            return ed.ticket["session"]

    session = asyncio.run(play())
    eventually(lambda: session not in server.sessions(), "the empty session to end")


def test_bad_requests_and_inputs_cost_nobody_their_video(server, room):
    async def play():
        async with (
            HeadlessPlayer(server.url, room=room) as good,
            HeadlessPlayer(server.url, room=room) as bad,
            httpx.AsyncClient(base_url=server.url, trust_env=False, timeout=60) as http,
        ):
            offer, whep, token = bad.peer.localDescription.sdp, bad.ticket["whep_url"], bad.ticket["token"]
            for url, secret, body, status in [
                ("/v1/tickets", token, "[", 400),
                (whep, "guess", offer, 401),
                (good.ticket["whep_url"], token, offer, 403),
                (whep, token, b"\xff\x00", 400),
                (whep, token, offer[: len(offer) // 3], 400),
                (whep, token, offer.replace("H264", "H263").replace("VP8", "VP7"), 406),
            ]:
                answer = await http.post(url, content=body, headers=SDP | bearer(secret))
                assert (answer.status_code, bool(answer.json()["error"]["message"])) == (status, True), answer.text

            errors = []
            bad.input.on("message", lambda message: errors.append(json.loads(message)["error"]))

            def send_rubbish():
                for message in ('{"seq": 900, "move": [NaN, 0]}', b"\xff", "[]", "x" * 2000):
                    bad.input.send(message)
                return errors

            await bad.until(send_rubbish, "an error")
            assert errors[0]["code"] == "bad_input"
            await bad.until(lambda: bad.send() and bad.state["ack"], "a good input to be applied")
            assert bad.state["ack"] <= bad.seq
            await more_video(good, bad)

    asyncio.run(play())
    eventually(lambda: server.metric("agora_inputs_refused_total"), "the bad inputs to be counted")


def test_a_client_that_goes_quiet_with_a_key_down_stops_walking(server, room):
    async def walks(player, move):
        """Holds a key until the body has gone some way or has had a second to, and never lets go of it."""
        start, first = position(player), player.seq + 1
        await player.until(lambda: player.send(move) and (player.state["ack"] or 0) >= first)
        end = player.state["tick"] + 30

        def gone():
            return math.dist(position(player), start) > 0.15

        await player.until(lambda: gone() or not player.send(move) or player.state["tick"] > end)
        return gone()

    async def comes_to_rest(player):
        since = player.state

        def at_rest():
            nonlocal since
            if position(player) != since["you"]["position"] or not player.state["you"]["alive"]:
                since = player.state
            return player.state["tick"] > since["tick"] + 20

        await player.until(at_rest, "the body to stop")

    async def play():
        async with HeadlessPlayer(server.url, room=room) as player:
            for move in itertools.islice(itertools.cycle([(1, 0), (-1, 0), (0, 1), (0, -1)]), 8):
                if await walks(player, move):
                    await comes_to_rest(player)
                    if await walks(player, move):  # So it was no wall that stopped it.
                        return
            pytest.fail("the body never stopped in the open")

    asyncio.run(play())


def test_a_new_offer_takes_over_the_same_body(server, room):
    def body(player):
        return next((body["id"] for body in player.state["entities"] if body["slot"] == 0), None)

    async def play():
        async with HeadlessPlayer(server.url, room=room) as old:
            old.seq = 1000
            await old.until(lambda: old.send() and old.state["ack"])
            new, before = HeadlessPlayer(server.url), body(old)
            new.ticket = old.ticket
            async with new:
                assert body(new) == before
                await new.until(lambda: new.send() and new.state["ack"], "a `seq` that has started again")
                assert new.state["ack"] <= new.seq
                await old.until(lambda: old.lost, "the old connection to close")
                await old.leave()
                await more_video(new)

    asyncio.run(play())


def test_a_stock_whep_player_gets_video(server, room):
    """It asks for sound too, prefers VP8 and has no data channels."""
    ticket = server.http.post("/v1/tickets", json={"room": room}).json()
    token = bearer(ticket["token"])

    async def watch():
        peer = RTCPeerConnection(RTCConfiguration(iceServers=[]))
        receivers = [peer.addTransceiver(kind, "recvonly").receiver for kind in ("audio", "video")]
        try:
            for receiver in receivers:
                offer_only(receiver, "127.0.0.1")
            await peer.setLocalDescription()
            answer = server.http.post(ticket["whep_url"], content=peer.localDescription.sdp, headers=SDP | token)
            assert (answer.status_code, answer.headers["Content-Type"]) == (201, "application/sdp"), answer.text
            await peer.setRemoteDescription(RTCSessionDescription(answer.text, "answer"))
            async with asyncio.timeout(120):
                return answer.headers["Location"], [await receivers[1].track.recv() for _ in range(6)]
        finally:
            await peer.close()

    location, frames = asyncio.run(watch())
    assert {(frame.width, frame.height) for frame in frames} <= {VIEW, half_size(VIEW)}
    assert server.http.delete(location, headers=token).status_code == 200
    assert server.http.get(f"/v1/tickets/{ticket['ticket']}").json()["state"] == "cancelled"


def test_a_spectator_gets_a_players_frames_moves_nobody_and_can_change_player(server, room):
    def keep(player):
        player.on_frame = lambda frame, rtp: seen.setdefault(player, set()).add(frame.to_ndarray().tobytes())

    async def play():
        async with (
            HeadlessPlayer(server.url, room=room, name="Ada") as ada,
            HeadlessPlayer(server.url, room=room, name="Bo"),
            HeadlessPlayer(server.url, room=room, spectate=True) as fan,
        ):
            assert (fan.ticket["seat"], fan.state["you"]["seat"], party(fan)) == (None, 0, ["Ada", "Bo"])
            assert server.sessions()[fan.ticket["session"]]["spectators"] == 1
            keep(ada)
            keep(fan)
            await fan.until(lambda: len(seen.get(ada, set()) & seen.get(fan, set())) > 3, "the very same pictures")
            ask = json.dumps({"seq": 1, "watch": 1, "buttons": ["attack"]})
            await fan.until(lambda: fan.input.send(ask) or fan.state["you"]["seat"] == 1, "the other view")
            assert not any(fan.state["you"]["cooldowns"].values())
            await more_video(fan, ada)

    seen = {}
    asyncio.run(play())
