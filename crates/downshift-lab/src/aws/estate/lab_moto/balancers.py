"""Load balancers of both APIs."""

from datetime import timezone

from moto.core.utils import iso_8601_datetime_with_milliseconds
from moto.elb.models import elb_backends
from moto.elbv2.models import elbv2_backends

from .registry import Resource, maker, pairs, setter


@maker
def classic_balancer(step):
    elb = elb_backends[step.account][step.region]
    ports = [{"Protocol": "TCP", "LoadBalancerPort": 443, "InstancePort": 30443}]
    made = elb.create_load_balancer(step.name, [], ports, step.scheme, [step.subnet], [step.group])
    made.dns_name = step.host
    return Resource(
        step.name,
        lambda: step.name in elb.load_balancers,
        lambda: elb.load_balancers.pop(step.name),
        tags=lambda: made.tags,
        set_tags=setter(made, "tags"),
        set_time=lambda time: setattr(made, "created_time", time.replace(tzinfo=timezone.utc)),
    )


def in_elbv2(elb, made, store, **rest):
    def set_tags(tags):
        elb.tagging_service.delete_all_tags_for_resource(made.arn)
        elb.tagging_service.tag_resource(made.arn, pairs(tags))

    return Resource(
        made.arn,
        lambda: made.arn in store,
        lambda: store.pop(made.arn),
        tags=lambda: elb.tagging_service.get_tag_dict_for_resource(made.arn),
        set_tags=set_tags,
        **rest,
    )


@maker
def target_group(step):
    elb = elbv2_backends[step.account][step.region]
    unset = """protocol_version healthcheck_protocol healthcheck_port healthcheck_path matcher
        healthcheck_interval_seconds healthcheck_timeout_seconds healthcheck_enabled
        healthy_threshold_count unhealthy_threshold_count ip_address_type"""
    settings = dict.fromkeys(unset.split())
    made = elb.create_target_group(
        step.name, vpc_id=step.vpc, protocol="TCP", port=30080, target_type="instance", **settings
    )
    return in_elbv2(elb, made, elb.target_groups)


@maker
def network_balancer(step):
    elb = elbv2_backends[step.account][step.region]
    made = elb.create_load_balancer(
        step.name, [], [step.subnet], scheme=step.scheme, loadbalancer_type="network"
    )
    made.dns_name, made.state = step.host, "active"
    if step.target_group:
        forward = [{"Type": "forward", "TargetGroupArn": step.target_group}]
        elb.create_listener(made.arn, "TCP", 80, None, None, forward)

    def set_time(time):
        made.created_time = iso_8601_datetime_with_milliseconds(time)

    return in_elbv2(
        elb,
        made,
        elb.load_balancers,
        content=lambda: [list(made.listeners), made.attrs],
        set_time=set_time,
        aliases=list(made.listeners),
    )
