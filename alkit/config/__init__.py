"""Options, presets, plugin names and seeds: what a run is told before it starts."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
