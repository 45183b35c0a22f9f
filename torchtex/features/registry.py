"""The descriptors by name. Listing the names imports no PyTorch, so that `--help` answers at once."""

from collections import UserDict
from collections.abc import Callable, Mapping
from inspect import signature
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torch import nn

DINOV2 = "vit_small_patch14_reg4_dinov2.lvd142m"  # the default pretrained network, as timm names it


class _Registry(UserDict[str, Any]):
    """Names to classes. An entry may be "module:Class", in this folder, which is imported when looked up."""

    def __getitem__(self, name: str) -> Callable[..., "nn.Module"]:
        entry = super().__getitem__(name)
        return resolve_name(f"torchtex.features.{entry}") if isinstance(entry, str) else entry


DESCRIPTORS = _Registry(
    {
        "ring-wedge": "ring_wedge:RingWedge",
        "sorted-ring-wedge": "ring_wedge:SortedRingWedge",
        "gabor": "gabor:Gabor",
        "even-gabor": "even_gabor:EvenGabor",
        "mr8": "mr8:MR8",
        "berkeley": "berkeley:Berkeley",
        "laws": "laws:Laws",
        "lbp": "lbp:LBP",
        "glcm": "glcm:GLCM",
        "patches": "patches:Patches",
        "cielab": "cielab:CIELAB",
        "blobworld": "blobworld:Blobworld",
        "gradients": "gradients:GradientHistograms",
        "lindeberg-scale": "scale:LindebergScale",
        "polarity-scale": "blobworld:PolarityScale",
        "pretrained": "pretrained:Pretrained",
        "joined": "joined:Joined",
    }
)


def make_descriptor(choice: str | Mapping[str, Any]) -> "nn.Module":
    """A descriptor from its name, or from a mapping of "name" and its arguments. "cielab+gabor" joins two."""
    from torchtex._checks import check_choice  # which imports PyTorch

    arguments = dict(choice) if isinstance(choice, Mapping) else {"name": choice}
    name: Any = arguments.pop("name", None)
    if isinstance(name, str) and "+" in name:
        name, arguments = "joined", {"parts": name.split("+"), **arguments}
    check_choice(name, "descriptor", list(DESCRIPTORS))
    for argument in arguments:
        check_choice(argument, f"each argument of {name}", signature(DESCRIPTORS[name]).parameters)
    return DESCRIPTORS[name](**arguments)
