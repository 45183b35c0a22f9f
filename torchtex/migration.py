"""Bringing the contents of older model files up to the current format."""

from typing import Any

import torch
from torch import Tensor

from torchtex.costs.familiarity import Familiarity
from torchtex.costs.scale import Scale
from torchtex.refining import UPRIGHT_EDGES

Header = dict[str, Any]
State = dict[str, Tensor]

_LAYERS = {"first": "layer0", "second": "layer1", "third": "layer2"}
_NETWORK_FIRST, _PATCHES_FIRST = 2, 3  # their places in `LAYOUTS`
_SPREADS = 4  # from the mean to the ends of the range of values, generously


def migrate(version: int, header: Header, state: State) -> tuple[Header, State]:
    """Version 1 lacks only entries of version 2 that have defaults."""
    return _from_two(header, state) if version < 3 else (header, state)


def _from_two(header: Header, old: State) -> tuple[Header, State]:
    state = {key: tensor for key, tensor in old.items() if not key.startswith("scorer.stack.")}
    state.update(Familiarity(header["channels"]).state_dict(prefix="familiarity."))
    *setting, patches_first = old["scorer._extra_state"].tolist()
    layout = 0
    if header["recipe"]["score"] == "context":
        layout = _PATCHES_FIRST if patches_first else _NETWORK_FIRST
        state.update(_context_parts(old, bool(patches_first)))
    elif "edges" in header["recipe"].get("refine", ()):
        layout = UPRIGHT_EDGES
    state["scorer._extra_state"] = torch.tensor([*setting, layout, 1], dtype=torch.float64)
    return {**header, "scale": _scale(header, old)}, state


def _context_parts(old: State, patches_first: bool) -> State:
    """A file holds both kinds of first guess, though only one is used."""
    mean = old["scorer.bands.mean"]
    fresh = {"low": -torch.inf, "high": torch.inf, "spread": 1}
    parts = {f"bands.{name}": torch.full_like(mean, value) for name, value in fresh.items()}
    for was, name in _LAYERS.items():
        parts[f"network.{name}"] = old[f"scorer.stack.second.{was}"]
        if not patches_first:
            parts[f"guess.{name}"] = old[f"scorer.stack.first.{was}"]
    for key, tensor in old.items():
        if patches_first and key.startswith(("scorer.stack.fine.", "scorer.stack.coarse.")):
            parts[key.replace("scorer.stack", "guess")] = tensor
    return {f"scorer.{name}": tensor for name, tensor in parts.items()}


def _scale(header: Header, old: State) -> Scale | None:
    """As far as the file tells it: all hold the mean pixel, and the default's also the pixels' spread."""
    recipe, mean = header["recipe"], float(old["fill"].mean())
    if recipe["score"] == "context" and recipe["descriptor"] is None:
        spread = _SPREADS / float(old["scorer.bands.matrix"][0].abs().sum())
        return Scale(mean - spread, mean + spread, max(mean, 0), eight_bit=False)
    return Scale(0, 1, mean, eight_bit=False) if 0.1 < mean < 1 else None
