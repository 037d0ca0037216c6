"""Small fits gain nothing from threads within an operation, so whole fits run beside each other instead."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch
from threadpoolctl import threadpool_limits

from mi_ray.runtime.switches import switches_put_back

T = TypeVar("T")


def side_by_side(jobs: Sequence[Callable[[], T]]) -> list[T]:
    """One thread a job, and no more at once than torch is allowed: in a trial, that is its share of the CPUs."""
    workers = torch.get_num_threads()
    with switches_put_back(), threadpool_limits(1):
        torch.set_num_threads(1)
        if min(workers, len(jobs)) == 1:
            return [job() for job in jobs]
        with ThreadPoolExecutor(workers) as pool:
            return list(pool.map(lambda job: job(), jobs))
