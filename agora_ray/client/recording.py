"""Snapshots of a world, and recordings of its inputs and states over time."""

import operator
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any, overload

import numpy as np

from agora_ray.client.archive import Origin, PathLike, columns, read_archive, write_archive
from agora_ray.client.arguments import import_optional
from agora_ray.client.results import Event, Step, WorldState, read_state, read_step
from agora_ray.errors import AgoraError
from agora_ray.server.session.script_inputs import Transition
from agora_ray.world.entities.schema import ATTRIBUTES
from agora_ray.world.entities.spec import EntitySpec
from agora_ray.world.scenes import entity_table
from agora_ray.world.state import NONE
from agora_ray.world.steering import idle
from agora_ray.world.view import TICKS_PER_UPDATE
from agora_ray.world.worlds import AnyState, join_states

MAX_UPDATES = 54_000  # An hour at 30 ticks a second.


class Snapshot:
    """Get one from `Session.snapshot` or `load`. It never changes, and needs no cluster until it is restored."""

    def __init__(self, origin: Origin, world: AnyState) -> None:
        self._origin, self._world = origin, world.copy()

    @classmethod
    def load(cls, path: PathLike) -> "Snapshot":
        with read_archive(path, "snapshot") as file:
            world = file.states("states", 1)
            if not len(world):
                raise AgoraError("it is empty")
            return cls(file.origin, world)

    @property
    def state(self) -> WorldState:
        return read_state(self._origin.spec, self._world)

    def save(self, path: PathLike) -> None:
        write_archive(path, "snapshot", self._origin, columns("states", self._world.records))

    def __repr__(self) -> str:
        return f"<Snapshot of {self._origin.spec.name} at tick {self._world.tick[0]}>"

    def _repr_html_(self) -> str:
        return self.state._repr_html_()


