"""Sets up the allocator and threads of a process that runs networks."""

import ctypes
import platform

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
