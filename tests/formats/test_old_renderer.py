"""Bundles of format 1 give the pictures that they gave when they were released.

`format-1-variant.npz` holds `excerpts` of `variant`, as commit 32a5ea3 drew them with `ViewRenderer(tuned=False)`.
Never write it again.
"""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from agora_ray.bundle import load_bundle
from agora_ray.client.envs.local_models import Networks
from agora_ray.client.stepping import SteppedDriver
from agora_ray.errors import AgoraError
from agora_ray.inference.format_1.renderer import Format1Renderer
from agora_ray.inference.view_cache import View
from agora_ray.world.directing import create_world
from tests.formats.released import format_1, variant

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    return format_1(tmp_path_factory.mktemp("released"))


@pytest.fixture(scope="module")
def bundle(released):
    return load_bundle(released / "bundle")


def play(bundle):
    """The ticks of each update of `played.npz`."""
    networks = Networks(bundle)
    driver = SteppedDriver(networks, create_world(networks.rules, 3, None, 1, None))
    actions = [{"move": (1, 0) if n < 20 else (0, 1), "buttons": ["throw"] * (n % 10 == 0)} for n in range(40)]
    return [driver.step({0: action}).ticks for action in actions]


def excerpts(renderer, updates):
    """Some pixels of a view that follows a player, changes to a point nearby, scrolls each way, and jumps."""
    view, targets = View(), [0] * 6 + [12 + 9.5j, 11.5 + 9j, 11 + 8j, 11.5 + 9j, 7 + 7j]
    clips = [renderer.render([(view, ticks, target)])[0] for ticks, target in zip(updates, targets, strict=False)]
    return np.stack([clip[:, ::13, ::13] for clip in clips[4:]])


def test_a_released_bundle_gives_its_pictures(released, bundle):
    renderer, view = Format1Renderer(bundle, CPU), View()
    clips = [renderer.render([(view, ticks, 0)])[0] for ticks in play(bundle)]
    assert (renderer.size, clips[0].shape, clips[0].dtype) == ((296, 216), (2, 216, 296, 3), np.uint8)
    with np.load(released / "played.npz") as played:
        for clip, frame in zip((clips[0], clips[-1]), played["frames"], strict=True):
            assert np.abs(clip[1] - frame.astype(int)).mean() < 0.25


def test_several_steps_a_decoder_with_memory_and_a_larger_scale_give_their_pictures(bundle):
    renderer = Format1Renderer(variant(bundle), CPU)
    assert renderer.size == (592, 432)
    with np.load(Path(__file__).with_name("format-1-variant.npz")) as golden:
        errors = np.abs(excerpts(renderer, play(bundle)) - golden["excerpts"].astype(int))
    assert errors.mean((1, 2, 3, 4)).max() < 0.25


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("renderer", {"width": 16}, "where the config calls for"),
        ("renderer", {"blocks": 0}, "no such tensor"),
        ("renderer", {"steps": 0}, "config.steps must be from 1 to 32"),
        ("codec", {"memory": 1}, "is missing"),
        ("codec", {"lattice": 10**9}, "config.lattice must be from 1 to 65536"),
        ("codec", {"backbone": 5}, "config.backbone must be one of 0, 384"),
    ],
)
def test_a_config_that_does_not_fit_its_weights_is_named(bundle, name, change, cause):
    part = replace(bundle.parts[name], config=bundle.parts[name].config | change)
    with pytest.raises(AgoraError, match=f"its {name} does not fit its config .*{cause}"):
        Format1Renderer(replace(bundle, parts={**bundle.parts, name: part}), CPU)


def test_the_camera_needs_no_torch():
    script = "import sys, agora_ray.inference.format_1.windows; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
