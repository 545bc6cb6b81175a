//! Names the operations of the REST services, whose requests do not.
//!
//! Methods and paths are from `http` in boto/botocore's data/*/service-2.json. S3's permissions are
//! from its user guide's "Required permissions for Amazon S3 API operations".

use serde_json::Value;

use super::AwsCall;
use crate::aws::moto::element;

/// Any other operation is named by its method and path, so it counts as a write and no policy
/// that lists actions allows it.
fn unknown(method: &str, path: &str) -> String {
    format!("{method} {path}")
}

/// What follows each opening tag of this name, up to its closing one.
fn sections<'a>(xml: &'a str, name: &str) -> Vec<&'a str> {
    let (open, close) = (format!("<{name}>"), format!("</{name}>"));
    let rests = xml.split(&open).skip(1);
    rests
        .filter_map(|it| Some(it.split_once(&close)?.0))
        .collect()
}

pub(super) fn route53(call: &mut AwsCall, method: &str, path: &str, body: &str) {
    let segments: Vec<_> = path
        .split('/')
        .filter(|it| !it.is_empty())
        .skip(1)
        .collect();
    let (action, zone) = match (method, &segments[..]) {
        ("GET", ["hostedzone"]) => ("ListHostedZones", None),
        ("POST", ["hostedzone"]) => ("CreateHostedZone", None),
        ("GET", ["hostedzonesbyname"]) => ("ListHostedZonesByName", None),
        ("GET", ["hostedzonesbyvpc"]) => ("ListHostedZonesByVPC", None),
        ("GET", ["hostedzonecount"]) => ("GetHostedZoneCount", None),
        ("GET", ["change", _]) => ("GetChange", None),
        ("GET", ["hostedzone", id]) => ("GetHostedZone", Some(id)),
        ("DELETE", ["hostedzone", id]) => ("DeleteHostedZone", Some(id)),
        ("GET", ["hostedzone", id, "rrset"]) => ("ListResourceRecordSets", Some(id)),
        ("POST", ["hostedzone", id, "rrset"]) => ("ChangeResourceRecordSets", Some(id)),
        ("POST", ["hostedzone", id, "associatevpc"]) => ("AssociateVPCWithHostedZone", Some(id)),
        ("POST", ["hostedzone", id, "disassociatevpc"]) => {
            ("DisassociateVPCFromHostedZone", Some(id))
        }
        ("POST", ["tags", _]) => ("ListTagsForResources", None),
        ("GET", ["tags", _, id]) => ("ListTagsForResource", Some(id)),
        ("POST", ["tags", _, id]) => ("ChangeTagsForResource", Some(id)),
        _ => (&*unknown(method, path), None),
    };
    call.action = action.to_owned();
    let zones = zone
        .copied()
        .into_iter()
        .chain(sections(body, "ResourceId"));
    call.ids = zones.map(str::to_owned).collect();
    for record in sections(body, "ResourceRecordSet") {
        let [name, kind] = ["Name", "Type"].map(|it| element(record, it).unwrap_or_default());
        let name = name.trim_end_matches('.').replace(r"\052", "*");
        call.parts.push(format!("{name}. {kind}"));
    }
}

pub(super) fn s3(
    call: &mut AwsCall,
    method: &str,
    path: &str,
    query: &[(String, String)],
    body: &str,
) {
    let named = path.trim_start_matches('/');
    let (bucket, key) = named.split_once('/').unwrap_or((named, ""));
    let has = |wanted: &str| query.iter().any(|(name, _)| name == wanted);
    // A parameter with no value picks a part of the bucket, such as `?tagging`.
    let part = query.iter().find(|(name, value)| {
        value.is_empty() && !["prefix", "delimiter"].contains(&&**name) && !name.ends_with("marker")
    });
    let part = part.map_or("", |(name, _)| name);
    let (action, permission) = match (method, key, part) {
        ("GET", ..) if bucket.is_empty() => ("ListBuckets", "ListAllMyBuckets"),
        ("HEAD", "", "") => ("HeadBucket", "ListBucket"),
        ("GET", "", "") if has("list-type") => ("ListObjectsV2", "ListBucket"),
        ("GET", "", "") => ("ListObjects", "ListBucket"),
        ("GET", "", "versions") => ("ListObjectVersions", "ListBucketVersions"),
        ("GET", "", "uploads") => ("ListMultipartUploads", "ListBucketMultipartUploads"),
        ("GET", "", "location") => ("GetBucketLocation", ""),
        ("GET", "", "tagging") => ("GetBucketTagging", ""),
        ("PUT", "", "tagging") => ("PutBucketTagging", ""),
        ("GET", "", "versioning") => ("GetBucketVersioning", ""),
        ("PUT", "", "versioning") => ("PutBucketVersioning", ""),
        ("PUT", "", "") => ("CreateBucket", ""),
        ("DELETE", "", "") => ("DeleteBucket", ""),
        ("POST", "", "delete") => ("DeleteObjects", ""),
        ("HEAD", _, "") if has("versionId") => ("HeadObject", "GetObjectVersion"),
        ("HEAD", _, "") => ("HeadObject", "GetObject"),
        ("GET", _, "") if has("versionId") => ("GetObject", "GetObjectVersion"),
        ("GET", _, "") => ("GetObject", ""),
        ("PUT", _, "") => ("PutObject", ""),
        ("DELETE", _, "") if has("uploadId") => ("AbortMultipartUpload", ""),
        ("DELETE", _, "") if has("versionId") => ("DeleteObject", "DeleteObjectVersion"),
        ("DELETE", _, "") => ("DeleteObject", ""),
        _ => (&*unknown(method, &format!("{path}?{part}")), ""),
    };
    call.action = action.to_owned();
    let given = |text: &str| (!text.is_empty()).then(|| text.to_owned());
    call.ids.extend(given(bucket));
    call.parts.extend(given(key));
    call.permissions
        .extend(given(permission).map(|it| format!("s3:{it}")));
    if action == "DeleteObjects" {
        for object in sections(body, "Object") {
            call.parts.extend(element(object, "Key").map(str::to_owned));
            let version = element(object, "VersionId").map_or("", |_| "Version");
            call.permissions.push(format!("s3:DeleteObject{version}"));
        }
        call.permissions.sort();
        call.permissions.dedup();
    }
}

pub(super) fn ram(call: &mut AwsCall, path: &str, query: &[(String, String)], body: &str) {
    const ACTIONS: [&str; 8] = [
        "CreateResourceShare",
        "DeleteResourceShare",
        "DisassociateResourceShare",
        "GetResourceShareAssociations",
        "GetResourceShares",
        "ListPrincipals",
        "ListResources",
        "UpdateResourceShare",
    ];
    let action = (ACTIONS.iter()).find(|it| it.eq_ignore_ascii_case(path.trim_matches('/')));
    call.action = action.map_or_else(|| unknown("POST", path), |it| it.to_string());
    let body: Value = serde_json::from_str(body).unwrap_or_default();
    let listed = body["resourceShareArns"].as_array().into_iter().flatten();
    let in_body = listed
        .chain([&body["resourceShareArn"]])
        .filter_map(Value::as_str);
    let in_query = query.iter().filter(|(name, _)| name == "resourceShareArn");
    call.ids = (in_body.chain(in_query.map(|(_, arn)| &**arn)))
        .map(str::to_owned)
        .collect();
}
