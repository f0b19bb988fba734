"""Runs one of Python Arcade's examples without a display, sound or text. It draws through EGL, as Mesa can."""

import importlib.util
import os
from collections.abc import Collection
from types import SimpleNamespace
from typing import Any

import numpy as np

os.environ.setdefault("ARCADE_HEADLESS", "1")
import arcade


def _nothing(*_: object, **__: object) -> None: ...


def _silent(*_: object, **__: object) -> SimpleNamespace:
    return SimpleNamespace(play=_nothing, draw=_nothing)


def load_example(name: str) -> Any:
    """A copy of the module for one game alone."""
    found: Any = importlib.util.find_spec(f"arcade.examples.{name}")
    module: Any = importlib.util.module_from_spec(found)
    found.loader.exec_module(module)
    module.arcade = SimpleNamespace(**vars(arcade) | {"load_sound": _silent, "Text": _silent, "play_sound": _nothing})
    module.print = _nothing
    return module


def press_keys(view: Any, before: Collection[int], now: Collection[int]) -> None:
    for key in before:
        if key not in now:
            view.on_key_release(key, 0)
    for key in now:
        if key not in before:
            view.on_key_press(key, 0)


def activate(window: Any) -> None:
    window.switch_to()
    arcade.set_window(window)
    arcade.gl.Context.activate(window.ctx)


def screenshot(window: Any, view: Any) -> np.ndarray:
    activate(window)
    view.on_draw()
    return np.asarray(arcade.get_image())[..., :3]
