"""Options that several commands share."""

import argparse
from typing import TYPE_CHECKING

from torchtex.files.colours import parse_value
from torchtex.files.spacing import Spacing

if TYPE_CHECKING:
    import torch


def add_stack(parser: argparse.ArgumentParser) -> None:
    """Sets `layers`, for `open_raster`."""
    add = parser.add_mutually_exclusive_group().add_argument
    add("--stack", action="store_const", dest="layers", const="pages", help="take a TIFF's layers as pages")
    add("--layers", choices=["bands", "bands-last"], help="take an array's first or last axis as bands")


def add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", help="cpu, cuda or cuda:N (default: cuda where there is one)")


def chosen_device(arguments: argparse.Namespace) -> "torch.device":
    from torchtex._checks import checked_device

    return checked_device(arguments.device, "--device")


def pixel_size(text: str) -> Spacing:
    """The type of `--pixel-size`."""
    return _spacing(text, volume=False)


def voxel_size(text: str) -> Spacing:
    """The type of `--spacing`."""
    return _spacing(text, volume=True)


def _spacing(text: str, volume: bool) -> Spacing:
    try:
        return Spacing.parse(text, volume)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def mask_value(text: str) -> str:
    """A label in decimal, or a colour as 0xRRGGBB or #RRGGBB. It stays text, which tells 255 from blue."""
    try:
        parse_value(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"must be an integer or a colour, got {text!r}") from None
    return text
