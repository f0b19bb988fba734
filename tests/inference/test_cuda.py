import pytest
import torch

from agora_ray.bundle import load_bundle
from agora_ray.evaluation.pictures import psnr
from agora_ray.inference.painter import Painter
from agora_ray.inference.simulator import Simulator
from tests.inference.test_painter import streamed
from tests.worlds import fight

pytestmark = [pytest.mark.cuda, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")]


def test_a_gpu_paints_what_a_cpu_does():
    bundle = load_bundle()
    assert psnr(streamed(Painter(bundle, "cuda"), [0, 1]), streamed(Painter(bundle, tuned=False), [0, 1])) > 42


def test_a_gpu_judges_as_a_cpu_does():
    gpu, cpu = (Simulator(load_bundle(), device).engine.physics(fight()) for device in ("cuda", "cpu"))
    for ours, theirs in zip(gpu, cpu, strict=True):
        assert (ours != theirs).sum() <= 2
