"""Checks callers' actions and policies, and asks policies for their actions."""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from agora_ray.client.arguments import plain
from agora_ray.client.observation import DIRECTIONS, action_sizes, observation_size
from agora_ray.client.results import WorldState, read_state
from agora_ray.errors import AgoraError
from agora_ray.server.session.inputs import parse_action
from agora_ray.world.worlds import AnySpec, AnyState

if TYPE_CHECKING:
    from torch import nn

Action: TypeAlias = Mapping[str, Any] | Sequence[int] | np.ndarray
Actions: TypeAlias = Mapping[int, Action]  # By seat.
Policy: TypeAlias = "Action | Callable[[WorldState, int], Action | None] | nn.Module"
SlotActions: TypeAlias = dict[int, dict[str, Any]]  # Actions that have been checked, by slot.
CheckedPolicy: TypeAlias = dict[str, Any] | Callable[[WorldState, int], Any]


def read_action(spec: AnySpec, action: object) -> dict[str, Any]:
    """Converts an action to a plain dict that `parse_action` accepts."""
    value, sizes = plain(action), action_sizes(spec)
    if isinstance(value, list | int):
        value = value if isinstance(value, list) else [value]
        if len(value) != len(sizes) or any(each not in range(size) for each, size in zip(value, sizes, strict=True)):
            raise AgoraError(f"{action!r} is not an action: give a dict, or three whole numbers below {sizes}")
        move, aim, button = map(int, value)
        value = {"move": DIRECTIONS[move].tolist(), "aim": DIRECTIONS[aim].tolist()}
        value["buttons"] = [spec.buttons[button - 1]] if button else []
    parse_action(value, spec)
    return value


def read_actions(spec: AnySpec, actions: object, seats: Sequence[int]) -> SlotActions:
    if not isinstance(actions, Mapping | None):
        raise AgoraError("actions must map seats to actions, as in {0: {'move': (1, 0)}}")
    return {check_seat(seat, seats): read_action(spec, action) for seat, action in (actions or {}).items()}


def check_seat(seat: object, seats: Sequence[int]) -> int:
    if type(value := plain(seat)) is not int or value not in seats:
        raise AgoraError(f"{seat!r} is not a seat of yours in this session: choose from {list(seats)}")
    return value


def read_policy(spec: AnySpec, policy: Any) -> CheckedPolicy:
    torch = sys.modules.get("torch")  # Not imported here: a caller who has a module has loaded it.
    if torch is None or not isinstance(policy, torch.nn.Module):
        return policy if callable(policy) else read_action(spec, policy)
    sizes, features = action_sizes(spec), observation_size(spec)

    def score(observation: np.ndarray) -> Any:
        """Runs in `eval()` mode, so that dropout cannot make forks differ, and then restores the module's mode."""
        modes = {module: module.training for module in policy.modules()}
        batch = torch.from_numpy(observation)[None]
        try:
            with torch.no_grad():
                return policy.eval()(batch.to(next(policy.parameters(), batch)))
        finally:
            for module, training in modes.items():
                module.training = training

    wanted = f"a module must map [1, {features}] to [1, {sum(sizes)}]: scores of move, aim and button"
    try:
        shape = getattr(score(np.zeros(features, np.float32)), "shape", None)
    except (RuntimeError, TypeError) as error:
        raise AgoraError(f"{wanted} ({error})") from error
    if shape != (1, sum(sizes)):
        raise AgoraError(wanted)
    return lambda state, slot: [int(part.argmax()) for part in score(state.observe(slot))[0].split(sizes)]


def query_policies(spec: AnySpec, state: AnyState, policies: Mapping[int, CheckedPolicy]) -> SlotActions:
    """A function is asked only while its body lives, and None from it means standing still."""
    actions = {slot: policy for slot, policy in policies.items() if isinstance(policy, dict)}
    functions = {slot: policy for slot, policy in policies.items() if callable(policy)}
    world = read_state(spec, state) if functions else None
    for slot, function in functions.items():
        action = function(world, slot) if world and state.present[0, slot] else None
        actions[slot] = read_action(spec, {} if action is None else action)
    return actions
