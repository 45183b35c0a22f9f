"""The job that writes descriptors."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from torchtex._checks import check_choice, check_integer
from torchtex.features.descriptor import to_grey
from torchtex.features.missing import FILL_REACH, fill_missing
from torchtex.features.registry import make_descriptor
from torchtex.files.folders import is_tiff
from torchtex.files.pixels import open_raster, read_header, settle
from torchtex.files.raster import Header, Layers
from torchtex.files.results import Layout, Style, write_result
from torchtex.runs.job import MOST_WHOLE_PIXELS, TILE_SIDE, Job, own_copy, tiled_past
from torchtex.runs.stamps import Stamp, file_digest
from torchtex.textons.pca import PCA

MOST_WHOLE_VALUES, TILE_VALUES = 1 << 27, 1 << 25
PCA_VECTORS, PCA_FILES, PCA_TILES = 100_000, 200, 16


class Features(Job):
    """Float32 vectors `(D, H, W)` or codes `(H, W)`, by a descriptor or by what `make_descriptor` takes.

    With `grey`, it describes the luma of RGB images. `format` is "npy" or "tif"; by default, TIFFs and stacks
    give TIFFs. A module of your own is run in tiles only if it has a `radius`.
    """

    noun = "feature maps"

    def __init__(
        self,
        descriptor: nn.Module | str | Mapping[str, Any],
        *,
        grey: bool = False,
        format: str | None = None,
    ) -> None:
        check_choice(format, "format", (None, "npy", "tif"))
        descriptor = own_copy(
            descriptor if isinstance(descriptor, nn.Module) else make_descriptor(descriptor)
        )
        super().__init__(descriptor, grey)
        self.descriptor, self.grey, self.format = descriptor, grey, format
        self.bins: int | None = getattr(descriptor, "bins", None)
        self.radius: int | None = getattr(descriptor, "radius", None)
        self.pca: PCA | None = None
        self.depths: dict[int, int] = {}

    def takes(self, bands: int) -> bool:
        return self._probed_depth(bands) > 0

    def depth(self, header: Header) -> int:
        # The header's count may include an alpha band.
        return next(filter(None, map(self._probed_depth, (header.bands, header.bands - 1 or 3, 1))), 1)

    def layout(self, header: Header) -> Layout:
        if self.radius is None:
            return Layout(header.sizes)
        depth = self.depth(header)
        side = next(
            (side for side in (TILE_SIDE, TILE_SIDE // 2) if side**2 * depth <= TILE_VALUES), TILE_SIDE // 4
        )
        return tiled_past(header, min(MOST_WHOLE_PIXELS, MOST_WHOLE_VALUES // depth), side)

    def halo(self, header: Header) -> int:
        return (self.radius or 0) + FILL_REACH * header.may_lack_data

    def suffix(self, path: Path, header: Header) -> str:
        return f".{self.format or ('tif' if is_tiff(path) or len(header.sizes) > 1 else 'npy')}"

    def score(self, batch: Tensor) -> list[Tensor]:
        batch = to_grey(batch) if self.grey else batch
        missing = ~batch.isfinite().all(1)
        whole = batch.is_cpu and not missing.any()
        as_it_is = whole or getattr(self.descriptor, "skips_missing", False)
        result = self.descriptor(batch if as_it_is else fill_missing(batch))
        if result.shape[-2:] != batch.shape[2:] or result.ndim != (4 if self.bins is None else 3):
            wanted = "(B, D, H, W), or (B, H, W) and have `bins`"
            raise TypeError(f"descriptor must give {wanted}; {tuple(batch.shape)} gave {tuple(result.shape)}")
        if self.bins is not None:
            return [result if whole else result.masked_fill(missing, self.bins)]
        result = (self.pca(result) if self.pca else result).float()
        return [result if whole else result.masked_fill(missing[:, None], torch.nan)]

    def write(self, path: Path, tiles: Iterator[np.ndarray], header: Header, stamp: Stamp) -> None:
        style = Style(planes=True, no_data=np.nan)
        if self.bins is not None:
            dtype = np.min_scalar_type(self.bins if header.may_lack_data else self.bins - 1)
            tiles = (tile.astype(dtype) for tile in tiles)
            style = Style(no_data=self.bins if header.may_lack_data else None)
        write_result(path, tiles, self.layout(header), header, style, stamp.__str__)

    def fit_components(self, count: int, paths: Sequence[Path], layers: Layers | None = None) -> Self:
        """Keep `count` principal components, the same for all images, fitted on files spread over `paths`."""
        check_integer(count, "components")
        if self.bins is not None:
            raise ValueError("principal components need vectors, but this descriptor gives codes")
        chosen = _spread([*map(Path, paths)], PCA_FILES)
        generator, errors, self.pca = torch.Generator().manual_seed(0), [], None
        samples: dict[Path, Tensor] = {}
        for path in chosen:
            try:
                samples[path] = self._sample(path, layers, PCA_VECTORS // len(chosen), generator)
            except (ValueError, OSError) as error:  # reported when its turn comes
                errors.append(error)
        if not samples:
            raise errors[0]
        if len(depths := {points.shape[1]: path for path, points in samples.items()}) > 1:
            first, second, *_ = depths.values()
            raise ValueError(
                f"principal components need as many channels in {first} as in {second}; try --grey"
            )
        points = torch.cat(list(samples.values()))
        self.pca = PCA(count, points.shape[1]).fit(points[points.isfinite().all(1)])
        # The axes' last bits vary with the thread count, so their sources stand for them.
        self.identify(self.descriptor, self.grey, count, [*map(file_digest, samples)])
        return self

    @torch.no_grad()
    def _sample(self, path: Path, layers: Layers | None, count: int, generator: torch.Generator) -> Tensor:
        with open_raster(path, settle(path, read_header(path, layers), self.suits).layers) as raster:
            layout, samples = self.layout(raster.header), []
            pages = _spread(range(len(layout.sizes)), PCA_TILES)
            places = _spread([(page, window) for page in pages for window in layout.windows(page)], PCA_TILES)
            for place in places:
                vectors = self.score(torch.from_numpy(raster.read(*place).floats())[None])[0][0].flatten(1)
                chosen = torch.randint(vectors.shape[1], (count // len(places) + 1,), generator=generator)
                samples.append(vectors[:, chosen])
        return torch.cat(samples, 1).T

    @torch.no_grad()
    def _probed_depth(self, bands: int) -> int:
        """0 if the descriptor refuses so many bands."""
        if bands not in self.depths:
            self.depths[bands], blank = 0, torch.zeros(1, bands, 32, 32, dtype=torch.float32, device="cpu")
            with suppress(Exception):  # a user's module may refuse the size, in any way
                described = self.descriptor(to_grey(blank) if self.grey else blank)
                self.depths[bands] = max(described.numel() // 32**2, 1)
        return self.depths[bands]


def _spread(items: Sequence[Any], most: int) -> list[Any]:
    count = min(len(items), most)
    return [items[(2 * i + 1) * len(items) // (2 * count)] for i in range(count)]
