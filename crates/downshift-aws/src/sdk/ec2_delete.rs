//! Deletions in EC2.

use aws_sdk_ec2::types::{IpPermission, UnsuccessfulItem};
use downshift_core::aws::{AwsId, AwsKind};
use downshift_core::cloud::Recheck;
use futures::FutureExt;

use super::quota::Service::Ec2;
use super::{Answer, Failures, Sdk, if_found, not_a_resource, text};
use crate::port::{Api, By};
use crate::{AwsError, ErrorKind};

/// A batch delete answers 200 and lists its failures.
fn failures(action: &str, items: &[UnsuccessfulItem]) -> Failures {
    let failure = |item: &UnsuccessfulItem| {
        let error = item.error()?;
        let refusal = AwsError::refusal(action, error.code().unwrap_or_default(), error.message());
        Some((text(item.resource_id()), refusal))
    };
    items.iter().filter_map(failure).collect()
}

/// The parts of `rules` that name `group`, and nothing else of them.
fn naming(group: &str, rules: &[IpPermission]) -> Vec<IpPermission> {
    let part = |rule: &IpPermission| {
        let pair =
            (rule.user_id_group_pairs().iter()).find(|pair| pair.group_id() == Some(group))?;
        let part = IpPermission::builder().set_ip_protocol(rule.ip_protocol.clone());
        let part = part.set_from_port(rule.from_port).set_to_port(rule.to_port);
        Some(part.user_id_group_pairs(pair.clone()).build())
    };
    rules.iter().filter_map(part).collect()
}

impl Sdk {
    pub(super) async fn delete_in_ec2(
        &self,
        region: &str,
        id: &AwsId,
        recheck: Recheck<'_>,
    ) -> Answer<()> {
        let (session, clients, name) = (&self.session, self.session.clients(region), id.name());
        let ec2 = &clients.ec2;
        macro_rules! alone {
            ($action:literal, $request:expr) => {
                Box::pin(session.write(Ec2.call(region, $action), recheck, || $request.send()))
                    .await
                    .map(drop)
            };
        }
        macro_rules! together {
            ($action:literal, $request:ident, $ids:ident, |$answer:pat_param| $failed:expr) => {{
                let call = Ec2.call(region, $action);
                let send = |ids, aims| async move {
                    let request = || ec2.$request().$ids(Some(ids)).send();
                    let answer = session
                        .send_logged(call, aims, request, |$answer| failures($action, $failed));
                    Ok(answer.await?.1)
                };
                let item = (name, name.to_owned());
                Box::pin(self.delete_together(
                    (&self.deletions, region),
                    (call, || self.session.admit_batch(call)),
                    item,
                    recheck,
                    send,
                ))
                .await
            }};
        }

        use AwsKind::*;
        match id.kind() {
            InternetGateway => Box::pin(self.detach_gateway(region, name, recheck)).await?,
            RouteTable => Box::pin(self.disassociate_table(region, name, recheck)).await?,
            _ => {}
        }
        #[rustfmt::skip]
        let answer = match id.kind() {
            Instance => together!("TerminateInstances", terminate_instances, set_instance_ids, |_| &[]),
            VpcEndpoint => together!("DeleteVpcEndpoints", delete_vpc_endpoints, set_vpc_endpoint_ids, |it| it.unsuccessful()),
            EndpointService => together!("DeleteVpcEndpointServiceConfigurations", delete_vpc_endpoint_service_configurations, set_service_ids, |it| it.unsuccessful()),
            SecurityGroup => alone!("DeleteSecurityGroup", ec2.delete_security_group().group_id(name)),
            Vpc => Box::pin(self.delete_vpc(region, name, recheck)).await,
            Subnet => alone!("DeleteSubnet", ec2.delete_subnet().subnet_id(name)),
            RouteTable => alone!("DeleteRouteTable", ec2.delete_route_table().route_table_id(name)),
            InternetGateway => alone!("DeleteInternetGateway", ec2.delete_internet_gateway().internet_gateway_id(name)),
            NatGateway => alone!("DeleteNatGateway", ec2.delete_nat_gateway().nat_gateway_id(name)),
            Address => alone!("ReleaseAddress", ec2.release_address().allocation_id(name)),
            DhcpOptions => alone!("DeleteDhcpOptions", ec2.delete_dhcp_options().dhcp_options_id(name)),
            Interface => alone!("DeleteNetworkInterface", ec2.delete_network_interface().network_interface_id(name)),
            KeyPair => {
                let read = self.describe_in_ec2(region, KeyPair, By::Id, &[name.to_owned()]).boxed().await?;
                let found = read.into_iter().find(|it| it.id == name).ok_or_else(AwsError::changed)?;
                alone!("DeleteKeyPair", ec2.delete_key_pair().key_name(found.attributes.name))
            }
            LaunchTemplate => alone!("DeleteLaunchTemplate", ec2.delete_launch_template().launch_template_id(name)),
            Volume => alone!("DeleteVolume", ec2.delete_volume().volume_id(name)),
            Snapshot => alone!("DeleteSnapshot", ec2.delete_snapshot().snapshot_id(name)),
            _ => Err(not_a_resource()),
        };
        answer
    }

