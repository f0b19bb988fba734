"""From CSV and MP4 files to a bundle, by the public commands. In steps, so that a slow machine learns as much."""

import pytest

from agora_ray import LearnedGame
from agora_ray.adapter import Controls
from agora_ray.errors import AgoraError
from tests.data.importer.engines import Walkers, agora, delayed, documented_spec, snowfight, write_spec, write_view


def test_a_player_alone_learns_to_walk_and_is_scored_on_runs_with_another_lag(tmp_path):
    files, bundle = Walkers(200).write(tmp_path / "files"), tmp_path / "bundle"
    (files / "readme.txt").touch()
    agora("train", files, "--out", bundle, "--steps", 200, "--only", "simulation", "--no-logs")
    assert "readme.txt is ignored" in (bundle / "notes/notes.json").read_text()

    learned = LearnedGame(bundle)
    learned.reset(seed=0)
    (before,) = learned.scene().entities
    for _ in range(4):
        learned.step({before.id: Controls(move=(1, 0))})
    assert learned.scene().entities[0].x - before.x == pytest.approx(8, abs=0.1)

    walkers = Walkers(30, seed=1)
    write_view((others := walkers.write(tmp_path / "others")) / "view.mp4", delayed(walkers.frames(), 2))
    write_spec(others, walkers.spec | {"video_lag": 2})
    assert agora("eval", "--bundle", bundle, "--captures", others, "--only", "renderer")["renderer"]["psnr"] > 0
    (others / "spec.json").unlink()
    with pytest.raises(AgoraError, match="copy that of the game's other runs"):
        agora("eval", "--bundle", bundle, "--captures", others)


@pytest.mark.accept
def test_frames_are_learned_from_files(tmp_path):
    for folder, seeds in (("files", range(1, 5)), ("held-out", range(5, 8))):
        for seed in seeds:
            (snowfight(tmp_path / folder / f"run-{seed}", seed, 300) / "spec.json").unlink()
        write_spec(tmp_path / folder, documented_spec())
    agora("train", tmp_path / "files", "--out", tmp_path / "bundle", "--steps", 600, "--only", "renderer")
    scores = agora("eval", "--bundle", tmp_path / "bundle", "--captures", tmp_path / "held-out", "--only", "renderer")
    assert scores["renderer"]["psnr"] > scores["renderer"]["psnr_mean_frame"] + 6
