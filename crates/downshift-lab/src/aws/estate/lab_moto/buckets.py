"""S3."""

from datetime import timezone

from moto.s3.models import s3_backends

from .registry import Resource, maker, unpair


def s3_of(step):
    return s3_backends[step.account]["aws"]


def forget(bucket, key):
    """moto's own `pop` fails on a delete marker."""
    for version in dict.pop(bucket.keys, key):
        if hasattr(version, "dispose"):
            version.dispose()


@maker
def bucket(step):
    """One that exists is adopted, since all scenes share the management cluster's."""
    s3 = s3_of(step)
    made = s3.buckets.get(step.name) or s3.create_bucket(step.name, step.region)
    if step.versioned:
        s3.put_bucket_versioning(step.name, "Enabled")

    def remove():
        for key in list(made.keys):
            forget(made, key)
        s3.delete_bucket(step.name)

    return Resource(
        step.name,
        lambda: step.name in s3.buckets,
        remove,
        tags=lambda: unpair(s3.tagger.list_tags_for_resource(made.arn).get("Tags", [])),
        set_tags=lambda tags: s3.put_bucket_tagging(step.name, tags),
        set_time=lambda time: setattr(made, "creation_date", time.replace(tzinfo=timezone.utc)),
    )


@maker
def object(step):
    """Each of `versions` is a body, or null for a delete marker."""
    s3 = s3_of(step)
    bucket = s3.buckets[step.parent]
    for body in step.versions:
        if body is None:
            s3.delete_object(step.parent, step.key)
        else:
            s3.put_object(step.parent, step.key, body.encode(), disable_notification=True)
    versions = lambda: bucket.keys.getlist(step.key, [])

    def set_time(time):
        for it in versions():
            it.last_modified = time

    return Resource(
        f"{step.parent}/{step.key}",
        lambda: step.parent in s3.buckets and bool(versions()),
        lambda: forget(bucket, step.key),
        content=lambda: [[it.version_id, getattr(it, "etag", None)] for it in versions()],
        set_time=set_time,
    )
