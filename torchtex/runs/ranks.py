"""This process's place among those that `torchrun` or a like launcher started."""

import os
import time
from contextlib import suppress
from datetime import timedelta


def rank_and_count() -> tuple[int, int]:
    rank, count = os.environ.get("RANK"), os.environ.get("WORLD_SIZE")
    if rank is None or count is None:
        return 0, 1
    if not (rank.isdecimal() and count.isdecimal() and int(rank) < int(count)):
        raise ValueError(f"RANK must be from 0 to WORLD_SIZE - 1, got RANK={rank} and WORLD_SIZE={count}")
    return int(rank), int(count)


def local_rank() -> int | None:
    return int(os.environ["LOCAL_RANK"]) if "LOCAL_RANK" in os.environ else None


def shared_cores() -> int | None:
    """This rank's part of the machine's cores. PyTorch's thread count is no guide: torchrun sets it to 1."""
    if "LOCAL_WORLD_SIZE" not in os.environ:
        return None
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(cores // int(os.environ["LOCAL_WORLD_SIZE"]), 1)


def finish(failed: bool) -> None:
    """torchrun stops all ranks when one exits with an error, so that one waits for the others first."""
    count = rank_and_count()[1]
    if count == 1 or os.environ.get("TORCHELASTIC_USE_AGENT_STORE") != "True":
        return
    from torch.distributed import DistError, TCPStore

    address, port = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
    key = f"torchtex/finished/{os.environ.get('TORCHELASTIC_RESTART_COUNT')}"
    with suppress(DistError):  # the first machine's launcher, which keeps the count, may have left
        store = TCPStore(address, port, timeout=timedelta(seconds=10))
        store.add(key, 1)
        while failed and store.add(key, 0) < count:
            time.sleep(0.2)
