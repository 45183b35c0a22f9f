"""The descriptors by name, as recipes and the command line know them."""

from collections.abc import Callable, Mapping
from inspect import signature
from typing import Any

from torch import nn

from torchtex._checks import check_choice
from torchtex.features.berkeley import Berkeley
from torchtex.features.blobworld import Blobworld, PolarityScale
from torchtex.features.cielab import CIELAB
from torchtex.features.even_gabor import EvenGabor
from torchtex.features.gabor import Gabor
from torchtex.features.glcm import GLCM
from torchtex.features.gradients import GradientHistograms
from torchtex.features.joined import Joined
from torchtex.features.laws import Laws
from torchtex.features.lbp import LBP
from torchtex.features.mr8 import MR8
from torchtex.features.patches import Patches
from torchtex.features.ring_wedge import RingWedge, SortedRingWedge
from torchtex.features.scale import LindebergScale

DESCRIPTORS: dict[str, Callable[..., nn.Module]] = {
    "ring-wedge": RingWedge,
    "sorted-ring-wedge": SortedRingWedge,
    "gabor": Gabor,
    "even-gabor": EvenGabor,
    "mr8": MR8,
    "berkeley": Berkeley,
    "laws": Laws,
    "lbp": LBP,
    "glcm": GLCM,
    "patches": Patches,
    "cielab": CIELAB,
    "blobworld": Blobworld,
    "gradients": GradientHistograms,
    "lindeberg-scale": LindebergScale,
    "polarity-scale": PolarityScale,
    "joined": Joined,
}


def make_descriptor(choice: str | Mapping[str, Any]) -> nn.Module:
    """A descriptor from its name, or from a mapping of "name" and its arguments. "cielab+gabor" joins two."""
    arguments = dict(choice) if isinstance(choice, Mapping) else {"name": choice}
    name: Any = arguments.pop("name", None)
    if isinstance(name, str) and "+" in name:
        name, arguments = "joined", {"parts": name.split("+"), **arguments}
    check_choice(name, "descriptor", list(DESCRIPTORS))
    for argument in arguments:
        check_choice(argument, f"each argument of {name}", signature(DESCRIPTORS[name]).parameters)
    return DESCRIPTORS[name](**arguments)
