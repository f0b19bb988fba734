"""A kill leaves whole files, and damage does not load."""

import io
import os
import shutil
import stat
import zipfile
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from agora_ray import AgoraError, Snapshot
from agora_ray.bundle import SHIPPED, Part, load_bundle, save_bundle
from agora_ray.bundle.archive import pack_bundle, unpack_bundle
from agora_ray.checksums import CHECKSUM
from tests.data.importer.engines import agora
from tests.disks import contents, kills, zero_second_half

TRAIN_IMAGES = "train", "captures", "--only", "codec", "--only", "renderer", "--no-logs", "--steps", 5, "--out"
TRAIN_PEST = "train", "captures", "--only", "pest", "--no-logs", "--steps", 1, "--from", "bundle", "--out"


def save_halved(bundle, path):
    def halved(tensor):
        return tensor / 2 if tensor.dtype == np.float16 else tensor

    parts = {
        name: Part(part.config, {key: halved(tensor) for key, tensor in part.tensors.items()})
        for name, part in bundle.parts.items()
    }
    save_bundle(path, bundle.tier, bundle.game, bundle.spec, bundle.levels, parts)


def test_a_kill_at_any_instant_leaves_the_old_bundle_or_the_new_and_the_run_resumes():
    Path("bundle/notes.txt").write_text("mine")
    old = load_bundle("bundle").id
    with kills(Path("bundle")) as folders:
        new = agora(*TRAIN_IMAGES, "bundle")["id"]
    copies = [shutil.copytree(folder, f"{folder}-copy") for folder in folders]
    assert {load_bundle(folder).id for folder in folders} == {old, new}
    for folder in copies:
        assert agora(*TRAIN_IMAGES, folder)["id"] == new
        assert contents(Path(folder)).keys() == contents(Path("bundle")).keys()


def test_a_killed_save_loads_from_a_folder_that_cannot_be_written(monkeypatch):
    old = load_bundle("bundle")
    with kills(Path("bundle")) as folders:
        save_halved(old, Path("bundle"))

    def read_only(*_):
        raise PermissionError

    monkeypatch.setattr(os, "replace", read_only)
    loaded = {
        each for folder in map(load_bundle, folders) for each in (folder.id, unpack_bundle(pack_bundle(folder)).id)
    }
    assert loaded == {old.id, load_bundle("bundle").id}


@pytest.mark.parametrize(
    "command",
    [pytest.param(TRAIN_PEST, marks=pytest.mark.accept), ("record", "files", "--out")],
    ids=["train", "record"],
)
def test_a_command_that_was_killed_as_it_began_runs_again(command):
    with kills(Path("out")) as folders:
        agora(*command, "out")
    for folder in folders:
        agora(*command, folder)
        names = [name for name in contents(Path("out")) if "checkpoint" not in name and "episodes" not in name]
        assert [(folder / name).read_bytes() for name in names] == [Path("out", name).read_bytes() for name in names]


@pytest.mark.parametrize("read", [lambda old: load_bundle("bundle"), lambda old: unpack_bundle(pack_bundle(old))])
def test_a_reader_gets_one_bundle_while_another_is_saved(read):
    old, plain_open = load_bundle("bundle"), io.open

    def open_after_a_save(path, *arguments, **options):
        if str(path).endswith("bundle/codec.safetensors"):
            patch.undo()
            save_halved(old, old.path)
        return plain_open(path, *arguments, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(io, "open", open_after_a_save)
        patch.setattr("builtins.open", open_after_a_save)
        assert read(old).id == load_bundle(old.path).id != old.id


def test_a_stranger_s_bundle_cannot_make_loading_move_the_user_s_files():
    before = contents(Path("captures"))
    Path("captures/levels.safetensors").unlink()
    Path("bundle/save.pending").symlink_to(Path("captures").absolute())
    load_bundle("bundle")
    assert contents(Path("captures")).keys() == before.keys() - {"levels.safetensors"}


@pytest.mark.parametrize("name", ["simulation", "pest", "codec", "renderer", "levels"])
def test_a_part_whose_second_half_is_zeros_is_refused(name):
    bundle = load_bundle(shutil.copytree("bundle", "out"))
    zero_second_half(Path(f"out/{name}.safetensors"))
    with pytest.raises(AgoraError, match=f"{name}.safetensors is damaged"):
        load_bundle("out")
    with pytest.raises(AgoraError, match=f"{name}.safetensors is damaged"):
        unpack_bundle(pack_bundle(bundle))


def test_every_file_of_the_shipped_bundle_has_a_checksum():
    paths = list(SHIPPED.glob("*.safetensors"))
    assert len(paths) == 6
    for path in paths:
        with safe_open(path, "np") as file:
            assert CHECKSUM in file.metadata()


def test_a_damaged_checkpoint_and_damaged_captures_are_refused():
    agora(*TRAIN_PEST, "out")
    zero_second_half(Path("out/checkpoint.safetensors"))
    with pytest.raises(AgoraError, match=r"cannot resume .* damaged"):
        agora(*TRAIN_PEST, "out")
    agora("record", "files", "--out", "imported")
    for path in (*Path("imported/episodes").iterdir(), Path("captures/levels.safetensors")):
        zero_second_half(path)
        with pytest.raises(AgoraError, match=f"{path.name} is damaged"):
            agora("train", path.parts[0], "--out", "other", "--steps", 1)


def test_a_part_from_another_bundle_or_from_plain_safetensors_loads():
    save_halved(load_bundle("bundle"), Path("halved"))
    agora(*TRAIN_PEST, "out")
    shutil.copy("halved/codec.safetensors", "out")
    zeros = {key: np.zeros_like(tensor) for key, tensor in load_file("out/pest.safetensors").items()}
    save_file(zeros, "out/pest.safetensors", {"format": "pt"})
    parts = load_bundle("out").parts
    assert not any(tensor.any() for tensor in parts["pest"].tensors.values())
    assert all(
        (parts["codec"].tensors[key] == each).all() for key, each in load_file("halved/codec.safetensors").items()
    )


def test_a_checksum_changes_no_id():
    old = load_bundle("bundle")
    for path in Path("bundle").glob("*.safetensors"):
        save_file(load_file(path), path)
    assert load_bundle("bundle").id == old.id


def test_an_archive_that_lacks_a_part_names_it():
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.write("bundle/bundle.json", "bundle.json")
    with pytest.raises(AgoraError, match=r"\.safetensors"):
        unpack_bundle(packed.getvalue())


@pytest.mark.parametrize(
    "save",
    [lambda: Snapshot.load("snapshot.zip").save("out"), lambda: agora(*TRAIN_PEST, "out")],
    ids=["a file", "a bundle"],
)
def test_data_reaches_the_disk_before_its_name_does(save, monkeypatch):
    """A stand-in for a power cut: it watches the order of the calls."""
    calls, fsync, rename = [], os.fsync, os.replace

    def watched_fsync(descriptor):
        calls.append(os.fstat(descriptor))
        fsync(descriptor)

    def watched_rename(source, target):
        synced = {each.st_ino for each in calls if each}
        assert {path.stat().st_ino for path in (Path(source), *Path(source).glob("*"))} <= synced
        calls.append(None)
        rename(source, target)

    monkeypatch.setattr(os, "fsync", watched_fsync)
    monkeypatch.setattr(os, "replace", watched_rename)
    save()
    assert None in calls
    assert stat.S_ISDIR(calls[-1].st_mode)
