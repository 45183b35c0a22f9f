"""Expansion moves on reduced graphs, from coarse to fine."""

import numpy as np

from .._kernels.loops import expansion as kernels
from .mincut import minimum_cut
from .potts import STEPS, Potts

_FEW_PIXELS = 256  # up to here, full moves are as quick as reduced ones
_RINGS = 2  # a block's width: how far a border from the level above may be off
_CYCLES = 4  # over the labels, at full resolution; those after the first only revisit what changed
_FULL_CYCLES = 100  # a guard against rounding errors that undo each other; convergence takes about five
# A seed gains this share of its edges' weight. Whatever gains less per pixel pays for its border only if it
# is about 8 pixels thick, and then a coarser level finds it.
_SEED_SHARE = 1 / 16
# Coarse levels blur weak edges, so uneven weights lower that bar, by this share of their spread.
# Pixels with flat costs then join the move, and a border can jump across them to a weak edge.
_SPREAD_SHARE = 1 / 256
# Nodes in one graph, at about 400 bytes each. Small graphs stay in cache; large ones can flip broad areas.
_LOCAL_NODES, _BROAD_NODES = 2**16, 2**19


def minimise(model: Potts, initial: np.ndarray | None, exact: bool, cycles: int = _CYCLES) -> np.ndarray:
    """Labels (H, W) of low energy, in int32."""
    if model.strongest == 0 or len(model.costs) == 1:
        return model.nearest()
    if initial is not None:
        initial = model.originals[initial]
    if model.lowest.size <= _FEW_PIXELS:
        labelling = _Labelling(model, model.nearest() if initial is None else initial)
        return labelling.converge()
    if initial is None:
        labelling = _Labelling(model, _coarse_labels(model, 1))
        labelling.refine(cycles)
    else:
        labelling = _Labelling(model, initial)
        labelling.refine(cycles, proposal=_coarse_labels(model, 2).ravel())
    return labelling.converge() if exact else labelling.labels


def _coarse_labels(model: Potts, halvings: int) -> np.ndarray:
    """The labels of a coarser model, at this one's size."""
    height, width = model.shape
    for _ in range(halvings):
        model = model.halved()
    labels = minimise(model, None, exact=False, cycles=1)
    return np.ascontiguousarray(labels.repeat(2**halvings, 1)[:, :width].repeat(2**halvings, 0)[:height])


def _where(mask: np.ndarray) -> np.ndarray:
    return np.flatnonzero(mask).astype(np.int32)


class _Labelling:
    """Labels that moves improve in place. No move raises the energy."""

    def __init__(self, model: Potts, labels: np.ndarray) -> None:
        self.labels, size = labels, labels.size
        self.alphas = sorted(set(model.originals.tolist()))
        links = np.zeros(model.shape, np.uint8)
        for k, (starts, stops) in enumerate(model.ends):
            links[starts] |= 1 << k
            links[stops] |= 16 << k
        weight, spread = model.weight, model.average - model.weakest
        self.grid = kernels.Grid(
            costs=model.costs.reshape(-1, size),
            weights=weight.reshape(-1, size) if isinstance(weight, np.ndarray) else None,
            unit=1.0 if isinstance(weight, np.ndarray) else weight,
            reach=model.connectivity * model.strongest,
            margin=model.connectivity * (model.weakest * _SEED_SHARE - spread * _SPREAD_SHARE),
            offsets=tuple(way * (down * model.shape[1] + right) for way in (1, -1) for down, right in STEPS),
            links=links.ravel(),
            labels=labels.ravel(),
            bars=np.empty(size, model.costs.dtype),
            free=np.zeros(size, np.uint8),
            scratch=np.empty(size + 1, np.int32),
        )
        kernels.set_bars(self.grid)

    def refine(self, cycles: int, proposal: np.ndarray | None = None) -> None:
        """Offer each label near its borders, near its seeds, and where the flat labels `proposal` have it."""
        grid = self.grid
        sites = _where(kernels.on_border(grid))
        owners = grid.labels[sites]
        if proposal is not None:
            disputed = _where(proposal != grid.labels)
            sites, owners = np.concatenate([sites, disputed]), np.concatenate([owners, proposal[disputed]])
        most_nodes = _LOCAL_NODES if proposal is None and grid.margin > 0 else _BROAD_NODES

        def expand_near(origins: np.ndarray, alpha: int) -> np.ndarray:
            return self._expand(kernels.surround(grid, origins, alpha, _RINGS), alpha, most_nodes)

        changes = []
        for alpha in self.alphas:
            # Settling the seeds among themselves removes scattered noise, and leaves lines and blobs.
            seeds, switched = kernels.settle(grid, kernels.seeds(grid, alpha), alpha)
            origins = np.concatenate([seeds, switched, sites[owners == alpha]])
            changes.append(np.concatenate([switched, expand_near(origins, alpha)]))
        for alpha in self.alphas * (cycles - 1):
            changed = np.concatenate(changes)
            if not len(changed):
                break
            changes = [*changes[1:], expand_near(kernels.relevant(grid, changed, alpha), alpha)]

    def converge(self) -> np.ndarray:
        """Offer each label to every pixel until none is taken. Returns the labels."""
        spent = 0  # labels in a row that have nothing left to take
        for alpha in self.alphas * _FULL_CYCLES:
            changed = self._expand(_where(self.grid.labels != alpha), alpha, self.labels.size)
            spent = 1 if len(changed) else spent + 1
            if spent == len(self.alphas):
                break
        return self.labels

    def _expand(self, pixels: np.ndarray, alpha: int, most_nodes: int) -> np.ndarray:
        """Make the best move over `pixels`, in bands of rows if need be. Returns those that switch."""
        if not len(pixels):
            return pixels
        pixels.sort()  # sweeps in memory order are twice as quick on large images
        undecided, *switched = kernels.settle(self.grid, pixels, alpha)
        undecided.sort()
        for first in range(0, len(undecided), most_nodes):
            band = undecided[first : first + most_nodes]
            gains, *edges = kernels.graph(self.grid, band, alpha)
            # Label 0 wins ties: it takes all but the smallest set that is better off staying.
            switched.append(band[minimum_cut(gains, *edges) if alpha else ~minimum_cut(-gains, *edges)])
            kernels.relabel(self.grid, switched[-1], alpha)
        return np.concatenate(switched)
