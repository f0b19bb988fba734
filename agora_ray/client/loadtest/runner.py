"""Loads a server with real WebRTC players, and reports what each of them got."""

import asyncio
import cmath
import math
import secrets
import time
from collections.abc import Callable
from contextlib import aclosing, nullcontext
from typing import Any

import numpy as np
from av import VideoFrame

from agora_ray.client.http import HttpClient, Json
from agora_ray.client.loadtest.aiortc_internals import without_decoding
from agora_ray.client.loadtest.player import HeadlessPlayer
from agora_ray.client.loadtest.stats import DISTINCT_RULE, PlayerStats
from agora_ray.errors import AgoraError

INPUT_PERIOD = 0.077  # Not a multiple of a tick, so inputs fall on every phase of an update.
LAP_SECONDS = 2.5  # For one circle. A heading that keeps turning cannot stay pressed against a wall.
ABILITY_PERIOD = 2.0
WARMUP_SECONDS = 1.0  # Of play before the measurement.
DRAIN_SECONDS = 3.0  # The longest wait after it for the last inputs' answers.
SILENCE_SECONDS = 10.0  # This long without a frame, or without state, is a failure.


class Bot:
    """A player that runs in circles, holds its attack on the nearest foe and uses its abilities in turn."""

    def __init__(self, url: str, number: int, room: str, world: Json, timeout: float, decode: bool = True) -> None:
        self.name = f"bot {number + 1}"
        self.stats = PlayerStats(world["view"], decode)
        self.failure: str | None = None
        self.join_ms: float | None = None
        self._number, self._buttons = number, world["buttons"]
        self._last_frame = self._last_state = 0.0
        self.player = HeadlessPlayer(url, timeout=timeout, name=self.name, room=room)
        self.player.on_frame, self.player.on_state = self._on_frame, self._on_state
        self.player.on_reconnect = self.stats.reconnected

    async def join(self) -> None:
        began = time.monotonic()
        try:
            await self.player.join()
        except AgoraError as error:
            self.failure = str(error)
            await self.player.leave()
        else:
            self.join_ms = round(1000 * (time.monotonic() - began), 1)
            self.player.stay()

    async def play(self, end: float) -> None:
        """Plays until `end`, and on until the frames that answer its last input are in."""
        try:
            while self.failure is None and time.monotonic() < end:
                await self._act()
            last = self.player.seq
            while self.failure is None and (self.player.state.get("ack") or 0) <= last + 2:
                if time.monotonic() > end + DRAIN_SECONDS:
                    break
                await self._act()
        except AgoraError as error:
            self.failure = str(error)

    def report(self, start: float, end: float) -> Json:
        seat = {
            "name": self.name,
            "seat": self.player.ticket.get("seat"),
            "join_ms": self.join_ms,
            "reconnections": self.player.reconnections,
        }
        summary = self.stats.summary(start, end)
        failure = self.failure or self.stats.missing_stream(start, end)
        return seat | summary | {"by_second": self.stats.timeline(start, end), "failure": failure}

    async def _act(self) -> None:
        now = time.monotonic()
        if self.player.lost:
            raise AgoraError("the connection was lost")
        for what, last in (("video", self._last_frame), ("state", self._last_state)):
            if now - last > SILENCE_SECONDS:
                raise AgoraError(f"no {what} for {SILENCE_SECONDS:g} s")
        heading = cmath.rect(1, math.tau * now / LAP_SECONDS + self._number)
        attack, *abilities = self._buttons
        turn, phase = divmod(now + self._number / 2, ABILITY_PERIOD)
        held = [attack, abilities[int(turn) % len(abilities)]] if abilities and phase < 0.5 else [attack]
        self.stats.add_input(now, self.player.send(_pair(heading), _nearest_foe(self.player.state), held))
        await asyncio.sleep(INPUT_PERIOD)

    def _on_frame(self, frame: VideoFrame, rtp: int) -> None:
        self._last_frame = time.monotonic()
        plane = frame.planes[0]  # The decoder's own luma, which needs no colour conversion.
        luma = np.frombuffer(memoryview(plane), np.uint8).reshape(-1, plane.line_size)[: frame.height, : frame.width]
        self.stats.add_frame(self._last_frame, rtp, luma)

    def _on_state(self, state: Json) -> None:
        self._last_state = time.monotonic()
        self.stats.add_state(self._last_state, state)


async def run_load(
    url: str,
    players: int,
    seconds: float,
    progress: Callable[[str], Any] = lambda text: None,
    timeout: float = 60,
    decode: bool = True,
) -> Json:
    """Players share one private room, or as few as will hold them. A player's failure is reported, not raised."""
    if players < 1:
        raise AgoraError(f"cannot load a server with {players} players: give --players 1 or more")
    if not 0 < seconds < math.inf:
        raise AgoraError(f"cannot run for {seconds:g} seconds: give --seconds above 0")
    world = await _describe(url)
    prefix = f"load-{secrets.token_hex(4)}"
    rooms = [f"{prefix}-{number // world['seats']}" for number in range(players)]
    bots = [Bot(url, number, room, world, timeout, decode) for number, room in enumerate(rooms)]
    try:
        progress(f"Joining {url} with {players} player{'s' * (players > 1)}")
        with nullcontext() if decode else without_decoding():
            await asyncio.gather(*(bot.join() for bot in bots))
            start = time.monotonic() + WARMUP_SECONDS
            end = start + seconds
            progress(f"{sum(bot.failure is None for bot in bots)} joined; playing for {seconds:g} s")
            await asyncio.gather(*(bot.play(end) for bot in bots))
    finally:
        await asyncio.gather(*(bot.player.leave() for bot in bots))
    reports = [bot.report(start, end) for bot in bots]
    return {
        "url": url,
        "seconds": seconds,
        "distinct_rule": DISTINCT_RULE,
        "players": reports,
        "failures": [{"player": each["name"], "cause": each["failure"]} for each in reports if each["failure"]],
    }


async def _describe(url: str) -> Json:
    # The key is checked here, so that one which cannot be sent ends the run at once.
    async with aclosing(HttpClient(url, "AGORA_TICKET_KEY")) as api:
        world = await api.json("GET", "/v1/world")
    if not {"seats", "buttons", "view"} <= world.keys():
        raise AgoraError(f"{url} does not answer like an Agora server: check the address")
    return world


def _pair(vector: complex) -> tuple[float, float]:
    return round(vector.real, 3), round(vector.imag, 3)


def _nearest_foe(state: Json) -> tuple[float, float] | None:
    here = complex(*state["you"]["screen"])
    foes = [complex(*body["screen"]) - here for body in state.get("entities", ()) if not body["friendly"]]
    nearest = min(foes, key=abs, default=0j)
    return _pair(nearest / abs(nearest)) if nearest else None
