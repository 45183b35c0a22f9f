"""Images, classes and strokes, and the folder that they are saved in."""

import copy
import json
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, Self

import numpy as np
import skimage.data
import torch
from scipy.ndimage import distance_transform_edt

from torchtex.datasets.maker import make_mosaic
from torchtex.files.atomic import ForeignFileError, Signature, check_replaceable, signature, write_atomically
from torchtex.files.labels import packed
from torchtex.files.layout import Layout, Style
from torchtex.files.results import write_result
from torchtex.files.volumes import read_volume_mask
from torchtex.painting.pictures import BandPixels, Picture
from torchtex.plots.colours import class_colours
from torchtex.segmenter import Segmenter

INDEX, MODEL, MASKS, IMAGES = "painting.json", "model.safetensors", "masks", "images"
FORMAT = 1
LAST_VALUE = 255  # strokes have 8 bits
SAMPLE_TEXTURES = "brick", "grass", "gravel"


@dataclass
class PaintClass:
    name: str
    colour: int  # 0xRRGGBB


class Project:
    def __init__(self) -> None:
        self.pictures: list[Picture] = []
        self.classes: dict[int, PaintClass] = {}  # by their values in the strokes
        self.recipe = "default"
        self.folder: Path | None = None
        self.is_sample = False
        self._saved: dict[Picture, bytes] = {}  # the digests of the strokes, as they were saved
        self._saved_classes = ""
        self._files: dict[Path, Signature | None] = {}  # as they were when this project read or wrote them

    @classmethod
    def sample(cls) -> Self:
        """A mosaic with one short stroke for each class, so that there is a result to correct."""
        photographs = [
            torch.from_numpy(getattr(skimage.data, name)())[None] / 255 for name in SAMPLE_TEXTURES
        ]
        image, truth, _ = make_mosaic(photographs, size=448, sample_size=16, equalise=True)
        project, picture = cls(), Picture.of_bands("sample", [(255 * image[0]).round().byte().numpy()])
        picture.strokes = np.zeros(picture.shape, np.uint8)
        for label, name in enumerate(SAMPLE_TEXTURES):
            depth = distance_transform_edt(np.pad((truth == label).numpy(), 1))[1:-1, 1:-1]
            y, x = np.unravel_index(depth.argmax(), depth.shape)
            reach = int(0.6 * depth.max())
            picture.strokes[y - 2 : y + 3, x - reach : x + reach] = project.add_class(name)
        project.pictures, project.is_sample = [picture], True
        project._count_as_saved()
        return project

    @classmethod
    def open(cls, folder: Path) -> Self:
        if not (index := folder / INDEX).is_file():
            raise ValueError(f"{folder} holds no {INDEX}; choose a folder that the panel saved")
        project = cls()
        try:
            saved = json.loads(index.read_text(encoding="utf-8"))
            if saved["format"] > FORMAT:
                raise ValueError("it needs a newer torchtex")
            project.recipe = str(saved["recipe"])
            for one in saved["classes"]:
                project.classes[int(one["value"])] = PaintClass(str(one["name"]), int(one["colour"][1:], 16))
            entries = [(_safe(one["name"]), one["paths"], one["layers"]) for one in saved["images"]]
        except (LookupError, TypeError, ValueError) as error:
            raise ValueError(f"cannot open {index}: {error}") from error
        project.folder = folder = folder.resolve()
        for name, paths, layers in entries:
            if not (found := [folder / path for path in paths if (folder / path).exists()]):
                raise FileNotFoundError(
                    f"{paths[-1]} is missing; put it back, or correct its path in {index}"
                )
            picture = Picture.of_file(name, found[0].resolve(), layers)
            picture.strokes = _read_strokes(mask := _mask_path(folder, picture), picture)
            project.pictures.append(picture)
            project._files[mask] = signature(mask)
        project._files[folder / INDEX] = signature(index)
        project._count_as_saved()
        return project

    def add_pictures(self, pictures: Iterable[Picture]) -> list[Picture]:
        """Returns them as the project holds them: a file that it has already is not added again."""
        given, held = list(pictures), {_source(picture): picture for picture in self.pictures}
        first = [*self.pictures, *given][0]
        for picture in given:
            if picture.header.bands != first.header.bands and {picture.header.bands, first.header.bands} != {
                1,
                3,
            }:
                raise ValueError(
                    f"{picture.name} has {picture.header.bands} bands but {first.name} has "
                    f"{first.header.bands}; one model takes images of one kind"
                )
        names = {picture.name.casefold() for picture in self.pictures}
        for picture in given:
            if held.setdefault(_source(picture), picture) is picture:
                picture.name = _unused(_safe(picture.name), names)
                names.add(picture.name.casefold())
                self.pictures.append(picture)
        return [held[_source(picture)] for picture in given]

    def add_class(self, name: str = "", value: int | None = None) -> int:
        value = value or next(value for value in count(1) if value not in self.classes)
        if value > LAST_VALUE:
            raise ValueError(f"there can be at most {LAST_VALUE} classes")
        colour = int(packed(class_colours(np.array(value - 1))))
        self.classes = dict(sorted({**self.classes, value: PaintClass("", colour)}.items()))
        self.rename_class(value, name)
        return value

    def rename_class(self, value: int, name: str) -> None:
        """Names head the columns of tables, so they are kept apart."""
        others = {one.name.casefold() for key, one in self.classes.items() if key != value}
        self.classes[value].name = _unused(name.strip() or f"class {value}", others)

    def remove_class(self, value: int) -> None:
        self.classes = {key: one for key, one in self.classes.items() if key != value}
        for picture in self.pictures:
            if picture.strokes is not None:
                picture.strokes[picture.strokes == value] = 0

    def has_strokes(self, value: int | None = None) -> bool:
        painted = (picture.strokes for picture in self.pictures if picture.strokes is not None)
        return any(strokes.any() if value is None else value in strokes for strokes in painted)

    def has_unsaved_work(self) -> bool:
        if any(picture.digest() != self._saved.get(picture, b"") for picture in self.pictures):
            return True
        return self.has_strokes() and repr(self.classes) != self._saved_classes

    def save_strokes(self, folder: Path) -> None:
        """Every image gets a mask, so that the folders pair. Nobody else's file is replaced."""
        folder, pictures, classes = folder.resolve(), list(self.pictures), copy.deepcopy(self.classes)
        masks = {picture: _mask_path(folder, picture) for picture in pictures}
        sources = {
            picture: _path(picture) or folder / IMAGES / f"{picture.name}.ome.tif" for picture in pictures
        }
        arrays = [picture for picture in pictures if _path(picture) is None]
        for path in folder / INDEX, *masks.values(), *(sources[picture] for picture in arrays):
            if (found := signature(path)) and found != self._files.get(path):
                raise ForeignFileError(f"{path} holds other work, which would be lost; choose another folder")
        style = Style(
            no_data=0,
            declared=True,
            class_names={value: one.name for value, one in classes.items()},
            colours={value: one.colour for value, one in classes.items()},
        )
        digests = {picture: picture.digest() for picture in pictures}
        as_before = folder == self.folder and repr(classes) == self._saved_classes
        for picture, path in masks.items():
            if not (as_before and digests[picture] == self._saved.get(picture) and path.exists()):
                strokes = np.zeros(picture.shape, np.uint8) if picture.strokes is None else picture.strokes
                pages = strokes.reshape(-1, *picture.shape[-2:])
                write_result(path, pages, Layout(picture.header.sizes), picture.header, style)
                self._files[path] = signature(path)
        for picture in arrays:
            assert isinstance(picture.pixels, BandPixels)
            picture.pixels.write(sources[picture])
            self._files[sources[picture]] = signature(sources[picture])
        index = {
            "format": FORMAT,
            "recipe": self.recipe,
            "classes": [
                {"value": value, "name": one.name, "colour": f"#{one.colour:06X}"}
                for value, one in classes.items()
            ],
            "images": [
                {"name": picture.name, "paths": _ways_to(path, folder), "layers": picture.header.layers}
                for picture, path in sources.items()
            ],
        }
        write_atomically(folder / INDEX, json.dumps(index, indent=1).encode())
        self.folder, self._files[folder / INDEX] = folder, signature(folder / INDEX)
        self._saved, self._saved_classes = digests, repr(classes)

    def named(self, model: Segmenter) -> Segmenter:
        """The model, with the classes' names and colours."""
        classes = [
            self.classes.get(value) or PaintClass(f"class {value}", 0) for value in model.values.tolist()
        ]
        model.names, model.palette = [one.name for one in classes], [one.colour for one in classes]
        return model

    def save_model(self, model: Segmenter, folder: Path) -> None:
        check_replaceable(folder / MODEL)
        self.named(model).save(folder / MODEL)

    def _count_as_saved(self) -> None:
        self._saved = {picture: picture.digest() for picture in self.pictures}
        self._saved_classes = repr(self.classes)


