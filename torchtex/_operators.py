"""A program saved by `torch.export` names our operators, so they must be registered before it loads."""

import pkgutil
import sys
from importlib import import_module

_PROGRAM_READER = "torch._export.serde.serialize"


def register_when_needed() -> None:
    """Importing PyTorch takes seconds, so wait until it imports its reader of saved programs."""
    if _PROGRAM_READER in sys.modules:
        _register()
    else:
        sys.meta_path.insert(0, _Watcher())


def _register() -> None:
    kernels = import_module("torchtex._kernels")
    for module in pkgutil.iter_modules(kernels.__path__):
        if module.name not in ("cpu", "cuda"):  # the back ends load on first use
            import_module(f"{kernels.__name__}.{module.name}")
    import_module("torchtex.labelling.expansion")


class _Watcher:
    """Sees each import, and leaves it to the usual finders."""

    def find_spec(self, name: str, *_: object) -> None:
        if name == _PROGRAM_READER:
            _register()
