import threading
import time

from hil.runtime.processes import Worker


def test_a_worker_that_is_closed_with_calls_waiting_leaves_no_thread():
    before, worker = set(threading.enumerate()), Worker()
    worker.host(time.sleep)(30)
    call = worker.host(len)
    for _ in range(3):
        call(bytes(2**20))  # more than a pipe holds
    time.sleep(0.2)
    worker.close()
    for thread in set(threading.enumerate()) - before:
        thread.join(10)
        assert not thread.is_alive()


def test_a_function_is_moved_as_it_is_when_it_is_hosted():
    class Slow:
        def __reduce__(self):
            time.sleep(0.2)
            return int, ()

    worker, shared = Worker(), {"first": Slow(), "second": 2}
    count = worker.host(lambda _: len(shared))
    time.sleep(0.1)
    shared["third"] = 3
    try:
        assert count(None).result(60) == 2
    finally:
        worker.close()
