"""The softmax of an affine map of each pixel's vector."""

from typing import Any

import torch
from torch import Tensor

from torchtex._kernels.dispatch import primitive
from torchtex._precision import without_autocast


def reference(features: Tensor, origin: Tensor, weights: Tensor, offsets: Tensor) -> Tensor:
    """`(B, D, N)` to the softmax `(B, K, N)` of `weights @ (x - origin) + offsets`, at a fixed `origin`."""
    centred = features - origin.detach()[:, None]
    return torch.baddbmm(offsets[:, None], weights.expand(features.shape[0], -1, -1), centred).softmax(1)


def empty_shares(features: Tensor, origin: Tensor, weights: Tensor, offsets: Tensor) -> Tensor:
    return features.new_empty(features.shape[0], weights.shape[0], features.shape[2])


def products_reference(first: Tensor, second: Tensor) -> Tensor:
    """`(B, K, N)` and `(B, D, N)` to the `(B, K, D)` sums of their products over the pixels."""
    return first @ second.mT


def empty_products(first: Tensor, second: Tensor) -> Tensor:
    return first.new_empty(*first.shape[:2], second.shape[1])


affine_softmax = primitive("affine_softmax", reference, empty_shares)
pixel_products = primitive("pixel_products", products_reference, empty_products)


def _keep(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:3], output)


def _backward(ctx: Any, slope: Tensor) -> tuple[Tensor | None, ...]:
    features, origin, weights, shares = ctx.saved_tensors
    with without_autocast(slope):
        of_logits = slope * shares
        of_logits.addcmul_(shares, of_logits.sum(1, keepdim=True), value=-1)
        products = products_reference if torch.is_grad_enabled() else pixel_products
        of_weights = products(of_logits, features - origin.detach()[:, None]).sum(0)
        of_features = weights.T.expand(features.shape[0], -1, -1) @ of_logits
        return of_features, None, of_weights, of_logits.sum((0, 2))


torch.library.register_autograd("torchtex::affine_softmax", _backward, setup_context=_keep)
