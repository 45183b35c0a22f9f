"""Running a job over folders of files, stacks and huge images, on every core or GPU, and resuming it."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
