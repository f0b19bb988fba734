"""`Session`: one world, which a script steps, edits, records and renders."""

import secrets
import weakref
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol
from urllib.parse import urlencode

from agora_ray.client import rollouts
from agora_ray.client.arguments import import_optional, name_camera, plain, read_camera
from agora_ray.client.clip import Clip
from agora_ray.client.display import show_state
from agora_ray.client.driver import WorldDriver, render_at
from agora_ray.client.policies import Actions, Policy, check_seat, read_actions, read_policy
from agora_ray.client.realtime import RealtimeDriver, ServerWorldHandle
from agora_ray.client.recording import Recording, Snapshot
from agora_ray.client.results import Camera, Step, WorldState, read_state, read_step
from agora_ray.client.script_client import ScriptClient
from agora_ray.client.stepping import SteppedDriver
from agora_ray.errors import AgoraError
from agora_ray.server.protocol import TicketRequest, check_ticket
from agora_ray.world.directing import check_body
from agora_ray.world.state import NONE
from agora_ray.world.view import TICKS_PER_UPDATE
from agora_ray.world.worlds import join_states

Place = tuple[float, float] | Sequence[float]  # In tiles.


class SessionOwner(Protocol):
    """What a session needs from the `Cluster` that made it."""

    def restore(self, snapshot: Snapshot, seed: int | None, *, realtime: bool) -> "Session": ...
    def _find_or_start_server(self) -> ScriptClient: ...


