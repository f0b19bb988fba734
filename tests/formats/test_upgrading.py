"""Training a game with rule tables from the captures, bundles and checkpoints of format 1."""

import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from agora_ray.bundle import load_bundle
from agora_ray.data.captures.folder import create_captures, open_captures
from agora_ray.errors import AgoraError
from agora_ray.inference.networks import load_network, weights_of
from agora_ray.models.simulation import Simulation, SimulationConfig
from agora_ray.models.tiers import TIERS
from agora_ray.training.checkpoint import read_checkpoint
from agora_ray.training.trainer import Trainer
from agora_ray.world.view import Viewport, camera_for
from tests.bundles import TINY
from tests.disks import contents, full_disk, kills
from tests.formats.released import format_1, with_rule_tables

KEPT = "simulation", "monster"
ANEW = "its codec and renderer start anew"
MONSTER_STEPS = 25  # That the released checkpoint has had.


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    return with_rule_tables(format_1(tmp_path_factory.mktemp("released")))


@pytest.fixture(scope="module")
def old(released):
    return load_bundle(released / "bundle")


@pytest.fixture
def out(old, tmp_path):
    return Path(shutil.copytree(old.path, tmp_path / "out"))


@pytest.fixture(scope="module")
def train(released, old):
    simulation, policy = (load_network(old, name, "cpu").config for name in KEPT)

    def train(out, steps=MONSTER_STEPS, only=("monster",), start=None):
        """Gives the bundle, the progress and the notes."""
        sizes, notes = replace(TINY, simulation=simulation, policy=policy), []
        trainer = Trainer(released / "captures", out, start=start, sizes=sizes)
        return trainer.train(steps, only, notes.append, in_steps=True), trainer.progress, "\n".join(notes)

    return train


def moved(old, new, name):
    return max(np.abs(new.parts[name].tensors[key] - each).max() for key, each in old.parts[name].tensors.items())


def test_clips_are_read_as_views_of_their_windows(released):
    captures = open_captures(released / "captures")
    clip = captures.read(path := captures.filmed[0]).clips[0]
    assert (captures.viewport.size, clip.frames().shape) == ((296, 216), (6, 216, 296, 3))
    with np.load(path) as arrays:
        corner = camera_for(captures.spec, captures.viewport).origin(captures.read(path).states, clip.row(5), clip.seat)
        (x, y), window = corner - arrays["origins/0"][2], arrays["frames/0"][:, 2, 1]
    assert np.array_equal(clip.frame(5), window[y : y + 216, x : x + 296])


@pytest.mark.parametrize("size", [(296, 216), (640, 480)])
def test_captures_cannot_be_added_to(released, old, size):
    before = contents(released / "captures")
    with pytest.raises(AgoraError, match="format 1, which train but cannot be added to"):
        create_captures(released / "captures", "game", SimpleNamespace(spec=old.spec, viewport=Viewport(size)))
    assert contents(released / "captures") == before


def test_from_keeps_the_simulation_and_policies_and_trains_new_pictures(train, old, tmp_path):
    before = contents(old.path)
    new, progress, notes = train(tmp_path, 2, ("codec", "renderer"), old.path)
    assert ANEW in notes
    assert (new.format, new.viewport.size) == (2, (296, 216))
    assert [moved(old, new, name) for name in KEPT] == [0, 0]
    assert (+progress.updates).keys() == {"stamps", "codec", "joint"}
    assert new.parts["renderer"].tensors["sprites.atlas"].any()
    assert contents(old.path) == before
    again, _, notes = train(tmp_path, 2, ("codec", "renderer"), old.path)
    assert (again.id, notes) == (new.id, "")


