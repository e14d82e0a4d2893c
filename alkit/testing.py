"""Checks for plugin authors."""

import warnings
from collections.abc import Iterator, Sequence
from copy import deepcopy
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F

from alkit.config import seeds
from alkit.config.options import Augmentation, Schedule
from alkit.config.registry import find, short_name
from alkit.data.augmenter import Augmenter, FeatureAugmenter
from alkit.data.store import Store
from alkit.errors import AlkitError
from alkit.io import tensor_files
from alkit.models.network import Encoder
from alkit.round import Answers
from alkit.selection import array_round
from alkit.strategy import Strategy, pick
from alkit.training.batch_plan import BatchPlan, Stream
from alkit.training.engines.eager import Engine
from alkit.training.engines.replay.obstacles import find_obstacles
from alkit.training.engines.replay.snapshot import Snapshot
from alkit.training.objective import Objective
from alkit.training.phase import Phase

__all__ = ["ReplayWarning", "check_objective", "check_strategy"]

_CLASSES = 3


class ReplayWarning(UserWarning):
    """A strategy works, but a GPU will train one of its networks without replay, and so more slowly."""


def check_objective(objective: Objective, shape: Sequence[int] | None = None, streams: int = 1) -> None:
    """Raise AssertionError, naming each cause and its line, unless a GPU can replay the objective's step.

    It needs no GPU. It tries the loss and the hooks on eight random inputs, with targets 0 and 1, and leaves the
    objective as it was.

    Args:
        objective: On the CPU.
        shape: Of one input: (channels, size, size), or (D,) for features. Default: that of its first network.
        streams: How many batches a step has.
    """
    shape = shape or next((module.shape for module in objective.modules() if isinstance(module, Encoder)), None)
    if shape is None:
        raise AlkitError("The objective has no network from round.network, so check_objective needs a shape.")
    draws, augment = seeds.generator("check_objective"), Augmentation(flip=True)
    if len(shape) == 1:
        inputs, views = torch.randn(8, *shape, generator=draws), FeatureAugmenter(0, augment)
    else:
        pixels = torch.randint(256, (8, *shape[1:], shape[0]), generator=draws, dtype=torch.uint8)
        inputs, views = pixels, Augmenter(shape[1], augment)  # type: ignore[assignment]
    plan = BatchPlan([Stream(torch.arange(8), torch.arange(8) % 2)] * streams, Schedule(), Store(inputs), views, 0)
    if found := _obstacles(Phase(objective, plan, "check")):
        raise AssertionError(f"{type(objective).__name__} cannot be replayed:\n  " + "\n  ".join(found))


def _obstacles(phase: Phase) -> list[str]:
    objective, plan, snapshot = phase.objective, phase.plan, Snapshot(phase.objective)
    with torch.random.fork_rng(devices=[]):
        objective.before_epoch()
        objective.train()
        found = find_obstacles(objective, [next(plan.steps(epoch)) for epoch in (0, plan.epochs - 1)], hooks=True)
    snapshot.restore()
    return found


class _Inspector(Engine):
    """Looks at each objective before it trains it."""

    def __init__(self, found: list[str], device: torch.device) -> None:
        super().__init__(device)
        self.found = found

    def fit(self, phase: Phase) -> None:
        self.found += [f"{type(phase.objective).__name__}: {fault}" for fault in _obstacles(phase)]
        super().fit(phase)


def check_strategy(strategy: Strategy | type[Strategy] | str) -> list[str]:
    """Raise AssertionError, naming the case, unless the strategy keeps the contract on awkward rounds.

    Its picks must be distinct, in range, and the same under the same seed, also in the next round after its
    state has been saved and loaded. The rounds hold features, on which it can train networks of its own.

    Returns:
        What keeps a GPU from replaying those networks' steps. Each is also a ReplayWarning.
    """
    strategy = find("strategies", strategy) if isinstance(strategy, str) else strategy
    original: Strategy = strategy() if isinstance(strategy, type) else strategy
    name = short_name(original)
    obstacles: list[str] = []
    for case, budget, pool, labeled in _cases():
        try:
            first, second = deepcopy(original), deepcopy(original)
            picks = _picks(first, pool, labeled, budget)
            if not torch.equal(picks, _picks(second, pool, labeled, budget)):
                raise AssertionError("the same seed gave other picks; draw from round.generator alone")
            if case in ("an ordinary round", "no labeled outlier"):
                _picks(deepcopy(original), pool, labeled, budget, partial(_Inspector, obstacles))
            if case == "an ordinary round":
                first.observe(Answers(picks, torch.arange(len(picks)) % (_CLASSES + 1), _CLASSES, seeds.generator(0)))
                resumed = deepcopy(original)
                if state := first.state_dict():
                    resumed.load_state_dict(tensor_files.loads(tensor_files.dumps(state, name)))
                if not torch.equal(_picks(first, pool, labeled, budget), _picks(resumed, pool, labeled, budget)):
                    raise AssertionError("it picks otherwise after a resume; state_dict misses some of its state")
        except Exception as error:
            raise AssertionError(f"The strategy '{name}' fails on {case}: {error}") from error
    obstacles = list(dict.fromkeys(obstacles))
    for obstacle in obstacles:
        warnings.warn(f"A GPU cannot replay the strategy '{name}'. {obstacle}", ReplayWarning, stacklevel=2)
    return obstacles


def _picks(
    strategy: Strategy, pool: dict[str, Any], labeled: dict[str, Any], budget: int, engine: Any = Engine
) -> torch.Tensor:
    return pick(strategy, array_round(deepcopy(pool), deepcopy(labeled), True, 0, engine), budget)


def _cases() -> Iterator[tuple[str, int, dict[str, Any], dict[str, Any]]]:
    generator = seeds.generator("check_strategy")
    centres = 2 * torch.randn(_CLASSES + 1, 8, generator=generator)

    def images(count: int, classes: int = _CLASSES + 1, members: int = 3) -> dict[str, Any]:
        features = centres[torch.arange(count) % classes] + torch.randn(count, 8, generator=generator)
        logits = features @ centres.T / 20 + torch.randn(members, count, _CLASSES + 1, generator=generator)
        return {"probs": logits.softmax(2), "features": features}

    def known(classes: int = _CLASSES + 1, members: int = 3) -> dict[str, Any]:
        return images(12, classes, members) | {"targets": torch.arange(12) % classes}

    def one_hot(part: dict[str, Any]) -> dict[str, Any]:
        return part | {"probs": F.one_hot(part["probs"].argmax(2), _CLASSES + 1).float()}

    pool, pair, copies = images(40), images(2), torch.arange(10) % 2
    all_outlier = (pool["probs"] + 3 * F.one_hot(torch.tensor(_CLASSES))) / 4
    yield "an ordinary round", 8, pool, known()
    yield "one member", 8, images(40, members=1), known(members=1)
    yield "no labeled outlier", 8, pool, known(classes=_CLASSES)
    yield "a pool predicted all-outlier", 8, pool | {"probs": all_outlier}, known()
    yield "one-hot predictions", 8, one_hot(pool), one_hot(known())
    yield (
        "10 images at 2 distinct points",
        6,
        {"probs": pair["probs"][:, copies], "features": pair["features"][copies]},
        known(),
    )
    yield "a budget equal to the pool", 7, images(7), known()
    yield "a budget above the pool", 5, images(1), known()
