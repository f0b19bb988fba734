"""Applies the roster and the players' controls to a world, and chooses whose view each spectator gets."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from agora_ray.server.messages import ClientStatus, Player
from agora_ray.server.session.inputs import HeldControls
from agora_ray.world.entities.state import EntityState
from agora_ray.world.state import EVENT_TYPES
from agora_ray.world.worlds import AnyRules, AnyState

TAP_SECONDS = 0.4  # How long a tap waits for a body that is busy or cooling down.
_ABILITY = EVENT_TYPES.index("ability")


class Seats:
    def __init__(self, rules: AnyRules, players: Mapping[int, Player] | None = None) -> None:
        """`players` already have their bodies, in a world that is resumed from a save."""
        self.players = dict(players or {})
        self._resuming = set(self.players)  # Their earlier taps were applied before the save.
        self._rules: Any = rules  # Of the same kind as the states.
        self._seen_taps: dict[int, tuple[str, tuple[int, ...]]] = {}  # By seat: a connection, and its taps so far.
        self._pending_taps: dict[tuple[int, int], int] = {}  # By seat and button: the tick at which the tap lapses.
        self._last_key_press: dict[int, int] = {}  # By seat: its connection's last key press that was applied.
        self._next_event = 0
        self._has_seated = False  # Players who came with a save do not count, so that a fork's newcomers carry on.

    def fill(self, state: AnyState, roster: Mapping[int, Player]) -> None:
        """Gives newcomers a body, and takes away those of players who left."""
        arrivals = {seat for seat, player in roster.items() if player != self.players.get(seat)}
        for seat in range(state.first_agent):
            if roster.get(seat) == self.players.get(seat):
                continue
            self._pending_taps = {key: tick for key, tick in self._pending_taps.items() if key[0] != seat}
            if seat in roster:
                self._rules.join(state, seat, roster[seat].kind)
            else:
                self._rules.leave(state, seat)
        # A session outlives its players, and those who come next must not inherit their half-played game and score.
        if isinstance(state, EntityState) and self._has_seated and arrivals and arrivals == roster.keys():
            state.stage[0] += 1
            self._rules.begin(state)
        self._has_seated |= bool(arrivals)
        self.players = dict(roster)

    def steer(self, state: AnyState, clients: Mapping[int, ClientStatus]) -> None:
        """Sets the controls for the next update. A player who is not connected stands still."""
        tick = int(state.tick[0])
        if self._pending_taps:
            events = state.events_since(self._next_event)
            used = set(events[events["type"] == _ABILITY][["slot", "value"]].tolist())
            self._pending_taps = {key: end for key, end in self._pending_taps.items() if end > tick and key not in used}
        self._next_event = int(state.event_count[0])

        controls = dict.fromkeys(range(state.first_agent), HeldControls())
        for seat, client in clients.items():
            connection, seen = self._seen_taps.get(seat, ("", ()))
            if seat in self._resuming:
                self._resuming.remove(seat)
                seen = client.controls.taps
                self._last_key_press[seat] = client.controls.key_presses.latest
            elif connection != client.connection:  # A new connection counts from zero.
                seen = (0,) * len(client.controls.taps)
                self._last_key_press[seat] = 0
            controls[seat] = client.controls._replace(move=self._move(seat, client))
            for button, count in enumerate(client.controls.taps):
                if count > seen[button]:
                    self._pending_taps[seat, button] = tick + round(TAP_SECONDS * self._rules.spec.tick_rate)
            self._seen_taps[seat] = client.connection, client.controls.taps

        self.hold(state, controls)
        for seat, button in self._pending_taps:
            state.buttons[0, seat] |= 1 << button
            # A learned game may tell a tap from a hold, so a button that is still down comes up first.
            if isinstance(state, EntityState):
                state.buttons[0, seat] &= ~(state.rows["last_buttons"][0, seat] & 1 << button)

    def hold(self, state: AnyState, controls: Mapping[int, HeldControls]) -> None:
        for slot, held in controls.items():
            state.move[0, slot] = self._rules.spec.from_screen(*held.move)
            state.aim[0, slot] = self._rules.spec.from_screen(*held.aim)
            state.buttons[0, slot] = held.buttons

    def _move(self, seat: int, client: ClientStatus) -> tuple[float, float]:
        """The move held, or that of a key that was pressed and released since the last update."""
        spec = self._rules.spec
        latest, began, ended = client.controls.key_presses
        applied = self._last_key_press[seat]
        stepwise = spec.step_ticks > 1
        for number, move in ended:
            # Only where a press is a whole step may an earlier one delay a later one.
            if number > applied and (stepwise or number == latest):
                self._last_key_press[seat] = number
                return move
        self._last_key_press[seat] = latest
        # A late update is followed closely by the next, and a short press that spans both must step only once.
        stepped = stepwise and 0 < latest == applied and client.times[1] - began < 1 / spec.step_rate
        return (0.0, 0.0) if stepped else client.controls.move


class Following(NamedTuple):
    seat: int
    source: int  # The generation of that seat's stream.
    generation: int  # The spectator's own, which must rise with every change of seat or source.


class Spectators:
    def __init__(self) -> None:
        self._following: dict[str, Following] = {}

    def follow(self, requests: Mapping[str, int | None], generations: Mapping[int, int]) -> dict[str, Following]:
        """`requests` has the seat that each connection asks for, if any. `generations` has the seats on offer."""
        old, self._following = self._following, {}
        if not generations:
            return {}
        for connection, requested in requests.items():
            last = old.get(connection, Following(-1, -1, -1))
            seat = next(each for each in (requested, last.seat, min(generations)) if each in generations)
            assert seat is not None
            if (seat, generations[seat]) != (last.seat, last.source):
                last = Following(seat, generations[seat], max(*generations.values(), last.generation + 1))
            self._following[connection] = last
        return self._following
