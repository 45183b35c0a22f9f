"""Classes for cells: cut them into too many regions, then merge the pair that differs least, in turn.

All of it runs in float64, on a few thousand cells, so that a GPU's reduced precision cannot change it.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from torchtex.features.filtering import gaussian_blur
from torchtex.labelling.expansion import alpha_expansion
from torchtex.labelling.regions import renumber
from torchtex.textons.assignment import assign_textons
from torchtex.textons.kmeans import kmeans

REGIONS = 32  # to start from
AXES = 10  # of the slow embedding
BLUR, LAG = 0.9, 3  # in cells
SHRINKAGE = 0.4
SURPRISE, SMOOTHING = 3.0, 0.8  # the most that a cell can cost, and the Potts weight between cells
DISTINCT = 0.045  # regions whose `_contrasts` exceed this are two textures


def merge_cells(
    statistics: Tensor, weights: Tensor, classes: int | None, generator: torch.Generator
) -> tuple[Tensor, Tensor]:
    """Statistics `(D, h, w)` to labels `(h, w)`, and the cost `(K, h, w)` of each label at each cell."""
    statistics = statistics.double() - statistics.double().mean((1, 2), keepdim=True)
    smooth, fewest = _blurred(statistics), classes or 1
    slow = _projected(_slow_axes(smooth), statistics)
    labels = _oversegment(slow, max(REGIONS, 2 * fewest), generator)
    settled = math.inf
    while (count := _count(labels)) > fewest:
        if count <= 0.75 * settled:
            labels = _relabelled(_costs(slow, labels), labels, fewest)
            settled = _count(labels)
            continue
        contrasts = _contrasts(statistics, weights, slow, labels)
        if classes is None and contrasts.min() > DISTINCT:
            break
        kept, merged = divmod(int(contrasts.argmin()), count)
        labels = renumber(labels.masked_fill(labels == merged, kept))
    for _ in range(2):
        telling = _projected(_telling_axes(smooth, labels), statistics)
        labels = _relabelled(_costs(telling, labels), labels, fewest)
    return labels, _costs(telling, labels).float()


def _slow_axes(smooth: Tensor) -> Tensor:
    """The axes that vary most across the image and least nearby (Wiskott and Sejnowski, 2002)."""
    steps = [smooth[:, LAG:, ::2] - smooth[:, :-LAG, ::2], smooth[:, ::2, LAG:] - smooth[:, ::2, :-LAG]]
    noise = torch.cat([step.flatten(1) for step in steps], 1) / math.sqrt(2)
    return _leading_axes(smooth.flatten(1), noise, AXES)


def _telling_axes(smooth: Tensor, labels: Tensor) -> Tensor:
    """Fisher's discriminants of these classes."""
    means, sizes = _means(smooth, labels)
    noise = (smooth - means.T[:, labels]).flatten(1)
    return _leading_axes(means.T * sizes.sqrt(), noise, max(len(sizes) - 1, 1))


def _leading_axes(signal: Tensor, noise: Tensor, count: int) -> Tensor:
    """The `(count, D)` axes along which `(D, N)` signal is largest against `(D, M)` noise, in its units."""
    covariance = noise @ noise.T / noise.shape[1]
    covariance = covariance.lerp((covariance.diagonal() + 1e-4).diag(), SHRINKAGE)
    whitening = torch.linalg.cholesky(covariance).inverse()
    axes = torch.linalg.eigh(whitening @ (signal @ signal.T) @ whitening.T).eigenvectors
    return axes[:, -count:].T @ whitening


def _oversegment(slow: Tensor, regions: int, generator: torch.Generator) -> Tensor:
    """k-means on the embedding and the place, which keeps regions compact."""
    places = torch.meshgrid(*(torch.arange(side).to(slow) for side in slow.shape[1:]), indexing="ij")
    vectors = torch.cat(
        [_blurred(slow), 4 * math.sqrt(regions / slow[0].numel()) * torch.stack(places)]
    ).float()
    centres = kmeans(vectors.flatten(1).T, regions, iterations=15, seed=generator)
    return renumber(assign_textons(vectors[None], centres)[0])


def _costs(embedding: Tensor, labels: Tensor) -> Tensor:
    """Minus the log-posterior of each class, as round Gaussians of one width."""
    means, _ = _means(embedding, labels)
    variance = (embedding - means.T[:, labels]).square().mean() + 1e-3
    scores = _projected(means, embedding) - means.square().sum(1)[:, None, None] / 2
    return (-(scores / variance).log_softmax(0)).clamp(max=SURPRISE)


def _relabelled(costs: Tensor, labels: Tensor, fewest: int) -> Tensor:
    """The cut of `costs`, unless it leaves too few classes."""
    cut = renumber(alpha_expansion(costs[None].float(), SMOOTHING, connectivity=8)[0])
    return cut if _count(cut) >= fewest else labels


def _contrasts(statistics: Tensor, weights: Tensor, slow: Tensor, labels: Tensor) -> Tensor:
    """`(K, K)` evidence that two regions are two textures.

    It grows with Fisher's ratio of their statistics and with their sizes. It falls with their spread along
    the line between them, which marks a coarse or drifting texture, and with the border that they share.
    """
    means, sizes = _means(statistics, labels)
    variances = (_means(statistics.square(), labels)[0] - means.square()).clamp(min=0)
    variances += 0.1 * variances.mean(0) + 1e-4
    ratios = (means[:, None] - means).square() / (variances[:, None] + variances)
    fisher = ratios.clamp(max=2) @ weights.double()

    centres, _ = _means(slow, labels)
    along = _projected(centres, slow - centres.T[:, labels])
    spread = _means((along - along.gather(0, labels[None])).square(), labels)[0]
    spread = spread / ((centres[:, None] - centres).square().sum(2) + 1e-9) + 0.1

    size, count = 1 / (1 / sizes[:, None] + 1 / sizes), len(sizes)
    pairs = [labels[1:] * count + labels[:-1], labels[:, 1:] * count + labels[:, :-1]]
    border = torch.cat([pair.flatten() for pair in pairs]).bincount(minlength=count**2).view(count, count)
    contact = 1.2 + (border + border.T) / size.sqrt()
    return (fisher * (size / (spread + spread.T)).sqrt() / contact.square()).fill_diagonal_(math.inf)


def _means(maps: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Each class's mean `(K, D)` of `(D, h, w)` maps, and its size `(K,)`."""
    members = one_hot(labels.flatten()).to(maps)
    sizes = members.sum(0)
    return (maps.flatten(1) @ members / sizes).T, sizes


def _projected(axes: Tensor, maps: Tensor) -> Tensor:
    return torch.tensordot(axes, maps, 1)


def _blurred(maps: Tensor) -> Tensor:
    return gaussian_blur(maps[None].float(), BLUR)[0].double()


def _count(labels: Tensor) -> int:
    return int(labels.max()) + 1
