"""Open-set active learning for image classification."""

import sys

import lazy_loader

from alkit.moved import OldModules

# Each package declares its public names in its __init__.pyi. They are imported on first use, so that
# `alkit --help` loads no torch and `alkit.select` no Lightning.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

sys.meta_path.append(OldModules())
