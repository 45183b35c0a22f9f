"""Backpropagation in Numba. A part of the batch goes forwards and backwards on one thread, in its cache."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from torchtex._kernels.cpu import inline_jit, jit, run_parallel
from torchtex._kernels.cpu.products import LANES, store_four
from torchtex._kernels.cpu.simd import load, splat

PART = 128  # examples; fixed, so that the rounding does not depend on the threads


def loss_gradient(
    vectors: Tensor,
    labels: Tensor,
    chosen: Tensor,
    noise: Tensor,
    weights: Tensor,
    widths: list[int],
    gradient: Tensor,
) -> Any:
    if vectors.dtype != torch.float32:
        return NotImplemented
    padded = np.concatenate([weights.numpy(), np.zeros(LANES, np.float32)])  # a last vector reads this far
    parts = np.empty((-(-len(chosen) // PART), len(padded)), np.float32)
    examples = (tensor.numpy() for tensor in (vectors, labels, chosen, noise))
    run_parallel(
        _gradients, len(parts), *examples, padded, np.array(widths), parts, item_cost=PART * len(padded) // 8
    )
    parts[:, :-LANES].sum(0, out=gradient.numpy())


@jit
def _gradients(
    vectors: np.ndarray,
    labels: np.ndarray,
    chosen: np.ndarray,
    noise: np.ndarray,
    weights: np.ndarray,
    widths: np.ndarray,
    parts: np.ndarray,
    start: int,
    stop: int,
) -> None:
    # A row is an example: each layer's units, and after them a one for the bias. Errors replace the units.
    last, pitch = len(widths) - 1, 0
    places = np.empty(len(widths), np.intp)
    for layer in range(len(widths)):
        places[layer], pitch = pitch, pitch + (widths[layer] // LANES + 1) * LANES
    narrow, one = pitch - places[1], np.intp(1)  # room for any layer but the inputs
    units, spare = np.zeros((PART, pitch), np.float32), np.empty((max(PART, pitch), narrow), np.float32)
    turned = np.zeros(narrow * narrow, np.float32)
    for part in range(start, stop):
        first, at = part * PART, 0
        count = min(PART, len(chosen) - first)
        for i in range(count):
            for d in range(widths[0]):
                units[i, d] = vectors[np.uintp(chosen[first + i]), d] + noise[np.uintp(first + i), d]
        for layer in range(last):
            inputs, outputs, here = widths[layer], widths[layer + 1], np.uintp(places[layer])
            for i in range(count):
                for d in range(inputs if layer else 0):
                    units[i, here + np.uintp(d)] = max(units[i, here + np.uintp(d)], np.float32(0))
                units[i, places[layer] + inputs] = 1
            _product(
                units,
                places[layer],
                pitch,
                one,
                weights,
                at,
                outputs,
                units,
                places[layer + 1],
                count,
                outputs,
                inputs + 1,
            )
            at += (inputs + 1) * outputs
        for i in range(count):
            _softmax(units[i, places[last] : places[last] + widths[last]])
            units[i, places[last] + labels[chosen[first + i]]] -= 1
        for layer in range(last - 1, -1, -1):
            inputs, outputs, here = widths[layer], widths[layer + 1], np.uintp(places[layer])
            at -= (inputs + 1) * outputs
            _product(
                units,
                places[layer],
                one,
                pitch,
                units.ravel(),
                places[layer + 1],
                pitch,
                spare,
                np.intp(0),
                inputs + 1,
                outputs,
                count,
            )
            for d in range(inputs + 1):
                for u in range(outputs):
                    parts[part, np.uintp(at + d * outputs + u)] = spare[d, u]
            if layer:
                for d in range(inputs):
                    for u in range(outputs):
                        turned[u * narrow + d] = weights[np.uintp(at + d * outputs + u)]
                _product(
                    units,
                    places[layer + 1],
                    pitch,
                    one,
                    turned,
                    np.intp(0),
                    narrow,
                    spare,
                    np.intp(0),
                    count,
                    inputs,
                    outputs,
                )
                for i in range(count):
                    for d in range(inputs):
                        units[i, here + np.uintp(d)] = spare[i, d] * np.float32(
                            units[i, here + np.uintp(d)] > 0
                        )


@inline_jit
def _softmax(values: np.ndarray) -> None:
    highest, total = values[0], np.float32(0)
    for value in values:
        highest = max(highest, value)
    for i in range(len(values)):
        values[i] = np.exp(max(values[i] - highest, np.float32(-30)))  # denormal errors would be slow
        total += values[i]
    for i in range(len(values)):
        values[i] /= total


@jit
def _product(
    left: np.ndarray,
    left_at: int,
    row_step: int,
    term_step: int,
    right: np.ndarray,
    right_at: int,
    right_step: int,
    result: np.ndarray,
    result_at: int,
    rows: int,
    columns: int,
    terms: int,
) -> None:
    """A matrix product. Rows are rounded up to four and columns to `LANES`, and the extra ones hold junk."""
    pitch, factors = result.shape[1], left.ravel()
    for row in range(0, rows, 4):
        for column in range(0, columns, LANES):
            a = b = c = d = splat(0, LANES)
            for term in range(terms):
                vector = load(right, right_at + term * right_step + column, LANES)
                at = left_at + row * row_step + term * term_step
                a += vector * splat(factors[np.uintp(at)], LANES)
                b += vector * splat(factors[np.uintp(at + row_step)], LANES)
                c += vector * splat(factors[np.uintp(at + 2 * row_step)], LANES)
                d += vector * splat(factors[np.uintp(at + 3 * row_step)], LANES)
            store_four(result, result_at + row * pitch + column, pitch, a, b, c, d)
