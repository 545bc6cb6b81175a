//! The four kinds of resource, read and deleted alike.

use async_trait::async_trait;
use aws_sdk_ec2::primitives::DateTime;
use aws_sdk_ec2::types::{
    Filter, Instance, InstanceStateName, SecurityGroup, ServiceConfiguration, Tag,
    UnsuccessfulItem, VpcEndpoint,
};
use downshift_core::aws::{Attributes, AwsId, AwsKind};
use downshift_core::cloud::{Ownership, Recheck};
use jiff::Timestamp;

use crate::port::{Ec2, Found, Life, Query};
use crate::session::Session;
use crate::{AwsError, ErrorKind};

/// The most that EC2 gives. Without a size it does not page, and may time out.
const PAGE_SIZE: i32 = 1000;

fn text(text: Option<&str>) -> String {
    text.unwrap_or_default().to_owned()
}

fn found(id: Option<&str>, life: Life, tags: &[Tag], vpc: Option<&str>) -> Found {
    let pair = |tag: &Tag| (text(tag.key()), text(tag.value()));
    Found {
        id: text(id),
        life,
        attributes: Attributes {
            tags: tags.iter().map(pair).collect(),
            vpc: vpc.map(str::to_owned),
            ..Attributes::default()
        },
    }
}

fn time(at: Option<&DateTime>) -> Option<Timestamp> {
    Timestamp::from_second(at?.secs()).ok()
}

fn instance(it: &Instance) -> Found {
    let life = match it.state().and_then(|state| state.name()) {
        Some(InstanceStateName::Terminated) => Life::Ended,
        Some(InstanceStateName::ShuttingDown) => Life::Going,
        _ => Life::Present,
    };
    let mut found = found(it.instance_id(), life, it.tags(), it.vpc_id());
    let attributes = &mut found.attributes;
    attributes.launched = time(it.launch_time());
    // A restart resets the launch time, but the first interface stays attached for life.
    let interfaces = it.network_interfaces().iter();
    let attached = interfaces.filter_map(|nic| time(nic.attachment()?.attach_time()));
    attributes.made = attached.chain(attributes.launched).min();
    let volumes = (it.block_device_mappings().iter())
        .filter(|device| device.device_name() != it.root_device_name())
        .filter_map(|device| device.ebs());
    attributes.doomed_volumes = volumes
        .filter(|volume| volume.delete_on_termination() != Some(false))
        .map(|volume| (text(volume.volume_id()), time(volume.attach_time())))
        .collect();
    found
}

fn endpoint(it: &VpcEndpoint) -> Found {
    let life = life(it.state().map(|state| state.as_str()));
    let mut found = found(it.vpc_endpoint_id(), life, it.tags(), it.vpc_id());
    found.attributes.made = time(it.creation_timestamp());
    found
}

fn group(it: &SecurityGroup) -> Found {
    let mut found = found(it.group_id(), Life::Present, it.tags(), it.vpc_id());
    found.attributes.group_name = text(it.group_name());
    found
}

fn service(it: &ServiceConfiguration) -> Found {
    let life = life(it.service_state().map(|state| state.as_str()));
    found(it.service_id(), life, it.tags(), None)
}

/// The action that deletes a resource of this kind.
fn deletion(kind: AwsKind) -> Option<&'static str> {
    match kind {
        AwsKind::Instance => Some("TerminateInstances"),
        AwsKind::SecurityGroup => Some("DeleteSecurityGroup"),
        AwsKind::VpcEndpoint => Some("DeleteVpcEndpoints"),
        AwsKind::EndpointService => Some("DeleteVpcEndpointServiceConfigurations"),
        _ => None,
    }
}

/// AWS's model spells these states with a capital, and its answers do not always.
fn life(state: Option<&str>) -> Life {
    match state.map(str::to_lowercase).as_deref() {
        Some("deleted") => Life::Ended,
        Some("deleting") => Life::Going,
        _ => Life::Present,
    }
}

/// A batch delete answers 200 and lists its failures.
fn first_failure(action: &str, failures: &[UnsuccessfulItem]) -> Result<(), AwsError> {
    let Some(error) = failures.iter().find_map(UnsuccessfulItem::error) else {
        return Ok(());
    };
    let code = error.code().unwrap_or_default();
    Err(AwsError::refusal(action, code, error.message()))
}

