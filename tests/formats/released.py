"""Files that a release wrote. README.md says how."""

import tarfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from agora_ray.bundle import Part, load_bundle
from agora_ray.inference.format_1.parts import Format1CodecConfig, Format1RendererConfig


def format_1(folder):
    with tarfile.open(Path(__file__).with_name("format-1.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return folder


def variant(bundle):
    """With what the larger tiers have, and as a game with rule tables. All but its sprites are seeded noise."""
    random, parts = np.random.RandomState(0), {}  # numpy keeps this generator's stream fixed.
    renderer = {"steps": 3, "blocks": 2, "temporal": [1], "heads": 2, "history": 4, "width": 16}
    codec = {"scale": 2, "memory": 2, "backbone": 384, "still_layers": 2, "detail_layers": 3, "lattice": 61}
    for name, kind, changes in (("renderer", Format1RendererConfig, renderer), ("codec", Format1CodecConfig, codec)):
        config, old = bundle.parts[name].config | changes, bundle.parts[name].tensors
        shapes = sorted(kind(**config).shapes(bundle.spec).items())
        tensors = {key: np.float16(random.uniform(-1, 1, shape) * (2 / shape[-1]) ** 0.5) for key, shape in shapes}
        tensors |= {key: old[key] for key in old if key.startswith(("stamps.", "encoder."))}
        parts[name] = Part(config, tensors)
    return replace(bundle, spec=replace(bundle.spec, traced=False), parts=parts)


def with_rule_tables(folder):
    """Marks the captures, bundle and checkpoint as those of a game like Cinderkeep, whose own would be too large."""
    for manifest in (folder / "captures/captures.json", folder / "bundle/bundle.json"):
        manifest.write_text(manifest.read_text().replace('"traced": true', '"traced": false'))
    checkpoint = folder / "bundle/checkpoint.safetensors"
    with safe_open(checkpoint, "np") as file:
        metadata = file.metadata() | {"spec": load_bundle(folder / "bundle").spec.id}
    save_file(load_file(checkpoint), checkpoint, metadata)
    return folder
