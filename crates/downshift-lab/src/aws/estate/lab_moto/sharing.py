"""A shared VPC. moto shows a shared subnet to nobody, so the other account is given a likeness.

A participant sees the VPC and its subnets under their owner's id, without their tags, and cannot
delete them: https://docs.aws.amazon.com/vpc/latest/userguide/vpc-share-limitations.html.
"""

import copy

from moto.ec2.exceptions import DependencyViolationError, EC2ClientError
from moto.ec2.models import EC2Backend, ec2_backends
from moto.ram.models import ram_backends

from interfaces import interfaces

from .registry import Resource, ec2_of, maker, setter

# By the id of a shared VPC or subnet: the participant's backend, and where that keeps the likeness.
LIKENESSES = {}


def show(original, participant, store):
    kind, likeness = type(original), copy.copy(original)
    overrides = {"owner_id": original.owner_id, "__module__": kind.__module__}
    likeness.__class__ = type(kind.__name__, (kind,), overrides)
    likeness.ec2_backend = participant
    store[original.id] = likeness
    LIKENESSES[original.id] = (participant, store)


def guard(name, is_in_use):
    delete = getattr(EC2Backend, name)

    def guarded(self, *arguments, **named):
        [id] = [*arguments, *named.values()]
        participant, store = LIKENESSES.get(id, (None, {}))
        if self is participant:
            raise EC2ClientError("OperationNotPermitted", f"{id} belongs to another account.")
        if participant and is_in_use(participant, id):
            raise DependencyViolationError(f"'{id}' has dependencies and cannot be deleted.")
        deleted = delete(self, id)
        store.pop(id, None)
        return deleted

    setattr(EC2Backend, name, guarded)


guard("delete_subnet", lambda ec2, id: any(it.subnet.id == id for it in interfaces(ec2)))
guard("delete_vpc", lambda ec2, id: ec2.groups.get(id))


@maker
def share(step):
    owner, participant = ec2_of(step), ec2_backends[step.principal][step.region]
    subnets = [owner.get_subnet(id) for id in step.subnets]
    show(owner.get_vpc(step.vpc), participant, participant.vpcs)
    for subnet in subnets:
        show(subnet, participant, participant.subnets[subnet.availability_zone])
        # The CLI repeats them there.
        participant.tags[subnet.id] = dict(owner.tags[subnet.id])
    ram = ram_backends[step.account][step.region]
    arns = [subnet.arn for subnet in subnets]
    ram.create_resource_share(name=step.name, principals=[step.principal], resourceArns=arns)
    made = ram.resource_shares[-1]

    def set_tags(tags):
        made.lab_tags = [{"key": key, "value": value} for key, value in tags.items()]

    def purge():
        ram.resource_shares.remove(made)
        for id in [step.vpc, *step.subnets]:
            LIKENESSES.pop(id)[1].pop(id, None)

    return Resource(
        made.arn,
        lambda: made.status != "DELETED",
        made.delete,
        tags=lambda: {it["key"]: it["value"] for it in made.lab_tags},
        set_tags=set_tags,
        set_time=setter(made, "creation_time"),
        purge=purge,
    )
