"""Runs one function over many items: in this process, in local worker processes, or on a Dask cluster."""

import logging
import multiprocessing
import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, closing, suppress
from functools import partial

from CataractAILib.errors import InputError

_CONNECT_TIMEOUT_S = 10
_LOG = logging.getLogger(__name__)

type CompletedJobs[Result] = Generator[tuple[int, Result | Exception], None, None]


class WorkerLostError(Exception):
    """An item's worker process died on every attempt."""


def map_jobs[Item, Result](
    function: Callable[[Item], Result],
    items: Iterable[Item],
    jobs: int = 1,
    scheduler: str | None = None,
    on_done: Callable[[int], None] = lambda index: None,
) -> list[Result]:
    """Return the results in the order of `items`, or raise the first exception.

    Args:
        function: A picklable callable: a module-level function, or a partial of one.
        items: The arguments, one per call.
        jobs: The number of local worker processes.
        scheduler: The address of a Dask scheduler to use instead of local processes.
        on_done: Called with the index of each item that succeeds.
    """
    results: dict[int, Result] = {}
    with closing(iter_completed_jobs(function, items, jobs, scheduler)) as completed_jobs:
        for index, result in completed_jobs:
            if isinstance(result, Exception):
                raise result
            results[index] = result
            on_done(index)
    return [results[index] for index in sorted(results)]


def iter_completed_jobs[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], jobs: int = 1, scheduler: str | None = None
) -> CompletedJobs[Result]:
    """Yield each item's index and its result or exception, in order of completion. A failure affects no other item."""
    items = list(items)
    if scheduler is not None:
        return _run_on_cluster(function, items, scheduler)
    if jobs > 1 and len(items) > 1:
        return _run_in_processes(function, items, min(jobs, len(items)))
    return ((index, _call_or_capture(partial(function, item))) for index, item in enumerate(items))


def get_cpu_count() -> int:
    """Return the number of CPUs that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _call_or_capture[Result](function: Callable[[], Result]) -> Result | Exception:
    try:
        return function()
    except Exception as error:
        return error


def _run_in_processes[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], worker_count: int
) -> CompletedJobs[Result]:
    """Run each item in a single-worker executor, and retry it once if its process dies.

    A shared executor, in `concurrent.futures` and in loky alike, terminates every running job when one worker dies.
    """
    pending_indices = deque(range(len(items)))
    retried_indices: set[int] = set()
    running: dict[Future[Result], tuple[int, ProcessPoolExecutor]] = {}
    with ExitStack() as executors:

        def submit_next(executor: ProcessPoolExecutor | None = None) -> None:
            index = pending_indices.popleft()
            if executor is not None:
                with suppress(BrokenProcessPool):
                    running[executor.submit(function, items[index])] = (index, executor)
                    return
            executor = executors.enter_context(_create_executor())
            running[executor.submit(function, items[index])] = (index, executor)

        for _ in range(worker_count):
            submit_next()
        while running:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                index, executor = running.pop(future)
                result = _call_or_capture(future.result)
                if isinstance(result, BrokenProcessPool):
                    if index not in retried_indices:
                        retried_indices.add(index)
                        pending_indices.appendleft(index)
                        submit_next()
                        continue
                    result = WorkerLostError("its worker process died twice")
                if pending_indices:
                    submit_next(executor)
                yield index, result


def _create_executor() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), initializer=_exit_with_parent)


def _exit_with_parent() -> None:
    def wait_for_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=wait_for_parent, daemon=True).start()


def _run_on_cluster[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], scheduler: str
) -> CompletedJobs[Result]:
    import distributed

    try:
        client = distributed.Client(scheduler, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"{scheduler}: no Dask scheduler responds at this address") from error
    with client:
        if not client.nthreads():
            _LOG.warning("%s has no workers yet; waiting for one", scheduler)
        # Dask traverses list, tuple and dataclass arguments. An item inside a partial reaches the worker unchanged.
        calls = [partial(_call_or_capture, partial(function, item)) for item in items]
        index_by_future = {client.submit(call, pure=False): index for index, call in enumerate(calls)}
        for future in distributed.as_completed(list(index_by_future), loop=client.loop):
            try:
                yield index_by_future[future], future.result()
            except distributed.KilledWorker:
                yield index_by_future[future], WorkerLostError("every worker that tried it died")
            except CancelledError as error:
                raise InputError(f"{scheduler}: the Dask scheduler was lost; run the command again") from error
