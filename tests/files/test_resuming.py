"""What `agora train` resumes or starts from."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from agora_ray import AgoraError
from agora_ray.bundle import load_bundle
from agora_ray.checksums import checksum
from agora_ray.games import load_game
from agora_ray.training.trainer import Trainer
from agora_ray.world.view import Viewport
from tests.bundles import TINY
from tests.data.importer.engines import agora
from tests.disks import contents
from tests.quarry import Quarry
from tests.worlds import recorded as record

PRETRAINING = "codec"  # The one stage that never runs twice.


def train(out, steps, *only, start=None):
    """Gives the stages that ran."""
    trainer, notes = Trainer(Path("captures"), Path(out), start=start and Path(start), sizes=TINY), []
    trainer.train(steps, only, notes.append, in_steps=True)
    return {note.split(":")[0] for note in notes if "100%" in note}


def strip_metadata(folder):
    """As version 0.1.0 saved its parts, and as a user's own tools do."""
    for path in Path(folder).glob("*.safetensors"):
        if path.stem != "checkpoint":
            save_file(load_file(path), path)


def forget_origin(folder):
    """As version 0.1.0 saved its manifest."""
    manifest = json.loads((path := Path(folder, "bundle.json")).read_text())
    path.write_text(json.dumps({key: manifest[key] for key in manifest.keys() - {"from"}}))


def swap(path, dtype=np.float32):
    tensors = {key: (tensor / 2).astype(dtype) for key, tensor in load_file(path).items()}
    save_file(tensors, path)
    return Path(path).read_bytes()


@pytest.mark.parametrize(
    ("start", "recorded"),
    [("first", True), (None, True), ("first", False), (None, False)],
    ids=["from", "checkpoint deleted", "from bare parts", "bare parts alone"],
)
def test_stages_that_never_ran_are_still_to_run(start, recorded):
    assert train("first", 2, "simulation") == {"simulation"}
    Path("first/checkpoint.safetensors").unlink()
    if not recorded:
        strip_metadata("first")
    assert PRETRAINING in train("second" if start else "first", 2, "codec", start=start)


@pytest.mark.parametrize("recorded", [True, False])
@pytest.mark.parametrize(("part", "stage"), [("codec", "codec"), ("renderer", "stamps")])
def test_only_the_stages_that_ran_count_as_done(recorded, part, stage):
    assert train("first", 2, part) == {stage}
    if not recorded:
        strip_metadata("first")
    finished = Trainer(Path("captures"), Path("second"), start=Path("first")).progress.finished
    assert finished == {stage}


def test_pretraining_does_not_run_again_from_a_bundle_that_has_had_it():
    assert train("out", 2, "codec", "renderer", start="bundle") == {"stamps", "joint"}
    with pytest.raises(AgoraError, match="go on together"):
        train("other", 2, "codec", start="out")


def test_captures_of_another_size_need_a_new_bundle():
    record(Path("wider"), Quarry(Viewport((192, 128))), 1)
    for options in (("--out", "bundle"), ("--from", "bundle", "--out", "out")):
        with pytest.raises(AgoraError, match="frames of another size"):
            agora("train", "wider", *options, "--steps", 1)


def test_a_checkpoint_does_not_finish_a_stage_that_never_ran():
    train("out", 2, "simulation")
    strip_metadata("out")
    with safe_open(path := "out/checkpoint.safetensors", "np") as file:
        metadata = {key: file.metadata()[key] for key in ("format", "spec", "progress")}
    progress = json.loads(metadata["progress"]) | {"finished": ["simulation", "pest", "stamps", "joint", PRETRAINING]}
    save_file(load_file(path), path, metadata | {"progress": json.dumps(progress)})
    assert PRETRAINING in train("out", 1, "codec")


@pytest.mark.parametrize("start", [None, "bundle"])
def test_from_is_refused_where_another_run_is(start):
    train("out", 1, "pest", start=start)
    swap(shutil.copytree("bundle", Path("other")) / "simulation.safetensors")
    before = contents(Path("out"))
    with pytest.raises(AgoraError, match="leave out --from"):
        agora("train", "captures", "--from", "other", "--out", "out", "--steps", 2, "--only", "pest")
    assert contents(Path("out")) == before


