"""`UpdateNetwork` for one view on a CPU, from the kernels of network_kernels.py. A test holds the two together.

At the `cpu` tier's size, half of torch's time goes between its kernels.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from agora_ray.inference import network_kernels as kernels
from agora_ray.inference.backends import UpdateNetwork
from agora_ray.inference.network_kernels import CELL_COUNT, PADDED
from agora_ray.inference.pixel_kernels import NO_OFFSET, UNIT_GAIN
from agora_ray.models.attention import MOMENTS, UNIT, PlacedAttention, cell_places
from agora_ray.models.autoencoder import OUTPUT_SCALE, Decoder
from agora_ray.models.history import KEPT, Temporal
from agora_ray.models.layers import ConvBlock, Gated
from agora_ray.models.tokens import ROSTER, TOKENS, Prefix
from agora_ray.models.transformer import Transformer
from agora_ray.models.window import COLUMNS, LATENT, ROWS
from agora_ray.world.view import TICKS_PER_UPDATE

_ALIGNMENT = 16  # Numbers. A vector that straddles two cache lines is slow to load.


def can_fuse(network: UpdateNetwork) -> bool:
    config = network.transformer.config
    return not (config.flow_blocks or config.spatial or network.decoder.memory)


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().numpy().astype(np.float32, "C")


def _activations(*channels: int) -> np.ndarray:
    count = int(np.prod(channels)) * PADDED
    room = np.zeros(count + _ALIGNMENT, np.float32)
    return room[-room.ctypes.data // room.itemsize % _ALIGNMENT :][:count].reshape(*channels, PADDED)


class _Workspace:
    """What the layers share, so that it stays in the processor's cache."""

    def __init__(self, rows: int) -> None:
        self.rows, self.spare, self._normed = _activations(rows), _activations(2), dict[int, np.ndarray]()

    def normed(self, x: np.ndarray) -> np.ndarray:
        if len(x) not in self._normed:
            self._normed[len(x)] = _activations(len(x))
        kernels.normalise(x, out := self._normed[len(x)], self.spare)
        return out


class _Linear(NamedTuple):
    weights: np.ndarray
    bias: np.ndarray

    @classmethod
    def of(cls, *layers: nn.Linear) -> "_Linear":
        """With their outputs end to end."""
        biases: list[Tensor] = [torch.zeros(each.out_features) if each.bias is None else each.bias for each in layers]
        return cls(_array(torch.cat([each.weight for each in layers])), _array(torch.cat(biases)))

    def __call__(self, inputs: np.ndarray, out: np.ndarray, add: bool = False) -> np.ndarray:
        """Returns the rows of `out` that it wrote."""
        kernels.multiply(self.weights, self.bias, inputs, out, add)
        return out[: len(self.bias)]


# Each of these layers adds its result to `x`.


class _Gated:
    def __init__(self, layer: Gated) -> None:
        self._both, self._out, self._inner = (
            _Linear.of(layer.gate, layer.value),
            _Linear.of(layer.out),
            layer.out.in_features,
        )

    def __call__(self, x: np.ndarray, scratch: _Workspace) -> None:
        both = self._both(scratch.normed(x), scratch.rows)
        kernels.gate(both[: self._inner], values := both[self._inner :])
        self._out(values, x, add=True)


class _ConvBlock:
    def __init__(self, block: ConvBlock) -> None:
        self._weights, self._mlp = _array(block.conv.weight[:, 0]), _Gated(block.mlp)
        side = self._weights.shape[1]
        column = np.arange(PADDED) % COLUMNS + np.arange(side)[:, None] - side // 2
        self._inside = ((column >= 0) & (column < COLUMNS)).astype(np.float32)
        self._line = np.zeros(PADDED + side * (COLUMNS + 1), np.float32)

    def __call__(self, x: np.ndarray, scratch: _Workspace) -> None:
        kernels.convolve(x, self._weights, self._inside, self._line)
        self._mlp(x, scratch)


