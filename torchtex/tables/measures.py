"""What a table's `features` stand for."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from torch import nn

from torchtex._checks import check_choice, check_integer
from torchtex.features.glcm import statistic_indices
from torchtex.features.lbp import LBP
from torchtex.features.levels import are_finite, check_levels
from torchtex.features.registry import DESCRIPTORS, make_descriptor
from torchtex.tables.autocorrelation import Autocorrelation
from torchtex.tables.cooccurrence import Cooccurrence
from torchtex.tables.maps import Described, Intensity
from torchtex.tables.patterns import CIRCLES, COARSE, ORIENTED, Patterns
from torchtex.tables.stack import Columns, Stack, to_host
from torchtex.textons.dictionary import TextonDictionary

Measure = Callable[[Stack], Columns]
Feature = str | Mapping[str, Any] | nn.Module
Features = Feature | Sequence[Feature | tuple[str, Feature]]

DEFAULT_FEATURES = ("glcm", "lbp", "coarse_lbp", "oriented_lbp", "autocorrelation")
PLAIN_FEATURES: dict[str, Callable[[str], Measure]] = {
    "lbp": partial(Patterns, circles=CIRCLES),
    "coarse_lbp": partial(Patterns, circles=COARSE),
    "oriented_lbp": partial(Patterns, circles=ORIENTED),
    "autocorrelation": Autocorrelation,
    "intensity": Intensity,
}
OWN_FEATURES = ("glcm", *PLAIN_FEATURES, "size")


@dataclass
class Size:
    """A region's area or volume, in pixels or in the units of `spacing`."""

    spacing: Sequence[float] | None

    def __call__(self, stack: Stack) -> Columns:
        axes = "z, y, x" if stack.is_volume else "y, x"
        if self.spacing is not None and len(self.spacing) != 2 + stack.is_volume:
            raise ValueError(f"spacing must be ({axes}) for {stack.name}, got {self.spacing!r}")
        sizes = to_host(stack.regions.sizes()) * math.prod(self.spacing or ())
        return ["volume" if stack.is_volume else "area"], sizes[None]


def measures(
    features: Features,
    levels: int,
    distances: Sequence[int],
    value_range: Sequence[float] | None,
    spacing: Sequence[float] | None,
) -> list[Measure]:
    check_levels(levels, value_range)
    if not isinstance(distances, (list, tuple, range)) or not distances:
        raise ValueError(f"distances must be a list of whole numbers of pixels, got {distances!r}")
    for distance in distances:
        check_integer(distance, "each distance", 1, 2**31 - 1)
    if spacing is not None and not (are_finite(spacing) and min(spacing) > 0):
        raise ValueError(f"spacing must be a list of positive lengths, one for each axis, got {spacing!r}")
    chosen = listed(features)
    if spacing is not None and "size" not in chosen:
        chosen.append("size")
    cooccurrence = Cooccurrence("glcm", levels, distances, value_range)
    return [Size(spacing) if each == "size" else _measure(each, cooccurrence) for each in chosen]


def listed(features: Features) -> list[Any]:
    chosen = list(features) if isinstance(features, (list, tuple)) else [features]
    if not chosen:
        raise ValueError(f"features must name at least one, such as 'glcm'; got {features!r}")
    return chosen


def split_feature(feature: Any) -> tuple[Any, Any]:
    """The prefix that it was given, or None, and the feature itself."""
    return feature if isinstance(feature, tuple) and len(feature) == 2 else (None, feature)


def _measure(feature: Any, cooccurrence: Cooccurrence) -> Measure:
    prefix, feature = split_feature(feature)
    if isinstance(feature, nn.Module):
        return _of_module(prefix or _name(feature), feature)
    if not isinstance(feature, (str, Mapping)):
        raise TypeError(f"each feature must be a name, a mapping or a module, got {feature!r}")
    arguments = dict(feature) if isinstance(feature, Mapping) else {"name": feature}
    name: Any = arguments.pop("name", None)
    if name == "textons":
        advice = "give nn.Sequential(descriptor, dictionary) as the feature, or let TextureFeatures fit one"
        raise ValueError(f"textons need a fitted dictionary; {advice}")
    for part in name.split("+") if isinstance(name, str) else [name]:
        check_choice(part, "each feature", list(dict.fromkeys([*OWN_FEATURES, *DESCRIPTORS])))
    prefix = prefix or re.sub(r"\W", "_", name)
    if name == "glcm":
        for argument in arguments:
            check_choice(argument, "each argument of glcm", ["statistics"])
        statistic_indices(statistics := arguments.get("statistics", cooccurrence.statistics))
        return replace(cooccurrence, prefix=prefix, statistics=statistics)
    if name in PLAIN_FEATURES and not arguments:
        return PLAIN_FEATURES[name](prefix)
    if name in OWN_FEATURES and name not in DESCRIPTORS:
        raise ValueError(f"{name} takes no arguments and is given by its name, got {feature!r}")
    return _of_module(prefix, make_descriptor(feature))


def _of_module(prefix: str, module: nn.Module) -> Measure:
    return Patterns(prefix, {"": module}) if isinstance(module, LBP) else Described(prefix, module)


def _name(module: nn.Module) -> str:
    if isinstance(module, nn.Sequential) and len(module):
        return "textons" if isinstance(module[-1], TextonDictionary) else _name(module[0])
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", type(module).__name__).lower()
