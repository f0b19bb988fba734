"""Measures how far each entity is from being hit, by the shapes that training/dynamics/hit_shapes.py fits."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from agora_ray.compiling import inlined, jitable, kernel
from agora_ray.models.dynamics.game import GameTables, likely_step
from agora_ray.models.dynamics.statistics import POSES
from agora_ray.models.dynamics.transitions import Transitions, TransitionView
from agora_ray.models.dynamics.vectors import direction, facing, length, point
from agora_ray.world.entities.rows import SINCE_CHILD, arrays_of, fields_of
from agora_ray.world.entities.schema import ANGLE, FRAME, MODE, Schema, X, Y

SIDES = 8
FAR = 32  # Pixels. No distance is given as more.
BODY, REACH = range(2)
# Kinds, modes, parts, whether a button was held before, and whether the second has left the range of its kind.
CIRCUMSTANCES = 128, 128, 128, 128, 32, 2, 2
TURN = 2 * math.pi / SIDES
NORMALS = direction(np.arange(SIDES) * 360 / SIDES)
_DOUBT = 8  # Pixels by which a shape may seem to have missed what it hit.
_NOBODY = 2**31 - 1


@dataclass(frozen=True)
class HitShapes:
    """An entity is hit by a part of another: its body, or the reach of a button that it holds.

    A reach stands for a blow, or for a shot that hits before any scene shows it.
    """

    octagons: np.ndarray  # [kinds, POSES + buttons, SIDES]: how many pixels out each side lies.
    # Like `octagons`: how much further at 45° than upright, as when a game measures from the box around a picture.
    swell: np.ndarray
    cooldown: np.ndarray  # [kinds, buttons]: the fewest ticks since its last child at which a button has made one.
    harmless: np.ndarray  # The `circumstances` in which a part touches without hitting.
    hits: np.ndarray  # bool [kinds, kinds, parts]: whether the second's part hits the first.
    # [kinds, kinds, parts, 2]: whether each has made its step when the game tests them.
    moved: np.ndarray
    # [kinds, kinds, parts, 3]: shares of testing all sides, or only the first's box, or only the second's. Many games
    # test the upright box around a picture that turns.
    axes: np.ndarray


class _Tests(NamedTuple):
    """`HitShapes`, as kernels take them."""

    octagons: np.ndarray
    swell: np.ndarray
    cooldown: np.ndarray
    harmless: np.ndarray
    hits: np.ndarray
    moved: np.ndarray
    axes: np.ndarray
    radius: np.ndarray  # By kind. Beyond the sum of two, a pair is `FAR`.


class Contacts(NamedTuple):
    """Last axes are `BODY` and `REACH`. In a game where nothing is hit, the first four have no rows."""

    distances: np.ndarray  # [rows, neighbours, 2]
    threats: np.ndarray  # [rows, 2]: the least of those to a neighbour that hits it.
    # [rows, 2]: the least to a body that hits it and that nothing else hits, and to one that hits nothing older.
    unopposed: np.ndarray
    # [rows, 2]: the least id among those that its body hits now, since games often stop at the first. And how many
    # parts hit it.
    touches: np.ndarray
    hits: np.ndarray  # As in `HitShapes`.
    moved: np.ndarray


class HitTester:
    def __init__(self, schema: Schema, game: GameTables, shapes: HitShapes) -> None:
        """Raises `ValueError` for shapes of another game."""
        kinds, buttons = len(game.kinds), len(schema.spec.buttons)
        sides, relations = (kinds, POSES + buttons, SIDES), (kinds, kinds, buttons + 1)
        self._game, self.shapes, self._has_hits = game, shapes, bool(shapes.hits.any())
        self._tests = _Tests(
            shapes.octagons.reshape(sides).astype(float),
            shapes.swell.reshape(sides).astype(float),
            shapes.cooldown.reshape(kinds, buttons).astype(np.int64),
            np.sort(shapes.harmless).astype(np.int64),
            shapes.hits.reshape(relations).astype(bool),
            shapes.moved.reshape(*relations, 2).astype(float),
            shapes.axes.reshape(*relations, 3).astype(float),
            (1.5 * shapes.octagons.max((1, 2)) + 0.75 * FAR) * schema.pixel,
        )
        self._octagons = np.empty((2, SIDES))

    def contacts(self, batch: Transitions, known: bool) -> Contacts:
        """After this tick's steps, once they are `known`."""
        if known not in batch.cache:
            rows, tests = len(batch.rows) * self._has_hits, self._tests
            shapes = (rows, batch.neighbours.shape[1], 2), (rows, 2), (rows, 2)
            distances, threats, unopposed = (np.empty(shape, np.float32) for shape in shapes)
            batch.cache[known] = Contacts(
                distances, threats, unopposed, np.empty((rows, 2), np.int32), tests.hits, tests.moved
            )
            self.measure(batch, known, np.arange(len(batch.timers)))
        return batch.cache[known]

    def measure(self, batch: Transitions, known: bool, worlds: np.ndarray) -> None:
        """Anew, as when these worlds' steps have changed."""
        if self._has_hits and known in batch.cache:
            _measure(self._game, batch.view, self._tests, known, worlds, batch.cache[known], self._octagons)


