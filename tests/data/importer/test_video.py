"""Each frame shows its own number, so that a test can tell which one a tick got."""

from pathlib import Path

import av
import numpy as np
import pytest

from agora_ray.data.importer import video
from agora_ray.errors import AgoraError
from tests.data.importer.engines import write_view

RED = 215, 38, 61
# It stands still twice, which Theora writes as empty packets.
COUNTS = [*range(40), *[40] * 20, *range(60, 100), *[100] * 20]


def counter(numbers):
    frames = np.full((len(numbers), 48, 128, 3), RED, np.uint8)
    frames[:, :24] = 255 * (np.array(numbers)[:, None] >> np.arange(8) & 1).repeat(16, 1)[:, None, :, None]
    return frames


def shown(path, ticks, rate=30):
    frames = video.frames_at(path, ticks, rate)
    return [None if each is None else int((each[12, 8::16, 1] > 128) @ (1 << np.arange(8))) for each in frames]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("view", {}),
        ("view.mp4", {}),
        ("view.mp4", {"preset": "medium", "x264-params": "bframes=3:b-adapt=0"}),
        ("view.avi", {"preset": "medium", "x264-params": "bframes=3:b-adapt=0"}),
        ("view.avi", {"codec": "mjpeg", "pixels": "yuvj420p"}),
        ("view.avi", {"codec": "mpeg4", "bf": "2"}),
        ("view.mkv", {}),
        ("view.webm", {"codec": "libvpx", "deadline": "realtime"}),
    ],
    ids=str,
)
def test_each_tick_gets_its_own_frame_in_its_own_colours(tmp_path, name, options):
    write_view(path := tmp_path / name, counter(COUNTS), **options)
    assert shown(path, range(-1, 121)) == [None, *COUNTS, None]
    assert np.abs(next(video.frames_at(path, [7], 30))[40, 20] - np.array(RED)).max() <= 4


def test_theora_s_repeated_frames_keep_their_time():
    """PyAV cannot write it: ffmpeg -framerate 30 -i %04d.png -c:v libtheora -q:v 8 -g 64 counter.ogv"""
    assert shown(Path(__file__).with_name("counter.ogv"), range(121)) == [*COUNTS, None]


def test_frames_that_a_trim_only_hid_are_left_out():
    """ffmpeg -ss 0.5 -i counter.mp4 -c copy trimmed.mp4"""
    assert shown(Path(__file__).with_name("trimmed.mp4"), range(106)) == [*COUNTS[15:], None]


@pytest.mark.parametrize(
    ("rate", "frames"), [(60, [0, 2, 4, 6, 8, 10, 12]), (24, [0, 1, 2, 2, 3, 4, 5]), ("30000/1001", list(range(7)))]
)
def test_at_another_rate_a_tick_gets_the_nearest_frame(tmp_path, rate, frames):
    write_view(tmp_path / "view.mp4", counter(range(20)), rate)
    assert shown(tmp_path / "view.mp4", range(7)) == frames


@pytest.mark.parametrize(("rate", "ticks"), [(60, [0, 1, 2]), (24, [0, 1, 4, 5, 6]), (15, [0, 2, 4, 6, 8, 10])])
def test_a_tick_between_two_frames_is_not_shown(tmp_path, rate, ticks):
    write_view(tmp_path / "view.mp4", counter(range(6)), rate)
    assert video.probe(tmp_path / "view.mp4").shown_ticks(30).tolist() == ticks


@pytest.mark.parametrize(("degrees", "flip"), [(90, False), (180, False), (270, False), (0, True), (90, True)])
def test_rotation_flags_are_followed(tmp_path, degrees, flip):
    frames = counter([5, 5])
    stored = np.ascontiguousarray(np.rot90(frames[:, :, ::-1] if flip else frames, -degrees // 90, (1, 2)))
    write_view(path := tmp_path / "view.mp4", stored, flag=lambda stream: stream.set_display_rotation(degrees, flip))
    assert (video.probe(path).size, video.probe(path).notes, shown(path, [0])) == ((128, 48), (), [5])


def test_a_rotation_that_is_no_right_angle_is_named(tmp_path):
    write_view(path := tmp_path / "view.mp4", counter([5, 5]), flag=lambda stream: stream.set_display_rotation(45))
    assert "rotation flag of 45 degrees is ignored" in video.probe(path).notes[0]


@pytest.mark.parametrize("full_range", [False, True])
def test_hd_colour_follows_its_tags_and_is_named_without_one(tmp_path, full_range):
    frames = np.full((2, 720, 1280, 3), RED, np.uint8)
    with av.open(tagged := tmp_path / "tagged.mp4", "w") as file:
        stream = file.add_stream("libx264", 30, {"preset": "ultrafast"}, width=1280, height=720)
        stream.codec_context.colorspace, stream.codec_context.color_range = 1, 1 + full_range
        for frame in map(av.VideoFrame.from_ndarray, frames):
            file.mux(
                stream.encode(frame.reformat(format="yuv420p", dst_colorspace="ITU709", dst_color_range=1 + full_range))
            )
        file.mux(stream.encode())
    write_view(untagged := tmp_path / "untagged.mp4", frames)
    for path in (tagged, untagged):
        assert np.abs(next(video.frames_at(path, [0], 30))[40, 20] - np.array(RED)).max() <= 4
    assert video.probe(tagged).notes == ()
    assert "BT.709" in video.probe(untagged).notes[0]


def test_a_missing_or_damaged_picture_is_named(tmp_path):
    write_view(view := tmp_path / "view", counter(range(12)))
    (view / "frame3.png").write_bytes((view / "frame3.png").read_bytes()[:60])
    with pytest.raises(AgoraError, match=r"frame3\.png is damaged"):
        shown(view, range(12))
    (view / "frame9.png").unlink()
    with pytest.raises(AgoraError, match=r"frame10\.png follows frame8\.png"):
        video.probe(view)


def test_a_recording_that_was_never_finished_is_refused(tmp_path):
    write_view(path := tmp_path / "view.mp4", counter(COUNTS))
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(AgoraError, match="unfinished"):
        video.probe(path)


def test_a_list_of_other_files_is_not_followed(tmp_path):
    write_view(tmp_path / "other.mp4", counter(range(9)))
    (tmp_path / "view.mp4").write_text("ffconcat version 1.0\nfile other.mp4\n")
    with pytest.raises(AgoraError, match="not a video"):
        video.probe(tmp_path / "view.mp4")
