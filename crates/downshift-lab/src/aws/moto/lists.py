"""Pages and EC2's tag filters. moto is asked for the whole list, which is then cut here.

The names of tokens and limits are botocore's: data/*/paginators-1.json.
"""

import base64
import re

from moto.core.exceptions import ServiceException
from moto.core.responses import ActionResult, BaseResponse
from moto.core.utils import get_pagination_model, get_service_model

from rules import page_size, refuse, rule

EVERYTHING = 1_000_000
MOST_FILTER_VALUES = 200
# The default and the largest page, from each service's API reference.
SIZES = {
    "ec2": (EVERYTHING, 1000),
    "elb": (400, 400),
    "elbv2": (400, 400),
    "iam": (100, 1000),
    "route53": (100, 100),
}
# Lists that botocore has no paginator for.
MORE_PAGERS = {
    "ListHostedZonesByVPC": {
        "input_token": "NextToken",
        "output_token": "NextToken",
        "limit_key": "MaxItems",
        "result_key": "HostedZoneSummaries",
    }
}
UNPAGED = {"DescribeAddresses": "Addresses", "DescribeKeyPairs": "KeyPairs"}
# moto's own tag filters stay where an item is not the tagged resource.
NOT_RESOURCES = {"DescribeInstances", "DescribeTags", "DescribeVpcEndpointConnections"}
ID_KEYS = ("VpcEndpointId", "LaunchTemplateId", "HostedZoneId", "resourceShareArn", "Arn", "Name")


def identity(item):
    if isinstance(item, dict):
        return next((item[key] for key in ID_KEYS if key in item), None) or repr(item)
    names = (getattr(item, name, None) for name in ("id", "arn", "name"))
    return next(filter(None, names), None) or str(item)


def cut(items, token, size):
    """A page and the next token, which names the last item so that deletions shift nothing."""
    try:
        last = base64.b16decode(token or "").decode()
    except ValueError:
        refuse("InvalidPaginationToken", f"The token '{token}' is not valid.")
    rest = sorted((it for it in items if identity(it) > last), key=identity)
    if len(rest) <= size:
        return rest, None
    return rest[:size], base64.b16encode(identity(rest[size - 1]).encode()).decode()


def matcher(patterns):
    """Any one of a filter's values must match. Only `*` and `?` are special."""
    wild = (re.escape(it).replace(r"\*", ".*").replace(r"\?", ".") for it in patterns)
    return re.compile("|".join(wild), re.DOTALL).fullmatch


def with_tags(items, filters, tags):
    for it in filters:
        matches, key = matcher(it.get("Values", [])), it["Name"].removeprefix("tag:")

        def passes(own):
            if it["Name"] == "tag-key":
                return any(map(matches, own))
            return key in own and matches(own[key])

        items = [item for item in items if passes(tags.get(identity(item), {}))]
    return items


def complaint(handler, limit, by_name):
    """EC2's objection to a list's parameters, if it has one."""
    params = handler.params
    filters = [*params.get("Filter", []), *params.get("Filters", [])]
    if sum(len(it.get("Values", [])) for it in filters) > MOST_FILTER_VALUES:
        return "FilterLimitExceeded", f"A call may have {MOST_FILTER_VALUES} filter values"
    if (asked := params.get(limit)) is None:
        return None
    if by_name:
        return "InvalidParameterCombination", "Ids cannot be used with the parameter maxResults"
    operation = get_service_model("ec2").operation_model(handler._get_action())
    bounds = operation.input_shape.members[limit].metadata
    if not bounds.get("min", asked) <= asked <= bounds.get("max", asked):
        return "InvalidParameterValue", f"Value ( {asked} ) for parameter maxResults is invalid"
    return None


@rule(BaseResponse)
def call_action(self, moto):
    if objection := getattr(self, "objection", None):
        return self.serialized(ActionResult(ServiceException(*objection)))
    return moto()


@rule(BaseResponse)
def parse_parameters(self, moto, request):
    moto()
    service, action = self.boto3_service_name, self._get_action()
    if service not in SIZES:
        return
    pager = MORE_PAGERS.get(action) or get_pagination_model(service).get(action, {})
    key = pager.get("result_key", UNPAGED.get(action))
    if not isinstance(key, str) or isinstance(pager.get("input_token"), list):
        return
    params, tag_filters, paging = self.params, [], None
    # An answer about named resources comes whole.
    by_name = any(params[it] for it in params if re.search("(?<!Owner)(?<!User)(Id|Arn|Name)s$", it))
    limit = pager.get("limit_key", "PageSize")
    if service == "ec2":
        self.objection = complaint(self, limit, by_name)
    if service == "ec2" and action not in NOT_RESOURCES:
        for name in {"Filter", "Filters"} & set(params):
            tag_filters = [it for it in params[name] if re.match("tag:|tag-key", it["Name"])]
            params[name] = [it for it in params[name] if it not in tag_filters]
    if pager and not by_name:
        usual, most = SIZES[service]
        asked = params.get(limit)
        size = page_size(asked, most if asked else usual)
        paging = pager, params.pop(pager["input_token"], None), size
        params[limit] = EVERYTHING
    self.listing = key, tag_filters, paging


@rule(BaseResponse)
def serialized(self, moto, answer):
    listing, result = self.__dict__.pop("listing", None), answer.result
    if not listing or not isinstance(result, dict) or listing[0] not in result:
        return moto()
    key, tag_filters, paging = listing
    items = list(result[key])
    if tag_filters:
        items = with_tags(items, tag_filters, self.ec2_backend.tags)
    if paging:
        pager, token, size = paging
        items, result[pager["output_token"]] = cut(items, token, size)
        result["IsTruncated"] = result[pager["output_token"]] is not None
        result["MaxItems"] = size
    return self.serialized(ActionResult({**result, key: items}))
