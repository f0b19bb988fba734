"""Writes files atomically, so that a crash or a full disk leaves no partial file, and reads JSON manifests."""

import errno
import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from agora_ray.errors import AgoraError

MAX_MANIFEST = 4 << 20


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a path to write, which takes the place of `path` once it is whole and on the disk. Raises OSError."""
    if path.exists() and not path.is_file():  # Renaming would replace even a device, such as /dev/null.
        raise FileExistsError(errno.EEXIST, "It is not a regular file", str(path))
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.part")
    try:
        yield draft
        sync(draft)
        draft.replace(path)
        sync(path.parent)
    finally:
        draft.unlink(missing_ok=True)


def sync(path: Path) -> None:
    """Waits until a file's content, or a folder's list of names, would survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # Some network file systems cannot sync a folder.
            raise
    finally:
        os.close(descriptor)


def is_disk_full(error: Exception) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def write_errors(path: Path) -> Iterator[None]:
    """Turns a failure to write `path` into an error for the user."""
    try:
        yield
    except OSError as error:
        cure = "Make room" if is_disk_full(error) else "Check the path and its permissions"
        cause = error.strerror or error
        raise AgoraError(f"cannot write {path}: {cause}. {cure}, and try again: what was saved is kept") from error


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    """Like `replacing`, but gives an open file and raises AgoraError."""
    with write_errors(path), replacing(path) as draft, draft.open("wb") as file:
        yield file


def write_file(path: Path, data: bytes) -> None:
    with writing(path) as file:
        file.write(data)


def in_the_way(path: Path) -> AgoraError:
    """The error for a file that a command needs to write, and that was not written by that command."""
    return AgoraError(f"{path} is in the way, and this command did not write it: move it, or give another folder")


def pack_manifest(content: dict[str, Any]) -> bytes:
    return (json.dumps(content, indent=1) + "\n").encode()


def read_manifest(path: Path, *versions: int) -> dict[str, Any]:
    """A JSON object whose `format` is one of `versions`."""
    if not path.is_file():
        raise AgoraError(f"{path} does not exist")
    with path.open("rb") as file:
        return parse_manifest(path, file.read(MAX_MANIFEST + 1), *versions)


def parse_manifest(path: Path, data: bytes, *versions: int) -> dict[str, Any]:
    """`read_manifest` for what has been read already. `path` is for the messages."""
    if len(data) > MAX_MANIFEST:
        raise AgoraError(f"{path} is larger than {MAX_MANIFEST >> 20} MiB")
    try:
        content = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise AgoraError(f"{path} is not valid JSON ({error})") from error
    found = content.get("format") if isinstance(content, dict) else None
    if found not in versions:
        raise AgoraError(
            f"{path} has format {found!r}, and this version of agora-ray reads format {' or '.join(map(str, versions))}"
        )
    return content