@jitable
def pose_of(values: np.ndarray) -> int:
    return int(values[MODE] * 8 + values[FRAME]) % POSES


@inlined
def foreseen(kind: Any, batch: TransitionView, index: int, has_moved: bool, has_turned: bool) -> tuple[complex, float]:
    """A row's step and its next angle, or a guess at what is not yet known."""
    values, outcome = arrays_of(batch.rows, index).values, batch.outcome[index]
    step = point(outcome) - point(values) if has_moved else likely_step(kind, fields_of(batch.rows, index))
    if has_turned:
        return step, np.float64(outcome[ANGLE])
    angle = np.float64(values[ANGLE]) + arrays_of(batch.rows, index).changes[ANGLE]
    return step, angle - 360 * math.floor(angle / 360)


@jitable
def count_victims(game: GameTables, batch: TransitionView, contacts: Contacts, index: int, counts: np.ndarray) -> None:
    """Adds to [2, kinds] how many go that a row has hit, itself or with its children, and how many in its reach.

    Many kinds share a column. A button that is held does not always strike, so the network must judge the reach.
    """
    rows, world, kinds = batch.rows, batch.world[index], len(counts) // 2
    for gone in range(batch.starts[world], batch.starts[world + 1] - 1):
        if not len(contacts.distances) or not batch.outcome[gone, rows.columns]:
            continue
        kind, least, killer, how = fields_of(rows, gone).kind, float(_DOUBT), -1, BODY
        for slot, other in enumerate(batch.neighbours[gone]):
            for part in range(2 * (other >= 0)):
                other_kind, claim = fields_of(rows, other).kind, float(contacts.distances[gone, slot, part])
                owner = other if game.kinds[other_kind].is_player or batch.parent[other] < 0 else batch.parent[other]
                if claim < 0:  # Of several that touch it, the game is taken to test the oldest first.
                    claim = fields_of(rows, owner).id - 2.0**32
                if claim < least and (part == REACH or contacts.hits[kind, other_kind, 0]):
                    least, killer, how = claim, owner, part
        counts[how * kinds + kind % kinds] += killer == index


@kernel
def _measure(
    game: GameTables,
    batch: TransitionView,
    tests: _Tests,
    known: bool,
    worlds: np.ndarray,
    found: Contacts,
    octagons: np.ndarray,
) -> None:
    rows, (distances, threats, unopposed, touches, hits, _) = batch.rows, found
    for world in worlds:
        first, end = batch.starts[world], batch.starts[world + 1]
        distances[first:end], threats[first:end], unopposed[first:end] = FAR, FAR, FAR
        touches[first:end, 0], touches[first:end, 1] = _NOBODY, 0
        for index in range(first, end - 1):
            own = fields_of(rows, index)
            for slot, other in enumerate(batch.neighbours[index]):
                for part in range(hits.shape[2] * (other >= 0)):
                    kind = fields_of(rows, other).kind
                    is_hit = hits[own.kind, kind, part]
                    if not is_hit and (part or not hits[kind, own.kind, 0]):
                        continue
                    distance, which = _distance(game, batch, tests, known, index, other, part, octagons), min(part, 1)
                    touches[index, 1] += is_hit and distance < 0 <= distances[index, slot, which]
                    distances[index, slot, which] = min(distances[index, slot, which], distance)
                    if is_hit:
                        threats[index, which] = min(threats[index, which], distance)
                        if distance < 0 and not part:
                            touches[other, 0] = min(touches[other, 0], own.id)
        for index in range(first, end - 1):
            own = fields_of(rows, index)
            for slot, other in enumerate(batch.neighbours[index]):
                distance = distances[index, slot, BODY]
                if distance < FAR and hits[own.kind, fields_of(rows, other).kind, 0]:
                    if touches[other, 1] <= (distance < 0 and hits[fields_of(rows, other).kind, own.kind, 0]):
                        unopposed[index, 0] = min(unopposed[index, 0], distance)
                    if touches[other, 0] >= own.id:
                        unopposed[index, 1] = min(unopposed[index, 1], distance)


