"""Stages states that show poses at random, for the sprites to be fitted to.

Play alone never shows some poses, and shows others only together, such as a body that falls and the spark that killed
it. No fit can tell which of two such sprites a pixel belongs to.
"""

import numpy as np

from agora_ray.world.geometry import tile_centres
from agora_ray.world.state import NONE, State, to_fixed
from agora_ray.world.tables import Timelines
from agora_ray.world.view import Camera

_PROPS, _SHOTS = 10, 3  # In a still, beside all its bodies.


def stage_stills(camera: Camera, states: State, seat: int, rng: np.random.Generator) -> State:
    """A copy in which the seat's view holds random poses on open ground. The seat stays where it was."""
    stills, spec, tables = states.copy(), camera.spec, camera.tables
    body_frames, prop_frames = _frame_starts(tables.body_timelines), _frame_starts(tables.prop_timelines)
    drawn_shots = np.flatnonzero(tables.shot_look != NONE)
    stills.prop_kind[:], stills.shot_kind[:], stills.present[:] = NONE, NONE, True
    for row in range(len(stills)):
        places = _open_places(camera, stills, row, seat, states.slots + _PROPS + _SHOTS, rng)
        places[seat] = stills.position[row, seat]
        bodies, props, shots = np.split(places, [states.slots, states.slots + _PROPS])

        animation, stills.mode_age[row] = rng.choice(body_frames, states.slots).T
        stills.kind[row], stills.mode[row] = np.divmod(animation, len(spec.modes))
        stills.position[row], stills.facing[row] = bodies, rng.integers(spec.facings, size=states.slots)
        if len(prop_frames):
            facings = tables.look_facings[tables.prop_look[prop_frames[:, 0]]]
            picked = rng.choice(len(prop_frames), _PROPS, p=facings / facings.sum())
            stills.prop_kind[row, :_PROPS], stills.prop_age[row, :_PROPS] = prop_frames[picked].T
            stills.prop_position[row, :_PROPS], stills.prop_facing[row, :_PROPS] = props, rng.integers(facings[picked])
        if len(drawn_shots):
            kinds = stills.shot_kind[row, :_SHOTS] = rng.choice(drawn_shots, _SHOTS)
            stills.shot_position[row, :_SHOTS] = shots
            stills.shot_age[row, :_SHOTS] = rng.integers(tables.shot_life[kinds])
            stills.shot_heading[row, :_SHOTS] = np.exp(2j * np.pi * rng.random(_SHOTS))
    return stills


def _frame_starts(timelines: Timelines) -> np.ndarray:
    """[N, 2]: an animation, and the age at which it first shows a frame, for each frame of each."""
    starts = []
    for animation, length in enumerate(timelines.length[:-1].tolist()):
        frames = timelines.frame(np.full(length, animation), np.arange(length))
        starts += [(animation, age) for age in np.unique(frames, return_index=True)[1]]
    return np.array(starts, int).reshape(-1, 2)


def _open_places(
    camera: Camera, states: State, row: int, seat: int, count: int, rng: np.random.Generator
) -> np.ndarray:
    """[count, 2] in fixed point, each on a tile of its own if the view has enough."""
    y, x = np.nonzero(camera.tables.tile_half[states.tiles[row]] == 0)
    centres = tile_centres(x + 1j * y)
    on_screen = camera.project(centres) - camera.origin(states, row, seat)
    centres = centres[((on_screen > 0) & (on_screen < camera.viewport.size)).all(1)]
    jitter = rng.uniform(-0.4, 0.4, (count, 2)) @ (1, 1j)
    return to_fixed(np.resize(rng.permutation(centres), count) + jitter)
