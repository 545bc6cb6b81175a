//! What would make AWS refuse a deletion: protection, or a policy. One resource of a kind is asked
//! about for the permissions of all.

use aws_sdk_iam::types::{EvaluationResult, PolicyEvaluationDecisionType};
use downshift_core::aws::{AwsId, AwsKind};
use downshift_core::foresight::{BarrierKind, Foresight};
use futures::{FutureExt, StreamExt, stream};

use super::quota::Service::{Balancing, Ec2, Iam};
use super::{Answer, Sdk, if_found, not_a_resource};
use crate::{AwsError, ErrorKind};

const AT_ONCE: usize = 16;
/// Ends an id of the right form that names nothing.
const NOTHING: &str = "00000000000000000";

/// The actions that deleting it takes and that no dry run tries, each with the ARN that policies name.
fn simulated(id: &AwsId) -> Vec<(&'static [&'static str], String)> {
    use AwsKind::*;
    let (partition, name) = (id.partition(), id.name());
    let zone = id.zone().unwrap_or_default();
    let zone = format!("arn:{partition}:route53:::hostedzone/{zone}");
    let (own, in_s3) = (id.to_string(), format!("arn:{partition}:s3:::{name}"));
    match id.kind() {
        InternetGateway => vec![(&["ec2:DetachInternetGateway"], own)],
        ClassicBalancer | Balancer => vec![(&["elasticloadbalancing:DeleteLoadBalancer"], own)],
        TargetGroup => vec![(&["elasticloadbalancing:DeleteTargetGroup"], own)],
        Zone => vec![(&["route53:DeleteHostedZone"], zone)],
        Record => vec![(&["route53:ChangeResourceRecordSets"], zone)],
        Bucket => vec![
            (&["s3:DeleteObjectVersion"], format!("{in_s3}/*")),
            (&["s3:DeleteBucket"], in_s3),
        ],
        Document => vec![(&["s3:DeleteObject"], in_s3)],
        IamRole => vec![(
            &[
                "iam:DeleteRole",
                "iam:DeleteRolePolicy",
                "iam:DetachRolePolicy",
            ],
            own,
        )],
        Profile => vec![(
            &[
                "iam:DeleteInstanceProfile",
                "iam:RemoveRoleFromInstanceProfile",
            ],
            own,
        )],
        Provider => vec![(&["iam:DeleteOpenIDConnectProvider"], own)],
        Share => vec![(&["ram:DeleteResourceShare"], own)],
        _ => Vec::new(),
    }
}

/// `None` if a condition decides, whose values the simulator was not given.
fn is_allowed(result: &EvaluationResult) -> Option<bool> {
    let each = result.resource_specific_results().iter();
    let mut missing = each
        .flat_map(|it| it.missing_context_values())
        .chain(result.missing_context_values());
    match result.eval_decision() {
        PolicyEvaluationDecisionType::Allowed => Some(true),
        // The simulator gives an organization's policy none of its keys, not even the region.
        _ if (result.organizations_decision_detail())
            .is_some_and(|it| !it.allowed_by_organizations()) =>
        {
            None
        }
        _ => missing.next().is_none().then_some(false),
    }
}

fn forbid(foresight: &mut Foresight, action: &str, doomed: &[AwsId]) {
    for id in doomed {
        let detail = format!("the AWS credentials may not {action}; allow that action");
        foresight.bar(BarrierKind::CloudPermission, id, detail);
    }
}

impl Sdk {
    pub(super) async fn barriers_to(
        &self,
        region: &str,
        kind: AwsKind,
        doomed: &[AwsId],
    ) -> Foresight {
        let mut foresight = self.protections(region, kind, doomed).boxed().await;
        let Some(first) = doomed.first() else {
            return foresight;
        };
        if kind.service() == "ec2" {
            match self.rehearse(region, first).boxed().await {
                (_, Ok(true)) => {}
                (action, Ok(false)) => forbid(&mut foresight, &format!("ec2:{action}"), doomed),
                (action, Err(why)) => {
                    foresight.could_not_check(format!("the right to ec2:{action}: {why}"))
                }
            }
        }
        for (actions, arn) in simulated(first) {
            let results = match self.simulate(actions, &arn).boxed().await {
                Ok(results) => results,
                Err(error) => {
                    foresight
                        .could_not_check(format!("AWS permissions that no dry run shows: {error}"));
                    break;
                }
            };
            for action in actions {
                let result = results.iter().find(|it| it.eval_action_name() == *action);
                match result.and_then(is_allowed) {
                    Some(true) => {}
                    Some(false) => forbid(&mut foresight, action, doomed),
                    None => foresight.could_not_check(format!(
                        "the right to {action}: IAM's simulator cannot tell, as when a policy has a condition"
                    )),
                }
            }
        }
        foresight
    }

