"""Checks for plugin authors."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

import torch
import torch.nn.functional as F

from alkit import seeds, tensor_files
from alkit.registry import find, short_name
from alkit.round import Answers
from alkit.selection import array_round
from alkit.strategy import Strategy, pick

_CLASSES = 3


def check_strategy(strategy: Strategy | type[Strategy] | str) -> None:
    """Raise AssertionError, naming the case, unless the strategy keeps the contract on awkward rounds.

    Its picks must be distinct, in range, and the same under the same seed, also in the next round after its
    state has been saved and loaded. The rounds hold features, on which it can train networks of its own.
    """
    strategy = find("strategies", strategy) if isinstance(strategy, str) else strategy
    original: Strategy = strategy() if isinstance(strategy, type) else strategy
    name = short_name(original)
    for case, budget, pool, labeled in _cases():
        try:
            first, second = deepcopy(original), deepcopy(original)
            picks = _picks(first, pool, labeled, budget)
            if not torch.equal(picks, _picks(second, pool, labeled, budget)):
                raise AssertionError("the same seed gave other picks; draw from round.generator alone")
            if case == "an ordinary round":
                first.observe(Answers(picks, torch.arange(len(picks)) % (_CLASSES + 1), _CLASSES, seeds.generator(0)))
                resumed = deepcopy(original)
                if state := first.state_dict():
                    resumed.load_state_dict(tensor_files.loads(tensor_files.dumps(state, name)))
                if not torch.equal(_picks(first, pool, labeled, budget), _picks(resumed, pool, labeled, budget)):
                    raise AssertionError("it picks otherwise after a resume; state_dict misses some of its state")
        except Exception as error:
            raise AssertionError(f"The strategy '{name}' fails on {case}: {error}") from error


def _picks(strategy: Strategy, pool: dict[str, Any], labeled: dict[str, Any], budget: int) -> torch.Tensor:
    return pick(strategy, array_round(deepcopy(pool), deepcopy(labeled), outlier_class=True, seed=0), budget)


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
