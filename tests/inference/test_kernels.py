import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agora_ray.inference import network_kernels as kernels
from agora_ray.inference.network_kernels import PADDED
from agora_ray.inference.pixel_kernels import NO_OFFSET, UNIT_GAIN, apply_light


def numbers(seed, *shapes):
    rng = np.random.default_rng(seed)
    return [rng.standard_normal(shape, np.float32) for shape in shapes]


@settings(deadline=None)
@given(st.integers(1, 40), st.integers(1, 20), st.booleans())
def test_a_product_of_any_size_writes_its_own_rows_and_no_others(rows, depth, add):
    weights, bias, inputs, out = numbers(rows, (rows, depth), rows, (depth, PADDED), (rows + 6, PADDED))
    expected = out.copy()
    expected[:rows] = weights @ inputs + bias[:, None] + out[:rows] * add
    kernels.multiply(weights, bias, inputs, out, add)
    np.testing.assert_allclose(out, expected, atol=1e-5)


@pytest.mark.parametrize("tokens", [2, 7, 160])
@pytest.mark.parametrize("sharpness", [0.1, 1, 100])
def test_attention_is_a_softmax_however_far_apart_the_scores_are(tokens, sharpness):
    shapes = (3, 8, PADDED), (3, tokens, 8), (3, 8, tokens), (tokens, PADDED), (2, PADDED)
    queries, keys, values, scores, spare = numbers(0, *shapes)
    queries *= sharpness
    weights = np.exp((logits := keys.astype(float) @ queries) - logits.max(1, keepdims=True))
    kernels.attend(queries, keys, values, np.zeros(160, np.float32), scores, spare)
    np.testing.assert_allclose(queries, values @ (weights / weights.sum(1, keepdims=True)), atol=3e-4)


@settings(deadline=None)
@given(st.integers(0, 255), st.integers(0, 255))
def test_even_light_gives_each_level_times_the_gain_plus_the_offset(offset, gain):
    levels = np.arange(256, dtype=np.uint8).reshape(4, 64)
    lit, points = levels.copy(), np.empty((2, 3, 7, 4), np.uint16)
    points[0], points[1] = offset, gain
    apply_light(lit.view(np.uint32), points, np.array([1, 2]), np.array([3, 3]))
    assert np.abs(lit - (levels * (gain / UNIT_GAIN) + offset - NO_OFFSET).clip(0, 255)).max() < 0.52
