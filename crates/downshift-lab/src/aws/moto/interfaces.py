"""The network interfaces that AWS would show, worked out from what moto stores.

Nothing here changes moto's own table, which plain mode reads. Descriptions and types are from
the EC2 user guide's "Requester-managed network interfaces" and the load balancers' guides.
"""

from moto.ec2.models import ec2_backends
from moto.ec2.models.elastic_network_interfaces import NetworkInterface
from moto.ec2.utils import random_eni_attach_id, random_public_ip
from moto.elb.models import elb_backends
from moto.elbv2.models import FakeLoadBalancer, elbv2_backends


class Managed(NetworkInterface):
    """An interface that only the service that made it can remove."""

    # moto reads the service from this.
    __module__ = NetworkInterface.__module__
    attachment = None

    @classmethod
    def like(cls, interface, kind, description, group_ids):
        ec2, self = interface.ec2_backend, cls.__new__(cls)
        self.__dict__.update(interface.__dict__)
        self.requester_managed, self.status = True, "in-use"
        self.interface_type, self.description = kind, description
        groups = ec2.groups.get(self.subnet.vpc_id, {})
        self._group_set = [groups[it] for it in group_ids if it in groups]
        self.attachment = {
            "AttachmentId": random_eni_attach_id().replace("eni-", "ela-"),
            "InstanceOwnerId": "amazon-aws",
            "DeviceIndex": 1,
            "Status": "attached",
            "DeleteOnTermination": False,
        }
        return self


# moto finds `NetworkInterfaceId` by dropping the class's name from it.
Managed.__name__ = NetworkInterface.__name__


def _once(owner, make):
    if "lab_interfaces" not in vars(owner):
        owner.lab_interfaces = make()
    return owner.lab_interfaces


def of_balancer(ec2, balancer):
    def make():
        kind, name = "interface", balancer.name
        if isinstance(balancer, FakeLoadBalancer):
            name = balancer.arn.split(":loadbalancer/")[1]
            kind = "network_load_balancer" if balancer.type == "network" else kind
        subnets = {it: zone[it] for zone in ec2.subnets.values() for it in zone}
        made = []
        for subnet in filter(None, (subnets.get(getattr(it, "id", it)) for it in balancer.subnets)):
            bare = NetworkInterface(ec2, subnet, None)
            bare.public_ip = None if balancer.scheme == "internal" else random_public_ip()
            made.append(Managed.like(bare, kind, f"ELB {name}", balancer.security_groups or []))
        return made

    return _once(balancer, make)


def outliving(ec2):
    """The interfaces of deleted balancers."""
    return vars(ec2).setdefault("lab_outliving", [])


def interfaces(ec2):
    found = dict(ec2.enis)

    def take_over(owner, ids, kind, description, groups):
        stored = [found.pop(it) for it in ids if it in found]
        if owner.state != "deleted":
            make = lambda: [Managed.like(it, kind, description, groups) for it in stored]
            found.update((it.id, it) for it in _once(owner, make))

    for it in ec2.nat_gateways.values():
        take_over(it, [it._eni.id], "nat_gateway", f"Interface for NAT Gateway {it.id}", [])
    for it in ec2.vpc_end_points.values():
        description = f"VPC Endpoint Interface {it.id}"
        take_over(it, it.network_interface_ids, "vpc_endpoint", description, it.security_group_ids)
    # An instance that a stand-in terminated has left its interfaces in moto.
    shown = [it for it in found.values() if not (it.instance and it.instance.state == "terminated")]
    for backends in (elb_backends, elbv2_backends):
        for balancer in backends[ec2.account_id][ec2.region_name].load_balancers.values():
            shown += of_balancer(ec2, balancer)
    return shown + outliving(ec2)


def everyones(ec2, vpc):
    """The interfaces in a VPC, with those of the accounts that it is shared with."""
    accounts = [it for _, region, it in ec2_backends.iter_backends() if region == ec2.region_name]
    found = (it for account in accounts if vpc in account.vpcs for it in interfaces(account))
    return [it for it in found if it.subnet.vpc_id == vpc]


def of_participants(ec2):
    """What a VPC's owner sees of other accounts' interfaces, by "Responsibilities and permissions for
    owners and participants" in the VPC user guide."""
    own = {it.id for it in ec2.vpcs.values() if it.owner_id == ec2.account_id}
    others = [it for _, region, it in ec2_backends.iter_backends() if region == ec2.region_name]
    others = [it for it in others if it is not ec2 and not own.isdisjoint(it.vpcs)]
    return [it for other in others for it in interfaces(other) if it.subnet.vpc_id in own]
