"""Copies of the shipped bundle that differ from it."""

import json
import shutil

from agora_ray.bundle import SHIPPED


def edited(folder, **keys):
    """With other values in its manifest, and so with another id."""
    shutil.copytree(SHIPPED, folder, dirs_exist_ok=True)
    (folder / "bundle.json").write_text(json.dumps(json.loads((SHIPPED / "bundle.json").read_text()) | keys))
    return folder


def too_wide(folder):
    """Its files agree with its manifest, but its simulation's config does not fit them."""
    parts = json.loads((SHIPPED / "bundle.json").read_text())["parts"]
    parts["simulation"]["config"]["width"] *= 2
    return edited(folder, parts=parts)
