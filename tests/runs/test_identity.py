"""A run's default folder depends on its own list of options, not on all that alkit and Lightning have."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
from helpers import REPOSITORY, TINY, words

from alkit import Experiment, ModelOptions
from alkit.cli.experiment_cli import ExperimentCLI
from alkit.datamodules.digits import Digits
from alkit.loop.setup import Setup
from alkit.runs import identity

FORMAT_1 = REPOSITORY / "tests" / "format1"
NAMES = json.loads((FORMAT_1 / "folder-names.json").read_text())


def default_folder(experiment):
    benchmark = Digits().benchmark(0)  # The name depends on the data's options, not on its files.
    experiment.data.prepare_data, experiment.data.benchmark = lambda: None, lambda seed: benchmark
    run = Setup(experiment)
    run.load()
    return run.folder.path.name


@pytest.mark.parametrize("options", NAMES)
def test_the_first_releases_folder_names(options):
    assert default_folder(ExperimentCLI("fit", "", words(options)).experiment) == NAMES[options]


@dataclass
class LaterOptions(ModelOptions):
    __module__ = "alkit.options"
    novelty: float = 0.5


def test_a_new_option_counts_only_when_it_is_set():
    names = [default_folder(Experiment(data=Digits(), model=LaterOptions(novelty=value))) for value in (0.5, 0.7)]
    assert names[0] == NAMES[""] != names[1]


def test_a_run_of_the_first_release_continues_after_alkit_and_lightning_gain_an_option(alkit, monkeypatch):
    shutil.copytree(FORMAT_1 / "unfinished", ".", dirs_exist_ok=True)
    shutil.copytree(FORMAT_1 / "images", "images")
    run, defaults = json.loads(Path("runs.json").read_text())["vr_filter"], identity._trainer_defaults()
    monkeypatch.setattr(identity, "_trainer_defaults", lambda: defaults | {"brand_new": True})
    experiment = ExperimentCLI("fit", "", words(run["command"])[1:]).experiment
    experiment.model = LaterOptions(**vars(experiment.model))
    assert experiment.run().path == Path(run["folder"])
    experiment.model.novelty, experiment.out = 0.7, run["folder"]
    with pytest.raises(ValueError, match=r"model\.novelty was 0\.5, is 0\.7"):
        experiment.run()


def test_options_that_only_change_the_speed_continue_a_run(alkit):
    alkit(f"fit {TINY} --rounds 0")
    assert "already complete" in alkit(f"fit {TINY} --rounds 0 --model.replay false --model.compile false")
