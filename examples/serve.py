"""A service that loads a model once, answers one row at a time, and learns while it serves.

Run it to see a local server answer a few requests. In production, give `make_app(path)` to any WSGI server.
"""

import json
import tempfile
import threading
from collections.abc import Callable
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from wsgiref.simple_server import make_server

import cgnb


def make_app(path: str | Path) -> Callable[..., list[bytes]]:
    model = cgnb.load(path)

    def answer(request: dict[str, Any]) -> dict[str, Any]:
        if "label" in request:
            model.partial_fit([request["row"]], [request["label"]])  # other threads go on predicting
        return {"label": model.predict_one(request["row"]), "proba": model.predict_proba_one(request["row"])}

    def app(environ: dict[str, Any], start_response: Callable[..., Any]) -> list[bytes]:
        try:
            status, body = "200 OK", answer(json.loads(environ["wsgi.input"].read(int(environ["CONTENT_LENGTH"]))))
        except (ValueError, TypeError, KeyError) as error:  # the model is as it was
            status, body = "400 Bad Request", {"error": str(error)}
        start_response(status, [("Content-Type", "application/json")])
        return [json.dumps(body).encode()]

    return app


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        rows, labels = (
            [[150, 7.0], [170, 7.5], [160, 7.8], [90, 5.5], [110, 6.0], [95, 6.2]],
            ["apple"] * 3 + ["lime"] * 3,
        )
        cgnb.GaussianNB().fit(rows, labels).save(Path(folder, "fruit.npz"))
        app = make_app(Path(folder, "fruit.npz"))
    with make_server("127.0.0.1", 0, app) as server:
        threading.Thread(target=server.serve_forever).start()
        for request in {"row": [135, 6.6]}, {"row": [135, 6.6], "label": "lime"}, {"row": [135, "?"]}:
            connection = HTTPConnection("127.0.0.1", server.server_port)
            connection.request("POST", "/", json.dumps(request))
            print(request, "->", connection.getresponse().read().decode())
        server.shutdown()


if __name__ == "__main__":
    main()
