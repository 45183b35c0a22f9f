"""The heaviest matching of a sparse table. SciPy's sparse solver takes minutes on 100,000 regions."""

import heapq

import numpy as np

from torchtex._kernels.cpu import jit


def heaviest_matching(rows: np.ndarray, columns: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The indices of cells that share no row or column and weigh the most. All arrays are int64, from 0."""
    order = np.argsort(rows, kind="stable")
    starts = np.concatenate([[0], np.cumsum(np.bincount(rows))])
    cells = _assign(starts, rows[order], columns[order], weights[order], columns.max(initial=-1) + 1)
    return order[cells[cells >= 0]]


@jit
def _assign(
    starts: np.ndarray, rows: np.ndarray, columns: np.ndarray, weights: np.ndarray, width: int
) -> np.ndarray:
    """Each row's cell, or -1. Rows join one at a time, by the cheapest chain of displacements."""
    cell_of_row, cell_of_column = np.full(len(starts) - 1, -1), np.full(width, -1)
    prices, slacks = np.zeros(width, np.int64), np.zeros(width, np.int64)
    reached_by, reached_from = np.full(width, -1), np.full(width, -1)
    for root in range(len(cell_of_row)):
        # A chain ends at a free column, or by leaving the holder of a column, or the root, with none.
        best, end, row, base = 0, -1, root, 0
        heap, passed = [(0, 0)][:0], [0][:0]
        while True:
            for cell in range(starts[row], starts[row + 1]):
                column = columns[cell]
                cost = base + prices[column] - weights[cell]
                if cost < best and (reached_by[column] != root or cost < slacks[column]):
                    reached_by[column], reached_from[column], slacks[column] = root, cell, cost
                    if cell_of_column[column] < 0:
                        best, end = cost, column
                    else:
                        heapq.heappush(heap, (cost, column))
            while heap and heap[0][0] != slacks[heap[0][1]]:
                heapq.heappop(heap)
            if not heap or heap[0][0] >= best:
                break
            slack, column = heapq.heappop(heap)
            passed.append(column)
            row = rows[cell_of_column[column]]
            base = slack + weights[cell_of_column[column]] - prices[column]
            if base < best:
                best, end = base, column
        for column in passed:
            prices[column] += best - slacks[column]
        if end >= 0 and cell_of_column[end] >= 0:
            cell_of_row[rows[cell_of_column[end]]] = -1
        while end >= 0:
            cell = cell_of_column[end] = reached_from[end]
            given_up, cell_of_row[rows[cell]] = cell_of_row[rows[cell]], cell
            end = columns[given_up] if given_up >= 0 else -1
    return cell_of_row
