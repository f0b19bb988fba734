"""The losses of the simulation model and of the policies."""

from collections import deque
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from agora_ray.data.captures.episode import Episode, read_episode
from agora_ray.models.decisions import MOVES, encode, hit_index
from agora_ray.training.datasets.shuffle_buffer import ShuffleBuffer
from agora_ray.training.objectives.base import TrainingContext
from agora_ray.world.observation import deciding, sense
from agora_ray.world.outcome import Outcome
from agora_ray.world.rules import Rules
from agora_ray.world.state import State
from agora_ray.world.tables import tables


def _cross_entropy(logits: Tensor, truth: np.ndarray) -> Tensor:
    target = torch.as_tensor(truth.astype(np.int64), device=logits.device)
    return F.cross_entropy(logits, target, reduction="sum") / max(len(truth), 1)


def _binary_cross_entropy(logits: Tensor, truth: np.ndarray) -> Tensor:
    target = torch.as_tensor(truth.astype(np.float32), device=logits.device)
    return F.binary_cross_entropy_with_logits(logits, target, reduction="sum") / max(len(truth), 1)


class SimulationObjective:
    """Predicts each tick's outcome. A quarter of each batch replays ticks on which it once chose a wrong branch."""

    def __init__(self, context: TrainingContext) -> None:
        self.context = context
        self.network = context.networks["simulation"]
        self.modules = [self.network]
        captures = context.captures
        self.rules = Rules(captures.spec, captures.levels)
        self.buffer = ShuffleBuffer(captures.episodes(), self._read, context.rng, size=192, swap_every=6)
        self.hard_examples: deque[tuple[State, Outcome]] = deque(maxlen=20_000)

    def _read(self, path: Path) -> Episode:
        return read_episode(path, self.context.captures.spec)

    def _sample(self, fresh: int, hard: int) -> tuple[State, Outcome]:
        rng, examples = self.context.rng, []
        for episode in self.buffer.sample(fresh):
            tick = int(rng.integers(len(episode.states)))
            examples.append((episode.states[tick], episode.outcomes.take(tick)))
        if self.hard_examples:
            examples += [self.hard_examples[index] for index in rng.integers(len(self.hard_examples), size=hard)]
        states, outcomes = zip(*examples, strict=True)
        return State.join(states), Outcome(*map(np.stack, zip(*outcomes, strict=True)))

    def losses(self) -> dict[str, Tensor]:
        rng, scale = self.context.rng, self.context.batch_scale
        fresh = 30 * scale
        state, truth = self._sample(fresh, hard=10 * scale)
        prepared = state.copy()
        self.rules.prepare(prepared)
        features = self.network.observe(prepared)
        # Some ticks hide bodies from attention. Otherwise a game that is always crowded never trains on a lone player.
        attended = rng.random(features.present.shape) < rng.uniform(-0.5, 4, (len(state), 1))
        logits = self.network(features._replace(present=features.present & attended))

        movers, present = features.movers, state.present.copy()
        is_wrong = (logits.branch.argmax(-1).cpu().numpy() != truth.branch).ravel()
        wrong_rows = movers[is_wrong[movers]] // state.slots
        for row in np.unique(wrong_rows[wrong_rows < fresh]).tolist():  # A view would keep its whole batch alive.
            self.hard_examples.append((state[row].copy(), Outcome(*(column[row].copy() for column in truth))))
        turn = (truth.facing.astype(int) - state.facing) % self.context.captures.spec.facings
        return {
            "branch": _cross_entropy(logits.branch.flatten(0, 1)[movers], truth.branch.ravel()[movers]),
            "facing": 0.3 * _cross_entropy(logits.turn[present], turn[present]),
            "mode": 0.5 * _cross_entropy(logits.mode[present], truth.mode[present]),
            "hit": 2 * _binary_cross_entropy(logits.hit, truth.hit.ravel()[hit_index(features)]),
            "stopped": 0.5 * _binary_cross_entropy(logits.stopped, truth.stopped.ravel()[features.shots]),
        }


class PolicyObjective:
    """Behaviour cloning of the controls that were recorded for a role's agents."""

    def __init__(self, context: TrainingContext, role: str) -> None:
        self.context = context
        self.network = context.networks[role]
        self.modules = [self.network]
        self.role = context.captures.spec.roles.index(role)
        self.buffer = ShuffleBuffer(context.captures.episodes(), self._examples, context.rng, size=600, swap_every=4)

    def _examples(self, path: Path) -> np.ndarray:
        """A row for each decision: the features, and then the move, the button and the aim's x and y."""
        spec = self.context.captures.spec
        states = read_episode(path, spec).states
        tick, slot = deciding(spec, states)
        has_role = tables(spec).role[states.kind[tick, slot]] == self.role
        body = tick[has_role], slot[has_role]
        features = encode(spec, sense(tables(spec), states, *body))
        move = np.abs(states.move[body][:, None] - MOVES).argmin(1)
        button = np.frexp(states.buttons[body])[1]  # The highest bit that is set, from 1, or 0 for none.
        aim = states.aim[body]
        return np.column_stack([features, move, button, aim.real, aim.imag]).astype(np.float16)

    def losses(self) -> dict[str, Tensor]:
        rng = self.context.rng
        episodes = self.buffer.sample(64 * self.context.batch_scale)
        rows = np.concatenate([each[rng.integers(len(each), size=8)] if len(each) else each for each in episodes])
        table = torch.as_tensor(rows, device=self.context.device).float()
        move, button, aim = self.network(table[:, :-4])
        return {
            "move": _cross_entropy(move, rows[:, -4]),
            "button": 2 * _cross_entropy(button, rows[:, -3]),
            "aim": 2 * (aim - table[:, -2:]).square().sum() / max(len(rows), 1),
        }
