"""Every resource that the lab made, as the lab last left it. The auditor compares with that."""

import json
import re
import time
from dataclasses import dataclass, field
from datetime import datetime, timezone
from types import SimpleNamespace
from typing import Any, Callable

from moto.ec2.models import ec2_backends

MAKERS = {}
RESOURCES = {}


def maker(function):
    """Registers the function that makes the `AwsKind` of its name."""
    MAKERS[function.__name__] = function
    return function


@dataclass
class Resource:
    id: str
    exists: Callable[[], bool]
    remove: Callable[[], Any]
    # What could be changed in it, besides its tags and the children that are resources themselves.
    content: Callable[[], Any] = lambda: None
    tags: Callable[[], dict] = dict
    set_tags: Callable[[dict], Any] = None
    set_time: Callable[[datetime], Any] = lambda _: None
    # Other ids by which a request can name it or its parts.
    aliases: list = field(default_factory=list)
    # For what moto goes on listing after its deletion, or would refuse to delete.
    purge: Callable[[], Any] = None
    parent: str = None
    removed: float = None
    expected: tuple = None

    def state(self):
        return dict(self.tags()), json.dumps(self.content(), sort_keys=True, default=str)


def pairs(tags):
    return [{"Key": key, "Value": value} for key, value in tags.items()]


def unpair(tags):
    return {tag["Key"]: tag["Value"] for tag in tags}


def ec2_of(step):
    return ec2_backends[step.account][step.region]


def in_ec2(ec2, id, store=None, **rest):
    """An EC2 resource, which by default lives as long as the dictionary `store` has it."""

    def set_tags(tags):
        ec2.tags[id] = dict(tags)

    rest.setdefault("exists", lambda: id in store)
    rest.setdefault("remove", lambda: store.pop(id))
    return Resource(id, tags=lambda: ec2.tags.get(id, {}), set_tags=set_tags, **rest)


def setter(target, attribute):
    return lambda value: setattr(target, attribute, value)


def naive(seconds):
    """moto keeps UTC without a zone."""
    return datetime.fromtimestamp(seconds, timezone.utc).replace(tzinfo=None)


def make(steps, made):
    """`@{N}` in a step stands for the id that step N gave."""
    resources = []
    for step in steps:
        text = re.sub(r"@\{(\d+)\}", lambda it: resources[int(it[1])].id, json.dumps(step))
        step = SimpleNamespace(**json.loads(text))
        resource = MAKERS[step.kind](step)
        resource.parent = step.parent
        if step.tags:
            resource.set_tags(step.tags)
        resource.set_time(naive(made))
        RESOURCES[resource.id] = resource
        resources.append(resource)
    for resource in resources:
        resource.expected = resource.state()
    return [[resource.id, resource.aliases] for resource in resources]


def inspect(ids):
    def finding(resource):
        exists = resource.exists()
        parent = RESOURCES.get(resource.parent)
        tags = resource.expected[0]
        return {
            "exists": exists,
            "changed": exists and resource.state() != resource.expected,
            "removed": resource.removed or (parent and parent.removed),
            "protected": "DO-NOT-DELETE" in tags
            or tags.get("hypershift.openshift.io/do-not-delete") == "true",
        }

    return [finding(RESOURCES[id]) for id in ids]


def remove(ids):
    """Last first, since what was made later may stand on what was made earlier."""
    for id in reversed(ids):
        resource = RESOURCES.get(id)
        if resource and resource.exists():
            resource.remove()
            resource.removed = time.time()


def purge(ids):
    for id in reversed(ids):
        resource = RESOURCES.pop(id, None)
        if resource and resource.purge:
            resource.purge()
        elif resource and resource.exists():
            resource.remove()


def tag(id, key, value, account, region):
    resource = RESOURCES.get(id) or in_ec2(ec2_backends[account][region], id, {})
    tags = {**resource.tags(), key: value}
    resource.set_tags({key: value for key, value in tags.items() if value is not None})
    if resource.expected:
        resource.expected = (dict(resource.tags()), resource.expected[1])


def redate(ids, made):
    for id in ids:
        if RESOURCES[id].exists():
            RESOURCES[id].set_time(naive(made))


OPERATIONS = {it.__name__: it for it in (make, inspect, remove, purge, tag, redate)}
