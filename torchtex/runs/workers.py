"""Worker processes, which never outlive their parent.

The standard pools share one pipe among their workers, hang if a worker dies while it writes to it, and give a
worker no way to ask its parent for something.
"""

import multiprocessing
import os
import pickle
import signal
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any, NamedTuple

Ask = Callable[[Any], Any]


class Workers(ThreadPoolExecutor):
    """An executor with a process for each of `kits`, and a thread that waits on it.

    Each process first calls `start(kit, ask)`. `ask(question)` gives the parent's `answer(kit, question)`.
    """

    def __init__(
        self,
        kits: Sequence[Any],
        start: Callable[[Any, Ask], object] | None = None,
        answer: Callable[[Any, Any], Any] | None = None,
    ) -> None:
        super().__init__(len(kits))
        self.answer = answer
        self.processes: list[multiprocessing.Process] = []
        self.idle: SimpleQueue[tuple[multiprocessing.Process, Connection, Any]] = SimpleQueue()
        for kit in kits:
            ours, theirs = multiprocessing.Pipe()
            process = multiprocessing.Process(target=_serve, args=(theirs, start, kit), daemon=True)
            process.start()
            theirs.close()
            self.processes.append(process)
            self.idle.put((process, ours, kit))

    def submit(self, function: Callable[..., Any], /, *arguments: Any) -> Future:  # type: ignore[override]
        return super().submit(self._call, partial(function, *arguments))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = True) -> None:
        """Work that is under way is lost."""
        super().shutdown(wait=False, cancel_futures=True)
        for process in self.processes:
            process.kill()
        for process in self.processes:
            process.join()
        super().shutdown(wait)

    def _call(self, call: Callable[[], Any]) -> Any:
        process, connection, kit = worker = self.idle.get()
        try:
            reply = _exchange(connection, call)
            while not isinstance(reply, _Outcome):
                assert self.answer
                reply = _exchange(connection, _Outcome.of(partial(self.answer, kit, reply)))
        except (EOFError, OSError):
            process.join(1)
            raise RuntimeError(
                f"a worker process died with exit code {process.exitcode}; if memory ran out, use fewer "
                "workers. What was written is whole, and running again does the rest"
            ) from None
        finally:
            self.idle.put(worker)
        return reply.get()


class _Outcome(NamedTuple):
    result: Any
    error: Exception | None = None

    @classmethod
    def of(cls, call: Callable[[], Any]) -> "_Outcome":
        try:
            return cls(call())
        except Exception as error:
            return cls(None, error)

    def get(self) -> Any:
        if self.error:
            raise self.error
        return self.result


def may_start_processes() -> bool:
    return not multiprocessing.current_process().daemon


def forks() -> bool:
    """Whether a worker starts at once, with a copy of this process's memory."""
    chosen = multiprocessing.get_start_method(allow_none=True)
    return (chosen or multiprocessing.get_all_start_methods()[0]) == "fork"


def _exchange(connection: Connection, message: Any) -> Any:
    connection.send_bytes(pickle.dumps(message, 5))
    return pickle.loads(connection.recv_bytes())


def _serve(connection: Connection, start: Callable[[Any, Ask], object] | None, kit: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    if start:
        start(kit, lambda question: _exchange(connection, question).get())
    with suppress(EOFError, OSError):  # the parent is gone
        call = pickle.loads(connection.recv_bytes())
        while True:
            call = _exchange(connection, _Outcome.of(call))


def _exit_with_parent() -> None:
    multiprocessing.parent_process().join()  # type: ignore[union-attr]
    os._exit(1)
