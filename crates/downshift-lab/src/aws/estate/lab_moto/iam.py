"""IAM."""

import json

from moto.iam.models import AWSManagedPolicy, iam_backends

from .registry import Resource, maker, pairs, setter, unpair


def iam_of(step):
    return iam_backends[step.account]["aws"]


def listed_tags(made):
    return {
        "tags": lambda: unpair(made.tags),
        "set_tags": lambda tags: setattr(made, "tags", pairs(tags)),
        "set_time": setter(made, "create_date"),
    }


def keyed_tags(made):
    """A provider keeps each pair under its key."""
    made.tags = {}
    return {
        "tags": lambda: unpair(made.tags.values()),
        "set_tags": lambda tags: setattr(made, "tags", {it["Key"]: it for it in pairs(tags)}),
        "set_time": setter(made, "create_date"),
    }


@maker
def provider(step):
    iam = iam_of(step)
    clients = ["openshift", "sts.amazonaws.com"]
    made = iam.create_open_id_connect_provider(step.url, [step.thumbprint], clients, [])
    return Resource(
        made.arn,
        lambda: made.arn in iam.open_id_providers,
        lambda: iam.open_id_providers.pop(made.arn),
        **keyed_tags(made),
    )


@maker
def role(step):
    iam = iam_of(step)
    made = iam.create_role(step.name, json.dumps(step.trust), "/", None, "", [], "3600")
    for name, document in step.policies.items():
        made.put_policy(name, json.dumps(document))
    attached = []
    for name in step.managed:
        policy = AWSManagedPolicy(name, step.account, step.region, path="/service-role/", document="{}")
        attached.append(iam.managed_policies.setdefault(policy.arn, policy))
        attached[-1].attach_to(made)
    return Resource(
        step.name,
        lambda: made.id in iam.roles,
        lambda: iam.roles.pop(made.id),
        content=lambda: [made.assume_role_policy_document, made.policies, list(made.managed_policies)],
        aliases=[made.arn],
        **listed_tags(made),
    )


@maker
def profile(step):
    iam = iam_of(step)
    made = iam.create_instance_profile(step.name, "/", [step.role], [])
    return Resource(
        step.name,
        lambda: step.name in iam.instance_profiles,
        lambda: iam.instance_profiles.pop(step.name),
        content=lambda: [it.name for it in made.roles],
        aliases=[made.arn],
        **listed_tags(made),
    )
