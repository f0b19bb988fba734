"""The network of one phase of a tick: an MLP on an entity's features, with pooled messages from its neighbours."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from agora_ray.models.dynamics.contact import Contact
from agora_ray.models.dynamics.inputs import BUCKETS, Inputs
from agora_ray.models.dynamics.laws import COMPONENTS, Laws
from agora_ray.models.dynamics.statistics import POSES
from agora_ray.models.dynamics.terms import ABSOLUTE, ANCHOR, LAST, LENGTHS, ONE, TERMS, UNITS
from agora_ray.models.dynamics.trees import Trees
from agora_ray.world.entities.schema import ANGLE, Schema, X

CONFIDENCE = 0.999, 1 - 1e-6  # Of the trees' likeliest law. They are trusted apart below, between and above these.
FAINT = 0.02  # A component is never drawn if its chance is less than this share of another's.
CHAIN_INPUTS = 6
_TILE_WIDTH = 4
_GATE_UNIT = 3
_HALF = COMPONENTS // 2
_NEVER = -1e4  # The logit of an outcome that a group never had.


@dataclass(frozen=True)
class DynamicsConfig:
    width: Annotated[int, Field(ge=8, le=4096)] = 96
    blocks: Annotated[int, Field(ge=1, le=32)] = 2
    pair_width: Annotated[int, Field(ge=8, le=1024)] = 48
    token_width: Annotated[int, Field(ge=1, le=1024)] = 24


@dataclass(frozen=True)
class Ranges:
    """The inputs that vary, and by group the range of each. A state beyond them is treated like the nearest within."""

    dense: np.ndarray  # Indices.
    dense_low: np.ndarray  # [groups, features]
    dense_high: np.ndarray
    tokens: np.ndarray
    token_low: np.ndarray
    token_high: np.ndarray
    pair_dense: np.ndarray
    sizes: np.ndarray  # Of `Inputs.tiles` and `Inputs.pair_vectors`: probes, layers and vectors.

    def narrow(self, group: np.ndarray, inputs: Inputs) -> Inputs:
        dense = np.clip(inputs.dense[:, self.dense], self.dense_low[group], self.dense_high[group])
        tokens = np.clip(inputs.tokens[:, self.tokens], self.token_low[group], self.token_high[group])
        tokens = tokens + np.arange(len(self.tokens)) * BUCKETS
        return inputs._replace(dense=dense, tokens=tokens, pair_dense=inputs.pair_dense[..., self.pair_dense])


class Prediction(NamedTuple):
    logits: Tensor  # [rows, heads, laws + COMPONENTS]
    mean: Tensor  # [rows, heads with a mixture, COMPONENTS]: of the change.
    spread: Tensor


def confidence(by_tree: Tensor) -> Tensor:
    """By row and head, how many steps of `CONFIDENCE` the trees pass."""
    return torch.bucketize(by_tree[..., :-1].amax(-1), by_tree.new_tensor(CONFIDENCE))


def log_total(logits: Tensor, among: Tensor) -> Tensor:
    """The `logsumexp` of some outcomes. torch's own is slow where `exp` underflows."""
    logits = logits.masked_fill(~among, _NEVER)
    most, place = logits.max(-1, keepdim=True)
    return (most - logits.log_softmax(-1).gather(-1, place))[..., 0]


