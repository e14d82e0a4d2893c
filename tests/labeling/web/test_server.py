"""The labeling server."""

import os
import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import httpx
import pytest
from helpers import OFFLINE, flat_images, rows

from alkit import Project
from alkit.labeling.database import snapshot


def test_the_server_answers_only_its_own_page(project, serve):
    client, _ = serve()
    image = client.get("/api/state").json()["picks"][0]["id"]
    answer = {"images": [image], "label": "red"}
    for headers in [
        {"Host": "example.com"},
        {"Host": "localhost.example.com:80"},
        {"Origin": "http://example.com"},
        {"Origin": "null"},
    ]:
        assert client.post("/api/answers", json=answer, headers=headers).status_code == 403
    for wrong in [{"label": "purple"}, {"images": [image, 9999]}, {"images": [1 << 70]}]:
        assert client.post("/api/answers", json=answer | wrong).status_code in (400, 422)
    assert not project.labels()
    assert client.get(f"/image/{image}").content.startswith(b"\xff\xd8")
    assert {client.get(path).status_code for path in ("/image/9999", "/image/0000.png", "/%2e%2e/server.py")} <= {
        404,
        422,
    }


def test_sigkill_loses_no_acknowledged_answer(serve):
    flat_images(count=1000)
    project = Project.create("project", "images", ["red", "green"], options=OFFLINE.split())
    acknowledged, halfway = {}, threading.Event()

    def answer(client, picks):
        for pick in picks:
            label = ["red", "green", "outlier"][pick["id"] % 3]
            try:
                client.post("/api/answers", json={"images": [pick["id"]], "label": label}).raise_for_status()
            except httpx.TransportError:
                return
            acknowledged[pick["path"]] = label
            if len(acknowledged) >= 500:
                halfway.set()

    for kill in (True, False):
        client, server = serve(1000)
        picks = [pick for pick in client.get("/api/state").json()["picks"] if pick["path"] not in acknowledged]
        with ThreadPoolExecutor(2) as threads:
            clients = [threads.submit(answer, client, picks[part::2]) for part in (0, 1)]
            if kill:
                assert halfway.wait(120)
                server.kill()
        assert not any(future.exception() for future in clients) and (len(acknowledged) < 1000) == kill
        assert acknowledged.items() <= {(image.path, image.label) for image in project.labels()}


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGHUP])
def test_labels_csv_is_up_to_date_after_a_signal(project, serve, how):
    client, server = serve()
    client.post("/api/answers", json={"images": [1], "label": "red"}).raise_for_status()
    os.kill(server.pid, how)
    server.join(30)
    assert server.exitcode == 0 and len(rows("project/labels.csv")) == 1


def test_sigkill_among_answers_and_class_edits(project, serve):
    rng, truth, names = random.Random(0), {}, ["red", "green"]
    for life in range(2):
        client, server = serve()
        threading.Timer(rng.uniform(0.3, 0.6), server.kill).start()
        with suppress(httpx.TransportError):
            for step in count():
                if step % 3:
                    image, label = rng.randint(1, 60), rng.choice(names)
                    maybe, path, body = truth | {image: label}, "answers", {"images": [image], "label": label}
                    later = names
                else:
                    later = [names[1], f"class {life} {step}"]
                    maybe = {image: later[1] if label == names[0] else label for image, label in truth.items()}
                    path, body = "classes", {"edit": "rename", "name": names[0], "other": later[1]}
                client.post(f"/api/{path}", json=body).raise_for_status()
                truth, names = maybe, later
        server.join()
        stored = {image.id: image.label for image in project.labels()}, set(project.classes)
        assert step > 3 and stored in [(truth, set(names)), (maybe, set(later))]
        truth, names = stored[0], project.classes


def test_the_next_batch_is_prepared_while_this_one_is_answered(project, truth, server):
    running = server()
    client, session = running.client, running.app.state.session
    picks = client.get("/api/state").json()["picks"]
    client.post("/api/answers", json={"images": [p["id"] for p in picks], "label": [truth[p["path"]] for p in picks]})
    while not (session._prepared and not session.doing):
        time.sleep(0.02)
    state = client.post("/api/next", json={"batch": 1}).json()
    assert (state["batch"], state["training"]) == (2, False) and all(pick["suggestion"] for pick in state["picks"])
    assert client.post("/api/next", json={"batch": 1}).status_code == 409
    assert client.post("/api/next").status_code == 200  # As the first release's callers do.


def test_no_answer_is_replaced_or_undone_unseen(project, server):
    client = server().client

    def answer(who, label, seen):
        body = {"images": [1], "label": label, "seen": [seen]}
        return client.post("/api/answers", json=body, headers={"X-Author": who}).json()

    first = answer("first", "red", 0)
    assert answer("second", "green", 0)["conflicts"] == [{"id": 1, "label": "red", "author": "first"}]
    answer("second", "red", 0)
    assert client.post("/api/undo", json={"action": first["action"]}).json() == {}
    assert [(row["label"], row["author"]) for row in client.get("/api/history/1").json()] == [
        ("red", "first"),
        ("red", "second"),
    ]


def test_an_answer_does_not_wait_for_a_long_read(project, monkeypatch):
    monkeypatch.setattr("alkit.labeling.database.PATIENCE", 0.1)
    with snapshot(project.database) as before:
        with project.write() as db:
            db.answer({1: "red"}, "page")
        assert not any(image.label for image in before.images()) and len(project.labels()) == 1


@pytest.mark.parametrize("training", [False, True])
def test_stopping_the_server_does_not_wait_for_a_training(alkit, project, monkeypatch, training):
    begun, over, left = threading.Event(), threading.Event(), []

    def run(server, sockets):
        server.config.app.state.session.ask("slow", lambda: (begun.set(), training and over.wait(60)))
        assert begun.wait(60)

    monkeypatch.setattr("uvicorn.Server.run", run)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr("sys.setswitchinterval", lambda _: None)
    monkeypatch.setattr("os._exit", left.append)
    alkit("label project --port 0")
    over.set()
    assert left == [0] * training
