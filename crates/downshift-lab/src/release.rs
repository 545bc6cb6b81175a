//! How HyperShift's releases differ in deleting a cluster. Nothing else in the lab names a release.
//!
//! Each row was read in the `release-4.14` to `release-4.23` and `main` branches of
//! openshift/hypershift, and the paths are in that repository.

/// A release of the HyperShift operator, or of a hosted cluster's control plane.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Release {
    V4_14,
    /// The newest release, and a control plane's unless a test says otherwise.
    V4_22,
    /// The `main` branch, from which 4.23 is cut. The operator's unless a test says otherwise.
    #[default]
    Main,
}

macro_rules! differences {
    ($($(#[$source:meta])* $row:ident: $old:literal $released:literal $main:literal,)*) => {
        impl Release {$(
            $(#[$source])*
            pub const fn $row(self) -> bool {
                match self {
                    Self::V4_14 => $old,
                    Self::V4_22 => $released,
                    Self::Main => $main,
                }
            }
        )*}
    };
}

differences! {
    // The operator's release decides.  4.14  4.22  main

    /// The HostedCluster's `status.conditions` is a map keyed by `type`, since 4.15. Without that,
    /// an apply replaces the whole list. The HostedCluster CRD under `cmd/install/assets/`.
    merges_conditions:                  false true  true,
    /// `skip-delete-hosted-controlplane-namespace` is obeyed, since 4.16. `delete` in
    /// `hypershift-operator/controllers/hostedcluster/hostedcluster_controller.go`.
    can_keep_namespace:                 false true  true,
    /// Deletion first unpauses the CAPI Cluster, since 4.22. `delete` in the same file.
    unpauses_cluster:                   false true  true,
    /// With a dead guest, deletion drops Karpenter's finalizer, since 4.22. `delete` in the same file.
    drops_karpenter_finalizer:          false true  true,
    /// `cluster-api` and `capi-provider` have a finalizer, since 4.22. `reconcileCAPIFinalizers` in
    /// the same file.
    guards_capi_deployments:            false true  true,
    /// A managed-identity AzureMachine that fails to go is orphaned, since 4.23.
    /// `hypershift-operator/controllers/hostedcluster/internal/platform/azure/azure.go`.
    orphans_azure_machines:             false false true,

    // The control plane's release decides.

    /// Guest clean-up deletes VolumeSnapshots, since 4.17. `ensureCloudResourcesDestroyed` in
    /// `control-plane-operator/hostedclusterconfigoperator/controllers/resources/resources.go`.
    deletes_volume_snapshots:           false true  true,
    /// An unreachable guest ends the clean-up early with `CloudResourcesCleanupSkipped`, since 4.21.
    /// `destroyCloudResources` in the same file.
    skips_unreachable_guest:            false true  true,
    /// A clean-up that times out says `CloudResourcesDeletionTimedOut`, since 4.23. Before, the
    /// condition stays as it was. `removeCloudResources` in
    /// `control-plane-operator/controllers/hostedcontrolplane/hostedcontrolplane_controller.go`.
    reports_cleanup_timeout:            false false true,
}

impl Release {
    pub(crate) const fn image(self) -> &'static str {
        match self {
            Self::V4_14 => "registry.invalid/ocp-release:4.14.0-x86_64",
            Self::V4_22 => "registry.invalid/ocp-release:4.22.0-x86_64",
            Self::Main => "registry.invalid/ocp-release:4.23.0-x86_64",
        }
    }
}
