"""Registers the Gymnasium id, whichever of the two packages is imported first, and without importing Gymnasium."""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

ID = "AgoraRay/World-v0"


def register_when_imported() -> None:
    if gymnasium := sys.modules.get("gymnasium"):
        _register(gymnasium)
    else:
        sys.meta_path.insert(0, _Finder())


def _register(gymnasium: ModuleType) -> None:
    gymnasium.register(ID, "agora_ray:gym_env", vector_entry_point="agora_ray:vector_env")


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _register(module)


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != "gymnasium" or not (spec := PathFinder.find_spec(name)) or not spec.origin:
            return None
        spec.loader = _Loader(name, spec.origin)
        return spec
