"""OME-Zarr folders, through ngff-zarr, which knows every version of their metadata."""

from contextlib import ExitStack

import numpy as np

from torchtex.files.arrays import ArrayRaster, needing_extra
from torchtex.files.raster import Layers, Placement, unnamed_axes
from torchtex.files.spacing import Spacing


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
            self.header = header._replace(kind="Zarr", unsure=unsure)
            return
        levels = ngff_zarr.from_ngff_zarr(self.path.absolute())
        image, omero = levels.images[0], levels.metadata.omero
        axes = "".join(name.upper() if name in ("t", "c", "z", "y", "x") else "I" for name in image.dims)
        depth = dict(zip(axes, image.data.chunksize, strict=True)).get("Z", 1)
        header = self._adopt(image.data, axes, image.data.dtype, depth)
        units, names = image.axes_units or {}, [channel.label for channel in omero.channels] if omero else []
        steps = {name: (image.scale.get(name, 1.0), units.get(name)) for name in image.dims}
        origin = {name: image.translation.get(name, 0.0) for name in image.dims}
        matrix = np.c_[
            np.diag([steps.get(name, [1])[0] for name in "xyz"]), [origin.get(n, 0) for n in "xyz"]
        ]
        spacing = Spacing.of(steps["y"], steps["x"], steps.get("z"))
        self.header = header._replace(
            kind="Zarr",
            spacing=spacing,
            band_names=tuple(names) if len(names) == header.bands and all(names) else (),
            placement=Placement(tuple(map(tuple, matrix.tolist())), "Zarr")
            if spacing and spacing.unit
            else None,
            native=tuple((name, (*steps[name], origin[name])) for name in image.dims),
        )
