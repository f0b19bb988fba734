"""Work in a second process, which cannot outlive the first."""

import multiprocessing
import os
import threading
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import cache
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from agora_ray.inference.runtime import prepare_process

T = TypeVar("T")


@contextmanager
def second_process() -> Iterator[ProcessPoolExecutor]:
    """It ends with the block, or with this process, however either ends and whatever it is doing."""
    far, near = multiprocessing.Pipe(duplex=False)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _tether, (far,)) as pool, far, near:
        yield pool


def ahead(make: Callable[..., Iterator[T]], *arguments: Any) -> Generator[T, None, None]:
    """The items of `make(*arguments)`, each made while the one before it is in use. None of them may be None."""
    with second_process() as aside:
        coming = aside.submit(_next, make, *arguments)
        while (item := coming.result()) is not None:
            coming = aside.submit(_next, make, *arguments)
            yield item


def _tether(line: Connection) -> None:
    def end_when_closed() -> None:
        line.poll(None)
        os._exit(0)

    threading.Thread(target=end_when_closed, daemon=True).start()
    prepare_process()


def _next(make: Callable[..., Iterator[T]], *arguments: Any) -> T | None:
    return next(_begun(make, *arguments), None)


@cache
def _begun(make: Callable[..., Iterator[Any]], *arguments: Any) -> Iterator[Any]:
    return make(*arguments)
