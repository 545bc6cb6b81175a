"""VPCs and what is in them."""

from .registry import Resource, ec2_of, in_ec2, maker, setter


@maker
def vpc(step):
    ec2 = ec2_of(step)
    made = ec2.create_vpc("10.0.0.0/16")

    def remove():
        if made.dhcp_options:
            made.dhcp_options.vpc = None
        ec2.vpcs.pop(made.id)

    options = lambda: getattr(made.dhcp_options, "id", None)
    return in_ec2(ec2, made.id, ec2.vpcs, remove=remove, content=options)


@maker
def dhcp_options(step):
    ec2 = ec2_of(step)
    made = ec2.create_dhcp_options(["AmazonProvidedDNS"], [step.domain])
    ec2.associate_dhcp_options(made, ec2.get_vpc(step.vpc))
    return in_ec2(ec2, made.id, ec2.dhcp_options_sets)


@maker
def internet_gateway(step):
    ec2 = ec2_of(step)
    made = ec2.create_internet_gateway()
    ec2.attach_internet_gateway(made.id, step.vpc)
    attached = lambda: getattr(made.vpc, "id", None)
    return in_ec2(ec2, made.id, ec2.internet_gateways, content=attached)


@maker
def subnet(step):
    ec2 = ec2_of(step)
    made = ec2.create_subnet(step.vpc, step.block, availability_zone=step.zone)
    return in_ec2(ec2, made.id, ec2.subnets[step.zone])


@maker
def address(step):
    ec2 = ec2_of(step)
    made = ec2.allocate_address("vpc")
    return in_ec2(
        ec2,
        made.allocation_id,
        exists=lambda: any(it is made for it in ec2.addresses),
        remove=lambda: ec2.addresses.remove(made),
        aliases=[made.public_ip],
    )


@maker
def nat_gateway(step):
    ec2 = ec2_of(step)
    made = ec2.create_nat_gateway(step.subnet, step.address)

    def remove():
        ec2.nat_gateways.pop(made.id, None)
        ec2.enis.pop(made._eni.id, None)
        for it in ec2.addresses:
            if it.allocation_id == step.address:
                it.eni = it.association_id = None

    return in_ec2(
        ec2,
        made.id,
        exists=lambda: made.id in ec2.nat_gateways and made.state != "deleted",
        remove=remove,
        purge=remove,
        set_time=setter(made, "_created_at"),
        aliases=[made._eni.id, made.address_set[0]["associationId"]],
    )


def first_table(ec2, vpc):
    return next(it for it in ec2.route_tables.values() if it.vpc_id == vpc)


@maker
def route_table(step):
    """Without a subnet it is the table that came with the VPC."""
    ec2 = ec2_of(step)
    made = first = first_table(ec2, step.vpc)
    if hasattr(step, "subnet"):
        made = ec2.create_route_table(step.vpc)
        ec2.associate_route_table(made.id, subnet_id=step.subnet)
        if step.via:
            target = "nat_gateway_id" if step.via.startswith("nat-") else "gateway_id"
            ec2.create_route(made.id, "0.0.0.0/0", **{target: step.via})
        if step.main:
            made.main_association_id, first.main_association_id = first.main_association_id, None
    return in_ec2(
        ec2,
        made.id,
        ec2.route_tables,
        content=lambda: [made.main_association_id, made._associations, list(made._routes)],
        aliases=list(made.all_associations_ids),
    )


@maker
def security_group(step):
    ec2 = ec2_of(step)
    if step.name == "default":
        made = next(it for it in ec2.groups[step.vpc].values() if it.name == "default")
    else:
        made = ec2.create_security_group(step.name, step.description, vpc_id=step.vpc)
    own = {it.id for it in made.ingress_rules}
    rules = lambda: made.egress_rules + [it for it in made.ingress_rules if it.id in own]
    return in_ec2(
        ec2,
        made.id,
        ec2.groups[step.vpc],
        content=lambda: [it.id for it in rules()],
        aliases=[it.id for it in rules()],
    )


@maker
def rule(step):
    ec2 = ec2_of(step)
    groups, blocks = [], []
    if step.source.startswith("sg-"):
        groups = [{"GroupId": step.source}]
    else:
        blocks = [{"CidrIp": step.source} | ({"Description": step.note} if step.note else {})]
    protocol = "-1" if step.port is None else "tcp"
    [made], group = ec2.authorize_security_group_ingress(
        step.parent, protocol, step.port, step.port, blocks, source_groups=groups
    )

    def remove():
        group.ingress_rules[:] = [it for it in group.ingress_rules if it is not made]

    def exists():
        return group.id in ec2.groups[group.vpc_id] and any(it is made for it in group.ingress_rules)

    return Resource(made.id, exists, remove)


@maker
def endpoint(step):
    ec2 = ec2_of(step)
    kind = "Interface" if step.subnets else "Gateway"
    made = ec2.create_vpc_endpoint(
        step.vpc, step.service, kind, None, step.tables, step.subnets, security_group_ids=step.groups
    )
    for entry in made.dns_entries:
        entry["dns_name"] = f"{made.id}-{step.host}"

    def purge():
        for id in made.network_interface_ids or []:
            ec2.enis.pop(id, None)
        # One that is being deleted has a timer, which expects to find it.
        if made.state != "deleting":
            ec2.vpc_end_points.pop(made.id, None)

    return in_ec2(
        ec2,
        made.id,
        exists=lambda: made.id in ec2.vpc_end_points and made.state != "deleted",
        remove=lambda: ec2.delete_vpc_endpoints([made.id]),
        purge=purge,
        set_time=setter(made, "creation_timestamp"),
        aliases=list(made.network_interface_ids or []),
    )


@maker
def endpoint_service(step):
    ec2 = ec2_of(step)
    made = ec2.create_vpc_endpoint_service_configuration([step.balancer], False, None, [], [])
    return in_ec2(ec2, made.id, ec2.configurations)


@maker
def interface(step):
    ec2 = ec2_of(step)
    made = ec2.create_network_interface(
        step.subnet, None, group_ids=step.groups, description=step.description
    )
    return in_ec2(ec2, made.id, ec2.enis)
