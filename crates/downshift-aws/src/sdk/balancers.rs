//! Both of Elastic Load Balancing's APIs. Neither filters a list, or gives tags with it.

use std::collections::HashMap;

use aws_sdk_ec2::primitives::DateTime;
use downshift_core::aws::{Attributes, AwsId, AwsKind};
use downshift_core::cloud::Recheck;

use super::quota::Service::{Balancing, ClassicBalancing};
use super::{Answer, Question, Sdk, if_found, present, text, time, token};
use crate::port::{By, Found};

const PAGE_SIZE: i32 = 400;
const TAGGED_AT_ONCE: usize = 20;

/// With its handle in the API: its ARN, or a classic one's name.
type Listed = (String, Found);
type Tags = HashMap<String, Vec<(String, String)>>;

fn id_in(handle: &str) -> String {
    let id = handle.split_once('/').map_or(handle, |(_, id)| id);
    id.to_owned()
}

fn listed(
    handle: Option<&str>,
    name: Option<&str>,
    vpc: Option<&str>,
    made: Option<&DateTime>,
) -> Listed {
    let handle = text(handle);
    let id = id_in(&handle);
    let (name, vpc, made) = (text(name), vpc.map(str::to_owned), time(made));
    (
        handle,
        present(
            id,
            Attributes {
                name,
                vpc,
                made,
                ..Attributes::default()
            },
        ),
    )
}

impl Sdk {
    pub(super) async fn describe_balancers(
        &self,
        region: &str,
        kind: AwsKind,
        questions: &[Question],
    ) -> Answer {
        let name = match questions {
            [(By::Id, id)] => id.split('/').nth(usize::from(kind == AwsKind::Balancer)),
            _ => None,
        };
        let mut all = Box::pin(self.list_balancers(region, kind, name)).await?;
        all.retain(|(_, it)| {
            let mut questions = questions.iter();
            questions.any(|(by, value)| *by == By::Tag || by.selects(value, it))
        });
        let mut tags = Tags::new();
        for chunk in all.chunks(TAGGED_AT_ONCE) {
            if let Some(read) = if_found(self.balancer_tags(region, kind, chunk).await)? {
                tags.extend(read);
                continue;
            }
            // One has gone since the list, and that fails the request.
            for one in chunk.chunks(1).filter(|_| chunk.len() > 1) {
                tags.extend(
                    if_found(self.balancer_tags(region, kind, one).await)?.unwrap_or_default(),
                );
            }
        }
        let tagged = |(handle, mut found): Listed| {
            found.attributes.tags = tags.remove(&handle)?;
            Some(found)
        };
        Ok(all.into_iter().filter_map(tagged).collect())
    }

    async fn list_balancers(
        &self,
        region: &str,
        kind: AwsKind,
        name: Option<&str>,
    ) -> Answer<Vec<Listed>> {
        let (session, clients) = (&self.session, self.session.clients(region));
        let names = || name.map(|it| vec![it.to_owned()]);
        let size = name.is_none().then_some(PAGE_SIZE);
        match kind {
            AwsKind::ClassicBalancer => {
                let request = || {
                    clients
                        .classic
                        .describe_load_balancers()
                        .set_load_balancer_names(names())
                };
                let request = |next| request().set_page_size(size).set_marker(next).send();
                session
                    .pages(
                        ClassicBalancing.call(region, "DescribeLoadBalancers"),
                        request,
                        |page| {
                            let all = page.load_balancer_descriptions().iter();
                            let all = all.map(|it| {
                                listed(
                                    it.load_balancer_name(),
                                    it.load_balancer_name(),
                                    it.vpc_id(),
                                    it.created_time(),
                                )
                            });
                            (all.collect(), token(page.next_marker()))
                        },
                    )
                    .await
            }
            AwsKind::Balancer => {
                let request = || {
                    clients
                        .balancing
                        .describe_load_balancers()
                        .set_names(names())
                };
                let request = |next| request().set_page_size(size).set_marker(next).send();
                session
                    .pages(
                        Balancing.call(region, "DescribeLoadBalancers"),
                        request,
                        |page| {
                            let all = page.load_balancers().iter();
                            let all = all.map(|it| {
                                listed(
                                    it.load_balancer_arn(),
                                    it.load_balancer_name(),
                                    it.vpc_id(),
                                    it.created_time(),
                                )
                            });
                            (all.collect(), token(page.next_marker()))
                        },
                    )
                    .await
            }
            _ => {
                let request = || {
                    clients
                        .balancing
                        .describe_target_groups()
                        .set_names(names())
                };
                let request = |next| request().set_page_size(size).set_marker(next).send();
                session
                    .pages(
                        Balancing.call(region, "DescribeTargetGroups"),
                        request,
                        |page| {
                            let all = page.target_groups().iter();
                            let all = all.map(|it| {
                                let (arn, name) = (it.target_group_arn(), it.target_group_name());
                                let (handle, mut found) = listed(arn, name, it.vpc_id(), None);
                                let users = it.load_balancer_arns().iter();
                                (found.attributes.links)
                                    .extend(users.map(|it| (AwsKind::Balancer, id_in(it))));
                                (handle, found)
                            });
                            (all.collect(), token(page.next_marker()))
                        },
                    )
                    .await
            }
        }
    }

