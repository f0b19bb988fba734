import json
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from agora_ray.bundle import load_bundle
from agora_ray.bundle.folder import SHIPPED
from agora_ray.errors import AgoraError
from agora_ray.games.cinderkeep.game import VIEWPORT
from agora_ray.games.cinderkeep.spec import SPEC
from agora_ray.inference.renderers import renderer_of
from agora_ray.inference.simulator import Simulator
from tests.bundles import quarry_bundle


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return quarry_bundle(tmp_path_factory.mktemp("original"))


@pytest.fixture
def copy(original, tmp_path):
    return shutil.copytree(original.path, tmp_path / "my bundle")


def edit_manifest(folder, change):
    manifest = json.loads((folder / "bundle.json").read_text())
    change(manifest)
    (folder / "bundle.json").write_text(json.dumps(manifest))


def edit_config(folder, part, **changes):
    edit_manifest(folder, lambda manifest: manifest["parts"][part]["config"].update(changes))


def edit_tensors(path, change):
    save_file({key: change(tensor) for key, tensor in load_file(path).items()}, path)


def test_the_shipped_bundle_fits_the_game_and_40_megabytes():
    bundle = load_bundle()
    assert (bundle.format, bundle.spec, bundle.viewport) == (2, SPEC, VIEWPORT)
    assert set(bundle.parts) == {"simulation", "monster", "companion", "codec", "renderer"}
    assert sum(path.stat().st_size for path in SHIPPED.iterdir()) < 40e6


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_id_is_of_the_content_however_an_editor_saved_it(original, copy, encoding):
    manifest = copy / "bundle.json"
    manifest.write_text(manifest.read_text(), encoding, newline="\r\n")
    assert load_bundle(copy).id == original.id


def test_a_part_can_be_replaced_by_tensors_of_the_same_shapes(original, copy):
    edit_tensors(copy / "pest.safetensors", lambda tensor: tensor.astype(np.float32) / 2)
    assert load_bundle(copy).id != original.id
    assert set(Simulator(load_bundle(copy)).engine.policies) == {"pest"}


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda at: (at / "codec.safetensors").unlink(), "codec.safetensors"),
        (lambda at: (at / "codec.safetensors").write_bytes(b"version https://git-lfs"), "codec.safetensors is damaged"),
        (lambda at: shutil.copy(at / "pest.safetensors", at / "simulation.safetensors"), "where bundle.json lists"),
        (lambda at: shutil.copy(at / "pest.safetensors", at / "levels.safetensors"), "does not fit the spec"),
        (lambda at: edit_tensors(at / "pest.safetensors", lambda tensor: tensor * np.nan), "finite floats"),
        (lambda at: (at / "bundle.json").write_text("{"), "not valid JSON"),
        (lambda at: (at / "bundle.json").write_text("[" * 10**6), "not valid JSON"),
        (lambda at: (at / "bundle.json").unlink(), "bundle.json does not exist"),
        (lambda at: edit_manifest(at, lambda manifest: manifest.update(format=3)), "has format 3"),
        (lambda at: edit_manifest(at, lambda manifest: manifest["parts"].pop("codec")), "parts.codec"),
        (lambda at: edit_manifest(at, lambda manifest: manifest["spec"].pop("kinds")), "lacks the key 'kinds'"),
        (lambda at: edit_config(at, "renderer", viewport=None), "the renderer's viewport"),
        (lambda at: edit_config(at, "renderer", viewport={"size": [10**6, 9]}), "the renderer's viewport"),
    ],
)
def test_damage_is_named(copy, damage, message):
    damage(copy)
    with pytest.raises(AgoraError, match=message):
        load_bundle(copy)


@pytest.mark.parametrize("change", [{"width": 64}, {"width": 10**9}, {"heads": 0}, {"heads": 5}, {"layers": 10**9}])
def test_a_config_that_does_not_fit_its_weights_is_named(copy, change):
    edit_config(copy, "simulation", **change)
    with pytest.raises(AgoraError, match="its simulation does not fit its config"):
        Simulator(load_bundle(copy))


@pytest.mark.parametrize(
    ("part", "change"),
    [("codec", {"points": 3}), ("codec", {"backbone": 5}), ("renderer", {"transformer": {"width": 8}})],
)
def test_so_is_that_of_a_codec_or_a_renderer(copy, part, change):
    edit_config(copy, part, **change)
    with pytest.raises(AgoraError, match=f"its {part} does not fit its config"):
        renderer_of(load_bundle(copy))


@pytest.mark.parametrize("box", [(0, 0, 99, 99), (0, 0, 1, 1), (4, 4, 0, 0)])
def test_sprites_that_do_not_fit_their_boxes_are_named(copy, box):
    tensors = load_file(path := copy / "renderer.safetensors")
    tensors["sprites.boxes"][0] = box
    save_file(tensors, path)
    with pytest.raises(AgoraError, match="its renderer does not fit its config"):
        renderer_of(load_bundle(copy))
