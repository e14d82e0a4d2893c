"""Image files and arrays, the open-set split, the uint8 store and batched augmentation."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
