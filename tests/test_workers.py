"""The pool of worker processes."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

from joblib.externals.loky.process_executor import _ExecutorManagerThread

from recourse_engine.pipeline.workers import WorkerPool


def test_closing_just_after_a_call_prints_no_traceback(monkeypatch):
    wake_up, crashes = _ExecutorManagerThread.wait_result_broken_or_wakeup, []

    def wake_up_slowly(manager):  # as on a busy machine
        news = wake_up(manager)
        time.sleep(0.3)
        return news

    monkeypatch.setattr(_ExecutorManagerThread, "wait_result_broken_or_wakeup", wake_up_slowly)
    monkeypatch.setattr(threading, "excepthook", crashes.append)
    with ThreadPoolExecutor(1) as threads, WorkerPool(1) as pool:
        assert pool.call(abs, -1) == 1
        time.sleep(0.05)
        stopped = threads.submit(pool.call, time.sleep, 60)
        time.sleep(0.05)
    assert stopped.exception() is not None
    assert crashes == []
