"""Process settings that must be made before torch loads."""

import ctypes
import os
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3


def prepare_process(threads: int = 1, repeatable: bool = True) -> None:
    if repeatable:
        # Without this, MKL's sums depend on the size of the batch, and so a world would depend on its neighbours.
        os.environ.setdefault("MKL_CBWR", "AUTO,STRICT")
    if platform.libc_ver()[0] == "glibc":
        # By default every large activation is mapped, faulted in and unmapped again, on every call.
        ctypes.CDLL(None).mallopt(_MMAP_THRESHOLD, 32 << 20)
        ctypes.CDLL(None).mallopt(_TRIM_THRESHOLD, 512 << 20)

    import torch

    torch.set_num_threads(threads)
