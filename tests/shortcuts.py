"""Work that the tests can spare: above all, what the libraries repeat for every command line and every Trainer."""

import ast
import gc
import inspect
import os
from functools import cache

NO_WAITING = "synchronous = OFF"


def take():
    import torch
    from lightning.fabric.utilities import registry

    from alkit.labeling.database import connection

    # Under Lightning, each optimiser step asks this, and each time torch searches for NVIDIA's library.
    torch.cuda.is_available = cache(torch.cuda.is_available)
    registry.entry_points = cache(registry.entry_points)
    # jsonargparse reads and parses the same modules again and again.
    inspect.getsource, parse, parse_once = cache(inspect.getsource), ast.parse, cache(ast.parse)

    def parse_long_once(source, *args, **kwargs):
        return parse(source, *args, **kwargs) if args or kwargs or len(source) < 2000 else parse_once(source)

    ast.parse = parse_long_once
    # These guard against a power cut, which no test brings about.
    os.fsync = lambda file: None
    connection.DURABLE += (NO_WAITING,)
    gc.freeze()  # Or each full collection walks through all of torch's objects, and a forked child copies them.
