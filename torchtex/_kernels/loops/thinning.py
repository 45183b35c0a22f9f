"""Binary maps packed 64 pixels to a word, and their thinning (Guo and Hall 1989, algorithm A1)."""

import numpy as np

from torchtex._kernels.cpu import jit

_ONE, _LAST = np.uint64(1), np.uint64(63)


def pack(mask: np.ndarray) -> np.ndarray:
    """`(H, W)` booleans as `(H, words)` uint64: column x is bit x % 64 of word x // 64.

    Each row ends in at least one spare bit, which keeps it apart from the next.
    """
    height, width = mask.shape
    rows = np.zeros((height, 8 * (width // 64 + 1)), np.uint8)
    rows[:, : (width + 7) // 8] = np.packbits(mask, axis=1, bitorder="little")
    return rows.view(np.uint64)


def unpack(bits: np.ndarray, width: int | None = None) -> np.ndarray:
    return np.unpackbits(bits.view(np.uint8), axis=-1, count=width, bitorder="little").view(bool)


@jit
def _row(words: np.ndarray, index: int) -> tuple:
    """Each pixel's west neighbour, itself and its east neighbour, for word `index + 1`."""
    word = words[index + 1]
    return word << _ONE | words[index] >> _LAST, word, word >> _ONE | words[index + 2] << _LAST


@jit
def _peel(above: np.ndarray, here: np.ndarray, below: np.ndarray, out: np.ndarray, second: bool) -> bool:
    """One half of an iteration. The inputs start a word before `out`. Says whether a pixel went."""
    changed = np.uint64(0)
    for index in range(len(out)):
        nw, n, ne = _row(above, index)
        w, centre, e = _row(here, index)
        sw, s, se = _row(below, index)
        a, b, c, d = ~e & (ne | n), ~n & (nw | w), ~w & (sw | s), ~s & (se | e)
        one_crossing = (a ^ b ^ c ^ d) & ~(a & b | c & d)
        a, b, c, d = e | ne, n | nw, w | sw, s | se
        two, four = a & b | c & d | (a | b) & (c | d), a & b & c & d
        a, b, c, d = ne | n, nw | w, sw | s, se | e
        two, four = two & (a & b | c & d | (a | b) & (c | d)), four & a & b & c & d
        sheltered = (sw | s | ~nw) & w if second else (ne | n | ~se) & e
        removed = centre & one_crossing & two & ~four & ~sheltered
        out[index] = centre ^ removed
        changed |= removed
    return bool(changed)


@jit
def thin(bits: np.ndarray) -> np.ndarray:
    """Thin a packed map to lines one pixel wide."""
    size, step = bits.size, bits.shape[1]
    start = step + 1
    source, target = np.zeros(size + 2 * start, np.uint64), np.zeros(size + 2 * start, np.uint64)
    source[start : start + size] = bits.ravel()
    changed = True
    while changed:
        changed = False
        for second in (False, True):
            changed |= _peel(source, source[step:], source[2 * step :], target[start : start + size], second)
            source, target = target, source
    return source[start : start + size].reshape(bits.shape)
