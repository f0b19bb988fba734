"""Times the networks, without Ray or video."""

import platform
import statistics
import time
from collections.abc import Callable
from itertools import cycle
from typing import Any

import torch
from torch.utils.flop_counter import FlopCounterMode

from agora_ray.bundle import Bundle
from agora_ray.inference.networks import load_network, random_networks
from agora_ray.inference.painter import Pipeline, View
from agora_ray.inference.simulator import Simulator
from agora_ray.models.device import find_device
from agora_ray.models.tiers import tier_named
from agora_ray.world.prefix import TICKS_PER_UPDATE
from agora_ray.world.state import BODIES, SEATS, State, to_tiles

_UPDATES = 40


def time_models(
    bundle: Bundle, tier: str, device_name: str, seconds: float, note: Callable[[str], None]
) -> dict[str, Any]:
    """Medians in milliseconds. Views are of a fight among all twenty bodies, which is as costly as they get."""
    device, sizes = find_device(device_name), tier_named(tier)
    simulator = Simulator(bundle, str(device))
    fight = _fight(simulator)

    def timed(work: Callable[[], object]) -> float:
        return _median_ms(work, seconds, device)

    def pipeline(tuned: bool) -> Pipeline:
        if tier == bundle.tier:
            return Pipeline(load_network(bundle, "renderer", device), load_network(bundle, "codec", device), tuned)
        with device:
            networks = random_networks(sizes, bundle.spec)
        return Pipeline(networks["renderer"], networks["codec"], tuned)

    def streaming(through: Pipeline, count: int) -> Callable[[], object]:
        views, updates = [View() for _ in range(count)], cycle(fight)

        def update() -> object:
            ticks = next(updates)
            return through.paint([(view, ticks, index % SEATS) for index, view in enumerate(views)])

        return update

    note("timing the plain path")
    plain = timed(streaming(pipeline(tuned=False), 1))
    note("timing the tuned path")
    tuned = pipeline(tuned=True)
    by_views = {str(count): timed(streaming(tuned, count)) for count in (1, 4, 16)}
    flops, rate = _flops(streaming(tuned, 1)), _matmul_rate(tuned, timed)
    stages = _stages(tuned, fight[-1], timed)
    note("timing the simulation")
    worlds = {count: [fight[index % _UPDATES][1] for index in range(count)] for count in (1, 10, 100)}
    return {
        "tier": tier,
        "weights": "trained" if tier == bundle.tier else "random",
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else f"one {platform.machine()} core",
        "dtype": str(tuned.dtype).removeprefix("torch."),
        "view_ms": by_views["1"],
        "view_ms_plain": plain,
        "view_ms_floor": flops / rate * 1e3,
        "view_gflop": flops / 1e9,
        "matmul_gflops": rate / 1e9,
        "stage_ms": stages,
        "update_ms_by_views": by_views,
        "simulation_tier": bundle.tier,
        "simulation_ms_by_sessions": {
            str(count): timed(lambda batch=batch: simulator.advance(batch))  # type: ignore[misc]
            for count, batch in worlds.items()
        },
    }


def _fight(simulator: Simulator) -> list[State]:
    rules = simulator.engine.rules
    state = rules.new_world(0)
    for seat in range(SEATS):
        rules.join(state, seat)
    for slot in (SEATS + state.present[0, SEATS:BODIES].nonzero()[0]).tolist():
        rules.editor(state).place(slot, complex(to_tiles(state.start[0])))
    state.home[:], state.buttons[0, :SEATS], updates = state.position, 1, []
    for update in range(_UPDATES):
        state.move[0, :SEATS] = 1j ** (update // 10)
        updates += simulator.advance([state])
        state = updates[-1][TICKS_PER_UPDATE - 1].copy()
    return updates


def _median_ms(work: Callable[[], object], seconds: float, device: torch.device) -> float:
    work()
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        work()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


def _stages(pipeline: Pipeline, ticks: State, timed: Callable[[Callable[[], object]], float]) -> dict[str, float]:
    view = View()
    prefix, (camera,) = pipeline.look([(view, ticks, 0)])
    canvas = pipeline.lay(prefix)
    latent = pipeline.generate([view], prefix, canvas)
    return {
        "prefix": timed(lambda: pipeline.look([(view, ticks, 0)])),
        "stamps": timed(lambda: pipeline.lay(prefix)),
        "renderer": timed(lambda: pipeline.generate([view], prefix, canvas)),
        "decoder": timed(lambda: camera.crop(pipeline.decode(latent)[0], pipeline.scale)),
    }


def _flops(work: Callable[[], object]) -> int:
    """Of the matrix products, convolutions and attention in one call."""

    def attention(query: torch.Size, key: torch.Size, *_: object, **__: object) -> int:
        return 4 * query.numel() * key[-2]

    # torch counts its GPU attention kernels, but not the CPU's.
    uncounted = {torch.ops.aten._scaled_dot_product_flash_attention_for_cpu: attention}
    with FlopCounterMode(display=False, custom_mapping=uncounted) as counter:
        work()
    return counter.get_total_flops()


def _matmul_rate(pipeline: Pipeline, timed: Callable[[Callable[[], object]], float]) -> float:
    side = 1024 if pipeline.device.type == "cpu" else 8192
    matrix = torch.randn(side, side, device=pipeline.device).to(pipeline.dtype)
    return 2 * side**3 / (timed(lambda: torch.nn.functional.linear(matrix, matrix)) / 1e3)