class PhaseNetwork(nn.Module):
    log_prior: Tensor
    thresholds: Tensor
    plateaus: Tensor
    trust: Tensor
    scales: Tensor
    reach: Tensor

    def __init__(self, config: DynamicsConfig, schema: Schema, laws: Laws, ranges: Ranges, trees: Trees) -> None:
        super().__init__()
        self.laws, self.ranges = laws, ranges
        width, pair_width, kinds = config.width, config.pair_width, schema.world_kind + 1
        groups, heads, outcomes = laws.prior.shape
        probes, layers, vectors = ranges.sizes.tolist()
        self.mixed = np.flatnonzero(laws.prior[..., -1].any(0))  # The heads that have a mixture.
        self.chained = bool(heads) and laws.columns[0] == X  # The other heads know what became of x.
        self.open = (laws.prior > 0).sum(-1) > 1  # By group and head. The rest always follow one law.

        self.group = nn.Embedding(groups, width)
        self.tokens = nn.EmbeddingBag(len(ranges.tokens) * BUCKETS + 1, config.token_width, mode="sum")
        self.tiles = nn.Embedding(layers * (schema.outside_tile + 1) + 1, _TILE_WIDTH)
        self.pair_kinds, self.pair_poses = (
            nn.Embedding(kinds**2, pair_width),
            nn.Embedding(2 * kinds * POSES, pair_width),
        )
        self.contact = Contact(schema)
        self.pair_in = nn.Linear(len(ranges.pair_dense) + self.contact.width, pair_width)
        self.pair_out = nn.Linear(pair_width, pair_width)
        self.gates = nn.Parameter(torch.zeros(kinds**2))
        self.pushes = nn.Linear(pair_width, vectors + 1)
        inputs = len(ranges.dense) + config.token_width + pair_width + probes * _TILE_WIDTH * bool(layers)
        self.first = nn.Linear(inputs, width)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.LayerNorm(width), nn.Linear(width, width * 3 // 2), nn.SiLU(), nn.Linear(width * 3 // 2, width)
            )
            for _ in range(config.blocks)
        )
        self._sizes = [heads * outcomes, len(self.mixed) * COMPONENTS * (TERMS + 2)]
        self.last = nn.Linear(width, sum(self._sizes) + 1)
        self.chain = nn.Sequential(
            nn.Linear(width + CHAIN_INPUTS, width // 2), nn.SiLU(), nn.Linear(width // 2, sum(self._sizes) + 1)
        )
        with torch.no_grad():
            for weight in (self.tokens.weight, self.pair_poses.weight, *self.pushes.parameters()):
                weight.zero_()
            for weight in (*self.last.parameters(), *self.chain[-1].parameters()):
                weight.zero_()
            for table in (self.group, self.pair_kinds, self.tiles):
                table.weight *= 0.5
        self._tile_offsets = np.arange(layers) * (schema.outside_tile + 1)
        self._poses = kinds * POSES
        log_prior = np.where(laws.prior > 0, np.log(np.maximum(laws.prior, 1e-30)), _NEVER)
        self.register_buffer("log_prior", torch.tensor(log_prior, dtype=torch.float32), persistent=False)
        scales = np.stack([laws.scale, laws.low, laws.high, laws.tolerance], -1)
        self.register_buffer("scales", torch.tensor(scales, dtype=torch.float32), persistent=False)
        # A way to turn may be hundreds of times a kind's spin, so the least noise in its share would drown that.
        reach = np.where(laws.columns == ANGLE, laws.reach, np.inf)
        self.register_buffer("reach", torch.tensor(reach, dtype=torch.float32), persistent=False)
        # An outcome is drawn only if it is at least this likely, relative to the likeliest. See `calibrate`.
        self.register_buffer("thresholds", torch.zeros(laws.prior.shape))
        # By group, head and `confidence`, the share of the chances that the trees give.
        self.register_buffer("trust", torch.zeros(groups, heads, len(CONFIDENCE) + 1))
        # By group and head, a knee, a slope below it and a level above it, in log odds. A slope of 0 means none.
        self.register_buffer("plateaus", torch.zeros(groups, heads, 3))
        self.use(trees)

    def use(self, trees: Trees) -> None:
        """They are trusted wholly until the next calibration."""
        self.trees = trees
        self.trained = ((self.laws.chosen & ~trees.settled) | (self.laws.prior[..., -1] > 0)).any(-1)  # By group.
        self.thresholds[self.tensor(trees.settled)] = 1
        self.trust[:] = self.tensor(trees.roots).any(-1, keepdim=True)

    def tensor(self, array: np.ndarray) -> Tensor:
        floating = array.dtype.kind == "f"
        dtype = self.last.weight.dtype if floating else torch.bool if array.dtype == bool else torch.long
        return torch.as_tensor(np.ascontiguousarray(array)).to(self.last.weight.device, dtype)

    def tensors(self, group: np.ndarray, inputs: Inputs) -> list[Tensor]:
        """The arguments of `encode`."""
        inputs = self.ranges.narrow(group, inputs)
        *arrays, _ranks = inputs._replace(tiles=inputs.tiles + self._tile_offsets)
        return list(map(self.tensor, (group, *arrays)))

    def encode(self, group: Tensor, *arrays: Tensor) -> tuple[Tensor, Tensor]:
        """The hidden state [rows, width], and how the neighbours push [rows, 2]."""
        dense, tokens, tiles, pair_rows, pair_dense, pair_tokens, pair_gaps, pair_vectors = arrays
        kinds, own_pose, other_pose = pair_tokens.unbind(-1)
        pair = self.pair_in(torch.cat([pair_dense, self.contact(kinds, pair_gaps)], -1)) + self.pair_kinds(kinds)
        pair = pair + self.pair_poses(own_pose) + self.pair_poses(other_pose + self._poses)
        messages = F.silu(self.pair_out(F.silu(pair))) * self.gate(kinds)[:, None]
        pushes = (self.pushes(messages)[:, 1:, None] * pair_vectors).sum(1)
        push = pushes.new_zeros(len(group), 2).index_add(0, pair_rows, pushes)
        pooled = messages.new_zeros(len(group), messages.shape[1]).index_add(0, pair_rows, messages)

        parts = [dense, self.tokens(F.pad(tokens + 1, (1, 0))), pooled]
        if tiles.shape[2]:
            parts.append(self.tiles(tiles).sum(2).flatten(1))
        hidden = self.first(torch.cat(parts, 1)) + self.group(group)
        for block in self.blocks:
            hidden = hidden + block(hidden)
        return hidden, push

    def gate(self, kinds: Tensor) -> Tensor:
        """How much one kind heeds another. Training draws it to 0, so a coin is not taken by the coin beside it."""
        return 1 + _GATE_UNIT * self.gates[kinds]

    def decode(
        self, group: Tensor, encoded: tuple[Tensor, Tensor], terms: Tensor, x_change: Tensor | None
    ) -> Prediction:
        """`terms` are those of the heads that have a mixture. Without `x_change`, only the first head is valid."""
        hidden, push = encoded
        rows, mixed = len(hidden), self.mixed.tolist()
        logits, mixture = self.last(hidden)[:, 1:].split(self._sizes, 1)
        logits, mixture = (
            logits.reshape(rows, *self.log_prior.shape[1:]),
            mixture.reshape(rows, len(mixed), COMPONENTS, TERMS + 2),
        )
        scales = self.scales[group]
        if self.chained and x_change is not None:
            step, span = (
                x_change[:, None] / scales[:, :1, 0],
                x_change[:, None] / (scales[:, :1, 2] - scales[:, :1, 1] + scales[:, :1, 0]),
            )
            known = torch.tanh(torch.cat([step, 8 * step, 8 * step.abs(), step.abs(), span, 4 * span.abs()], 1))
            more_logits, more_mixture = self.chain(torch.cat([hidden, 2 * known], 1))[:, 1:].split(self._sizes, 1)
            later = (torch.arange(logits.shape[1], device=hidden.device) > 0)[:, None]
            logits = logits + more_logits.reshape(logits.shape) * later
            mixture = mixture + more_mixture.reshape(mixture.shape) * later[mixed, None]

        scale, low, high, tolerance = scales[:, mixed, None].unbind(-1)
        weights, pushed, log_spread = (0.3 * mixture[..., :TERMS], mixture[..., TERMS], mixture[..., -1].clamp(-9, 4))
        # The way to 0 and the way to the anchor may be far too long to take a share of.
        reach = self.reach[group][:, mixed, None]
        near = [scale, terms[..., LAST, None], 0 * scale, terms[..., LENGTHS:ANCHOR].clamp(-reach, reach), 0 * scale]
        lengths = torch.cat([*near, terms[..., UNITS:] * scale], -1)
        change = (weights[:, :, :_HALF] * lengths[:, :, None]).sum(-1)
        change = change + terms[..., LAST, None] * change.new_tensor([1, 0])
        if self.chained:
            along = push[:, self.laws.columns[mixed].clip(max=1).tolist()]
            change = change + along[..., None] * (1 + pushed[:, :, :_HALF])
        span = high - low + scale
        place = (low + high) / 2 + span * (weights[:, :, _HALF:, ONE] + span.new_tensor([-0.25, 0.25]))
        mean = torch.cat([change, place + terms[..., ABSOLUTE, None]], -1)
        sizes = torch.cat([scale.expand(-1, -1, _HALF) / 3, span.expand(-1, -1, _HALF) / 12], -1)
        return Prediction(logits + self.log_prior[group], mean, sizes * log_spread.exp() + tolerance / 2)

    def chances(self, group: Tensor, logits: Tensor, by_tree: Tensor, share: Tensor) -> Tensor:
        """The network's and the trees', blended. Only the network can choose among a mixture's components."""
        logits = self.levelled(group, logits)
        by_tree = torch.cat([by_tree[..., :-1], by_tree[..., -1:] * logits[..., -COMPONENTS:].softmax(-1)], -1)
        return torch.lerp(logits.softmax(-1), by_tree, share[..., None])

    def tree_share(self, group: Tensor, by_tree: Tensor) -> Tensor:
        """By row and head."""
        return self.trust[group].gather(-1, confidence(by_tree)[..., None])[..., 0]

    def levelled(self, group: Tensor, logits: Tensor) -> Tensor:
        """Logits whose odds against the usual outcome level off, where that fits held-out episodes better."""
        knee, slope, level = self.plateaus[group].unbind(-1)
        odds, usual = self.odds(group, logits)
        return logits + usual * ((odds - level - slope * (odds - knee).clamp(max=0)) * (slope > 0))[..., None]

    def odds(self, group: Tensor, logits: Tensor) -> tuple[Tensor, Tensor]:
        """The log odds [rows, heads] against the group's usual outcome, and which that is [rows, heads, outcomes]."""
        usual = F.one_hot(self.log_prior.argmax(-1), logits.shape[-1]).bool()[group]
        return log_total(logits, ~usual) - (logits * usual).sum(-1), usual

    def losses(self, group: Tensor, predicted: Prediction, fits: Tensor, change: Tensor) -> tuple[Tensor, Tensor]:
        """By row and head, the negative log likelihood of the choice, and then that of the mixture's draw."""
        choice = -log_total(predicted.logits.log_softmax(-1), fits) * fits.any(-1)
        mixed = self.mixed.tolist()
        scale = self.scales[group][:, mixed, :1]
        # A narrow component's mean would get a gradient that drowns all others. This evens them, as β-NLL does.
        even = (predicted.spread / scale).detach().clamp(max=1).sqrt()
        error = change[:, mixed, None] - torch.lerp(predicted.mean.detach(), predicted.mean, even)
        turns = self.tensor(self.laws.columns[mixed, None] == ANGLE)
        error = (error - 360 * (error.detach() / 360).round() * turns) / predicted.spread
        log_density = -error.abs() - 2 * F.softplus(-error.abs()) - (predicted.spread / scale).log()
        components = predicted.logits[:, mixed, -COMPONENTS:].log_softmax(-1)
        draw = torch.zeros_like(choice)
        draw[:, mixed] = -(components + log_density).logsumexp(-1) * fits[:, mixed, -1]
        return choice, draw
