"""Searching a large project, whose model has rows for only a sample of its pictures."""

from unittest.mock import Mock

import numpy as np
import pytest
from helpers import COLOURS, ColourWords, answer_file, picture

from alkit import AlkitError
from alkit.features import text_scores
from alkit.labeling.explore import large_search
from alkit.labeling.learning import passes, sampling
from alkit.labeling.vectors import store


@pytest.fixture
def large(monkeypatch, project, truth):
    """The project of 60 pictures, with a sample of 24, an index, and four answers."""
    pytest.importorskip("faiss")
    monkeypatch.setenv("ALKIT_LARGE", "10")
    monkeypatch.setattr(sampling, "SAMPLE", 24)
    monkeypatch.setattr(store, "INDEX_FROM", 30)
    monkeypatch.setattr(large_search, "SPARE", 2)
    project.teach(answer_file(dict(list(truth.items())[:4])))
    return project


def test_each_way_to_search_reaches_beyond_the_sample(large, truth, text_model, monkeypatch, capsys):
    monkeypatch.setattr(large_search, "BEST_FITS", 2)
    monkeypatch.setattr(large_search, "NEIGHBOURS_OF_A_FIT", 15)
    monkeypatch.setattr(text_scores, "LEADERS", 3)
    picture("outside.png", COLOURS["green"], 99)
    greens = {path for path, label in truth.items() if label == "green"} - {"b/x.jpg"}  # That one is answered.
    for way, expected in [
        ({"like": "0000.png"}, greens - {"0000.png"}),
        ({"like": ["outside.png", "images/0004.png"]}, greens - {"0004.png"}),
        ({"class_name": "Green"}, greens),
        ({"class_name": "green", "include_labeled": True}, greens | {"b/x.jpg"}),
        ({"text": "green"}, greens),
    ]:
        hits = large.search(**way, top=len(expected))
        assert {hit.path for hit in hits} == expected, way
        assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)
        assert ("on a random 24 of the 60 pictures" in capsys.readouterr().err) == ("text" in way)
    assert len(set(ColourWords.embedded)) < 60
    with pytest.raises(AlkitError, match=r"Did you mean '0000\.png'"):
        large.search(like="0000.pgn")
    with pytest.raises(AlkitError, match=r"--model\.regions true"):
        large.search(like="0000.png", at=(0.5, 0.5))
    with pytest.raises(AlkitError, match="at most 100,000"):
        large.search(like="0000.png", top=10**6)


def test_searches_by_class_share_a_pass_until_the_labels_change(large, truth, monkeypatch):
    def search(name):
        passes.in_blocks.reset_mock()
        return [(hit.path, hit.score) for hit in large.search(class_name=name, top=5)], passes.in_blocks.call_count

    monkeypatch.setattr(passes, "in_blocks", Mock(wraps=passes.in_blocks))
    with monkeypatch.context() as read_only:
        read_only.setattr(passes, "os", Mock(access=lambda *_: False))
        greens, _ = search("green")
    assert not (large.path / "scores").exists()
    assert search("red")[1] == 1 and search("green") == (greens, 0)
    large.teach(answer_file({greens[0][0]: "green"}))
    assert search("green")[1] == 1


@pytest.mark.parametrize("scored_all", [0, 60])
def test_a_filter_narrows_the_search_and_a_score_is_the_mean_cosine(large, monkeypatch, scored_all):
    monkeypatch.setattr(large_search, "SCORED_ALL_UP_TO", scored_all)
    vectors = large.training().store.vectors
    ids = vectors.ids()
    points = vectors.rows(ids) - vectors.rows(ids).mean(0)
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    true = (points[2::3] @ points[:2].T).mean(1)
    best = np.argsort(-true)
    found = large_search.ranked(vectors, 5, vectors.rows(ids[:2]), among=ids[2::3], without=ids[2::3][best[:1]])
    assert found.ids.tolist() == ids[2::3][best[1:6]].tolist() and not found.covers
    np.testing.assert_allclose(found.scores, true[best[1:6]], atol=1e-4)
