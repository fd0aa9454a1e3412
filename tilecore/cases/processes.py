"""Worker processes that can be stopped at once. One that dies costs only the item that it had."""

import os
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from multiprocessing import get_context, parent_process, resource_tracker
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from traceback import format_exc
from typing import Any, Generic, TypeVar

from tilecore.values.errors import PluginError

T = TypeVar("T")
R = TypeVar("R")

# Forking would copy the locks of numpy's and the progress bar's threads.
_CONTEXT = get_context("spawn")


class Pool(Generic[T, R]):
    """Each thread feeds one process. `ProcessPoolExecutor` gives up all work if one dies."""

    def __init__(self, work: Callable[[T], R], lost: Callable[[T, Exception], R], jobs: int):
        self._work, self._lost = work, lost
        self._threads = ThreadPoolExecutor(jobs, initializer=_hide_interrupts)
        self._workers: dict[int, tuple[BaseProcess, Connection]] = {}  # by thread
        self._lock, self._closed = threading.Lock(), False

    def submit(self, chunk: list[T]) -> Future[list[R]]:
        return self._threads.submit(self._results, chunk)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for process, _ in self._workers.values():
                process.kill()
        self._threads.shutdown(cancel_futures=True)
        for process, pipe in self._workers.values():
            process.join()
            pipe.close()

    def _results(self, chunk: list[T]) -> list[R]:
        process, pipe = self._worker()
        try:
            pipe.send((self._work, chunk))
            answer: list[R] | Exception = pipe.recv()
        except (EOFError, OSError):
            process.join()
            if len(chunk) > 1:  # halving finds the item
                half = len(chunk) // 2
                return self._results(chunk[:half]) + self._results(chunk[half:])
            return [self._lost(chunk[0], _death(process.exitcode or 0))]
        if isinstance(answer, Exception):
            raise answer
        return answer

    def _worker(self) -> tuple[BaseProcess, Connection]:
        thread = threading.get_ident()
        with self._lock:
            if self._closed:
                raise PluginError("the workers were stopped")
            if thread not in self._workers or not self._workers[thread][0].is_alive():
                ours, theirs = _CONTEXT.Pipe()
                process = _CONTEXT.Process(target=_serve, args=(theirs,))
                process.start()
                theirs.close()
                self._workers[thread] = process, ours
            return self._workers[thread]


def _death(code: int) -> PluginError:
    how = f"signal {-code}" if code < 0 else f"status {code}"
    return PluginError(
        f"its worker process died with {how}: a plugin ended it, it was killed, or memory ran out"
    )


def _hide_interrupts() -> None:
    """A terminal sends Ctrl-C to the workers too. They inherit this mask, from their start."""
    if sys.platform != "win32":
        resource_tracker.ensure_running()  # starting it would undo the mask
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})


def _serve(pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    while True:
        answer: Any
        try:
            work, chunk = pipe.recv()
        except (EOFError, OSError):
            return
        try:
            answer = [work(item) for item in chunk]
            sys.stdout.flush()  # what a plugin printed
        except Exception as error:
            error.add_note(f"In the worker:\n{format_exc()}")
            answer = error
        pipe.send(answer)


def _end_with_parent() -> None:
    if parent := parent_process():
        parent.join()
        os._exit(1)
