"""Paint strokes on images in napari, and see the whole of each labelled as you go."""

import argparse
import os
import sys
from pathlib import Path

from torchtex.cli.options import add_stack


def add_arguments(parser: argparse.ArgumentParser) -> None:
    what = "images, folders of them, or a folder of saved strokes (default: a sample)"
    parser.add_argument("inputs", nargs="*", type=Path, metavar="INPUT", help=what)
    add_stack(parser)


def run(arguments: argparse.Namespace) -> None:
    try:
        import napari
        import qtpy  # noqa: F401  (it fails if there is no Qt)
    except ImportError as error:
        raise ValueError(f"painting needs an extra: pip install 'torchtex[napari]' ({error})") from None
    screens = "DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"
    if sys.platform == "linux" and not any(map(os.environ.get, screens)):  # Qt would abort
        raise ValueError("painting needs a screen, but DISPLAY is not set; over SSH, connect with ssh -X")
    for path in arguments.inputs:
        path.stat()

    from torchtex.painting.panel import open_window

    open_window(arguments.inputs, arguments.layers)
    napari.run()
