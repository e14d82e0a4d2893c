"""Training, choosing and auditing in a large project, with all sizes scaled down."""

import os
import shutil
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import OFFLINE, answer_file, flat_images
from PIL import Image

from alkit import AlkitError, Project, load_model
from alkit.config import seeds
from alkit.data.store import Store
from alkit.labeling.audit import design
from alkit.labeling.audit.files import population_ids
from alkit.labeling.config import checked_config
from alkit.labeling.learning import passes, sample_store, sampling, shortlist
from alkit.labeling.learning.scores import Scores
from alkit.labeling.learning.shortlist import Shortlist, Sizes
from alkit.learners.refine import refined

SIZE, RARE, SAMPLE = 1200, 12, 200
SMALL = Sizes(neighbours=30, examples=4, screened=24, promising=30, random=80, newest=5, slice_work=5e7)
NAMES = [f"{row // 300}/{row:04}.bmp" for row in range(SIZE)]
CLASSES = np.random.default_rng(1).permutation(np.r_[[0] * RARE, [1] * RARE, 2 + np.arange(SIZE - 2 * RARE) % 10])
TRUTH = {name: ["a", "b", "outlier"][min(own, 2)] for name, own in zip(NAMES, CLASSES)}
FIRST = {NAMES[np.flatnonzero(own == CLASSES)[0]]: name for own, name in enumerate("ab")}


def noise(path, seed):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.random.default_rng(seed).integers(0, 256, (4, 4, 3), np.uint8)).save(path)


@pytest.fixture(scope="module")
def scanned(tmp_path_factory):
    """A project with two rare classes among ten others, on embeddings of its own."""
    folder, draws = tmp_path_factory.mktemp("large"), np.random.default_rng(0)
    for row, name in enumerate(NAMES):
        noise(folder / "images" / name, row)
    features = draws.standard_normal((12, 24))[CLASSES] + 0.4 * draws.standard_normal((SIZE, 24))
    np.savez(folder / "features.npz", paths=NAMES, features=features)
    Project.create(folder / "project", folder / "images", ["a", "b"], features=folder / "features.npz", bursts=False)
    return folder


@pytest.fixture(autouse=True)
def small_sizes(monkeypatch):
    monkeypatch.setenv("ALKIT_LARGE", "30")
    monkeypatch.setattr(sampling, "SAMPLE", SAMPLE)
    monkeypatch.setattr(shortlist, "SIZES", SMALL)


@pytest.fixture
def large(scanned):
    project = Project(shutil.copytree(scanned / "project", "project"))
    project.teach(answer_file(FIRST))
    return project


def answer(project, picks, truth=TRUTH):
    project.teach(answer_file({pick.path: truth[pick.path] for pick in picks}))
    return sum(truth[pick.path] != "outlier" for pick in picks)


def configure(project, *options):
    """As `update`, without its scan."""
    config = checked_config(options, project.setting("config"), "update", project.path, True)
    with project.write() as db:
        db.settings.config = config


def test_the_sample_is_uniform_and_outlasts_a_few_new_pictures():
    ids = np.arange(10_000) * 3 + 10**12
    sample = sampling.fixed_sample(ids, 0)
    assert len(set(sample)) == SAMPLE and set(sample) != set(sampling.fixed_sample(ids, 1))
    assert np.array_equal(sample, sampling.fixed_sample(np.append(ids, ids[-1] + 1 + np.arange(50)), 0))
    assert len(set(sample) - set(sampling.fixed_sample(np.setdiff1d(ids, sample[:1]), 0))) == 1
    assert np.array_equal(sampling.fixed_sample(ids, 0, times=3).reshape(3, SAMPLE)[0], sample)
    places = ids.searchsorted(np.concatenate([sampling.fixed_sample(ids, seed * 7919**2) for seed in range(50)]))
    assert places.max() > 9500 and np.allclose(np.histogram(places, 5, (0, 9500))[0] / (places < 9500).sum(), 0.2, 0.1)