class _Temporal:
    def __init__(self, layer: Temporal) -> None:
        self._query, self._out = _Linear.of(layer.query), _Linear.of(layer.out)
        self._recency = _array(layer.recency.T[..., None])

    def __call__(self, x: np.ndarray, scratch: _Workspace, past: np.ndarray) -> None:
        query = self._query(scratch.normed(x), scratch.rows).reshape(-1, KEPT, PADDED)
        score = np.einsum("hkn,akn->han", query, past) * KEPT**-0.5 + self._recency
        weight = np.exp(np.minimum(score, 30)) * past[:, -1]
        weight /= 1 + weight.sum(1, keepdims=True)
        self._out(np.einsum("han,akn->hkn", weight, past, out=query).reshape(-1, PADDED), x, add=True)


class _Attention:
    def __init__(self, layer: PlacedAttention) -> None:
        heads, content, width = layer.heads, layer.content, layer.prefix.in_features
        self._query, self._out, self._queries = (
            _Linear.of(layer.query),
            _Linear.of(layer.out),
            _activations(heads, content + MOMENTS),
        )
        self._zeros, self._cells = np.zeros(max(TOKENS, content + MOMENTS), np.float32), _activations(2)
        self._cells[:, :CELL_COUNT] = cell_places().T / UNIT
        # From a token, a 1 and its moments, to each head's key and value.
        both = np.zeros((2, heads, content + MOMENTS, width + 1 + MOMENTS), np.float32)
        both[:, :, :content, : width + 1] = np.column_stack(_Linear.of(layer.prefix)).reshape(2, heads, content, -1)
        both[0] *= content**-0.5
        both[:, :, content:, width + 1 :] = np.eye(MOMENTS)
        self._keys, self._values = both[0].swapaxes(1, 2).copy(), both[1]

    def __call__(self, x: np.ndarray, scratch: _Workspace, tokens: np.ndarray) -> None:
        queries = self._queries
        flat, by_head = queries.reshape(-1, PADDED), queries.reshape(len(queries), -1)
        self._query(scratch.normed(x), flat)
        kernels.write_gaussians(by_head, self._cells)
        kernels.attend(queries, tokens @ self._keys, self._values @ tokens.T, self._zeros, scratch.rows, scratch.spare)
        kernels.recentre(by_head, self._cells)
        self._out(flat, x, add=True)


class _Sampler:
    def __init__(self, transformer: Transformer, steps: int) -> None:
        gated, last = transformer.correction
        assert isinstance(gated, Gated)
        assert isinstance(last, nn.Linear)
        self._estimate, self._gated, self._last = _Linear.of(transformer.estimate), _Gated(gated), _Linear.of(last)
        self._spread, self._steps, (weights, bias) = (
            _array(transformer.spread[:, None]),
            steps,
            _Linear.of(transformer.noisy),
        )
        self._news = [
            _Linear(
                2 * time * weights[:, :-2] / self._spread.T, bias + time * weights[:, -2] + time**2 * weights[:, -1]
            )
            for time in (step / steps for step in range(1, steps))
        ]
        self._latents, self._hidden = _activations(3, LATENT), _activations(transformer.config.width)

    def __call__(self, cells: np.ndarray, scratch: _Workspace, noise: np.ndarray) -> np.ndarray:
        estimate, x, correction = self._latents
        clean, x[:, :CELL_COUNT], x[:, CELL_COUNT:] = self._estimate(cells, estimate), noise.reshape(-1, LATENT).T, 0
        x *= self._spread
        for step, news in enumerate(self._news, 1):
            x += (clean - x) / (self._steps - step + 1)
            kernels.normalise(cells, self._hidden, scratch.spare)
            self._gated(news(x - step / self._steps * estimate, self._hidden, add=True), scratch)
            clean = estimate + self._spread * self._last(self._hidden, correction)
        return clean


