"""Counts and numbers the distinct pairs of two flat int64 arrays, in linear time whatever the values."""

import numpy as np

from torchtex._kernels.cpu import inline_jit, jit


def count_pairs(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """`(3, pairs)`: first values, second values and counts, in order of first appearance."""
    return _tabulate(first, second, np.empty(0, np.int64))


def renumber(values: np.ndarray, second: np.ndarray | None = None) -> np.ndarray:
    """Distinct values, or pairs with `second`, as 0, 1, ... in order of first appearance."""
    numbers = np.empty_like(values)
    if second is None and len(values):
        low, high = int(values.min()), int(values.max())
        if high - low < 2 * len(values):
            _number_directly(values, low, np.full(high - low + 1, -1), numbers)
            return numbers
    _tabulate(values, values if second is None else second, numbers)
    return numbers


def _tabulate(first: np.ndarray, second: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """By a hash table. When that fills, it grows to what the rest would need at the rate so far."""
    table, room, start, used = np.empty((3, 0), np.int64), 1024, 0, 0
    while start < len(first):
        table, earlier = np.empty((3, room), np.int64), table
        table[:, :used] = earlier
        slots = np.full(1 << (3 * room // 2).bit_length(), -1, np.int32)
        start, used = _fill(first, second, numbers, table, slots, start, used)
        room = min(max(5 * used * len(first) // start // 4, 2 * used), 64 * used)
    return table[:, :used]


@jit
def _number_directly(values: np.ndarray, low: int, known: np.ndarray, numbers: np.ndarray) -> None:
    used = 0
    for index, value in enumerate(values):
        if known[value - low] < 0:
            known[value - low] = used
            used += 1
        numbers[index] = known[value - low]


@inline_jit
def _slot(slots: np.ndarray, table: np.ndarray, first: int, second: int) -> int:
    """The slot that points to this pair's column, or the empty one where it belongs."""
    mixed = (np.uint64(first) * np.uint64(0x9E3779B97F4A7C15)) ^ np.uint64(second)
    mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
    slot = np.int64(mixed >> np.uint64(32)) & (len(slots) - 1)
    while slots[slot] >= 0 and (table[0, slots[slot]] != first or table[1, slots[slot]] != second):
        slot = (slot + 1) & (len(slots) - 1)
    return int(slot)


@jit
def _fill(
    first: np.ndarray,
    second: np.ndarray,
    numbers: np.ndarray,
    table: np.ndarray,
    slots: np.ndarray,
    start: int,
    used: int,
) -> tuple[int, int]:
    """Count from `start` until the arrays end or `table` is full. A run of one pair costs one look-up."""
    for column in range(used):
        slots[_slot(slots, table, table[0, column], table[1, column])] = column
    while start < len(first) and used < table.shape[1]:
        a, b, stop = first[start], second[start], start + 1
        while stop < len(first) and first[stop] == a and second[stop] == b:
            stop += 1
        slot = _slot(slots, table, a, b)
        if slots[slot] < 0:
            slots[slot], table[0, used], table[1, used], table[2, used] = used, a, b, 0
            used += 1
        table[2, slots[slot]] += stop - start
        for index in range(start, min(stop, len(numbers))):
            numbers[index] = slots[slot]
        start = stop
    return start, used
