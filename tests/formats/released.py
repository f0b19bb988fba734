"""Files that a release wrote. README.md says how."""

import tarfile
from pathlib import Path

from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from agora_ray.bundle import load_bundle


def format_1(folder):
    with tarfile.open(Path(__file__).with_name("format-1.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return folder


def with_rule_tables(folder):
    """Marks the captures, bundle and checkpoint as those of a game like Cinderkeep, whose own would be too large."""
    for manifest in (folder / "captures/captures.json", folder / "bundle/bundle.json"):
        manifest.write_text(manifest.read_text().replace('"traced": true', '"traced": false'))
    checkpoint = folder / "bundle/checkpoint.safetensors"
    with safe_open(checkpoint, "np") as file:
        metadata = file.metadata() | {"spec": load_bundle(folder / "bundle").spec.id}
    save_file(load_file(checkpoint), checkpoint, metadata)
    return folder
