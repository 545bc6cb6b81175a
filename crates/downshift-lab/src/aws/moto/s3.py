"""A bucket belongs to one account and one region, and S3's lists have pages."""

from moto.core.responses import ActionResult
from moto.s3.models import FakeDeleteMarker, S3Backend, s3_backends
from moto.s3.responses import S3Response
from werkzeug.wrappers import Request, Response

import rules
from lists import cut
from rules import page_size, rule

whole_list = S3Backend.list_object_versions


def error(status, code, message, region):
    body = f"<Error><Code>{code}</Code><Message>{message}</Message></Error>"
    return Response(body, status, {"x-amz-bucket-region": region}, "application/xml")


def refusal(environ):
    """moto lets anyone reach any bucket from anywhere."""
    scope = environ.get("HTTP_AUTHORIZATION", "").split("/")
    name = environ["PATH_INFO"].split("/")[1]
    if not rules.settings or scope[3:4] != ["s3"] or name not in s3_backends.bucket_accounts:
        return None
    partition, owner = s3_backends.bucket_accounts[name]
    bucket, request = s3_backends[owner][partition].buckets.get(name), Request(environ)
    if bucket is None:
        return None
    expected = request.headers.get("x-amz-expected-bucket-owner", owner)
    if scope[2] != bucket.region_name and "location" not in request.args:
        message = "The bucket must be addressed using the endpoint of its region."
        return error(301, "PermanentRedirect", message, bucket.region_name)
    if {request.headers.get("x-moto-account-id"), expected} != {owner}:
        return error(403, "AccessDenied", "Access Denied", bucket.region_name)
    return None


@rule(S3Response)
def all_buckets(self, moto):
    asked = self.request.args
    found = self.backend.list_buckets(asked.get("prefix"), asked.get("bucket-region"), None)
    # Only a request with a parameter is paged, or told the regions.
    is_paged = bool({"prefix", "bucket-region", "max-buckets", "continuation-token"} & set(asked))
    buckets = [
        {
            "Name": it.name,
            "CreationDate": it.creation_date_ISO8601,
            "BucketRegion": it.region_name if is_paged else None,
        }
        for it in found
    ]
    size = page_size(asked.get("max-buckets"), 10_000) if is_paged else len(buckets)
    buckets, token = cut(buckets, asked.get("continuation-token"), size)
    self.data["Action"] = "ListBuckets"
    result = {"Buckets": buckets, "ContinuationToken": token, "Prefix": asked.get("prefix")}
    return self.serialized(ActionResult(result))


def shorten(self, moto, *_):
    self.querystring["max-keys"] = [page_size(self.querystring.get("max-keys", [None])[0], 1000)]
    return moto()


for shorten.__name__ in ("list_objects", "list_objects_v2", "list_object_versions"):
    rule(S3Response)(shorten)


@rule(S3Backend)
def list_object_versions(self, moto, bucket, *, key_marker, version_id_marker, max_keys, **rest):
    """moto loses its place once the version that the marker names has been deleted."""
    if rest.get("delimiter"):
        return moto()
    versions, _, markers, _, _ = whole_list(self, bucket, max_keys=None, **rest)
    found = sorted(versions + markers, key=lambda it: it.last_modified, reverse=True)
    found = sorted((it for it in found if it.name >= (key_marker or "")), key=lambda it: it.name)
    places = [(it.name, it.version_id or "null") for it in found]
    if (key_marker, version_id_marker) in places:
        start = places.index((key_marker, version_id_marker)) + 1
    else:
        start = 0 if version_id_marker else sum(it.name == key_marker for it in found)
    page, end = found[start : start + max_keys], start + max_keys
    last = places[end - 1] if end < len(found) else (None, None)
    deleted = [it for it in page if isinstance(it, FakeDeleteMarker)]
    return [it for it in page if it not in deleted], [], deleted, *last
