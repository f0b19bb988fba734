"""Plays many episodes of a learned game side by side, and gives each as a trajectory."""

from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np

from agora_ray.data.controllers import PlayerController, Way
from agora_ray.world.entities.engine import EntityEngine
from agora_ray.world.entities.scenes import scene_of
from agora_ray.world.entities.schema import ANGLE
from agora_ray.world.entities.state import EntityState
from agora_ray.world.entities.trajectory import CONTROLS, Trajectory, read_controls
from agora_ray.world.state import NONE, SEATS

Steer = Callable[[EntityState, int], None]  # Sets the players' controls for a tick.


def new_games(engine: EntityEngine, seeds: Sequence[int]) -> EntityState:
    state = EntityState.empty(engine.rules.spec, len(seeds))
    state.seed[:] = seeds
    for world in range(len(state)):
        engine.rules.begin(state[world], everyone=True)
    return state


def steer_by(engine: EntityEngine, ways: Sequence[Way], rng: np.random.Generator) -> Steer:
    """Each world's players get controllers of its way."""
    spec = engine.rules.spec
    controllers: dict[tuple[int, int], PlayerController] = {}

    def steer(state: EntityState, tick: int) -> None:
        scene = cache(partial(scene_of, spec, state))
        worlds, seats = np.nonzero(state.present[:, :SEATS] & ~state.over[:, None])
        held = []
        for world, key, kind in zip(
            worlds.tolist(), state.id[worlds, seats].tolist(), state.kind[worlds, seats].tolist(), strict=True
        ):
            if (world, key) not in controllers:
                controllers[world, key] = ways[world](spec.schema.kinds[kind], rng)
            held.append(read_controls(spec.schema, controllers[world, key](partial(scene, world), key)))
        state.move[worlds, seats], state.aim[worlds, seats], state.buttons[worlds, seats] = zip(*held, strict=True)

    return steer


def run_freely(engine: EntityEngine, state: EntityState, steer: Steer, ticks: int) -> tuple[list[Trajectory], float]:
    """Also gives the share of steps that had to be kept out of a wall."""
    spec, first_tiles = engine.rules.spec, state.tiles.copy()
    scenes, changes, corrected = [_rows(state, np.arange(len(state)))], [np.zeros((0, 6), int)], 0
    for tick in range(ticks):
        if not len(live := np.flatnonzero(~state.over)):
            break
        steer(state, tick)
        outcome = engine.tick(state)
        assert outcome
        scenes.append(_rows(state, live))
        corrected += len(outcome.corrected)
        changed = outcome.tile_changes
        changes.append(np.column_stack([live[changed[:, 0]], np.full(len(changed), tick + 1), changed[:, 1:]]))
    world, ids, kind, values = map(np.concatenate, zip(*scenes, strict=True))
    del scenes
    values[~np.array([*(each.angle for each in spec.observed), False])[kind], ANGLE] = np.nan
    tile_changes = np.concatenate(changes)
    episodes = []
    for number, rows in enumerate(np.split(np.argsort(world, kind="stable"), np.cumsum(np.bincount(world))[:-1])):
        counts = np.diff(np.flatnonzero(kind[rows] == spec.schema.world_kind), prepend=-1)
        columns = ids[rows], kind[rows], values[rows], np.zeros(0, CONTROLS)
        own_changes = tile_changes[tile_changes[:, 0] == number, 1:]
        episodes.append(Trajectory(counts, *columns, first_tiles[number], own_changes, bool(state.over[number])))
    return episodes, corrected / len(world)


def _rows(state: EntityState, worlds: np.ndarray) -> tuple[np.ndarray, ...]:
    index, slot = np.nonzero(state.rows["kind"][worlds] != NONE)
    world = worlds[index].astype(np.int32)
    return world, *(state.rows[name][world, slot] for name in ("id", "kind", "values"))
