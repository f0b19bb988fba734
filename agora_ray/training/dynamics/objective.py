"""The loss of one phase's network, on batches that favour the examples that it gets wrong."""

import copy
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from agora_ray.models.dynamics.inputs import Inputs
from agora_ray.models.dynamics.laws import COMPONENTS
from agora_ray.models.dynamics.model import Dynamics
from agora_ray.models.dynamics.network import PhaseNetwork, Prediction, log_total
from agora_ray.training.dynamics.examples import Examples
from agora_ray.training.dynamics.surprise import sample_by, surprise_of

_BATCH, _BATCHES_AHEAD = 384, 12
_EVENLY = 0.35  # The share of a batch that is drawn without regard to its errors.
_SCORED = 6000  # Held-out examples of each sort: ordinary, and not.
_CHUNK = 2048
_SUMMED = 1_000_000  # Examples whose priorities are summed for each `_BATCHES_AHEAD`, at most.
_BALANCE = 0.35  # A group's share of the batches is its errors' sum to this power, and less if it has few examples.
_FEW = 1000
_GATE_COST = 0.01
_RANDOM = 0.75  # A head whose Brier score stays above this share of the prior's cannot be foretold.
_MARGINS, _WORSE_TURNS = np.array([0.004, 0.03])[:, None, None], 2