class Recording(AbstractContextManager["Recording"]):
    """A sequence of `Step`s without frames. Get one from `Session.record`, a rollout or `load`."""

    def __init__(self, origin: Origin, start: AnyState) -> None:
        self._origin = origin
        self._active = True
        self._steering: list[np.ndarray] = []
        self._ticks: list[AnyState] = []
        # By update, the world before it wherever that does not follow from the last update, as after an edit.
        self._cuts = {0: start.copy()}

    @classmethod
    def load(cls, path: PathLike) -> "Recording":
        with read_archive(path, "recording") as file:
            ticks, cuts = file.states("ticks", MAX_UPDATES * TICKS_PER_UPDATE), file.states("cuts", MAX_UPDATES)
            cut_updates = file.array("cut_updates").tolist()
            count, spare_ticks = divmod(len(ticks), TICKS_PER_UPDATE)
            steering = file.fill("inputs", idle(file.origin.spec, count))
            in_range = all((np.abs(steering[key]) < 2).all() for key in ("move", "aim"))
            if spare_ticks or cut_updates[:1] != [0] or not in_range:
                raise AgoraError("its inputs, ticks and cuts do not fit together")
            recording = cls(file.origin, cuts[0])
            recording._cuts = dict(zip(cut_updates, (cuts[row] for row in range(len(cuts))), strict=True))
            recording._ticks = [ticks[row : row + TICKS_PER_UPDATE] for row in range(0, len(ticks), TICKS_PER_UPDATE)]
            recording._steering = list(steering[:, None])
            return recording.stop()

    @property
    def start(self) -> Snapshot:
        return Snapshot(self._origin, self._cuts[0])

    @property
    def events(self) -> list[Event]:
        return [event for step in self for event in step.events]

    def stop(self) -> "Recording":
        self._active = False
        return self

    def save(self, path: PathLike) -> None:
        count = len(self)
        cuts = {update: state for update, state in self._cuts.copy().items() if update < max(count, 1)}
        arrays = columns("ticks", self._states(count).records) | columns("inputs", self._inputs(count))
        arrays |= columns("cuts", join_states(list(cuts.values())).records) | {"cut_updates": np.array(list(cuts))}
        write_archive(path, "recording", self._origin, arrays)

    @overload
    def __getitem__(self, index: int) -> Step: ...
    @overload
    def __getitem__(self, index: slice) -> "Recording": ...
    def __getitem__(self, index: int | slice) -> "Step | Recording":
        if not isinstance(index, slice):
            if not -len(self) <= index < len(self):
                raise IndexError(f"this recording has {len(self)} updates, and none numbered {index}")
            update = range(len(self))[operator.index(index)]
            return read_step(self._origin.spec, self._before(update), self._ticks[update], {})
        updates = range(len(self))[index]
        if updates.step != 1:
            raise AgoraError("a slice of a recording cannot skip updates")
        part = Recording(self._origin, self._before(updates.start))
        for update in updates:
            part._add(Transition(self._before(update), self._steering[update], self._ticks[update]))
        return part.stop()

    def table(self) -> Any:
        """A pandas DataFrame with a row for each body after each update."""
        spec, count = self._origin.spec, len(self)
        states = self._states(count)[TICKS_PER_UPDATE - 1 :: TICKS_PER_UPDATE]
        update, slot = body = np.nonzero(states.kind != NONE)
        kind, entities = states.kind[body], entity_table(spec, states)
        pandas = import_optional("pandas")
        table = {"update": update, "tick": states.tick[update], "slot": slot, "id": states.id[body]}
        table["environment"] = pandas.Categorical.from_codes(states.environment[update], spec.environments)
        table["kind"] = pandas.Categorical.from_codes(kind, [each.name for each in spec.kinds])
        table |= {"team": entities.team[body], "present": states.present[body]}
        table["health"] = entities.health[body]
        table["x"], table["y"] = entities.position[body].T
        for name in ("move", "aim"):
            vector = getattr(states, name)[body]
            on_screen = spec.to_screen(np.stack([vector.real, vector.imag], -1)) * np.abs(vector)[:, None]
            table[f"{name}_x"], table[f"{name}_y"] = on_screen.T
        table |= {f"button_{name}": states.buttons[body] >> bit & 1 == 1 for bit, name in enumerate(spec.buttons)}
        if isinstance(spec, EntitySpec):
            for column, name in enumerate(spec.schema.attributes, ATTRIBUTES):
                carries = np.array([name in own for own in spec.schema.carried])
                if carries[:-1].any():
                    table[f"attribute_{name}"] = np.where(carries[kind], states.values[body][:, column], np.nan)
                if carries[-1]:
                    table[f"world_{name}"] = states.rows["values"][update, -1, column]
        return pandas.DataFrame(table)

    def __len__(self) -> int:
        return len(self._ticks)

    def __iter__(self) -> Iterator[Step]:
        return (self[update] for update in range(len(self)))

    def __exit__(self, *_: object) -> None:
        self.stop()

    def __repr__(self) -> str:
        still_going = ", still going" if self._active else ""
        return f"<Recording of {len(self)} updates from tick {self._cuts[0].tick[0]}{still_going}>"

    def _add(self, transition: Transition) -> None:
        """Another thread may be reading, so `_ticks`, which gives the length, is appended to last."""
        if self._active:
            if transition.before.to_bytes() != self._before(len(self)).to_bytes():
                self._cuts[len(self)] = transition.before.copy()
            self._steering.append(transition.steering)
            self._ticks.append(transition.ticks)
            self._active &= len(self) < MAX_UPDATES

    def _before(self, update: int) -> AnyState:
        return self._cuts[update] if update in self._cuts else self._ticks[update - 1][TICKS_PER_UPDATE - 1]

    def _states(self, count: int) -> AnyState:
        return join_states(self._ticks[:count]) if count else self._cuts[0][:0]

    def _inputs(self, count: int) -> np.ndarray:
        return np.concatenate([idle(self._origin.spec, 0), *self._steering[:count]])
