import shutil

import pytest

from agora_ray.training.trainer import Trainer
from tests.bundles import TINY
from tests.formats.released import format_1
from tests.quarry import Quarry
from tests.worlds import recorded


@pytest.fixture(scope="session")
def originals(tmp_path_factory):
    folder, released = tmp_path_factory.mktemp("originals"), format_1(tmp_path_factory.mktemp("released"))
    for name in ("files", "snapshot.zip", "recording.zip"):
        shutil.move(released / name, folder)
    captures = recorded(folder / "captures", Quarry(), 1)
    trainer = Trainer(captures.path, folder / "bundle", sizes=TINY)
    trainer.train(2, (), lambda note: None, in_steps=True)
    assert trainer.progress.updates == {"simulation": 1, "pest": 1, "stamps": 1, "codec": 1, "joint": 2}
    return folder


@pytest.fixture(autouse=True)
def working_folder(originals, tmp_path, monkeypatch):
    """Each test runs in a folder with small `captures`, `files` and a `bundle` that trains in an instant."""
    monkeypatch.chdir(shutil.copytree(originals, tmp_path, dirs_exist_ok=True))
