"""Sets up the allocator, threads and compiled code of a process that runs networks."""

import ctypes
import platform
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_TRIM_THRESHOLD, _MMAP_MAX = -1, -4  # glibc's M_TRIM_THRESHOLD and M_MMAP_MAX.


def prepare_process(threads: int = 1) -> None:
    keep_memory()
    import torch

    torch.set_num_threads(threads)


def keep_memory() -> None:
    if platform.libc_ver()[0] == "glibc":
        # By default every large activation is mapped, faulted in and unmapped again, on every call.
        ctypes.CDLL(None).mallopt(_MMAP_MAX, 0)
        ctypes.CDLL(None).mallopt(_TRIM_THRESHOLD, 512 << 20)


def return_memory() -> None:
    """Gives the system back what has been freed, which the settings above would keep."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


@contextmanager
def compiling_kernels() -> Iterator[None]:
    """Fills Numba's cache for the renderers in the time that a starting server leaves idle."""
    code = "import os; os.nice(19); from agora_ray.inference import network_kernels, pixel_kernels"
    with subprocess.Popen([sys.executable, "-P", "-c", code], stderr=subprocess.DEVNULL) as compiler:
        try:
            threading.Thread(target=compiler.wait, daemon=True).start()  # Or it would stay as a zombie.
            yield
        finally:
            compiler.kill()