    /// Has an entry for each of `listed`.
    async fn balancer_tags(&self, region: &str, kind: AwsKind, listed: &[Listed]) -> Answer<Tags> {
        let (session, clients) = (&self.session, self.session.clients(region));
        let handles = || listed.iter().map(|(handle, _)| handle.clone());
        let mut tags = Tags::from_iter(handles().map(|it| (it, Vec::new())));
        if kind == AwsKind::ClassicBalancer {
            let request = || {
                clients
                    .classic
                    .describe_tags()
                    .set_load_balancer_names(Some(handles().collect()))
                    .send()
            };
            for it in session
                .read(ClassicBalancing.call(region, "DescribeTags"), request)
                .await?
                .tag_descriptions()
            {
                let pairs = it
                    .tags()
                    .iter()
                    .map(|tag| (tag.key().to_owned(), text(tag.value())));
                tags.insert(text(it.load_balancer_name()), pairs.collect());
            }
        } else {
            let request = || {
                clients
                    .balancing
                    .describe_tags()
                    .set_resource_arns(Some(handles().collect()))
                    .send()
            };
            for it in session
                .read(Balancing.call(region, "DescribeTags"), request)
                .await?
                .tag_descriptions()
            {
                let pairs = it
                    .tags()
                    .iter()
                    .map(|tag| (text(tag.key()), text(tag.value())));
                tags.insert(text(it.resource_arn()), pairs.collect());
            }
        }
        Ok(tags)
    }

    pub(super) async fn delete_balancer(
        &self,
        region: &str,
        id: &AwsId,
        recheck: Recheck<'_>,
    ) -> Answer<()> {
        let (session, clients) = (&self.session, self.session.clients(region));
        match id.kind() {
            AwsKind::ClassicBalancer => {
                let request = || {
                    clients
                        .classic
                        .delete_load_balancer()
                        .load_balancer_name(id.name())
                        .send()
                };
                session
                    .write(
                        ClassicBalancing.call(region, "DeleteLoadBalancer"),
                        recheck,
                        request,
                    )
                    .await
                    .map(drop)
            }
            AwsKind::Balancer => {
                let request = || {
                    clients
                        .balancing
                        .delete_load_balancer()
                        .load_balancer_arn(id.to_string())
                        .send()
                };
                session
                    .write(
                        Balancing.call(region, "DeleteLoadBalancer"),
                        recheck,
                        request,
                    )
                    .await
                    .map(drop)
            }
            _ => {
                let request = || {
                    clients
                        .balancing
                        .delete_target_group()
                        .target_group_arn(id.to_string())
                        .send()
                };
                session
                    .write(
                        Balancing.call(region, "DeleteTargetGroup"),
                        recheck,
                        request,
                    )
                    .await
                    .map(drop)
            }
        }
    }
}
