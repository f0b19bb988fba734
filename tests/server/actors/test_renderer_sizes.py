"""A renderer actor with real encoders. Its networks, its clock and Ray's context are stand-ins."""

import asyncio
from types import SimpleNamespace
from unittest.mock import MagicMock

import av
import numpy as np
import pytest

from agora_ray.games.cinderkeep.spec import SPEC
from agora_ray.server import worker
from agora_ray.server.actors import renderer
from agora_ray.server.media.video import Demand, VideoConfig
from agora_ray.server.messages import Audience, RenderRequest, Ticks, Viewer
from agora_ray.world.state import State

FULL, HALF, UPDATE = (400, 200), (200, 100), 1 / 15


class Rig:
    """A view takes `seconds` at full size, and half of that at half size."""

    spec, size, batch, device = SPEC, FULL, 4, SimpleNamespace(type="cpu")

    def __init__(self, monkeypatch):
        self.now, self.number, self.seconds = 0.0, 0, 0.02
        self.sizes, self.decoders = {}, {}
        clock = SimpleNamespace(monotonic=lambda: self.now, process_time=lambda: self.now)
        monkeypatch.setattr(worker, "ray", MagicMock())
        monkeypatch.setattr(renderer, "time", clock)
        monkeypatch.setattr(renderer, "_describer", lambda *_: lambda seat: {})
        self.actor = renderer.RendererActor(False, 1, VideoConfig())
        self.actor._loaded["b"], self.actor._view_seconds, self.actor._half_cost = self, self.seconds, 0.5
        self.actor._find_gateway = lambda name: SimpleNamespace(deliver=SimpleNamespace(remote=self.deliver))

    def render(self, jobs):
        return []

    def render_for_encoder(self, jobs, half=False):
        self.now += len(jobs) * self.seconds / (2 if half else 1)
        self.rendered = HALF if half else FULL
        return [np.zeros((2, *self.rendered[::-1], 3), np.uint8) for _ in jobs]

    def deliver(self, updates):
        for update in updates:
            decoder = self.decoders.setdefault(update.connection, av.CodecContext.create("h264", "r"))
            for frame in update.frames:
                (picture,) = decoder.decode(av.Packet(frame.data))
                self.sizes[update.connection] = picture.width, picture.height

    def play(self, seconds, **kbps):
        """The first connection is the player's, and the rest watch. Returns the actor's report."""
        viewers = [Viewer("g", name, 0, Demand("h264", rate), None, (0, 0)) for name, rate in kbps.items()]
        ticks, audience = Ticks("b", State.empty(SPEC, 2).to_bytes(), 0), Audience(0, 0, next(iter(kbps)), viewers)
        for _ in range(round(seconds / UPDATE)):
            self.number += 1
            self.now = max(self.now, self.number * UPDATE)
            asyncio.run(self.actor.stream(ticks, RenderRequest("s", self.number, {}, [audience])))
        return self.actor._details()


def test_a_view_is_rendered_at_half_size_only_if_nobody_wants_more(monkeypatch):
    rig = Rig(monkeypatch)
    report = rig.play(0.2, player=4000, fan=80)
    assert (rig.sizes, rig.rendered) == ({"player": FULL, "fan": HALF}, FULL)
    assert (report.half_views, report.downscaling) == (1, False)
    rig.play(0.2, player=80, fan=80)
    assert (rig.sizes, rig.rendered) == ({"player": HALF, "fan": HALF}, HALF)


def test_a_busy_renderer_halves_its_views_reports_their_full_cost_and_recovers(monkeypatch):
    rig = Rig(monkeypatch)
    rig.seconds = rig.actor._view_seconds = 0.07
    report = rig.play(3, player=4000)
    assert (rig.sizes["player"], report.half_views, report.downscaling) == (HALF, 1, True)
    assert report.view_seconds == pytest.approx(0.07)
    rig.seconds = 0.02
    report = rig.play(6, player=4000)
    assert (rig.sizes["player"], report.half_views, report.downscaling) == (FULL, 0, False)


def test_a_server_that_asks_for_half_size_counts_its_seats_by_that(monkeypatch):
    rig = Rig(monkeypatch)
    rig.actor._video, rig.actor._half_cost = VideoConfig(half_size=True), 1
    report = rig.play(30, player=4000)
    assert (rig.sizes["player"], rig.rendered, report.half_views, report.downscaling) == (HALF, HALF, 1, False)
    assert report.view_seconds == pytest.approx(rig.seconds / 2, rel=0.02)