def test_of_too_many_answers_each_label_gives_its_latest_and_each_burst_one():
    labels = {1: "a", 2: "a", 3: "outlier", 4: "outlier", 5: "outlier", 6: "a", 7: "a"}
    assert sampling.in_turns(labels, {6: 6, 7: 6}, 7) == [7, 5, 4, 2, 3, 1, 6]
    assert sampling.in_turns(labels, {}, 2) == [7, 5]


def test_the_promising_are_each_class_s_likeliest_and_most_doubtful():
    probs = np.array([[0.9, 0], [0.8, 0], [0.7, 0.1], [0.52, 0], [0, 0.3], [0, 0.2], [0.1, 0]])
    assert shortlist.promising(probs, 6).tolist() == [0, 1, 3, 4, 5]


def found_by_a_copy(project, name, batches=2):
    copy = Project(shutil.copytree(project.path, name))
    return sum(answer(copy, copy.query(10)) for _ in range(batches))


def test_neighbours_screen_and_slices_each_find_what_the_whole_pool_does(large, monkeypatch):
    assert len(Shortlist(large.training(), 12).training.ids) < SIZE / 3
    found, none = {}, replace(SMALL, examples=0, screened=0, slice_work=0)
    for part, size in {"examples": 4, "screened": 24, "slice_work": 1e9}.items():
        monkeypatch.setattr(shortlist, "SIZES", replace(none, **{part: size}))
        found[part] = found_by_a_copy(large, part)
    monkeypatch.setattr(shortlist, "SIZES", none)
    neither = found_by_a_copy(large, "neither")
    monkeypatch.delenv("ALKIT_LARGE")
    whole = found_by_a_copy(large, "whole")
    assert min(found.values()) >= 0.9 * whole > 2 * neither


def test_slices_go_round_the_pool_and_a_batch_that_is_not_started_moves_nothing(large, monkeypatch):
    scored, in_blocks = [], passes.in_blocks
    monkeypatch.setattr(passes, "in_blocks", lambda training, ids: scored.append(ids) or in_blocks(training, ids))
    tried = [Shortlist(large.training(), 5).training.ids for _ in range(2)]
    assert np.array_equal(*tried) and len(scored[0]) < SIZE / 3
    for _ in range(4):
        large.query(5, new=True)
    assert np.array_equal(scored[0], scored[2]) and len(set(np.concatenate(scored))) == SIZE - len(FIRST)


def test_picks_repeat_whatever_is_cached_or_was_scored(large, monkeypatch):
    other = Project(shutil.copytree(large.path, "other"))
    batches = []
    for project in large, other:
        answer(project, project.query(8))
        batches.append(project.query(8))
        monkeypatch.setenv("ALKIT_CACHE", "another cache")
        passes.whole(other.training())
    assert batches[0] == batches[1]


def test_estimates_of_the_pool_come_from_the_sample_alone_and_are_cached(large, monkeypatch):
    before = large.training()
    before.train()
    large.teach(answer_file({name: TRUTH[name] for name in NAMES if TRUTH[name] != "outlier" or name in NAMES[::20]}))
    monkeypatch.setattr(sample_store, "refined", None)
    monkeypatch.setattr(sample_store.Background, "of", None)
    after = Project(large.path).training()
    model = after.train()
    assert len(after.ids) > len(before.ids) + RARE and after.controller.context.spec == before.controller.context.spec
    # The inliers are a twelfth of these rows, but only a fiftieth of the pool, which is still a haystack.
    assert all(torch.equal(getattr(model, name), getattr(before.train(), name)) for name in ("transform", "clusters"))


def test_the_transform_is_that_of_the_wider_sample_and_follows_its_features(large):
    store = large.training().sample_store
    wide = sampling.fixed_sample(store.pool, seeds.derive(0, "sample"), sampling.WIDER)
    wanted = refined(Store(store.vectors.rows(wide)), store.refined.centre).transform
    assert len(wide) > 5 * SAMPLE == 5 * len(store.refined.table) and torch.equal(store.refined.transform, wanted)
    store.vectors.append(wide[-100:], -store.vectors.rows(wide[-100:]))
    assert not torch.allclose(Project(large.path).training().store.refined.transform, wanted, atol=1e-3)


