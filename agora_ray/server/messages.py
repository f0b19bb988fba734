"""The messages that the actors send each other, in the order of one update. Encoded video is in media/video.py."""

from typing import Any, NamedTuple

from agora_ray.server.events import Figures
from agora_ray.server.media.video import Demand
from agora_ray.server.session.inputs import HeldControls


class Player(NamedTuple):
    id: str  # Tells the successive holders of a seat apart.
    name: str
    kind: str | None = None


class Wiring(NamedTuple):
    """Matchmaker to session: who plays in it, and the names of the workers that serve it."""

    roster: dict[int, Player]  # By seat.
    simulation: str | None
    renderers: dict[int, str]  # By seat.
    gateways: frozenset[str] | None  # None in a script's session, which has no clients.


class ClientStatus(NamedTuple):
    """Gateway to session: one connected player or spectator."""

    player: str
    connection: str
    controls: HeldControls
    demand: Demand = Demand("h264", 0)
    times: tuple[float, float] = (0.0, 0.0)  # When the controls arrived and were polled, on the gateway's clock.
    has_picture: bool = False


class Ticks(NamedTuple):
    """Simulation to session and renderers: the states of one update."""

    bundle: str
    states: bytes
    seconds: float  # How long their batch took.


class Viewer(NamedTuple):
    gateway: str
    connection: str
    generation: int  # Of the stream as this connection sees it. See `Update`.
    demand: Demand
    ack: int | None  # The `seq` of its last input that was applied.
    times: tuple[float, float]  # As in `ClientStatus`.


class Audience(NamedTuple):
    """The connections that get one seat's view."""

    seat: int
    generation: int  # Rises when the seat gets another renderer or session actor.
    player: str | None  # The player's own connection.
    viewers: list[Viewer]


class RenderRequest(NamedTuple):
    """Session to renderer: one update, for the seats that this renderer serves."""

    session: str
    number: int  # Of the update, by the session's clock.
    names: dict[int, str]  # The players', by seat.
    audiences: list[Audience]


class Report(NamedTuple):
    """Any worker to the matchmaker."""

    place: dict[str, Any]  # Its node, address, process id, cores, GPUs, device and log file.
    bundles: set[str]
    busy: float  # How many seconds its current batch has taken.
    news: Any  # A GatewayReport, a RendererReport, a simulation's seconds a world, or a session's id and saved world.
    failure: str | None = None  # The last error in its work.


class Presence(NamedTuple):
    connection: str
    player: str
    idle: float | None  # Seconds since it used a control: infinite if it never has, and None until it connects.


class GatewayReport(NamedTuple):
    present: list[Presence]
    figures: Figures  # Counts since the last report.
    doomed: bool  # Whether its node has had a spot interruption notice.
    connection_seconds: float = 0.0  # The measured processor time for one update of one connection.


class RendererReport(NamedTuple):
    view_seconds: float  # The measured time to render and encode one update of one view, at full size.
    half_views: int = 0  # Views that somebody gets at half size, for either cause.
    downscaling: bool = False  # Whether all of them are at half size because it cannot keep up.
