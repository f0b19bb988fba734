"""Maps as Tiled saves and exports them."""

import base64
import json
import zlib

import numpy as np
import pytest

from agora_ray.data.importer.faults import Faults
from agora_ray.data.importer.layout import find_map
from agora_ray.data.importer.maps import read_layers
from agora_ray.errors import AgoraError
from tests.data.importer.engines import Walkers, agora, faults, imported, notes, write_spec, write_tables

GROUND = np.arange(300).reshape(15, 20)
PROPS = np.where(GROUND % 7, -1, 299)
FLIPPED = 5 - 2**31  # Horizontally, as the CSV export writes it.


def with_tiles(run, names=range(300)):
    write_spec(Walkers(7).write(run), Walkers(7).spec | {"tile": 8, "tiles": [{"name": f"t{n}"} for n in names]})
    return run


def as_csv(run):
    write_tables(run, {"tiles": GROUND, "tiles_props": PROPS})


def as_exported(run):
    write_tables(run, {"map_Ground": GROUND, "map_Props": PROPS})


def as_tmx(run):
    ground = ",\n".join(",".join(map(str, row)) for row in GROUND + 1)
    props = base64.b64encode(zlib.compress((PROPS + 1).astype("<u4").tobytes())).decode()
    (run / "map.tmx").write_text(
        f'<map><layer name="ground" width="20" height="15"><data encoding="csv">\n{ground}\n</data></layer><group>'
        f'<layer name="props" width="20" height="15"><data encoding="base64" compression="zlib">\n {props}\n</data>'
        "</layer></group></map>"
    )


def as_tmj(run):
    layers = [
        {"type": "tilelayer", "name": name, "width": 20, "height": 15, "data": (grid + 1).ravel().tolist()}
        for name, grid in (("ground", GROUND), ("props", PROPS))
    ]
    (run / "tiles.tmj").write_text(json.dumps({"layers": [layers[0], {"type": "group", "layers": layers[1:]}]}))


@pytest.mark.parametrize("write", [as_csv, as_exported, as_tmx, as_tmj])
def test_layers_of_numbers_are_read_with_their_changes(tmp_path, write):
    write(with_tiles(tmp_path))
    changes = [("tick", "layer", "x", "y", "tile"), (3, "Props", 0, 0, -1), (4, 0, 2, 1, 250)]
    write_tables(tmp_path, {"tile_changes": changes})
    assert notes(tmp_path) == []
    trajectory = imported(tmp_path)[1][0].trajectory
    assert np.array_equal(trajectory.tiles, [GROUND, np.where(PROPS < 0, 300, PROPS)])
    assert trajectory.tile_changes.tolist() == [[3, 1, 0, 0, 300], [4, 0, 1, 2, 250]]


def test_a_flipped_tile_is_its_own_where_the_spec_has_it_and_is_named_where_not(tmp_path):
    write_tables(with_tiles(tmp_path), {"tiles": [[5, FLIPPED], [FLIPPED % 2**32, 40]]})
    assert "flip bits are ignored" in notes(tmp_path)[0]
    assert imported(tmp_path)[1][0].trajectory.tiles.tolist() == [[[5, 5], [5, 40]]]

    (tmp_path / "spec.json").unlink()
    (tmp_path / "captures").rename(tmp_path / "earlier")
    agora("captures", "init", tmp_path)
    spec, (episode,) = imported(tmp_path)
    assert [spec.tiles[tile].name for tile in episode.trajectory.tiles.ravel()] == ["5", "5:h", "5:h", "40"]


@pytest.mark.parametrize(
    ("tables", "cause"),
    [
        ({"tiles": GROUND + 1}, "their places from 0 to 299"),
        ({"tiles": GROUND, "tiles_props": PROPS[1:]}, "it is 20x14 tiles"),
        ({"tiles": GROUND, "tiles_props": PROPS, "tile_changes": [("tick", "x", "y", "tile")]}, "column 'layer'"),
    ],
)
def test_a_map_that_cannot_be_read_has_one_fault(tmp_path, tables, cause):
    write_tables(with_tiles(tmp_path), tables)
    ((*_, message),) = faults(tmp_path)
    assert cause in message


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("map.tmx", "<map>", "not a map as Tiled saves one"),
        ("map.tmj", "[1]", "not a map as Tiled saves one"),
        ("map.tmx", '<map><layer><data encoding="csv"><chunk/></data></layer></map>', "turn Infinite off"),
    ],
)
def test_a_file_of_tiled_s_that_cannot_be_read_is_refused_with_the_cause(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    ((path, layer),) = find_map(tmp_path).items()
    with pytest.raises(AgoraError, match=cause):
        read_layers(path, layer, Faults())


def test_a_new_map_starts_a_new_episode(tmp_path):
    changes = [("tick", "x", "y", "tile"), (3, 0, 0, 9), (3, 1, 0, 9)]
    write_tables(with_tiles(tmp_path), {"tiles": [[1, 2], [3, 4]], "tile_changes": changes})
    assert f"on tick 3 of {tmp_path}: the map was replaced" in notes(tmp_path)[0]
    assert [each.trajectory.tiles[0, 0, 0] for each in imported(tmp_path)[1]] == [1, 9]
