"""Zones and records, as the Route 53 API reference describes them."""

import copy

from moto.core.responses import ActionResult
from moto.route53.models import route53_backends
from moto.route53.responses import Route53

from rules import page_size, refuse, rule

MOST_CHANGES, MOST_CHARACTERS, MOST_TAGGED = 1000, 32_000, 10


def listed(name):
    return name.lower().rstrip(".").replace("*", r"\052") + "."


def order(name):
    """Route 53 sorts by the labels in reverse, with the trailing dot."""
    return ".".join(reversed(listed(name).split(".")[:-1])) + "."


def is_apex(zone, record):
    return record.type in ("SOA", "NS") and listed(record.name) == listed(zone.name)


def place(record):
    return order(record.name), record.type, record.set_identifier or ""


def content(ttl, values, alias, weight):
    alias = alias and (
        listed(alias["DNSName"]),
        alias["HostedZoneId"],
        str(alias.get("EvaluateTargetHealth")).lower(),
    )
    return alias or (str(ttl), sorted(values or [])), str(weight)


@rule(Route53)
def list_resource_record_sets(self, moto):
    zone, get = self.backend.get_hosted_zone(self._get_param("HostedZoneId")), self._get_param
    name = get("StartRecordName")
    if get("StartRecordType") and not name:
        return moto()
    start = order(name) if name else "", get("StartRecordType", ""), get("StartRecordIdentifier", "")
    size = page_size(get("MaxItems"), 300)
    rest = sorted((it for it in zone.rrsets if place(it) >= start), key=place)
    shown = [copy.copy(it) for it in rest[: size + 1]]
    for record in shown:
        record.name = listed(record.name)
        if alias := record.alias_target:
            record.alias_target = {**alias, "DNSName": listed(alias["DNSName"])}
    result = {"ResourceRecordSets": shown[:size], "IsTruncated": len(rest) > size, "MaxItems": size}
    for record in shown[size:]:
        result["NextRecordName"], result["NextRecordType"] = record.name, record.type
        result["NextRecordIdentifier"] = record.set_identifier
    return ActionResult(result)


def values_of(sent):
    return [it["Value"] for it in sent.get("ResourceRecords") or []]


@rule(Route53)
def change_resource_record_sets(self, moto):
    zone = self.backend.get_hosted_zone(self._get_param("HostedZoneId"))
    changes = self._get_param("ChangeBatch.Changes")
    if not changes:
        refuse("InvalidInput", "A batch needs at least one change.")
    values = [it for change in changes for it in values_of(change["ResourceRecordSet"]) or [""]]
    if len(values) > MOST_CHANGES or sum(map(len, values)) > MOST_CHARACTERS:
        refuse("InvalidChangeBatch", "The batch is over the limit on records or characters.")
    left = {place(it): it for it in zone.rrsets}
    for sent in (it["ResourceRecordSet"] for it in changes if it["Action"] == "DELETE"):
        tried = f"Tried to delete resource record set [name='{listed(sent['Name'])}', type='{sent['Type']}']"
        record = left.pop((order(sent["Name"]), sent["Type"], sent.get("SetIdentifier", "")), None)
        if record is None:
            refuse("InvalidChangeBatch", f"[{tried} but it was not found]")
        stored = content(record.ttl, record.records, record.alias_target, record.weight)
        if stored != content(sent.get("TTL"), values_of(sent), sent.get("AliasTarget"), sent.get("Weight")):
            refuse("InvalidChangeBatch", f"[{tried} but the values provided do not match the current values]")
        if is_apex(zone, record):
            refuse("InvalidChangeBatch", f"[A HostedZone must contain its own {record.type} record.]")
    before, zone.rrsets = zone.rrsets, list(left.values())
    changes[:] = [it for it in changes if it["Action"] != "DELETE"]
    try:
        return moto()
    except Exception:
        zone.rrsets = before
        raise


@rule(Route53)
def delete_hosted_zone(self, moto):
    zone = self.backend.get_hosted_zone(self._get_param("Id"))
    # moto overlooks a delegation.
    if not all(is_apex(zone, it) for it in zone.rrsets):
        refuse("HostedZoneNotEmpty", "The hosted zone contains non-required resource record sets.")
    return moto()


@rule(Route53)
def list_hosted_zones_by_name(self, moto):
    """The name is where the list starts. moto takes it for a filter."""
    name, size = self._get_param("DNSName"), page_size(self._get_param("MaxItems"), 100)
    start = order(name) if name else "", self._get_param("HostedZoneId", "")
    zones = {(order(it.name), key): it for key, it in self.backend.zones.items()}
    rest = sorted(it for it in zones if it >= start)
    result = {"HostedZones": [zones[it] for it in rest[:size]], "DNSName": name, "MaxItems": size}
    for key in rest[size : size + 1]:
        result["NextDNSName"], result["NextHostedZoneId"] = zones[key].name, key[1]
    return ActionResult({**result, "IsTruncated": len(rest) > size})


@rule(Route53)
def list_hosted_zones_by_vpc(self, moto):
    backends = [it for _, _, it in route53_backends.iter_backends()]
    zones = [it for backend in backends for it in backend.list_hosted_zones_by_vpc(self._get_param("VPCId"))]
    # Unlike the other lists, this one gives bare ids.
    for zone in zones:
        zone["HostedZoneId"] = zone["HostedZoneId"].removeprefix("/hostedzone/")
    return ActionResult({"HostedZoneSummaries": zones})


@rule(Route53)
def list_tags_for_resources(self, moto):
    names = self._get_param("ResourceIds", [])
    if len(names) > MOST_TAGGED:
        refuse("InvalidInput", f"ResourceIds must have no more than {MOST_TAGGED} members")
    for name in names if self._get_param("ResourceType") == "hostedzone" else []:
        self.backend.get_hosted_zone(name)
    return moto()
