"""Sets how a trained network's chances are drawn from, on held-out episodes."""

from itertools import product

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from agora_ray.models.dynamics.laws import COMPONENTS
from agora_ray.models.dynamics.network import FAINT, PhaseNetwork, confidence
from agora_ray.models.dynamics.phases import Phase
from agora_ray.models.dynamics.trees import tree_columns
from agora_ray.training.dynamics.objective import PhaseData, brier, predict
from agora_ray.world.entities.schema import HEALTH

_CALIBRATED = 30_000  # Examples of each sort: ordinary, and not.
_THRESHOLDS = (1, 0.3, 0.1, 0.03, 0.01, 3e-3, 1e-3, 3e-4, 1e-4, 1e-5, 0)
_TRUST = (1, 0.6, 0.3, 0)
_TREE_MARGINS = 0.02, 0.005, 0.02  # Of a Brier score, by which a blend must beat the trees alone, by `confidence`.
_KNEES, _SLOPES = (0, 0.03, 0.08, 0.2, 0.5), (1, 2, 4)  # A knee is a quantile of the odds at which the event happened.
_OF_CHANCE, _RANDOM_SHARE = 1e-3, 0.3
_LEAST_EVENTS, _LEAST_GAIN = 30, 3  # Nats.


@torch.no_grad()
def calibrate(data: PhaseData, network: PhaseNetwork) -> None:
    """Sets each outcome's threshold as high as it can go while the outcome stays about as frequent.

    Drawing from the network as it is would let a chance of one in a thousand a tick kill a player every half minute.
    So an event that the network can foretell happens when it is likeliest, and only the others are drawn.
    What was at rest is counted apart from what was changing. Otherwise rare starts could be traded for rare stops.
    """
    parts = []
    for batch, inputs, weight, examples in data.held_batches(network, _CALIBRATED):
        columns = tree_columns(data.featurizer.widths(data.held_out.phase), inputs)
        by_tree = network.tensor(network.trees.chances(batch[0].cpu().numpy(), columns))
        changing = network.tensor(examples.were_changing(network.laws.columns))
        parts.append((batch[0], predict(network, batch).logits, by_tree, batch[-2], weight, changing))
    group, logits, by_tree, fits, weight, changing = map(torch.cat, zip(*parts, strict=True))
    _fit_plateaus(network, group, logits, fits, weight)
    _fit_trust(network, group, logits, by_tree, fits, weight)
    chances, observed = network.chances(group, logits, by_tree, network.tree_share(group, by_tree)), fits.any(-1)
    network.thresholds[:] = 1
    is_markov = data.featurizer.game.kinds["is_markov"].take(network.laws.groups, mode="clip")
    is_markov &= data.held_out.phase != Phase.BIRTHS
    for index, head in np.argwhere(network.laws.chosen & ~network.trees.settled).tolist():
        rows = (group == index) & observed[:, head]
        if not rows.any():
            network.thresholds[index, head] = 0.01
            continue
        weights = F.one_hot(changing[rows, head].long(), 2).T * weight[rows]
        thresholds = highest_thresholds(chances[rows, head], weights)
        if is_markov[index] and network.laws.columns[head] != HEALTH:  # A wound is no act of its own.
            events = weights @ (~fits[rows, head, network.log_prior[index, head].argmax()]).to(weights.dtype)
            thresholds = lowered_for_chance(thresholds, chances[rows, head], weights, events)
        network.thresholds[index, head, : 1 - COMPONENTS] = thresholds


def highest_thresholds(chances: Tensor, weights: Tensor) -> Tensor:
    """From `chances` [rows, outcomes]. Rates are kept under each of `weights` [strata, rows]."""
    ladder, wanted = chances.new_tensor(_THRESHOLDS), _merged(weights @ chances)
    rung, slack = torch.zeros_like(wanted[0], dtype=torch.long), 0.04 * wanted + 0.5 * wanted.sqrt()
    doubtful = chances.amax(1) < 1 - 1e-6
    sure = _merged(weights[:, ~doubtful] @ chances[~doubtful])
    chances, weights = chances[doubtful], weights[:, doubtful]
    for _ in range(3 * len(ladder)):
        kept = kept_chances(chances, ladder[rung])
        gross, net = (sure + _merged(weights @ each) for each in (kept, kept / kept.sum(1, keepdim=True)))
        short = ((gross < 0.8 * wanted - 0.5) | (net < wanted - slack)) & (wanted > 0.5)
        if not short.any():
            excess = net > wanted + slack + 0.5
            short = excess.any(1, keepdim=True) & ~excess & (gross < wanted - 0.5)
        if not (lower := short.any(0) & (rung < len(ladder) - 1)).any():
            break
        rung += lower
    return ladder[rung]


