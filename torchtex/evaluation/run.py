"""Scores every pair of files in two folders, on several threads."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import torch
from tqdm import tqdm

from torchtex._checks import check_choice, check_integer
from torchtex.evaluation.cache import score_once
from torchtex.evaluation.scorers import SCORERS, Scorer
from torchtex.files.folders import pair_by_stem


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
    scorer = SCORERS[kind](**options)
    pairs = _pairs(Path(results), Path(truth), scorer, subset)

    def score(pair: tuple[Path, Path]) -> Any:
        try:
            return scorer(*pair) if cache is None else score_once(scorer, *pair, Path(cache))
        except ValueError as error:
            if any(str(path) in str(error) for path in pair):
                raise
            raise ValueError(f"cannot score {pair[0]} against {pair[1]}: {error}") from error

    total, images = 0, {}
    pool = ThreadPoolExecutor(jobs)
    try:
        with tqdm(pairs, unit="image", leave=False, disable=not progress) as names:
            for name, counts in zip(names, pool.map(score, pairs.values()), strict=True):
                images[name] = counts
                try:
                    total += counts
                except ValueError as error:
                    first = next(iter(pairs.values()))[0]
                    raise ValueError(f"{first} and {pairs[name][0]} do not go together: {error}") from error
    finally:
        pool.shutdown(cancel_futures=True)
    return Evaluation(total, images)


def _pairs(results: Path, truth: Path, scorer: Scorer, subset: bool) -> dict[str, tuple[Path, Path]]:
    for path in results, truth:
        path.stat()  # name the one that is missing
    if results.is_file() and truth.is_file():
        return {results.name: (results, truth)}
    pairs = pair_by_stem(results, truth, scorer.suffixes, scorer.suffixes, subset)
    return {result.relative_to(results).as_posix(): (result, true) for result, true in pairs}