@pytest.mark.parametrize("missing", [None, "checkpoint.safetensors", "bundle.json"])
def test_the_old_files_move_to_originals_and_the_kept_stages_go_on(train, old, out, missing):
    had = read_checkpoint(out / "checkpoint.safetensors", old.spec).progress
    if missing:
        (out / missing).unlink()
    before = contents(out)
    if missing == "bundle.json":
        del before["levels.safetensors"]  # They are the captures' own, so they need no copy.
    steps = 3 if missing == "checkpoint.safetensors" else MONSTER_STEPS + 3
    new, progress, notes = train(out, steps)
    (kept,) = (out / "originals").iterdir()
    assert ANEW in notes
    assert str(kept) in notes
    assert contents(kept) == before
    assert missing == "bundle.json" or load_bundle(kept).id == old.id
    assert (new.format, moved(old, new, "simulation")) == (2, 0)
    assert 0 < moved(old, new, "monster") < 0.2
    inherited = {} if missing == "checkpoint.safetensors" else {"simulation": had.updates["simulation"]}
    assert (+progress.updates, progress.finished) == (inherited | {"monster": steps}, set(KEPT))


def test_a_checkpoint_alone_gives_back_a_simulation_of_the_released_size(released, old, out):
    (out / "bundle.json").unlink()
    config = SimulationConfig(width=96, layers=2, heads=2, mlp_width=192, head_width=64)
    weights, path = weights_of(Simulation(config, old.spec)), out / "checkpoint.safetensors"
    with safe_open(path, "np") as file:
        metadata = {key: file.metadata()[key] for key in ("format", "spec", "progress")}
    tensors = {key: each for key, each in load_file(path).items() if ".simulation." not in key}
    tensors |= {f"{kind}.simulation.{key}": each for kind in ("live", "average") for key, each in weights.items()}
    save_file(tensors, path, metadata)
    sizes = replace(TINY, simulation=TIERS["cpu"].simulation, policy=load_network(old, "monster", "cpu").config)
    resumed = Trainer(released / "captures", out, sizes=sizes).average["simulation"]
    assert resumed.config == config
    np.testing.assert_equal(weights_of(resumed), weights)


@pytest.mark.parametrize("missing", [None, pytest.param("bundle.json", marks=pytest.mark.accept)])
def test_a_kill_at_any_instant_loses_nothing_and_the_same_command_goes_on(train, old, out, missing):
    if missing:
        (out / missing).unlink()
    with kills(out) as folders:
        new, progress, _ = train(out)
    assert len(folders) > 10
    for folder in folders:
        assert missing or load_bundle(shutil.copytree(folder, f"{folder}-copy")).id in (old.id, new.id)
        again, its_progress, _ = train(folder)
        assert (again.id, its_progress) == (new.id, progress)
        assert contents(folder / "originals") == contents(out / "originals")


def test_a_full_disk_leaves_the_old_run_in_place(train, out):
    before = contents(out)
    with full_disk(500_000), pytest.raises(AgoraError, match="Make room"):
        train(out)
    assert contents(out) == before


def test_earlier_originals_with_the_same_id_are_not_replaced(train, old, out):
    earlier = shutil.copytree(old.path, out / "originals" / old.id)
    (earlier / "checkpoint.safetensors").write_text("of a longer run")
    train(out)
    assert (earlier / "checkpoint.safetensors").read_text() == "of a longer run"
    assert contents(out / f"originals/{old.id}-2") == contents(old.path)


def test_levels_that_the_user_swapped_in_stay(train, out):
    levels = load_file(path := out / "levels.safetensors")
    save_file({key: column[:2] for key, column in levels.items()}, path)
    assert len(train(out)[0].levels) == 2


@pytest.mark.parametrize("older", ["checkpoint", "bundle"])
def test_new_pictures_are_kept_when_only_the_checkpoint_or_the_bundle_is_old(train, old, out, older):
    new, *_ = train(out, 2, ["codec"])
    for path in old.path.iterdir():
        if (path.stem == "checkpoint") == (older == "checkpoint"):
            shutil.copy(path, out)
    again, progress, notes = train(out)
    assert ANEW not in notes
    assert (again.format, moved(new, again, "codec")) == (2, 0)
    assert "codec" in progress.finished
