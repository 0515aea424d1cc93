"""Running one work function over many jobs, on local cores or on a Ray cluster."""

import logging
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from cellfix.errors import SetupError, require_extra

Result = TypeVar("Result")

_RETRIES_AFTER_LOST_WORKER = 5


def run_jobs(
    function: Callable[..., Result],
    jobs: Iterable[tuple[Any, ...]],
    *,
    cluster: str | None = None,
    workers: int | None = None,
    processes: bool = False,
) -> Iterator[Result]:
    """Yield `function(*job)` for each job, in order. A cluster may run a job twice, so it must have no side effects.

    Local jobs run on threads, or in `processes`, which take a second to start but suit work that holds the GIL.
    """
    if cluster is not None:
        yield from _run_on_ray(function, jobs, cluster)
        return
    workers = workers or os.cpu_count() or 1
    if processes:
        import loky  # unlike multiprocessing, it does not run the caller's script again

        with loky.ProcessPoolExecutor(workers, env={"OPENBLAS_NUM_THREADS": "1"}) as process_pool:
            try:
                yield from _in_order((process_pool.submit(function, *job) for job in jobs), ahead=4 * workers)
            except BaseException:
                process_pool.shutdown(kill_workers=True)
                raise
        return
    pool = ThreadPoolExecutor(workers)
    try:
        yield from _in_order((pool.submit(function, *job) for job in jobs), ahead=4 * workers)
    finally:
        pool.shutdown(cancel_futures=True)


def _in_order(futures: Iterable["Future[Result]"], ahead: int) -> Iterator[Result]:
    running: deque[Future[Result]] = deque()
    for future in futures:
        running.append(future)
        if len(running) >= ahead:
            yield running.popleft().result()
    while running:
        yield running.popleft().result()


def _run_on_ray(function: Callable[..., Result], jobs: Iterable[tuple[Any, ...]], address: str) -> Iterator[Result]:
    require_extra("cluster", "ray")
    import ray

    connected_here = not ray.is_initialized()
    if connected_here:
        try:
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
        except (ConnectionError, ValueError) as fault:
            raise SetupError(f"no Ray cluster answers at {address}: {fault}") from fault
    try:
        task = ray.remote(max_retries=_RETRIES_AFTER_LOST_WORKER)(function)
        ahead = 4 * max(1, int(ray.cluster_resources().get("CPU", 1)))
        yield from _in_order((task.remote(*job).future() for job in jobs), ahead)
    except ray.exceptions.RayTaskError as fault:
        raise fault.cause from None
    finally:
        if connected_here:
            ray.shutdown()
