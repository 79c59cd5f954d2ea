import http.client
import json
import signal
import socket
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import planted
import pytest
from reviewing import TOKEN, review

from faintly.errors import UsageError
from faintly.review.reviewed_run import key_of

NAME = "mics/m0.mrc"
DROP = {"action": "drop", "key": key_of(NAME), "dropped": True}


@pytest.fixture(autouse=True)
def run(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    assert (
        cli("pick", *planted.write_many(2), *planted.DOGLFC, "-o", "run", "-j", 1).returncode == 0
    )


def test_every_address_needs_the_token():
    with review() as page:
        for path in ("", "picking.js", "api/state", "run/picks.csv"):
            with page.client.get(f"/{TOKEN}/{path}") as allowed:
                assert allowed.status_code == 200
            for wrong in ("", "secre/", "secrets/", "sécret/"):
                assert page.client.get(f"/{wrong}{path}").status_code == 403
        assert page.client.post("/api/actions", json=DROP).status_code == 403
    assert not Path("run/corrections").exists()


def test_only_loopback_names_are_answered_but_on_any_port():
    hosts = {"localhost:9999": 200, "127.0.0.1:1": 200, "[::1]:80": 200}
    hosts |= dict.fromkeys(("example.test", "localhost.example.test", "a@localhost", ""), 403)
    with review() as page:
        ask = lambda host: page.client.get(f"/{TOKEN}/api/state", headers={"Host": host})  # noqa: E731
        assert {host: ask(host).status_code for host in hosts} == hosts


def test_another_page_cannot_correct_even_from_another_local_port():
    with review() as page:
        url, own = f"/{TOKEN}/api/actions", {"Host": "localhost:9000"}
        for origin in ("http://example.test", "http://localhost:9001", "null"):
            answer = page.client.post(url, json=DROP, headers=own | {"Origin": origin})
            assert answer.status_code == 403
        assert page.client.post(url, data=json.dumps(DROP), headers=own).status_code == 415
        assert not page.log.actions
        answer = page.client.post(url, json=DROP, headers=own | {"Origin": "http://localhost:9000"})
        assert answer.json["undo"] == "drop"


def test_nothing_is_served_but_what_faintly_made():
    Path("private.txt").write_text("private")
    Path("run/notes.txt").write_text("private")
    paths = ["run/notes.txt", "run/../private.txt", "run/%2e%2e/private.txt", "..%2froutes.py"]
    if sys.platform != "win32":
        Path("run/picks.csv").unlink()
        Path("run/picks.csv").symlink_to("../private.txt")
        paths.append("run/picks.csv")
    with review() as page:
        assert {page.client.get(f"/{TOKEN}/{path}").status_code for path in paths} == {404}
        assert page.get("original?key=private.txt").status_code == 400


@pytest.mark.parametrize(
    "said",
    [
        {"x": None},
        {"x": "a"},
        {"x": [1, 2]},
        {"x": float("nan")},
        {"x": 10**400},
        {"x": 240},
        {"verdict": ["good"]},
        {"key": "unknown"},
    ],
)
def test_a_wrong_correction_is_refused_and_not_recorded(said):
    with review() as page:
        answer = page.ask("mark", NAME, **{"x": 5, "y": 5, "verdict": "added"} | said)
        assert answer.status_code == 400
        assert not page.log.path.exists()


def test_wrong_calls_are_refused(cli):
    assert "is not a run" in cli("review", "mics").stderr
    with pytest.raises(UsageError, match="does not apply"), review(blind=True):
        pass
    with review(), pytest.raises(UsageError, match="under review already"), review():
        pass
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = cli("review", "run", "--no-browser", "--port", taken.getsockname()[1])
    assert (done.returncode, "cannot be used" in done.stderr) == (2, True)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize("ending", ["SIGTERM", "SIGKILL"])
def test_a_confirmed_correction_outlives_the_command(ending):
    command = [*planted.FAINTLY, "review", "run", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = urlsplit(next(line for line in server.stdout if "http://" in line).strip())
            assert url.hostname == "127.0.0.1"
            connection = http.client.HTTPConnection(url.netloc)
            headers = {"Content-Type": "application/json"}
            connection.request("POST", f"{url.path}api/actions", json.dumps(DROP), headers)
            assert connection.getresponse().status == 200
            connection.close()
        finally:
            server.send_signal(getattr(signal, ending))
    if ending == "SIGKILL":
        with review() as page:
            assert page.details(NAME)["dropped"]
    else:
        assert server.returncode == 0
    assert planted.rows("run/micrographs.csv")[0]["status"] == "dropped in review"
