"""Numbers the distinct pairs of two arrays with a hash table: linear time, whatever the values."""

import numpy as np

from torchtex._kernels.cpu import jit


def count_pairs(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Rows of (first value, second value, count) from two flat int64 arrays, in order of first appearance."""
    return _tabulate(first, second, np.empty(0, np.int64))


def renumber(values: np.ndarray, second: np.ndarray | None = None) -> np.ndarray:
    """Distinct values, or pairs with `second`, as 0, 1, ... in order of first appearance. Flat int64."""
    numbers = np.empty_like(values)
    _tabulate(values, values if second is None else second, numbers)
    return numbers


def _tabulate(first: np.ndarray, second: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    rows, start, used = np.empty((0, 3), np.int64), 0, 0
    while start < len(first):
        rows, earlier = np.empty((max(4 * used, 1024), 3), np.int64), rows
        rows[:used] = earlier
        slots = np.full(2 * len(rows), -1, np.int32)
        start, used = _fill(first, second, numbers, rows, slots, start, used)
    return rows[:used]


@jit
def _slot(slots: np.ndarray, rows: np.ndarray, first: int, second: int) -> int:
    """The slot that points to this pair's row, or the empty one where it belongs."""
    mixed = (np.uint64(first) * np.uint64(0x9E3779B97F4A7C15)) ^ np.uint64(second)
    mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
    slot = np.int64(mixed >> np.uint64(32)) & (len(slots) - 1)
    while slots[slot] >= 0 and (rows[slots[slot], 0] != first or rows[slots[slot], 1] != second):
        slot = (slot + 1) & (len(slots) - 1)
    return int(slot)


@jit
def _fill(
    first: np.ndarray,
    second: np.ndarray,
    numbers: np.ndarray,
    rows: np.ndarray,
    slots: np.ndarray,
    start: int,
    used: int,
) -> tuple[int, int]:
    """Count from `start` until the arrays end or `rows` is full. A run of one pair costs one look-up."""
    for row in range(used):
        slots[_slot(slots, rows, rows[row, 0], rows[row, 1])] = row
    while start < len(first) and used < len(rows):
        a, b, stop = first[start], second[start], start + 1
        while stop < len(first) and first[stop] == a and second[stop] == b:
            stop += 1
        slot = _slot(slots, rows, a, b)
        if slots[slot] < 0:
            slots[slot], rows[used, 0], rows[used, 1], rows[used, 2] = used, a, b, 0
            used += 1
        rows[slots[slot], 2] += stop - start
        for index in range(start, min(stop, len(numbers))):
            numbers[index] = slots[slot]
        start = stop
    return start, used
