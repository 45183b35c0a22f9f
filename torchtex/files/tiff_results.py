"""Results as TIFFs of their source's kind: ImageJ's, OME's, a GeoTIFF or a plain one."""

import math
from itertools import islice
from typing import Any, BinaryIO
from xml.etree import ElementTree
from xml.sax.saxutils import escape

import numpy as np
import tifffile

from torchtex.files.layout import Result
from torchtex.files.spacing import unit_named

PLAIN_TIFF_BYTES = (1 << 32) - (1 << 27)
STRIP_BYTES = 1 << 18
PACKING: dict[str, Any] = {"compression": "zlib", "compressionargs": {"level": 1}, "maxworkers": 1}
IMAGEJ_UNITS = {"µm": "micron", "in": "inch", "": "pixel", "Å": "\\u00C5"}  # its description is ASCII


def write_tiff(file: BinaryIO, result: Result) -> None:
    tiles, first, layout, _, style = result
    kind, (axes, shape) = _kind(result), _series(result)
    rgb = first.ndim == 3 and not style.planes
    options: dict[str, Any] = {"dtype": first.dtype, "software": "torchtex"}
    options["photometric"] = "rgb" if rgb else "minisblack"
    if (palette := style.palette(first)) is not None:
        options |= {"photometric": "palette", "colormap": palette.T.astype(np.uint16) * 257}
    if style.planes and kind not in ("ImageJ", "OME") and len(first) > 1:
        axes, options["planarconfig"] = f"{axes}SYX", "separate"
    else:
        axes += "CYX" if style.planes else "YXS" if rgb else "YX"
    options |= {"ImageJ": _as_imagej, "OME": _as_ome}.get(kind, _as_plain)(result, axes)
    if style.no_data is not None and (style.declared or result.source.geotags):
        options.setdefault("extratags", []).append(("GDAL_NODATA", "s", 0, str(style.no_data), True))

    pages, count = range(len(layout.sizes)), math.prod(shape)
    big = sum(math.prod(result.page_shape(page)) for page in pages) * first.itemsize > PLAIN_TIFF_BYTES
    imagej = kind == "ImageJ"  # which knows neither tiles nor BigTIFF, but reads on from a lone first page
    with tifffile.TiffWriter(file, bigtiff=big and not imagej, imagej=imagej, ome=kind == "OME") as writer:
        for series in (pages[start : start + count] for start in pages[::count]):
            options["shape"] = *shape, *result.page_shape(series[0])
            if style.planes or (imagej and (layout.side or big)):
                rows = max(STRIP_BYTES // (layout.sizes[series[0]][1] * first.itemsize), 1)
                room = writer.write(rowsperstrip=rows, returnoffset=True, truncate=big and imagej, **options)
                assert room is not None
                end = file.tell()
                result.fill(file, room[0], series)
                file.seek(end)
            else:
                tile = (layout.side, layout.side) if layout.side else None
                data = islice(tiles, count * len(layout.windows(series[0])))
                writer.write(data, tile=tile, **PACKING, **options)


def _kind(result: Result) -> str:
    source = result.source
    # A plain TIFF has no place for a depth.
    if source.kind != "ImageJ" and not (source.kind == "TIFF" and source.spacing and source.spacing.z):
        return source.kind
    fits = source.page_axes in ("", "T", "Z", "I", "TZ") and len(set(source.sizes)) == 1
    return "ImageJ" if fits and result.first.dtype.char in "BHf" else "OME"


def _series(result: Result) -> tuple[str, tuple[int, ...]]:
    """The axes and the shape of the pages that go together. Along any others, one series follows another."""
    kind, axes, shape = _kind(result), result.source.page_axes, result.source.page_shape
    if len(set(result.layout.sizes)) > 1:
        return "", ()
    if kind in ("ImageJ", "OME"):
        axes = "Z" if (kind, axes) == ("ImageJ", "I") else axes[len(axes.rstrip("TZ")) :]
    return axes, shape[len(shape) - len(axes) :]


def _as_imagej(result: Result, axes: str) -> dict[str, Any]:
    source, style, spacing = result.source, result.style, result.source.spacing
    about = {"axes": axes, **dict(source.native if source.kind == "ImageJ" else ())}
    unit = about.pop("unit", None)
    if spacing:
        same = str(unit).isascii() and unit_named(unit) == spacing.unit
        about["unit"] = unit if same else IMAGEJ_UNITS.get(spacing.unit, spacing.unit)
        about |= {"spacing": spacing.z} if spacing.z else {}
    if style.band_names:
        about["Labels"] = [*style.band_names] * len(source.sizes)
    if style.class_names:
        about["Info"] = "".join(f"class {value} = {name}\n" for value, name in style.class_names.items())
    return {"metadata": about, "resolution": spacing and (1 / spacing.x, 1 / spacing.y)}


def _as_ome(result: Result, axes: str) -> dict[str, Any]:
    source, style, spacing = result.source, result.style, result.source.spacing
    about = {"axes": axes, **dict(source.native if source.kind == "OME" else ())}
    if spacing:
        for axis, side in zip("XYZ", spacing.sides[::-1], strict=False):
            about |= {f"PhysicalSize{axis}": side, f"PhysicalSize{axis}Unit": spacing.unit or "pixel"}
    if style.band_names:
        about["Channel"] = {"Name": [*style.band_names]}
    if style.class_names:
        about["MapAnnotation"] = {f"class {value}": name for value, name in style.class_names.items()}
    return {"metadata": about, **_resolution(result)}


def _as_plain(result: Result, axes: str) -> dict[str, Any]:
    """Names go where GDAL, and so QGIS, looks for them."""
    source, style = result.source, result.style
    tags, items = [*source.geotags], ElementTree.Element("GDALMetadata")
    for band, name in enumerate(style.band_names):
        ElementTree.SubElement(
            items, "Item", name="DESCRIPTION", sample=str(band), role="description"
        ).text = name
    for value, name in style.class_names.items():
        ElementTree.SubElement(items, "Item", name=f"CLASS_{value}", sample="0").text = name
    for item in items:
        item.text = escape(item.text or "")  # GDAL unescapes twice
    if len(items):
        tags.append((42112, "s", 0, ElementTree.tostring(items, "unicode").encode(), True))
    alike = len(set(source.sizes)) == 1  # otherwise, metadata would make a series of each page
    resolution = {} if source.geotags else _resolution(result)
    return {"extratags": tags, "metadata": {"axes": axes} if alike else None, **resolution}


def _resolution(result: Result) -> dict[str, Any]:
    spacing = result.source.spacing
    spacing = spacing.to("cm") if spacing and spacing.unit else None
    if not spacing or min(spacing.y, spacing.x) < 2**-31:
        return {}
    return {"resolution": (1 / spacing.x, 1 / spacing.y), "resolutionunit": "CENTIMETER"}
