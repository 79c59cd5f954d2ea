"""Run the review on the loopback address until it is stopped."""

import html
import logging
import os
import secrets
import signal
import socket
import sys
import threading
import webbrowser
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from waitress import create_server

from faintly.errors import UsageError
from faintly.review.routes import create_app
from faintly.review.session import open_session

_LOOPBACK = "127.0.0.1"
_LARGEST_REQUEST_BYTES = 2**21


@contextmanager
def listening(folder: Path, *, port: int = 0, blind: bool = False) -> Iterator[tuple[Any, str]]:
    """Yield a server, which answers once it is run, and its page's secret address."""
    token = secrets.token_urlsafe(24)
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    with open_session(folder, blind=blind) as session:
        app, limit = create_app(session, token), _LARGEST_REQUEST_BYTES
        try:
            listener = socket.create_server((_LOOPBACK, port))
        except OSError as error:
            raise UsageError(
                f"Port {port} cannot be used: {os.strerror(error.errno or 0)}. "
                "Give another with --port, or leave that out."
            ) from None
        with listener:
            server = create_server(app, sockets=[listener], threads=6, max_request_body_size=limit)
            try:
                yield server, f"http://{_LOOPBACK}:{listener.getsockname()[1]}/{token}/"
            finally:
                server.close()


def serve(
    folder: Path, *, port: int, browser: bool, blind: bool, say: Callable[[str], None]
) -> None:
    """Serve until Ctrl-C, a kill or a lost terminal, then bring the run's files up to date."""
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) == signal.SIG_DFL:
            signal.signal(getattr(signal, name), signal.default_int_handler)
    with (
        listening(folder, port=port, blind=blind) as (server, url),
        TemporaryDirectory() as private,
    ):
        forward = f"{server.effective_port}:{_LOOPBACK}:{server.effective_port}"
        say(
            f"Reviewing {folder}. Ctrl-C stops. Keep this address to yourself:\n\n  {url}\n\n"
            f"From another computer, first run: ssh -N -L {forward} {socket.gethostname()}"
        )
        if browser and _has_display():
            opening = (_redirect(Path(private), url).as_uri(),)
            threading.Thread(target=webbrowser.open, args=opening, daemon=True).start()
        server.run()


def _has_display() -> bool:
    """Without one, a text browser would take over the terminal."""
    names = ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")
    return sys.platform in ("darwin", "win32") or any(map(os.environ.get, names))


def _redirect(private: Path, url: str) -> Path:
    """Other users can read a browser's command line, so the token goes through a private file."""
    path = private / "review.html"
    path.write_text(f'<meta http-equiv="refresh" content="0;url={html.escape(url)}">', "utf-8")
    return path
