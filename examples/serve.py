"""This service loads a model once, answers one row at a time, and learns from feedback while it serves.

Old feedback fades with a half-life, and a second label for the same id takes back the first.
Run it to see a local server answer a few requests. In production, give `make_app(path)` to any WSGI server.
"""

import itertools
import json
import tempfile
import threading
from collections.abc import Callable
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from wsgiref.simple_server import make_server

import cgnb

CORRECTABLE_HALF_LIVES = 10  # An older label weighs under a thousandth, and is not worth taking back.
REQUESTS = {
    "a question": {"row": [135, 6.6]},
    "feedback": {"id": 1, "row": [135, 6.6], "label": "lime"},
    "that label was wrong": {"id": 1, "row": [135, 6.6], "label": "apple"},
    "more feedback": {"id": 2, "row": [100, 5.9], "label": "lime"},
    "newer feedback weighs more": {"id": 3, "row": [165, 7.6], "label": "apple"},
    "a bad row": {"row": [135, "?"]},
}


def make_app(path: str | Path, half_life: float = 1000) -> Callable[..., list[bytes]]:
    """Return a WSGI application that serves the saved model. A label's weight halves with `half_life` later ones."""
    model = cgnb.load(path).set_params(half_life=half_life)
    learned: dict[str, tuple[Any, Any, int]] = {}  # This has each id's row, label and time, oldest first.
    clock = itertools.count()  # Time is counted in rows learned.
    lock = threading.Lock()  # It keeps `learned` in step with the model. Predictions do not wait for it.

    def learn(key: str, row: Any, label: Any) -> None:
        with lock:
            model.learn_one(row, label)  # Learning comes first, so that bad feedback changes nothing.
            now = next(clock)
            if key in learned:
                old_row, old_label, then = learned.pop(key)
                model.forget_one(old_row, old_label, weight=0.5 ** ((now - then) / half_life))
            learned[key] = row, label, now
            while now - learned[oldest := next(iter(learned))][2] > CORRECTABLE_HALF_LIVES * half_life:
                del learned[oldest]

    def answer(request: dict[str, Any]) -> dict[str, Any]:
        if "label" in request:
            learn(str(request["id"]), request["row"], request["label"])
        return {"label": model.predict_one(request["row"]), "proba": model.predict_proba_one(request["row"])}

    def app(environ: dict[str, Any], start_response: Callable[..., Any]) -> list[bytes]:
        try:
            status, body = "200 OK", answer(json.loads(environ["wsgi.input"].read(int(environ["CONTENT_LENGTH"]))))
        except (ValueError, TypeError, KeyError) as error:
            status, body = "400 Bad Request", {"error": str(error)}
        start_response(status, [("Content-Type", "application/json")])
        return [json.dumps(body).encode()]

    return app


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        rows = [[150, 7.0], [170, 7.5], [160, 7.8], [90, 5.5], [110, 6.0], [95, 6.2]]
        labels = ["apple"] * 3 + ["lime"] * 3
        cgnb.GaussianNB().fit(rows, labels).save(Path(folder, "fruit.npz"))
        app = make_app(Path(folder, "fruit.npz"), half_life=20)
    with make_server("127.0.0.1", 0, app) as server:
        threading.Thread(target=server.serve_forever).start()
        for story, request in REQUESTS.items():
            connection = HTTPConnection("127.0.0.1", server.server_port)
            connection.request("POST", "/", json.dumps(request))
            print(f"{story}: {request}\n   ", connection.getresponse().read().decode())
        server.shutdown()


if __name__ == "__main__":
    main()
