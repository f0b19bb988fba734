"""A bundle as one ZIP file, to send it or to keep it in a store."""

import io
import tempfile
import zipfile
from pathlib import Path

from agora_ray.bundle.folder import LEVELS, MANIFEST, Bundle, read_bundle
from agora_ray.errors import AgoraError

MAX_ARCHIVE_BYTES = 4 << 30
_MAX_FILES = 256


def pack_bundle(bundle: Bundle) -> bytes:
    with zipfile.ZipFile(packed := io.BytesIO(), "w", strict_timestamps=False) as archive:
        for name in (MANIFEST, *(f"{part}.safetensors" for part in (LEVELS, *bundle.parts))):
            archive.write(bundle.path / name, name)
    return packed.getvalue()


def unpack_bundle(packed: bytes) -> Bundle:
    try:
        with zipfile.ZipFile(io.BytesIO(packed)) as archive, tempfile.TemporaryDirectory() as folder:
            files = archive.infolist()
            if len(files) > _MAX_FILES or sum(file.file_size for file in files) > MAX_ARCHIVE_BYTES:
                raise AgoraError(f"it holds over {_MAX_FILES} files or {MAX_ARCHIVE_BYTES >> 30} GiB")
            archive.extractall(folder)
            if not Path(folder, MANIFEST).is_file():
                raise AgoraError(f"it has no {MANIFEST} at its top")
            return read_bundle(Path(folder))
    except Exception as error:  # Each kind of compression and of damage has an error of its own.
        raise AgoraError(f"this is not a ZIP file of a bundle: {error}") from None
