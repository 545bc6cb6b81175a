"""moto's server, with AWS's rules for the requests that ask for them."""

import json
import threading

from moto.moto_server.werkzeug_app import (
    DomainDispatcherApplication,
    MotoRequestHandler,
    create_backend_app,
)
from werkzeug.serving import run_simple

# Importing these installs their rules.
import balancers, endpoints, iam, lists, machines, network, ram, route53, s3, speed
import lab_moto
import rules

moto = DomainDispatcherApplication(create_backend_app)
# moto's state is not safe for threads, and a client that hangs up does not stop its request.
turn = threading.Lock()


def serve(environ, start_response):
    with turn:
        rules.begin(json.loads(environ.get("HTTP_X_LAB_RULES", "null")))
        return (s3.refusal(environ) or moto)(environ, start_response)


run_simple("127.0.0.1", 0, serve, threaded=True, request_handler=MotoRequestHandler)