class Session(AbstractContextManager["Session"]):
    """Get one from a `Cluster`. It ends when it is closed, or when nothing refers to it any more."""

    def __init__(self, cluster: SessionOwner, driver: WorldDriver) -> None:
        self._cluster, self._driver = cluster, driver
        self._name = secrets.token_hex(6)
        if isinstance(driver, RealtimeDriver):
            weakref.finalize(self, driver.release)

    @property
    def id(self) -> str:
        return self._driver.handle.session if isinstance(self._driver, RealtimeDriver) else self._name

    @property
    def realtime(self) -> bool:
        return isinstance(self._driver, RealtimeDriver)

    @property
    def seats(self) -> list[int]:
        """The seats that are yours to play."""
        return self._driver.seats

    @property
    def state(self) -> WorldState:
        """The world as it is now."""
        return read_state(self._driver.spec, self._driver.world())

    def step(self, actions: Actions | None = None, *, render: bool | Sequence[Camera] = True) -> Step:
        """Advances one update. A seat left out idles or follows its policy. `render` may list cameras."""
        driver = self._stepped()
        held = read_actions(driver.spec, actions, driver.seats)
        cameras = plain(render)
        if not isinstance(cameras, bool | list):
            raise AgoraError(f"render must be True, False or a list of cameras, such as [{render!r}]")
        if isinstance(cameras, bool):
            cameras = driver.seats if cameras else []
        size = driver.origin.size
        with driver.lock:
            targets = [read_camera(driver.spec, driver.world(), camera) for camera in cameras]
            transition = driver.step(held)
            clips = render_at(driver.models, size, self._name, transition.ticks, targets) if targets else []
        frames = dict(zip(map(name_camera, targets), clips, strict=True))
        return read_step(driver.spec, transition.before, transition.ticks, frames)

    async def step_async(self, actions: Actions | None = None, *, render: bool | Sequence[Camera] = True) -> Step:
        """`step`, without holding up the event loop. Steps that are awaited together share a batch."""
        return await rollouts.in_thread(lambda: self.step(actions, render=render))

    def rollout(
        self, updates: int, actions: Actions | Sequence[Actions] | None = None, *, progress: bool = True
    ) -> Recording:
        """The next updates, with `actions` held throughout or listed for each. In real time it waits for them."""
        count = rollouts.check_updates(updates)
        if isinstance(self._driver, RealtimeDriver) and actions is None:
            return rollouts.watch(self._driver, count, progress)
        return rollouts.roll_out([self._stepped()], count, [actions], progress)[0]

    def film(
        self,
        updates: int,
        actions: Actions | Sequence[Actions] | None = None,
        *,
        camera: Camera | None = None,
        progress: bool = True,
    ) -> Clip:
        """`rollout`, as a clip. The default camera follows your first seat, or else the first body."""
        world = self._driver.world()
        if camera is None:
            bodies = [slot for slot, kind in enumerate(world.kind[0]) if kind != NONE]
            middle = getattr(self._driver.spec, "map_size", 0) / 2
            camera = (self.seats + bodies)[0] if self.seats or bodies else (middle, middle)
        read_camera(self._driver.spec, world, camera)  # So that a bad camera fails before the world moves.
        recording = self.rollout(updates, actions, progress=progress)
        return rollouts.render_clip(self._driver.models, recording, camera, recording._origin.size, progress)

    def control(self, slot: int, policy: "Policy | None") -> None:
        """Puts an action, a function or a torch module in charge of a seat of yours or an agent. None takes it off."""
        driver = self._driver
        slot = check_body(driver.world(), plain(slot))
        if slot < driver.spec.first_agent:
            check_seat(slot, driver.seats)
        driver.control(slot, None if policy is None else read_policy(driver.spec, policy))

    def join(self, kind: str | None = None, *, name: str | None = None) -> int:
        """Takes the first free seat, and returns it. People in the session see the `name`."""
        if not isinstance(name, str | None):
            raise AgoraError(f"{name!r} is not a name: give a string")
        request = check_ticket(TicketRequest(name, kind=kind), self._driver.spec)
        return self._driver.join(request.kind, request.name)

    def spawn(self, kind: str, at: Place) -> int:
        """Puts a new agent at the nearest free spot, and returns its slot."""
        return self._driver.edit("spawn", kind, plain(at))

    def move(self, slot: int, to: Place) -> None:
        """Moves a body to the nearest free spot. That becomes an agent's post."""
        self._driver.edit("move", plain(slot), plain(to))

    def heal(self, slot: int, health: float = 1.0) -> None:
        """Sets a body's health. 0 kills it, and more brings a dead one back."""
        self._driver.edit("heal", plain(slot), plain(health))

    def remove(self, slot: int) -> None:
        """Empties an agent's slot, or gives up a seat of yours."""
        driver = self._driver
        slot = check_body(driver.world(), plain(slot))
        if slot < driver.spec.first_agent:
            driver.leave(check_seat(slot, driver.seats))
        else:
            driver.edit("remove", slot)
        driver.control(slot, None)

    def set_tile(self, at: Place, tile: str) -> None:
        self._driver.edit("set_tile", plain(at), tile)

    def snapshot(self) -> Snapshot:
        return Snapshot(self._driver.origin, self._driver.world())

    def fork(self, seed: int | None = None, *, realtime: bool = False) -> "Session":
        """A copy with the same policies, and the same future unless a `seed` draws another."""
        fork = self._cluster.restore(self.snapshot(), seed, realtime=realtime)
        for slot, policy in self._driver.policies.items():
            fork._driver.control(slot, policy)
        return fork

    def record(self) -> Recording:
        """A recording that grows with each update, until its `stop` or the end of a `with` block."""
        return self._driver.record()

    def invite(self) -> str:
        """A link that lets people into this session. If there is no server, one is started on this machine."""
        driver = self._driver
        if not isinstance(driver, RealtimeDriver):
            raise AgoraError("people need a running clock: invite them to `session.fork(realtime=True)`")
        driver.check()
        handle = driver.handle
        server = handle.server if isinstance(handle, ServerWorldHandle) else self._cluster._find_or_start_server()
        about = server.call("about")
        address = about["public_url"] or server.url or about["local_url"]
        if address is None:
            raise AgoraError("the server does not know its own address: connect with `server=URL`")
        if not isinstance(handle, ServerWorldHandle):
            driver.origin.check_compatible(
                "this session", about["spec"], about["game"], about["large"], about["bundle"]
            )
            handle = driver.move_to(server)
        return f"{address}/?{urlencode({'room': handle.room})}"

    def play(self, seat: int | None = None) -> Any:
        """A widget in which you play a seat of yours, by default the first. Its frames come through the kernel."""
        import_optional("anywidget")
        from agora_ray.client.widget import PlayWidget

        self._driver.check()
        return PlayWidget(self._driver, check_seat(min(self.seats, default=0) if seat is None else seat, self.seats))

    def close(self) -> None:
        """In a server's session this gives up your seats, and others play on."""
        self._driver.close()

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        status = "closed" if self._driver.ended else "real-time" if self.realtime else "stepped"
        return f"<Session {self.id}, {status}, with seats {self.seats}>"

    def _repr_html_(self) -> str | None:
        if self._driver.ended:
            return None
        models, world = self._driver.models, self._driver.world()
        seated = world.seated[0].nonzero()[0].tolist()
        clips = models.render(secrets.token_hex(6), join_states([world] * TICKS_PER_UPDATE), seated) if seated else []
        return show_state(models.rules.spec, world, {seat: clip[-1] for seat, clip in zip(seated, clips, strict=True)})

    def _stepped(self) -> SteppedDriver:
        self._driver.check()
        if not isinstance(self._driver, SteppedDriver):
            raise AgoraError("a real-time session runs by its own clock: use `control` and `state`, or `fork` it")
        return self._driver
