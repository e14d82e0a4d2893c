"""Tensor functions that several strategies share. They work on their inputs' device, in bounded memory."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
