"""Fetching, from a stand-in for Zenodo on loopback."""

import hashlib
import json
import shutil
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

import capkit
from capkit.cli import app
from capkit.data.readers.published import PUBLISHED

SOURCE = PUBLISHED["zenodo-dr-7"]


@pytest.fixture
def zenodo(photograph, tmp_path, monkeypatch):
    for grade in range(1, 8):
        photograph(f"packed/Dataset/{grade}. No DR signs/{grade}.jpg", grade)
    body = Path(shutil.make_archive(tmp_path / "set", "zip", tmp_path / "packed")).read_bytes()
    state = SimpleNamespace(body=body, md5=hashlib.md5(body).hexdigest(), cut=None, asked=[])
    state.agents, state.mishaps, state.pauses = set(), [], []
    monkeypatch.setattr("time.sleep", state.pauses.append)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.asked.append(self.path)
            record = {"files": [{"key": SOURCE.archive.file, "checksum": f"md5:{state.md5}"}]}
            reply = json.dumps(record).encode() if self.path.startswith("/api/") else state.body
            state.agents.add(self.headers["User-Agent"])
            mishap = state.mishaps.pop(0) if state.mishaps else 200
            self.send_response(200 if mishap == "cut" else mishap)
            if mishap == 429:
                self.send_header("Retry-After", "7")
            self.send_header("Content-Length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply[: 9 if mishap == "cut" else state.cut])

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("CAPKIT_ZENODO", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("CAPKIT_DATA", str(tmp_path / "data"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield state
        server.shutdown()


def test_fetch_downloads_once_and_the_set_loads(zenodo):
    for _ in range(2):
        result = CliRunner().invoke(app, ["fetch", "zenodo-dr-7"])
        assert result.exit_code == 0 and "CC BY 4.0" in result.stdout, result.output
    assert zenodo.asked == [
        "/api/records/4647952",
        f"/records/4647952/files/{SOURCE.archive.file}?download=1",
    ]
    assert len(capkit.load("zenodo-dr-7").table) == 7


@pytest.mark.parametrize("mishap", ["cut", "corrupt", "not a zip", "another checksum on file"])
def test_a_failed_download_leaves_nothing(zenodo, tmp_path, monkeypatch, mishap):
    if mishap == "cut":
        zenodo.cut = 5000
    elif mishap == "corrupt":
        zenodo.body = zenodo.body[:-1] + b"?"
    elif mishap == "not a zip":
        zenodo.body, zenodo.md5 = b"<html>", hashlib.md5(b"<html>").hexdigest()
    else:
        known = replace(SOURCE, archive=replace(SOURCE.archive, md5="0" * 32))
        monkeypatch.setitem(PUBLISHED, SOURCE.name, known)
    result = CliRunner().invoke(app, ["fetch", "zenodo-dr-7"])
    assert result.exit_code == 1 and "kept nothing" in result.stderr
    assert list((tmp_path / "data").iterdir()) == []


def test_fetch_names_itself(zenodo):
    capkit.fetch("zenodo-dr-7", progress=False)
    assert zenodo.agents == {f"capkit/{capkit.__version__}"}


def test_a_busy_server_and_a_broken_connection_are_tried_again(zenodo):
    zenodo.mishaps = [503, 200, "cut", 429]
    capkit.fetch("zenodo-dr-7", progress=False)
    assert len(capkit.load("zenodo-dr-7").table) == 7 and zenodo.pauses == [1, 4, 7]


@pytest.mark.parametrize(("status", "tries"), [(403, 1), (502, 4)])
def test_a_failure_ends_in_the_manual_steps(zenodo, tmp_path, status, tries):
    zenodo.mishaps = [status] * 9
    with pytest.raises(OSError, match=str(status)) as error:
        capkit.fetch("idrid", progress=False)
    steps = str(error.value).splitlines()[-1]
    assert "zenodo.org/records/17219542" in steps and str(tmp_path / "data" / "idrid") in steps
    assert len(zenodo.asked) == tries


def test_idrid_is_held_to_its_published_checksum(zenodo):
    with pytest.raises(OSError, match="b9239a4b956021a1cf0225522f11f58f"):
        capkit.fetch("idrid", progress=False)
    assert zenodo.asked == ["/records/17219542/files/B.%20Disease%20Grading.zip?download=1"]


def test_a_folder_of_other_things_is_left_alone(zenodo, photograph):
    kept = photograph("data/idrid/mine.jpg")
    with pytest.raises(FileExistsError):
        capkit.fetch("idrid")
    assert kept.exists() and not zenodo.asked


@pytest.mark.parametrize("name", ["aptos-2019", "messidor", "messidor-2", "deepdrid"])
def test_the_other_sets_print_their_steps(zenodo, name):
    result = CliRunner().invoke(app, ["fetch", name])
    assert result.exit_code == 1 and PUBLISHED[name].how_to_get in result.stderr
    assert not zenodo.asked
