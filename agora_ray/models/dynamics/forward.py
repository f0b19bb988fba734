"""A phase's network for one row, as play runs it. Tests hold it to network.py.

Every sum is in a fixed order, so a row's result depends neither on the others in its batch nor on the processor.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from agora_ray.compiling import jitable
from agora_ray.models.dynamics.contact import FINEST, SCALES, UNIT, Contact
from agora_ray.models.dynamics.game import require_indices
from agora_ray.models.dynamics.inputs import BUCKETS, Inputs, Widths
from agora_ray.models.dynamics.laws import COMPONENTS
from agora_ray.models.dynamics.network import CHAIN_INPUTS, PhaseNetwork
from agora_ray.models.dynamics.terms import TERMS

MIXTURE = COMPONENTS * (TERMS + 2)  # Outputs of a head.
_CONTACTS, _SQUASHED = Contact.width, 6 * len(SCALES)
_ZERO, _ONE = np.float32(0), np.float32(1)


class Weights(NamedTuple):
    """A linear layer is [inputs + 1, outputs], with its bias last."""

    dense: np.ndarray  # The indices of the inputs that vary.
    dense_bounds: np.ndarray  # [groups, 2, features]
    tokens: np.ndarray
    token_bounds: np.ndarray
    pair_dense: np.ndarray
    token_table: np.ndarray
    tile_table: np.ndarray  # [layers, tiles, width]
    pair_table: np.ndarray  # By the two kinds, then by the row's pose, and then by the neighbour's.
    boxes: np.ndarray  # By the two kinds. The last column is the gate.
    pair_in: np.ndarray
    pair_out: np.ndarray
    pushes: np.ndarray
    groups: np.ndarray
    first: np.ndarray
    widening: np.ndarray  # By block, with its norm's gain and bias folded in.
    narrowing: np.ndarray
    chain: np.ndarray
    logits: np.ndarray  # By head. In a phase that is chained, the chain's inputs follow the hidden state.
    mixtures: np.ndarray  # By head that has one.


class Activations(NamedTuple):
    pair: np.ndarray  # [3, width]
    gathered: np.ndarray  # The inputs of `first`.
    hidden: np.ndarray  # And then the chain's.
    spare: np.ndarray  # [3, width]
    push: np.ndarray


@torch.no_grad()
def weights_of(network: PhaseNetwork, widths: Widths) -> Weights:
    """Raises `ValueError` for a network that was made for other inputs."""
    ranges, (groups, heads, outcomes) = network.ranges, network.log_prior.shape
    for indices, count in (
        (ranges.dense, widths.dense),
        (ranges.tokens, widths.tokens),
        (ranges.pair_dense, widths.pair_dense),
    ):
        require_indices(indices, count)
    require_indices(np.stack([ranges.token_low, ranges.token_high]), BUCKETS)
    if groups and ranges.sizes.tolist() != [widths.probes, widths.layers, widths.vectors]:
        raise ValueError("a network was made for other tiles")

    def linear(layer: Any) -> Tensor:
        return torch.cat([layer.weight.T, layer.bias[None]])

    def normed(norm: nn.LayerNorm, layer: nn.Linear) -> Tensor:
        return torch.cat([(layer.weight * norm.weight).T, layer(norm.bias)[None]])

    last, later = (linear(each)[:, 1:] for each in (network.last, network.chain[-1]))
    is_later = torch.cat(
        [torch.arange(heads).repeat_interleave(outcomes), torch.tensor(network.mixed).repeat_interleave(MIXTURE)]
    )
    later = later * (is_later.to(later.device) > 0) * network.chained
    last = torch.cat([last[:-1], later[: -1 if network.chained else 0], last[-1:] + later[-1:]])
    logits, mixtures = last.split([heads * outcomes, len(network.mixed) * MIXTURE], 1)
    tiles = network.tiles.weight[:-1]
    blocks: Any = network.blocks
    tensors = (
        network.tokens.weight,
        tiles.reshape(widths.layers, len(tiles) // max(widths.layers, 1), tiles.shape[1]),
        torch.cat([network.pair_kinds.weight, network.pair_poses.weight]),
        torch.cat([UNIT * network.contact.boxes, network.gate(torch.arange(len(network.gates)))[:, None]], 1),
        linear(network.pair_in),
        linear(network.pair_out),
        linear(network.pushes)[:, 1:],
        network.group.weight,
        linear(network.first),
        torch.stack([normed(block[0], block[1]) for block in blocks]),
        torch.stack([linear(block[3]) for block in blocks]),
        linear(network.chain[0]),
        logits.reshape(len(last), heads, outcomes).transpose(0, 1),
        mixtures.reshape(len(last), len(network.mixed), MIXTURE).transpose(0, 1),
    )
    return Weights(
        ranges.dense.astype(np.int64),
        np.stack([ranges.dense_low, ranges.dense_high], 1)
        .reshape(groups, 2, len(ranges.dense))
        .astype(np.float32, "C"),
        ranges.tokens.astype(np.int64),
        np.stack([ranges.token_low, ranges.token_high], 1).reshape(groups, 2, len(ranges.tokens)).astype(np.int64, "C"),
        ranges.pair_dense.astype(np.int64),
        *(each.cpu().numpy().astype(np.float32, "C") for each in tensors),
    )


def activations_for(weights: Weights) -> Activations:
    widest = max(*weights.pair_in.shape, weights.widening.shape[2], len(weights.chain), *weights.pushes.shape)
    shapes = (3, widest), len(weights.first) - 1, weights.logits.shape[1] - 1, (3, widest), 2
    return Activations(*(np.zeros(shape, np.float32) for shape in shapes))


@jitable
def apply_linear(inputs: np.ndarray, layer: np.ndarray, out: np.ndarray) -> None:
    count, width = len(layer) - 1, layer.shape[1]
    for at in range(width):
        out[at] = layer[count, at]
    for row in range(0, count - 3, 4):
        a, b, c, d = inputs[row], inputs[row + 1], inputs[row + 2], inputs[row + 3]
        first, second, third, fourth = layer[row], layer[row + 1], layer[row + 2], layer[row + 3]
        for at in range(width):
            out[at] += (a * first[at] + b * second[at]) + (c * third[at] + d * fourth[at])
    for row in range(count - count % 4, count):
        a, first = inputs[row], layer[row]
        for at in range(width):
            out[at] += a * first[at]


@jitable
def _sigmoid(x: np.float32) -> np.float32:
    """Good to five digits, and with no call, so that a loop over it can use vector instructions."""
    t = min(max(x, np.float32(-20)), np.float32(20)) * np.float32(-1 / 32)
    power = np.float32(1 / 24) + t * (np.float32(1 / 120) + t * np.float32(1 / 720))
    power = _ONE + t * (_ONE + t * (np.float32(1 / 2) + t * (np.float32(1 / 6) + t * power)))
    for _ in range(5):
        power *= power
    return _ONE / (_ONE + power)


@jitable
def _silu(values: np.ndarray) -> None:
    for at in range(len(values)):
        values[at] *= _sigmoid(values[at])


@jitable
def _add(out: np.ndarray, values: np.ndarray) -> None:
    for at in range(len(values)):
        out[at] += values[at]


@jitable
def encode(weights: Weights, group: int, inputs: Inputs, pairs: int, made: Activations) -> None:
    """Writes the hidden state and the push, from the first row of `inputs`."""
    gathered, width = made.gathered, weights.first.shape[1]
    for at, feature in enumerate(weights.dense):
        gathered[at] = min(
            max(inputs.dense[0, feature], weights.dense_bounds[group, 0, at]), weights.dense_bounds[group, 1, at]
        )
    rest = gathered[len(weights.dense) :]
    rest[:], made.push[:] = 0, 0
    _add(rest, weights.token_table[0])
    for at, feature in enumerate(weights.tokens):
        token = min(
            max(inputs.tokens[0, feature], weights.token_bounds[group, 0, at]), weights.token_bounds[group, 1, at]
        )
        _add(rest, weights.token_table[1 + at * BUCKETS + token])
    rest = rest[weights.token_table.shape[1] :]
    for pair in range(pairs):
        _add_message(weights, inputs, pair, made, rest)
    rest = rest[weights.pair_out.shape[1] :]
    for probe in range(inputs.tiles.shape[1]):
        for layer, tile in enumerate(inputs.tiles[0, probe]):
            _add(rest[probe * weights.tile_table.shape[2] :], weights.tile_table[layer, tile])

    hidden, normed, wide, change = made.hidden[:width], made.spare[0], made.spare[1], made.spare[2, :width]
    apply_linear(gathered, weights.first, hidden)
    _add(hidden, weights.groups[group])
    for block in range(len(weights.widening)):
        total = squares = 0.0
        for value in hidden:
            total, squares = total + value, squares + np.float64(value) * value
        mean = np.float32(total / width)
        scale = np.float32(1 / math.sqrt(max(squares / width - (total / width) ** 2, 0) + 1e-5))
        for at in range(width):
            normed[at] = (hidden[at] - mean) * scale
        apply_linear(normed, weights.widening[block], wide)
        _silu(wide[: weights.widening.shape[2]])
        apply_linear(wide, weights.narrowing[block], change)
        _add(hidden, change)
    made.hidden[width:] = 0


@jitable
def _add_message(weights: Weights, inputs: Inputs, pair: int, made: Activations, pooled: np.ndarray) -> None:
    width, kinds, tokens, gaps = (
        weights.pair_out.shape[1],
        len(weights.boxes),
        inputs.pair_tokens[pair],
        inputs.pair_gaps[pair],
    )
    features, inner, message, box = made.pair[0], made.pair[1, :width], made.pair[2, :width], weights.boxes[tokens[0]]
    for at, feature in enumerate(weights.pair_dense):
        features[at] = inputs.pair_dense[pair, feature]
    contact, x, y = features[len(weights.pair_dense) :], gaps[0] - box[0], gaps[1] - box[1]
    across, down = abs(x) - box[2], abs(y) - box[3]
    distances = across, down, max(across, down), np.sqrt(x * x + y * y + np.float32(1e-6)) - box[4], gaps[2], gaps[3]
    for number, scale in enumerate(SCALES):
        for at, distance in enumerate(distances):
            contact[6 * number + at] = distance * np.float32(2 / scale)
    for at in range(_SQUASHED, _CONTACTS):
        contact[at] = gaps[at - _SQUASHED + 2] * np.float32(-1 / FINEST)
    for at in range(_CONTACTS):  # The first are tanh.
        contact[at] = np.float32(2) * _sigmoid(contact[at]) - (_ONE if at < _SQUASHED else _ZERO)

    apply_linear(features, weights.pair_in, inner)
    poses = (len(weights.pair_table) - kinds) // 2
    for row in (tokens[0], kinds + tokens[1], kinds + poses + tokens[2]):
        _add(inner, weights.pair_table[row])
    _silu(inner)
    apply_linear(inner, weights.pair_out, message)
    gate = box[5]
    for at in range(width):
        message[at] *= _sigmoid(message[at]) * gate
    _add(pooled, message)
    if weights.pushes.shape[1]:
        apply_linear(message, weights.pushes, features)
        for number in range(weights.pushes.shape[1]):
            for axis in range(2):
                made.push[axis] += features[number] * inputs.pair_vectors[pair, number, axis]


@jitable
def chain(weights: Weights, step: float, span: float, made: Activations) -> None:
    """Tells the later heads how x changed, in its scale and in its range."""
    width, known = weights.first.shape[1], made.spare[0]
    for at in range(width):
        known[at] = made.hidden[at]
    for at, value in enumerate((step, 8 * step, 8 * abs(step), abs(step), span, 4 * abs(span))):
        known[width + at] = 2 * math.tanh(value)
    apply_linear(known[: width + CHAIN_INPUTS], weights.chain, made.hidden[width:])
    _silu(made.hidden[width:])
