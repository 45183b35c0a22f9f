"""One picture at a time as napari's layers: the image, its labels, where they are unsure, and the strokes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from napari.layers import Image, Labels, Layer
from napari.utils.colormaps import DirectLabelColormap

from torchtex._tiles import Box
from torchtex.files.labels import as_rgb
from torchtex.painting.labeller import UNSURE, Overlay
from torchtex.painting.pictures import BandPixels, Picture
from torchtex.painting.project import PaintClass

LABELS, DOUBT, STROKES = "labels", "unsure", "strokes"
OPACITIES = {LABELS: 0.35, DOUBT: 0.8, STROKES: 1.0}
BAND_COLOURS = "red", "green", "blue", "magenta", "cyan", "yellow"
BRUSH = 5
CONTRAST_PIXELS = 1 << 16


class Shown(NamedTuple):
    pixels: np.ndarray
    limits: tuple[float, float]


def shown_bands(picture: Picture) -> list[Shown]:
    """This reads the file, so it is not for the window's thread."""
    shown = []
    for pixels in picture.pixels.shown():
        sample = pixels.flat[:: (1 + pixels.size // CONTRAST_PIXELS) | 1].astype(float)
        low, high = (
            np.percentile(sample[np.isfinite(sample)], (0.1, 99.9)) if np.isfinite(sample).any() else (0, 1)
        )
        shown.append(Shown(pixels, (low, high if high > low else low + 1)))
    return shown


def bands_of(layers: Sequence[Image]) -> list[Any]:
    bands = []
    for layer in layers:
        pixels = layer.data[0] if layer.multiscale else layer.data
        bands += [pixels[..., band] for band in range(3)] if layer.rgb else [pixels]
    return bands


class Canvas:
    """`follow` hears of edits (True) and of other views (False). `say` gets what the user should know."""

    def __init__(self, viewer: Any, follow: Callable[[bool], object], say: Callable[[str], object]) -> None:
        self.viewer, self.follow, self.say = viewer, follow, say
        self.overlay: Overlay | None = None
        self.layers: dict[str, Labels] = {}
        self.images: list[Image] = []  # that were made here
        self.adopted: dict[Picture, list[Image]] = {}  # the user's own
        self._classes: Mapping[int, PaintClass] = {}
        self._placement: dict[str, Any] = {}
        self._ring: Layer | None = None
        self._arranging = False
        viewer.layers.events.removed.connect(self._removed)

    def adopt(self, picture: Picture, layers: list[Image]) -> None:
        self.adopted[picture] = layers
        self.images = [layer for layer in self.images if layer not in layers]
        for layer in layers:
            layer.events.data.connect(lambda _: self._image_changed(picture))

    def show(self, picture: Picture, bands: Sequence[Shown]) -> None:
        if picture.strokes is None:
            picture.strokes = np.zeros(picture.shape, np.uint8)
        with self._arranged():
            if self.overlay and len(self.overlay.picture.shape) != len(picture.shape):
                self._remove([*self.layers.values(), *self.images])
            self.overlay = Overlay(picture)
            for layer in chain(*self.adopted.values()):
                layer.visible = layer in self.adopted.get(picture, ())
            self._placement = self._placed(picture)
            self._show_image(picture, bands)
            for name, layer in self.layers.items():
                layer.data = self._arrays()[name]
                for key, value in self._placement.items():
                    setattr(layer, key, value)
            if layer := self.layers.get(STROKES):
                layer.editable = False  # which clears its history: undoing must not reach another picture
                layer.editable, layer.mode = True, "paint"
            self.restore()
            self.viewer.reset_view()

    def restore(self) -> None:
        """Make any of our layers that is missing. They lie on top, with the strokes selected."""
        layers = self.viewer.layers
        with self._arranged():
            for name, array in self._arrays().items():
                if name not in self.layers:
                    self.layers[name] = self._labels_layer(name, array)
            ours = [self.layers[name] for name in self._arrays()] + [self._ring] * (
                self._ring in list(layers)
            )
            if list(layers)[len(layers) - len(ours) :] != ours:
                for layer in ours:
                    layers.move(layers.index(layer), len(layers))
            layers.selection.active = self.layers.get(STROKES)

    def colour(self, classes: Mapping[int, PaintClass]) -> None:
        self._classes = classes
        with self._arranged():
            for name in self.layers.keys() - {DOUBT}:
                self.layers[name].colormap = self._colormap(name)

    def choose(self, value: int) -> None:
        """Take up the brush, with this class."""
        self.restore()
        if layer := self.layers.get(STROKES):
            layer.visible, layer.selected_label, layer.mode = True, value, "paint"

    def view(self) -> Box:
        """The part of the picture that is on the screen."""
        assert self.overlay
        shape, layer = self.overlay.picture.shape, self.layers.get(STROKES) or self.layers.get(LABELS)
        if layer is None or self.viewer.dims.ndisplay == 3:
            return tuple(slice(0, side) for side in shape)
        box = [slice(int(first), int(last) + 1) for first, last in layer.corner_pixels.T]
        if len(shape) == 3:
            axis = next(
                axis
                for axis in range(3)
                if axis - 3 + self.viewer.dims.ndim not in self.viewer.dims.displayed
            )
            place = min(max(round(layer.world_to_data(self.viewer.dims.point)[axis]), 0), shape[axis] - 1)
            box[axis] = slice(place, place + 1)
        return tuple(box)

    def redraw(self, box: Box) -> None:
        """Show a part of the overlay anew. Sending all of a large one to the screen would stall it."""
        view, dims = self.view(), self.viewer.dims
        upright = tuple(dims.displayed) == (dims.ndim - 2, dims.ndim - 1)
        if upright and len(box) == 3 and not box[0].start <= view[0].start < box[0].stop:
            return
        page, (rows, columns) = [span.start for span in view[:-2]], box[-2:]
        for name in self.layers.keys() - {STROKES}:
            if (layer := self.layers[name]).visible and upright and not layer.contour:
                offset = [rows.start, columns.start]
                layer.events.labels_update(data=layer.data[*page, rows, columns], offset=offset)
                layer.refresh(data_displayed=False, highlight=False, extent=False)  # its thumbnail
            elif layer.visible:
                layer.refresh(extent=False)

    def go_to(self, place: Sequence[int], radius: float) -> None:
        """Bring a pixel into view, and ring it until the next stroke."""
        self.restore()
        with self._arranged():
            world, dims = self.layers[STROKES].data_to_world(place), self.viewer.dims
            dims.set_point(range(dims.ndim - len(world), dims.ndim), world)
            if not all(span.start <= at < span.stop for at, span in zip(place, self.view(), strict=True)):
                self.viewer.camera.center = [dims.point[axis] for axis in dims.displayed]
            self.clear_ring()
            self._ring = self.viewer.add_points(
                [place],
                name="paint here",
                size=2 * radius,
                face_color="transparent",
                border_color="yellow",
                border_width=0.08,
                **self._placement,
            )
            self.viewer.layers.selection.active = self.layers[STROKES]

    def clear_ring(self) -> None:
        if self._ring is not None:
            with self._arranged():
                self._remove([self._ring])
                self.viewer.layers.selection.active = self.layers.get(STROKES)
        self._ring = None

    def _arrays(self) -> dict[str, Any]:
        if self.overlay is None:
            return {}
        return {
            LABELS: self.overlay.labels,
            DOUBT: self.overlay.unsure,
            STROKES: self.overlay.picture.strokes,
        }

    def _placed(self, picture: Picture) -> dict[str, Any]:
        axes, spacing = len(picture.shape), picture.header.spacing
        if layers := self.adopted.get(picture):
            return {key: getattr(layers[0], key) for key in ("scale", "translate", "affine")}
        deep = spacing.z / spacing.x if spacing and spacing.z and picture.header.has_slices else 1
        scale = (deep, spacing.y / spacing.x if spacing else 1, 1)[-axes:]
        return {"scale": scale, "translate": (0,) * axes, "affine": np.eye(axes + 1)}

    def _show_image(self, picture: Picture, bands: Sequence[Shown]) -> None:
        """Layers are used again where they fit, since making one takes napari a moment."""
        rgb = [pixels.ndim > len(picture.shape) for pixels, _ in bands]
        if [layer.rgb for layer in self.images] != rgb:
            self._remove(self.images)
        for number, (pixels, limits) in enumerate(bands):
            if number == len(self.images):
                look = {"colormap": BAND_COLOURS[number], "blending": "additive"} if len(bands) > 1 else {}
                layer = Image(pixels, rgb=rgb[number], contrast_limits=limits, **look, **self._placement)
                layer.events.data.connect(lambda _: self._image_changed(None))
                self.viewer.layers.insert(number, layer)
                self.images.append(layer)
            else:
                layer = self.images[number]
                layer.data, layer.scale = pixels, self._placement["scale"]
                layer.contrast_limits_range = layer.contrast_limits = limits
            layer.name = picture.name + f" {BAND_COLOURS[number]}" * (len(bands) > 1)

    def _labels_layer(self, name: str, array: np.ndarray) -> Labels:
        look = {"opacity": OPACITIES[name], "colormap": self._colormap(name), "visible": name != DOUBT}
        layer = self.viewer.add_labels(array, name=name, **look, **self._placement)
        if name == STROKES:
            layer.brush_size, layer.mode = BRUSH, "paint"
            layer.events.paint.connect(self._painted)
            layer.events.data.connect(self._strokes_replaced)
            layer.events.set_data.connect(self._redrawn)  # as after undoing, or on another slice
        else:
            layer.editable = False
        return layer

    def _colormap(self, name: str) -> DirectLabelColormap:
        colours: dict[Any, Any]
        if name == DOUBT:
            colours = {shade: (1, 0, 1, shade / len(UNSURE)) for shade in range(1, len(UNSURE) + 1)}
        else:
            colours = {value: (*as_rgb([one.colour])[0] / 255, 1) for value, one in self._classes.items()}
        return DirectLabelColormap(color_dict={None: (1, 1, 1, 1), 0: (0, 0, 0, 0), **colours})

    def _painted(self, _: object) -> None:
        self.follow(True)

    def _redrawn(self, _: object) -> None:
        if not self._arranging:
            self.follow(False)

    def _strokes_replaced(self, _: object) -> None:
        if self._arranging or not self.overlay:
            return
        layer, picture = self.layers[STROKES], self.overlay.picture
        given = np.asarray(layer.data)
        fits = given.shape == picture.shape and 0 <= given.min() <= given.max() <= np.iinfo(np.uint8).max
        picture.strokes = np.ascontiguousarray(given, np.uint8) if fits else picture.strokes
        with self._arranged():
            layer.data = picture.strokes
        self.follow(True)
        if not fits:
            self.say(f"Strokes must have the shape {picture.shape} and values up to 255, so yours are kept.")

    def _image_changed(self, picture: Picture | None) -> None:
        if self._arranging or (picture and picture not in self.adopted):
            return
        if picture is None:
            self.say(
                "The image's layer was changed, but not its file. To paint on it, use it as a new image."
            )
            return
        bands = bands_of(self.adopted[picture])
        if [tuple(band.shape) for band in bands] != [picture.shape] * picture.header.bands:
            self.say(f"{picture.name} has changed in size. Your strokes stay with the image as it was.")
            return
        picture.pixels = BandPixels(bands)
        self.follow(True)
        self.say(f"{picture.name} has changed, so it is described again.")

    def _removed(self, event: Any) -> None:
        layer = event.value
        self.layers = {name: own for name, own in self.layers.items() if own is not layer}
        self.images = [own for own in self.images if own is not layer]
        was_theirs = [picture for picture, layers in self.adopted.items() if layer in layers]
        for picture in was_theirs:
            del self.adopted[picture]
        if (
            not self._arranging
            and self.overlay
            and (len(self.layers) < len(OPACITIES) or was_theirs or not self.has_image)
        ):
            self.say("A layer was deleted. Your strokes are safe: choose a class to bring it back.")

    @property
    def has_image(self) -> bool:
        return bool(self.images or (self.overlay and self.overlay.picture in self.adopted))

    def _remove(self, layers: Sequence[Layer]) -> None:
        for layer in list(layers):
            if layer in self.viewer.layers:
                self.viewer.layers.remove(layer)

    @contextmanager
    def _arranged(self) -> Iterator[None]:
        """Our own changes to layers are not the user's."""
        before, self._arranging = self._arranging, True
        try:
            yield
        finally:
            self._arranging = before
