"""The job that writes descriptors."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from torchtex._checks import check_choice, check_integer
from torchtex._tiles import round_up
from torchtex.features.descriptor import to_grey
from torchtex.features.glcm import GLCM
from torchtex.features.missing import FILL_REACH, fill_missing
from torchtex.features.registry import make_descriptor
from torchtex.features.tiling import tile_grid
from torchtex.files.folders import is_tiff
from torchtex.files.pixels import open_raster, read_header
from torchtex.files.raster import Decoded, Header, Layers
from torchtex.files.results import Layout, Style
from torchtex.runs.band_names import feature_names
from torchtex.runs.job import (
    MOST_WHOLE_PIXELS,
    TILE_SIDE,
    Arrays,
    Encoded,
    Job,
    Scale,
    Tensors,
    own_copy,
    tiled_past,
)
from torchtex.runs.levels import Levels
from torchtex.runs.parallel import spread_over
from torchtex.runs.stamps import RESULT, Stamp, file_digest
from torchtex.runs.survey import Survey
from torchtex.textons.pca import PCA

MOST_WHOLE_VALUES, TILE_VALUES = 1 << 27, 1 << 25
PCA_VECTORS, PCA_FILES, PCA_TILES = 100_000, 200, 16


class Features(Job):
    """Float32 vectors `(D, H, W)` or codes `(H, W)`, by a descriptor or by what `make_descriptor` takes.

    With `grey`, it describes the luma of RGB images. `format` is "npy" or "tif"; by default, TIFFs and stacks
    give TIFFs. A module of your own is run in tiles only if it has a `radius`. The levels of a GLCM with no
    range divide `value_range`, in the files' own values, or else the bulk of the files' values.
    """

    noun, correctable = "feature maps", False

    def __init__(
        self,
        descriptor: nn.Module | str | Mapping[str, Any],
        *,
        grey: bool = False,
        format: str | None = None,
        value_range: Sequence[float] | None = None,
    ) -> None:
        check_choice(format, "format", (None, "npy", "tif"))
        if value_range is not None:
            GLCM(value_range=value_range)  # which checks it
        descriptor = own_copy(
            descriptor if isinstance(descriptor, nn.Module) else make_descriptor(descriptor)
        )
        super().__init__(descriptor, grey)
        self.descriptor, self.grey, self.format = descriptor, grey, format
        self.unreduced = self.key  # before any principal components
        self.levelled = [
            part for part in descriptor.modules() if isinstance(part, GLCM) and not part.value_range
        ]
        self.bins: int | None = getattr(descriptor, "bins", None)
        self.radius: int | None = getattr(descriptor, "radius", None)
        self.pca: PCA | None = None
        self.components = 0
        self.named: dict[tuple[str, ...], list[str]] = {}  # its values' names, by those of the bands
        self.depths: dict[int, int] = {}
        self.bulky, self.stated = self.bins is None, value_range
        self.levels: Levels | None = None
        if value_range is not None and not self.levelled:
            raise ValueError("value_range is for a descriptor with grey levels and no range of its own")

    def for_inputs(self, survey: Survey) -> Job:
        if self.levels or not self.levelled:
            return self
        job = copy.deepcopy(self)
        job._choose_levels(survey.inputs, survey.layers)
        return job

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

    def block(self, header: Header) -> tuple[int, ...] | None:
        return None if self.format or self.radius is None else super().block(header)

    def halo(self, header: Header) -> int:
        return round_up((self.radius or 0) + FILL_REACH * header.may_lack_data, tile_grid(self.descriptor))

    def suffix(self, path: Path, header: Header) -> str:
        if header.kind in ("NIfTI", "Zarr") and not self.format:
            return super().suffix(path, header)
        return f".{self.format or ('tif' if is_tiff(path) or len(header.sizes) > 1 else 'npy')}"

    def stamp(self, plain: Stamp, path: Path, header: Header) -> Stamp:
        return plain._replace(value_ranges=self.levels.ranges if self.levels else None)

    def check(self, samples: Iterable[Decoded]) -> None:
        if self.levels:
            self.levels.check(samples)

    def score(self, batch: Tensor, scale: Scale) -> Tensors:
        for part in self.levelled:
            part.value_range = self.levels.scaled(scale) if self.levels else None
        batch = to_grey(batch) if self.grey else batch
        missing = ~batch.isfinite().all(1)
        whole = batch.is_cpu and not missing.any()
        as_it_is = whole or getattr(self.descriptor, "skips_missing", False)
        result = self.descriptor(batch if as_it_is else fill_missing(batch))
        if result.shape[-2:] != batch.shape[2:] or result.ndim != (4 if self.bins is None else 3):
            wanted = "(B, D, H, W), or (B, H, W) and have `bins`"
            raise TypeError(f"descriptor must give {wanted}; {tuple(batch.shape)} gave {tuple(result.shape)}")
        if self.bins is not None:
            codes = result if whole else result.masked_fill(missing, self.bins)
            return {RESULT: codes.to(torch.uint8 if self.bins <= 0xFF else torch.int32)}
        result = (self.pca(result) if self.pca else result).float()
        return {RESULT: result if whole else result.masked_fill(missing[:, None], torch.nan)}

    def encode(self, results: Arrays, header: Header) -> Encoded:
        if self.bins is not None:
            dtype = np.min_scalar_type(self.bins if header.may_lack_data else self.bins - 1)
            results = {RESULT: results[RESULT].astype(dtype, copy=False)}
        return super().encode(results, header)

    def style(self, output: str, header: Header, first: np.ndarray | None = None) -> Style:
        if self.bins is not None:
            return Style(no_data=self.bins if header.may_lack_data else None)
        count = self.components or (self.depth(header) if first is None else len(first))
        return Style(planes=True, no_data=np.nan, band_names=self._band_names(header, count))

    def fit_components(self, count: int, paths: Sequence[Path], layers: Layers | None = None) -> Self:
        """Keep `count` principal components, the same for all images, fitted on files spread over `paths`."""
        check_integer(count, "components")
        if self.bins is not None:
            raise ValueError("principal components need vectors, but this descriptor gives codes")
        chosen = spread_over([*map(Path, paths)], PCA_FILES)
        if self.levelled and not self.levels:
            self._choose_levels([*map(Path, paths)], layers)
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
        self.components = count
        # The axes' last bits vary with the thread count, so their sources stand for them.
        self.identify(self.unreduced, count, [*map(file_digest, samples)])
        return self

    def _choose_levels(self, paths: Sequence[Path], layers: Layers | None) -> None:
        self.levels = Levels(paths, layers, self.settled, self.stated)
        self.notes = self.levels.notes()
        self.identify(self.key, self.levels)
        self.unreduced = self.key

    def _band_names(self, header: Header, count: int) -> list[str]:
        if self.pca:
            return [f"component {number}" for number in range(1, count + 1)]
        bands = header.band_names or [f"band {number}" for number in range(1, header.bands + 1)]
        seen = ("luma",) if self.grey and len(bands) == 3 else tuple(bands)
        if seen not in self.named:
            self.named[seen] = feature_names(self.descriptor, seen, count)
        return self.named[seen]

    @torch.no_grad()
    def _sample(self, path: Path, layers: Layers | None, count: int, generator: torch.Generator) -> Tensor:
        with open_raster(path, self.settled(path, read_header(path, layers)).layers) as raster:
            layout, samples = self.layout(raster.header), []
            pages = spread_over(range(len(layout.sizes)), PCA_TILES)
            places = spread_over(
                [(page, window) for page in pages for window in layout.windows(page)], PCA_TILES
            )
            for place in places:
                decoded = raster.read(*place)
                image = torch.from_numpy(decoded.floats())
                vectors = self.score(image[None], Scale.of(decoded))[RESULT][0].flatten(1)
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
