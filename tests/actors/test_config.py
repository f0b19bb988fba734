import re
from pathlib import Path

import pytest

from agora_ray.actors.config import Config, read_config
from agora_ray.errors import AgoraError
from agora_ray.server.app import build, describe_site


def read(folder, content):
    (folder / "agora.toml").write_bytes(content)
    return read_config(folder / "agora.toml")


def test_the_manuals_example_is_a_config(tmp_path):
    manual = (Path(__file__).parents[2] / "docs/serving.md").read_text()
    assert read(tmp_path, re.search(r"```toml\n(.*?)```", manual, re.DOTALL)[1].encode()).matchmaking.max_players == 4


def test_a_file_saved_on_windows_is_read(tmp_path):
    assert read(tmp_path, b"\xef\xbb\xbf[video]\r\ncrf = 18\r\n") == Config()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"[video", "not valid TOML"),
        (b"\xff", "not valid TOML"),
        (b"[vidoe]", "unknown key 'vidoe'"),
        (b"video.crf = '18'", "video.crf must be of type int"),
        (b"video.crf = 0", "from 1 to 51"),
        (b"video.silence_seconds = nan", "silence_seconds"),
        (b"pool.cpu_renderers = 0", "pool.cpu_renderers"),
        (b"matchmaking.max_players = 0", "more than 0"),
    ],
)
def test_a_bad_config_names_the_file_and_the_fault(tmp_path, content, message):
    with pytest.raises(AgoraError, match=f"agora.toml.*{message}"):
        read(tmp_path, content)


def test_other_bad_settings_are_named(tmp_path):
    with pytest.raises(AgoraError, match="cannot read the config file"):
        read_config(tmp_path / "missing.toml")
    with pytest.raises(AgoraError, match="cannot be the public URL"):
        describe_site("play.example.com")
    with pytest.raises(AgoraError, match="args has the unknown key 'bundel'"):
        build({"bundel": "here"})