@jitable
def _distance(
    game: GameTables,
    batch: TransitionView,
    tests: _Tests,
    known: bool,
    index: int,
    other: int,
    part: int,
    octagons: np.ndarray,
) -> float:
    """In pixels, from a row to a part of another that may hit it."""
    rows = batch.rows
    own, their = fields_of(rows, index), fields_of(rows, other)
    kind, their_kind = game.kinds[own.kind], game.kinds[their.kind]
    if part:
        is_child = batch.parent[index] == other and own.age < game.tick_rate  # A button spares what it has just made.
        is_ready = arrays_of(rows, other).timers[SINCE_CHILD] >= tests.cooldown[their.kind, part - 1]
        if is_child or not (their_kind.is_player and is_ready and their.buttons >> (part - 1) & 1):
            return FAR
    values, their_values = arrays_of(rows, index).values, arrays_of(rows, other).values
    step, angle = foreseen(kind, batch, index, known, known)
    their_step, their_angle = foreseen(their_kind, batch, other, known, known)
    gap = point(their_values) - point(values)
    if length(gap) >= tests.radius[own.kind] + tests.radius[their.kind] + length(step) + length(their_step):
        return FAR
    place, x, y = point(their_values) + their_step, game.limits[their.kind, X], game.limits[their.kind, Y]
    is_leaving = max(x.low - place.real, place.real - x.high, y.low - place.imag, place.imag - y.high) > game.pixel / 2
    was_held = int((np.int64(their.last_buttons) << 1) >> part & 1)
    modes, code = (int(values[MODE]), int(their_values[MODE])), 0
    for place_value, fact in enumerate((own.kind + 0, their.kind + 0, *modes, part, was_held, int(is_leaving))):
        code = code * CIRCUMSTANCES[place_value] + fact
    for harmless in tests.harmless:
        if harmless == code:
            return FAR

    angle *= kind.rotates
    their_angle = their_values[ANGLE] if part else their_angle * their_kind.rotates
    turns, shape = (facing(angle), -facing(their_angle)), POSES + part - 1 if part else pose_of(their_values)
    slant = ((abs(turns[1].real) + abs(turns[1].imag) - 1) / (math.sqrt(2) - 1) - 0.5) * (part > 0)
    for side in range(SIDES):
        octagons[0, side] = tests.octagons[own.kind, pose_of(values), side]
        octagons[1, side] = tests.octagons[their.kind, shape, side] + tests.swell[their.kind, shape, side] * slant
    moved, axes = tests.moved[own.kind, their.kind, part], tests.axes[own.kind, their.kind, part]
    gap, widest, boxed = (gap - moved[0] * step + moved[1] * their_step) * (1 / game.pixel), -math.inf, 0.0
    for which in range(2):  # By the separating axis theorem: the widest gap along the normal of any side of either.
        sides = ((their_angle - angle) * (2 * which - 1) + 180) * (SIDES / 360)
        first, offset, box = math.floor(sides), gap * turns[which].conjugate(), -math.inf
        # Between the normals of two sides, a polygon reaches as far as their corner does.
        near, far = (
            math.sin((1 - sides + first) * TURN) / math.sin(TURN),
            math.sin((sides - first) * TURN) / math.sin(TURN),
        )
        for side in range(SIDES):
            reach = (
                octagons[1 - which, (first + side) % SIDES] * near
                + octagons[1 - which, (first + side + 1) % SIDES] * far
            )
            apart = (offset * NORMALS[side].conjugate()).real - octagons[which, side] - reach
            widest, box = max(widest, apart), box if side % 2 else max(box, apart)
        boxed += axes[1 + which] * box
    return axes[0] * widest + boxed
