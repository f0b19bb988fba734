"""One update's controls for every body, and which bodies take them in place of their policies'."""

import numpy as np

from agora_ray.world.state import BODIES, SEATS, State

STEERING = np.dtype([("held", "?"), ("move", "<c8"), ("aim", "<c8"), ("buttons", "u1")])
_CONTROLS = ("move", "aim", "buttons")


def idle(*shape: int) -> np.ndarray:
    """[*shape, BODIES]: players stand still, and agents are left to their policies."""
    steering = np.zeros((*shape, BODIES), STEERING)
    steering["held"][..., :SEATS] = True
    return steering


def steer(state: State, steering: np.ndarray) -> None:
    """`steering` is [S, BODIES]."""
    for name in _CONTROLS:
        np.copyto(getattr(state, name), steering[name], where=steering["held"])


def steering_of(state: State, held: np.ndarray) -> np.ndarray:
    """The inverse of `steer`."""
    steering = np.zeros(held.shape, STEERING)
    steering["held"] = held
    for name in _CONTROLS:
        np.copyto(steering[name], getattr(state, name), where=held)
    return steering
