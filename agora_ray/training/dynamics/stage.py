"""Trains one phase of the dynamics, a turn at a time."""

import copy
from collections.abc import Sequence
from functools import partial

import torch

from agora_ray.models.dynamics.network import PhaseNetwork
from agora_ray.training.distributed.process_group import ProcessGroup
from agora_ray.training.dynamics.calibration import calibrate
from agora_ray.training.dynamics.objective import PhaseData, PhaseObjective, score
from agora_ray.training.optimizer import LearningRates, Optimizer
from agora_ray.training.step import TrainStep

_RATES = LearningRates(muon=0.012, adam=0.003)
_WARM_UP_STEPS = 40
_AVERAGE_EVERY, _AVERAGE_SPAN = 4, 0.08  # Steps between updates of the moving average, and the share that it spans.


class PhaseStage:
    def __init__(
        self, live: PhaseNetwork, best: PhaseNetwork, data: PhaseData, group: ProcessGroup, seed: Sequence[int]
    ) -> None:
        self._data, self._steps = data, 0
        self._live, self.best = live, best
        self.candidate = copy.deepcopy(self.best)
        optimizer = Optimizer([self._live], _RATES, torch.float32)
        self._step = TrainStep(partial(PhaseObjective, data, self._live), lambda _: optimizer, group, seed)

    def take_turn(self, steps: int, rate: float, done: int) -> None:
        for count in range(done + 1, done + steps + 1):
            self._steps += 1
            self._step(rate * min(self._steps / _WARM_UP_STEPS, 1))
            if count % _AVERAGE_EVERY == 0 or count == done + steps:
                with torch.no_grad():
                    share = min(_AVERAGE_EVERY / (_AVERAGE_SPAN * count), 1)
                    torch._foreach_lerp_(list(self.candidate.parameters()), list(self._live.parameters()), share)
        self._step.mean_losses()

    def error(self, network: PhaseNetwork) -> float:
        error, random = score(self._data, network)
        if network is self.candidate:
            self._data.stopping.update(network, random)
        return error

    def finish(self) -> None:
        calibrate(self._data, self.best)
