import av
import numpy as np

from agora_ray.media.encoder import Encoder
from agora_ray.media.video import Video
from agora_ray.world.prefix import VIEW


def picture(shift):
    y, x = np.indices(VIEW[::-1])
    return (128 + 100 * np.sin(np.stack([(x + shift) / 20, y / 15, (x + y) / 30], -1))).astype(np.uint8)


def decode(frames):
    decoder = av.CodecContext.create("h264", "r")
    return [decoder.decode(av.Packet(frame.data))[0].to_ndarray(format="rgb24") for frame in frames]


def test_each_picture_comes_back_at_once_and_a_key_frame_stands_alone():
    encoder, numbers = Encoder(VIEW, 30, Video()), [0, 1, 6, 7]
    frames = [encoder.encode(picture(number), number, key=number == 6) for number in numbers]
    assert [frame.key for frame in frames] == [True, False, True, False]
    assert b"crf=18.0" in frames[0].data, "x264 lists its settings in the first frame"
    for start in (0, 2):
        for number, decoded in zip(numbers[start:], decode(frames[start:]), strict=True):
            assert np.abs(decoded - picture(number).astype(int)).mean() < 3


def test_noise_cannot_outgrow_the_bit_rate():
    encoder, noise = Encoder(VIEW, 30, Video(max_kbps=1000)), np.random.default_rng(0)
    frames = [encoder.encode(noise.integers(0, 256, picture(0).shape, np.uint8), number) for number in range(30)]
    assert 8 * sum(len(frame.data) for frame in frames) < 1.25e6
