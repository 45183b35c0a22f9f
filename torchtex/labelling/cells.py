"""Labels for pixels from costs for cells of one pixel or two by two."""

import torch
from torch import Tensor

from torchtex.labelling.expansion import alpha_expansion
from torchtex.labelling.relaxation import relax


def label_cells(costs: Tensor, stride: int, smoothing: float, connectivity: int, labeller: str) -> Tensor:
    """`(B, C, h, w)` to `(B, h * stride, w * stride)`. `smoothing` is the Potts weight between pixels."""
    smooth = alpha_expansion if smoothing and labeller == "expansion" else relax
    # A cell has stride² pixels, but only stride of them along a side.
    labels = smooth(costs, smoothing / stride, connectivity=connectivity)
    return labels if stride == 1 else _doubled(labels.int()).long()


def _doubled(labels: Tensor) -> Tensor:
    """Each cell becomes four pixels. One whose three outer neighbours agree joins them, to smooth steps."""
    count, height, width = labels.shape
    rows = torch.cat([labels[:, :1], labels, labels[:, -1:]], 1)
    padded = torch.cat([rows[:, :, :1], rows, rows[:, :, -1:]], 2)
    quarters = []
    for y in 0, 1:
        for x in 0, 1:
            down, across = slice(2 * y, 2 * y + height), slice(2 * x, 2 * x + width)
            corner = padded[:, down, across]
            agree = (padded[:, down, 1:-1] == corner) & (padded[:, 1:-1, across] == corner)
            quarters.append(corner.where(agree, labels))
    upper, lower = torch.stack(quarters[:2], 3), torch.stack(quarters[2:], 3)
    return torch.stack([upper, lower], 2).view(count, 2 * height, 2 * width)
