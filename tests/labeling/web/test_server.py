"""The labeling server."""

import os
import random
import re
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from pathlib import Path

import httpx
import psutil
import pytest
from helpers import OFFLINE, REPOSITORY, answer_file, flat_images, labels_of, rows, swap
from processes import finish, free_port, start
from tabs import until

from alkit import Project
from alkit.labeling.answers.recording import Answer, record
from alkit.labeling.web import replies, server as serving
from alkit.labeling.web.worker import Worker


def test_the_server_answers_only_its_own_page(project, server):
    client = server().client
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
        client, server = serve(1000, wait=kill)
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


def stop_during(work, port):
    def endless(*arguments):
        os.kill(os.getpid(), signal.SIGTERM)
        threading.Event().wait()

    setattr(Worker, work, endless)
    os.dup2(os.open("errors.txt", os.O_WRONLY | os.O_CREAT), 2)
    serving.serve(Project("project"), 12, port, lambda link: Path("listening").touch())
    os._exit(0)  # The request's thread would never end.


@pytest.mark.parametrize(
    ("work", "route"),
    [
        ("rank", "browse?text=red"),
        ("write_predictions", "download/predictions.csv"),
        ("write_model", "download/model.pt"),
    ],
)
def test_stopping_during_slow_work_neither_waits_nor_prints_an_error(project, work, route):
    server = start(stop_during, work, port := free_port())
    until(Path("listening").exists)
    reply = httpx.get(f"http://127.0.0.1:{port}/api/{route}", trust_env=False, timeout=120)
    assert (reply.status_code, finish(server)) == (503, [0])
    assert not re.search("Traceback|ERROR", Path("errors.txt").read_text("utf-8"))


def test_sigkill_among_answers_and_class_edits(project, serve):
    rng, truth, names = random.Random(0), {}, ["red", "green"]
    for life in range(2):
        client, server = serve()
        with suppress(httpx.TransportError):
            for step in count():
                if step == 5:
                    threading.Timer(rng.uniform(0.1, 0.3), server.kill).start()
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
    client, worker = running.client, running.app.state.session.worker
    picks = client.get("/api/state").json()["picks"]
    client.post("/api/answers", json={"images": [p["id"] for p in picks], "label": [truth[p["path"]] for p in picks]})
    until(lambda: worker._prepared)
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
    monkeypatch.setattr("alkit.labeling.database.connection.PATIENCE", 0.1)
    monkeypatch.setattr("alkit.labeling.database.tables.PART", 7)
    answered = []

    def image_and_answer(*row):
        if len(answered) < 50:
            with project.write() as db:
                answered.append(record(db, "page", None, "answer", [Answer(row[0], "red")]))
        return row

    monkeypatch.setattr("alkit.labeling.database.media.Image", image_and_answer)
    with project.read() as db:
        assert len(db.images()) == 60 and len(db.labels()) == 50


def test_a_correction_makes_the_prepared_batch_void(project, truth, server):
    running = server()
    client, worker = running.client, running.app.state.session.worker
    picks = client.get("/api/state").json()["picks"]
    ids = [pick["id"] for pick in picks]
    client.post("/api/answers", json={"images": ids, "label": "red"})
    until(lambda: worker._prepared)
    client.post("/api/answers", json={"images": ids, "label": [truth[pick["path"]] for pick in picks]})
    client.post("/api/next", json={"batch": 1})
    until(lambda: client.get("/api/state").json()["batch"] == 2)
    with project.read() as db:
        assert db.last_batch().action == db.last_action()


def test_another_process_trains_and_its_death_costs_nothing(project, serve):
    client, server = serve()

    def trainers():
        return [child for child in psutil.Process(server.pid).children() if "spawn_main" in command_of(child)]

    def command_of(process):
        """Empty once it has ended."""
        with suppress(psutil.Error):
            return " ".join(process.cmdline())
        return ""

    [trainer] = trainers()
    trainer.kill()
    until(lambda: "has stopped" in client.get("/api/state").json()["error"])
    client.post("/api/answers", json={"images": [1], "label": "red"}).raise_for_status()
    client.post("/api/retrain").raise_for_status()
    [second] = set(trainers()) - {trainer}
    server.kill()
    until(lambda: not command_of(second))
    assert len(project.labels()) == 1


def test_a_swap_of_files_never_shows_another_picture(project, server):
    client = server().client
    with project.read() as db:
        red, green = (db.image_at(path).id for path in ("0003.png", "0000.png"))
    before = {image: client.get(f"/image/{image}").content for image in (red, green)}
    swap("images/0003.png", "images/0000.png")
    for image in (red, green):
        shown = client.get(f"/image/{image}")
        assert shown.status_code == 404 or shown.content == before[image]
    until(lambda: client.get(f"/image/{red}").content == before[red])


@pytest.mark.parametrize("backup", [True, False])
def test_cards_from_before_a_recovery_are_refused(project, server, backup):
    project.teach(answer_file({"0030.png": "red"}))
    project.query(2)
    running = server()
    client, identity = running.client, running.client.get("/api/state").json()["identity"]
    cards = client.post("/api/cards", json={"images": client.get("/api/browse").json()["ids"]}).json()
    running.app.state.session.close()
    for name in ("project.db", "backup.db")[: 2 - backup]:
        Path("project", name).unlink()
    Project.recover("project", "images", OFFLINE.split())
    refused = client.post("/api/answers", json={"images": [1], "label": "red"}, headers={"X-Project": identity})
    assert refused.status_code == 410 and "Reload the page" in refused.text
    for card in cards:  # A program that does not say which database it saw.
        reply = client.post("/api/answers", json={"images": [card["id"]], "label": "green"})
        assert labels_of(project).get(card["path"]) == "green" if reply.is_success else "Reload the page" in reply.text
    assert len(labels_of(project)) == (3 if backup else 1)


