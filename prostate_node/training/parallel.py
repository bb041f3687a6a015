"""Work through cases on several cores. Reading, resampling and networks release the GIL."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

MAX_THREADS = 8


def each(work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """As `map`. Unlike the pool's own, it keeps only a few results waiting."""
    threads = min(len(os.sched_getaffinity(0)), MAX_THREADS)
    waiting: deque[Future[R]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) > threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
