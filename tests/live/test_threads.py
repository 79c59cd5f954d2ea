import threading
import time

import numpy as np
import pytest

from faintly.core.threads import pipelined, threads, together
from faintly.live.window import each_frame


@pytest.mark.parametrize("workers", [1, 2, 5])
def test_tasks_may_hand_out_work_and_no_more_threads_run_than_were_asked_for(workers):
    used = set()

    def square(number):
        used.add(threading.get_ident())
        time.sleep(0.001)
        return number**2

    with threads(workers) as run:
        sums = list(run(lambda count: sum(run(square, range(count))), range(8)))
    assert sums == [0, 0, 1, 5, 14, 30, 55, 91]
    assert len(used) <= workers


def test_a_fault_reaches_the_caller_and_stops_the_work_that_waits():
    done = []

    def work(number):
        time.sleep(0.002)
        done.append(1 / number)

    with pytest.raises(ZeroDivisionError), threads(2) as run:
        together(run, lambda: list(run(work, range(500))), list)
    assert len(done) < 499


def test_the_next_item_is_loaded_while_one_is_in_use():
    loaded = [threading.Event() for _ in range(4)]

    def load(item):
        loaded[item].set()
        return 10 * item

    with threads(2) as run:
        results = pipelined(run, load, lambda k, x: (x, loaded[min(k + 1, 3)].wait(20)), range(4))
        assert list(results) == [(0, True), (10, True), (20, True), (30, True)]


def test_threads_read_frames_in_order_as_a_video_needs():
    starts, seen = [], {}

    class Reel:
        shape = (40, 1024, 1024)

        def __getitem__(self, frames):
            starts.append(frames.start)
            time.sleep(0.001)
            return np.arange(40)[frames]

    with threads(4) as run:
        each_frame(seen.__setitem__, Reel(), range(3, 40), run)
    assert starts == list(range(3, 40))
    assert seen == {frame: frame for frame in starts}
