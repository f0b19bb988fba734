"""Builds the library that is preloaded into Flare, once, into the user's cache."""

import hashlib
import os
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

from agora_ray.errors import AgoraError

BINARY, MODS = Path("/usr/games/flare"), Path("/usr/share/games/flare/mods")
# The library reads Flare's objects by the layout in its headers, so it fits one build.
_BUILD_ID = bytes.fromhex("99d15428a12f84f2a4b58b3a8d805a6cfb0f0842")
_SOURCE, _SOURCE_SHA256 = (
    "flare-engine_1.14.orig.tar.gz",
    "2c1bafeaa5ac26c10449bfcb7151b06e8a22547aa7364d2a39bbcb135aa50a09",
)
_SDL_PACKAGES = "libsdl2-dev", "libsdl2-image-dev", "libsdl2-mixer-dev", "libsdl2-ttf-dev"
_CODE = Path(__file__).with_name("library") / "recorder.cpp"
NEEDS = (
    "Flare is recorded from Debian 12's build of 1.14 for amd64: "
    "sudo apt-get update && sudo apt-get install flare-engine flare-game g++. "
    f"The first run also downloads the source of flare-engine and {', '.join(_SDL_PACKAGES)} from your Debian mirror, "
    "for their headers, and installs none of them"
)


def built_library() -> Path:
    if not (BINARY.is_file() and (MODS / "empyrean_campaign").is_dir()):
        raise AgoraError(f"Flare is not installed. {NEEDS}")
    if _BUILD_ID not in BINARY.read_bytes():
        raise AgoraError(f"{BINARY} is another build of Flare. {NEEDS}")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "agora-ray" / "flare"
    library = cache / f"recorder-{hashlib.sha256(_CODE.read_bytes()).hexdigest()[:16]}.so"
    if not library.is_file():
        if not shutil.which("g++"):
            raise AgoraError(f"there is no g++. {NEEDS}")
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as folder:
            _build(Path(folder)).replace(library)
    return library


def _build(folder: Path) -> Path:
    def run(*command: str | Path) -> str:
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if done.returncode:
            raise AgoraError(
                f"cannot build Flare's recorder: {command[0]} said {done.stderr.strip()[-600:]!r}. {NEEDS}"
            )
        return done.stdout

    # The source lies beside the package, so this needs no deb-src line.
    pool = run("apt-get", "download", "--print-uris", "flare-engine").split("'")[1].rpartition("/")[0]
    run("/usr/lib/apt/apt-helper", "download-file", f"{pool}/{_SOURCE}", folder / _SOURCE, f"SHA256:{_SOURCE_SHA256}")
    with tarfile.open(folder / _SOURCE) as source:
        for member in source:
            if member.name.endswith(".h") and Path(member.name).parent.name == "src":
                (folder / Path(member.name).name).write_bytes(source.extractfile(member).read())  # type: ignore[union-attr]
    run("apt-get", "download", *_SDL_PACKAGES)
    for package in folder.glob("*.deb"):
        run("dpkg-deb", "--extract", package, folder)
    includes = (f"-I{each}" for each in (".", "usr/include", "usr/include/SDL2", "usr/include/x86_64-linux-gnu"))
    run("g++", "-std=c++14", "-O1", "-shared", "-fPIC", "-fno-access-control", *includes, _CODE, "-o", "recorder.so")
    return folder / "recorder.so"
