"""Texture descriptors and few-example texture segmentation on PyTorch."""

import lazy_loader

from torchtex._operators import register_when_needed

# The public names are listed in __init__.pyi and load on first use, so that the command line starts at once.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
register_when_needed()
