"""Who may use envviewer, and which files it gives out."""

import http.client
import json
import os
import shutil
from urllib.parse import parse_qs, quote, urlsplit

import pytest

from tests.servers import ROOT, assert_one_clear_error, run
from tests.viewer.conftest import running_viewer

UPGRADE = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
UPGRADE["Sec-WebSocket-Key"] = "A" * 22 + "=="
ROUTES = (
    "/ /static/main.js /api/server /api/runs /api/chart /api/video /ws/play /ws/watch/1/0 /none"
)


def get(link, path, token=True, body=None, **headers):
    parts = urlsplit(link)
    token = parse_qs(parts.query)["token"][0] if token is True else token
    connection = http.client.HTTPConnection(parts.netloc, timeout=20)
    query = f"{'&' if '?' in path else '?'}token={quote(token)}" if token else ""
    connection.request("POST" if body else "GET", path + query, body, headers)
    with connection.getresponse() as response:
        body = b"" if response.status == 101 else response.read()
    connection.close()
    return response.status, body


@pytest.mark.parametrize("token", [None, "wrong", "é"])
def test_every_route_wants_the_token(link, token):
    assert {get(link, path, token)[0] for path in ROUTES.split()} == {401}
    assert get(link, "/ws/play", token, **UPGRADE)[0] == 401


def test_the_websocket_checks_origin_and_host(link):
    assert link.startswith("http://127.0.0.1:")
    ours, path = urlsplit(link).netloc, "/ws/watch/999/0"
    assert get(link, path, Origin=f"http://{ours}", **UPGRADE)[0] == 101
    assert get(link, path, Origin="http://localhost:9", Host="localhost:9", **UPGRADE)[0] == 101
    for origin in ("http://other.example", "http://127.0.0.1:9", "null"):
        assert get(link, path, Origin=origin, **UPGRADE)[0] == 403
    assert get(link, path, Origin="http://other.example", Host="other.example", **UPGRADE)[0] == 403


def test_nothing_outside_the_runs_folder_is_served(link, runs, tmp_path):
    inside, outside = runs / "one", tmp_path / "private"
    for folder in (inside, outside):
        shutil.copytree(ROOT / "tests/learn/format-1", folder)
        (folder / "film.mp4").write_bytes(folder.name.encode())
    (inside / "link.mp4").symlink_to(outside / "film.mp4")
    (runs / "door").symlink_to(outside)
    (inside / "episodes.csv").unlink()
    (inside / "episodes.csv").symlink_to(outside / "episodes.csv")
    (listed,) = json.loads(get(link, "/api/runs")[1])
    assert (listed["name"], [*listed["videos"]], listed["score"]) == ("one", ["one/film.mp4"], None)
    assert get(link, "/api/video?path=one/film.mp4") == (200, b"one")
    climb = os.path.relpath(outside, runs)
    paths = [f"{climb}/film.mp4", f"{outside}/film.mp4", "one/link.mp4", "door/film.mp4"]
    for path in [*paths, "one/config.toml", "one/\0.mp4", ""]:
        assert get(link, f"/api/video?path={quote(path)}")[0] == 404, path
    request = {"runs": [climb, str(outside), "door"], "curve": "return", "seedsApart": True}
    assert get(link, "/api/chart", body=json.dumps(request))[0] == 400
    chart = get(link, "/api/chart", body=json.dumps(request | {"from": None, "to": None}))[1]
    assert json.loads(chart) == {"steps": [], "lines": []}
    assert get(link, "/static/../cli.py")[0] in (403, 404)


def test_it_reaches_a_server_with_a_token_and_tls(guarded, keys):
    access = ["--token-file", keys / "token", "--tls-ca", keys / "ca.pem"]
    access += ["--tls-cert", keys / "client.pem", "--tls-key", keys / "client.key"]
    with running_viewer("--server", guarded.address, *access) as link:
        overview = json.loads(get(link, "/api/server")[1])
    assert [each["name"] for each in overview["environments"]] == ["CartPole-v1"]


def test_mistakes_get_one_clear_line(link, tmp_path):
    assert_one_clear_error(run("envviewer", "--server", "nowhere"), "HOST:PORT")
    assert_one_clear_error(run("envviewer", "--runs", tmp_path / "none"), "not a directory")
    assert_one_clear_error(run("envviewer", "--port", urlsplit(link).port), "--port")
