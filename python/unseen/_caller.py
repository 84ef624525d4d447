"""Runs the library on a thread of its own, while the calling thread waits for Ctrl-C and runs the user's code."""

import contextlib
import functools
import queue
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from typing import Any, ParamSpec, TypeVar

import torch

from _unseen import core

P = ParamSpec("P")
T = TypeVar("T")


class _Call:
    def __init__(self) -> None:
        self.tasks: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self.is_stopping = False


_turn = threading.RLock()  # A call uses every core and may change torch's settings, so calls take turns.
_calls: list[_Call] = []


@contextlib.contextmanager
def _default_torch_settings(threads: int) -> Iterator[None]:
    backends = [torch.backends.mkldnn.matmul, torch.backends.mkldnn.conv]
    if torch.cuda.is_available():
        backends += [torch.backends.cuda.matmul, torch.backends.cudnn.conv]
    rounding = {backend: mode for backend in backends if (mode := backend.fp32_precision) in ("bf16", "tf32")}
    own_threads, own_type = torch.get_num_threads(), torch.get_default_dtype()
    try:
        if threads:
            torch.set_num_threads(threads)
        torch.set_default_dtype(torch.float32)
        for backend in rounding:
            backend.fp32_precision = "ieee"
        yield
    finally:
        if threads:
            torch.set_num_threads(own_threads)
        torch.set_default_dtype(own_type)
        for backend, mode in rounding.items():
            backend.fp32_precision = mode


def _settle(future: Future[T], work: Callable[[], T], caught: type[BaseException] = Exception) -> None:
    try:
        future.set_result(work())
    except caught as error:
        future.set_exception(error)


def call_library(work: Callable[[], T], *, threads: int = 0) -> T:
    """The user's code gets that many of torch's `threads`, if any are given."""
    call = _Call()
    outcome: Future[T] = Future()

    def run() -> None:
        _settle(outcome, work, BaseException)
        call.tasks.put(None)

    worker = threading.Thread(target=run, name="unseen")
    with _turn, _default_torch_settings(threads):
        _calls.append(call)
        try:
            worker.start()
            while task := call.tasks.get():
                task()
        except BaseException:
            call.is_stopping = True
            core.request_stop(True)
            raise
        finally:
            while worker.ident is not None and not outcome.done():
                with contextlib.suppress(KeyboardInterrupt):
                    wait([outcome])
            core.request_stop(False)
            _calls.pop()
    return outcome.result()


def on_calling_thread(function: Callable[P, T]) -> Callable[P, T]:
    """For code that touches the user's modules and data sets, which need not be safe for threads."""

    @functools.wraps(function)
    def relayed(*args: P.args, **kwargs: P.kwargs) -> T:
        call = _calls[-1]
        outcome: Future[Any] = Future()
        call.tasks.put(lambda: _settle(outcome, lambda: function(*args, **kwargs)))
        while not wait([outcome], timeout=0.05).done:
            if call.is_stopping:
                raise KeyboardInterrupt
        result: T = outcome.result()
        return result

    return relayed
