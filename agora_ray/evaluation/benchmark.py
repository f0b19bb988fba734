"""`agora bench`: times the networks without Ray or video, and counts their FLOPs for a lower bound."""

import dataclasses
import platform
import statistics
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch.utils.flop_counter import FlopCounterMode

from agora_ray.bundle import Bundle
from agora_ray.bundle.large import enlarged
from agora_ray.data.controllers import RANDOM, ways_to_compare
from agora_ray.evaluation.free_running import new_games, run_freely, steer_by
from agora_ray.inference.networks import random_networks
from agora_ray.inference.renderers import AnyRenderer, renderer_of
from agora_ray.inference.rendering import Pipeline, ViewRenderer
from agora_ray.inference.simulator import Simulator
from agora_ray.inference.view_cache import Job, View
from agora_ray.models.device import find_device
from agora_ray.models.history import KEPT
from agora_ray.models.tiers import tier_named
from agora_ray.models.tokens import PrefixBatch
from agora_ray.models.window import COLUMNS, LATENT, ROWS
from agora_ray.world.entities.spec import EntitySpec
from agora_ray.world.entities.state import EntityState
from agora_ray.world.state import NONE, SEATS, State, to_tiles
from agora_ray.world.view import TICKS_PER_UPDATE

_UPDATES = 40
_CROWDS = 20, 64, 200  # Entities in one world.


def time_models(
    bundle: Bundle, tier: str, device_name: str, seconds: float, note: Callable[[str], None], steps: int | None = None
) -> dict[str, Any]:
    """Medians in milliseconds. Views are of a fight among all twenty bodies, which is as costly as they get."""
    if isinstance(spec := bundle.spec, EntitySpec):
        return _time_game(bundle, device_name, seconds, steps)
    device = find_device(device_name)
    sizes = tier_named(tier)
    simulator = Simulator(bundle, str(device))
    fight = _fight(simulator)
    median_ms = partial(_median_ms, seconds, device)

    def make_pipeline(tuned: bool) -> Pipeline | AnyRenderer:
        if tier != bundle.tier:
            with device:
                networks = random_networks(sizes, spec, bundle.viewport)
            networks["codec"].decoder.write.weight.data.normal_(0, 0.01)  # An untrained decoder would be skipped.
            return Pipeline(networks["renderer"], networks["codec"], tuned, steps)
        if tuned or bundle.format == 1:
            return renderer_of(bundle, device_name, steps)
        return ViewRenderer(bundle, device_name, tuned, steps)

    # What the caches can reuse differs from update to update, so the unit of timing is the whole fight.
    updates = fight if device.type == "cuda" or tier == "cpu" else fight[:2]

    def update_ms(pipeline: Pipeline | AnyRenderer, count: int) -> float:
        views = [(View(), index % SEATS) for index in range(count)]

        def render() -> None:
            for ticks in updates:
                pipeline.render_for_encoder([(view, ticks, seat) for view, seat in views])

        return median_ms(render) / len(updates)

    def simulation_ms(count: int, simulator: Simulator = simulator, fight: list[State] = fight) -> float:
        worlds = [fight[index % _UPDATES][-1] for index in range(count)]
        # Two updates, since agents decide on every other one.
        return median_ms(lambda: simulator.advance([ticks[-1] for ticks in simulator.advance(worlds)])) / 2

    note("timing the plain path")
    plain = update_ms(make_pipeline(tuned=False), 1)
    note("timing the tuned path")
    tuned = make_pipeline(tuned=True)
    by_views = {str(count): update_ms(tuned, count) for count in (1, 4, 16)}
    view = View()
    jobs: list[Job] = [(view, ticks, 0) for ticks in updates]
    # Format 1 is only timed whole.
    flops, dtype = (update_flops(tuned, jobs), tuned.dtype) if isinstance(tuned, Pipeline) else (0, torch.float32)
    side = 1024 if device.type == "cpu" else 8192
    matrix = torch.randn(side, side, device=device).to(dtype)
    matmul_rate = 2 * side**3 / (median_ms(lambda: F.linear(matrix, matrix)) / 1e3)  # FLOPs a second.
    stages = _stage_ms(tuned, jobs) if isinstance(tuned, Pipeline) else {}
    floor = flops / matmul_rate * 1e3
    if floor > by_views["1"]:
        note("a view took less than its floor, so the machine's speed changed meanwhile: time it when idle")
    note("timing the simulation")
    by_sessions = {str(count): simulation_ms(count) for count in (1, 10, 100)}
    by_entities = {str(spec.slots): by_sessions["1"]}
    if bundle.has_large_levels:
        large = Simulator(enlarged(bundle), str(device))
        by_entities[str(large.engine.rules.spec.slots)] = simulation_ms(1, large, _fight(large))
    return {
        "tier": tier,
        "weights": "trained" if tier == bundle.tier else "random",
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else f"one {platform.machine()} core",
        "dtype": str(dtype).removeprefix("torch."),
        "view_ms": by_views["1"],
        "view_ms_plain": plain,
        "view_ms_floor": floor or None,
        "view_gflop": flops / 1e9 or None,
        "matmul_gflops": matmul_rate / 1e9,
        "stage_ms": stages,
        "update_ms_by_views": by_views,
        "simulation_tier": bundle.tier,
        "simulation_ms_by_sessions": by_sessions,
        "simulation_ms_by_entities": by_entities,
        "ticks_per_second": 100 * TICKS_PER_UPDATE / by_sessions["100"] * 1e3,
    }


