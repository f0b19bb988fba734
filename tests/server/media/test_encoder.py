import av
import numpy as np
import pytest
import torch
from PIL import Image

from agora_ray.inference.colour import to_yuv420
from agora_ray.server.media.downscaling import half_size
from agora_ray.server.media.encoder import NVENC, Encoder, _options, open_encoder
from agora_ray.server.media.video import VideoConfig

VIEW = 296, 216


def picture(shift):
    y, x = np.indices(VIEW[::-1])
    return (128 + 100 * np.sin(np.stack([(x + shift) / 20, y / 15, (x + y) / 30], -1))).astype(np.uint8)


def decode(frames, name="h264"):
    decoder = av.CodecContext.create(name, "r")
    return [decoder.decode(av.Packet(frame.data))[0].to_ndarray(format="rgb24") for frame in frames]


def test_each_picture_comes_back_at_once_and_a_key_frame_stands_alone():
    encoder, numbers = Encoder(VIEW, 30, VideoConfig()), [0, 1, 6, 7]
    frames = [encoder.encode(picture(number), number, key=number == 6) for number in numbers]
    assert [frame.key for frame in frames] == [True, False, True, False]
    assert b"crf=18.0" in frames[0].data, "x264 lists its settings in the first frame"
    for start in (0, 2):
        for number, decoded in zip(numbers[start:], decode(frames[start:]), strict=True):
            assert np.abs(decoded - picture(number).astype(int)).mean() < 3


def test_noise_cannot_outgrow_the_bit_rate():
    encoder, noise = Encoder(VIEW, 30, VideoConfig(max_kbps=1000)), np.random.default_rng(0)
    frames = [encoder.encode(noise.integers(0, 256, picture(0).shape, np.uint8), number) for number in range(30)]
    assert 8 * sum(len(frame.data) for frame in frames) < 1.25e6


def test_the_stream_says_how_its_colours_were_converted():
    frame = Encoder(VIEW, 30, VideoConfig()).encode(picture(0), 0)
    (decoded,) = av.CodecContext.create("h264", "r").decode(av.Packet(frame.data))
    assert (decoded.colorspace, decoded.color_primaries, decoded.color_trc) == (6, 1, 13)


def test_planes_made_in_torch_give_the_same_video():
    planes = to_yuv420(torch.from_numpy(np.stack([picture(0), picture(9)]))).numpy()
    for own, shift in zip(planes, (0, 9), strict=True):
        ffmpeg = av.VideoFrame.from_ndarray(picture(shift), "rgb24").to_ndarray(format="yuv420p")
        assert np.abs(own.astype(int) - ffmpeg).max() <= 2
        (decoded,) = decode([Encoder(VIEW, 30, VideoConfig()).encode(own, 0)])
        assert np.abs(decoded - picture(shift).astype(int)).mean() < 3


def test_a_gpu_s_stream_plays_whether_or_not_nvenc_opens():
    encoder = open_encoder(VIEW, 30, VideoConfig(), True, "h264", VideoConfig().max_kbps)
    frames = [encoder.encode(picture(number), number, key=number == 2) for number in range(3)]
    assert [frame.key for frame in frames] == [True, False, True]
    assert np.abs(decode(frames[2:])[0] - picture(2).astype(int)).mean() < 3


@pytest.mark.skipif(NVENC not in av.codecs_available, reason="this build of FFmpeg has no NVENC")
def test_ffmpeg_knows_every_setting_given_to_nvenc():
    options = av.CodecContext.create(NVENC, "w").supported_options
    known = {option.name: [choice.name for choice in option.choices] for option in (*options.generic, *options.private)}
    for name, value in _options(NVENC, VideoConfig(), 4000).items():
        assert value in known[name] or value.isdigit()


@pytest.mark.parametrize(("codec", "decoder"), [("h264", "h264"), ("vp8", "vp8"), ("jpeg", "mjpeg")])
@pytest.mark.parametrize("planes", [False, True])
def test_every_codec_keeps_the_colours_and_starts_again_at_a_key_frame(codec, decoder, planes):
    encoder = open_encoder(VIEW, 30, VideoConfig(), False, codec, 900)
    pictures = np.stack([picture(number) for number in range(4)])
    given = to_yuv420(torch.from_numpy(pictures)).numpy() if planes else pictures
    frames = [encoder.encode(each, number, key=number == 2) for number, each in enumerate(given)]
    assert np.abs(np.stack(decode(frames[2:], decoder)) - pictures[2:].astype(int)).mean() < 4


@pytest.mark.parametrize(("codec", "decoder"), [("h264", "h264"), ("vp8", "vp8"), ("jpeg", "mjpeg")])
@pytest.mark.parametrize("planes", [False, True])
def test_one_decoder_follows_changes_of_size_and_an_encoder_takes_either_picture(codec, decoder, planes):
    full, frames, wanted = (404, 200), [], []
    for half in (False, True, False):
        encoder = open_encoder(full, 30, VideoConfig(), False, codec, 4000, half=half)
        for size in (full, half_size(full)):
            given = np.array(Image.fromarray(picture(0)).resize(size))
            frames.append(encoder.encode(to_yuv420(torch.from_numpy(given)).numpy() if planes else given, len(frames)))
            wanted.append(np.array(Image.fromarray(picture(0)).resize(half_size(full) if half else full), int))
    for decoded, own in zip(decode(frames, decoder), wanted, strict=True):
        assert decoded.shape == own.shape and np.abs(decoded - own).mean() < 5
