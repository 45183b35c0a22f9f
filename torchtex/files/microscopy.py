"""What ImageJ, OME and the makers of microscopes say in a TIFF: its spacing, bands and other files."""

import re
from html import unescape
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import tifffile

from torchtex.files.folders import is_tiff
from torchtex.files.raster import Header
from torchtex.files.spacing import Spacing, unit_named

IMAGEJ_KEPT = "unit", "finterval", "fps", "tunit", "xorigin", "yorigin", "zorigin"
OME_KEPT = "TimeIncrement", "TimeIncrementUnit"
RESOLUTION_UNITS = {2: "in", 3: "cm", 4: "mm", 5: "µm"}


def described(header: Header, file: tifffile.TiffFile, series: list[tifffile.TiffPageSeries]) -> Header:
    """The header of these `series`, with what the file's metadata adds to it."""
    page = series[0].keyframe
    if series[0].kind == "ome":
        return _by_ome(header, file, series)
    spacing = _by_maker(file)
    if about := file.imagej_metadata:
        labels = about.get("Labels", [])
        names = [label.partition("\n")[0] for label in ([labels] if isinstance(labels, str) else labels)]
        header = header._replace(
            kind="ImageJ",
            band_names=_names(names[: header.bands], header) if "C" in series[0].axes else (),
            native=tuple((key, about[key]) for key in IMAGEJ_KEPT if key in about),
        )
    elif series[0].kind == "shaped":  # tifffile keeps ImageJ's keys in a description of its own
        about = (file.shaped_metadata or [{}])[0]
    (across, down), unit = page.resolution, unit_named((about := about or {}).get("unit"))
    if unit:
        # ImageJ takes the 72 or 300 dpi of any file that it opens for a calibration, and saves it as one.
        doubtful = unit in ("in", "cm") and not Spacing.of_density(down, across, unit)
        if not doubtful and across and down:
            depth = about.get("spacing"), about.get("zunit", unit)
            spacing = Spacing.of((1 / down, about.get("yunit", unit)), (1 / across, unit), depth)
    elif about.get("spacing") and across and down:  # a voxel's proportions
        spacing = Spacing.of((1 / down, ""), (1 / across, ""), (about["spacing"], ""))
    elif not spacing and page.resolutionunit in RESOLUTION_UNITS:
        spacing = Spacing.of_density(down, across, RESOLUTION_UNITS[page.resolutionunit])
        spacing = spacing and spacing.to_handy_unit()
    return header._replace(spacing=spacing)


def open_set(path: Path) -> tuple[Path, tifffile.TiffFile]:
    """A TIFF, opened. A file of an OME set may only name the one that describes the whole."""
    file = tifffile.TiffFile(path)
    pointer = file.is_ome and re.search(r'BinaryOnly[^>]*MetadataFile="([^"]+)"', file.ome_metadata or "")
    if not (pointer and (leader := path.parent / unescape(pointer[1])).is_file()):
        return path, file
    file.close()
    if is_tiff(leader):
        return leader, tifffile.TiffFile(leader)
    return path, tifffile.TiffFile(path, omexml=leader.read_text("utf-8"))


def ome_parts(path: Path, file: tifffile.TiffFile) -> tuple[Path, ...]:
    """The files of a set, or none. A lone file that was renamed still goes by its old name within."""
    if not file.is_ome or "FileName" not in (text := file.ome_metadata or ""):
        return ()
    xml = ElementTree.fromstring(text)
    names = {uuid.get("FileName") for uuid in xml.iterfind(".//{*}UUID") if uuid.text != xml.get("UUID")}
    others = {path.parent / name for name in names if name} - {path}
    if lost := sorted(other for other in others if not other.exists()):
        raise ValueError(f"it is one of a set of files, which lacks {lost[0]}")
    return tuple(sorted({path, *others})) if others else ()


def _by_ome(header: Header, file: tifffile.TiffFile, series: list[tifffile.TiffPageSeries]) -> Header:
    xml = ElementTree.fromstring(file.ome_metadata or "")
    images = xml.findall("{*}Image/{*}Pixels")
    images = [images[file.series.index(one)] for one in series] if len(images) == len(file.series) else images
    spacings = {Spacing.of(*(_physical_size(image, axis) for axis in "YXZ")) for image in images}
    return header._replace(
        kind="OME",
        spacing=spacings.pop() if len(spacings) == 1 else None,
        band_names=_names([channel.get("Name") for channel in images[0].iterfind("{*}Channel")], header),
        native=tuple((key, images[0].get(key)) for key in OME_KEPT if key in images[0].attrib),
    )


def _physical_size(image: ElementTree.Element, axis: str) -> tuple[Any, str]:
    return image.get(f"PhysicalSize{axis}"), image.get(f"PhysicalSize{axis}Unit", "µm")


def _by_maker(file: tifffile.TiffFile) -> Spacing | None:
    if scan := (file.fei_metadata or {}).get("Scan"):
        across = scan.get("PixelWidth")
        spacing = Spacing.of((scan.get("PixelHeight", across), "m"), (across, "m"))
        return spacing and spacing.to_handy_unit()
    if zeiss := file.sem_metadata:
        size = zeiss.get("ap_image_pixel_size", zeiss.get("ap_pixel_size", ()))[1:]
        return Spacing.of(size, size) if len(size) == 2 else None
    if confocal := file.lsm_metadata:
        spacing = Spacing.of(*((confocal[f"VoxelSize{axis}"], "m") for axis in "YXZ"))
        return spacing and spacing.to("µm")
    if file.is_svs:
        size = file.pages.first.description.partition("|MPP = ")[2].partition("|")[0], "µm"
        return Spacing.of(size, size)
    return None


def _names(names: list[Any], header: Header) -> tuple[str, ...]:
    return tuple(names) if len(names) == header.bands and all(names) else ()
