"""`UpdateNetwork` for one view, as one ONNX graph. A test holds the two together.

At the `cpu` tier's size, half of torch's time goes between the kernels.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from agora_ray.inference.backends import UpdateNetwork
from agora_ray.inference.onnx_graph import Graph, element
from agora_ray.inference.pixel_kernels import NO_OFFSET, UNIT_GAIN
from agora_ray.models.attention import MOMENTS, UNIT, PlacedAttention
from agora_ray.models.autoencoder import OUTPUT_SCALE, Decoder
from agora_ray.models.history import KEPT, Temporal
from agora_ray.models.layers import ConvBlock
from agora_ray.models.tokens import ROSTER, TOKENS
from agora_ray.models.transformer import Block, Transformer
from agora_ray.models.window import COLUMNS, LATENT, ROWS
from agora_ray.world.view import TICKS_PER_UPDATE

_CELLS = ROWS * COLUMNS


def can_fuse(network: UpdateNetwork) -> bool:
    config = network.transformer.config
    return not (config.flow_blocks or config.spatial or network.decoder.memory)


@torch.no_grad()
def fuse(network: UpdateNetwork) -> Callable[..., list[np.ndarray]]:
    """From a history, noise and the three parts of a `Prefix`, to the decoder's points and the next history."""
    g, transformer = Graph(), network.transformer
    history, noise = g.input(ROWS, COLUMNS, transformer.config.history, KEPT), g.input(ROWS, COLUMNS, LATENT)
    rows, place, motion = g.input("P", TICKS_PER_UPDATE, dtype=np.int64), g.input("P", 2), g.input("P", 2)

    tokens = transformer.tokens
    poses = g("Flatten", g("Gather", tokens.family.weight[tokens.family_of] + tokens.pose.weight, rows))
    prefix = g.normed(g.linear(motion, tokens.motion.weight, poses), transformer.config.prefix_width)
    placed = g("Slice", (torch.arange(TOKENS) != ROSTER).float()[None], [0], g("Shape", rows, end=1), [1])
    x, y = g.several(2, "Split", g("Transpose", place), num_outputs=2)  # Each [1, P].
    u, v = (g("Mul", each, g("Div", placed, float(UNIT))) for each in (x, y))
    moments = g("Transpose", g("Concat", u, v, g("Mul", u, u), g("Mul", v, v), g("Mul", u, v), placed, axis=0))

    ends = transformer.places[:COLUMNS, :1], transformer.places[::COLUMNS, 1:, None]
    across, down = (g("Relu", g("Sub", placed, g("Abs", g("Sub", *pair)))) for pair in zip(ends, (x, y), strict=True))
    splat = g("MatMul", g("Reshape", g("Mul", down, across), [_CELLS, -1]), prefix)
    cells = g.linear(splat, transformer.splat.weight, g.layer(g("Gather", prefix, [ROSTER]), transformer.context))

    past = g("Reshape", history, [_CELLS, -1, KEPT])
    for block in transformer.blocks:
        assert isinstance(block, Block)
        cells = _temporal(g, block.temporal, cells, past) if block.temporal else cells
        cells = _attention(g, transformer, block.attention, cells, prefix, moments) if block.attention else cells
        cells = _conv_block(g, block.local, cells)
    latent = _sample(g, transformer, cells, g("Reshape", noise, [_CELLS, -1]), network.steps)
    older = g("Slice", g("Flatten", past), [0], [-KEPT], [1])
    grown = g("Reshape", g("Concat", latent, torch.ones(_CELLS, 1), older, axis=1), [ROWS, COLUMNS, -1, KEPT])
    return g.compile(_decode(g, network.decoder, latent, network.across), grown)


def _temporal(g: Graph, layer: Temporal, x: str, past: str) -> str:
    query = g("Reshape", g.layer(g.normed(x, layer.query.in_features), layer.query), [_CELLS, -1, 1, KEPT])
    past = g("Unsqueeze", past, [1])
    score = g("Add", g("Mul", g("ReduceSum", g("Mul", query, past), [3]), KEPT**-0.5), layer.recency.T[..., None])
    weight = g("Mul", g("Exp", g("Min", score, 30.0)), g("Slice", past, [KEPT - 1], [KEPT], [3]))
    weight = g("Div", weight, g("Add", g("ReduceSum", weight, [2]), 1.0))
    return g.linear(g("Flatten", g("ReduceSum", g("Mul", weight, past), [2])), layer.out.weight, x)


