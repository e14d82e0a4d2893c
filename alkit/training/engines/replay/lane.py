"""All that replay asks of CUDA. The tests put a stand-in on the CPU in its place."""

import gc
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

_AHEAD = 4
"""How many steps the host may queue. Each can hold a batch in pinned memory."""


class Lane:
    """One member's stream, generators and graphs."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.augmentation, self.dropout = torch.Generator(device), torch.Generator(device)
        self._stream = torch.cuda.Stream(device)
        self._pool = torch.cuda.graph_pool_handle()  # A member's graphs never run at once, so they share memory.
        self._graphs: list[torch.cuda.CUDAGraph] = []
        self._queued: deque[torch.cuda.Event] = deque()

    @contextmanager
    def active(self) -> Iterator[None]:
        """Work goes to this stream, and draws that name no generator to `dropout`.

        A failed capture can leave its generators unusable, so the device's own is kept out of every capture.
        """
        default = torch.cuda.default_generators[self._stream.device_index]
        shared = default.graphsafe_get_state()
        default.graphsafe_set_state(self.dropout)
        try:
            with torch.cuda.stream(self._stream):
                yield
        finally:
            default.graphsafe_set_state(shared)

    def capture(self, work: Callable[[], None]) -> Callable[[], None]:
        """Record what `work` sends to the device, without running it. Returns the function that replays it."""
        graph = torch.cuda.CUDAGraph()
        self._graphs.append(graph)
        if register := getattr(graph, "register_generator_state", None):  # Newer torch finds generators itself.
            with warnings.catch_warnings(action="ignore"):
                register(self.augmentation)
        # thread_local: NCCL's watchdog may call CUDA meanwhile.
        with torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local"):
            work()
        return graph.replay

    def pace(self) -> None:
        """Call after each step."""
        self._queued.append(self._stream.record_event())
        if len(self._queued) > _AHEAD:
            self._queued.popleft().synchronize()

    def wait(self) -> None:
        """Until all streams are idle, so that any of them may use what another has written."""
        torch.cuda.synchronize(self.device)

    def free_bytes(self) -> int:
        self.wait()
        torch.cuda.empty_cache()
        return torch.cuda.mem_get_info(self.device)[0]

    def close(self, failed: bool = False) -> None:
        """Free the graphs together, and now: one that is collected during a later capture would break it."""
        self.wait()
        self._graphs.clear()
        if failed:
            gc.collect()  # A traceback's frames can hold a graph, or a step's activations.
        torch.cuda.empty_cache()


LANES: dict[str, Callable[[torch.device], Lane]] = {"cuda": Lane}
"""The kinds of device that can replay."""
