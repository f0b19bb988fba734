"""The actor that renders each player's view, encodes it, and sends it to the gateways."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
import ray

from agora_ray.inference.runtime import prepare_process, return_memory
from agora_ray.ray_utils.cluster import NAMESPACE, node_cores
from agora_ray.server.batcher import Batcher
from agora_ray.server.costs import smoothed
from agora_ray.server.media.downscaling import LinkDownscaler, LoadDownscaler, Size, half_size
from agora_ray.server.media.resizing import resize_clip
from agora_ray.server.media.video import Demand, Frame, Update, VideoConfig
from agora_ray.server.messages import Audience, RendererReport, RenderRequest, Ticks
from agora_ray.server.session.game_hud import describe_game_view
from agora_ray.server.session.hud import Hud
from agora_ray.server.worker import Worker
from agora_ray.world.directing import create_world
from agora_ray.world.entities.spec import EntitySpec
from agora_ray.world.view import TICKS_PER_UPDATE, CameraTarget, camera_for
from agora_ray.world.worlds import AnyRules, AnyState, join_states, rules_of, state_from_bytes

if TYPE_CHECKING:
    from agora_ray.bundle import Bundle
    from agora_ray.inference.renderers import AnyRenderer
    from agora_ray.inference.rendering import ViewRenderer
    from agora_ray.inference.view_cache import Job, View, ViewCache
    from agora_ray.server.media.encoder import Broadcast

IDLE_SECONDS = 10  # A stream that nobody has asked for in this time is forgotten.
_SMOOTHING = 0.01  # The weight of each batch in the measured time of a view.
_TRIALS = 5
_TRIAL_SCROLL = 3  # Pixels a frame. A picture that stood still would cost the encoder far less than play does.
_PLAY_COST = 1.25  # Of a view in play, over one in the trials, which has no fight and finds the caches warm.
_LIVE_SECONDS = 1  # A stream counts in a report if it has had an update in this time.


@dataclass
class _Stream:
    """What is kept between the updates of one seat's view."""

    view: "View"
    broadcast: "Broadcast"
    links: LinkDownscaler
    used: float
    number: int = -1  # Of the last update.
    halved: bool = False  # Whether anybody got that at half size.


class _LiveJob(NamedTuple):
    ticks: Ticks
    request: RenderRequest


class _ViewUpdate(NamedTuple):
    key: tuple[str, int, int]  # Its stream's session, seat and generation.
    stream: _Stream
    states: AnyState
    describe: Callable[[int], dict[str, Any]]
    audience: Audience
    job: _LiveJob
    demands: dict[str, Demand]  # By connection, each with its size.
    narrow: bool  # Whether every viewer's link is too narrow for full size.

    @property
    def half(self) -> bool:
        return all(demand.half for demand in self.demands.values())


def _describer(renderer: "AnyRenderer", ticks: Any, names: Mapping[int, str]) -> Callable[[int], dict[str, Any]]:
    """Gives a seat's `state` message."""
    if isinstance(renderer.spec, EntitySpec):
        heights = cast("ViewRenderer", renderer).heights
        return partial(describe_game_view, renderer.spec, ticks, names=names, heights=heights)
    return Hud(camera_for(renderer.spec, renderer.viewport), ticks, names).describe


def _encode(view: _ViewUpdate, clip: Sequence[np.ndarray], now: float) -> tuple[dict[str, list[Frame]], float]:
    """The frames for each connection, and the seconds that they took."""
    began, first = time.monotonic(), view.job.request.number * TICKS_PER_UPDATE
    return view.stream.broadcast.encode(clip, first, view.demands, view.audience.player, now), time.monotonic() - began


def _can_shrink(renderer: "AnyRenderer") -> bool:
    return half_size(renderer.size) != renderer.size


