"""Opening a run folder again: is it this run's, and how much of it can be kept?"""

import shutil
from typing import Any

from alkit.errors import AlkitError, listing
from alkit.io import console, tensor_files
from alkit.io.files import sweep
from alkit.runs.folder import Record, RunFolder
from alkit.runs.identity import differences, identity


def claim(folder: RunFolder, info: dict[str, Any], later: dict[str, Any]) -> None:
    """Refuse a folder that is neither new nor this run's.

    Args:
        folder: The run's.
        info: What its run.json is to say.
        later: From `later_options`.
    """
    begun = bool(folder.records())

    def refuse_changes(old: dict[str, Any]) -> None:
        if changed := listing(differences(old, info["identity"], later), 12, "\n  "):
            raise AlkitError(
                f"{folder.path} holds a run with other options:\n  {changed}\n"
                "Restore them from its config.yaml to continue that run, or choose another --out."
            )

    if folder.exists:
        old = folder.info()
        if begun:
            refuse_changes(old["identity"])
        if begun and old["split"] != info["split"]:
            raise AlkitError(f"The data has changed since {folder.path} was started. Choose another --out.")
        if (old["identity"], old["split"]) != (info["identity"], info["split"]):
            shutil.rmtree(folder.path / "scratch", ignore_errors=True)
    elif begun:  # Its run.json was deleted, but the config still says what it was.
        refuse_changes(identity(folder.config(), later=later))
    elif taken := [n for n in ("labels.csv", "metrics.csv", "config.yaml", "model.pt") if (folder.path / n).exists()]:
        raise AlkitError(f"{folder.path} is not a run folder, and a run would overwrite its {taken[0]}.")


def whole_rounds(folder: RunFolder) -> tuple[list[Record], Any]:
    """The rounds that a run can go on from, and the strategy's state after the last of them."""
    sweep(folder.path / "rounds")
    records, state = folder.records(), None
    answered = sum(record.answers is not None for record in records)
    while answered and records[answered - 1].has_state:
        if (state := tensor_files.load_if_whole(folder.round_file(answered - 1, ".state.pt"))) is not None:
            break
        answered -= 1
        records = records[:answered]
    if folder.round_file(len(records), ".json").exists():
        console.warn(f"The files of round {len(records)} are damaged. The run is repeated from there.")
    return records, state