    /// No list shows protection, so each instance and balancer takes a read.
    async fn protections(&self, region: &str, kind: AwsKind, doomed: &[AwsId]) -> Foresight {
        let mut foresight = Foresight::default();
        let (what, setting) = match kind {
            AwsKind::Instance => ("termination protection", "disableApiTermination"),
            AwsKind::Balancer => ("deletion protection", "deletion_protection.enabled"),
            _ => return foresight,
        };
        let reads = Vec::from_iter(
            doomed
                .iter()
                .map(|id| self.is_protected(region, id).boxed()),
        );
        let mut answers = stream::iter(reads).buffered(AT_ONCE);
        for id in doomed {
            match answers.next().await.map(if_found) {
                Some(Ok(Some(true))) => {
                    let detail = format!("{what} is on; ask its owner to turn off {setting}");
                    foresight.bar(BarrierKind::TerminationProtection, id, detail);
                }
                // The rest would most likely fail alike, and slowly.
                Some(Err(error)) => {
                    foresight.could_not_check(format!("{what}: {error}"));
                    break;
                }
                _ => {}
            }
        }
        foresight
    }

    async fn is_protected(&self, region: &str, id: &AwsId) -> Answer<bool> {
        let (session, clients) = (&self.session, self.session.clients(region));
        if id.kind() == AwsKind::Instance {
            let request = || {
                let request = clients
                    .ec2
                    .describe_instance_attribute()
                    .instance_id(id.name());
                request.attribute("disableApiTermination".into()).send()
            };
            let answer = session
                .read(Ec2.call(region, "DescribeInstanceAttribute"), request)
                .await?;
            return Ok(answer.disable_api_termination().and_then(|it| it.value()) == Some(true));
        }
        let request = || {
            let request = clients.balancing.describe_load_balancer_attributes();
            request.load_balancer_arn(id.to_string()).send()
        };
        let answer = session
            .read(
                Balancing.call(region, "DescribeLoadBalancerAttributes"),
                request,
            )
            .await?;
        let mut attributes = answer.attributes().iter();
        Ok(attributes.any(|it| {
            (it.key(), it.value()) == (Some("deletion_protection.enabled"), Some("true"))
        }))
    }

    /// The action that deletes it, and whether EC2 would allow that.
    ///
    /// Imitations of EC2 ignore `DryRun` for some actions, and delete. So another endpoint than AWS's
    /// own is told of a real resource only once it has honoured a dry run of that action on none.
    async fn rehearse(&self, region: &str, id: &AwsId) -> (&'static str, Result<bool, String>) {
        if self.session.has_other_ec2() {
            let (prefix, _) = id.name().rsplit_once('-').unwrap_or_default();
            match self
                .dry_run(region, id.kind(), &format!("{prefix}-{NOTHING}"))
                .await
            {
                (_, Ok(true)) => {}
                refused_or_unclear => return refused_or_unclear,
            }
        }
        self.dry_run(region, id.kind(), id.name()).await
    }

