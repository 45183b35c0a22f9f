"""The descriptors by name, as recipes and the command line know them."""

from collections.abc import Callable

from torch import nn

from torchtex.features.cielab import CIELAB
from torchtex.features.patches import Patches
from torchtex.features.ring_wedge import RingWedge, SortedRingWedge

DESCRIPTORS: dict[str, Callable[..., nn.Module]] = {
    "ring-wedge": RingWedge,
    "sorted-ring-wedge": SortedRingWedge,
    "patches": Patches,
    "cielab": CIELAB,
}
