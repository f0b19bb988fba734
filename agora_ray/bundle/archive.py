"""Packs a bundle as one ZIP file, to send it or to keep it in a store."""

import io
import zipfile
from collections.abc import Mapping
from pathlib import Path

from agora_ray.bundle.folder import MANIFEST, Bundle, parse_bundle, read_files, tensor_files
from agora_ray.bundle.large import enlarged_files
from agora_ray.errors import AgoraError

MAX_ARCHIVE_BYTES = 4 << 30
_MAX_FILES = 256
_NOWHERE = Path("(archive)")  # The path of an unpacked bundle, which exists only in memory.


def pack_bundle(bundle: Bundle) -> bytes:
    """Its folder as it is now. If training has saved since the bundle was loaded, that is the newer bundle, whole."""
    files = read_files(bundle.path)
    return _zipped(enlarged_files(files) if bundle.spec.large else files)


def enlarged_archive(packed: bytes) -> bytes:
    return _zipped(enlarged_files(_unzipped(packed)))


def _zipped(files: Mapping[str, bytes]) -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return packed.getvalue()


def unpack_bundle(packed: bytes) -> Bundle:
    files = _unzipped(packed)
    try:
        return parse_bundle(_NOWHERE, files)
    except AgoraError as error:
        raise AgoraError(f"this is not a ZIP file of a bundle: {error}") from None


def _unzipped(packed: bytes) -> dict[str, bytes]:
    try:
        with zipfile.ZipFile(io.BytesIO(packed)) as archive:
            members = archive.infolist()
            if len(members) > _MAX_FILES or sum(member.file_size for member in members) > MAX_ARCHIVE_BYTES:
                raise AgoraError(f"it holds over {_MAX_FILES} files or {MAX_ARCHIVE_BYTES >> 30} GiB")
            if MANIFEST not in archive.namelist():
                raise AgoraError(f"it has no {MANIFEST} at its top")

            def read(name: str) -> bytes:
                with archive.open(name) as member:  # Without a size, it would inflate all there is in one piece.
                    return member.read(archive.getinfo(name).file_size)

            names = MANIFEST, *tensor_files(_NOWHERE, read(MANIFEST))
            return {name: read(name) for name in names}
    except Exception as error:  # Each kind of compression and of damage has an error of its own.
        raise AgoraError(f"this is not a ZIP file of a bundle: {error}") from None