#[async_trait]
impl Ec2 for Session {
    async fn account(&self) -> Result<String, AwsError> {
        self.caller().await
    }

    async fn describe(&self, kind: AwsKind, query: Query<'_>) -> Result<Vec<Found>, AwsError> {
        match (Box::pin(self.pages(kind, query)).await, query) {
            (Err(error), Query::Id(_)) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            (answer, _) => answer,
        }
    }

    async fn delete(&self, proof: &Ownership, recheck: Recheck<'_>) -> Result<bool, AwsError> {
        let id = proof.resource().id.aws().ok_or_else(not_a_resource)?;
        let action = deletion(id.kind()).ok_or_else(not_a_resource)?;
        let _turn = self.turn_to(action).await;
        if !recheck().await {
            return Ok(false);
        }
        Box::pin(self.send_deletion(action, id)).await?;
        Ok(true)
    }
}

impl Session {
    async fn pages(&self, kind: AwsKind, query: Query<'_>) -> Result<Vec<Found>, AwsError> {
        let ec2 = &self.ec2;
        let (ids, filters, page_size) = match query {
            // EC2 refuses a page size together with ids.
            Query::Id(id) => (Some(vec![id.to_owned()]), None, None),
            Query::OwnedBy(tag) => {
                let owned = Filter::builder().name(format!("tag:{tag}")).values("owned");
                (None, Some(vec![owned.build()]), Some(PAGE_SIZE))
            }
        };
        Ok(match kind {
            AwsKind::Instance => {
                let request = ec2
                    .describe_instances()
                    .set_instance_ids(ids)
                    .set_filters(filters)
                    .set_max_results(page_size);
                let reservations = request.into_paginator().items().send().try_collect();
                let reservations = self.call("DescribeInstances", reservations).await?;
                let instances = reservations.iter().flat_map(|it| it.instances());
                instances.map(instance).collect()
            }
            AwsKind::VpcEndpoint => {
                let request = ec2
                    .describe_vpc_endpoints()
                    .set_vpc_endpoint_ids(ids)
                    .set_filters(filters)
                    .set_max_results(page_size);
                let endpoints = request.into_paginator().items().send().try_collect();
                let endpoints = self.call("DescribeVpcEndpoints", endpoints).await?;
                endpoints.iter().map(endpoint).collect()
            }
            AwsKind::SecurityGroup => {
                let request = ec2
                    .describe_security_groups()
                    .set_group_ids(ids)
                    .set_filters(filters)
                    .set_max_results(page_size);
                let groups = request.into_paginator().items().send().try_collect();
                let groups = self.call("DescribeSecurityGroups", groups).await?;
                groups.iter().map(group).collect()
            }
            AwsKind::EndpointService => {
                let request = ec2
                    .describe_vpc_endpoint_service_configurations()
                    .set_service_ids(ids)
                    .set_filters(filters)
                    .set_max_results(page_size);
                let services = request.into_paginator().items().send().try_collect();
                let services = self.call("DescribeVpcEndpointServiceConfigurations", services);
                services.await?.iter().map(service).collect()
            }
            _ => return Err(not_a_resource()),
        })
    }

    /// One attempt, sent at once.
    async fn send_deletion(&self, action: &'static str, id: &AwsId) -> Result<(), AwsError> {
        let (ec2, name) = (&self.ec2_once, id.name());
        match id.kind() {
            AwsKind::Instance => {
                let request = ec2.terminate_instances().instance_ids(name);
                self.send(action, request.send()).await.map(drop)
            }
            AwsKind::SecurityGroup => {
                let request = ec2.delete_security_group().group_id(name);
                self.send(action, request.send()).await.map(drop)
            }
            AwsKind::VpcEndpoint => {
                let request = ec2.delete_vpc_endpoints().vpc_endpoint_ids(name);
                let answer = self.send(action, request.send()).await?;
                first_failure(action, answer.unsuccessful())
            }
            AwsKind::EndpointService => {
                let request = ec2
                    .delete_vpc_endpoint_service_configurations()
                    .service_ids(name);
                let answer = self.send(action, request.send()).await?;
                first_failure(action, answer.unsuccessful())
            }
            _ => Err(not_a_resource()),
        }
    }
}

fn not_a_resource() -> AwsError {
    AwsError::new(
        ErrorKind::Other,
        "it is a search, not a resource".to_owned(),
    )
}
