"""The labeling server, and its page in a real browser."""

import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from helpers import ODD_NAMES, OFFLINE, answer_file, flat_images
from processes import command, free_port, start

from alkit import Project


@pytest.fixture
def serve():
    servers = []

    def run(budget=12):
        port = free_port()
        servers.append(start(command, f"label project --port {port} --budget {budget}"))
        client = httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60)
        for _ in range(1200):
            try:
                client.get("/api/state")
                return client, servers[-1]
            except httpx.TransportError:
                time.sleep(0.1)
        raise TimeoutError("the server did not start")

    yield run
    for server in servers:
        server.kill()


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


@pytest.fixture
def page():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        page, errors = playwright.chromium.launch(executable_path=chromium).new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        assert not errors


def test_labeling_in_the_browser(project, truth, serve, page):
    from playwright.sync_api import expect

    expect.set_options(timeout=60_000)
    project.update(classes=["<i>odd</i>"])
    project.teach(answer_file({path: truth[path] for path in list(truth)[5:13]}))
    client, server = serve(52)
    page.goto(str(client.base_url))
    cards, count = page.locator("figure"), page.locator("#count")
    expect(count).to_have_text("0 of 52 answered")
    paths = cards.evaluate_all("cards => cards.map(card => card.title)")
    assert set(ODD_NAMES) < set(paths) and not page.locator("i, b").count() and len(project.labels()) == 8

    def stored():
        with project.read() as db:
            labels = {pick.path: pick.label for pick in db.picks()}
        return [labels[path] for path in paths]

    for key in ["Enter", "2", "o", "s", "/", "o", "d", "Enter"]:
        page.keyboard.press(key)
    expect(count).to_have_text("5 of 52 answered")
    assert stored()[:6] == ["red", "green", "outlier", "skip", "<i>odd</i>", ""]

    cards.nth(5).click()
    cards.nth(7).click(modifiers=["Shift"])
    page.locator("aside button", has_text="outlier").click()
    page.get_by_role("button", name="as green").click()
    expect(count).to_have_text("21 of 52 answered")
    page.keyboard.press("z")
    expect(page.locator("#zoom img")).to_have_js_property("naturalWidth", 12)
    page.keyboard.press("Escape")

    page.reload()
    expect(count).to_have_text("21 of 52 answered")
    page.keyboard.press("u")
    expect(count).to_have_text("8 of 52 answered")
    assert stored()[5:] == ["outlier"] * 3 + [""] * 44

    page.on("dialog", lambda dialog: dialog.accept())
    page.locator("#next").click()
    expect(page.locator("h1")).to_have_text("project · batch 2")
    expect(count).to_have_text("0 of 44 answered")

    server.kill()
    server.join()
    page.keyboard.press("o")
    expect(page.locator("#message")).to_contain_text("Not saved")
    expect(count).to_have_text("0 of 44 answered")
