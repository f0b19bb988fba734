"""What `make installs` left in runs/installs serves video, away from the checkout."""

import asyncio
import subprocess
from pathlib import Path

import pytest

from agora_ray.bench.client import Player
from tests.servers import PATIENT, serving

pytestmark = pytest.mark.accept

INSTALLS = Path(__file__).parents[2] / "runs/installs"


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_package_serves(source, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    agora = INSTALLS / source / "bin/agora"
    assert f"path: {INSTALLS / source}/lib/" in subprocess.check_output([agora, "bundle"], text=True)

    async def watch(url):
        async with Player(url, timeout=60) as player:
            await player.until(lambda: player.frames >= 30, "30 frames")

    with serving(tmp_path, PATIENT, [agora, "serve"]) as server:
        server.wait_until_serving()
        assert [server.http.get(path).status_code for path in ("/", "/static/main.js", "/healthz")] == [200] * 3
        asyncio.run(watch(server.url))
        assert (server.interrupt(), server.family()) == (0, [])