def test_a_tab_from_before_a_swap_of_names_is_refused(project, server):
    client = server().client
    answer = {"images": [1], "label": "red", "names_version": client.get("/api/state").json()["names_version"]}
    with project.edit_classes() as classes:
        for names in [("red", "tmp"), ("green", "red")]:
            classes.rename(*names)
    assert client.post("/api/answers", json=answer).status_code == 409 and not project.labels()


def test_each_person_undoes_and_redoes_their_own(project, server):
    client = server().client

    def post(who, path, **body):
        return client.post(f"/api/{path}", json=body, headers={"X-Author": who}).json()

    post("first", "answers", images=[1, 2], label="red")
    post("second", "answers", images=[3], label="green")
    assert client.get("/api/state", headers={"X-Author": "first"}).json()["undo"] == "2 answers as red"
    assert post("first", "reverse", redo=False)["message"] == "Undone: 2 answers as red."
    assert post("first", "reverse", redo=False) == {"detail": "There is nothing to undo."}
    assert post("second", "reverse", redo=True) == {"detail": "There is nothing to redo."}
    assert len(project.labels()) == 1 and post("first", "reverse", redo=True) and len(project.labels()) == 3


def test_odd_input_is_refused_and_never_stored(project, server):
    client = server().client
    for path, body in [
        ("answers", '{"images": [NaN], "label": "red"}'),
        ("answers", '{"images": [1], "label": "\\ud800"}'),
        ("classes", '{"edit": "add", "name": "\\ud800"}'),
        ("classes", '{"edit": "add", "name": "a\\u0000b"}'),
        ("classes", '{"edit": "rename", "name": "\\ud800", "other": "x"}'),
        ("classes", '{"edit": "describe", "name": "red", "other": "\\udfff"}'),
        ("next", '{"batch": 99999999999999999999}'),
    ]:
        reply = client.post(f"/api/{path}", content=body, headers={"Content-Type": "application/json"})
        assert reply.status_code in (400, 422) and isinstance(reply.json()["detail"], str), body
    assert client.get("/api/browse?batch=99999999999999999999").json()["ids"] == []
    assert project.classes == ["red", "green"]


def test_nobody_reverses_another_persons_action(project, server):
    client = server().client
    action = client.post("/api/answers", json={"images": [1], "label": "red"}, headers={"X-Author": "Ann"}).json()
    reply = client.post("/api/reverse", json={"redo": False, "action": action["action"]}, headers={"X-Author": "Bob"})
    assert reply.status_code == 400 and "done by Ann" in reply.text and len(project.labels()) == 1


def test_a_class_edit_and_another_persons_answer_are_undone_in_any_order(project, server):
    client = server().client

    def post(who, path, **body):
        client.post(f"/api/{path}", json=body, headers={"X-Author": who}).raise_for_status()

    post("Ann", "answers", images=[1], label="red")
    post("Ann", "classes", edit="remove", name="red")
    post("Bob", "answers", images=[1], label="green")
    post("Cem", "classes", edit="describe", name="green", other="a lawn")
    post("Ann", "reverse", redo=False)
    post("Bob", "reverse", redo=False)
    assert list(labels_of(project).values()) == ["red"]


def test_a_class_called_unsure_from_a_file_keeps_working(project, server):
    project.teach(answer_file({"0000.png": "unsure", "0003.png": "red"}), new_classes=True)
    client = server().client
    client.post("/api/answers", json={"images": [9], "label": "unsure"}).raise_for_status()
    cards = client.post("/api/cards", json={"images": client.get("/api/browse").json()["ids"]}).json()
    assert all(bool(card["suggested"]) == (card["confidence"] > 0.5) for card in cards)
    assert list(labels_of(project).values()).count("unsure") == 2


def test_the_pages_types_have_only_fields_that_the_server_sends():
    text = (REPOSITORY / "alkit/labeling/web/page/types.js").read_text("utf-8")
    types = re.findall(r"@typedef \{(?:\w+ & )?\{(.*?)\}\} (\w+)", text, re.S)
    assert len(types) == text.count("@typedef") - 2  # Two are tuples.
    for fields, name in types:
        assert set(re.findall(r"(\w+):", fields)) <= getattr(replies, name).model_fields.keys(), name


def test_a_batch_that_begins_during_a_preparation_makes_it_void(project, truth):
    first = project.query(10)
    project.teach(answer_file({pick.path: truth[pick.path] for pick in first}))
    (worker := Worker(project.path, 10)).close()
    prepare, worker._prepared, worker._rest_until = worker._prepare, None, 0
    project.query(10)
    project.teach(answer_file({pick.path: truth[pick.path] for pick in project.pending()}, "second.csv"))
    worker._prepare = lambda reserved: (project.query(10), prepare(reserved))[1]
    worker._when_idle()
    assert len(project.pending()) == 10 and worker._prepared is None
