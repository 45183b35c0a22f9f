"""Options that several commands share."""

import argparse
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import torch


def add_stack(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--stack", action="store_true", help="take a TIFF's layers as pages, not bands")


def add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", help="cpu, cuda or cuda:N (default: cuda where there is one)")


def chosen_device(arguments: argparse.Namespace) -> "torch.device":
    from torchtex._checks import checked_device

    return checked_device(arguments.device, "--device")


def mask_value(text: str) -> int:
    """A label in decimal, or a colour as 0xRRGGBB or #RRGGBB."""
    try:
        return int(text.removeprefix("#"), 16 if text.lower().startswith(("#", "0x")) else 10)
    except ValueError:
        raise argparse.ArgumentTypeError(f"must be an integer or a colour, got {text!r}") from None
