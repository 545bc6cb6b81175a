"""The order in which EC2 lets a VPC be taken apart.

The conditions are from each operation's page in the EC2 API reference, and the codes from its
"Error codes" page.
"""

from moto.core.responses import ActionResult
from moto.ec2.responses import EC2Response
from moto.ec2.utils import generic_filter

from interfaces import everyones, interfaces, of_participants
from rules import after, refuse, rule


def pinned(kind, name):
    refuse("DependencyViolation", f"The {kind} '{name}' has dependencies and cannot be deleted.")


def no_interface(name):
    message = f"The networkInterface ID '{name}' does not exist"
    refuse("InvalidNetworkInterfaceID.NotFound", message)


def interface(ec2, name):
    return next((it for it in interfaces(ec2) if it.id == name), None) or no_interface(name)


@rule(EC2Response)
def describe_network_interfaces(self, moto):
    ec2 = self.ec2_backend
    found = interfaces(ec2) + of_participants(ec2)
    if names := set(self._get_param("NetworkInterfaceIds", [])):
        found = [it for it in found if it.id in names]
        for name in names - {it.id for it in found}:
            no_interface(name)
    filters = self._filters_from_querystring()
    # moto wants an interface to have all of these groups, and AWS any of them.
    if groups := set(filters.pop("group-id", [])):
        found = [it for it in found if any(group.id in groups for group in it._group_set)]
    return ActionResult({"NetworkInterfaces": generic_filter(filters, found)})


@rule(EC2Response)
def delete_network_interface(self, moto):
    it = interface(self.ec2_backend, self._get_param("NetworkInterfaceId"))
    if it.requester_managed or it.instance:
        refuse("InvalidNetworkInterface.InUse", f"Interface: [{it.id}] in use.")
    free_addresses(self.ec2_backend, it.id)
    return moto()


@rule(EC2Response)
def detach_network_interface(self, moto):
    if self._get_param("AttachmentId", "").startswith("ela-"):
        refuse("OperationNotPermitted", "You are not allowed to manage 'ela-attach' attachments.")
    return moto()


@rule(EC2Response)
def delete_subnet(self, moto):
    ec2, name = self.ec2_backend, self._get_param("SubnetId")
    if any(it.subnet.id == name for it in everyones(ec2, ec2.get_subnet(name).vpc_id)):
        pinned("subnet", name)
    answer = moto()
    # Its association goes with it. In moto that would pin the route table.
    for table in ec2.route_tables.values():
        if name in table._associations.values():
            table._associations = {k: v for k, v in table._associations.items() if v != name}
    return answer


@rule(EC2Response)
def delete_security_group(self, moto):
    ec2, name = self.ec2_backend, self._get_param("GroupId")
    group = ec2.get_security_group_from_id(name)
    if group is None:
        return moto()
    if group.name == "default":
        refuse("CannotDelete", f'the specified group: "{name}" name: "default" cannot be deleted')
    others = (it for it in ec2.groups[group.vpc_id].values() if it is not group)
    named = (rule.source_group for it in others for rule in it.ingress_rules + it.egress_rules)
    if any(it.get("GroupId") == name for it in named) or any(
        group in it._group_set for it in interfaces(ec2)
    ):
        refuse("DependencyViolation", f"resource {name} has a dependent object")
    return moto()


def free_addresses(ec2, interface_id):
    for address in ec2.addresses:
        if address.eni and address.eni.id == interface_id:
            address.eni = address.instance = address.association_id = None


def nat_gateway_of(ec2, address):
    gateways = (it for it in ec2.nat_gateways.values() if it._eni is address.eni)
    return next((it for it in gateways if it.state != "deleted"), None)


def not_yours():
    refuse("AuthFailure", "You do not have permission to access the specified resource.")


@rule(EC2Response)
def release_address(self, moto):
    ec2, name = self.ec2_backend, self._get_param("AllocationId")
    for address in ec2.address_by_allocation([name]) if name else []:
        gateway = nat_gateway_of(ec2, address)
        # Users report both answers. Which comes when is the lab's choice.
        if gateway and gateway.state == "deleting":
            not_yours()
        if gateway or any(address.eni is it for it in interfaces(ec2)):
            refuse("InvalidIPAddress.InUse", f"Address {address.public_ip} is in use.")
    return moto()


@rule(EC2Response)
def disassociate_address(self, moto):
    ec2, name = self.ec2_backend, self._get_param("AssociationId")
    if any(it.association_id == name and nat_gateway_of(ec2, it) for it in ec2.addresses):
        not_yours()
    return moto()


def nat_gateway(ec2, name):
    if name not in ec2.nat_gateways:
        refuse("NatGatewayNotFound", f"The Nat Gateway {name} was not found")
    return ec2.nat_gateways[name]


@rule(EC2Response)
def describe_nat_gateways(self, moto):
    for name in self._get_param("NatGatewayIds", []):
        nat_gateway(self.ec2_backend, name)
    return moto()


@rule(EC2Response)
def delete_nat_gateway(self, moto):
    ec2 = self.ec2_backend
    gateway = nat_gateway(ec2, self._get_param("NatGatewayId"))

    def finish():
        gateway.state = "deleted"
        free_addresses(ec2, gateway._eni.id)
        ec2.enis.pop(gateway._eni.id, None)

    if gateway.state not in ("deleting", "deleted"):
        gateway.state = "deleting"
        after("nat_gateway", finish)
    return ActionResult({"NatGatewayId": gateway.id})


@rule(EC2Response)
def detach_internet_gateway(self, moto):
    ec2, vpc = self.ec2_backend, self._get_param("VpcId")
    gateway = ec2.get_internet_gateway(self._get_param("InternetGatewayId"))
    if gateway.vpc and gateway.vpc.id == vpc:
        if any(it.public_ip for it in everyones(ec2, vpc)):
            refuse("DependencyViolation", f"Network {vpc} has some mapped public address(es).")
    return moto()


@rule(EC2Response)
def delete_route_table(self, moto):
    ec2 = self.ec2_backend
    table = ec2.get_route_table(self._get_param("RouteTableId"))
    if table.main_association_id:
        pinned("routeTable", table.id)
    answer = moto()
    for endpoint in ec2.vpc_end_points.values():
        if table.id in (endpoint.route_table_ids or []):
            endpoint.route_table_ids.remove(table.id)
    return answer


@rule(EC2Response)
def disassociate_route_table(self, moto):
    name = self._get_param("AssociationId")
    if any(it.main_association_id == name for it in self.ec2_backend.route_tables.values()):
        refuse("InvalidParameterValue", f"cannot disassociate the main route table association {name}")
    return moto()


@rule(EC2Response)
def delete_vpc(self, moto):
    ec2 = self.ec2_backend
    vpc = ec2.get_vpc(self._get_param("VpcId"))
    if (
        any(it.vpc is vpc for it in ec2.internet_gateways.values())
        or any(it.name != "default" for it in ec2.groups[vpc.id].values())
        or any(it.vpc_id == vpc.id and it.state != "deleted" for it in ec2.vpc_end_points.values())
    ):
        pinned("vpc", vpc.id)
    # moto would delete the options too.
    options, vpc.dhcp_options = vpc.dhcp_options, None
    try:
        return moto()
    finally:
        vpc.dhcp_options = options
        if options:
            options.vpc = next((it for it in ec2.vpcs.values() if it.dhcp_options is options), None)
