"""One function over a stream, in order: here, in processes, or on a Dask cluster."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from itertools import islice
from typing import Any, TypeVar

from tilecore.values.errors import InputError

T = TypeVar("T")
R = TypeVar("R")

_LARGEST_CHUNK = 256
_CONNECT_SECONDS = 10


def in_order(
    work: Callable[[T], R],
    items: Iterable[T],
    lost: Callable[[T, Exception], R],
    jobs: int = 1,
    scheduler: str | None = None,
) -> closing[Generator[R, None, None]]:
    """`map(work, items)`, for a `with` whose end stops the workers.

    `lost` gives the result for an item whose worker process died. Dask tries others.
    """
    if scheduler is not None:
        return closing(_on_cluster(work, items, scheduler))
    return closing(_in_processes(work, items, lost, jobs))


def _in_processes(
    work: Callable[[T], R], items: Iterable[T], lost: Callable[[T, Exception], R], jobs: int
) -> Generator[R, None, None]:
    if jobs == 1:
        yield from map(work, items)
        return
    from tilecore.cases.processes import Pool

    with closing(Pool(work, lost, jobs)) as pool:
        yield from _windowed(pool.submit, items, jobs)


def _on_cluster(
    work: Callable[[T], R], items: Iterable[T], address: str
) -> Generator[R, None, None]:
    try:
        import distributed
    except ImportError as error:
        raise InputError("--scheduler needs Dask: pip install 'tilecore[dask]'") from error
    dask: Any = distributed
    try:
        client = dask.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address}: {error}") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=6 * _CONNECT_SECONDS)
            threads = sum(client.nthreads().values())
            yield from _windowed(
                lambda chunk: client.submit(_each, work, _Opaque(chunk), pure=False), items, threads
            )
        except (dask.KilledWorker, dask.CancelledError, OSError) as error:
            raise InputError(f"the cluster at {address} could not finish: {error}") from error


class _Opaque:
    """Dask searches a list's items for tasks, which is slow and could mistake data for one."""

    def __init__(self, items: list[Any]) -> None:
        self.items = items

    def __iter__(self) -> Iterator[Any]:
        return iter(self.items)


def _windowed(submit: Callable[[list[T]], Any], items: Iterable[T], workers: int) -> Iterator[Any]:
    source, seen = iter(items), 0
    pending: deque[Any] = deque()
    # Chunks start small, so that a few slow cases spread as well as many quick ones.
    while chunk := list(islice(source, min(_LARGEST_CHUNK, 1 + seen // (8 * workers)))):
        seen += len(chunk)
        pending.append(submit(chunk))
        while pending and (len(pending) > 3 * workers or pending[0].done()):
            yield from pending.popleft().result()
    while pending:
        yield from pending.popleft().result()


def _each(work: Callable[[T], R], chunk: Iterable[T]) -> list[R]:
    return [work(item) for item in chunk]
