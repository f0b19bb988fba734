"""What a game tells agora-ray about itself. docs/adapters.md is the reference.

Positions and lengths are in the game's own units, sizes in the pixels of its frames, and times in its ticks.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Literal, Protocol

from numpy.typing import ArrayLike
from pydantic import Field

__all__ = ["Adapter", "Bot", "Controls", "Entity", "Kind", "Mode", "Scene", "Spec", "Tile", "Weapon"]

Point = tuple[float, float]
Box = tuple[float, float, float, float]  # The least x and y, then the greatest.
_Count = Annotated[int, Field(ge=0, le=30_000)]
_PositiveCount = Annotated[int, Field(ge=1, le=30_000)]
_Pictures = Annotated[int, Field(ge=1, le=64)]
_Pixels = Annotated[int, Field(ge=1, le=8192)]
_Credit = Annotated[str, Field(max_length=500)]
_Length = Annotated[float, Field(ge=1e-6, le=1e6)]


@dataclass(frozen=True)
class Mode:
    """An animation of `frames` pictures, each shown for `ticks`. It starts when an entity enters the mode."""

    name: str
    frames: _Pictures = 1
    ticks: _PositiveCount = 1
    loop: bool = True


@dataclass(frozen=True)
class Weapon:
    """With a `size`, it names a kind of projectile. The rest is ignored: what weapons do is learned."""

    name: str
    button: str
    damage: _Count = 1
    cooldown: _PositiveCount = 1
    ticks: _PositiveCount = 1  # How long its use keeps a body busy, and how long a blow can hit.
    ahead: float = 0.0  # How far in front of the body it starts.
    size: tuple[_Pixels, _Pixels] | None = None
    facings: _Pictures = 1
    pierces: bool = False  # Whether it goes on after a hit.
    breaks: bool = False  # Whether it turns a tile into what that `becomes`.


@dataclass(frozen=True)
class Kind:
    """A class of entity. Those of the role `player` take seats. Rules, such as `touch`, are ignored and learned."""

    name: str
    size: tuple[_Pixels, _Pixels]  # A box that holds all of its pictures.
    role: str = "monster"
    team: int | None = None  # By default 0 for the roles `player` and `companion`, and 1 for the rest.
    anchor: tuple[int, int] | None = None  # The pixel of the box that lies on its position. By default the middle.
    radius: _Length | None = None  # By default 0.4 of the box's shorter side.
    facings: _Pictures = 1  # How many ways it is drawn facing.
    modes: tuple[Mode, ...] = ()
    steering: Literal["free", "four", "eight", "tank"] = "free"
    aims: bool = False  # Whether it has an aim apart from the way it faces.
    health: _PositiveCount = 1
    mend: _Count = 0  # If set, it regains a point of health this often.
    respawn: _Count | None = None  # By default after 3 seconds, and with 0 never.
    weapons: tuple[str, ...] = ()
    touch: _Count = 0  # The damage that it does by contact.
    exit: Box | None = None  # In here it leaves the world, until it respawns.
    attributes: tuple[str, ...] = ()  # The names of the numbers that it carries.
    rotates: bool = False  # Whether its picture turns with its angle, so that it needs no `facings`.
    markov: bool = False  # Whether it acts on its attributes and on what is near it alone, at any time and place.


@dataclass(frozen=True)
class Tile:
    name: str
    solid: bool = False
    low: bool = False  # Projectiles pass over it, though it is solid.
    damage: _Count = 0  # On each tick, to whoever stands on it.
    becomes: str | None = None  # When a weapon `breaks` it.
    size: tuple[_Pixels, _Pixels] | None = None  # For a picture that stands on the tile and reaches beyond it.
    colour: str | None = None  # On the minimap.
    # The pixel of that picture which lies on the tile's middle. By default it stands on the tile's lowest corner.
    anchor: tuple[int, int] | None = None


@dataclass(frozen=True)
class Spec:
    """What is in a game. How it works is learned from what is recorded."""

    name: str
    frame: tuple[_Pixels, _Pixels]  # The size of the game's frames.
    kinds: tuple[Kind, ...]
    tick_rate: Annotated[float, Field(ge=1, le=1000)] = 30
    buttons: tuple[str, ...] = ()
    weapons: tuple[Weapon, ...] = ()
    tiles: tuple[Tile, ...] = ()
    tile: _Length = 1  # The side of a tile.
    bounds: Box | None = None  # The walls around a game without tiles. By default, the edges of a fixed camera's frame.
    camera: Point | None = None  # The point in the middle of every frame. With None, frames follow their player.
    projection: tuple[Point, Point] = ((1, 0), (0, 1))  # The pixels that one unit covers along x, and along y.
    # Generated pixels to each of the game's. By default 1, or as many as fit the largest frame.
    zoom: Annotated[float, Field(ge=0.01, le=32)] | None = None
    day: _Count = 0  # If set, the light over the tiles goes through a cycle of this length, which starts at tick 0.
    ignore: tuple[str, ...] = ()  # Kinds that scenes list and that are to be left out.
    # For files: how many ticks later than the tables the video shows the same moment.
    video_lag: Annotated[int, Field(ge=-100_000, le=100_000)] = 0
    attributes: tuple[str, ...] = ()  # The names of the numbers that the world carries.
    seats: Annotated[int, Field(ge=1, le=4)] | None = None  # By default, as many as ever played together.
    credit: _Credit = ""  # Who made the game, and its licence. A bundle carries it, and the lobby shows it.
    hidden: tuple[str, ...] = ()  # Attributes that are learned, and that players are not shown.


@dataclass(frozen=True)
class Controls:
    """Directions are on the screen, x to the right and y down, and at most 1 long."""

    move: Point = (0, 0)
    aim: Point = (0, 0)
    buttons: tuple[str, ...] = ()


@dataclass(frozen=True)
class Entity:
    id: Hashable  # The same for as long as it lives.
    kind: str
    x: float
    y: float
    angle: float | None = None  # In degrees from +x towards +y. By default, the way that it last moved.
    mode: str | None = None
    health: float | None = None
    attributes: Mapping[str, float] = field(default_factory=dict)
    frame: int | None = None  # Which picture of its animation shows. By default, its mode's own timing says.


@dataclass(frozen=True)
class Scene:
    entities: Sequence[Entity]
    tiles: ArrayLike | None = None  # [y, x] or [layer, y, x]: places in the spec's tiles from 0, or -1 for none.
    cameras: Mapping[Hashable, Point] = field(default_factory=dict)  # By player, where one is not the spec's.
    over: bool = False  # An episode also ends when no player is left.
    attributes: Mapping[str, float] = field(default_factory=dict)


Bot = Callable[[Scene, Hashable], Controls]  # From a scene and a player's id.


class Adapter(Protocol):
    """A class that takes no arguments. agora-ray plays it with random controls, and with its `bots` if it has any."""

    @property
    def spec(self) -> Spec: ...

    def reset(self, seed: int) -> None:
        """Starts an episode."""

    def step(self, controls: Mapping[Hashable, Controls]) -> Mapping[Hashable, Controls] | None:
        """Runs one tick, with each player's controls by id.

        It may return what other entities tried to do on that tick, and players' controls that it used instead.
        """

    def scene(self) -> Scene: ...

    def frame(self, player: Hashable) -> ArrayLike:
        """What that player sees now: uint8 RGB [height, width, 3]."""
