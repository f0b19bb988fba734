"""Failures that must show, and pauses that must not count as failures. Ray's context is a stand-in."""

import asyncio
import math
import signal
import subprocess
import sys
import time
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest
from ray.exceptions import ActorUnavailableError

from agora_ray.errors import ApiError
from agora_ray.games.cinderkeep.spec import SPEC
from agora_ray.server import worker
from agora_ray.server.actors.renderer import RendererActor
from agora_ray.server.batcher import MAX_FAILURES
from agora_ray.server.http.matchmaker_client import MatchmakerClient
from agora_ray.server.media.video import VideoConfig
from agora_ray.server.messages import Audience, RenderRequest, Ticks
from agora_ray.world.state import State
from agora_ray.world.view import Viewport


def test_a_renderer_that_raises_for_two_sessions_in_a_batch_counts_as_failing(monkeypatch):
    monkeypatch.setattr(worker, "ray", MagicMock())
    view_renderer = MagicMock(batch=4, size=(64, 48))
    view_renderer.spec, view_renderer.viewport = SPEC, Viewport((64, 48))
    view_renderer.render_for_encoder.side_effect = RuntimeError("the device is lost")
    ticks = Ticks("b", State.empty(SPEC, 2).to_bytes(), 0)

    async def stream():
        renderer, outcomes = RendererActor(False, 1, VideoConfig()), []
        renderer._loaded["b"] = view_renderer
        for number in range(MAX_FAILURES):
            busy = renderer._batcher._thread.submit(time.sleep, 0.05)  # So that both wait for one batch.
            requests = [RenderRequest(session, number, {}, [Audience(0, 0, None, [])]) for session in "xy"]
            calls = [renderer.stream(ticks, request) for request in requests]
            outcomes += await asyncio.gather(*calls, return_exceptions=True)
            busy.result()
        return outcomes, await renderer.report(0)

    outcomes, report = asyncio.run(stream())
    assert 2 in [len(call.args[0]) for call in view_renderer.render_for_encoder.call_args_list]
    assert {type(outcome) for outcome in outcomes} == {RuntimeError}
    assert report.busy == math.inf
    assert "the device is lost" in report.failure


PAUSED = """
import asyncio, os, signal, threading
from unittest.mock import MagicMock
from agora_ray.server import worker
from agora_ray.server.batcher import Batcher

worker.ray, worker.ORPHAN_SECONDS = MagicMock(), 2.5

async def main():
    started, free = threading.Event(), threading.Event()
    batcher, each = Batcher(lambda jobs: (started.set(), free.wait(), jobs)[2]), worker.Worker(detached=True)
    job = asyncio.create_task(batcher.submit(1))
    await asyncio.to_thread(started.wait)
    await each.report(0)
    print(flush=True)
    os.kill(os.getpid(), signal.SIGSTOP)
    await asyncio.sleep(0.05)
    print(batcher.busy_seconds() < worker.ORPHAN_SECONDS, worker.ray.kill.called)
    free.set()
    await job
    await asyncio.wait_for(each._reaper, 60)
    print(worker.ray.kill.called)

asyncio.run(main())
"""


def test_a_worker_that_was_paused_is_neither_hung_nor_orphaned():
    with subprocess.Popen([sys.executable, "-c", PAUSED], stdout=subprocess.PIPE, text=True) as process:
        process.stdout.readline()
        time.sleep(3)
        process.send_signal(signal.SIGCONT)
        busy_briefly, ended_at_once, ended_when_left_alone = process.stdout.read().split()
    assert (busy_briefly, ended_at_once, ended_when_left_alone) == ("True", "False", "True")


class DyingMatchmaker:
    """It is restarting at first. It then does a script's call, and dies before it has answered."""

    def __init__(self):
        self.restarting, self.done = 1, []
        self.health, self.script = SimpleNamespace(remote=self._health), SimpleNamespace(remote=self._script)

    async def _health(self):
        if self.restarting:
            self.restarting -= 1
            raise ActorUnavailableError("restarting", None)

    async def _script(self, call, arguments):
        await self._health()
        self.done.append(call)
        if len(self.done) == 1:
            raise ActorUnavailableError("died", None)
        return {}


@pytest.mark.parametrize("call", ["edit", "seat", "host"])
def test_a_call_that_adds_something_is_made_once_across_a_restart(call):
    matchmaker = DyingMatchmaker()
    with pytest.raises(ApiError, match="may have taken effect"):
        asyncio.run(MatchmakerClient(matchmaker, None).call("script", call, {}))
    assert matchmaker.done == [call]


def test_other_calls_are_repeated_across_a_restart():
    assert asyncio.run(MatchmakerClient(DyingMatchmaker(), None).call("script", "poll_script", {})) == {}
