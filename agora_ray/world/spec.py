"""Describes a game as data. Times are in ticks, lengths in tiles, sizes in pixels."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from agora_ray.errors import AgoraError
from agora_ray.validation import check_fields, plain

PLAYER = "player"
SEATS, AGENTS = 4, 16
LARGE_SEATS, LARGE_AGENTS = 16, 48
MAX_BUTTONS = 8
MAX_COUNT = 30_000  # The state keeps ticks and health in 16 bits.
_NOT_ROLES = ("simulation", "codec", "renderer", "stamps", "joint", "levels", "checkpoint")  # Names of files.
Layer = Literal["ground", "flat", "standing", "above"]

# Every number has a range, so that the state's fields can hold what follows from it.
_Count = Annotated[int, Field(ge=0, le=MAX_COUNT)]
_PositiveCount = Annotated[int, Field(ge=1, le=MAX_COUNT)]
_Magnitude = Annotated[float, Field(ge=0, le=64)]
_Offset = Annotated[float, Field(ge=-512, le=512)]
_PixelOffset = Annotated[int, Field(ge=-512, le=512)]
_PixelSize = Annotated[int, Field(ge=1, le=512)]
_Frame = Annotated[int, Field(ge=0, le=1024)]
_Facings = Annotated[int, Field(ge=1, le=64)]
Box = tuple[_Offset, _Offset, _Offset, _Offset]  # The least x and y, then the greatest.


@dataclass(frozen=True)
class Look:
    """A sprite sheet, with one picture per facing and frame: its box and drawing order, never its pixels."""

    name: str
    size: tuple[_PixelSize, _PixelSize]
    anchor: tuple[_PixelOffset, _PixelOffset]  # The pixel of the box that lies on the thing's position.
    layer: Layer = "standing"
    facings: _Facings = 1
    frames: _Frame = 1


@dataclass(frozen=True)
class Animation:
    """Shows each of `frames` for its number of `ticks`, then loops or holds the last."""

    frames: tuple[_Frame, ...] = (0,)
    ticks: tuple[_PositiveCount, ...] = (1,)
    loop: bool = False


@dataclass(frozen=True)
class TileSpec:
    """A square of the map. Its looks' frames are variants, chosen by where it lies."""

    name: str
    ground: str
    cover: str | None = None  # A second look, drawn over the ground.
    half: Annotated[float, Field(ge=0, le=0.5)] = 0.0  # Half the side of the obstacle at its centre; 0 for none.
    rounding: Annotated[float, Field(ge=0, le=0.5)] = 0.0  # The radius of the obstacle's corners.
    tall: bool = False  # Whether the obstacle reaches the height of shots.
    joins: bool = False  # The cover has 16 facings: bits for the same tile at +x, +y, -x and -y.
    period: _Count = 0  # If set, the cover's frames play in a loop, this long each.
    colour: str = "#808080"  # For maps.
    painted: bool = False  # Its ground has a frame for each map cell, and together they form one backdrop.


@dataclass(frozen=True)
class Ability:
    """What a button starts. It is released after `windup` and keeps the body busy for `duration`."""

    name: str
    cooldown: _PositiveCount
    windup: _Count
    duration: _PositiveCount
    dash: _Magnitude = 0.0  # If set, the body tries to move along its aim at this multiple of its speed.
    instant: bool = False  # Released on the tick of the press, before the physics, and even by a body that is busy.


@dataclass(frozen=True)
class KindSpec:
    """A class of body. Kinds of the role `player` take seats; every other role has a policy."""

    name: str
    role: str
    team: Annotated[int, Field(ge=0, le=100)]
    look: str
    health: _PositiveCount
    speed: _Magnitude
    radius: _Magnitude
    animations: tuple[Animation, ...]  # One per mode of the spec.
    abilities: tuple[Ability, ...] = ()  # In the order of the spec's buttons.
    respawn: _Count = 0  # 0 for never.
    mend: _Count = 0  # Regains a point of health this often; 0 for never.
    leash: _Magnitude = 0.0  # Further than this from every player of its team, it is brought to one.
    directions: Annotated[int, Field(ge=0, le=64)] = 0  # If set, its move and aim snap to this many unit vectors.
    tank: bool = False  # Up and down on the screen drive it the way it faces, and left and right turn it.
    aims: bool = True  # If not, it acts the way it faces.
    facing: Annotated[int, Field(ge=0, le=64)] | None = None  # When it spawns.
    touch: str | None = None  # Contact damage: a shot that it emits on each tick that a foe is near.
    exit: Box | None = None  # In here it leaves the world, until it respawns.


@dataclass(frozen=True)
class Shot:
    """Anything that may hit. A blow or a blast is a shot that does not move and lives one tick."""

    name: str
    look: str | None = None
    speed: _Magnitude = 0.0
    life: _PositiveCount = 1
    pierces: bool = True
    period: _Count = 2  # Ticks per frame of its look.
    strikes: bool = True  # Whether a tile that stops it is struck.


