"""What the table of operators is made of."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from operator import call
from typing import Any

import torch

from benchmarks.speed.agreement import Check, close

Row = dict[str, Any]  # what is saved of one case
Size = tuple[int, int]
SMALL, BASE, LARGE = (64, 64), (512, 512), (2048, 2048)
TENTH = (647, 649)  # of LARGE's pixels
ONE_SIZE, GROWTH = (BASE,), (SMALL, BASE, TENTH, LARGE)
TO_2048 = (SMALL, (256, 256), BASE, (401, 403), TENTH, LARGE)
TO_4096 = (*TO_2048, (4096, 4096))
TEXTONS, CLASSES, WINDOWS = (16, 128, 512), (2, 8, 32), (5, 49, 101)
COMPILED = "torch.compile"
BATCHES = {"cpu": ((8, (256, 256)), (64, (256, 256))), "cuda": ((8, BASE), (64, BASE))}


@dataclass(frozen=True)
class Case:
    """The input's shape and device, and any parameter that is not at its default."""

    size: Size = BASE
    batch: int = 1
    device: str = "cpu"
    changed: Mapping[str, Any] = field(default_factory=dict)

    @property
    def pixels(self) -> int:
        return self.batch * self.size[0] * self.size[1]

    def __str__(self) -> str:
        shape = "x".join(map(str, self.size if self.batch == 1 else (self.batch, *self.size)))
        return ",".join([shape, *(f"{name}={value}" for name, value in self.changed.items())])


@dataclass(frozen=True)
class Peer:
    work: Callable[[], Any]
    on_gpu: bool = False  # whether it can run there too
    prepares: bool = False  # its first call fits, plans or compiles, and so is never timed
    share: float = 1.0  # of the work that it does; under 1, its time is scaled up and marked so
    check: Check | None = None  # in place of the contest's


@dataclass(frozen=True)
class Contest:
    """`ours` must pickle, so that a fresh process can call it. `operations` a pixel give it a floor."""

    ours: Callable[[], Any]
    peers: Mapping[str, Peer] = field(default_factory=dict)
    check: Check = field(default_factory=close)
    operations: float | None = None


@dataclass(frozen=True)
class Operator:
    """`build(case, **parameters)` makes a contest. Its defaults are the base; one axis varies at a time."""

    name: str
    build: Callable[..., Contest]
    covers: Sequence[str] = ()  # other public names that it calls
    sizes: Sequence[Size] = GROWTH
    batched: bool = False
    vary: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    wraps: str | None = None  # the library that does its work, which exempts it from the targets
    once: bool = False  # too slow to repeat
    quick: bool = True  # whether a quick run includes it

    @property
    def group(self) -> str:
        return self.build.__module__.rpartition(".")[2]

    @property
    def defaults(self) -> dict[str, Any]:
        parameters = inspect.signature(self.build).parameters
        return {name: parameters[name].default for name in self.vary}

    def cases(self, device: str, quick: bool = False) -> list[Case]:
        """Small ones first, so that the harness can foresee which peers would take too long."""
        if quick:
            return [Case(SMALL, 2 if self.batched else 1, device)] * self.quick
        shapes = [Case(size, 1, device) for size in self.sizes]
        shapes += [Case(size, batch, device) for batch, size in BATCHES[device] if self.batched]
        varied = [Case(BASE, 1, device, {name: value}) for name, axis in self.vary.items() for value in axis]
        return sorted([*shapes, *varied], key=lambda case: case.pixels)


OPERATORS: dict[str, Operator] = {}


def operator(name: str, *covers: str, **options: Any) -> Callable[[Callable[..., Contest]], Any]:
    """Add the decorated builder to the table."""

    def add(build: Callable[..., Contest]) -> Callable[..., Contest]:
        OPERATORS[name] = Operator(name, build, covers, **options)
        return build

    return add


def pixels(row: Row) -> int:
    return row["batch"] * row["size"][0] * row["size"][1]


def in_pytorch(
    function: Callable[..., Any], *arguments: Any, compiled: bool = True, around: Callable[..., Any] = call
) -> dict[str, Peer]:
    """`function(*arguments)` as a peer, and again under `torch.compile` for exactly these shapes.

    The compiler would unroll a long loop, so that goes in `around(function, *arguments)`.
    """

    @cache
    def compile_afresh() -> Callable[..., Any]:
        torch.compiler.reset()
        return torch.compile(function, dynamic=False)

    peers = {"plain PyTorch": Peer(partial(around, function, *arguments), on_gpu=True)}
    if compiled:
        peers[COMPILED] = Peer(lambda: around(compile_afresh(), *arguments), on_gpu=True, prepares=True)
    return peers