class PhaseData:
    """The examples of the groups that need a network, split by episode."""

    def __init__(self, dynamics: Dynamics, examples: Examples, held_out: np.ndarray) -> None:
        """`held_out` is by episode."""
        network = dynamics.phases[examples.phase]
        self.featurizer, self.laws = dynamics.featurizer, network.laws
        examples = examples.take(np.flatnonzero(np.isin(examples.keys, self.laws.groups[network.trained])))
        held = held_out[examples.dataset.episode[examples.world]]
        self.training, self.held_out = (examples.take(np.flatnonzero(rows)) for rows in (~held, held))
        if not len(self.training) or not len(self.held_out):
            self.training = self.held_out = examples
        self.stopping = EarlyStopping(network)
        self.surprise, self.held_surprise = (
            surprise_of(dynamics.schema, self.laws, each) for each in (self.training, self.held_out)
        )

    def batch(self, network: PhaseNetwork, examples: Examples) -> tuple[list[Tensor], Inputs]:
        """The arguments of `predict`, and then which outcomes fit and the changes. Also the inputs, for trees."""
        group = np.searchsorted(self.laws.groups, examples.keys)
        terms, fits, change = examples.answers(self.featurizer, self.laws)
        fits &= (~network.trees.settled[group] | fits[..., -1])[..., None]
        inputs = self.featurizer.inputs(examples.phase, examples.dataset.transitions, examples.queries)
        return [*network.tensors(group, inputs), *map(network.tensor, (terms[:, network.mixed], fits, change))], inputs

    def held_batches(
        self, network: PhaseNetwork, limit: int
    ) -> Iterator[tuple[list[Tensor], Inputs, Tensor, Examples]]:
        """The same sample every time, with each example's weight."""
        sample, weight = sample_by(self.held_surprise, limit)
        for rows in np.array_split(np.arange(len(sample)), len(sample) // _CHUNK + 1):
            examples = self.held_out.take(sample[rows])
            weights = network.tensor(examples.dataset.weight[examples.world] * weight[rows])
            yield *self.batch(network, examples), weights, examples


def predict(network: PhaseNetwork, batch: list[Tensor]) -> Prediction:
    *inputs, terms, _, change = batch
    return network.decode(inputs[0], network.encode(*inputs), terms, change[:, 0])


def brier(chances: Any, fits: Any) -> Any:
    """Of arrays or tensors [..., outcomes]. Without its second term, it would favour never drawing what is rare."""
    return (1 - (chances * fits).sum(-1)) ** 2 + ((chances * ~fits) ** 2).sum(-1)


def _divergences(ours: Prediction, theirs: Prediction, mixed: list[int]) -> tuple[Tensor, Tensor]:
    """By row and head, of the choices and of the mixtures."""

    def divergence(logits: Tensor, target: Tensor) -> Tensor:
        return F.kl_div(logits.log_softmax(-1), target.log_softmax(-1), reduction="none", log_target=True).sum(-1)

    choice = divergence(ours.logits, theirs.logits)
    components, taught = (each.logits[:, mixed, -COMPONENTS:] for each in (ours, theirs))
    errors = torch.stack([(ours.mean - theirs.mean) / theirs.spread, (ours.spread / theirs.spread).log()])
    draw = torch.zeros_like(choice)
    apart = F.smooth_l1_loss(errors, torch.zeros_like(errors), reduction="none").sum(0)
    draw[:, mixed] = divergence(components, taught) + (apart * taught.softmax(-1)).sum(-1)
    return choice, draw


class PhaseObjective:
    """Examples are drawn by their last error and weighted back, so the rates of random events stay true."""

    def __init__(self, data: PhaseData, network: PhaseNetwork, rng: np.random.Generator) -> None:
        self._data, self._network, self._rng = data, network, rng
        self.modules: list[nn.Module] = [network]
        self._errors = data.surprise + np.float32(1e-4)
        self._weights = data.training.dataset.weight[data.training.world].astype(np.float32)
        self._group = np.searchsorted(data.laws.groups, data.training.keys)
        self._counts = np.maximum(np.bincount(self._group, self._weights), 1)
        self._batches = self._draw()

    def losses(self) -> dict[str, Tensor]:
        rows, weight, batch = next(self._batches)
        group, fits, stopping = batch[0], batch[-2], self._data.stopping
        predicted = predict(self._network, batch)
        choice, draw = self._network.losses(group, predicted, fits, batch[-1])
        errors = -(-choice.detach()).expm1()
        drawn = fits[..., -1] * (0.1 + 0.2 * torch.sigmoid(draw.detach() + 1))
        if (stopped := stopping.stopped[:, group] & fits.any(-1)).any():
            with torch.no_grad():
                taught = predict(stopping.teacher, batch)
            apart, draw_apart = _divergences(predicted, taught, self._network.mixed.tolist())
            choice, errors = (
                torch.where(stopped[0], apart, choice),
                torch.where(stopped[0], apart.detach().clamp(0, 1), errors),
            )
            draw, drawn = (
                torch.where(stopped[1], draw_apart * fits[..., -1], draw),
                torch.where(stopped[1], drawn / 4, drawn),
            )
        self._errors[rows] = (errors + drawn).sum(1).clamp(max=1.5).cpu().numpy()
        return {
            "choice": (choice.sum(1) * weight).mean(),
            "draw": 0.3 * (draw.sum(1) * weight).mean(),
            "gates": _GATE_COST * self._network.gate(batch[6][:, 0]).abs().sum() / len(group),
        }

    def _draw(self) -> Iterator[tuple[np.ndarray, Tensor, list[Tensor]]]:
        while True:
            mass = np.bincount(self._group, self._errors * self._weights) + 1e-6 * self._counts
            priority = self._errors + (mass / self._counts * _EVENLY / (1 - _EVENLY)).astype(np.float32)[self._group]
            # Or a crowd that moves at random would take every batch from the player.
            balance = (mass**_BALANCE / mass * np.minimum(self._counts / _FEW, 1)).astype(np.float32)
            total = np.cumsum(priority * self._weights * balance[self._group], dtype=float)
            for _ in range(len(total) // _SUMMED + 1):
                picked = np.searchsorted(total, self._rng.random(_BATCH * _BATCHES_AHEAD) * total[-1])
                # The loss is in units of the typical error, so that gradients keep their size as errors grow rare.
                yield from self._split(picked, self._network.tensor(1 / priority[picked]))

    def _split(self, picked: np.ndarray, weight: Tensor) -> Iterator[tuple[np.ndarray, Tensor, list[Tensor]]]:
        """Features are made for many batches at once."""
        batch = self._data.batch(self._network, self._data.training.take(picked))[0]
        group, dense, tokens, tiles, pair_rows, *by_pair, terms, fits, change = batch
        for first in range(0, len(picked), _BATCH):
            rows = slice(first, first + _BATCH)
            pairs = slice(*torch.searchsorted(pair_rows, pair_rows.new_tensor([first, first + _BATCH])).tolist())
            own = [each[rows] for each in (group, dense, tokens, tiles)]
            own += [pair_rows[pairs] - first, *(each[pairs] for each in by_pair)]
            yield picked[rows], weight[rows], own + [each[rows] for each in (terms, fits, change)]


class HeldOutScore(NamedTuple):
    error: float  # A geometric mean over groups and heads, each against a guess from the prior alone.
    # [2, groups, heads]: the choice's loss over the prior's, and the draw's in nats. NaN where it is not random.
    random: np.ndarray


@torch.no_grad()
def score(data: PhaseData, network: PhaseNetwork) -> HeldOutScore:
    sums = network.log_prior.new_zeros(8, *network.log_prior.shape[:2])
    for batch, _, weight, _ in data.held_batches(network, _SCORED):
        group, fits = batch[0], batch[-2]
        predicted = predict(network, batch)
        choice, draw = network.losses(group, predicted, fits, batch[-1])
        prior = -log_total(network.log_prior[group].log_softmax(-1), fits) * fits.any(-1)
        briers = [brier(each.softmax(-1), fits) * fits.any(-1) for each in (predicted.logits, network.log_prior[group])]
        weighted = (
            torch.stack([choice.clamp(max=12), prior, *briers, draw.clamp(max=8), fits[..., -1]]) * weight[:, None]
        )
        sums.index_add_(1, group, torch.cat([weighted, torch.stack([prior > 0.5, fits[..., -1]])]))
    choice, prior, own_brier, prior_brier, draw, drawn, cases, drawn_cases = sums.cpu().numpy().astype(float) + 1e-9
    # What follows from the state goes by the Brier score, since a sharper network's few mistakes swell its log loss.
    log_ratio, brier_ratio = np.maximum(choice, 1e-9) / np.maximum(prior, 1e-9), own_brier / prior_brier
    chance = np.clip(2 * brier_ratio - 1, 0, 1)
    logs = [(1 - chance) * np.log(brier_ratio + 0.005) + 2 * chance * np.log(log_ratio)]
    logs.append(0.5 * np.minimum(draw / drawn - 2, 1))
    trust = np.minimum(np.stack([cases, drawn_cases]) / 30, 1)
    random = [
        np.where((brier_ratio > _RANDOM) & (cases >= 5), log_ratio, np.nan),
        np.where((draw > 0) & (drawn_cases >= 5), draw / drawn, np.nan),
    ]
    return HeldOutScore(float(np.exp((logs * trust).sum() / trust.sum())), np.stack(random))


class EarlyStopping:
    """Stops each random head apart, once it starts to learn its examples by heart.

    From then on that head is distilled from the network as it was, while the heads that share its layers go on.
    """

    def __init__(self, network: PhaseNetwork) -> None:
        self.teacher = copy.deepcopy(network)
        self.stopped = network.log_prior.new_zeros(2, *network.log_prior.shape[:2], dtype=torch.bool)  # As `random`.
        self._least, self._worse = np.full(self.stopped.shape, np.inf), np.zeros(self.stopped.shape, int)
        self._earlier: deque[dict[str, Tensor]] = deque(maxlen=_WORSE_TURNS + 1)

    def update(self, network: PhaseNetwork, random: np.ndarray) -> None:
        self._earlier.append(copy.deepcopy(network.state_dict()))
        self._worse = (self._worse + 1) * (random > self._least + _MARGINS)
        self._least = np.fmin(self._least, random)
        if (newly := network.tensor(self._worse >= _WORSE_TURNS) & ~self.stopped).any():
            self.stopped |= newly
            self.teacher.load_state_dict(self._earlier[0])
