"""A mask's value as a user writes it: a number, or a colour. Command lines need this without NumPy."""

import re
from numbers import Integral

GREY, WHITE = 0x010101, 0xFFFFFF  # a grey level times GREY is that grey as a colour

Ignore = int | str | None


def parse_value(value: int | str) -> tuple[int, bool]:
    """The integer, and whether it is written as a colour: `0xRRGGBB` or `#RRGGBB`."""
    if isinstance(value, Integral):
        return int(value), False
    text = str(value).strip().lower()
    if not re.fullmatch(r"-?\d{1,18}|(#|0x)[\da-f]{1,8}", text):
        raise ValueError(f"ignore must be an integer or a colour such as #FF00FF, got {value!r}")
    digits = text.removeprefix("#").removeprefix("0x")
    return int(digits, 10 if digits == text else 16), digits != text and len(digits) == 6
