"""NIfTI files, through nibabel. Their axes i, j and k are columns, rows and slices, as in ITK."""

import gzip
import shutil
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, BinaryIO

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from torchtex._tiles import Box
from torchtex.files.arrays import ArrayRaster, needing_extra, time_and_depth
from torchtex.files.folders import suffix_of
from torchtex.files.layout import Result
from torchtex.files.raster import Layers, Placement
from torchtex.files.spacing import Spacing

QFORM = "qform_code", "quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"
PLACEMENT_FIELDS = *QFORM, "sform_code", "srow_x", "srow_y", "srow_z", "pixdim", "xyzt_units", "toffset"
SLAB_DEPTH = 64  # gzip cannot seek back, so slices are decoded so many at a time
MOST_NIFTI1_SIDE = 32767


class Nifti(ArrayRaster):
    def _open(self, opened: ExitStack, layers: Layers | None) -> None:
        with needing_extra():
            import nibabel

        packed = suffix_of(self.path) == ".nii.gz"
        stored = opened.enter_context(self.path.open("rb"))
        file = gzip.GzipFile(fileobj=stored) if packed else stored
        second = nibabel.Nifti2Header.may_contain_header(file.read(nibabel.Nifti2Header.sizeof_hdr))
        kind: Any = nibabel.Nifti2Image if second else nibabel.Nifti1Image
        image = kind.from_file_map(kind.make_file_map({"image": file}), mmap=False)
        about, array, shape = image.header, image.dataobj, image.shape
        if not 2 <= len(shape) <= 5:
            raise ValueError(f"it must have 2 to 5 axes, got shape {shape}")
        if not packed and self.path.stat().st_size < array.offset + array.dtype.itemsize * np.prod(shape):
            raise ValueError(f"it is cut short, and lacks data for its shape {shape}")
        axes, unsure = "XYZTC"[: len(shape)], False
        if len(shape) == 4:  # meant for time, but as often it holds the contrasts of an MRI
            axes, unsure = axes if layers == "pages" else "XYZC", shape[3] > 1 and not layers
        self.rgb = bool(array.dtype.names)
        dtype = np.dtype(
            np.uint8 if self.rgb else array.dtype if (array.slope, array.inter) == (1, 0) else float
        )
        header = self._adopt(_Reversed(array), axes[::-1], dtype, SLAB_DEPTH if packed else 1, packed)
        unit = about.get_xyzt_units()[0].replace("unknown", "mm")
        across, down, *deep = ((float(str(side)), unit) for side in about.get_zooms()[:3])
        placed = about["sform_code"] or about["qform_code"]
        self.header = header._replace(
            kind="NIfTI",
            bands=3 if self.rgb else header.bands,
            spacing=Spacing.of(down, across, *deep),
            placement=Placement(tuple(map(tuple, image.affine[:3].tolist())), "RAS") if placed else None,
            native=(("suffix", suffix_of(self.path)), *((f, about[f].tolist()) for f in PLACEMENT_FIELDS)),
            unsure=unsure,
        )

    def _fetch(self, box: Box) -> np.ndarray:
        pixels = super()._fetch(box)
        return structured_to_unstructured(pixels[..., 0])[..., :3] if self.rgb else pixels


class _Reversed:
    def __init__(self, array: Any) -> None:
        self.array, self.shape = array, array.shape[::-1]

    def __getitem__(self, box: Box) -> np.ndarray:
        return self.array[box[::-1]].T


def write_nifti(file: BinaryIO, result: Result, packed: bool = False) -> None:
    if packed:  # tiles come in any order, but gzip cannot seek
        with (
            TemporaryFile(dir=Path(file.name).parent) as plain,
            gzip.GzipFile("", "wb", 1, file, mtime=0) as packing,
        ):
            write_nifti(plain, result)
            plain.seek(0)
            shutil.copyfileobj(plain, packing, 1 << 20)
        return
    about = _header(result)
    about.write_to(file)
    result.fill(file, about.get_data_offset(), range(len(result.layout.sizes)), bands_first=True)


def as_gzip_comment(text: bytes) -> bytes:
    """An empty member, which may follow a gzip file and leaves its content as it is."""
    return b"\x1f\x8b\x08\x10" + bytes(6) + text + b"\0\x03\0" + bytes(8)


def _header(result: Result) -> Any:
    with needing_extra():
        import nibabel

    source, first, planes = result.source, result.first, result.style.planes
    pages = dict(zip(time_and_depth(source), source.page_shape, strict=True))
    sides = *source.sizes[0][::-1], pages.get("z", 1), pages.get("t", 1), len(first)
    shape = sides[: 5 if planes else 4 if "t" in pages else 2 + len(pages)]
    about: Any = nibabel.Nifti1Header() if max(shape) <= MOST_NIFTI1_SIDE else nibabel.Nifti2Header()
    about.set_data_shape(shape)
    about.set_data_dtype("RGB" if first.ndim == 3 and not planes else first.dtype)
    about.set_intent("vector" if planes else "label" if result.style.class_names else "none")
    if source.kind == "NIfTI":
        for field in PLACEMENT_FIELDS:
            about[field] = dict(source.native)[field]
    elif spacing := source.spacing:
        spacing = spacing.to("mm") if spacing.unit else spacing
        about.set_qform(np.diag([spacing.x, spacing.y, spacing.z or 1, 1]), "aligned")
        about.set_xyzt_units("mm" if spacing.unit else None)
    return about
