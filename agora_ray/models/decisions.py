"""A policy's input, and how the outputs of Cinderkeep's networks become decisions and outcomes. It needs no torch."""

from collections.abc import Sequence

import numpy as np

from agora_ray.models.features import Features
from agora_ray.world.geometry import unit
from agora_ray.world.observation import RAYS, Decision, Observation
from agora_ray.world.outcome import Outcome
from agora_ray.world.spec import WorldSpec
from agora_ray.world.state import State

MOVES = np.append(RAYS, 0)
_OFFSETS = 5
_MIN_P = 0.01  # Min-p sampling, since a softmax never quite rules out an action that was never seen.
_THRESHOLDS = np.array([0.15, 0.5, 1, 1.7, 2.6, 4, 6.5])  # Thresholds of a soft thermometer code for distances.
_THERMOMETER = (_OFFSETS + 1) * len(_THRESHOLDS)


def policy_inputs(spec: WorldSpec) -> int:
    return len(spec.kinds) + len(spec.buttons) + 4 + len(RAYS) + 4 * _OFFSETS + _THERMOMETER


def policy_outputs(spec: WorldSpec) -> tuple[int, int, int]:
    """The move's logits, the button's logits (the first is for none) and the aim."""
    return len(MOVES), len(spec.buttons) + 1, 2


def encode(spec: WorldSpec, seen: Observation) -> np.ndarray:
    """float32 [N, features]"""
    offsets = np.stack([seen.foe, seen.friend, seen.leader, seen.home, seen.noise], 1)
    directions = unit(offsets)
    clipped = offsets / np.maximum(np.abs(offsets) / 2, 1)
    distances = np.column_stack([np.abs(offsets), seen.foe_gap])
    thermometer = np.tanh((distances[..., None] - _THRESHOLDS) * 3).reshape(len(offsets), _THERMOMETER)
    own = [np.eye(len(spec.kinds))[seen.kind], seen.ready, seen.health, seen.health < 1, seen.busy]
    around = [seen.foe_seen, seen.walled, directions.real, directions.imag, clipped.real, clipped.imag, thermometer]
    return np.column_stack(own + around).astype(np.float32)


def decision_of(spec: WorldSpec, observation: Observation, outputs: Sequence[np.ndarray]) -> Decision:
    *heads, aim = outputs
    move, button = map(_sample, heads, observation.draws.T) if spec.traced else (head.argmax(1) for head in heads)
    return Decision(MOVES[move], unit(aim[:, 0] + 1j * aim[:, 1]), (1 << button) >> 1)


def _sample(logits: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """Inverse transform sampling from logits [N, choices], with uniform draws [N]."""
    odds = np.exp(logits - logits.max(1, keepdims=True))
    odds = np.cumsum(odds * (odds > _MIN_P), 1)
    return (odds <= draws[:, None] * odds[:, -1:]).sum(1)


def outcome_of(state: State, features: Features, logits: Sequence[np.ndarray]) -> Outcome:
    """The likeliest. `logits` are the simulation model's."""
    outcome = Outcome.blank(state)
    branch, turn, mode, hit, stopped = logits
    outcome.branch[:], outcome.mode[:] = branch.argmax(-1), mode.argmax(-1)
    outcome.facing[:] = (state.facing + turn.argmax(-1)) % turn.shape[-1]
    outcome.hit.flat[hit_index(features)] = hit > 0
    outcome.stopped.flat[features.shots] = stopped > 0
    return outcome


def hit_index(features: Features) -> np.ndarray:
    """Where each pair lies in a flattened `Outcome.hit`."""
    bodies = features.present.shape[1]
    return features.shots[features.pair_shot] * bodies + features.pair_body % bodies
