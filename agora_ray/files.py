"""Reading and writing users' files so that a crash leaves no half of one."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from agora_ray.errors import AgoraError

MAX_MANIFEST = 4 << 20


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a path to write, which takes the place of `path` once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_manifest(path: Path, content: dict[str, Any]) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(content, indent=1) + "\n")


def read_manifest(path: Path, version: int) -> dict[str, Any]:
    """A JSON object whose `format` is `version`."""
    if not path.is_file():
        raise AgoraError(f"{path} does not exist")
    if path.stat().st_size > MAX_MANIFEST:
        raise AgoraError(f"{path} is larger than {MAX_MANIFEST >> 20} MiB")
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise AgoraError(f"{path} is not valid JSON ({error})") from error
    found = content.get("format") if isinstance(content, dict) else None
    if found != version:
        raise AgoraError(f"{path} has format {found!r}, and this version of agora-ray reads format {version}")
    return content
