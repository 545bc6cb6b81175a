"""Route 53."""

from datetime import timezone

from moto.route53.models import route53_backends

from .registry import Resource, maker


@maker
def zone(step):
    route53 = route53_backends[step.account]["aws"]
    vpc_region = step.region if step.vpcs else None
    made = route53.create_hosted_zone(
        f"{step.name}.", bool(step.vpcs), step.reference, next(iter(step.vpcs), None), vpc_region
    )
    for vpc in step.vpcs[1:]:
        made.add_vpc(vpc, vpc_region)
    id = made.resource_id

    def set_tags(tags):
        route53.resource_tags[id] = dict(tags)

    def set_time(time):
        if not step.reference:
            made.caller_reference = str(int(time.replace(tzinfo=timezone.utc).timestamp()))

    return Resource(
        id,
        lambda: id in route53.zones,
        lambda: route53.zones.pop(id),
        content=lambda: made.vpcs,
        tags=lambda: route53.list_tags_for_resource(id),
        set_tags=set_tags,
        set_time=set_time,
    )


@maker
def record(step):
    route53 = route53_backends[step.account]["aws"]
    zone, name = route53.zones[step.parent], f"{step.name}."
    change = {"Name": name, "Type": step.type}
    if hasattr(step, "alias"):
        target = {"HostedZoneId": step.alias_zone, "DNSName": f"{step.alias}."}
        change["AliasTarget"] = target | {"EvaluateTargetHealth": False}
    else:
        change |= {"TTL": 300, "ResourceRecords": [{"Value": step.value}]}
    route53.change_resource_record_sets(step.parent, [{"Action": "UPSERT", "ResourceRecordSet": change}])
    found = lambda: [it for it in zone.rrsets if (it.name, it.type) == (name, step.type)]
    return Resource(
        f"{step.parent}/{step.type}/{step.name}",
        lambda: step.parent in route53.zones and bool(found()),
        lambda: zone.delete_rrset({"Name": name, "Type": step.type}),
        content=lambda: [[it.records, it.alias_target, it.ttl] for it in found()],
    )
