"""Checks an adapter's spec, and lays out the table of entities that holds its scenes."""

from collections.abc import Collection, Iterable
from functools import cache, cached_property

import numpy as np

from agora_ray import adapter
from agora_ray.errors import AgoraError
from agora_ray.validation import build, plain
from agora_ray.world.spec import PLAYER

# The columns of a row's `values`. The camera's are how far a player's is from where the spec has it.
X, Y, ANGLE, MODE, FRAME, CAMERA_X, CAMERA_Y, HEALTH, ATTRIBUTES = range(9)
MAX_BUTTONS = 16
_MAX_KINDS, _MAX_TILES, _MAX_ATTRIBUTES = 100, 4096, 32
_DIRECTIONS = {"four": 4, "eight": 8}
# Those of a row that are the same in any game. Directions are complex, on the ground.
FIELDS = np.dtype(
    [
        ("id", "<i4"),
        ("parent", "<i4"),  # The id of what made it.
        ("age", "<i4"),
        ("steps", "<c8", (3,)),  # Newest first, and without teleports.
        ("drift", "<c8"),  # Their moving average.
        ("move", "<c8"),  # The controls held now.
        ("aim", "<c8"),
        ("last_move", "<c8"),
        ("heading", "<c8"),  # The last move that was held.
        ("kind", "<i2"),
        ("buttons", "<u2"),
        ("last_buttons", "<u2"),
        ("steered", "?"),  # An agent that a script controls.
        ("frame_step", "i1"),  # The sign of its frame's last change in this mode. Some animations go back and forth.
    ],
    align=True,
)


class Schema:
    """The world is a row of the table too, of the kind after the last, so that it has attributes and can give birth."""

    def __init__(self, spec: adapter.Spec) -> None:
        self.spec = spec
        projectiles = (weapon for weapon in spec.weapons if weapon.size)
        self.kinds = spec.kinds + tuple(
            adapter.Kind(each.name, each.size or (1, 1), "projectile", facings=each.facings) for each in projectiles
        )
        self.world_kind = len(self.kinds)
        carried = [*(kind.attributes for kind in self.kinds), spec.attributes]
        self.attributes = tuple(dict.fromkeys(name for names in carried for name in names))
        # By kind, the column of each of its attributes.
        self.carried = [{name: ATTRIBUTES + self.attributes.index(name) for name in names} for names in carried]
        self.columns = ATTRIBUTES + len(self.attributes)
        self.modes = max(1, *(len(kind.modes) for kind in self.kinds))  # The most that a kind has.
        self.timers = 3 + self.columns + 2 * len(spec.buttons)  # In a row.
        self.is_player = np.array([*(kind.role == PLAYER for kind in self.kinds), False])
        self.rotates = np.array([*(kind.rotates for kind in self.kinds), False])
        self.health = np.array([*(kind.health for kind in self.kinds), 1])
        self.empty_tile, self.outside_tile = len(spec.tiles), len(spec.tiles) + 1

        self.projection = np.array(spec.projection, float)
        self.unprojection = np.linalg.inv(self.projection)
        self.pixel = 1 / float(np.linalg.norm(self.projection, axis=1).max())  # In the game's units.
        self.half_size = np.array([*(kind.size for kind in self.kinds), (0, 0)]) * self.pixel / 2  # [kinds + 1, 2]
        self.body = 2 * float(np.median(self.half_size[:-1]))  # The size of a typical body.
        self._directions = np.array([*(_DIRECTIONS.get(kind.steering, 0) for kind in self.kinds), 0])

    @cached_property
    def row(self) -> np.dtype:
        """What is known of one entity. Times are in ticks. rows.py reads these by their order."""
        columns, buttons = (self.columns,), (len(self.spec.buttons),)
        sized = [
            ("values", "<f4", columns),
            ("changes", "<f4", columns),  # Over the last tick.
            ("since_child", "<i2"),
            ("since_teleport", "<i2"),
            ("since_move", "<i2"),
            ("since_change", "<i2", columns),
            ("since_press", "<i2", buttons),
            ("since_release", "<i2", buttons),
        ]
        return np.dtype([*((name, FIELDS[name]) for name in FIELDS.names or ()), *sized], align=True)

    def from_screen(self, x: float, y: float) -> complex:
        """The direction on the ground that shows as (x, y), with the same length, clipped to 1."""
        (a, b), (c, d) = self.spec.projection
        ground = complex(x * d - y * c, y * a - x * b) / (a * d - b * c)
        return ground / abs(ground) * min(abs(complex(x, y)), 1.0) if ground else 0j

    def to_screen(self, direction: complex) -> adapter.Point:
        """The inverse of `from_screen`."""
        (a, b), (c, d) = self.spec.projection
        screen = complex(direction.real * a + direction.imag * c, direction.real * b + direction.imag * d)
        screen *= abs(direction) / abs(screen) if screen else 0
        return round(screen.real, 6) + 0.0, round(screen.imag, 6) + 0.0

    def snap(self, kind: np.ndarray, move: np.ndarray) -> np.ndarray:
        """Moves as the kinds' `steering` allows them."""
        if not self._directions.any():
            return move
        turn = 2 * np.pi / np.maximum(self._directions[kind], 1)
        snapped = np.exp(1j * turn * np.rint(np.angle(move) / turn + 1e-3)).round(6) * (np.abs(move) > 0.2)
        return np.where(self._directions[kind] > 0, snapped, move)


