"""The environments' rewards, and when an episode is over for a learner."""

from collections.abc import Callable

import numpy as np

from agora_ray.client.results import Step, read_step
from agora_ray.errors import AgoraError
from agora_ray.world.entities.schema import ATTRIBUTES
from agora_ray.world.entities.spec import EntitySpec
from agora_ray.world.state import EVENT_TYPES
from agora_ray.world.view import TICKS_PER_UPDATE
from agora_ray.world.worlds import AnySpec, AnyState

Reward = Callable[[Step, int], float]
Rewards = Callable[[AnyState, AnyState, int], np.ndarray]  # By world, from the worlds, their ticks and a slot.
_HIT = EVENT_TYPES.index("hit")


def _damage(before: AnyState, ticks: AnyState, slot: int) -> np.ndarray:
    """Damage dealt minus damage taken, in hundreds of points."""
    events, counts = ticks.events, ticks.event_count.reshape(len(before), TICKS_PER_UPDATE)
    firsts = np.column_stack([before.event_count, counts[:, :-1]]).reshape(-1, 1)
    is_hit = (events["number"] >= firsts) & (counts.reshape(-1, 1) > firsts) & (events["type"] == _HIT)
    sign = (events["by"] == slot).astype(int) - (events["slot"] == slot)
    return (events["value"] * sign * is_hit).reshape(len(before), -1).sum(1) / 100


def rewards_of(spec: AnySpec, reward: Reward | str | None) -> Rewards:
    """By default the gain in an attribute called `score`, or else in the world's first, or else the damage."""
    attributes = spec.schema.attributes if isinstance(spec, EntitySpec) else ()
    if reward is None and isinstance(spec, EntitySpec):
        reward = "score" if "score" in attributes else next(iter(spec.game.attributes), None)
    if isinstance(reward, str) and reward in attributes:
        column = ATTRIBUTES + attributes.index(reward)

        def gain(before: AnyState, ticks: AnyState, slot: int) -> np.ndarray:
            """The body's own, and the world's. A kind that lacks the attribute has 0."""
            old, new = (each.rows[:, [slot, -1]] for each in (before, ticks[TICKS_PER_UPDATE - 1 :: TICKS_PER_UPDATE]))
            return (
                (new["values"][..., column].astype(float) - old["values"][..., column]) * (new["id"] == old["id"])
            ).sum(1)

        return gain
    if reward is None:
        return _damage
    if not callable(function := reward):
        names = f", or one of the attributes {', '.join(attributes)}" if attributes else " in this game"
        raise AgoraError(f"reward must be a function of a step and a slot{names}, not {reward!r}")

    def called(before: AnyState, ticks: AnyState, slot: int) -> np.ndarray:
        updates = (
            (before[row], ticks[TICKS_PER_UPDATE * row : TICKS_PER_UPDATE * (row + 1)]) for row in range(len(before))
        )
        return np.array([_number(function(read_step(spec, *update, {}), slot)) for update in updates])

    return called


def ended(spec: AnySpec, before: AnyState, after: AnyState, slot: int) -> np.ndarray:
    """By world: its game is over, or the body has gone for good. Under rule tables the dead come back."""
    if not isinstance(spec, EntitySpec):
        return np.zeros(len(after), bool)
    gone = ~after.present[:, slot] | (after.id[:, slot] != before.id[:, slot])
    return after.over | (gone & (slot >= spec.first_agent or not spec.players_return))


def _number(reward: object) -> float:
    try:
        return float(reward)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        raise AgoraError(f"the reward function must return a number, not {reward!r}") from None
