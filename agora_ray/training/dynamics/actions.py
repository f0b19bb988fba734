"""Finds which controls a game answers to, so that an agent need not search among those that do nothing."""

import numpy as np
import torch

from agora_ray.data.transitions.dataset import TransitionDataset
from agora_ray.models.dynamics.model import Dynamics
from agora_ray.models.dynamics.phases import Phase
from agora_ray.models.dynamics.predictor import Predictor
from agora_ray.models.dynamics.transitions import Queries
from agora_ray.world.records import take

_WORLDS = 1500
_SHARE = 0.03  # Of ticks on which a direction must matter. A network's own noise stays below it.
_BUTTON_SHARE = 0.002


@torch.no_grad()
def fit_actions(dynamics: Dynamics, dataset: TransitionDataset) -> None:
    """Sets `dynamics.controls`, by asking the networks about recorded ticks with one control changed."""
    schema, whole = dynamics.schema, dataset.transitions
    rng, samplers = np.random.default_rng(0), Predictor(dynamics).samplers
    index = np.unique(whole.leader[rng.integers(len(whole.leader), size=_WORLDS)])
    saved = take(whole.rows, index)

    def outcomes(name: str, value: complex) -> np.ndarray:
        """In units of what counts as a difference. Some games answer a tick late, so it has been held for two."""
        rows = take(saved, slice(None)).copy()
        rows["move"], rows["aim"], rows["buttons"] = 0, 0, 0
        rows[name] = value
        rows["last_move"], rows["last_buttons"] = rows["move"], 0
        whole.rows[index] = rows
        parts = []
        for sampler in samplers[: Phase.EFFECTS + 1]:
            scale = np.where(sampler.columns < 2, 0.05 * dynamics.statistics.speed[-1], 0.5)
            parts.append(sampler(whole, Queries(index), None) / scale)
        del parts[
            Phase.REMOVAL
        ]  # What follows a step is judged on the recorded one, which another control would not fit.
        return np.concatenate(parts, 1)

    def matters(name: str, *values: complex) -> float:
        return max(float((np.abs(outcomes(name, value) - idle) > 1).any(1).mean()) for value in values)

    try:
        idle = outcomes("move", 0)
        axes = [
            matters("move", schema.from_screen(x, y), schema.from_screen(-x, -y)) > _SHARE for x, y in ((1, 0), (0, 1))
        ]
        buttons = [matters("buttons", 1 << bit) > _BUTTON_SHARE for bit in range(len(schema.spec.buttons))]
    finally:
        whole.rows[index] = saved
    dynamics.controls[:] = torch.tensor([*axes, *buttons])
