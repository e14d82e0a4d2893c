"""The active-learning loop: the pool, the oracle, one round, and a whole experiment."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