def _time_game(bundle: Bundle, device_name: str, seconds: float, steps: int | None) -> dict[str, Any]:
    """Of a game that is learned whole, a few seconds into random play. It counts no FLOPs."""
    device, simulator, spec = find_device(device_name), Simulator(bundle, device_name), bundle.spec
    assert isinstance(spec, EntitySpec)
    renderer = ViewRenderer(bundle, device_name, steps=steps)
    engine, median_ms = simulator.engine, partial(_median_ms, seconds, device)
    state, random = new_games(engine, range(100)), ways_to_compare(spec.game, {})[RANDOM]
    run_freely(
        engine, state, steer_by(engine, [random] * len(state), np.random.default_rng(0)), _UPDATES * spec.update_ticks
    )
    playing = np.flatnonzero(~state.over) if not state.over.all() else np.arange(len(state))
    worlds = [state[index] for index in np.resize(playing, len(state)).tolist()]
    jobs: list[Job] = [(View(), ticks, 0) for ticks in simulator.advance(worlds[:16])]
    by_views = {str(count): median_ms(partial(renderer.render_for_encoder, jobs[:count])) for count in (1, 4, 16)}
    by_sessions = {str(count): median_ms(partial(simulator.advance, worlds[:count])) for count in (1, 10, 100)}
    return {
        "tier": bundle.tier,
        "weights": "trained",
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else f"one {platform.machine()} core",
        "dtype": str(renderer.dtype).removeprefix("torch."),
        "view_ms": by_views["16"] / 16,
        **dict.fromkeys(("view_ms_plain", "view_ms_floor", "view_gflop", "matmul_gflops")),
        "stage_ms": _stage_ms(renderer, jobs),
        "update_ms_by_views": by_views,
        "simulation_tier": bundle.tier,
        "simulation_ms_by_sessions": by_sessions,
        "simulation_ms_by_entities": {name: median_ms(work) for name, work in _crowds(bundle, state).items()},
        "ticks_per_second": 100 * spec.update_ticks / by_sessions["100"] * 1e3,
    }


