"""Measures one operator: checks each peer's result, then times those that agree."""

import math
import statistics
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from benchmarks.common import take_turns
from benchmarks.speed.floors import floor
from benchmarks.speed.memory import weighed
from benchmarks.speed.processes import Command, first_call, foreign_seconds
from benchmarks.speed.table import BASE, COMPILED, SMALL, Case, Contest, Operator, Peer, Row, pixels
from benchmarks.speed.targets import needed_peers

OURS = "torchtex"
TURN = 0.12  # seconds that each contender is called for
SLOW = 0.3  # a call that takes longer is timed once
LONGEST = 5.0  # a peer that would take longer is skipped
BEHIND = 1.5  # so is a slow or compiled one that would take this many times as long as another just did


def measure(
    operator: Operator, cases: Sequence[Case], quick: bool = False, earlier: Sequence[Row] = ()
) -> Iterator[Row]:
    """A row for each case. `earlier` rows of other cases help to foresee which peers would be too slow.

    A quick run calls each contender once, and compiles no peer.
    """
    names = [str(case) for case in cases]
    known = [row for row in earlier if row["operator"] == operator.name and row["case"] not in names]
    if cases[0].size != SMALL:  # imports must not fall in a call that is timed once
        small = operator.build(Case(SMALL, 1, cases[0].device))
        if operator.once:
            small.ours()
        for name, peer in _peers(small, cases[0]).items():
            if name != COMPILED:
                peer.work()
    for case in cases:
        contest = operator.build(case, **case.changed)
        peers = _peers(contest, case)
        foreseen = _foresee(operator, known, case) | ({COMPILED: math.inf} if quick else {})
        foreseen |= dict.fromkeys(needed_peers(operator.name, case), 0.0)
        start, foreign = time.perf_counter(), foreign_seconds()
        row = _race(contest, peers, foreseen, case, 0 if quick else TURN, operator.once or quick)
        foreign, seconds = foreign_seconds() - foreign, time.perf_counter() - start
        if foreign > 0.05 + 0.1 * seconds:  # the system counts in hundredths of a second
            row["cores taken by others"] = foreign / seconds
        if case == Case(BASE, 1, case.device) and not isinstance(contest.ours, Command):
            row["first call ms"] = 1e3 * first_call(contest.ours, case.device)
        shape = {"case": str(case), "size": list(case.size), "batch": case.batch}
        known.append(_rounded({"operator": operator.name, **shape, "changed": dict(case.changed), **row}))
        yield known[-1]


def _peers(contest: Contest, case: Case) -> dict[str, Peer]:
    return {name: peer for name, peer in contest.peers.items() if peer.on_gpu or case.device == "cpu"}


def _foresee(operator: Operator, known: Sequence[Row], case: Case) -> dict[str, float]:
    """Each peer's seconds, in proportion to those of the largest smaller case that it ran."""
    textons = case.changed.get("textons", 0) / operator.defaults.get("textons", 1) or 1
    return {
        name: entry["ms"] / 1e3 / pixels(row) * case.pixels * textons
        for row in sorted(known, key=pixels)
        for name, entry in row["peers"].items()
        if pixels(row) <= case.pixels and not row["changed"] and "scaled from" not in entry
    }


def _patience(name: str, best: float | None, case: Case) -> float:
    """The foreseen seconds up to which a peer runs, given the `best` of the peers before it in this case."""
    if best is None:
        return LONGEST
    if case.device == "cuda" or case.pixels <= 256**2:  # foreseen from little but overhead
        return max(best, LONGEST)
    return max(best, min(LONGEST, BEHIND * best if name == COMPILED else max(BEHIND * best, SLOW)))


def _race(
    contest: Contest,
    peers: Mapping[str, Peer],
    foreseen: Mapping[str, float],
    case: Case,
    turn: float,
    once: bool,
) -> Row:
    if isinstance(contest.ours, Command):
        megabytes, seconds, _ = weighed(contest.ours, "cpu")
        return {**_summary([seconds]), "MB": megabytes, "peers": {}}
    if not once:
        contest.ours()  # any case may compile a kernel
    result, seconds, megabytes = weighed(contest.ours, case.device)
    times, entries, row = {OURS: [seconds]}, {OURS: {"MB": megabytes}}, {}
    for name, peer in sorted(peers.items(), key=lambda item: foreseen.get(item[0], 0)):
        best = min(
            (times[other][0] for other in peers if other in times and peers[other].share == 1), default=None
        )
        if foreseen.get(name, 0) > _patience(name, best, case):
            row.setdefault("skipped", []).append(name)
            continue
        if peer.prepares:
            peer.work()
        theirs, seconds, megabytes = weighed(peer.work, case.device)
        check = peer.check or contest.check
        error = check.error(result, theirs)
        del theirs
        if error <= check.tolerance:
            times[name], entries[name] = [seconds], {"MB": megabytes, "error": error}
        else:
            row.setdefault("disagrees", {})[name] = error
    if contest.operations is not None:
        row["floor"] = floor(contest.ours, result, contest.operations * case.pixels, case.device)
    del result

    works = {OURS: contest.ours} | {name: peer.work for name, peer in peers.items()}
    brief = {name: works[name] for name in times if times[name][0] < SLOW and turn}
    times |= take_turns(brief, turn * len(brief))
    for name in times:
        share = peers[name].share if name in peers else 1
        entries[name] = _summary([seconds / share for seconds in times[name]]) | entries[name]
        if share < 1:
            entries[name] |= {"MB": None, "scaled from": share}
    return {**entries.pop(OURS), "peers": entries, **row}


def _summary(times: Sequence[float]) -> Row:
    """The spread is the range of the middle half of the calls, over their median."""
    if len(times) == 1:
        return {"ms": 1e3 * times[0], "spread": None, "calls": 1}
    low, middle, high = statistics.quantiles(times, method="inclusive")
    return {"ms": 1e3 * middle, "spread": (high - low) / middle, "calls": len(times)}


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _rounded(part) for name, part in value.items()}
    return float(f"{value:.4g}") if isinstance(value, float) else value
