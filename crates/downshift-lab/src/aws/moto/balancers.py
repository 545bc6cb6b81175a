"""Load balancers: protection, interfaces that outlive them, and limits from their API references."""

from moto.core.responses import EmptyResult
from moto.ec2.models import ec2_backends
from moto.elb.responses import ELBResponse
from moto.elbv2.responses import ELBV2Response

from interfaces import of_balancer, outliving
from rules import after, refuse, rule

MOST_TAGGED = 20


def ec2_of(handler):
    return ec2_backends[handler.current_account][handler.region]


def leave_interfaces(ec2, balancer):
    for interface in of_balancer(ec2, balancer):
        outliving(ec2).append(interface)
        after("balancer_interfaces", lambda it=interface: outliving(ec2).remove(it))


@rule(ELBResponse)
def delete_load_balancer(self, moto):
    if balancer := self.elb_backend.load_balancers.get(self._get_param("LoadBalancerName")):
        leave_interfaces(ec2_of(self), balancer)
    return moto()


@rule(ELBV2Response)
def delete_load_balancer(self, moto):
    ec2, arn = ec2_of(self), self._get_param("LoadBalancerArn")
    if balancer := self.elbv2_backend.load_balancers.get(arn):
        if balancer.attrs.get("deletion_protection.enabled") == "true":
            message = f"Load balancer '{arn}' cannot be deleted because deletion protection is enabled"
            refuse("OperationNotPermitted", message)
        if any(arn in it.network_load_balancer_arns for it in ec2.configurations.values()):
            refuse("ResourceInUse", f"Load balancer '{arn}' is associated with another service")
        leave_interfaces(ec2, balancer)
        for group in self.elbv2_backend.target_groups.values():
            group.load_balancer_arns = [it for it in group.load_balancer_arns if it != arn]
    return moto()


@rule(ELBV2Response)
def delete_target_group(self, moto):
    backend, arn = self.elbv2_backend, self._get_param("TargetGroupArn")
    if arn not in backend.target_groups:
        return EmptyResult()
    # moto looks at listeners' rules, and can miss their default actions.
    if any(it in backend.load_balancers for it in backend.target_groups[arn].load_balancer_arns):
        if any(
            arn in backend._get_target_group_arns_from(action.data)
            for balancer in backend.load_balancers.values()
            for listener in balancer.listeners.values()
            for action in listener.default_actions
        ):
            refuse("ResourceInUse", f"Target group '{arn}' is currently in use by a listener or a rule")
    return moto()


def describe_tags(self, moto):
    if len(self._get_param("LoadBalancerNames") or self._get_param("ResourceArns", [])) > MOST_TAGGED:
        refuse("ValidationError", f"No more than {MOST_TAGGED} resources can be described at once")
    return moto()


rule(ELBResponse)(describe_tags)
rule(ELBV2Response)(describe_tags)
