"""Worker processes of one thread each, which never outlive their parent.

The standard pools share one pipe among their workers, and hang if a worker dies while it writes to it.
"""

import multiprocessing
import os
import pickle
import signal
import threading
from collections.abc import Callable
from functools import lru_cache
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any, TypeVar

import torch

from torchtex.runs.job import Job

Result = TypeVar("Result")


class Workers:
    def __init__(self, count: int) -> None:
        self.processes: list[multiprocessing.Process] = []
        self.idle: SimpleQueue[tuple[multiprocessing.Process, Connection]] = SimpleQueue()
        self.packed = lru_cache(8)(pickle.dumps)
        for _ in range(count):
            ours, theirs = multiprocessing.Pipe()
            process = multiprocessing.Process(target=_serve, args=(theirs,), daemon=True)
            process.start()
            theirs.close()
            self.processes.append(process)
            self.idle.put((process, ours))

    def call(self, function: Callable[..., Result], job: Job, *arguments: Any) -> Result:
        """`function(job, *arguments)` in the next idle worker. Many threads may call at once."""
        request = pickle.dumps((function, self.packed(job), arguments), 5)
        process, connection = self.idle.get()
        try:
            connection.send_bytes(request)
            reply = connection.recv_bytes()
        except (EOFError, OSError):
            process.join(1)
            raise RuntimeError(
                f"a worker process died with exit code {process.exitcode}; if memory ran out, use fewer "
                "workers. What was written is whole, and running again does the rest"
            ) from None
        finally:
            self.idle.put((process, connection))
        result, error = pickle.loads(reply)
        if error:
            raise error
        return result

    def stop(self) -> None:
        for process in self.processes:
            process.kill()
        for process in self.processes:
            process.join()


def can_work_on(job: Job) -> bool:
    """A daemon may not start processes, and a user's module may hold a lambda or be of a local class."""
    try:
        pickle.dumps(job)
    except (pickle.PicklingError, AttributeError, TypeError):
        return False
    return not multiprocessing.current_process().daemon


def _serve(connection: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    torch.set_num_threads(1)
    unpacked = lru_cache(8)(pickle.loads)
    reply: tuple[Any, Exception | None]
    while True:
        try:
            function, job, arguments = pickle.loads(connection.recv_bytes())
            reply = function(unpacked(job), *arguments), None
        except Exception as error:
            reply = None, error
        try:
            connection.send_bytes(pickle.dumps(reply, 5))
        except OSError:  # the parent is gone
            return


def _exit_with_parent() -> None:
    multiprocessing.parent_process().join()  # type: ignore[union-attr]
    os._exit(1)
