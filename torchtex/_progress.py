"""Progress bars, which show only on a terminal."""

from tqdm import tqdm

_SHAPE = "{desc}: {percentage:3.0f}%|{bar}| {rate_noinv_fmt}, {remaining} left"


def progress_bar(name: str, total: int, unit: str, wanted: bool, delay: float = 0) -> tqdm:
    return tqdm(
        desc=name,
        total=total,
        unit=f" {unit}",
        unit_scale=True,
        bar_format=_SHAPE,
        smoothing=0.05,
        delay=delay,
        leave=False,
        disable=None if wanted and total else True,
    )
