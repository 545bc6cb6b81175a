//! The resource share through which a VPC's owner lends its subnets.

use aws_sdk_ram::types::{ResourceOwner, ResourceShare};
use downshift_core::aws::{Attributes, AwsId};
use downshift_core::cloud::Recheck;

use super::quota::Service;
use super::{Answer, Sdk, life, text, time, token};
use crate::port::Found;

const RAM: Service = Service::Other("ram");

fn share(it: &ResourceShare) -> Option<Found> {
    Some(Found {
        id: it.resource_share_arn()?.split_once('/')?.1.to_owned(),
        life: life(it.status().map(|it| it.as_str())),
        attributes: Attributes {
            tags: it
                .tags()
                .iter()
                .map(|tag| (text(tag.key()), text(tag.value())))
                .collect(),
            name: text(it.name()),
            made: time(it.creation_time()),
            ..Attributes::default()
        },
    })
}

impl Sdk {
    pub(super) async fn describe_shares(&self, region: &str) -> Answer {
        let clients = self.session.clients(region);
        let own = || {
            clients
                .ram
                .get_resource_shares()
                .resource_owner(ResourceOwner::SelfValue)
        };
        let request = |next| own().set_next_token(next).send();
        self.session
            .pages(RAM.call(region, "GetResourceShares"), request, |page| {
                (
                    page.resource_shares().iter().filter_map(share).collect(),
                    token(page.next_token()),
                )
            })
            .await
    }

    pub(super) async fn delete_share(
        &self,
        region: &str,
        id: &AwsId,
        recheck: Recheck<'_>,
    ) -> Answer<()> {
        let clients = self.session.clients(region);
        let request = || {
            clients
                .ram
                .delete_resource_share()
                .resource_share_arn(id.to_string())
                .send()
        };
        self.session
            .write(RAM.call(region, "DeleteResourceShare"), recheck, request)
            .await
            .map(drop)
    }
}
