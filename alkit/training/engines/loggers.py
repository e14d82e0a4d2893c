"""The user's loggers, which see all of a run's Trainers as one."""

from collections.abc import Iterator
from contextlib import contextmanager

from lightning.pytorch.loggers import Logger


@contextmanager
def kept_open(loggers: list[Logger]) -> Iterator[None]:
    """Each Trainer finalises its loggers, which would close an MLflow run after its first phase. Flush instead."""
    for logger in loggers:
        vars(logger)["finalize"] = lambda status, logger=logger: logger.save()
    try:
        yield
    finally:
        for logger in loggers:
            vars(logger).pop("finalize", None)