class _Decoder:
    def __init__(self, decoder: Decoder, across: int, down: int) -> None:
        self._read, self._hidden = _Linear.of(decoder.read), _activations(decoder.read.out_features)
        self._blocks = [_ConvBlock(block) for block in decoder.layers if isinstance(block, ConvBlock)]
        both = (
            np.column_stack(_Linear.of(decoder.write)).reshape(TICKS_PER_UPDATE, 2, 3, across * down, -1).swapaxes(2, 3)
        )
        both = both * (OUTPUT_SCALE * np.array([255, UNIT_GAIN], np.float32))[:, None, None, None]
        both[..., -1] += np.array([NO_OFFSET, UNIT_GAIN])[:, None, None]
        both = both.reshape(2 * TICKS_PER_UPDATE, 3 * across * down, -1)
        self._writes = [_Linear(plane[:, :-1].copy(), plane[:, -1].copy()) for plane in both]
        self._points, self._line = (down, across), np.zeros(PADDED, np.uint64)

    def __call__(self, latent: np.ndarray, scratch: _Workspace) -> np.ndarray:
        x, (down, across) = self._read(latent, self._hidden), self._points
        for block in self._blocks:
            block(x, scratch)
        points = np.empty((len(self._writes), ROWS, down, COLUMNS, across), np.uint64)
        for write, plane in zip(self._writes, points, strict=True):
            kernels.write_points(write(x, scratch.rows).reshape(down, across, 3, PADDED), plane, self._line)
        return points.view(np.uint16).reshape(TICKS_PER_UPDATE, 2, ROWS * down, COLUMNS * across, 4)


class FusedNetwork:
    """It copies the weights. Only one thread may call it at a time."""

    def __init__(self, network: UpdateNetwork) -> None:
        transformer, config, tokens = network.transformer, network.transformer.config, network.transformer.tokens
        self._poses = _array(tokens.family.weight[tokens.family_of] + tokens.pose.weight)
        self._motion, self._splat = _array(tokens.motion.weight.T), _array(transformer.splat.weight)
        self._context = _Linear.of(transformer.context)
        self._blocks = [
            (
                each.temporal and _Temporal(each.temporal),
                each.attention and _Attention(each.attention),
                _ConvBlock(each.local),
            )
            for each in transformer.all_blocks()
        ]
        self._sample, self._decode = (
            _Sampler(transformer, network.steps),
            _Decoder(network.decoder, *network.points.tolist()),
        )
        widest = max(2 * each.out_features for each in network.modules() if isinstance(each, nn.Linear))
        self._scratch = _Workspace(max(TOKENS, widest, config.prefix_width))
        self._cells, self._past = _activations(config.width), _activations(config.history, KEPT)

    def __call__(self, history: np.ndarray, noise: np.ndarray, prefix: Prefix) -> tuple[np.ndarray, np.ndarray]:
        """The decoder's points as `apply_light` takes them, for each tick, and the next history."""
        x, past, scratch, tokens = self._cells, self._past, self._scratch, self._embed(prefix)
        past[..., :CELL_COUNT] = history.transpose(2, 3, 0, 1).reshape(-1, KEPT, CELL_COUNT)
        width, places = self._splat.shape[1], prefix.place.copy()
        places[ROSTER], scratch.rows[:width] = -COLUMNS, 0  # Beyond the window.
        kernels.splat(tokens, places, scratch.rows[:width])
        _Linear(self._splat, self._context.weights @ tokens[ROSTER, :width] + self._context.bias)(scratch.rows, x)
        for temporal, attention, local in self._blocks:
            if temporal:
                temporal(x, scratch, past)
            if attention:
                attention(x, scratch, tokens)
            local(x, scratch)
        latent, grown = self._sample(x, scratch, noise), np.ones((len(past), KEPT, CELL_COUNT), np.float32)
        grown[0, :LATENT], grown[1:] = latent[:, :CELL_COUNT], past[:-1, :, :CELL_COUNT]
        return self._decode(latent, scratch), grown.reshape(-1, KEPT, ROWS, COLUMNS).transpose(2, 3, 0, 1)

    def _embed(self, prefix: Prefix) -> np.ndarray:
        """[P, features]: each token, a 1, and its moments."""
        tokens = self._poses.take(prefix.rows, 0).reshape(len(prefix.rows), -1) + prefix.motion @ self._motion
        width, (x, y) = tokens.shape[1], prefix.place.T / UNIT
        tokens -= tokens.sum(1, keepdims=True) / width
        features = np.ones((len(tokens), width + 1 + MOMENTS), np.float32)
        features[:, :width] = tokens / np.sqrt(np.einsum("pc,pc->p", tokens, tokens) / width + 1e-5)[:, None]
        features.T[-MOMENTS:-1], features[ROSTER, -MOMENTS:] = (x, y, x * x, y * y, x * y), 0
        return features
