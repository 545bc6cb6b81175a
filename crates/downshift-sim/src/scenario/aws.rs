//! What a seed decides about AWS.

use downshift_core::aws::AwsKind::{self, *};
use fastrand::Rng;

use super::{ClusterSpec, Dice, Safeguard, Scenario, Verb};

/// What the second cluster has of the first one's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sharing {
    Vpc,
    /// With the instance profile and the OIDC provider.
    Roles,
}

/// The clusters have all that `create cluster` and a guest make. Without it they run in a customer's
/// VPC and roles, and have only instances, endpoints and security groups.
#[derive(Debug, Clone, Copy, Default)]
pub struct Estate {
    /// Or else a network balancer with a target group.
    pub classic_balancer: bool,
    /// The target group does not name its balancer, so each attempt at it takes all its retries.
    /// Only tests set this.
    pub hides_balancer: bool,
    pub sharing: Option<Sharing>,
    /// A stranger's instance, or the interface of a stranger's database, in the first cluster's VPC.
    pub tenant: Option<AwsKind>,
    /// What of the first cluster's has a protection tag.
    pub protected: Option<AwsKind>,
    /// Another account owns the first cluster's network and private zones.
    pub is_lent: bool,
    /// The first cluster has a node, a launch template and a profile of Karpenter's.
    pub karpenter: bool,
    /// For a sweep: external-dns has left a hostname of the orphan's.
    pub is_published: bool,
    /// For a sweep: `destroy infra` and `destroy iam` run in its place.
    pub by_flags: bool,
    /// Until the weather is calm, those lack `--name` and the management account.
    pub lacks_flags: bool,
    /// The command line that made it, before 4.23, tagged no IAM and no zones.
    pub is_untagged: bool,
}

impl Scenario {
    /// Plays any seed on AWS, with whole estates.
    pub fn with_estate(&mut self) {
        if self.estate.is_none() {
            let rng = &mut self.more_dice();
            self.move_to_aws(rng, true);
        }
    }

    pub(super) fn move_to_aws(&mut self, rng: &mut Rng, is_whole: bool) {
        self.on_aws = true;
        let preserve_iam = rng.percent(25);
        let rival = self.rival.as_mut().map(|(_, it)| it);
        for command in rival.into_iter().chain([&mut self.command]) {
            (command.preserve_group, command.preserve_iam) = (false, preserve_iam);
        }
        for spec in self.clusters.iter_mut().chain(&mut self.successor) {
            (spec.managed_identity, spec.in_shared_group) = (false, false);
            (spec.has_dns, spec.shares_identity) = (false, false);
            spec.retains_volume &= is_whole;
        }
        if is_whole {
            self.draw_estate(rng);
        }
    }

    fn draw_estate(&mut self, rng: &mut Rng) {
        if rng.percent(15) {
            self.abandon();
        }
        let classic_balancer = rng.bool();
        let balancer = [Balancer, ClassicBalancer][usize::from(classic_balancer)];
        let kinds = [
            Vpc, Subnet, NatGateway, Zone, balancer, Volume, Bucket, IamRole, Profile,
        ];
        let mut estate = Estate {
            classic_balancer,
            tenant: rng.percent(15).then(|| rng.one_of(&[Instance, Interface])),
            protected: rng.percent(15).then(|| rng.one_of(&kinds)),
            ..Estate::default()
        };
        let is_neighbour = |it: &ClusterSpec| it.name != "twin" && it.deleted.is_none();
        if rng.percent(25) && self.clusters.get(1).is_none_or(is_neighbour) {
            self.clusters.truncate(1);
            (self.clusters).push(ClusterSpec::healthy("demo-x", "demo-x7b", false));
            estate.sharing = Some(rng.one_of(&[Sharing::Vpc, Sharing::Roles]));
        }
        if self.command.verb == Verb::Sweep {
            self.command.preserve_iam = false;
            if self.clusters[0].safeguard == Some(Safeguard::Protected) {
                estate.protected = Some(Vpc);
            }
        }
        // Dice of their own, so that the rest of the seed stays as it is.
        let rng = &mut Rng::with_seed(!rng.get_seed());
        estate.is_lent = rng.percent(25) && estate.sharing.is_none();
        estate.karpenter = rng.percent(25);
        if self.command.verb == Verb::Sweep {
            // Flags are the user's word that it is to go, and no management cluster shows other users.
            let first = &mut self.clusters[0];
            let is_alone = estate.sharing.is_none() && self.successor.is_none();
            estate.by_flags = rng.bool() && is_alone && !first.young && first.safeguard.is_none();
            estate.is_published = rng.percent(30);
            first.private |= rng.percent(30);
            estate.lacks_flags = rng.bool();
        }
        estate.is_untagged = rng.percent(30);
        self.estate = Some(estate);
    }

    pub fn has(&self, choice: fn(Estate) -> bool) -> bool {
        self.estate.is_some_and(choice)
    }

    pub fn shares(&self, what: Sharing) -> bool {
        self.estate.is_some_and(|it| it.sharing == Some(what))
    }
}
