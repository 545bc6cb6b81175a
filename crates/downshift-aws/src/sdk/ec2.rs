//! Reads from EC2.

use aws_sdk_ec2::types::Filter;
use downshift_core::aws::AwsKind;

use super::quota::Service::Ec2;
use super::{Answer, Sdk, ec2_shapes as shapes, not_a_resource, token};
use crate::port::By;

/// The filter that selects a kind by its ids.
fn id_filter(kind: AwsKind) -> String {
    match kind {
        AwsKind::SecurityGroup => "group-id".to_owned(),
        AwsKind::EndpointService => "service-id".to_owned(),
        AwsKind::NatGateway => "nat-gateway-id".to_owned(),
        AwsKind::Address => "allocation-id".to_owned(),
        _ => format!("{}-id", kind.word()),
    }
}

impl Sdk {
    pub(super) async fn describe_in_ec2(
        &self,
        region: &str,
        kind: AwsKind,
        by: By,
        values: &[String],
    ) -> Answer {
        let filter = |name: &str, values| {
            Some(vec![
                Filter::builder()
                    .name(name)
                    .set_values(Some(values))
                    .build(),
            ])
        };
        let all = values.to_vec();
        // One id that is missing fails a request by ids, and does not fail a filter.
        let (ids, filters) = &match (by, kind) {
            (By::Id, _) if values.len() == 1 => (Some(all), None),
            (By::Id, _) => (None, filter(&id_filter(kind), all)),
            (By::Tag, _) => (None, filter("tag-key", all)),
            (By::Vpc, AwsKind::InternetGateway) => (None, filter("attachment.vpc-id", all)),
            (By::Vpc, _) => (None, filter("vpc-id", all)),
            (By::Service, _) => (None, filter("service-id", all)),
            (By::Nothing | By::Profile | By::Name | By::Zone, _) => (None, None),
        };
        let (session, clients) = (&self.session, self.session.clients(region));
        let ec2 = &clients.ec2;

        // Without a size EC2 does not page, and may time out. It refuses one together with ids.
        macro_rules! paged {
            ($action:literal, $request:expr, $($ids:ident)?, $filters:ident, $size:literal, $items:ident, $read:expr) => {{
                let size = ids.is_none().then_some($size);
                let request = |next| {
                    let request = $request$(.$ids(ids.clone()))?.$filters(filters.clone());
                    request.set_max_results(size).set_next_token(next).send()
                };
                let pages = session.pages(Ec2.call(region, $action), request, |page| {
                    (
                        page.$items().iter().flat_map($read).collect(),
                        token(page.next_token()),
                    )
                });
                Box::pin(pages).await
            }};
        }
        macro_rules! whole {
            ($action:literal, $request:expr, $ids:ident, $items:ident, $read:expr) => {{
                let request = || {
                    $request
                        .$ids(ids.clone())
                        .set_filters(filters.clone())
                        .send()
                };
                let answer = Box::pin(session.read(Ec2.call(region, $action), request)).await?;
                Ok(answer.$items().iter().flat_map($read).collect())
            }};
        }

        use AwsKind::*;
        #[rustfmt::skip]
        let answer = match kind {
            Instance if by == By::Profile => paged!("DescribeIamInstanceProfileAssociations", ec2.describe_iam_instance_profile_associations(), set_association_ids, set_filters, 1000, iam_instance_profile_associations, shapes::profile_user),
            Instance => paged!("DescribeInstances", ec2.describe_instances(), set_instance_ids, set_filters, 1000, reservations, shapes::instances),
            VpcEndpoint if by == By::Service => paged!("DescribeVpcEndpointConnections", ec2.describe_vpc_endpoint_connections(), , set_filters, 1000, vpc_endpoint_connections, shapes::connection),
            VpcEndpoint => paged!("DescribeVpcEndpoints", ec2.describe_vpc_endpoints(), set_vpc_endpoint_ids, set_filters, 1000, vpc_endpoints, shapes::endpoint),
            SecurityGroup => paged!("DescribeSecurityGroups", ec2.describe_security_groups(), set_group_ids, set_filters, 1000, security_groups, shapes::group),
            EndpointService => paged!("DescribeVpcEndpointServiceConfigurations", ec2.describe_vpc_endpoint_service_configurations(), set_service_ids, set_filters, 1000, service_configurations, shapes::service),
            Vpc => paged!("DescribeVpcs", ec2.describe_vpcs(), set_vpc_ids, set_filters, 1000, vpcs, shapes::vpc),
            Subnet => paged!("DescribeSubnets", ec2.describe_subnets(), set_subnet_ids, set_filters, 1000, subnets, shapes::subnet),
            RouteTable => paged!("DescribeRouteTables", ec2.describe_route_tables(), set_route_table_ids, set_filters, 100, route_tables, shapes::route_table),
            InternetGateway => paged!("DescribeInternetGateways", ec2.describe_internet_gateways(), set_internet_gateway_ids, set_filters, 1000, internet_gateways, shapes::gateway),
            NatGateway => paged!("DescribeNatGateways", ec2.describe_nat_gateways(), set_nat_gateway_ids, set_filter, 1000, nat_gateways, shapes::nat_gateway),
            DhcpOptions => paged!("DescribeDhcpOptions", ec2.describe_dhcp_options(), set_dhcp_options_ids, set_filters, 1000, dhcp_options, shapes::dhcp_options),
            Interface => paged!("DescribeNetworkInterfaces", ec2.describe_network_interfaces(), set_network_interface_ids, set_filters, 1000, network_interfaces, shapes::interface),
            LaunchTemplate => paged!("DescribeLaunchTemplates", ec2.describe_launch_templates(), set_launch_template_ids, set_filters, 200, launch_templates, shapes::template),
            Volume => paged!("DescribeVolumes", ec2.describe_volumes(), set_volume_ids, set_filters, 500, volumes, shapes::volume),
            Snapshot => paged!("DescribeSnapshots", ec2.describe_snapshots().owner_ids("self"), set_snapshot_ids, set_filters, 1000, snapshots, shapes::snapshot),
            Address => whole!("DescribeAddresses", ec2.describe_addresses(), set_allocation_ids, addresses, shapes::address),
            KeyPair => whole!("DescribeKeyPairs", ec2.describe_key_pairs(), set_key_pair_ids, key_pairs, shapes::key_pair),
            _ => Err(not_a_resource()),
        };
        answer
    }
}
