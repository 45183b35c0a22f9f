"""Results drawn on their images. They are made from the written files, so adding them recomputes nothing."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from torchtex.boundaries.exposure import stretched
from torchtex.files.pixels import open_raster
from torchtex.files.results import Style, write_result
from torchtex.runs.detecting import page_range
from torchtex.runs.job import MOST_WHOLE_PIXELS, TILE_SIDE, Job, tiled_past
from torchtex.runs.pieces import Task
from torchtex.runs.stamps import read_stamp


class Overlay(NamedTuple):
    task: Task
    output: Path


def draw_overlay(job: Job, overlay: Overlay) -> str | None:
    """The cause, if it fails."""
    task = overlay.task
    layout, stamp = tiled_past(task.header, MOST_WHOLE_PIXELS, TILE_SIDE), read_stamp(task.output)
    if stamp is None:
        return f"{task.output} changed during the run"

    def tiles() -> Iterator[np.ndarray]:
        with open_raster(task.path, task.header.layers) as source, open_raster(task.output) as result:
            for page in range(len(layout.sizes)):
                levels = page_range(source, page) if layout.side else None
                for window in layout.windows(page):
                    bands = stretched(torch.from_numpy(source.read(page, window).floats())[None], levels)[0]
                    picture = (bands if len(bands) == 3 else bands.mean(0, keepdim=True)).nan_to_num(0)
                    drawn = job.draw(picture, result.read(page, window), stamp)
                    yield (255 * drawn).round().byte().movedim(0, 2).contiguous().numpy()

    note = stamp.of_overlay()
    try:
        write_result(overlay.output, tiles(), layout, task.header, Style(), note.__str__)
    except ValueError as error:
        return str(error)
    return None
