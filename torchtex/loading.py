"""Opening a saved model."""

import os

from torchtex._precision import single_precision
from torchtex.costs.scale import Scale
from torchtex.files.models import read_model
from torchtex.migration import migrate
from torchtex.recipes import Recipe
from torchtex.segmenter import Segmenter
from torchtex.volumes.segmenter import VolumeSegmenter


@single_precision()
def load(path: str | os.PathLike[str]) -> Segmenter:
    """Open a saved model, on the CPU. No code in the file is run."""
    version, header, tensors = read_model(path)
    try:
        header, tensors = migrate(version, header, tensors)
        validation, scale, skips_bars = (
            header.pop(key, None) for key in ("validation", "scale", "skips_bars")
        )
        kind = VolumeSegmenter if "spacing" in header else Segmenter
        model = kind(**{**header, "recipe": Recipe(**header["recipe"])})
        model.validation, model.scale = validation, scale and Scale(*scale)
        model.skips_bars = bool(skips_bars)
        model.load_state_dict(tensors)
    except (LookupError, TypeError, ValueError, RuntimeError) as error:
        raise ValueError(f"{path} holds a model that this torchtex cannot build: {error}") from error
    return model