def _attention(g: Graph, transformer: Transformer, layer: PlacedAttention, x: str, prefix: str, moments: str) -> str:
    """With the cells on the last axis and the heads on the one before, since ONNX Runtime is slow along a short one."""
    heads, content, width = layer.heads, layer.content, layer.query.in_features

    def by_part(weight: Tensor) -> Tensor:
        return weight.unflatten(0, (heads, -1)).transpose(0, 1).flatten(0, 1)

    query = g("Gemm", by_part(layer.query.weight), g.normed(x, width), by_part(layer.query.bias)[:, None], transB=1)
    parts = g.several(7, "Split", g("Reshape", query, [-1, heads, _CELLS]), [content, 1, 1, 1, 1, 1, 1])
    own, slope_x, slope_y, *sharpness, skew, level = parts
    sharp_x, sharp_y = (g("Exp", g("Mul", g("Clip", each, -4.0, 4.0), 0.5)) for each in sharpness)
    xy = g("Mul", g("Mul", g("Tanh", skew), 1.9), g("Mul", sharp_x, sharp_y))
    xx, yy = (g("Neg", g("Mul", each, each)) for each in (sharp_x, sharp_y))
    # The products with `recentring`, written out.
    u, v = (transformer.places / UNIT).T

    def total(first: str, *terms: tuple[str, Tensor | float]) -> str:
        return g("Sum", first, *(g("Mul", *term) for term in terms))

    slope_x, slope_y, level = (g("Mul", each, 2.0) for each in (slope_x, slope_y, level))
    level = total(level, (slope_x, -u), (slope_y, -v), (xx, u * u), (yy, v * v), (xy, u * v))
    slopes = total(slope_x, (xx, -2 * u), (xy, -v)), total(slope_y, (yy, -2 * v), (xy, -u))
    query = g("Concat", g("Mul", own, content**-0.5), *slopes, xx, yy, xy, level, axis=0)

    contents = g("Transpose", g("Reshape", g.layer(prefix, layer.prefix), [-1, 2 * heads, content]), perm=[1, 2, 0])
    shared = g("Tile", g("Unsqueeze", g("Transpose", moments), [0]), [2 * heads, 1, 1])
    key, value = g.several(2, "Split", g("Concat", contents, shared, axis=1), num_outputs=2)  # [heads, D, P]
    weights = g("Softmax", g("MatMul", g("Transpose", query, perm=[1, 2, 0]), key))
    mixed = g("Transpose", g("MatMul", value, g("Transpose", weights, perm=[0, 2, 1])), perm=[1, 0, 2])
    own, mx, my, mxx, myy, mxy, mass = g.several(1 + MOMENTS, "Split", mixed, [content, *[1] * MOMENTS])
    seen = (
        total(mx, (mass, -u)),
        total(my, (mass, -v)),
        total(mxx, (mx, -2 * u), (mass, u * u)),
        total(myy, (my, -2 * v), (mass, v * v)),
        total(mxy, (mx, -v), (my, -u), (mass, u * v)),
    )
    mixed = g("Reshape", g("Concat", own, *seen, mass, axis=0), [-1, _CELLS])
    return g("Add", x, g("Gemm", mixed, by_part(layer.out.weight.T), layer.out.bias, transA=1))


def _conv_block(g: Graph, block: ConvBlock, x: str) -> str:
    conv = block.conv
    planes = g("Transpose", g("Reshape", x, [1, ROWS, COLUMNS, -1]), perm=[0, 3, 1, 2])
    mixed = g("Conv", planes, conv.weight, group=conv.groups, pads=[conv.kernel_size[0] // 2] * 4)
    return g.layer(g("Add", x, g("Reshape", g("Transpose", mixed, perm=[0, 2, 3, 1]), [_CELLS, -1])), block.mlp)


def _sample(g: Graph, transformer: Transformer, cells: str, noise: str, steps: int) -> str:
    spread, estimate = transformer.spread, g.layer(cells, transformer.estimate)
    x, clean = g("Mul", noise, spread), estimate
    for step in range(1, steps):
        time, share, weight = step / steps, 1 / (steps - step + 1), transformer.noisy.weight
        x = g("Add", g("Mul", x, 1 - share), g("Mul", clean, share))
        bias = transformer.noisy.bias + time * weight[:, -2] + time**2 * weight[:, -1]
        news = g.linear(g("Sub", x, g("Mul", estimate, time)), 2 * time * weight[:, :-2] / spread, bias)
        correction = g.layer(g("Add", g.normed(cells, transformer.config.width), news), transformer.correction)
        clean = g("Add", estimate, g("Mul", correction, spread))
    return clean


def _decode(g: Graph, decoder: Decoder, latent: str, across: int) -> str:
    """uint16 [T, 2, rows, columns, 4]: offsets and gains as bytes, with a spare channel."""
    x = g.layer(latent, decoder.read)
    for block in decoder.layers:
        assert isinstance(block, ConvBlock)
        x = _conv_block(g, block, x)
    scales = OUTPUT_SCALE * torch.tensor([255, UNIT_GAIN])[:, None, None, None]
    zeros = torch.tensor([NO_OFFSET, UNIT_GAIN])[:, None, None]
    weight = decoder.write.weight.unflatten(0, (TICKS_PER_UPDATE, 2, 3, -1)) * scales
    bias = decoder.write.bias.unflatten(0, (TICKS_PER_UPDATE, 2, 3, -1)) * scales[..., 0] + zeros
    weight, bias = (torch.cat([each, 0 * each[:, :, :1]], 2).transpose(2, 3).flatten(0, 3) for each in (weight, bias))
    levels = g("QuantizeLinear", g.linear(x, weight, bias), 1.0, output_dtype=element(np.uint8))
    lines = g("Transpose", g("Reshape", levels, [ROWS, COLUMNS, -1, 4 * across]), perm=[2, 0, 1, 3])
    lines = g(
        "Transpose", g("Reshape", lines, [2 * TICKS_PER_UPDATE, -1, ROWS, COLUMNS * across * 4]), perm=[0, 2, 1, 3]
    )
    return g("Cast", g("Reshape", lines, [TICKS_PER_UPDATE, 2, -1, COLUMNS * across, 4]), to=element(np.uint16))
