//! The registry's bucket, and OIDC documents.

use aws_sdk_s3::operation::delete_objects::DeleteObjectsOutput;
use aws_sdk_s3::operation::list_object_versions::ListObjectVersionsOutput;
use aws_sdk_s3::types::{Delete, ObjectIdentifier};
use downshift_core::aws::{Attributes, AwsId, AwsKind};
use downshift_core::cloud::Recheck;

use super::quota::Service;
use super::{Aim, Answer, Failures, Sdk, not_a_resource, present, text, time, token};
use crate::port::By;
use crate::{AwsError, ErrorKind};

const S3: Service = Service::Other("s3");

/// Every version and delete marker on a page.
fn contents(page: &ListObjectVersionsOutput) -> Vec<ObjectIdentifier> {
    let versions = page.versions().iter().map(|it| (&it.key, &it.version_id));
    let markers = page
        .delete_markers()
        .iter()
        .map(|it| (&it.key, &it.version_id));
    let name = |(key, version): (&Option<String>, &Option<String>)| {
        ObjectIdentifier::builder()
            .set_key(key.clone())
            .set_version_id(version.clone())
            .build()
            .ok()
    };
    versions.chain(markers).filter_map(name).collect()
}

fn shared_start<'a>(one: &'a str, other: &str) -> &'a str {
    let pairs = one.chars().zip(other.chars());
    let length = pairs
        .take_while(|(a, b)| a == b)
        .map(|(it, _)| it.len_utf8());
    one.get(..length.sum()).unwrap_or_default()
}

fn first_refusal(answer: &DeleteObjectsOutput) -> Option<AwsError> {
    let it = answer.errors().first()?;
    Some(AwsError::refusal(
        "DeleteObjects",
        &text(it.code()),
        it.message(),
    ))
}

impl Sdk {
    pub(super) async fn describe_in_s3(
        &self,
        region: &str,
        kind: AwsKind,
        by: By,
        values: &[String],
    ) -> Answer {
        let (session, clients) = (&self.session, self.session.clients(region));
        let value = values.first().ok_or_else(not_a_resource)?;
        let named = |name: &str| Attributes {
            name: name.to_owned(),
            ..Attributes::default()
        };
        match (kind, by) {
            (AwsKind::Document, By::Id) => {
                let (bucket, key) = value.split_once('/').ok_or_else(not_a_resource)?;
                // The answer to a HEAD has no body, so it cannot say why it is a 404.
                let request = || clients.s3.get_object().bucket(bucket).key(key).send();
                let it = session.read(S3.call(region, "GetObject"), request).await?;
                let (made, values) = (time(it.last_modified()), Vec::from_iter(it.e_tag));
                Ok(vec![present(
                    value,
                    Attributes {
                        made,
                        values,
                        ..named(key)
                    },
                )])
            }
            (AwsKind::Bucket, By::Id) => {
                // Bucket names are global, so another account may have this one by now.
                let account = &session.caller().await?;
                let request = || {
                    clients
                        .s3
                        .get_bucket_tagging()
                        .bucket(value)
                        .expected_bucket_owner(account)
                        .send()
                };
                let tags = match session
                    .read(S3.call(region, "GetBucketTagging"), request)
                    .await
                {
                    Err(error) if error.is("NoSuchTagSet") => Vec::new(),
                    answer => answer?
                        .tag_set
                        .into_iter()
                        .map(|it| (it.key, it.value))
                        .collect(),
                };
                Ok(vec![present(
                    value,
                    Attributes {
                        tags,
                        ..named(value)
                    },
                )])
            }
            // A name is sought in every region, and one list serves all the names that it covers.
            (AwsKind::Bucket, By::Name | By::Nothing) => {
                let prefix = values
                    .iter()
                    .fold(&**value, |all, it| shared_start(all, it));
                let request = || {
                    clients
                        .s3
                        .list_buckets()
                        .prefix(prefix)
                        .set_bucket_region((by == By::Nothing).then(|| region.to_owned()))
                        .max_buckets(1000)
                };
                let request = |next| request().set_continuation_token(next).send();
                session
                    .pages(S3.call(region, "ListBuckets"), request, |page| {
                        let buckets = page.buckets().iter().map(|it| {
                            let (name, values) =
                                (text(it.name()), Vec::from_iter(it.bucket_region.clone()));
                            present(
                                &name,
                                Attributes {
                                    values,
                                    ..named(&name)
                                },
                            )
                        });
                        (buckets.collect(), token(page.continuation_token()))
                    })
                    .await
            }
            _ => Err(not_a_resource()),
        }
    }

    pub(super) async fn delete_in_s3(
        &self,
        region: &str,
        id: &AwsId,
        etag: Option<&str>,
        recheck: Recheck<'_>,
    ) -> Answer<()> {
        let (session, clients, name) = (&self.session, self.session.clients(region), id.name());
        if let Some((bucket, key)) = name.split_once('/') {
            let request = clients.s3.delete_object().bucket(bucket).key(key);
            let request = || request.set_if_match(etag.map(str::to_owned)).send();
            return session
                .write(S3.call(region, "DeleteObject"), recheck, request)
                .await
                .map(drop);
        }
        let account = id.account().unwrap_or_default();
        // A page at a time, so that memory does not grow with the registry.
        let mut last_page = Vec::new();
        loop {
            let request = || {
                clients
                    .s3
                    .list_object_versions()
                    .bucket(name)
                    .expected_bucket_owner(account)
                    .send()
            };
            let page = session
                .read(S3.call(region, "ListObjectVersions"), request)
                .await?;
            let objects = contents(&page);
            if objects.is_empty() {
                break;
            } else if objects == last_page {
                let why = "DeleteObjects succeeded, and the objects are still listed";
                return Err(AwsError::new(ErrorKind::InUse, why.to_owned()));
            }
            last_page.clone_from(&objects);
            let all = Delete::builder()
                .set_objects(Some(objects))
                .quiet(true)
                .build();
            let request = clients
                .s3
                .delete_objects()
                .bucket(name)
                .expected_bucket_owner(account);
            let request = || request.set_delete(all.ok()).send();
            let (call, count) = (S3.call(region, "DeleteObjects"), last_page.len());
            let aims = vec![Aim::current(name, &format!("{count} object versions"))];
            // The request succeeds even if every object is refused.
            let wholly_refused = |answer: &DeleteObjectsOutput| {
                let refusal = first_refusal(answer).filter(|_| answer.errors().len() >= count);
                Failures::from_iter(refusal.map(|it| (name.to_owned(), it)))
            };
            let _turn = session.turn(call, recheck).await?;
            let (answer, _) = session
                .send_logged(call, aims, request, wholly_refused)
                .await?;
            if let Some(refusal) = first_refusal(&answer) {
                return Err(refusal);
            } else if page.is_truncated() != Some(true) {
                break;
            }
        }
        let request = || {
            clients
                .s3
                .delete_bucket()
                .bucket(name)
                .expected_bucket_owner(account)
                .send()
        };
        session
            .write(S3.call(region, "DeleteBucket"), recheck, request)
            .await
            .map(drop)
    }
}
