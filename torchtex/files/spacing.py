"""The size of a pixel or a voxel, in a unit of length."""

import math
import re
import unicodedata
from contextlib import suppress
from typing import Any, NamedTuple

METRES = {"pm": 1e-12, "Å": 1e-10, "nm": 1e-9, "µm": 1e-6, "mm": 1e-3, "cm": 1e-2, "m": 1.0, "km": 1e3}
METRES |= {"in": 0.0254, "ft": 0.3048}
_SPELLINGS = {
    "pm": "picometer",
    "Å": "å|a|ångström|angstrom",
    "nm": "nanometer",
    "µm": "μm|um|micron|micrometer",
    "mm": "millimeter",
    "cm": "centimeter",
    "m": "meter",
    "km": "kilometer",
    "in": "inche|inch",
    "ft": "feet|foot",
}
_LENGTH = re.compile(r"\s*([\d.]+(?:e[-+]?\d+)?)\s*(\D*)", re.IGNORECASE)
MOST_NOMINAL_DPI = 400  # screens, cameras and drawing programs claim 72, 96, 180, 300, 350 and the like


class Spacing(NamedTuple):
    """The distances between pixels' centres: down `y`, across `x`, and in a volume between slices, `z`.

    `Spacing.parse("0.2um")` reads one from text, and `to("mm")` converts it.
    """

    y: float
    x: float
    unit: str  # a key of METRES. It is empty for a volume that states only its voxels' proportions
    z: float | None = None

    @classmethod
    def parse(cls, text: str, volume: bool = False) -> "Spacing":
        """From one length, `y,x` or `z,y,x`: `0.2um`, `5um,200nm,200nm` or `5,0.2,0.2um`.

        For a `volume`, one length makes a cube, and three numbers need no unit.
        """
        lengths = [_LENGTH.fullmatch(part) for part in re.split("[,x×]", text)]
        if len(lengths) in ((1, 3) if volume else (1, 2, 3)) and all(lengths):
            *deeper, x = ((length[1], length[2]) for length in lengths if length)
            deeper = [(number, unit or x[1]) for number, unit in deeper] or [x] * (1 + volume)
            z = deeper[0] if len(deeper) == 2 else None
            if unit_named(x[1]) or (volume and not x[1]):
                spacing = cls.of(deeper[-1], x, z)
                if spacing and (spacing.z or not z):
                    return spacing
        form = "z,y,x, such as 5,0.2,0.2um" if volume else "y,x, such as 0.2um"
        raise ValueError(f"a spacing is one length above 0 or {form}, in {', '.join(METRES)}; got {text!r}")

    @classmethod
    def of(cls, y: tuple[Any, Any], x: tuple[Any, Any], z: tuple[Any, Any] | None = None) -> "Spacing | None":
        """From `(number, unit)` pairs as files give them, in the unit of `x`. None if they are no lengths."""
        unit = unit_named(x[1]) or ""
        down, across, deep = (length and _converted(*length, unit) for length in (y, x, z))
        return cls(down, across, unit, deep) if down and across and (unit or deep) else None

    @classmethod
    def of_density(cls, down: float, across: float, unit: str) -> "Spacing | None":
        """From pixels per `unit`. None for a density that a program writes when it knows of none."""
        if not (down > 0 and across > 0) or (down, across) == (1, 1):
            return None
        dpi = across * METRES["in"] / METRES[unit]
        whole = abs(dpi - round(dpi)) < 0.05 and round(dpi) % 127  # 127 and 254 are 5 and 10 a millimetre
        screen = min(abs(dpi - 72), abs(dpi - 96)) < 2.54  # as rounded to pixels a centimetre
        nominal = dpi <= MOST_NOMINAL_DPI and (whole or screen)
        return None if nominal else cls.of((1 / down, unit), (1 / across, unit))

    @property
    def sides(self) -> tuple[float, ...]:
        """`(z, y, x)`, or with no depth, `(y, x)`."""
        return (self.y, self.x) if self.z is None else (self.z, self.y, self.x)

    @property
    def area(self) -> float:
        return self.y * self.x

    def to(self, unit: str) -> "Spacing":
        y, x, z = ((side, self.unit) for side in (self.y, self.x, self.z))
        if (name := unit_named(unit)) and self.unit in METRES:
            down, across, deep = (_converted(*length, name) for length in (y, x, z))
            return Spacing(down or 0, across or 0, name, deep)
        raise ValueError(f"the units are {', '.join(METRES)}; cannot convert {self.unit} to {unit}")

    def stretch(self, other: "Spacing") -> float:
        """The largest ratio of two like sides, from 1 up. Without units, only their proportions compare."""
        scale = METRES[other.unit] / METRES[self.unit] if self.unit and other.unit else self.x / other.x
        ratios = [scale * its / own for own, its in zip(self.sides[::-1], other.sides[::-1], strict=False)]
        return max(max(ratios), 1 / min(ratios))

    def to_handy_unit(self) -> "Spacing":
        """For formats whose unit is fixed, as a PNG's metre is."""
        return next((self.to(unit) for unit in ("m", "mm", "µm") if self.to(unit).x >= 0.1), self.to("nm"))

    def __str__(self) -> str:
        return f"{' x '.join(f'{side:.4g}' for side in self.sides)} {self.unit}".strip()


def unit_named(text: object) -> str | None:
    """The key of `METRES` for a unit as people and programs spell it, or None if it is no length."""
    name = re.sub(r"\\u([0-9A-Fa-f]{4})", lambda escape: chr(int(escape[1], 16)), str(text))  # ImageJ's
    name = unicodedata.normalize("NFKC", name).strip().lower().replace("metre", "meter")
    return next((unit for unit, more in _SPELLINGS.items() if re.fullmatch(f"{unit}|({more})s?", name)), None)


def spelt_out(unit: str) -> str | None:
    """As OME-Zarr names it."""
    return _SPELLINGS[unit].split("|")[-1] if unit else None


def _converted(number: Any, unit: object, target: str) -> float | None:
    with suppress(TypeError, ValueError):
        name = unit_named(unit) or ""
        if 0 < float(number) < math.inf and bool(name) == bool(target):
            ratio = METRES[name] / METRES[target] if name else 1
            return float(f"{float(number) * ratio:.12g}")  # 0.2, not 0.19999...
    return None
