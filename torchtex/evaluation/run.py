"""Scores every pair of files in two folders, on several threads."""

import os
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import torch
from tqdm import tqdm

from torchtex._checks import check_choice, check_integer
from torchtex.evaluation.cache import score_once
from torchtex.evaluation.scorers import SCORERS, LabelScorer, Scorer
from torchtex.files.colours import parse_value
from torchtex.files.folders import is_zarr
from torchtex.files.pairs import pair_files
from torchtex.metrics.labels import LabelCounts

Pairs = dict[str, tuple[Path, Path]]


class Evaluation(NamedTuple):
    """The summed counts, and those of each result by its path within the results' folder."""

    total: Any
    images: dict[str, Any]

    def scores(self) -> dict[str, Any]:
        return {**self.total.scores(), "images": len(self.images)}


def evaluate(
    kind: str,
    results: str | os.PathLike[str],
    truth: str | os.PathLike[str],
    *,
    subset: bool = False,
    cache: str | os.PathLike[str] | None = None,
    jobs: int | None = None,
    progress: bool = False,
    **options: Any,
) -> Evaluation:
    """Score "labels", "regions" or "boundaries" in two folders whose files pair by stem, or in two files.

    `options` are those of `torchtex evaluate`. Each image's counts are kept in the folder `cache`, if given,
    so that a later run scores only what is new or changed. `jobs` defaults to PyTorch's thread count.
    """
    check_choice(kind, "kind", SCORERS)
    jobs = torch.get_num_threads() if jobs is None else jobs
    check_integer(jobs, "jobs")
    if (ignore := options.get("ignore")) is not None and not parse_value(ignore)[1]:
        options["ignore"] = str(ignore)  # so that 255 is white in every file, and never blue
    scorer = SCORERS[kind](**options)
    pairs = _pairs(Path(results), Path(truth), scorer, subset)
    images = _score_all(scorer, pairs, cache, jobs, progress)
    if isinstance(scorer, LabelScorer):
        # Among files in colour, one that shows only greys is in colour too.
        small = {name: pairs[name] for name, one in images.items() if (one.confusion.labels <= 0xFF).all()}
        if len(small) < len(pairs):
            images |= _score_all(replace(scorer, colours=True), small, cache, jobs, progress)
    total: Any = 0
    for name, counts in images.items():
        try:
            total += counts
        except ValueError as error:
            first = next(iter(pairs.values()))[0]
            raise ValueError(f"{first} and {pairs[name][0]} do not go together: {error}") from error
    if isinstance(scorer, LabelScorer):
        _warn_of_other_values(total)
    return Evaluation(total, images)


def _score_all(
    scorer: Scorer, pairs: Pairs, cache: str | os.PathLike[str] | None, jobs: int, progress: bool
) -> dict[str, Any]:
    def score(pair: tuple[Path, Path]) -> Any:
        try:
            return scorer(*pair) if cache is None else score_once(scorer, *pair, Path(cache))
        except ValueError as error:
            if any(str(path) in str(error) for path in pair):
                raise
            raise ValueError(f"cannot score {pair[0]} against {pair[1]}: {error}") from error

    pool = ThreadPoolExecutor(jobs)
    try:
        with tqdm(pairs, unit="image", leave=False, disable=not progress) as names:
            return dict(zip(names, pool.map(score, pairs.values()), strict=True))
    finally:
        pool.shutdown(cancel_futures=True)


def _warn_of_other_values(counts: LabelCounts) -> None:
    """Results that were found without training number their classes freely, so this is no error."""
    confusion, scores = counts.confusion, counts.scores()
    found, true = (set(values.tolist()) - {-1} for values in (confusion.result, confusion.truth))
    if found - true and true - found and scores["matched_accuracy"] > scores["accuracy"]:
        warnings.warn(
            f"the values differ: the results hold {_listed(found)} but the truth holds {_listed(true)}. Only "
            "matched accuracy allows for that; number them alike for the other scores",
            stacklevel=3,
        )


def _listed(values: set[int]) -> str:
    return ", ".join(map(str, sorted(values)[:8])) + ", ..." * (len(values) > 8)


def _pairs(results: Path, truth: Path, scorer: Scorer, subset: bool) -> Pairs:
    for path in results, truth:
        path.stat()  # name the one that is missing
    if all(path.is_file() or is_zarr(path) for path in (results, truth)):
        return {results.name: (results, truth)}
    pairs = pair_files(results, truth, subset, scorer.suffixes)
    return {result.relative_to(results).as_posix(): (result, true) for result, true in pairs}
