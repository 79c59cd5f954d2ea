"""The review's addresses, and the checks that every request must pass.

The token is the first part of every path. A cookie would not do: browsers send it to every port of
a host, and so to other users' servers on a shared machine.
"""

import re
from hmac import compare_digest
from pathlib import Path

from flask import Blueprint, Flask, Response, abort, render_template, request, send_file
from werkzeug.exceptions import HTTPException

from faintly.errors import FaintlyError
from faintly.report.page import SHARED_STYLE
from faintly.review.fields import Json, Picture
from faintly.review.session import Session, told

_STATIC = {
    path.name: path for path in [*Path(__file__).with_name("static").iterdir(), SHARED_STYLE]
}
# Named here, as the system's own table is wrong on some machines.
_TYPES = {".js": "text/javascript", ".css": "text/css", ".html": "text/html", ".png": "image/png"}
# Any port, as a tunnel's near end may have another than ours.
_LOCAL_HOST = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:\d{1,5})?", re.IGNORECASE)
_PAGE_POLICY = "default-src 'self'; img-src 'self' data:; base-uri 'none'; frame-ancestors 'none'"
_FILE_POLICY = (
    "default-src 'none'; img-src 'self' data:; style-src 'unsafe-inline'; frame-ancestors 'none'"
)
_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def create_app(session: Session, token: str) -> Flask:
    """Return the application, which answers only under `/token/`."""
    app = Flask(__name__, static_folder=None)
    app.before_request(lambda: _guard(token))
    app.after_request(_with_headers)
    app.register_blueprint(_pages(session), url_prefix=f"/{token}")
    app.register_blueprint(_api(session), url_prefix=f"/{token}/api")

    @app.errorhandler(FaintlyError)
    @app.errorhandler(OSError)
    def refuse(error: Exception) -> tuple[dict[str, str], int]:
        return {"error": told(error, blind=_is_blind(session))}, 400

    @app.errorhandler(HTTPException)
    def explain(error: HTTPException) -> tuple[dict[str, str], int]:
        return {"error": str(error.description)}, error.code or 500

    return app


def _guard(token: str) -> None:
    host = request.headers.get("Host", "")
    if not _LOCAL_HOST.fullmatch(host):
        abort(403, "The review answers only at 127.0.0.1 or localhost.")
    if request.headers.get("Origin", f"http://{host}").lower() != f"http://{host}".lower():
        abort(403, "The review answers only its own page.")
    if not compare_digest(request.path.split("/")[1].encode(errors="replace"), token.encode()):
        abort(403, "Open the whole address that faintly review printed.")


def _with_headers(response: Response) -> Response:
    response.headers.update(_HEADERS)
    response.headers.setdefault("Content-Security-Policy", _PAGE_POLICY)
    return response


def _pages(session: Session) -> Blueprint:
    pages = Blueprint("pages", __name__)

    @pages.get("/")
    def page() -> str:
        name, command = session.view.page, session.reviewed.command
        return render_template(f"{name}.html", page=name, command=command, blind=session.blind)

    @pages.get("/<name>")
    def static(name: str) -> Response:
        path = _STATIC.get(name) or abort(404)
        return Response(path.read_bytes(), mimetype=_TYPES[path.suffix])

    @pages.get("/run/<path:name>")
    def output(name: str) -> Response:
        """Serve the report and what it links to: only files that faintly made, inside the run."""
        run = session.reviewed.now()[0]
        if session.blind or name not in run.made | {"run.json"}:
            abort(404)
        path = (run.folder / name).resolve()
        if not path.is_relative_to(run.folder.resolve()) or not path.is_file():
            abort(404)
        shown = _TYPES.get(path.suffix)
        response = send_file(path, shown or "application/octet-stream", as_attachment=not shown)
        response.headers["Content-Security-Policy"] = _FILE_POLICY
        return response

    return pages


def _api(session: Session) -> Blueprint:
    api = Blueprint("api", __name__)

    @api.get("/state")
    def state() -> Json:
        since, key = request.args.get("since", 0, int), request.args.get("key", "")
        return session.state(since, key, blind=_is_blind(session))

    @api.post("/actions")
    def act() -> Json:
        return {"done": session.act(request.get_json())} | state()

    @api.get("/<name>")
    def resource(name: str) -> Json | Response:
        make = session.view.resources.get(name) or abort(404)
        made = make({**request.args, "blind": _is_blind(session)})
        if isinstance(made, Picture):
            return Response(made.content, mimetype=f"image/{made.kind}")
        return made

    return api


def _is_blind(session: Session) -> bool:
    """A page can ask for the names to be hidden, but never for them to be shown."""
    return session.blind or "blind" in request.args
