"""Loggers, callbacks and the profiler across a run's phases."""

import logging
import math
from pathlib import Path

import pytest
import torch
from helpers import QUICK, SHORT, TINY, blobs, rows
from lightning import Callback
from lightning.pytorch import callbacks as stock
from lightning.pytorch.loggers import Logger

from alkit import AlkitError, Experiment, ModelOptions, Pretraining, Schedule, Step, Strategy
from alkit.datamodules.digits import Digits
from alkit.training import Classification

IMPATIENT = "--trainer.callbacks+=EarlyStopping --trainer.callbacks.monitor loss --trainer.callbacks.patience 1"
IMPATIENT += " --trainer.callbacks.min_delta 100"


class Memory(Logger):
    name, version = "memory", 0

    def __init__(self):
        super().__init__()
        self.rows, self.hyperparameters, self.endings = [], [], []

    def log_metrics(self, metrics, step=None):
        self.rows.append({**metrics, "step": step})

    def log_hyperparams(self, params):
        self.hyperparameters.append(params)

    def finalize(self, status):
        self.endings.append(status)


def run(strategy="margin", train=None, **trainer):
    model = ModelOptions(members=2, train=train or Schedule(epochs=3, batch_size=4, decay="cosine"))
    return Experiment(strategy, Digits(pool_size=40), model, rounds=1, budget=4, out="run", trainer=trainer).run()


def test_loggers_get_the_options_and_are_finalised_once():
    logger = Memory()
    run(logger=logger, log_every_n_steps=5)
    [options] = logger.hyperparameters
    assert (options["model.train.epochs"], options["strategy"]) == (3, "alkit.named.strategies.margin")
    assert logger.endings == ["success"]
    # 3 epochs of 3 steps, then two members with 3 epochs of 4.
    assert [row["step"] for row in logger.rows if "loss_step" in row] == [5, 10, 15, 20, 25, 30]
    assert logger.rows[-1]["step"] == 33


def test_a_failed_run_is_finalised_as_failed():
    logger = Memory()
    with pytest.raises(AlkitError, match="The loss became"):
        run(train=Schedule(lr=1e30, optimizer="sgd"), logger=logger)
    assert logger.endings == ["failed"]


