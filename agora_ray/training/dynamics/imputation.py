"""No scene shows how an entity moved on the tick that it went or respawned. The dynamics fill that in."""

import numpy as np

from agora_ray.data.transitions.dataset import TransitionDataset
from agora_ray.models.dynamics.model import Dynamics
from agora_ray.models.dynamics.phases import Phase
from agora_ray.models.dynamics.transitions import Queries, Transitions, is_unseen

_CHUNK = 2048


def impute_last_steps(dynamics: Dynamics, dataset: TransitionDataset) -> None:
    """Changes the dataset."""
    transitions, rows, rng = dataset.transitions, dataset.transitions.rows, np.random.default_rng(0)
    unseen = is_unseen(dynamics.schema, transitions.outcome)
    known = np.flatnonzero(unseen & np.isin(rows["kind"], dynamics.phases[Phase.MOTION].laws.groups))
    for index in np.array_split(known, len(known) // _CHUNK + 1) if len(known) else ():
        steered, moves = rows["steered"][index], rows["move"][index]
        rows["steered"][index], rows["move"][index] = False, moves * ~steered
        _fill(dynamics, Phase.MOTION, transitions, index, rng)
        dynamics.wrap(transitions, index)
        dynamics.keep_in_bounds(transitions, index)
        _fill(dynamics, Phase.TURNING, transitions, index, rng)
        rows["steered"][index], rows["move"][index] = steered, moves
    transitions.outcome[transitions.world_rows, :2] = transitions.outcome[transitions.leader, :2]
    dynamics.featurizer.hits.remeasure(transitions, unseen)


def _fill(dynamics: Dynamics, phase: Phase, batch: Transitions, index: np.ndarray, rng: np.random.Generator) -> None:
    if len(columns := dynamics.phases[phase].laws.columns):
        noise = rng.random((len(index), len(columns), 2))
        batch.outcome[index[:, None], columns] = dynamics.sample(phase, batch, Queries(index), noise)
