"""`agora bench`: times the networks without Ray or video, and counts their FLOPs for a lower bound."""

import platform
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch.utils.flop_counter import FlopCounterMode

from agora_ray.bundle import Bundle
from agora_ray.data.controllers import RANDOM, ways_to_compare
from agora_ray.evaluation.free_running import new_games, run_freely, steer_by
from agora_ray.inference.backends import FusedBackend
from agora_ray.inference.networks import load_network, random_networks
from agora_ray.inference.rendering import Pipeline, View
from agora_ray.inference.scene_renderer import SceneRenderer
from agora_ray.inference.simulator import Simulator
from agora_ray.models.device import find_device
from agora_ray.models.history import KEPT
from agora_ray.models.latent import BASE, CELLS, SPREAD
from agora_ray.models.tiers import tier_named
from agora_ray.world.entities.spec import EntitySpec
from agora_ray.world.prefix import TICKS_PER_UPDATE
from agora_ray.world.state import BODIES, SEATS, State, to_tiles

_UPDATES = 40


def time_models(
    bundle: Bundle, tier: str, device_name: str, seconds: float, note: Callable[[str], None]
) -> dict[str, Any]:
    """Medians in milliseconds. Views are of a fight among all twenty bodies, which is as costly as they get."""
    if isinstance(spec := bundle.spec, EntitySpec):
        return _time_game(bundle, device_name, seconds)
    device = find_device(device_name)
    sizes = tier_named(tier)
    simulator = Simulator(bundle, str(device))
    fight = _fight(simulator)
    median_ms = partial(_median_ms, seconds, device)

    def make_pipeline(tuned: bool) -> Pipeline:
        if tier == bundle.tier:
            return Pipeline(load_network(bundle, "renderer", device), load_network(bundle, "codec", device), tuned)
        with device:
            networks = random_networks(sizes, spec)
        return Pipeline(networks["renderer"], networks["codec"], tuned)

    # What the caches can reuse differs from update to update, so the unit of timing is the whole fight.
    updates = fight if device.type == "cuda" or tier == "cpu" else fight[:2]

    def update_ms(pipeline: Pipeline, count: int) -> float:
        views = [(View(), index % SEATS) for index in range(count)]

        def render() -> None:
            for ticks in updates:
                pipeline.render_for_encoder([(view, ticks, seat) for view, seat in views])

        return median_ms(render) / len(updates)

    def simulation_ms(count: int) -> float:
        worlds = [fight[index % _UPDATES][-1] for index in range(count)]
        # Two updates, since agents decide on every other one.
        return median_ms(lambda: simulator.advance([ticks[-1] for ticks in simulator.advance(worlds)])) / 2

    note("timing the plain path")
    plain = update_ms(make_pipeline(tuned=False), 1)
    note("timing the tuned path")
    tuned = make_pipeline(tuned=True)
    by_views = {str(count): update_ms(tuned, count) for count in (1, 4, 16)}
    flops = update_flops(tuned, updates)
    side = 1024 if device.type == "cpu" else 8192
    matrix = torch.randn(side, side, device=device).to(tuned.backend.dtype)
    matmul_rate = 2 * side**3 / (median_ms(lambda: F.linear(matrix, matrix)) / 1e3)  # FLOPs a second.
    stages = _stage_ms(tuned, updates)
    floor = flops / matmul_rate * 1e3
    if floor > by_views["1"]:
        note("a view took less than its floor, so the machine's speed changed meanwhile: time it when idle")
    note("timing the simulation")
    by_sessions = {str(count): simulation_ms(count) for count in (1, 10, 100)}
    return {
        "tier": tier,
        "weights": "trained" if tier == bundle.tier else "random",
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else f"one {platform.machine()} core",
        "dtype": str(tuned.backend.dtype).removeprefix("torch."),
        "view_ms": by_views["1"],
        "view_ms_plain": plain,
        "view_ms_floor": floor,
        "view_gflop": flops / 1e9,
        "matmul_gflops": matmul_rate / 1e9,
        "stage_ms": stages,
        "update_ms_by_views": by_views,
        "simulation_tier": bundle.tier,
        "simulation_ms_by_sessions": by_sessions,
        "ticks_per_second": 100 * TICKS_PER_UPDATE / by_sessions["100"] * 1e3,
    }


