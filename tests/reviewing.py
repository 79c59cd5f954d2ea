"""Drive a review as its page does, without a browser."""

from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

from faintly.review.reviewed_run import key_of
from faintly.review.routes import create_app
from faintly.review.session import open_session

TOKEN = "secret"
HOSTILE = "<img src=x onerror=alert(1)>"


class Page:
    def __init__(self, session):
        self.session, self.client = session, create_app(session, TOKEN).test_client()

    def get(self, path):
        return self.client.get(f"/{TOKEN}/api/{path}")

    def details(self, name):
        return self.get(f"details?key={key_of(name)}").json

    @property
    def state(self):
        return self.get("state").json["changes"]

    @property
    def log(self):
        return self.session.reviewed.now()[1]

    def ask(self, action, name=None, **said):
        """Tracks are given by their labels and an axon by its name, as a user sees them."""
        if "tracks" in said:
            ids = {track["label"]: track["id"] for track in self.details(name)["tracks"]}
            said["tracks"] = [ids.get(str(label), label) for label in said["tracks"]]
        if "axon" in said:
            ids = {axon["name"]: axon["id"] for axon in self.details(name)["axons"]}
            said["axon"] = ids.get(said["axon"], said["axon"])
        asked = {"action": action, "key": name and key_of(name), **said}
        return self.client.post(f"/{TOKEN}/api/actions", json=asked)

    def act(self, action, name=None, **said):
        answer = self.ask(action, name, **said)
        assert answer.status_code == 200, answer.json
        return answer.json


@contextmanager
def review(folder="run", **options):
    with open_session(Path(folder), **options) as session:
        yield Page(session)


def write_tracks(path="tracks.csv"):
    """One axon along y = 20, with a still object, and a mover at 2 px a frame lost for a while."""
    frames, rng = np.arange(40), np.random.default_rng(0)
    parts = {0: (frames[:18], 10, 2), 1: (frames[22:], 10, 2), 2: (frames, 120, 0)}
    table = pd.concat(
        pd.DataFrame({"track": track, "frame": seen, "x": start + speed * seen, "y": 20.0})
        for track, (seen, start, speed) in parts.items()
    )
    table["x"] += rng.normal(0, 0.05, len(table))
    table.to_csv(path, index=False)
    return path
