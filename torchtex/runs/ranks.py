"""This process's place among those that `torchrun` or a like launcher started."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta

PULSE, PATIENCE = 0.2, 60  # seconds between a rank's signs of life, and without any before it counts as dead


def rank_and_count() -> tuple[int, int]:
    rank, count = os.environ.get("RANK"), os.environ.get("WORLD_SIZE")
    if rank is None or count is None:
        return 0, 1
    if not (rank.isdecimal() and count.isdecimal() and int(rank) < int(count)):
        raise ValueError(f"RANK must be from 0 to WORLD_SIZE - 1, got RANK={rank} and WORLD_SIZE={count}")
    return int(rank), int(count)


def local_rank() -> int | None:
    return int(os.environ["LOCAL_RANK"]) if "LOCAL_RANK" in os.environ else None


def local_count() -> int | None:
    """The ranks that share this machine."""
    return int(os.environ["LOCAL_WORLD_SIZE"]) if "LOCAL_WORLD_SIZE" in os.environ else None


def end_together(work: Callable[[], bool]) -> bool:
    """Whether `work` succeeded, and under torchrun, whether it did on every rank.

    When a rank fails, torchrun stops the others on its machine, and leaves other machines waiting for it. So
    each rank waits while any is still at work, and then all give the same answer.
    """
    count = rank_and_count()[1]
    if count == 1 or os.environ.get("TORCHELASTIC_USE_AGENT_STORE") != "True":
        return work()
    from torch.distributed import DistError, PrefixStore, TCPStore

    address, port = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
    store = PrefixStore(
        f"torchtex/{os.environ.get('TORCHELASTIC_RESTART_COUNT')}",
        TCPStore(address, port, timeout=timedelta(seconds=PATIENCE)),
    )
    ended, succeeded = threading.Event(), False

    def beat() -> None:
        with suppress(DistError):  # the first machine's launcher, which keeps the counts, may have left
            while not ended.wait(PULSE):
                store.add("beats", 1)

    store.add("started", 1)
    threading.Thread(target=beat, daemon=True).start()
    try:
        succeeded = work()
    finally:
        ended.set()
        with suppress(DistError):
            store.add("failed", int(not succeeded))
            store.add("ended", 1)
    with suppress(DistError):
        beats, heard = 0, time.monotonic()
        while store.add("ended", 0) < count and time.monotonic() - heard < PATIENCE:
            time.sleep(PULSE)
            if beats != (beats := store.add("beats", 0)):
                heard = time.monotonic()
        # A rank that has not started may only be slow.
        return not store.add("failed", 0) and store.add("ended", 0) == store.add("started", 0)
    return False
