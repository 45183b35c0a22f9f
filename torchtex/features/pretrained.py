"""A pretrained network as a filter bank (Cimpoi et al., 2015). The default is DINOv2 (Oquab et al., 2024)."""

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from torchtex._checks import check_choice, check_images
from torchtex.features.descriptor import Descriptor, at_least_single, check_unit_range
from torchtex.features.networks import (
    USUAL_MEAN,
    USUAL_SPREAD,
    check_digest,
    outline,
    shared_network,
    weights_digest,
)
from torchtex.features.registry import DINOV2
from torchtex.features.windows import STEP, WINDOW, in_windows


class Pretrained(Descriptor):
    """The tokens of a timm `network`, one for every `stride` pixels, interpolated to each pixel.

    Images lie in [0, 1]. RGB is described as a whole, and any other channels one after another. It needs
    the extra `deep`, and downloads the weights unless the variable TORCHTEX_WEIGHTS names their file.
    """

    colour = True

    def __init__(self, network: str = DINOV2, stride: int = 8) -> None:
        super().__init__()
        if not isinstance(network, str):
            raise TypeError(f"network must be the name of a timm model, got {network!r}")
        check_choice(stride, "stride", (2, 4, 8, 16, 32))
        self.network, self.stride, self.depth = network, stride, outline(network).depth
        self.digest = weights_digest(network)
        # A window reaches a little further, but with too little weight to show between tiles on the grid.
        self.grid = self.radius = STEP * stride

    def describe(self, batch: Tensor) -> Tensor:
        check_images(batch)
        check_unit_range(batch, "divide it by its largest possible value")
        count, channels, height, width = batch.shape
        images = at_least_single(batch if channels == 3 else batch.flatten(0, 1)[:, None])
        standardised = [(images[:, c % images.shape[1]] - USUAL_MEAN[c]) / USUAL_SPREAD[c] for c in range(3)]
        tokens = self.tokens(torch.stack(standardised, 1))
        maps = interpolate(tokens, scale_factor=self.stride, mode="bilinear")[..., :height, :width]
        depth = self.depth * (1 if channels == 3 else channels)
        return maps.reshape(count, depth, height, width).to(batch.dtype)

    def tokens(self, standardised: Tensor) -> Tensor:
        """RGB `(B, 3, H, W)` of about unit variance to `(B, depth, H / stride, W / stride)`, rounded up."""
        network = shared_network(self.network, self.digest, WINDOW, standardised.device)
        return in_windows(network, standardised, self.depth, self.stride)

    def get_extra_state(self) -> Tensor:
        return torch.tensor(list(bytes.fromhex(self.digest)), dtype=torch.uint8)

    def set_extra_state(self, state: Tensor) -> None:
        check_digest(self.network, digest := bytes(state.tolist()).hex())
        self.digest = digest

    def extra_repr(self) -> str:
        return f"{self.network}, stride={self.stride}"