def _crowds(bundle: Bundle, played: EntityState) -> Mapping[str, Callable[[], object]]:
    """An update of one world, for each size of crowd. Its entities are drawn from those of the `played` worlds."""
    agents = played.rows[:, SEATS:-1]
    agents = agents[agents["kind"] != NONE]
    assert isinstance(bundle.spec, EntitySpec)
    spec = dataclasses.replace(bundle.spec, slots=max(bundle.spec.slots, 2 * max(_CROWDS)))
    simulator, updates = Simulator(dataclasses.replace(bundle, spec=spec)), {}
    for count in _CROWDS if len(agents) else ():
        world = simulator.engine.rules.new_world(0)
        world.kind[0, SEATS:] = NONE
        for slot, row in enumerate(np.random.default_rng(0).choice(agents, count - world.present.sum()), SEATS):
            simulator.engine.rules.add(world, slot, row["kind"], row["values"])
        updates[str(count)] = partial(simulator.advance, [world])
    return updates


def _fight(simulator: Simulator) -> list[State]:
    """Each update's ticks, with every agent beside the players, who walk in a square and hold the first button."""
    rules = simulator.engine.rules
    state, seats = rules.new_world(0), rules.spec.seats
    for seat in range(seats):
        rules.join(state, seat)
    for slot in (seats + state.present[0, seats:].nonzero()[0]).tolist():
        rules.editor(state).place(slot, complex(to_tiles(state.start[0])))
    state.home[:] = state.position
    state.buttons[0, :seats] = 1
    updates = []
    for update in range(_UPDATES):
        state.move[0, :seats] = 1j ** (update // 10)
        updates.append(simulator.engine.update(state))
    return updates


def _median_ms(seconds: float, device: torch.device, work: Callable[[], object]) -> float:
    work()  # To warm up.
    times: list[float] = []
    end = time.perf_counter() + seconds
    while not times or time.perf_counter() < end:
        start = _now(device)
        work()
        times.append(_now(device) - start)
    return statistics.median(times) * 1e3


def _stage_ms(pipeline: Pipeline, jobs: list[Job]) -> dict[str, float]:
    """The decoder's stage is only laying what it gave over the sprites, since it runs as one with the transformer."""
    marks = []
    for job in jobs:
        marks.append(_now(pipeline.device))
        prefix = pipeline.tokenize(update := pipeline.update_of(*job))
        marks.append(_now(pipeline.device))
        sprites = pipeline.composite(update)
        marks.append(_now(pipeline.device))
        decoded = () if pipeline.sprites_only else pipeline.generate([update], [prefix])
        marks.append(_now(pipeline.device))
        for own in decoded:
            pipeline.backend.finish(sprites, own, update.window, planes=False)
        marks.append(_now(pipeline.device))
    spans = np.diff(np.reshape(marks, (len(jobs), -1))[1:]).mean(0) * 1e3
    return dict(zip(("prefix", "stamps", "renderer", "decoder"), spans.tolist(), strict=True))


def _now(device: torch.device) -> float:
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter()


@torch.inference_mode()
def update_flops(pipeline: Pipeline, jobs: list[Job]) -> float:
    """The mean over a few updates, without empty tokens."""
    history = torch.zeros(1, ROWS, COLUMNS, pipeline.network.transformer.config.history, KEPT, device=pipeline.device)
    noise = history.new_zeros(1, ROWS, COLUMNS, LATENT)
    prefixes = [pipeline.tokenize(pipeline.update_of(*job)) for job in jobs[:: len(jobs) // 4 + 1]]
    calls = (partial(pipeline.network, history, noise, *PrefixBatch.of([each], pipeline.device)) for each in prefixes)
    return statistics.mean(map(count_flops, calls))


def count_flops(work: Callable[[], object]) -> int:
    """Of the matrix products, convolutions and attention in one call."""
    # torch counts its GPU attention kernels, but not the CPU's.
    cpu_attention = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
    uncounted = {cpu_attention: lambda query, key, *_, **__: 4 * query.numel() * key[-2]}
    with FlopCounterMode(display=False, custom_mapping=uncounted) as counter:
        work()
    return counter.get_total_flops()
