"""α-expansion: labels that are both cheap and smooth."""

from numbers import Real

import numpy as np
import torch
from torch import Tensor

from .._checks import check_choice, check_float, check_labels, check_same_device
from .._kernels.dispatch import primitive
from .potts import Potts, edge_ends

_MOST_PIXELS = 2**31 - 1  # they are indexed in int32
_MOST_WEIGHT = 1e290  # so that sums of weights stay finite


def alpha_expansion(
    costs: Tensor,
    weight: float | Tensor,
    *,
    connectivity: int = 4,
    exact: bool = False,
    initial: Tensor | None = None,
) -> Tensor:
    """Labels (B, H, W) of low `potts_energy` for costs (B, C, H, W). A cost of +inf forbids its label.

    `weight` is the price of an edge between two labels: one number for all edges, diagonals included, or a
    tensor (B or 1, connectivity / 2, H, W) for the edges from each pixel to its right, lower, lower-right and
    lower-left neighbour. By default, moves run from coarse to fine on the pixels likely to change. With
    `exact`, full moves follow until none lowers the energy, which for two classes is the global minimum.
    The energy is never above that of the labels `initial`.

    Boykov, Veksler and Zabih, "Fast approximate energy minimization via graph cuts", 2001.
    """
    weights = _checked_weights(costs, weight, connectivity)
    if costs.shape[2] * costs.shape[3] > _MOST_PIXELS:
        raise ValueError(f"costs must have at most {_MOST_PIXELS} pixels an image, got {tuple(costs.shape)}")
    if initial is not None:
        _check_shape(initial, "initial", costs)
    return _expansion(costs.detach(), weights.detach(), int(connectivity), bool(exact), initial)


def potts_energy(costs: Tensor, labels: Tensor, weight: float | Tensor, *, connectivity: int = 4) -> Tensor:
    """The costs of `labels` (B, H, W) plus the weights of the edges between two labels, as float64 (B,).

    The other arguments are those of `alpha_expansion`. Gradients reach `costs` and `weight`.
    """
    weights = _checked_weights(costs, weight, connectivity)
    _check_shape(labels, "labels", costs)
    check_same_device(costs=costs, labels=labels)
    _check_values(weights, labels, "labels", costs.shape[1])
    _, _, height, width = costs.shape
    labels = labels.long()
    energy = costs.gather(1, labels[:, None]).sum((1, 2, 3), dtype=torch.float64)
    if costs.shape[1] <= 256:
        labels = labels.byte()  # quicker to compare
    weights = weights.to(costs.device)
    for k, (starts, stops) in enumerate(edge_ends(height, width, connectivity)):
        cut = labels[:, *starts] != labels[:, *stops]
        if weights.ndim:
            energy = energy + (weights[:, k, *starts] * cut).sum((1, 2), dtype=torch.float64)
        else:
            energy = energy + weights.double() * cut.sum((1, 2), dtype=torch.int32)
    return energy


def _expand_each(
    costs: Tensor, weights: Tensor, connectivity: int, exact: bool, initial: Tensor | None
) -> Tensor:
    from .moves import minimise  # loads Numba

    _check_values(weights, initial, "initial", costs.shape[1])
    labels = _empty_labels(costs)
    wide = costs.dtype == torch.float64 or (weights.ndim > 0 and weights.dtype == torch.float64)
    real = torch.float64 if wide else torch.float32
    for i in range(len(costs) if labels.numel() else 0):
        weight = weights[i % len(weights)].to("cpu", real).numpy().copy() if weights.ndim else float(weights)
        model = Potts(costs[i].to("cpu", real).contiguous().numpy(), weight, connectivity)
        _check_costs(model, i)
        start = None if initial is None else initial[i].to("cpu", torch.int32).contiguous().numpy()
        labels[i] = torch.from_numpy(minimise(model, start, exact))
    return labels


def _empty_labels(costs: Tensor, *_: object) -> Tensor:
    return costs.new_empty((costs.shape[0], *costs.shape[2:]), dtype=torch.int64)


# As one operator, the cut passes through torch.compile and fake tensors whole.
_expansion = primitive("alpha_expansion", _expand_each, _empty_labels)


def _checked_weights(costs: Tensor, weight: float | Tensor, connectivity: int) -> Tensor:
    """Check the shapes of a Potts model, and return its weight as a floating-point tensor."""
    check_float(costs, "costs", "B, C, H, W")
    check_choice(connectivity, "connectivity", (4, 8))
    batch, classes, height, width = costs.shape
    if classes == 0:
        raise ValueError(f"costs must have at least one class, got shape {tuple(costs.shape)}")
    if isinstance(weight, (int, float, Real)):
        return torch.tensor(float(weight), dtype=torch.float64, device="cpu")
    if not isinstance(weight, Tensor) or weight.is_complex():
        kind = weight.dtype if isinstance(weight, Tensor) else type(weight).__name__
        raise TypeError(f"weight must be a real number or torch.Tensor, got {kind}")
    edges = (connectivity // 2, height, width)
    if weight.ndim and (weight.shape[1:] != edges or weight.shape[0] not in (1, batch)):
        raise ValueError(
            f"weight must be one number or have shape (B or 1, connectivity / 2, H, W) = {(batch, *edges)}, "
            f"got {tuple(weight.shape)}"
        )
    return weight if weight.is_floating_point() else weight.double()


def _check_shape(labels: Tensor, name: str, costs: Tensor) -> None:
    check_labels(labels, name)
    shape = (costs.shape[0], *costs.shape[2:])
    if labels.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, to match costs, got {tuple(labels.shape)}")


def _check_values(weights: Tensor, labels: Tensor | None, name: str, classes: int) -> None:
    for value in _extremes(weights.detach()):
        if not 0 <= value <= _MOST_WEIGHT:
            raise ValueError(f"weight must be from 0 to {_MOST_WEIGHT}, got {value:g}")
    for value in [] if labels is None else _extremes(labels.long()):
        if not 0 <= value < classes:
            raise ValueError(f"{name} must be from 0 to {classes - 1}, got {value}")


def _extremes(tensor: Tensor) -> list[float]:
    return [extreme.item() for extreme in tensor.aminmax()] if tensor.numel() else []


def _check_costs(model: Potts, image: int) -> None:
    finite = np.isfinite(model.lowest)
    if not finite.all():
        y, x = np.unravel_index(finite.argmin(), finite.shape)
        lowest = model.lowest[y, x]
        rule = "allow each pixel a label, got only inf" if lowest > 0 else f"not be NaN or -inf, got {lowest}"
        raise ValueError(f"costs must {rule} in image {image} at row {y}, column {x}")