    async fn dry_run(
        &self,
        region: &str,
        kind: AwsKind,
        name: &str,
    ) -> (&'static str, Result<bool, String>) {
        let (session, clients) = (&self.session, self.session.clients(region));
        // The only place where these requests are made, so that none can lack the flag.
        macro_rules! dry {
            ($action:literal, $request:ident, $id:ident) => {{
                let request = || clients.ec2.$request().$id(name).dry_run(true).send();
                let answer = Box::pin(session.read(Ec2.call(region, $action), request));
                ($action, answer.await.map(drop))
            }};
        }
        use AwsKind::*;
        #[rustfmt::skip]
        let (action, answer) = match kind {
            Instance => dry!("TerminateInstances", terminate_instances, instance_ids),
            VpcEndpoint => dry!("DeleteVpcEndpoints", delete_vpc_endpoints, vpc_endpoint_ids),
            EndpointService => dry!("DeleteVpcEndpointServiceConfigurations", delete_vpc_endpoint_service_configurations, service_ids),
            SecurityGroup => dry!("DeleteSecurityGroup", delete_security_group, group_id),
            Vpc => dry!("DeleteVpc", delete_vpc, vpc_id),
            Subnet => dry!("DeleteSubnet", delete_subnet, subnet_id),
            RouteTable => dry!("DeleteRouteTable", delete_route_table, route_table_id),
            InternetGateway => dry!("DeleteInternetGateway", delete_internet_gateway, internet_gateway_id),
            NatGateway => dry!("DeleteNatGateway", delete_nat_gateway, nat_gateway_id),
            Address => dry!("ReleaseAddress", release_address, allocation_id),
            DhcpOptions => dry!("DeleteDhcpOptions", delete_dhcp_options, dhcp_options_id),
            Interface => dry!("DeleteNetworkInterface", delete_network_interface, network_interface_id),
            KeyPair => dry!("DeleteKeyPair", delete_key_pair, key_pair_id),
            LaunchTemplate => dry!("DeleteLaunchTemplate", delete_launch_template, launch_template_id),
            Volume => dry!("DeleteVolume", delete_volume, volume_id),
            Snapshot => dry!("DeleteSnapshot", delete_snapshot, snapshot_id),
            _ => ("Delete*", Err(not_a_resource())),
        };
        (action, verdict(answer))
    }

    async fn simulate(&self, actions: &[&str], arn: &str) -> Answer<Vec<EvaluationResult>> {
        let principal = &self.principal().await?;
        let request = || {
            let request = self
                .session
                .iam
                .simulate_principal_policy()
                .policy_source_arn(principal);
            let actions = actions.iter().map(ToString::to_string).collect();
            request
                .set_action_names(Some(actions))
                .resource_arns(arn)
                .send()
        };
        let answer = self
            .session
            .read(Iam.call("", "SimulatePrincipalPolicy"), request)
            .await?;
        Ok(answer.evaluation_results.unwrap_or_default())
    }

    /// The user or role whose policies apply. A session's ARN has its role's name, without the path.
    async fn principal(&self) -> Answer<String> {
        let ask = async {
            let user = self.session.user().await?;
            let Some((_, session)) = user.split_once(":assumed-role/") else {
                return Ok(user);
            };
            let name = session.split('/').next().unwrap_or_default();
            let request = || self.session.iam.get_role().role_name(name).send();
            let answer = self.session.read(Iam.call("", "GetRole"), request).await?;
            Ok(answer.role.ok_or_else(not_a_resource)?.arn)
        };
        self.principal.get((), ask).await
    }
}

/// EC2 answers every dry run with an error.
fn verdict(answer: Result<(), AwsError>) -> Result<bool, String> {
    match answer {
        Err(error) if error.is("DryRunOperation") => Ok(true),
        Err(error) if error.kind() == ErrorKind::Denied => Ok(false),
        Err(error) => Err(error.to_string()),
        Ok(()) => Err("the endpoint ignores DryRun".to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use aws_sdk_iam::types::ResourceSpecificResult;

    use super::*;

    #[test]
    fn every_kind_outside_ec2_has_actions_of_its_service_to_simulate() {
        let site =
            downshift_core::aws::AwsSite::in_account("aws", "us-east-1", "111111111111").unwrap();
        for &kind in AwsKind::ALL.iter().filter(|it| it.service() != "ec2") {
            let id = ["a", "Z1/a", "Z1/A/a"]
                .iter()
                .find_map(|name| site.id(kind, name));
            let asked = simulated(&id.unwrap());
            assert!(!asked.is_empty(), "{kind:?}");
            for (actions, arn) in asked {
                assert!(
                    actions.iter().all(|it| it.starts_with(kind.service())),
                    "{kind:?}"
                );
                assert!(
                    arn.starts_with(&format!("arn:aws:{}:", kind.service())),
                    "{arn}"
                );
            }
        }
    }

    #[test]
    fn a_denial_that_lacked_a_conditions_value_decides_nothing() {
        let denied = EvaluationResult::builder()
            .eval_action_name("a")
            .eval_decision("implicitDeny".into());
        let part = ResourceSpecificResult::builder()
            .eval_resource_name("r")
            .eval_resource_decision("implicitDeny".into())
            .missing_context_values("aws:ResourceTag/red-hat-managed");
        let conditional = denied
            .clone()
            .resource_specific_results(part.build().unwrap());
        assert_eq!(is_allowed(&denied.build().unwrap()), Some(false));
        assert_eq!(is_allowed(&conditional.build().unwrap()), None);
    }
}