@pytest.mark.parametrize("interval", ["step", "epoch"])
def test_the_rate_monitor_counts_on_and_logs_each_steps_own_rate(interval):
    logger = Memory()
    run(logger=logger, callbacks=[stock.LearningRateMonitor(interval)], log_every_n_steps=1)
    logged = {row["step"]: row["lr-Adam"] for row in logger.rows if "lr-Adam" in row}
    expected = {
        first + step: 1e-3 * (1 + math.cos(math.pi * step / total)) / 2
        for first, total in [(0, 9), (9, 12), (21, 12)]
        for step in range(0, total, 1 if interval == "step" else total // 3)
    }
    assert logged == pytest.approx(expected)


def test_a_callback_that_sets_the_rate_is_told(capsys):
    run(
        callbacks=[stock.LambdaCallback(on_train_epoch_start=lambda t, m: t.optimizers[0].param_groups[0].update(lr=1))]
    )
    assert capsys.readouterr().err.count("the schedule overrules it") == 1


def test_the_profiler_writes_a_report_for_each_phase(capsys):
    run(profiler="simple")
    reports = sorted(Path("run/profiles").iterdir())
    assert [path.name for path in reports] == [
        f"fit-round{r}-supervised-member{m}.txt" for r, m in [(0, 0), (1, 0), (1, 1)]
    ]
    assert "training_step" in reports[0].read_text() and "run/profiles" in capsys.readouterr().out


class OwnCheckpoint(stock.ModelCheckpoint):
    pass


@pytest.mark.parametrize(
    "options",
    [{"enable_checkpointing": True}, {"callbacks": [OwnCheckpoint(monitor="loss/supervised", save_last=True)]}],
)
def test_checkpoints_name_their_round_and_member(options):
    run(**options)
    names = {path.name.partition("-epoch=")[0] for path in Path("run/checkpoints").glob("*epoch=*")}
    assert names == {"round0-supervised-member0", "round1-supervised-member0", "round1-supervised-member1"}
    assert len(list(Path("run/checkpoints").glob("round*-last.ckpt"))) == (3 if "callbacks" in options else 0)


def test_early_stopping_leaves_pretraining_and_tbus_checks_whole(alkit):
    pretrain = f"pretrain {TINY} --model.pretrain.epochs 4"
    assert "needs its whole schedule" in alkit(f"{pretrain} {IMPATIENT} --output stopped.pt")
    Path("cache").rename("other")
    alkit(f"{pretrain} --output whole.pt")
    torch.testing.assert_close(torch.load("stopped.pt"), torch.load("whole.pt"), rtol=0, atol=0)
    tbu = f"fit {TINY} --strategy tbu {SHORT['tbu']} --strategy.freematch.epochs 8 --rounds 1"
    alkit(f"{tbu} {IMPATIENT} --out stopped")
    alkit(f"{tbu} --out whole")
    assert rows("stopped/metrics.csv")[0]["ha_share"] == rows("whole/metrics.csv")[0]["ha_share"] != "1.0"


def test_early_stopping_ends_other_phases_and_can_watch_one_kind():
    logger, stop = Memory(), stock.EarlyStopping("loss/supervised", min_delta=100, patience=1)
    model = ModelOptions(train=Schedule(epochs=5), pretrain=Pretraining(epochs=3))
    Experiment("margin", Digits(pool_size=40), model, 0, trainer={"logger": logger, "callbacks": [stop]}).run()
    assert [sum(f"loss/{name}" in row for row in logger.rows) for name in ("SimCLR", "supervised")] == [3, 2]


def test_after_step_follows_the_optimiser():
    seen = []

    class Counting(Classification):
        def after_step(self, step):
            seen.append((step.index, step.span, step.reaches(0.5)))

    class Trains(Strategy):
        def select(self, round, budget):
            round.train(Counting(round.network(4)), round.labeled.stream(), schedule=Schedule(2, batch_size=4))
            return torch.arange(budget)

    run(Trains(), accumulate_grad_batches=2)
    assert seen == [(1, 2, False), (2, 1, True), (4, 2, False), (5, 1, False)]
    assert [Step([], None, index, 10, span=2).reaches(0.5) for index in (3, 5, 7)] == [False, True, False]


class Validates(Callback):
    def on_validation_end(self, trainer, module):
        raise AssertionError


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"callbacks": stock.EarlyStopping("val_loss")}, "no validation loop"),
        ({"callbacks": stock.ModelCheckpoint(monitor="val_acc")}, "no validation loop"),
        ({"callbacks": stock.EarlyStopping("loss", check_on_train_epoch_end=False)}, "end of validation"),
        ({"callbacks": stock.EarlyStopping("train_loss")}, "'train_loss', which nothing logs"),
        ({"callbacks": stock.ModelCheckpoint(monitor="acc")}, "'acc', which nothing logs"),
        ({"callbacks": Validates()}, "on_validation_end"),
        ({"callbacks": stock.StochasticWeightAveraging(0.1)}, "rate scheduler"),
        ({"callbacks": stock.LearningRateFinder()}, "--model.train.lr"),
        ({"callbacks": stock.BackboneFinetuning()}, "one rate"),
        ({"callbacks": stock.ModelPruning("l1_unstructured")}, "channels-last"),
        ({"callbacks": stock.Timer("00:00:01:00")}, "start it again"),
        ({"callbacks": stock.LearningRateMonitor()}, "logger"),
        ({"callbacks": stock.ModelCheckpoint(), "enable_checkpointing": False}, "Drop one"),
        ({"enable_progress_bar": True}, "ProgressBar"),
        ({"limit_val_batches": 1}, "outside the Trainer"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(options, reason):
    with pytest.raises(AlkitError, match=reason):
        run(**options)


@pytest.mark.parametrize(
    ("callback", "trace"),
    [
        (stock.TQDMProgressBar(), "Epoch 2"),
        (stock.RichModelSummary(), "Trainable params"),
        (stock.ModelSummary(), "Trainable params"),
        (stock.DeviceStatsMonitor(cpu_stats=True), "cpu_percent"),
        (stock.GradientAccumulationScheduler({0: 4}), "'step': 9}]"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_lightnings_other_callbacks_take_effect(callback, trace, capsys, monkeypatch):
    monkeypatch.setattr(logging.getLogger("lightning.pytorch"), "handlers", [logging.StreamHandler()])
    logger = Memory()
    run(callbacks=[callback], logger=logger, log_every_n_steps=1)
    assert trace in "".join(capsys.readouterr()) + str(logger.rows)


def test_averaged_weights_reach_the_saved_model():
    callback = stock.EMAWeightAveraging(decay=0.9)
    plain = torch.load(run().path / "model.pt")["predictor"]
    Path("run").rename("plain")
    changed = torch.load(run(callbacks=[callback]).path / "model.pt")["predictor"]
    assert plain.keys() == changed.keys() and not torch.equal(*(s["networks.0.head.weight"] for s in (plain, changed)))


def test_options_that_find_nothing_to_act_on_are_named(alkit):
    assert "trainer.profiler had no effect" in alkit(f"fit {blobs()} {QUICK} --trainer.profiler simple")
    assert "loss/supervized" in alkit(f"fit {TINY} --strategy margin {IMPATIENT.replace('loss', 'loss/supervized')}")