class RendererActor(Worker["AnyRenderer"]):
    """Holds the renderer's networks, and for each view its history of latents and its video encoders."""

    def __init__(
        self,
        detached: bool,
        threads: int,
        video: VideoConfig,
        background: bool = False,
        solver_steps: int | None = None,
    ) -> None:
        super().__init__(detached)
        self._threads, self._solver_steps = threads, solver_steps
        self._video = video
        self._view_seconds = 0.0  # For the size that is wanted, so that a fleet grows until its views have that.
        self._half_cost = 1.0  # The time of a view at half size, as a share of that.
        self._load = LoadDownscaler()
        self._downscaling = False  # In the last batch.
        self._streams: dict[tuple[str, int, int], _Stream] = {}
        self._peak_streams = 0
        self._batcher = Batcher(self._run_batch, background)
        self._encoder = ThreadPoolExecutor(1)  # It encodes one view while the next is rendered.
        self._find_gateway = lru_cache(1024)(partial(ray.get_actor, namespace=NAMESPACE))

    async def stream(self, ticks: Ticks, request: RenderRequest) -> None:
        """Sends each viewer's encoded frames and `state` message to its gateway."""
        await self._batcher.supersede(request.session, (self._loaded[ticks.bundle], _LiveJob(ticks, request)))

    async def draw(
        self, bundle: str, ticks: bytes, history_key: str, targets: Sequence[CameraTarget], size: Size | None = None
    ) -> list[np.ndarray]:
        """Returns each camera's frames to a script, for any number of updates."""
        renderer = self._loaded[bundle]
        updates = self._view_cache.jobs(history_key, state_from_bytes(renderer.spec, ticks), targets)
        rendered = [await self._batcher.submit((renderer, jobs)) for jobs in updates]
        clips = [np.concatenate(parts) for parts in zip(*rendered, strict=True)]
        return await asyncio.to_thread(lambda: [resize_clip(clip, size) for clip in clips]) if size else clips

    @cached_property
    def _view_cache(self) -> "ViewCache":
        from agora_ray.inference.view_cache import ViewCache

        return ViewCache()

    def _prepare(self, bundle: "Bundle") -> "AnyRenderer":
        prepare_process(self._threads)
        device, self._place["cores"] = self._claim_device(), node_cores()
        from agora_ray.inference.renderers import renderer_of

        renderer = renderer_of(bundle, device, self._solver_steps)
        renderer.warm()
        if device == "cuda":
            from agora_ray.inference.cuda import bind_context

            self._encoder.submit(bind_context).result()
        if not self._view_seconds:
            rules = rules_of(bundle.spec, bundle.levels)
            seconds = self._time_a_view(renderer, rules, half=self._always_halves(renderer))
            if self._may_halve(renderer):
                self._half_cost = min(self._time_a_view(renderer, rules, half=True) / seconds, 1)
            self._view_seconds = _PLAY_COST * seconds
        return renderer

    def _time_a_view(self, renderer: "AnyRenderer", rules: AnyRules, half: bool) -> float:
        """A first estimate, until there are players to measure."""
        world = create_world(rules, 0, None, rules.spec.seats, None)
        states = join_states([world] * TICKS_PER_UPDATE)
        stream = self._new_stream(renderer)
        demands = {"": Demand("h264", self._video.max_kbps, half=half)}
        times = []
        for trial in range(_TRIALS):
            began, cpu_began = time.monotonic(), time.process_time()
            jobs = [(type(stream.view)(), states, 0) for _ in range(renderer.batch)]
            clips = renderer.render_for_encoder(jobs, half=half)
            for number, clip in enumerate(clips, trial * len(clips)):
                first = number * TICKS_PER_UPDATE
                scrolled = [np.roll(picture, _TRIAL_SCROLL * frame, 1) for frame, picture in enumerate(clip, first)]
                stream.broadcast.encode(scrolled, first, demands, None, began)
                _describer(renderer, states, {0: ""})(0)
            # Other workers are starting on the same cores, so the wall clock alone would overstate the cost.
            times.append(min(time.monotonic() - began, time.process_time() - cpu_began) / len(clips))
        return min(times)

    def _always_halves(self, renderer: "AnyRenderer") -> bool:
        return self._video.half_size and _can_shrink(renderer)

    def _may_halve(self, renderer: "AnyRenderer") -> bool:
        """To keep up."""
        return not self._video.half_size and _can_shrink(renderer)

    def _busy_seconds(self) -> float:
        return self._batcher.busy_seconds()

    def _failure(self) -> str | None:
        return self._batcher.failure

    def _details(self) -> RendererReport:
        """Also forgets idle streams, and gives their memory back once half have gone."""
        self._peak_streams = max(self._peak_streams, len(self._streams))
        for key, stream in list(self._streams.items()):  # A copy, since the batcher's thread changes them too.
            if time.monotonic() - stream.used > IDLE_SECONDS:
                self._streams.pop(key, None)
        if 2 * len(self._streams) < self._peak_streams:
            self._peak_streams = len(self._streams)
            return_memory()
        live = [stream for stream in list(self._streams.values()) if time.monotonic() - stream.used < _LIVE_SECONDS]
        halved = sum(stream.halved for stream in live)
        return RendererReport(self._view_seconds, halved, self._downscaling and bool(live))

    def _new_stream(self, renderer: "AnyRenderer") -> _Stream:
        from agora_ray.inference.view_cache import View
        from agora_ray.server.media.encoder import Broadcast, open_encoder

        on_gpu = renderer.device.type == "cuda"
        broadcast = Broadcast(partial(open_encoder, renderer.size, renderer.spec.tick_rate, self._video, on_gpu))
        links = LinkDownscaler(renderer.size, renderer.spec.tick_rate, self._video.max_kbps)
        return _Stream(View(), broadcast, links, time.monotonic())

    def _run_batch(self, batch: "list[tuple[AnyRenderer, _LiveJob | list[Job]]]") -> list[list[np.ndarray]]:
        """For each bundle, streams the live views first, and then renders the clips that scripts asked for."""
        results: list[list[np.ndarray]] = [[] for _ in batch]
        for renderer in {renderer for renderer, _ in batch}:
            own = {index: work for index, (each, work) in enumerate(batch) if each is renderer}
            self._stream_batch(renderer, [work for work in own.values() if isinstance(work, _LiveJob)])
            scripted = {index: work for index, work in own.items() if not isinstance(work, _LiveJob)}
            clips = iter(renderer.render([job for jobs in scripted.values() for job in jobs]))
            for index, jobs in scripted.items():
                results[index] = [next(clips) for _ in jobs]
        return results

    def _stream_batch(self, renderer: "AnyRenderer", jobs: list[_LiveJob]) -> None:
        began = time.monotonic()
        self._downscaling = self._load.half(began) and self._may_halve(renderer)
        views = []
        for job in jobs:
            states = state_from_bytes(renderer.spec, job.ticks.states)
            describe = _describer(renderer, states, job.request.names)
            for audience in job.request.audiences:
                key = job.request.session, audience.seat, audience.generation
                stream = self._streams[key] = self._streams.get(key) or self._new_stream(renderer)
                if job.request.number > stream.number:  # Calls may overtake each other.
                    stream.used = began
                    stream.number = job.request.number
                    asked = {viewer.connection: viewer.demand for viewer in audience.viewers}
                    narrow = stream.links.update(asked, began)
                    halved = asked.keys() if self._downscaling or self._always_halves(renderer) else narrow
                    stream.halved = bool(halved)
                    demands = {name: demand._replace(half=name in halved) for name, demand in asked.items()}
                    is_narrow = narrow == asked.keys()
                    views.append(_ViewUpdate(key, stream, states, describe, audience, job, demands, is_narrow))
        try:
            if views:
                self._render_and_send(renderer, views, began)
        except Exception:
            # The batcher retries each session alone. A stream that had recorded this update would skip it, and so
            # seem to succeed. Its history and its encoders may also be part of the way through the update.
            for view in views:
                self._streams.pop(view.key, None)
            raise

    def _render_and_send(self, renderer: "AnyRenderer", views: list[_ViewUpdate], began: float) -> None:
        encoding = []
        try:
            for start in range(0, len(views), renderer.batch):
                group = views[start : start + renderer.batch]
                jobs = [(view.stream.view, view.states, view.audience.seat) for view in group]
                clips = renderer.render_for_encoder(jobs, half=all(view.half for view in group))
                encoding += [self._encoder.submit(_encode, *pair, began) for pair in zip(group, clips, strict=True)]
            rendered = time.monotonic()
            huds = [view.describe(view.audience.seat) for view in views]
            work_seconds = time.monotonic() - began
        finally:
            wait(encoding)
        encoded, encode_seconds = zip(*(each.result() for each in encoding), strict=True)
        batch_stages = {"paint": rendered - began, "encode": time.monotonic() - rendered}

        updates: dict[str, list[Update]] = defaultdict(list)  # By gateway.
        for view, state, frames_by_connection in zip(views, huds, encoded, strict=True):
            stages = {"simulate": view.job.ticks.seconds} | batch_stages
            for gateway, connection, generation, _, ack, times in view.audience.viewers:
                if frames := frames_by_connection.get(connection):
                    updates[gateway].append(Update(connection, frames, state | {"ack": ack}, times, stages, generation))
        for gateway, own in updates.items():
            with suppress(ValueError):  # That gateway has ended.
                self._find_gateway(gateway).deliver.remote(own)
        self._record_time(views, began, work_seconds + sum(encode_seconds))

    def _record_time(self, views: list[_ViewUpdate], began: float, work_seconds: float) -> None:
        """`work_seconds` adds up both threads. Seats are counted by that, since the two may have to share a core."""
        now, full_views = time.monotonic(), sum(self._half_cost if view.half else 1 for view in views)
        self._view_seconds = smoothed(self._view_seconds, work_seconds / full_views, _SMOOTHING)
        full_seconds = (now - began) / full_views * sum(self._half_cost if view.narrow else 1 for view in views)
        self._load.record(now, now - began, full_seconds, self._batcher.late)
