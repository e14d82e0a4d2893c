"""Another run's picks in the place of a strategy's."""

from typing import Any

from alkit.errors import AlkitError
from alkit.io.files import digest
from alkit.runs.folder import RunFolder
from alkit.runs.identity import LOCATIONS


class Transfer:
    def __init__(self, path: str) -> None:
        self.folder = RunFolder(path)
        self.info = self.folder.info()
        self.batches = [[image for image, _ in r.answers] for r in self.folder.records() if r.answers is not None]
        """The ids that each round bought."""
        picked_by = {flag: value for flag, value in self.info["identity"].items() if flag not in ("seed", *LOCATIONS)}
        self.name = picked_by.get("labels_of") or digest(picked_by)[:8]
        """The same for all seeds of one experiment."""

    def check(self, split: str, identity: dict[str, Any], rounds: int) -> None:
        path, theirs = self.folder.path, self.info["identity"]
        if changed := [flag for flag in ("seed", "budget") if identity[flag] != theirs[flag]]:
            raise AlkitError(f"The labels of {path} were bought with --{changed[0]} {theirs[changed[0]]}. Keep that.")
        if split != self.info["split"]:
            raise AlkitError(f"The labels of {path} belong to other data, or another split. Keep its --data options.")
        if rounds > len(self.batches):
            raise AlkitError(f"{path} has bought {len(self.batches)} batches, so --rounds cannot be {rounds}.")
