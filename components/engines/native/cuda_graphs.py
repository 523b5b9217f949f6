"""CUDA graphs: Python takes longer to launch the thousand tiny kernels of a decoding step than they take to run."""

import logging
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

_log = logging.getLogger(__name__)


class CudaGraphs:
    """Captures a function when it is called twice in a row with the same shapes, and replays it until they change."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._stream = torch.cuda.Stream(device)
        self.failure: str | None = None
        """Why capturing was given up, or None."""
        self.replays = 0
        self._key: object = None
        self._graph: torch.cuda.CUDAGraph | None = None
        self._inputs: list[Tensor] = []
        self._output: Tensor | None = None

    def __call__(self, function: Callable[..., Tensor], inputs: Sequence[Tensor], memory: object) -> Tensor:
        """Return `function(*inputs)`, valid until the next call.

        `memory` must change when another tensor in use moves.
        """
        if self.failure:
            return function(*(each.to(self._device) for each in inputs))
        key = (memory, [each.shape for each in inputs])
        if key != self._key:
            self._key, self._output = key, None
            self._inputs = [each.to(self._device) for each in inputs]
            return self._aside(lambda: function(*self._inputs))
        for held, each in zip(self._inputs, inputs, strict=True):
            held.copy_(each)
        if self._output is None:
            try:
                self._output = self._aside(lambda: self._record(function))
            except Exception as error:  # Such as a model that reads a value back in its forward pass.
                self.failure = f"{type(error).__name__}: {error}".splitlines()[0]
                _log.warning("Decoding goes on without CUDA graphs: %s", self.failure)
                return function(*self._inputs)
        assert self._graph
        self._graph.replay()
        self.replays += 1
        return self._output

    def _record(self, function: Callable[..., Tensor]) -> Tensor:
        graph = torch.cuda.CUDAGraph()
        # It takes over the last graph's memory. Another thread may be copying a checkpoint off the GPU.
        graph.capture_begin(pool=self._graph.pool() if self._graph else None, capture_error_mode="thread_local")
        try:
            output = function(*self._inputs)
        finally:
            graph.capture_end()
        self._graph = graph
        return output

    def _aside(self, work: Callable[[], Tensor]) -> Tensor:
        """Run `work` on a side stream.

        Only such a stream can be captured, and the warm-up call must use the same one.
        """
        usual = torch.cuda.current_stream(self._device)
        self._stream.wait_stream(usual)
        with torch.cuda.stream(self._stream):
            output = work()
        usual.wait_stream(self._stream)
        return output