def _time_game(bundle: Bundle, device_name: str, seconds: float) -> dict[str, Any]:
    """Of a game that is learned whole, a few seconds into random play. Its sprites have no FLOPs to count."""
    device, simulator, renderer = find_device(device_name), Simulator(bundle, device_name), SceneRenderer.of(bundle)
    engine, spec, median_ms = simulator.engine, renderer.spec, partial(_median_ms, seconds, find_device(device_name))
    state, random = new_games(engine, range(100)), ways_to_compare(spec.game, {})[RANDOM]
    run_freely(
        engine, state, steer_by(engine, [random] * len(state), np.random.default_rng(0)), _UPDATES * spec.update_ticks
    )
    playing = np.flatnonzero(~state.over) if not state.over.all() else np.arange(len(state))
    worlds = [state[index] for index in np.resize(playing, len(state)).tolist()]
    jobs = [(View(), ticks, 0) for ticks in simulator.advance(worlds[:16])]
    by_views = {str(count): median_ms(partial(renderer.render_for_encoder, jobs[:count])) for count in (1, 4, 16)}
    by_sessions = {str(count): median_ms(partial(simulator.advance, worlds[:count])) for count in (1, 10, 100)}
    return {
        "tier": bundle.tier,
        "weights": "trained",
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else f"one {platform.machine()} core",
        "dtype": "uint8",
        "view_ms": by_views["16"] / 16,
        **dict.fromkeys(("view_ms_plain", "view_ms_floor", "view_gflop", "matmul_gflops")),
        "stage_ms": {"stamps": by_views["16"] / 16},
        "update_ms_by_views": by_views,
        "simulation_tier": bundle.tier,
        "simulation_ms_by_sessions": by_sessions,
        "ticks_per_second": 100 * spec.update_ticks / by_sessions["100"] * 1e3,
    }


def _fight(simulator: Simulator) -> list[State]:
    """Each update's ticks, with every agent beside the players, who walk in a square and hold the first button."""
    rules = simulator.engine.rules
    state = rules.new_world(0)
    for seat in range(SEATS):
        rules.join(state, seat)
    for slot in (SEATS + state.present[0, SEATS:BODIES].nonzero()[0]).tolist():
        rules.editor(state).place(slot, complex(to_tiles(state.start[0])))
    state.home[:] = state.position
    state.buttons[0, :SEATS] = 1
    updates = []
    for update in range(_UPDATES):
        state.move[0, :SEATS] = 1j ** (update // 10)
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


@torch.inference_mode()
def _stage_ms(pipeline: Pipeline, updates: list[State]) -> dict[str, float]:
    views = [View()]
    marks = []
    for ticks in updates:
        marks.append(_now(pipeline.device))
        prefix, _ = pipeline.tokenize([(views[0], ticks, 0)])
        marks.append(_now(pipeline.device))
        canvas = pipeline.composite(prefix)
        marks.append(_now(pipeline.device))
        latents = pipeline.backend.generate(views, prefix, canvas)
        marks.append(_now(pipeline.device))
        pipeline.backend.decode(views, latents)
        marks.append(_now(pipeline.device))
    spans = np.diff(np.reshape(marks, (len(updates), -1))[1:]).mean(0) * 1e3
    return dict(zip(("prefix", "stamps", "renderer", "decoder"), spans.tolist(), strict=True))


def _now(device: torch.device) -> float:
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter()


@torch.inference_mode()
def update_flops(pipeline: Pipeline, updates: list[State]) -> float:
    """The mean over a view's updates after the first. It leaves out empty tokens, and what the caches reused."""
    renderer, decoder, backend = pipeline.renderer, pipeline.decoder, pipeline.backend
    history = torch.zeros(1, *CELLS, renderer.config.history, KEPT, device=pipeline.device)
    noise = history.new_zeros(1, *CELLS, SPREAD)
    per_cell = count_flops(partial(decoder.still, history.new_ones(1, 1, 1, BASE)))
    layers = decoder.expected, decoder.read, decoder.detail, decoder.exchanges, decoder.change
    per_block = sum(2 * weight.numel() for layer in layers for weight in layer.parameters() if weight.ndim > 1)

    def sample(ticks: State) -> None:
        prefix, _ = pipeline.tokenize([(View(), ticks, 0)])
        renderer.sample(noise, renderer.condition(pipeline.composite(prefix), renderer.tokens.pack(prefix, 1), history))

    if not isinstance(backend, FusedBackend):
        updates = updates[:4]  # Only their tokens differ, and counting is slow.
    view = View()
    total = 0
    pipeline.render([(view, updates[0], 0)])
    for ticks in updates[1:]:
        cells = blocks = CELLS[0] * CELLS[1]
        if isinstance(backend, FusedBackend):
            backend.decoder.drawn.clear()
            pipeline.render([(view, ticks, 0)])
            cells, blocks = backend.decoder.drawn["cells"], backend.decoder.drawn["blocks"]
        total += count_flops(partial(sample, ticks)) + cells * per_cell + blocks * per_block
    return total / (len(updates) - 1)


def count_flops(work: Callable[[], object]) -> int:
    """Of the matrix products, convolutions and attention in one call."""
    # torch counts its GPU attention kernels, but not the CPU's.
    cpu_attention = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
    uncounted = {cpu_attention: lambda query, key, *_, **__: 4 * query.numel() * key[-2]}
    with FlopCounterMode(display=False, custom_mapping=uncounted) as counter:
        work()
    return counter.get_total_flops()