def lowered_for_chance(thresholds: Tensor, chances: Tensor, weights: Tensor, events: Tensor) -> Tensor:
    """Those of outcomes that, where they are not the likeliest, make up much of their own rate or of all `events`.

    A Markov kind stays as it is until it acts. Where that chance is underrated, a high threshold would hold it.
    """
    merged = _merged(chances)
    unlikely = weights @ (merged * (merged < merged.amax(1, keepdim=True)))
    is_random = (
        unlikely > _RANDOM_SHARE * torch.minimum(weights.sum(0) @ merged, events.clamp(min=_LEAST_EVENTS)[:, None])
    ).any(0)
    return thresholds.where(~is_random, thresholds.clamp(max=_OF_CHANCE))


def _fit_trust(
    network: PhaseNetwork, group: Tensor, logits: Tensor, by_tree: Tensor, fits: Tensor, weight: Tensor
) -> None:
    """Gives the trees the share that makes the Brier score least. A row that they decide alone costs less to play."""
    steps, scores = F.one_hot(confidence(by_tree), network.trust.shape[-1]), []
    for share in _TRUST:
        chances = network.chances(group, logits, by_tree, logits.new_full(logits.shape[:2], share))
        errors = brier(chances, fits) * fits.any(-1) * weight[:, None]
        scores.append(torch.zeros_like(network.trust).index_add(0, group, errors[..., None] * steps))
    scores[0] = scores[0] - scores[0].new_tensor(_TREE_MARGINS) * scores[0].sum(-1, keepdim=True) - 1
    best = network.trust.new_tensor(_TRUST)[torch.stack(scores).argmin(0)]
    settled, grown = network.tensor(network.trees.settled)[..., None], network.tensor(network.trees.roots).any(-1, True)
    network.trust[:] = torch.where(settled, 1, best * grown)


def _fit_plateaus(network: PhaseNetwork, group: Tensor, logits: Tensor, fits: Tensor, weight: Tensor) -> None:
    """Many events have one chance whenever they can happen, and a network finds patterns in that chance's noise."""
    all_odds, usual = network.odds(group, logits)
    network.plateaus.zero_()
    for index, head in np.argwhere(network.laws.chosen & ~network.trees.settled).tolist():
        rows = (group == index) & fits[:, head].any(-1)
        odds, weights, happens = all_odds[rows, head], weight[rows], ~(fits[rows, head] & usual[rows, head]).any(-1)
        events, sign = weights @ happens.float(), 1 - 2 * happens.float()
        # Where other laws often give the usual outcome too, these odds are not the event's.
        same = (logits[rows, head].softmax(-1) * (fits[rows, head] & ~usual[rows, head])).sum(-1) * ~happens
        if happens.sum() < _LEAST_EVENTS or odds[happens].median() > 0 or weights @ same > 0.03 * events:
            continue
        least = weights @ F.softplus(sign * odds) - _LEAST_GAIN * weights[happens].mean()
        for knee, slope in product(odds[happens].quantile(odds.new_tensor(_KNEES)), _SLOPES):
            below, level = slope * (odds - knee).clamp(max=0), knee
            for _ in range(8):  # Until it is as frequent as it was.
                level = level + (events / (weights @ (below + level).sigmoid())).log()
            if (loss := weights @ F.softplus(sign * (below + level))) < least:
                least, network.plateaus[index, head] = loss, odds.new_tensor([knee, slope, level])


def kept_chances(chances: Tensor, thresholds: Tensor) -> Tensor:
    """Those of the outcomes that may be drawn, and 0 for the rest. A mixture counts as one outcome."""
    merged, components = _merged(chances), chances[..., -COMPONENTS:]
    kept = merged * (merged >= merged.amax(-1, keepdim=True) * thresholds[..., : merged.shape[-1]])
    likely = components * (components >= FAINT * components.amax(-1, keepdim=True))
    return torch.cat([kept[..., :-1], kept[..., -1:] * F.normalize(likely, 1, -1, 1e-30)], -1)


def _merged(counts: Tensor) -> Tensor:
    return torch.cat([counts[..., :-COMPONENTS], counts[..., -COMPONENTS:].sum(-1, keepdim=True)], -1)
