//! Roles, instance profiles and OIDC providers.

use aws_sdk_iam::types::{InstanceProfile, Role, Tag};
use downshift_core::aws::{Attributes, AwsId, AwsKind};
use downshift_core::cloud::Recheck;
use downshift_schedule::Rank;
use percent_encoding::percent_decode_str;

use super::quota::{Call, Service};
use super::{Answer, Sdk, if_found, not_a_resource, present, text, time, token};
use crate::port::{By, Found};

const PAGE_SIZE: i32 = 1000;

/// A role's own by name, and the managed ones by ARN.
#[derive(Clone)]
pub struct Policies {
    inline: Vec<String>,
    attached: Vec<String>,
}

fn call(action: &'static str) -> Call<'static> {
    Service::Iam.call("", action)
}

fn found(name: &str, tags: &[Tag], rest: Attributes) -> Found {
    let tags = tags
        .iter()
        .map(|it| (it.key.clone(), it.value.clone()))
        .collect();
    present(
        name,
        Attributes {
            name: name.to_owned(),
            tags,
            ..rest
        },
    )
}

fn role(it: &Role) -> Found {
    let trust = percent_decode_str(it.assume_role_policy_document().unwrap_or_default());
    let (made, values) = (
        time(Some(it.create_date())),
        vec![trust.decode_utf8_lossy().into_owned()],
    );
    found(
        it.role_name(),
        it.tags(),
        Attributes {
            made,
            values,
            ..Attributes::default()
        },
    )
}

fn profile(it: &InstanceProfile) -> Found {
    let values = it
        .roles()
        .iter()
        .map(|role| role.role_name.clone())
        .collect();
    let made = time(Some(it.create_date()));
    found(
        it.instance_profile_name(),
        it.tags(),
        Attributes {
            made,
            values,
            ..Attributes::default()
        },
    )
}

impl Sdk {
    pub(super) async fn describe_in_iam(&self, kind: AwsKind, by: By, values: &[String]) -> Answer {
        let (session, iam) = (&self.session, &self.session.iam);
        match (kind, values.first().filter(|_| by == By::Id)) {
            (AwsKind::IamRole, Some(name)) => Box::pin(self.describe_role(name)).await,
            (AwsKind::IamRole, None) => {
                let request = |next| {
                    iam.list_roles()
                        .max_items(PAGE_SIZE)
                        .set_marker(next)
                        .send()
                };
                session
                    .pages(call("ListRoles"), request, |page| {
                        (
                            page.roles().iter().map(role).collect(),
                            token(page.marker()),
                        )
                    })
                    .await
            }
            (AwsKind::Profile, Some(name)) => {
                let request = || {
                    iam.get_instance_profile()
                        .instance_profile_name(name)
                        .send()
                };
                let answer = session.read(call("GetInstanceProfile"), request).await?;
                Ok(vec![profile(
                    answer.instance_profile().ok_or_else(not_a_resource)?,
                )])
            }
            (AwsKind::Profile, None) => {
                let request = |next| {
                    iam.list_instance_profiles()
                        .max_items(PAGE_SIZE)
                        .set_marker(next)
                        .send()
                };
                session
                    .pages(call("ListInstanceProfiles"), request, |page| {
                        (
                            page.instance_profiles().iter().map(profile).collect(),
                            token(page.marker()),
                        )
                    })
                    .await
            }
            _ => {
                let request = || iam.list_open_id_connect_providers().send();
                let answer = session
                    .read(call("ListOpenIDConnectProviders"), request)
                    .await?;
                let arns = answer
                    .open_id_connect_provider_list()
                    .iter()
                    .filter_map(|it| it.arn()?.split_once('/'));
                Ok(arns
                    .map(|(_, name)| found(name, &[], Attributes::default()))
                    .collect())
            }
        }
    }

    pub(super) async fn describe_provider(&self, name: &str) -> Answer {
        if_found(self.read_provider(name).await).map(Vec::from_iter)
    }

    async fn read_provider(&self, name: &str) -> Answer<Found> {
        let (session, iam) = (&self.session, &self.session.iam);
        let partition = crate::locate::partition_of(session.home_region());
        let account = session.caller().await?;
        let arn = &format!("arn:{partition}:iam::{account}:oidc-provider/{name}");
        let request = || {
            iam.get_open_id_connect_provider()
                .open_id_connect_provider_arn(arn)
                .send()
        };
        let it = session
            .read(call("GetOpenIDConnectProvider"), request)
            .await?;
        let rest = Attributes {
            made: time(it.create_date()),
            values: it.thumbprint_list().to_vec(),
            ..Attributes::default()
        };
        Ok(found(name, it.tags(), rest))
    }

    async fn describe_role(&self, name: &str) -> Answer {
        let (session, iam) = (&self.session, &self.session.iam);
        let answer = session
            .read(call("GetRole"), || iam.get_role().role_name(name).send())
            .await?;
        let mut found = role(answer.role().ok_or_else(not_a_resource)?);
        // Only a role that trusts EC2 is of any use in a profile.
        if found
            .attributes
            .values
            .iter()
            .any(|trust| trust.contains("ec2.amazonaws.com"))
        {
            let request = |next| {
                iam.list_instance_profiles_for_role()
                    .role_name(name)
                    .set_marker(next)
                    .send()
            };
            let profiles = session.pages(call("ListInstanceProfilesForRole"), request, |page| {
                let names = page
                    .instance_profiles()
                    .iter()
                    .map(|it| it.instance_profile_name.clone());
                (
                    names.map(|it| (AwsKind::Profile, it)).collect(),
                    token(page.marker()),
                )
            });
            // A proof is dated by its last read, which must not fall far behind its first.
            found.attributes.links = Rank::current().urgent().scope(profiles).await?;
        }
        Ok(vec![found])
    }

    /// A profile's `etag` is its one role.
    pub(super) async fn delete_in_iam(
        &self,
        id: &AwsId,
        etag: Option<&str>,
        recheck: Recheck<'_>,
    ) -> Answer<()> {
        let (session, iam, name) = (&self.session, &self.session.iam, id.name());
        match id.kind() {
            AwsKind::IamRole => {
                Box::pin(self.remove_policies(name, recheck)).await?;
                let request = || iam.delete_role().role_name(name).send();
                session
                    .write(call("DeleteRole"), recheck, request)
                    .await
                    .map(drop)
            }
            AwsKind::Profile => {
                if let Some(role) = etag.filter(|it| !it.is_empty()) {
                    let request = || {
                        iam.remove_role_from_instance_profile()
                            .instance_profile_name(name)
                            .role_name(role)
                            .send()
                    };
                    if_found(
                        session
                            .write_part(
                                call("RemoveRoleFromInstanceProfile"),
                                role,
                                recheck,
                                request,
                            )
                            .await,
                    )?;
                }
                let request = || {
                    iam.delete_instance_profile()
                        .instance_profile_name(name)
                        .send()
                };
                session
                    .write(call("DeleteInstanceProfile"), recheck, request)
                    .await
                    .map(drop)
            }
            _ => {
                let request = || {
                    iam.delete_open_id_connect_provider()
                        .open_id_connect_provider_arn(id.to_string())
                        .send()
                };
                session
                    .write(call("DeleteOpenIDConnectProvider"), recheck, request)
                    .await
                    .map(drop)
            }
        }
    }

    pub(super) async fn list_inline_policies(&self, role: &str) -> Answer<Vec<String>> {
        let (session, iam) = (&self.session, &self.session.iam);
        let request = |next| {
            iam.list_role_policies()
                .role_name(role)
                .set_marker(next)
                .send()
        };
        let inline = session.pages(call("ListRolePolicies"), request, |page| {
            (page.policy_names().to_vec(), token(page.marker()))
        });
        inline.await
    }

    pub(super) async fn list_policies(&self, role: &str) -> Answer<Policies> {
        let (session, iam) = (&self.session, &self.session.iam);
        let request = |next| {
            iam.list_attached_role_policies()
                .role_name(role)
                .set_marker(next)
                .send()
        };
        let attached = session.pages(call("ListAttachedRolePolicies"), request, |page| {
            let arns = page.attached_policies().iter();
            let arns = arns.map(|it| text(it.policy_arn()));
            (arns.collect(), token(page.marker()))
        });
        let (inline, attached) = tokio::try_join!(self.list_inline_policies(role), attached)?;
        Ok(Policies { inline, attached })
    }

    /// A managed policy is only detached, since it is not the cluster's.
    async fn remove_policies(&self, role: &str, recheck: Recheck<'_>) -> Answer<()> {
        let (session, iam) = (&self.session, &self.session.iam);
        let Policies { inline, attached } = match self.ahead.take_policies(role).await {
            Some(policies) => policies,
            None => self.list_policies(role).await?,
        };
        for policy in &inline {
            let request = || {
                iam.delete_role_policy()
                    .role_name(role)
                    .policy_name(policy)
                    .send()
            };
            let removal = session.write_part(call("DeleteRolePolicy"), policy, recheck, request);
            if_found(removal.await)?;
        }
        for policy in &attached {
            let request = || {
                iam.detach_role_policy()
                    .role_name(role)
                    .policy_arn(policy)
                    .send()
            };
            let removal = session.write_part(call("DetachRolePolicy"), policy, recheck, request);
            if_found(removal.await)?;
        }
        Ok(())
    }
}
