"""Running one work function over many jobs, on local cores or on a Ray cluster."""

import gc
import logging
import os
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor
from typing import Any

from cellfix.errors import RunError, SetupError, require_extra

_RETRIES_AFTER_LOST_WORKER = 5
_WORKER_DIED = "a worker process died, most often for want of memory; free some, or allow the command fewer cores"


def core_count() -> int:
    """The cores that this process may use, within a container's limit."""
    import joblib

    return joblib.cpu_count()


def collect_seldom() -> None:
    """For a process of our own. A full garbage collection sweeps all of Numba's objects, and finds next to none."""
    gc.set_threshold(50_000)


def run_jobs[Result](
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
    import joblib

    # Arrays are copied: mapped ones would be read-only, and Numba would compile everything again for them.
    pool = {"backend": "loky", "max_nbytes": None, "initializer": _start_worker, "initargs": (os.getpid(),)}
    parallel = joblib.Parallel(
        workers or core_count(),
        return_as="generator",
        batch_size=1,
        **(pool if processes else {"backend": "threading"}),
    )
    warnings.filterwarnings("ignore", r".*adjusting the input task iterator")  # joblib's remark on jobs cut short
    try:
        yield from parallel(joblib.delayed(function)(*job) for job in jobs)
    except BrokenExecutor:
        raise RunError(_WORKER_DIED) from None


def _start_worker(parent: int) -> None:
    """A parent that is killed outright cannot stop its workers, so they watch it."""
    collect_seldom()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _run_on_ray[Result](
    function: Callable[..., Result], jobs: Iterable[tuple[Any, ...]], address: str
) -> Iterator[Result]:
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
        running: deque[Any] = deque()
        for job in jobs:
            running.append(task.remote(*job).future())
            if len(running) >= ahead:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    except ray.exceptions.RayTaskError as fault:
        raise fault.cause from None
    except ray.exceptions.RayError as fault:
        raise RunError(f"the cluster at {address} could not finish a job: {fault}") from None
    finally:
        if connected_here:
            ray.shutdown()
