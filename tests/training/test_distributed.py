"""Two gloo ranks."""

import json
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from helpers import QUICK, SHORT, TINY, rows, words
from processes import as_the_console_script, command, finish, free_port, start, two_ranks

from alkit.config.registry import installed
from alkit.data.store import Store
from alkit.training.engines.lightning import LightningEngine

DDP = "--trainer.accelerator cpu --trainer.strategy ddp --trainer.devices 2"


def fit_and_tell(options):
    """Besides running, each rank writes down what its own strategy picked."""
    from alkit.loop import controller

    def told(strategy, round, budget, pick=controller.pick):
        picks = pick(strategy, round, budget)
        with open(f"picks-{torch.distributed.get_rank()}.txt", "a") as file:
            print(picks.tolist(), file=file)
        return picks

    controller.pick = told
    return command(f"fit {options} {DDP} --out run")


@pytest.mark.parametrize(
    "options",
    [
        "--strategy vr_filter --model.members 2 --model.pretrain.epochs 2",
        "--strategy badge --model.backbone helpers.Colours --model.frozen true",
        *(
            f"--strategy {name} {SHORT.get(name, '')} --model.parallel {parallel}"
            for name in sorted(installed("strategies"))
            for parallel in ("data", "members")
        ),
    ],
    ids=lambda options: " ".join(options.split()[1:2] + options.split()[-1:]),
)
def test_all_ranks_agree_on_the_picks(options):
    assert finish(*two_ranks(fit_and_tell, f"{TINY} --model.members 2 {options}")) == [0, 0]
    assert Path("picks-0.txt").read_text() == Path("picks-1.txt").read_text()
    assert len({row["id"] for row in rows("run/labels.csv")}) == 24


def test_two_ranks_give_one_ranks_weights(alkit):
    fit = (
        f"fit {QUICK} --data.pool_size 63 --budget 7 --rounds 1 --model.members 2 --model.backbone helpers.NoBatchNorm"
    )
    fit += (
        " --model.train.batch_size 7 --model.semi_train.batch_size 15 --model.train.optimizer sgd --model.train.lr 0.02"
    )
    alkit(f"{fit} --out one")
    assert finish(*two_ranks(command, f"{fit} {DDP} --out two")) == [0, 0]
    one, two = (torch.load(f"{out}/model.pt")["predictor"] for out in ("one", "two"))
    torch.testing.assert_close(one, two, atol=1e-5, rtol=1e-4)
    assert not torch.allclose(two["networks.0.head.weight"], two["networks.1.head.weight"], atol=1e-3)


@pytest.mark.parametrize("strategy", ["vr_filter", "lfosa"])
def test_member_parallel_gives_one_ranks_picks(alkit, strategy):
    fit = (
        f"fit {TINY} --strategy {strategy} --model.members 3 --model.parallel members --trainer.callbacks+=helpers.Trap"
    )
    assert finish(*two_ranks(command, f"{fit} {DDP} --out two")) == [0, 0]
    assert {line.split(", ")[2] for line in Path("phases.txt").read_text().splitlines() if line[0] == "1"} == {
        "member 1"
    }
    alkit(f"{fit} --out one")
    assert rows("one/labels.csv") == rows("two/labels.csv")
    torch.testing.assert_close(*(torch.load(f"{out}/model.pt")["predictor"] for out in ("one", "two")), atol=0, rtol=0)


def score_pools():
    engine, results = LightningEngine({"accelerator": "cpu", "strategy": "ddp", "devices": 2}), {}
    for size in (1, 7, 5000):
        seen, store = [], Store(torch.arange(size, dtype=torch.float32)[:, None])
        [doubled] = engine.map(
            lambda batch, seen=seen: seen.append(len(batch)) or [2 * batch], store, torch.arange(size).flip(0)
        )
        results[size] = doubled[:, 0].tolist(), sum(engine.ranks.gather(sum(seen)))
    Path(f"{engine.ranks.rank}.json").write_text(json.dumps(results))


def test_each_image_is_scored_exactly_once():
    assert finish(*two_ranks(score_pools)) == [0, 0]
    expected = {str(size): [list(range(2 * size - 2, -1, -2)), size] for size in (1, 7, 5000)}
    assert json.loads(Path("0.json").read_text()) == json.loads(Path("1.json").read_text()) == expected


def test_a_mistake_ends_all_ranks_with_status_2(alkit):
    alkit(f"fit {TINY} --rounds 0 --out run")
    assert finish(*two_ranks(command, f"fit {TINY} {DDP} --seed 1 --out run")) == [2, 2]


@pytest.mark.parametrize("parallel", ["data", "members"])
@pytest.mark.parametrize("name", ["SIGKILL", "SIGTERM"])
@pytest.mark.parametrize("rank", [0, 1])
def test_a_killed_rank_ends_the_job_and_another_number_of_ranks_completes_it(alkit, rank, name, parallel):
    fit = f"fit {TINY} --model.members 2 --model.parallel {parallel} --trainer.callbacks+=helpers.Trap --out run"
    Path("trap.txt").write_text(f"{name} {rank} supervised, round 1, member {rank}, epoch 1")
    codes = finish(*two_ranks(command, f"{fit} {DDP}"))
    assert all(codes) and time.time() - Path("sprung.txt").stat().st_mtime < 30
    assert "Resuming" in alkit(fit) and len(rows("run/metrics.csv")) == 3


def test_the_console_script_starts_its_own_ranks():
    assert finish(start(as_the_console_script, f"fit {TINY} --model.members 2 {DDP}")) == [0]
    assert Path("printed.txt").read_text().count("round 2/2") == 1
    assert len(list(Path("runs").iterdir())) == 1


def test_two_torchrun_agents_as_two_nodes():
    launch = f"-m torch.distributed.run --nnodes 2 --master-addr 127.0.0.1 --master-port {free_port()}"
    fit = f"-m alkit fit {TINY} --model.members 2 {DDP} --trainer.devices 1 --trainer.num_nodes 2 --out run"
    agents = [subprocess.Popen(words(Path(sys.executable), f"{launch} --node-rank {node} {fit}")) for node in (0, 1)]
    assert [agent.wait(300) for agent in agents] == [0, 0]
    assert len(rows("run/metrics.csv")) == 3
