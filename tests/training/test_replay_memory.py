"""Graphs and freed memory on the stand-in, and the real lane's calls to torch on mocks."""

import warnings
from contextlib import contextmanager, nullcontext
from unittest.mock import Mock

import pytest
import torch
from lightning.pytorch.callbacks import LambdaCallback
from stand_in import MINIATURE
from test_replay import assert_as_eager, phases, trained

from alkit import Schedule
from alkit.training.engines.replay import lane
from alkit.training.engines.replay.member import Replay
from alkit.training.engines.replay.self_test import self_test
from alkit.training.optimizers import make_optimizer

CPU = torch.device("cpu")


@pytest.fixture
def shared_workspaces(monkeypatch):
    """Without the fix: a graph records the workspace of its warm-up."""
    monkeypatch.setattr(lane.Lane, "_own_workspaces", lambda lane: nullcontext())


@pytest.fixture
def early_check(monkeypatch):
    """Without the fix: a graph is checked before Lightning's set-up."""
    prepare, check = Replay.prepare, Replay.check
    monkeypatch.setattr(Replay, "prepare", lambda replay, inspect: (prepare(replay, inspect), check(replay)))
    monkeypatch.setattr(Replay, "check", lambda replay: None)


def test_without_both_fixes_a_graph_passes_its_check_and_then_learns_garbage(
    lanes, shared_workspaces, early_check, capsys
):
    with pytest.raises(AssertionError, match="not close"):
        assert_as_eager(members=1)
    assert lanes.replays and not capsys.readouterr().out


def test_own_workspaces_survive_lightnings_set_up(lanes, early_check):
    assert_as_eager()
    assert lanes.replays


def test_the_check_after_set_up_catches_a_freed_workspace(lanes, shared_workspaces, capsys):
    result = trained(phases())
    [line] = capsys.readouterr().out.splitlines()
    assert "without replay, because a replayed step gave other" in line and not lanes.replays and not lanes.open
    torch.testing.assert_close(result, trained(phases(), replay=False), atol=0, rtol=0)


def test_the_self_test_catches_a_freed_workspace_that_no_check_does(lanes, shared_workspaces, early_check, monkeypatch):
    """Here not even Lightning frees it, so it is the self-test's own freeing that shows the fault."""
    monkeypatch.setattr("lightning.pytorch.accelerators.CPUAccelerator.setup", lambda accelerator, trainer: None)
    assert self_test(CPU, MINIATURE) == "found that replay learns other weights than eager training"


def test_the_self_test_does_not_pass_on_an_eager_fall_back(lanes, shared_workspaces):
    assert self_test(CPU, MINIATURE) == "found that a replayed step gave other weights than an eager one"


def test_the_self_test_notices_a_graph_that_writes_elsewhere(lanes, monkeypatch):
    def train_on(replay, steps, train_on=Replay.train_on):
        train_on(replay, steps)
        replay.objective.churn.bait[0][3] = 0  # As a stale address would.

    monkeypatch.setattr(Replay, "train_on", train_on)
    assert "writes to memory that is not its own" in self_test(CPU, MINIATURE)


def test_the_stand_in_does_not_keep_a_freed_tensor_alive(lanes):
    held, result = [torch.ones(3)], torch.zeros(3)
    replay = lanes(CPU).capture(lambda: result.add_(held[0]))
    replay()
    assert result.tolist() == [1, 1, 1]
    held.clear()
    with pytest.raises(RuntimeError, match="illegal memory access"):
        replay()


def test_a_tensor_that_a_callback_replaces_during_set_up_is_never_replayed(lanes, capsys):
    def replace(trainer, module):
        head = module.objective.network.head
        head.weight.data = head.weight.data * 0.5

    assert_as_eager({"callbacks": LambdaCallback(on_fit_start=replace)}, members=1)
    assert "Linear.weight changed in Python" in capsys.readouterr().out


@pytest.mark.parametrize("outcome", ["captured", "failed", "failed and left open"])
def test_the_real_lanes_calls_around_a_capture(monkeypatch, outcome):
    calls = []

    @contextmanager
    def graph(*args, **kwargs):
        calls.append("begin")
        yield
        if outcome != "captured":
            raise RuntimeError("capture invalidated")

    def end(device, pool):
        if outcome != "failed and left open":  # As torch 2.11 leaves it.
            raise RuntimeError("not currently recording to mempool_id")
        calls.append("end")

    for name in ("Generator", "cuda.Stream", "cuda.graph_pool_handle", "cuda.CUDAGraph"):
        monkeypatch.setattr(f"torch.{name}", Mock())
    monkeypatch.setattr(torch.cuda, "graph", graph)
    monkeypatch.setattr(lane, "_ABANDONED", [])
    for name, call in {
        "clearCublasWorkspaces": lambda: calls.append("clear"),
        "endAllocateToPool": end,
        "releasePool": lambda device, pool: calls.append("release"),
    }.items():
        monkeypatch.setattr(torch._C, f"_cuda_{name}", call, raising=torch.backends.cuda.is_built())
    with nullcontext() if outcome == "captured" else pytest.raises(RuntimeError, match="capture invalidated"):
        lane.Lane(CPU).capture(lambda: calls.append("work"))
    repair = ["end", "release"] if outcome == "failed and left open" else []
    assert calls == ["clear", "begin", "work", *repair, "clear"] and len(lane._ABANDONED) == bool(repair)


def test_a_replayed_adam_gives_no_advice_against_capturable(monkeypatch):
    """torch has such advice for eager steps, but marks it as given when it makes an optimiser."""
    layer = torch.nn.Linear(1, 1)
    ours, plain = make_optimizer(layer, Schedule(), replayed=True), torch.optim.Adam(layer.parameters())
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("cuda"))
    monkeypatch.setattr(torch.accelerator, "current_stream", lambda: Mock(is_capturing=lambda: False))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)  # torch 2.11 asks these two instead.
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: False)
    for optimizer in (ours, plain):
        optimizer.param_groups[0]["capturable"] = True  # As on CUDA.
    del plain._warned_capturable_if_run_uncaptured
    with pytest.warns(UserWarning, match="capturable=False"):
        plain.step()
    with warnings.catch_warnings(action="error"):
        ours.step()
