"""Captures and replays CUDA graphs, and copies to the host through pinned memory."""

import gc
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

_Captured = tuple[torch.cuda.CUDAGraph, list[Tensor], Sequence[Tensor]]  # A graph, its static inputs and its outputs.


class CudaGraph:
    """Runs a function of tensors from a CUDA graph, one for each set of shapes. A call overwrites earlier results."""

    def __init__(self, function: Callable[..., Sequence[Tensor]]) -> None:
        self._function, self._pool = function, torch.cuda.graph_pool_handle()
        self._graphs: dict[tuple[torch.Size, ...], _Captured] = {}
        self._stream: torch.cuda.Stream | None = None  # Graphs share their pool's memory only if they share a stream.

    def __call__(self, *inputs: Tensor) -> Sequence[Tensor]:
        shapes = tuple(each.shape for each in inputs)
        with torch.cuda.device(inputs[0].device):
            if shapes not in self._graphs:
                self._graphs[shapes] = self._capture([each.clone() for each in inputs])
            graph, static_inputs, output = self._graphs[shapes]
            for static, each in zip(static_inputs, inputs, strict=True):
                static.copy_(each)
            graph.replay()
        return output

    def _capture(self, inputs: list[Tensor]) -> _Captured:
        # Libraries set themselves up on first use, which must happen before the capture and on a stream of its own.
        stream = self._stream = self._stream or torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(2):
                self._function(*inputs)
        torch.cuda.current_stream().wait_stream(stream)
        gc.collect()  # A dead graph that is freed during a capture would break it.
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, self._pool, stream, capture_error_mode="thread_local"):
            output = self._function(*inputs)
        return graph, inputs, output


def to_host(tensor: Tensor) -> np.ndarray:
    if tensor.is_cuda:
        tensor = torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=True).copy_(tensor)
    return tensor.numpy()


def bind_context() -> None:
    """Makes torch's CUDA context the calling thread's current one, as any call to CUDA's runtime does."""
    torch.cuda.default_stream().synchronize()
