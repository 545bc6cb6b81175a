"""Resource shares have tags, and `GetResourceShares` filters and pages."""

import json

from moto.ram.models import ResourceShare
from moto.ram.responses import ResourceAccessManagerResponse

from lists import cut
from rules import page_size, rule


def keep_tags(self, *args, create=ResourceShare.__init__, **request):
    create(self, *args, **request)
    self.lab_tags = request.get("tags", [])


ResourceShare.__init__ = keep_tags


def is_wanted(share, asked):
    tags = {it["key"]: it.get("value", "") for it in share.lab_tags}
    return (
        asked.get("name", share.name) == share.name
        and asked.get("resourceShareStatus", share.status) == share.status
        and share.arn in (asked.get("resourceShareArns") or [share.arn])
        and all(
            it["tagKey"] in tags and (not it.get("tagValues") or tags[it["tagKey"]] in it["tagValues"])
            for it in asked.get("tagFilters", [])
        )
    )


@rule(ResourceAccessManagerResponse)
def get_resource_shares(self, moto):
    asked = self.request_params
    if asked.get("resourceOwner") != "SELF":
        return moto()
    shares = [it for it in self.ram_backend.resource_shares if is_wanted(it, asked)]
    shares, token = cut(shares, asked.get("nextToken"), page_size(asked.get("maxResults"), 500))
    shares = [{**it.describe(), "tags": it.lab_tags} for it in shares]
    return json.dumps({"resourceShares": shares, **({"nextToken": token} if token else {})})
