"""OME-Zarr folders, through ngff-zarr, which knows every version of their metadata."""

from contextlib import ExitStack
from typing import Any

import numpy as np

from torchtex.files.arrays import ArrayRaster, needing_extra
from torchtex.files.raster import Layers, Placement, unnamed_axes
from torchtex.files.spacing import METRES, Spacing, unit_named


class Zarr(ArrayRaster):
    """The finest level of an OME-Zarr, or a plain array."""

    def _open(self, opened: ExitStack, layers: Layers | None) -> None:
        with needing_extra():
            import ngff_zarr
            import zarr

        node = zarr.open(self.path, mode="r")
        if isinstance(node, zarr.Array):
            if node.ndim < 2:
                raise ValueError(f"it must have at least 2 axes, got shape {node.shape}")
            axes, unsure = unnamed_axes("YX".rjust(node.ndim, "Q"), node.shape, layers)
            header = self._adopt(node, axes.replace("Q", "I"), node.dtype, node.chunks[-min(node.ndim, 3)])
            self.header = header._replace(kind="Zarr", unsure=unsure, tiled=True)
            return
        levels = ngff_zarr.from_ngff_zarr(self.path.absolute())
        image, omero = levels.images[0], levels.metadata.omero
        axes = "".join(name.upper() if name in ("t", "c", "z", "y", "x") else "I" for name in image.dims)
        finest = levels.metadata.datasets[0].path
        nested = not isinstance(node.get(finest), zarr.Array)  # by bioformats2raw
        array: Any = node["0/" * nested + finest]  # not the image's own, whose Dask threads do not fork
        header = self._adopt(array, axes, array.dtype, dict(zip(axes, array.chunks, strict=True)).get("Z", 1))
        units, names = image.axes_units or {}, [channel.label for channel in omero.channels] if omero else []
        steps = {name: (image.scale.get(name, 1.0), units.get(name)) for name in image.dims}
        origin = {name: image.translation.get(name, 0.0) for name in image.dims}
        spacing = Spacing.of(steps["y"], steps["x"], steps.get("z"))
        self.header = header._replace(
            kind="Zarr",
            spacing=spacing,
            tiled=True,
            band_names=tuple(map(str, names)) if len(names) == header.bands and all(names) else (),
            placement=_placement(image) if spacing and spacing.unit else None,
            native=tuple((name, (*steps[name], origin[name])) for name in image.dims),
        )


def _placement(image: Any) -> Placement:
    """In metres, since a mask may have another unit than its image."""
    metres = np.array([METRES[unit_named(image.axes_units.get(name)) or "m"] for name in "xyz"])
    scale, origin = (
        [values.get(name, 0) for name in "xyz"] * metres for values in (image.scale, image.translation)
    )
    return Placement(tuple(map(tuple, np.c_[np.diag(scale), origin].tolist())), "Zarr")