@dataclass(frozen=True)
class Prop:
    """A thing without a body. It expires when its animation ends, unless that loops."""

    name: str
    look: str
    animation: Animation
    lasting: bool = False  # Corpses and portals; the rest are transient effects.
    reach: _Magnitude = 0.0  # A player this close touches it, once `delay` has passed.
    delay: _Count = 0
    becomes: str | None = None  # The prop that takes its place when it expires.


@dataclass(frozen=True)
class Effect:
    """One consequence. `turn` (degrees) and `ahead` place it relative to the event."""

    do: Literal["damage", "heal", "shoot", "spawn", "set_tile", "travel"]
    what: str = ""
    amount: _Count = 0
    turn: _Offset = 0.0
    ahead: _Offset = 0.0


@dataclass(frozen=True)
class Rule:
    """Maps an event to effects. `RULE_SUBJECTS` says what `subject` names."""

    on: Literal["release", "hit", "end", "strike", "stand", "death", "spawn", "touch"]
    subject: str
    effects: tuple[Effect, ...]


RULE_SUBJECTS = {
    "release": "abilities",
    "hit": "shots",
    "end": "shots",
    "strike": "tiles",
    "stand": "tiles",
    "death": "kinds",
    "spawn": "kinds",
    "touch": "props",
}
EFFECT_OBJECTS = {"shoot": "shots", "spawn": "props", "set_tile": "tiles"}


@dataclass(frozen=True)
class Branch:
    """One of the discrete outcomes of a move: a turn in degrees and a share of the speed, from the intended move."""

    turn: _Offset
    speed: _Magnitude


class BaseSpec:
    """What the specs of both kinds of world can do."""

    name: str
    environments: tuple[str, ...]
    buttons: tuple[str, ...]
    projection: Any
    credit: str
    large = False

    @property
    def first_agent(self) -> int:
        """The slots below it are seats."""
        return LARGE_SEATS if self.large else SEATS

    def __hash__(self) -> int:
        return hash(self.id)

    @cached_property
    def id(self) -> str:
        """Changes with any part of the spec. Captures and weights fit only the spec they were made for."""
        # Without defaults, so that a field added in a later release changes no id.
        return hashlib.sha256(json.dumps(plain(self), sort_keys=True).encode()).hexdigest()[:16]

    def index(self, table: str, name: str) -> int:
        """The row of `name` in a table such as "kinds", or an error that lists the valid names."""
        names = self._names[table]
        if name not in names:
            raise AgoraError(f"{name!r} is not among the {table}: choose from {', '.join(names)}")
        return names.index(name)

    def to_screen(self, vector: ArrayLike) -> np.ndarray:
        """Turns directions [..., 2] on the ground into unit directions on the screen, as a `move` wants them."""
        try:
            screen = np.asarray(vector, float) @ np.array(self.projection)
        except (TypeError, ValueError):
            raise AgoraError("a direction must be a pair of numbers, such as (1, 0), or an array of pairs") from None
        return screen / np.maximum(np.linalg.norm(screen, axis=-1, keepdims=True), 1e-12)

    def from_screen(self, x: float, y: float) -> complex:
        """The direction on the ground that shows as (x, y), with the same length, clipped to 1."""
        (a, b), (c, d) = self.projection
        ground = complex(x * d - y * c, y * a - x * b) / (a * d - b * c)
        return ground / abs(ground) * min(abs(complex(x, y)), 1.0) if abs(ground) > 1e-9 else 0j

    @cached_property
    def _names(self) -> dict[str, tuple[str, ...]]:
        raise NotImplementedError


