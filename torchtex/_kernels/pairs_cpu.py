"""Counts the distinct pairs of two label maps with a hash table: linear time, whatever the values."""

import numpy as np

from torchtex._kernels.cpu import jit


@jit
def _slot(table: np.ndarray, first: int, second: int) -> int:
    """The row that holds this pair, or the empty one where it belongs."""
    mixed = (np.uint64(first) * np.uint64(0x9E3779B97F4A7C15)) ^ np.uint64(second)
    mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
    slot = np.int64(mixed >> np.uint64(32)) & (len(table) - 1)
    while table[slot, 2] and (table[slot, 0] != first or table[slot, 1] != second):
        slot = (slot + 1) & (len(table) - 1)
    return int(slot)


@jit
def _grown(table: np.ndarray) -> np.ndarray:
    larger = np.zeros((4 * len(table), 3), np.int64)
    for row in range(len(table)):
        if table[row, 2]:
            slot = _slot(larger, table[row, 0], table[row, 1])
            for column in range(3):
                larger[slot, column] = table[row, column]
    return larger


@jit
def _count_runs(first: np.ndarray, second: np.ndarray, table: np.ndarray, start: int, used: int) -> tuple:
    """Count from `start` until the end, or until the table is half full. A run costs one look-up."""
    while start < len(first) and 2 * used < len(table):
        a, b, stop = first[start], second[start], start + 1
        while stop < len(first) and first[stop] == a and second[stop] == b:
            stop += 1
        slot = _slot(table, a, b)
        used += table[slot, 2] == 0
        table[slot, 0], table[slot, 1] = a, b
        table[slot, 2] += stop - start
        start = stop
    return start, used


def count_pairs(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Rows of (first value, second value, count) from two flat int64 arrays, in no set order."""
    table = np.zeros((256, 3), np.int64)
    start, used = _count_runs(first, second, table, 0, 0)
    while start < len(first):
        table = _grown(table)
        start, used = _count_runs(first, second, table, start, used)
    return table[table[:, 2] > 0]