def test_strategies_can_tell_the_random_part(large):
    """The shortlist has far more inliers than the pool."""
    training = Shortlist(large.training(), 10).training
    pool, sampled = training.controller.pool.unlabeled, training.fitted[0].pool.sampled
    is_inlier = torch.tensor([TRUTH[training.pictures[row].path] != "outlier" for row in pool])
    assert sampled.sum() == SMALL.random and is_inlier[sampled].sum() <= 5 and is_inlier.sum() >= 20
    configure(large, "--strategy", "random")
    assert {pick.id for pick in large.query(10)} <= set(training.ids[pool[sampled]])


@pytest.mark.parametrize("strategy", ["uherding", "typiclust", "vr"])
def test_other_strategies_and_learners(large, strategy):
    large.teach(answer_file({name: TRUTH[name] for name in NAMES[::40]}))
    configure(large, "--strategy", strategy, "--model.heads.steps", "5", "--model.heads.semi_epochs", "1")
    picks = large.query(6)
    assert len({pick.path for pick in picks} - {*FIRST, *NAMES[::40]}) == 6 and all(p.confidence for p in picks)


def test_common_inliers_get_the_common_model_and_an_assessment(large, monkeypatch):
    truth = {name: "ab"[own % 2] if own < 10 else "outlier" for name, own in zip(NAMES, CLASSES)}
    large.teach(answer_file({name: truth[name] for name in NAMES[::12]}))
    assert [pick.suggestion for pick in large.query(10)] == [truth[pick.path] for pick in large.pending()]
    assert type(large.training().train()).__name__ == "KernelModel"
    assert large.assessment()["accuracy"]["estimate"] > 0.9
    monkeypatch.setattr("alkit.labeling.learning.assessment.assess", None)
    assert large.assessment()["accuracy"]["labels"] > 70
    monkeypatch.setattr(sampling, "MOST_ANSWERS", 30)
    assert 30 < large.training().label_count < 60  # The sample's own answers count too.


def test_no_labels_and_a_budget_beyond_all_sizes(scanned):
    project = Project(shutil.copytree(scanned / "project", "project"))
    for needs_labels in project.audit, project.model_file:
        with pytest.raises(AlkitError, match="nothing to train on"):
            needs_labels()
    assert project._store is None  # No feature was loaded for that.
    assert len({pick.path for pick in project.query(500)}) == 500


def test_tags_and_groups(large):
    large.set_groups("folder")
    large.update(tags=True)
    rows = Shortlist(large.training(), 12).training.pictures
    assert sum(TRUTH[picture.path] != "outlier" for picture in rows) == 2 * RARE
    answer(large, large.query(12))
    assert max(Counter(pick.path[0] for pick in large.query(12)).values()) <= 5
    scores = passes.whole(large.training())
    assert scores.tags and scores.probs.shape == (SIZE, 2) and len(large.audit(20)) == 20


def test_a_whole_pass_is_stored_and_equals_the_model_file(large, scanned):
    assert Scores.load(large.path) is None
    scores, stored = passes.whole(large.training()), Scores.load(large.path)
    with large.read() as db, np.load(scanned / "features.npz") as file:
        features = file["features"][[NAMES.index(picture.path) for picture in db.pictures_of(scores.ids)]]
    assert np.allclose(load_model(large.model_file()).predict(features), stored.probs, atol=0.01)
    assert passes.whole(large.training()).time == stored.time and stored.class_ids[-1] == -1
    os.truncate(next(large.path.glob("scores/*.scores")), 100)
    assert Scores.load(large.path) is None and passes.whole(large.training()).probs.shape == (SIZE, 3)


