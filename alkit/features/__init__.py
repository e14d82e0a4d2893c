"""From images to what a learner sees: preprocessing, a frozen backbone, and the cache of its features."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
