"""What a learner sees of a game that is learned whole, and its discrete actions. docs/learning.md lays both out."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from agora_ray.world.entities.rows import points, pressed
from agora_ray.world.entities.schema import ANGLE, ATTRIBUTES, HEALTH
from agora_ray.world.entities.spec import EntitySpec
from agora_ray.world.entities.state import EntityState
from agora_ray.world.records import take

NEAREST = 3  # Of each kind.
_PATCH = np.mgrid[-3:4, -3:4].reshape(2, -1)  # Rows and columns around a body.
_MAX_COMBINED = 64  # Actions, past which a button goes without a move.


def game_observation_size(spec: EntitySpec) -> int:
    own = 8 + len(spec.buttons) + len(spec.kinds) + 2 * len(spec.schema.attributes)
    return own + 7 * NEAREST * len(spec.kinds) + _PATCH.shape[1] * bool(spec.tiles)


def observe_game(spec: EntitySpec, state: EntityState, world: np.ndarray, slot: np.ndarray) -> np.ndarray:
    """[bodies, features]. All zeros for one that has gone."""
    schema, game, own = spec.schema, spec.game, take(state.rows, (world, slot))
    place, view, pace = points(own["values"]), np.divide(game.frame, 2), schema.body / 4

    def on_screen(vectors: np.ndarray) -> np.ndarray:
        return np.stack([vectors.real, vectors.imag], -1) @ schema.projection

    height, width = spec.map_shape[1:]
    if game.camera or not game.tiles:
        where = on_screen(place - complex(*game.camera or (0, 0))) / view
    else:
        where = own["values"][:, :2] / game.tile / (width, height) * 2 - 1
    attributes = np.concatenate([own["values"][:, ATTRIBUTES:], state.rows["values"][world, -1, ATTRIBUTES:]], 1)
    parts = [
        np.ones((len(slot), 1)),
        own["values"][:, HEALTH, None] / spec.full_health[own["kind"], None],
        where,
        np.tanh(on_screen(own["steps"][:, 0]) * schema.pixel / pace),
        on_screen(np.exp(1j * np.radians(own["values"][:, ANGLE]))) * schema.pixel,
        pressed(schema, own["last_buttons"]),
        own["kind"][:, None] == np.arange(len(spec.kinds)),
        attributes / (np.abs(attributes) + 10),
    ]
    gaps, steps, kinds = (
        points(state.values[world, :, :2]) - place[:, None],
        state.rows["steps"][world, :-1, 0],
        state.kind[world],
    )
    kinds[np.arange(len(slot)), slot] = -1
    distance = np.where(kinds[:, None] == np.arange(len(spec.kinds))[:, None], np.abs(gaps)[:, None], np.inf)
    nearest = np.argsort(distance, -1, kind="stable")[..., :NEAREST]
    found = np.isfinite(np.take_along_axis(distance, nearest, -1)).reshape(len(slot), -1, 1)
    gaps, steps = (np.take_along_axis(each, nearest.reshape(len(slot), -1), 1) for each in (gaps, steps))
    others = [on_screen(gaps) / view / 2, np.tanh(on_screen(gaps) * schema.pixel / schema.body / 2)]
    others += [1 / (1 + np.abs(gaps)[..., None] / schema.body), np.tanh(on_screen(steps) * schema.pixel / pace)]
    parts.append((np.concatenate(others, -1) * found).reshape(len(slot), -1))
    if game.tiles:
        y, x = np.floor(np.stack([place.imag, place.real]) / game.tile).astype(int)[..., None] + _PATCH[:, None]
        under = state.tiles[world[:, None], :, y.clip(0, height - 1), x.clip(0, width - 1)]
        parts.append(np.isin(under, spec.walls).any(-1) & (x >= 0) & (x < width) & (y >= 0) & (y < height))
    return (np.concatenate(parts, 1).clip(-1, 1) * (own["kind"] >= 0)[:, None]).astype(np.float32)


def fitted_actions(spec: EntitySpec, answers: Sequence[float] | None) -> list[dict[str, Any]]:
    """`answers` says whether the game answers to moves across, to moves down and to each button. The first is idle."""
    across, down, *used = [1] * (2 + len(spec.buttons)) if answers is None else answers
    players = [kind for kind in spec.kinds if kind.name in spec.playable]
    moves = list(product((0, 1, -1) if across else (0,), (0, 1, -1) if down else (0,)))
    if all(kind.steering == "four" for kind in players) and across and down:
        moves = [(0, 0), *(tuple(spec.to_screen(way).tolist()) for way in ((1, 0), (-1, 0), (0, 1), (0, -1)))]
    names = [name for name, counts in zip(spec.buttons, used, strict=True) if counts]
    presses: list[list[str]] = [[], *([name] for name in names), *[names] * (len(names) == 2)]
    pairs = list(product(presses, moves))
    if len(pairs) > _MAX_COMBINED or len(names) > 6:
        pairs = [(buttons, move) for buttons, move in pairs if not (buttons and any(move))]
    aims = any(kind.aims for kind in players)
    return [{"move": list(move), "aim": list(move) if aims else [0, 0], "buttons": buttons} for buttons, move in pairs]
