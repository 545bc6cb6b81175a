//! One adapter, and a live cluster of three machines in its emulator. A new cloud adds its arms here.

use std::sync::Arc;

use downshift_aws::{Aws, Login, Settings};
use downshift_azure::{Arm, AuthMethod, Azure, Credentials, Endpoints};
use downshift_core::cloud::{Cloud, Owner};
use downshift_core::model::{ClusterName, Identity};
use downshift_core::platform::all_guarded;
use downshift_core::resource::{Resource, Role};
use downshift_core::view::View;
use downshift_kube::Fleet;
use downshift_kubevirt::KubeVirt;
use downshift_lab::emulator::{ArmError, When};
use downshift_lab::{Account, AwsFault, Cluster, ClusterSpec, Kind, Platform, Scene};
use jiff::Timestamp;
use serde_json::json;
use tokio::runtime::Runtime;

use crate::support::{DAY, connect};

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    Denied,
    WrongAccount,
    Throttled,
    ShortPages,
}

#[derive(Clone)]
pub struct Subject {
    pub runtime: Arc<Runtime>,
    pub cloud: Arc<dyn Cloud>,
    pub machines: Vec<Resource>,
    pub search: Vec<Resource>,
    platform: Platform,
    identity: Identity,
    pub cluster: Arc<Cluster>,
    pub scene: Arc<Scene>,
}

fn adapter(
    scene: &Scene,
    runtime: &Runtime,
    platform: Platform,
    fault: Option<Fault>,
) -> Arc<dyn Cloud> {
    let is_stranger = fault == Some(Fault::WrongAccount);
    match platform {
        Platform::Azure => {
            let (mut variables, elsewhere) = (scene.environment(), scene.emulator().subscription());
            let caller = match is_stranger {
                true => elsewhere.environment(&elsewhere.owner("stranger")),
                false => scene.azure().environment(scene.principal()),
            };
            variables.splice(
                ..0,
                caller
                    .into_iter()
                    .map(|(name, value)| (name.to_owned(), value)),
            );
            let env = |name: &str| Some(variables.iter().find(|it| it.0 == name)?.1.clone());
            let credentials = Credentials::load(None, AuthMethod::Auto, env)
                .unwrap()
                .unwrap();
            let arm = Arm::new(&credentials, &Endpoints::resolve("", env).unwrap());
            Arc::new(Azure::new(arm.unwrap()))
        }
        Platform::Aws => {
            let login = |account: Account| {
                let account = if is_stranger {
                    Account::Stranger
                } else {
                    account
                };
                Login::from_file(&scene.write_file("credentials", account.credentials())).unwrap()
            };
            let management = Account::Management;
            Arc::new(Aws::new(Settings {
                cluster: login(Account::Customer),
                vpc_owner: Some(login(Account::NetworkOwner)),
                management: Some((management.id().to_owned(), login(management))),
                endpoint: Some(scene.aws().url().to_owned()),
            }))
        }
        _ if fault.is_some() => Arc::new(KubeVirt(connect(
            runtime,
            &scene.limited_kubeconfig(json!([])),
        ))),
        _ => Arc::new(KubeVirt(connect(runtime, &scene.kubeconfig()))),
    }
}

impl Subject {
    pub fn on(platform: Platform) -> Self {
        let subject = Self::of(
            platform,
            ClusterSpec::new("subject").on(platform).machines(3),
        );
        assert_eq!(subject.machines.len(), 3);
        subject
    }

    pub fn of(platform: Platform, spec: ClusterSpec) -> Self {
        let (scene, runtime) = (Scene::new(), Runtime::new().unwrap());
        let cluster = scene.create(spec.age(DAY));
        let (fleet, _) = runtime.block_on(Fleet::watch(&connect(&runtime, &scene.kubeconfig())));
        let name = ClusterName::new(scene.namespace(), &cluster.name);
        let inventory = downshift_core::view::excerpt(&fleet.inventory(), &name);
        let identity = inventory
            .hosted_cluster(&name)
            .and_then(|it| it.identity())
            .unwrap();
        let mut machines = all_guarded(&View::new(&inventory, identity));
        machines.retain(|it| [Role::VM, Role::INSTANCE, Role::VIRTUAL_MACHINE].contains(&it.role));
        let named = Vec::from_iter(machines.first().map(|it| Resource {
            role: Role::NAMED,
            ..it.clone()
        }));
        let search = (identity.rules().stray_machines(identity, &named))
            .or(downshift_core::aws::instance_search(identity));
        assert_eq!(search.is_none(), platform == Platform::KubeVirt);
        Self {
            cloud: adapter(&scene, &runtime, platform, None),
            machines,
            search: Vec::from_iter(search),
            platform,
            identity: identity.clone(),
            runtime: runtime.into(),
            cluster: cluster.into(),
            scene: scene.into(),
        }
    }

    pub fn owner(&self) -> Owner {
        Owner::new(&self.identity, []).at(Timestamp::now())
    }

    fn virtual_machine(&self, machine: &Resource) -> downshift_lab::Ref {
        let (_, name) = machine.id.virtual_machine().unwrap();
        self.cluster.object(Kind::VIRTUAL_MACHINE, name)
    }

    /// By the emulator's own word.
    pub fn running(&self) -> Vec<bool> {
        let runs = |it: &Resource| match self.platform {
            Platform::Azure => self.scene.azure().exists(&it.id.to_string()),
            Platform::Aws => self.scene.runs_in_aws(it.id.name()),
            _ => self.scene.exists(&self.virtual_machine(it)),
        };
        self.machines.iter().map(runs).collect()
    }

    pub fn protect(&self, machine: usize) {
        const TAG: &str = "hypershift.openshift.io/do-not-delete";
        let (scene, machine) = (&self.scene, &self.machines[machine]);
        match self.platform {
            Platform::Azure => {
                _ = (scene.azure()).rewrite(&machine.id.to_string(), |it| {
                    it.tag(TAG.replace('/', "_"), "true")
                })
            }
            Platform::Aws => scene.tag_in_aws(machine.id.name(), TAG, "true"),
            _ => {
                _ = scene.patch(
                    &self.virtual_machine(machine),
                    json!({"metadata": {"labels": {TAG: "true"}}}),
                )
            }
        }
    }

    /// KubeVirt has no account but the management cluster, whose API server the lab cannot throttle.
    pub fn can_suffer(&self, fault: Fault) -> bool {
        self.platform != Platform::KubeVirt || fault == Fault::Denied
    }

    /// Asks a fresh adapter, which remembers no earlier answer.
    pub fn under<T>(&self, fault: Fault, ask: impl FnOnce(&Self) -> T) -> T {
        let (azure, aws) = (self.scene.azure(), self.scene.aws());
        match fault {
            Fault::Denied => {
                azure.inject(When::any(), ArmError::AuthorizationFailed);
                aws.set_fault(Some(AwsFault::Denied));
            }
            Fault::Throttled => {
                azure.inject(When::any(), ArmError::SubscriptionRequestsThrottled(3_000));
                aws.set_fault(Some(AwsFault::Throttled));
            }
            Fault::ShortPages => {
                azure.configure(|it| it.page_size = 2);
                aws.set_fault(Some(AwsFault::ShortPages));
            }
            Fault::WrongAccount => {}
        }
        let cloud = adapter(&self.scene, &self.runtime, self.platform, Some(fault));
        let answer = ask(&Self {
            cloud,
            ..self.clone()
        });
        azure.clear_faults();
        aws.set_fault(None);
        answer
    }
}
