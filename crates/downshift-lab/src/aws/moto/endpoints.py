"""VPC endpoints, their services, and the connections between them, which cross accounts.

These calls answer 200 and list what failed under `Unsuccessful`.
"""

from moto.core.responses import ActionResult
from moto.ec2.models import ec2_backends
from moto.ec2.models.vpcs import VPCEndPoint
from moto.ec2.responses import EC2Response

from lists import matcher
from rules import after, refuse, rule

OPEN = ("available", "pendingAcceptance")
# Undocumented. AWS's answer is quoted in couchbaselabs/cbdinocluster pull request 199.
MOST_DELETED = 25


def failure(name, code, message):
    return {"ResourceId": name, "Error": {"Code": code, "Message": message}}


def no_endpoint(name):
    return failure(name, "InvalidVpcEndpoint.NotFound", f"The Vpc Endpoint Id '{name}' does not exist")


def connections(ec2):
    """Each endpoint of one of this account's services, with that service's id."""
    for _, region, backend in ec2_backends.iter_backends():
        for it in backend.vpc_end_points.values() if region == ec2.region_name else []:
            service = it.service_name.rsplit(".", 1)[-1]
            if service in ec2.configurations and it.state != "deleted":
                yield service, it


def filtered(handler, items, fields):
    for name, values in handler._filters_from_querystring().items():
        if name not in fields:
            refuse("InvalidParameterValue", f"The filter '{name}' is invalid")
        matches = matcher(values)
        items = [it for it in items if matches(fields[name](it))]
    return items


@rule(VPCEndPoint)
def get_filter_value(self, moto, name, *_):
    return self.id if name == "vpc-endpoint-id" else moto()


@rule(EC2Response)
def delete_vpc_endpoints(self, moto):
    ec2, names, failures = self.ec2_backend, self._get_param("VpcEndpointIds", []), []
    if len(names) > MOST_DELETED:
        refuse("InvalidParameter", f"You can provide up to {MOST_DELETED} VPC endpoints.")
    for name in names:
        endpoint = ec2.vpc_end_points.get(name)

        def finish(endpoint=endpoint):
            for interface in endpoint.network_interface_ids:
                ec2.enis.pop(interface, None)
            for table in filter(None, map(ec2.route_tables.get, endpoint.route_table_ids or [])):
                prefixes = endpoint.destination_prefix_list_id
                for key in [key for key in table._routes if prefixes and prefixes in key]:
                    del table._routes[key]
            ec2.vpc_end_points.pop(endpoint.id, None)

        if endpoint is None or endpoint.state == "deleted":
            failures.append(no_endpoint(name))
        elif endpoint.state != "deleting":
            endpoint.state = "deleting"
            after("endpoint", finish)
    return ActionResult({"Unsuccessful": failures})


@rule(EC2Response)
def describe_vpc_endpoint_service_configurations(self, moto):
    fields = {
        "service-id": lambda it: it.id,
        "service-name": lambda it: it.service_name,
        "service-state": lambda it: it.service_state,
    }
    services = moto().result["ServiceConfigurations"]
    return ActionResult({"ServiceConfigurations": filtered(self, services, fields)})


@rule(EC2Response)
def delete_vpc_endpoint_service_configurations(self, moto):
    names = self._get_param("ServiceIds", [])
    busy = {service for service, it in connections(self.ec2_backend) if it.state in OPEN}
    self.params["ServiceIds"] = [it for it in names if it not in busy]
    answer = moto()
    message = "Service has existing active VPC Endpoint connections!"
    answer.result["Unsuccessful"] += [
        failure(it, "ExistingVpcEndpointConnections", message) for it in names if it in busy
    ]
    return answer


@rule(EC2Response)
def describe_vpc_endpoint_connections(self, moto):
    found = [
        {
            "ServiceId": service,
            "VpcEndpointId": it.id,
            "VpcEndpointOwner": it.owner_id,
            "VpcEndpointState": it.state,
            "CreationTimestamp": it.creation_timestamp,
        }
        for service, it in connections(self.ec2_backend)
    ]
    fields = {
        "service-id": lambda it: it["ServiceId"],
        "vpc-endpoint-id": lambda it: it["VpcEndpointId"],
        "vpc-endpoint-owner": lambda it: it["VpcEndpointOwner"],
        "vpc-endpoint-state": lambda it: it["VpcEndpointState"],
    }
    return ActionResult({"VpcEndpointConnections": filtered(self, found, fields)})


@rule(EC2Response)
def reject_vpc_endpoint_connections(self, moto):
    ec2, wanted, failures = self.ec2_backend, self._get_param("ServiceId"), []
    ec2.describe_vpc_endpoint_service_configurations([wanted])
    connected = {it.id: it for service, it in connections(ec2) if service == wanted}
    for name in self._get_param("VpcEndpointIds", []):
        if name not in connected:
            failures.append(no_endpoint(name))
        elif connected[name].state in OPEN:
            connected[name].state = "rejected"
    return ActionResult({"Unsuccessful": failures})
