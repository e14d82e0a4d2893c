"""Importing torch without the garbage collector, which would take a second or two of a command's time."""

import gc
import sys
from importlib import import_module


def import_for_good(module: str) -> None:
    """Import a module that needs torch, and keep the collector away from all that exists then.

    Imports make a million objects that live as long as the process. The collector would go through them many times
    while they are made, and again at exit. A program that has imported torch already is left as it is.
    """
    if "torch" in sys.modules or not gc.isenabled():
        return
    gc.disable()
    try:
        import_module(module)
        gc.freeze()
    finally:
        gc.enable()