def _path(picture: Picture) -> Path | None:
    return getattr(picture.pixels, "path", None)


def _source(picture: Picture) -> Any:
    return path.resolve() if (path := _path(picture)) else picture


def _mask_path(folder: Path, picture: Picture) -> Path:
    return folder / MASKS / f"{picture.name}.tif"  # of our formats, only TIFF can say that 0 is unlabelled


def _read_strokes(path: Path, picture: Picture) -> np.ndarray | None:
    mask = read_volume_mask(path).clamp_(min=0)
    if mask.shape != (len(picture.header.sizes), *picture.shape[-2:]) or mask.max() > LAST_VALUE:
        raise ValueError(f"{path} is no mask of 8 bits with the size of {picture.name}, {picture.shape}")
    return mask.byte().numpy().reshape(picture.shape) if mask.any() else None


def _ways_to(path: Path, folder: Path) -> list[str]:
    """Both kinds of path, so that the folder may move with its images or without them."""
    same_drive = path.anchor == folder.anchor
    return [Path(os.path.relpath(path, folder)).as_posix(), str(path)] if same_drive else [str(path)]


def _safe(name: str) -> str:
    """As a path that stays within a folder, and is not hidden there."""
    return "/".join(re.sub(r'^\.|[<>:"\\|?*\x00-\x1f]', "_", part) or "_" for part in name.split("/"))


def _unused(name: str, taken: set[str]) -> str:
    names = (name if number == 1 else f"{name} {number}" for number in count(1))
    return next(name for name in names if name.casefold() not in taken)
