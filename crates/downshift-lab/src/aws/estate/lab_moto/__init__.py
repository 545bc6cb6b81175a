"""Gives moto's server one more path, on which the lab makes, inspects and removes resources."""

import json
import traceback

from moto.moto_server.werkzeug_app import DomainDispatcherApplication

from . import balancers, buckets, compute, dns, iam, network, registry, sharing  # noqa: F401

PATH = "/downshift-lab/"
dispatch = DomainDispatcherApplication.__call__


def answer(self, environ, start_response):
    path = environ.get("PATH_INFO", "")
    if not path.startswith(PATH):
        return dispatch(self, environ, start_response)
    request = json.loads(environ["wsgi.input"].read(int(environ["CONTENT_LENGTH"])))
    try:
        status, body = "200 OK", json.dumps(registry.OPERATIONS[path[len(PATH) :]](**request))
    except Exception as error:
        code = getattr(error, "code", "")
        status, body = "400 Bad Request", f"{code}\n{traceback.format_exc()}"
    body = body.encode()
    start_response(status, [("Content-Length", str(len(body)))])
    return [body]


DomainDispatcherApplication.__call__ = answer