@dataclass(frozen=True)
class WorldSpec(BaseSpec):
    """A game's description. Models, actors and the page learn every name from it."""

    name: str
    environments: tuple[str, ...]
    map_size: Annotated[int, Field(ge=3, le=256)]
    # The pixels covered by one tile along x, and along y.
    projection: tuple[tuple[_PixelOffset, _PixelOffset], tuple[_PixelOffset, _PixelOffset]]
    buttons: tuple[str, ...]
    modes: tuple[str, ...]
    branches: tuple[Branch, ...]
    looks: tuple[Look, ...]
    tiles: tuple[TileSpec, ...]
    kinds: tuple[KindSpec, ...]
    shots: tuple[Shot, ...] = ()
    props: tuple[Prop, ...] = ()
    rules: tuple[Rule, ...] = ()
    facings: _Facings = 8  # Facing f points f / facings of a turn from +x towards +y.
    tick_rate: Annotated[int, Field(ge=1, le=240)] = 30
    # With 2, the world takes one step an update, and the spec's other times count those steps.
    step_ticks: Annotated[int, Field(ge=1, le=2)] = 1
    camera: tuple[_Offset, _Offset] | None = None  # The centre of every player's view. None follows the player.
    bounds: Box | None = None  # All outside is wall.
    grid: bool = False  # Bodies are placed only on the middles of tiles.
    # Learned from traces of a game whose logic is unknown. Its agents had no scripted experts, so they decide on every
    # tick, observe their own last step, and sample their actions. The simulation is shown the buttons held, tiles act
    # on every tick and animate in step, and the renderer is not told the number of players.
    traced: bool = False
    credit: Annotated[str, Field(max_length=500)] = ""  # Who made the game, and its licence.
    large: bool = False  # Whether a world holds LARGE_SEATS and LARGE_AGENTS.

    def __post_init__(self) -> None:
        check_fields(self, "spec")
        self._check_references()
        self._check_shapes()

    __hash__ = BaseSpec.__hash__  # A dataclass would hash every field on each call.

    @property
    def seats(self) -> int:
        return self.first_agent

    @property
    def slots(self) -> int:
        return self.first_agent + (LARGE_AGENTS if self.large else AGENTS)

    @property
    def step_rate(self) -> float:
        return self.tick_rate / self.step_ticks

    @cached_property
    def abilities(self) -> tuple[Ability, ...]:
        return tuple(dict.fromkeys(ability for kind in self.kinds for ability in kind.abilities))

    @cached_property
    def roles(self) -> tuple[str, ...]:
        """The roles that a policy plays."""
        return tuple(dict.fromkeys(kind.role for kind in self.kinds if kind.role != PLAYER))

    @cached_property
    def playable(self) -> tuple[str, ...]:
        return tuple(kind.name for kind in self.kinds if kind.role == PLAYER)

    @cached_property
    def _names(self) -> dict[str, tuple[str, ...]]:
        tables = ("looks", "tiles", "kinds", "shots", "props", "abilities")
        names = {table: tuple(row.name for row in getattr(self, table)) for table in tables}
        return names | {"environments": self.environments, "buttons": self.buttons, "modes": self.modes}

    def _check_references(self) -> None:
        for table, names in self._names.items():
            if len(set(names)) < len(names):
                raise AgoraError(f"two of the spec's {table} share a name")
        references = [("looks", look) for tile in self.tiles for look in (tile.ground, tile.cover)]
        references += [("looks", row.look) for rows in (self.kinds, self.shots, self.props) for row in rows]
        references += [("props", prop.becomes) for prop in self.props]
        references += [("shots", kind.touch) for kind in self.kinds]
        for rule in self.rules:
            references.append((RULE_SUBJECTS[rule.on], rule.subject))
            references += [(EFFECT_OBJECTS[each.do], each.what) for each in rule.effects if each.do in EFFECT_OBJECTS]
        for table, name in references:
            if name is not None:
                self.index(table, name)

    def _check_shapes(self) -> None:
        if not (self.playable and self.environments and self.tiles and self.branches and self.modes):
            raise AgoraError("a spec needs a playable kind, an environment, a tile, a branch and a mode")
        if not 1 <= len(self.buttons) <= MAX_BUTTONS or max(map(len, (self.tiles, self.modes, self.branches))) > 256:
            raise AgoraError(f"a spec has 1 to {MAX_BUTTONS} buttons, and at most 256 tiles, modes and branches")
        for role in self.roles:
            if not role.isidentifier() or role.lower() in _NOT_ROLES:
                raise AgoraError(f"{role!r} cannot be a role, which names a file: give one word such as 'monster'")
        if np.linalg.det(np.array(self.projection)) == 0:
            raise AgoraError("the spec's projection flattens the ground to a line")
        animations = [(prop.look, prop.animation) for prop in self.props]
        for kind in self.kinds:
            if len(kind.animations) != len(self.modes) or len(kind.abilities) > len(self.buttons):
                raise AgoraError(f"kind {kind.name!r} needs one animation per mode and at most one ability per button")
            if (kind.facing or 0) >= self.facings:
                raise AgoraError(f"kind {kind.name!r} spawns with a facing that the spec lacks")
            animations += [(kind.look, animation) for animation in kind.animations]
        for name, animation in animations:
            frames = range(self.looks[self.index("looks", name)].frames)
            if not 0 < len(animation.frames) == len(animation.ticks) or not set(animation.frames) <= set(frames):
                raise AgoraError(f"an animation of look {name!r} needs frames below {len(frames)}, each with ticks")
        if not all(row.frames for row in self.looks) or not all(row.speed for row in self.kinds):
            raise AgoraError("every look needs a frame, and every kind a speed above 0")
        if not all(shot.period for shot in self.shots):
            raise AgoraError("every shot needs a period of 1 or more")
        for tile in self.tiles:
            if tile.joins and (not tile.cover or self.looks[self.index("looks", tile.cover)].facings != 16):
                raise AgoraError(f"tile {tile.name!r} joins, so it needs a cover with 16 facings")