def test_from_is_refused_where_a_released_run_from_scratch_is():
    train("other", 1, "pest")
    forget_origin("bundle")
    with pytest.raises(AgoraError, match="leave out --from"):
        train("bundle", 2, "pest", start="other")


@pytest.mark.parametrize("history", ["new", "copied", "checkpoint deleted", "released"])
def test_the_same_from_resumes(history):
    if history == "copied":
        shutil.copytree("bundle", "out", ignore=shutil.ignore_patterns("checkpoint.*"))
    train("out", 1, "pest", start="bundle")
    if history == "checkpoint deleted":
        Path("out/checkpoint.safetensors").unlink()
    if history == "released":
        forget_origin("out")
    assert train("out", 2, "pest", start="bundle") == {"pest"}
    assert train("out", 2, "pest", start="bundle") == set()


@pytest.mark.parametrize("part", ["simulation", "codec"])
def test_a_swapped_part_stays_while_others_train(part):
    swapped = swap(path := Path(f"bundle/{part}.safetensors"))
    for steps in (2, 3):
        assert train("bundle", steps, "pest") == {"pest"}
        assert path.read_bytes() == swapped


def test_swapped_sprites_and_levels_stay():
    train("bundle", 2, "pest")
    renderer, levels = (load_file(f"bundle/{name}.safetensors") for name in ("renderer", "levels"))
    atlas = renderer["sprites.atlas"][:, [2, 1, 0, 3]].copy()
    save_file(renderer | {"sprites.atlas": atlas}, "bundle/renderer.safetensors")
    save_file({key: column[:2] for key, column in levels.items()}, "bundle/levels.safetensors")
    train("bundle", 1, "pest")
    assert len(load_bundle("bundle").levels) == 2
    assert train("bundle", 5, "codec", "renderer") == {"joint"}
    assert not np.array_equal(atlas, renderer["sprites.atlas"])
    assert np.array_equal(load_file("bundle/renderer.safetensors")["sprites.atlas"], atlas)


def test_new_captures_bring_their_levels():
    train("bundle", 2, "pest")
    levels = load_file(path := "captures/levels.safetensors")
    save_file({key: column[:3] for key, column in levels.items()}, path)
    train("bundle", 2, "pest")
    assert len(load_bundle("bundle").levels) == 3


def test_a_swapped_part_is_trained_on_and_its_original_kept():
    old = load_file(path := "bundle/pest.safetensors")
    swapped = swap(path)
    assert train("bundle", 2, "pest") == {"pest"}
    for key, tensor in load_file(path).items():
        assert np.abs(tensor - old[key] / 2).max() < 0.02
    assert list(contents(Path("bundle/originals")).values()) == [swapped]


def test_a_run_of_our_own_parts_keeps_no_originals_and_its_checkpoint_gives_them_back():
    shutil.copytree("bundle", "out")
    train("out", 7)
    before = load_bundle("out").id
    assert not Path("out/originals").exists()
    Path("out/codec.safetensors").write_bytes(b"")
    with pytest.raises(AgoraError, match=r"delete bundle\.json and any damaged file"):
        train("out", 7)
    for name in ("bundle.json", "codec.safetensors"):
        Path("out", name).unlink()
    assert train("out", 7) == set()
    assert load_bundle("out").id == before


def test_captures_that_share_the_bundles_folder_keep_their_levels():
    train("bundle", 2, "pest")
    shutil.copy("captures/captures.json", "bundle")
    before = Path("bundle/levels.safetensors").read_bytes()
    levels = load_file(path := "captures/levels.safetensors")
    save_file({key: column[:3] for key, column in levels.items()}, path)
    train("bundle", 2, "pest")
    assert Path("bundle/levels.safetensors").read_bytes() == before


@pytest.mark.accept
def test_a_bundle_moves_to_a_larger_map_with_its_weights():
    captures = record(Path("large"), load_game("cinderkeep-large"), 1)
    shipped = load_bundle()
    moved = Trainer(captures.path, Path("moved"), start=shipped.path).train(1, ["monster"], print, in_steps=True)
    assert moved.spec.map_size == len(moved.levels[0].tiles) == 44
    for name in ("simulation", "codec", "renderer"):
        assert checksum(moved.parts[name].tensors, {}) == checksum(shipped.parts[name].tensors, {})