@cache
def schema_of(spec: adapter.Spec) -> Schema:
    return Schema(spec)


def checked(spec: adapter.Spec) -> adapter.Spec:
    """The same spec, with tuples for any lists."""
    return described(plain(spec))


def described(data: object) -> adapter.Spec:
    """From parsed JSON."""
    spec = build(adapter.Spec, data, "spec")
    kinds, weapons, tiles = ([row.name for row in rows] for rows in (spec.kinds, spec.weapons, spec.tiles))
    _check_distinct("kinds and weapons", [*kinds, *weapons], _MAX_KINDS)
    _check_distinct("tiles", tiles, _MAX_TILES)
    _check_distinct("buttons", spec.buttons, MAX_BUTTONS)
    _check_among("buttons", (weapon.button for weapon in spec.weapons), spec.buttons)
    _check_among("tiles", (tile.becomes for tile in spec.tiles if tile.becomes), tiles)
    _check_distinct("attributes", spec.attributes, _MAX_ATTRIBUTES)
    for kind in spec.kinds:
        _check_among("weapons", kind.weapons, weapons)
        _check_distinct(f"modes of {kind.name!r}", [mode.name for mode in kind.modes], _MAX_KINDS)
        _check_distinct(f"attributes of {kind.name!r}", kind.attributes, _MAX_ATTRIBUTES)
    attributes = {*spec.attributes, *(name for kind in spec.kinds for name in kind.attributes)}
    _check_distinct("attributes", attributes, _MAX_ATTRIBUTES)
    _check_among("attributes", spec.hidden, sorted(attributes))
    faults = {
        f"no kind has the role {PLAYER!r}": all(kind.role != PLAYER for kind in spec.kinds),
        "the projection flattens the ground to a line": not np.linalg.det(np.array(spec.projection, float)),
        "`bounds` are the least x and y, then the greatest": spec.bounds is not None
        and not np.less(spec.bounds[:2], spec.bounds[2:]).all(),
        "`health` is a field of an entity, so a kind needs no attribute of that name": any(
            "health" in kind.attributes for kind in spec.kinds
        ),
    }
    for fault, found in faults.items():
        if found:
            raise AgoraError(f"in the spec, {fault}")
    return spec


def _check_distinct(what: str, names: Collection[str], limit: int) -> None:
    if len(names) > limit:
        raise AgoraError(f"the spec has {len(names)} {what}, and may have {limit}")
    if len(set(names)) < len(names):
        twice = next(name for name in names if list(names).count(name) > 1)
        raise AgoraError(f"{twice!r} comes twice among the spec's {what}")


def _check_among(what: str, used: Iterable[str], names: Collection[str]) -> None:
    for name in used:
        if name not in names:
            raise AgoraError(f"{name!r} is not among the spec's {what}: {', '.join(names) or 'it has none'}")
