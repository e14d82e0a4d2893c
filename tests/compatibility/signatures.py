"""The public names of a package, one line each: `module:Class.method(parameter, optional=)`."""

import inspect
import pkgutil
from importlib import import_module

from lightning import LightningDataModule, LightningModule
from torch import nn


def parameters(function):
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        return []
    words = []
    for p in signature.parameters.values():
        if p.kind is p.KEYWORD_ONLY and not any(word.startswith("*") for word in words):
            words.append("*")
        stars = {p.VAR_POSITIONAL: "*", p.VAR_KEYWORD: "**"}.get(p.kind, "")
        words.append(stars + p.name + "=" * (p.default is not p.empty))
    return [word for word in words if word != "self"]


def callable_of(value):
    """A class is called through its own __init__, whatever its __new__ takes."""
    return value.__init__ if inspect.isclass(value) and not issubclass(value, tuple) else value


def line(name, value):
    takes = inspect.isroutine(value) or (inspect.isclass(value) and not issubclass(value, BaseException))
    return f"{name}({', '.join(parameters(callable_of(value)))})" if takes else name


def lines(package):
    inherited = {*dir(nn.Module), *dir(LightningModule), *dir(LightningDataModule), *dir(tuple)} - {"forward"}
    for found in pkgutil.walk_packages(import_module(package).__path__, f"{package}."):
        if found.name.endswith("__main__"):
            continue
        module = import_module(found.name)
        yield found.name
        source = inspect.getsource(module) if module.__doc__ else ""
        for name, value in vars(module).items():
            own = getattr(value, "__module__", None) == found.name and getattr(value, "__name__", None) == name
            if name[0] == "_" or not (own or f"\n{name} = " in source or f"\n{name}: " in source):
                continue
            yield line(f"{found.name}:{name}", value)
            for attribute in vars(value) if own and inspect.isclass(value) else ():
                if attribute[0] != "_" and attribute not in inherited:
                    yield line(f"{found.name}:{name}.{attribute}", getattr(value, attribute))
