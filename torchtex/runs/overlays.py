"""Results drawn on their images. They are made from the written files, so adding them recomputes nothing."""

from collections.abc import Iterator

import numpy as np
import torch

from torchtex.boundaries.exposure import stretched
from torchtex.files.results import Style
from torchtex.runs.detecting import page_range
from torchtex.runs.job import MOST_WHOLE_PIXELS, TILE_SIDE, Job, Task, tiled_past
from torchtex.runs.label_maps import open_map
from torchtex.runs.pieces import opened, with_digest
from torchtex.runs.stamps import OVERLAYS, RESULT, read_stamp
from torchtex.runs.writing import save


def draw_overlay(job: Job, task: Task) -> None:
    task = with_digest(task)
    (result_path, planned), (path, stamp) = task.outputs[RESULT], task.outputs[OVERLAYS]
    layout, legend = tiled_past(task.header, MOST_WHOLE_PIXELS, TILE_SIDE), read_stamp(result_path) or planned

    def tiles() -> Iterator[np.ndarray]:
        with opened(task) as source, open_map(result_path) as result:
            if result.header.sizes != layout.sizes:
                raise ValueError(f"{result_path} is not of its size")
            for page in range(len(layout.sizes)):
                levels = page_range(source, page) if layout.side else None
                for window in layout.windows(page):
                    bands = stretched(torch.from_numpy(source.read(page, window).floats())[None], levels)[0]
                    picture = (bands if len(bands) == 3 else bands.mean(0, keepdim=True)).nan_to_num(0)
                    drawn = job.draw(picture, result.read(page, window), legend)
                    yield (255 * drawn).round().byte().movedim(0, 2).contiguous().numpy()

    save(path, tiles(), layout, task.header, Style(), lambda: stamp)
