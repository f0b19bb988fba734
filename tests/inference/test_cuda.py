import numpy as np
import pytest
import torch

from agora_ray.bundle import load_bundle
from agora_ray.evaluation.pictures import psnr
from agora_ray.inference.colour import to_yuv420
from agora_ray.inference.rendering import Pipeline, ViewRenderer
from agora_ray.inference.simulator import Simulator
from agora_ray.inference.view_cache import View
from agora_ray.server.media.video import VideoConfig
from tests.inference.test_rendering import streamed, untrained_networks, updates
from tests.worlds import fight

pytestmark = [pytest.mark.cuda, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")]


def test_a_gpu_renders_what_a_cpu_does():
    bundle = load_bundle()
    on_gpu, plain = ViewRenderer(bundle, "cuda"), ViewRenderer(bundle, tuned=False)
    assert psnr(streamed(on_gpu, [0, 1]), streamed(plain, [0, 1])) > 40


def test_graphs_replay_what_eager_code_does_for_batches_in_any_order():
    graphed, eager = (Pipeline(*(each.cuda() for each in untrained_networks(steps=3))) for _ in range(2))
    eager.backend._run = eager.backend._run_eagerly
    graphed.warm()
    for seats in ([0, 1, 2], [3], [2, 0]):
        assert psnr(streamed(graphed, seats), streamed(eager, seats)) > 45


def test_a_gpu_hands_the_encoder_planes_of_the_same_views_even_over_several_batches():
    view_renderer = ViewRenderer(load_bundle(), "cuda")
    (ticks,) = updates(1)
    frames = view_renderer.render([(View(), ticks, i % 4) for i in range(11)])
    planes = view_renderer.render_for_encoder([(View(), ticks, i % 4) for i in range(11)])
    assert psnr(np.array(planes), to_yuv420(torch.from_numpy(np.array(frames))).numpy()) > 45


def test_nvenc_makes_a_stream_that_plays_from_each_key_frame():
    av = pytest.importorskip("av")
    from agora_ray.server.media.encoder import NVENC, open_encoder

    view_renderer, view = ViewRenderer(load_bundle(), "cuda"), View()
    encoder = open_encoder(view_renderer.size, 30, VideoConfig(), True, "h264", VideoConfig().max_kbps)
    if encoder.name != NVENC:
        pytest.skip("this GPU has no NVENC")
    pictures = [picture for ticks in updates(3) for picture in view_renderer.render_for_encoder([(view, ticks, 0)])[0]]
    frames = [encoder.encode(picture, number, key=number == 3) for number, picture in enumerate(pictures)]
    decoder = av.CodecContext.create("h264", "r")
    for frame, picture in zip(frames[3:], pictures[3:], strict=True):
        assert psnr(decoder.decode(av.Packet(frame.data))[0].to_ndarray(), picture) > 35


def test_a_gpu_simulates_as_a_cpu_does():
    gpu, cpu = (Simulator(load_bundle(), device).engine.physics(fight()) for device in ("cuda", "cpu"))
    for ours, theirs in zip(gpu, cpu, strict=True):
        assert (ours != theirs).sum() <= 2