def test_an_audit_is_of_the_whole_pool(large):
    answer(large, large.query(10))
    answer(large, picks := large.audit(150))
    [audit] = large.audits()
    count = audit["any_class"]["count"]
    assert audit["images"] == SIZE - 12 and audit["model"]["current"] and count["low"] <= 2 * RARE <= count["high"]
    ids = population_ids(large.path, {"number": 1})
    assert len(ids) == SIZE - 12 and {pick.id for pick in picks} <= set(ids)
    assert (large.path / "audits/1.npz").stat().st_size < 500
    assert large.training().label_count == 12 and not {p.id for p in large.query(10)} & {p.id for p in picks}


@pytest.mark.parametrize("tags", [False, True])
def test_a_design_is_the_same_in_blocks_and_among_some_rows(monkeypatch, tags):
    probs = np.random.default_rng(0).dirichlet([0.3, 0.3, 0.3, 1], 900).astype(np.float32)
    among = np.flatnonzero(np.arange(900) % 7)
    wanted, rows, strata = design.draw(probs[among].astype(float), 40, 0, tags)
    monkeypatch.setattr(design, "BLOCK", 100)
    found = design.draw(probs, 40, 0, tags, among)
    assert found[0] == wanted and np.array_equal(found[1], among[rows]) and np.array_equal(found[2], strata)


def test_a_backbone_with_names_bursts_and_files_that_are_gone(text_model, monkeypatch, capsys):
    monkeypatch.setattr(sampling, "SAMPLE", 24)
    truth = flat_images(count=80)
    options = [*OFFLINE.split(), "--model.names", "true", "--model.text_model", text_model]
    project = Project.create("project", "images", ["red", "green"], options=options)
    assert answer(project, project.query(4), truth) == 4  # By their names alone.
    chosen = [pick.path for pick in Project(shutil.copytree("project", "other")).query(6)]
    for path in chosen[:3]:
        Path("images", path).unlink()
    picks = {pick.path for pick in project.query(6)}
    assert len(picks) == 6 and not picks & set(chosen[:3]) and "alkit update" in capsys.readouterr().err
    Path("images", picks.pop()).unlink()
    assert {pick.path for pick in project.query(6)} == picks
    with pytest.raises(AlkitError, match="4 of the drawn pictures are gone"):
        project.audit(80)
    assert len(project.query(100, new=True)) == 80 - 4 - 4
    for path in truth:
        Path("images", path).unlink(missing_ok=True)
    with pytest.raises(AlkitError, match="Too many pictures are gone"):
        project.query(10, new=True)


def test_a_burst_is_asked_once_and_its_other_frames_last(large):
    with large.write() as db:
        ids = db.usable_ids().tolist()
        db.settings.no_bursts = False
        db.connection.execute("REPLACE INTO groups (picture) SELECT id FROM pictures")
        db.set_bursts({picture: ids[place % 30] for place, picture in enumerate(ids)})
        bursts, answered = db.bursts(), list(db.labels())
    left = set(bursts.values()) - {bursts[picture] for picture in answered}
    picks = large.query(100)
    assert sorted(bursts[pick.id] for pick in picks) == sorted(left)
    answer(large, picks)
    assert len({bursts[pick.id] for pick in large.query(20)}) == 20


def test_a_model_that_needs_pictures_takes_them_all_up_to_a_limit(truth, monkeypatch):
    project = Project.create("project", "images", ["red"], options=[*OFFLINE.split(), "--model.frozen", "false"])
    monkeypatch.setattr(sampling, "SAMPLE", 10)
    assert len(project.training().ids) == len(truth)
    monkeypatch.setattr(sampling, "MOST_WITHOUT_SHORTLIST", 50)
    with pytest.raises(AlkitError, match=r"frozen false.* at most 50\. This project has 60"):
        project.query(5)


def test_a_query_imports_no_lightning(large):
    script = """
import sys
from alkit.cli import main
assert not main(["query", "project"]) and not {"lightning", "sklearn", "transformers"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
