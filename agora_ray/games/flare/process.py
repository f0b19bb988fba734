"""Runs Flare on one map, without a display, and talks to the library in it. library/recorder.cpp has the commands."""

import json
import os
import subprocess
import tempfile
import weakref
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import numpy as np

from agora_ray.errors import AgoraError
from agora_ray.games.flare import mod
from agora_ray.games.flare.build import BINARY

FRAME = 640, 480


class FlareProcess:
    """It loads in the background, until the first `ask`."""

    def __init__(self, library: Path, campaign_map: str) -> None:
        home = tempfile.TemporaryDirectory(prefix="agora-flare-")
        mod.write_home(folder := Path(home.name), campaign_map)
        (their_in, our_out), (our_in, their_out), self._log = os.pipe(), os.pipe(), folder / "output.txt"
        environment = {
            "HOME": folder,
            "XDG_CONFIG_HOME": folder / "config",
            "XDG_DATA_HOME": folder / "data",
            "SDL_VIDEODRIVER": "dummy",
            "SDL_AUDIODRIVER": "dummy",
            "LD_PRELOAD": library.name,  # A path there could not have a space in it.
            "LD_LIBRARY_PATH": library.parent,
            "AGORA_FLARE_MAP": mod.MAP,
            "AGORA_FLARE_IN": their_in,
            "AGORA_FLARE_OUT": their_out,
        }
        options = "--renderer=sdl", "--no-audio", f"--mods=fantasycore,empyrean_campaign,{mod.NAME}", "--load-slot=1"
        with self._log.open("w") as log:
            process = subprocess.Popen(
                [BINARY, *options],
                env={name: str(value) for name, value in environment.items()},
                cwd=folder,
                pass_fds=(their_in, their_out),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        os.close(their_in)
        os.close(their_out)
        self._commands, self._answers = os.fdopen(our_out, "wb", 0), os.fdopen(our_in, "rb")
        weakref.finalize(self, _stop, process, (self._commands, self._answers), home)

    @cached_property
    def map(self) -> dict[str, Any]:
        return self.ask("map")

    def ask(self, *words: object) -> dict[str, Any]:
        try:
            self._commands.write(f"{' '.join(map(str, words))}\n".encode())
            return json.loads(self._answers.readline())
        except (BrokenPipeError, json.JSONDecodeError):
            said = self._log.read_text(errors="replace").strip().rpartition("\n")[2]
            raise AgoraError(f"Flare has stopped, and last said {said!r}") from None

    def frame(self, hero: int) -> np.ndarray:
        self.ask("draw", hero)
        pixels = np.frombuffer(self._answers.read(4 * FRAME[0] * FRAME[1]), np.uint8)
        return pixels.reshape(FRAME[1], FRAME[0], 4)[..., 2::-1]


def _stop(
    process: subprocess.Popen[bytes], pipes: tuple[IO[bytes], ...], home: tempfile.TemporaryDirectory[str]
) -> None:
    for pipe in pipes:
        pipe.close()
    process.kill()  # An episode's fork ends by itself, once its pipe has closed.
    process.wait()
    home.cleanup()