    async fn detach_gateway(
        &self,
        region: &str,
        gateway: &str,
        recheck: Recheck<'_>,
    ) -> Answer<()> {
        let clients = self.session.clients(region);
        let read = || {
            clients
                .ec2
                .describe_internet_gateways()
                .internet_gateway_ids(gateway)
                .send()
        };
        let answer = self
            .session
            .read(Ec2.call(region, "DescribeInternetGateways"), read)
            .await?;
        let own = answer
            .internet_gateways()
            .iter()
            .filter(|it| it.internet_gateway_id() == Some(gateway));
        for vpc in Vec::from_iter(
            own.flat_map(|it| it.attachments())
                .filter_map(|it| it.vpc_id()),
        ) {
            let detach = || {
                clients
                    .ec2
                    .detach_internet_gateway()
                    .internet_gateway_id(gateway)
                    .vpc_id(vpc)
                    .send()
            };
            if_found(
                self.session
                    .write_part(
                        Ec2.call(region, "DetachInternetGateway"),
                        &format!("its attachment to {vpc}"),
                        recheck,
                        detach,
                    )
                    .await,
            )?;
        }
        Ok(())
    }

    async fn delete_vpc(&self, region: &str, vpc: &str, recheck: Recheck<'_>) -> Answer<()> {
        let clients = self.session.clients(region);
        let request = || clients.ec2.delete_vpc().vpc_id(vpc).send();
        let delete = || (self.session).write(Ec2.call(region, "DeleteVpc"), recheck, request);
        let refusal = match delete().await {
            Err(error) if error.kind() == ErrorKind::InUse => error,
            answer => return answer.map(drop),
        };
        // Without the right to look, the refusal is all that there is to say.
        let Ok(Some(table)) = self.pinned_main_table(region, vpc).await else {
            return Err(refusal);
        };
        self.disassociate_table(region, &table, recheck).await?;
        delete().await.map(drop)
    }

    /// The main table, if it still has associations although no subnet is left.
    async fn pinned_main_table(&self, region: &str, vpc: &str) -> Answer<Option<String>> {
        let list = |kind| self.describe(region, kind, By::Vpc, vpc);
        let main = (list(AwsKind::RouteTable).await?.into_iter())
            .find(|it| it.attributes.goes_with_parent && !it.attributes.links.is_empty());
        Ok(match main {
            Some(main) if list(AwsKind::Subnet).await?.is_empty() => Some(main.id),
            _ => None,
        })
    }

    /// Its subnets have gone by now, and an association can outlast one.
    async fn disassociate_table(
        &self,
        region: &str,
        table: &str,
        recheck: Recheck<'_>,
    ) -> Answer<()> {
        let clients = self.session.clients(region);
        let read = || {
            clients
                .ec2
                .describe_route_tables()
                .route_table_ids(table)
                .send()
        };
        let answer = self
            .session
            .read(Ec2.call(region, "DescribeRouteTables"), read)
            .await?;
        let own = answer
            .route_tables()
            .iter()
            .filter(|it| it.route_table_id() == Some(table));
        let links = own
            .flat_map(|it| it.associations())
            .filter(|it| it.subnet_id().is_some());
        for link in Vec::from_iter(links.filter_map(|it| it.route_table_association_id())) {
            let request = || {
                clients
                    .ec2
                    .disassociate_route_table()
                    .association_id(link)
                    .send()
            };
            if_found(
                self.session
                    .write_part(
                        Ec2.call(region, "DisassociateRouteTable"),
                        &format!("association {link} of {table}"),
                        recheck,
                        request,
                    )
                    .await,
            )?;
        }
        Ok(())
    }

    pub(super) async fn revoke_rules_naming(
        &self,
        id: &AwsId,
        holder: &str,
        recheck: Recheck<'_>,
    ) -> Answer<()> {
        let region = id.region().unwrap_or_default();
        let (session, clients) = (&self.session, self.session.clients(region));
        let read = || {
            clients
                .ec2
                .describe_security_groups()
                .group_ids(holder)
                .send()
        };
        let answer = if_found(
            session
                .read(Ec2.call(region, "DescribeSecurityGroups"), read)
                .await,
        )?;
        let Some(group) = answer.as_ref().and_then(|it| it.security_groups().first()) else {
            return Ok(());
        };
        let [ingress, egress] =
            [group.ip_permissions(), group.ip_permissions_egress()].map(|it| naming(id.name(), it));
        let rules = format!("the rules of {holder} that name it");
        if !ingress.is_empty() {
            let request = clients.ec2.revoke_security_group_ingress().group_id(holder);
            let request = || request.set_ip_permissions(Some(ingress)).send();
            if_found(
                session
                    .write_part(
                        Ec2.call(region, "RevokeSecurityGroupIngress"),
                        &rules,
                        recheck,
                        request,
                    )
                    .await,
            )?;
        }
        if !egress.is_empty() {
            let request = clients.ec2.revoke_security_group_egress().group_id(holder);
            let request = || request.set_ip_permissions(Some(egress)).send();
            if_found(
                session
                    .write_part(
                        Ec2.call(region, "RevokeSecurityGroupEgress"),
                        &rules,
                        recheck,
                        request,
                    )
                    .await,
            )?;
        }
        Ok(())
    }
}
