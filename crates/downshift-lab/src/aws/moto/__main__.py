"""moto's server, with AWS's rules for the requests that ask for them."""

import json
import sys

import waitress
from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app

# Importing these installs their rules.
import balancers, endpoints, iam, lists, machines, network, ram, route53, s3, speed
import lab_moto
import rules

moto = DomainDispatcherApplication(create_backend_app)


def serve(environ, start_response):
    environ["RAW_URI"] = environ["REQUEST_URI"]
    rules.begin(json.loads(environ.get("HTTP_X_LAB_RULES", "null")))
    return (s3.refusal(environ) or moto)(environ, start_response)


# moto's state is not safe for threads. Its own server makes a thread and a connection for each
# request, which takes as long as the answer.
server = waitress.create_server(serve, host="127.0.0.1", port=0, threads=1, channel_timeout=3600)
print(f"Running on http://127.0.0.1:{server.effective_port}", file=sys.stderr, flush=True)
server.run()
