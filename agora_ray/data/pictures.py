"""Saves the preview pictures that commands leave for the user, without overwriting the user's own files."""

import hashlib
import os
from itertools import chain, count
from pathlib import Path

from PIL import Image
from PIL.PngImagePlugin import PngInfo

from agora_ray.checksums import CHECKSUM
from agora_ray.files import write_errors, writing


def save_picture(path: Path, picture: Image.Image) -> Path:
    """Replaces only a picture that it wrote itself, and otherwise takes NAME-2.png and so on. Returns the path."""
    names = chain([path], (path.with_stem(f"{path.stem}-{number}") for number in count(2)))
    target = next(name for name in names if not os.path.lexists(name) or _is_ours(name))
    metadata = PngInfo()
    metadata.add_text(CHECKSUM, _checksum(picture))
    with writing(target) as file:
        picture.save(file, "PNG", pnginfo=metadata)
    return target


def remove_picture(path: Path) -> None:
    """Only if `save_picture` wrote it."""
    if _is_ours(path):
        with write_errors(path):
            path.unlink()


def _checksum(picture: Image.Image) -> str:
    return hashlib.sha256(picture.tobytes()).hexdigest()


def _is_ours(path: Path) -> bool:
    """The checksum is of the pixels, so a picture that the user has drawn on counts as theirs."""
    try:
        with Image.open(path, formats=["PNG"]) as picture:
            return CHECKSUM in picture.info and picture.info[CHECKSUM] == _checksum(picture)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        return False
