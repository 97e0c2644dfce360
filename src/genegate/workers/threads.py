"""One BLAS thread for each process: more would sum in another order, and crowd the workers."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

from threadpoolctl import threadpool_limits

ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)

_lock = threading.Lock()
_limits = ExitStack()
_users = 0


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """OpenBLAS's limit is the whole process's, so it is lifted only when its last user leaves."""
    global _users
    with _lock:
        if not _users:
            _in_a_brief_thread(lambda: _limits.enter_context(threadpool_limits(1, "blas")))
        _users += 1
    try:
        with threadpool_limits(1, "blas"):  # MKL's is each thread's own
            yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _in_a_brief_thread(_limits.close)


def _in_a_brief_thread(action: Callable[[], object]) -> None:
    """While the thread that set OpenBLAS's limit lives, threadpoolctl lets no other lift it."""
    with ThreadPoolExecutor(1) as thread:
        thread.submit(action).result()
