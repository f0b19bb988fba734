"""No scene shows how an entity moved on the tick that it went or respawned. The dynamics fill that in."""

import numpy as np

from agora_ray.data.transitions.dataset import TransitionDataset
from agora_ray.models.dynamics.limits import keep_in_bounds
from agora_ray.models.dynamics.model import Dynamics
from agora_ray.models.dynamics.phases import Phase
from agora_ray.models.dynamics.predictor import Predictor
from agora_ray.models.dynamics.transitions import is_unseen


def impute_last_steps(dynamics: Dynamics, dataset: TransitionDataset) -> None:
    """Changes the dataset."""
    transitions, rows, predictor = dataset.transitions, dataset.transitions.rows, Predictor(dynamics)
    unseen, keys = is_unseen(dynamics.schema, transitions.outcome), np.arange(len(transitions.timers))
    index = np.flatnonzero(unseen & predictor.samplers[Phase.MOTION].knows(rows["kind"]))
    steered, moves = rows["steered"][index], rows["move"][index]
    rows["steered"][index], rows["move"][index] = False, moves * ~steered
    predictor.move(transitions, index, keys)
    keep_in_bounds(dynamics.featurizer.game, transitions.view, index)
    predictor.turn(transitions, index, keys, first=False)
    rows["steered"][index], rows["move"][index] = steered, moves
    transitions.outcome[transitions.world_rows, :2] = transitions.outcome[transitions.leader, :2]
    dynamics.featurizer.hits.measure(transitions, True, np.unique(transitions.world[index]).astype(np.int64))
