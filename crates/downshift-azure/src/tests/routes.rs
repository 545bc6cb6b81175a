use async_trait::async_trait;
use downshift_core::cloud::{Cloud as _, Owner, Sighting};
use downshift_core::resource::{self, Role};
use downshift_emulator::Resource;

use super::cloud::{Cloud, EMULATOR, env, file};
use crate::{Arm, ArmError, Azure, Endpoints, ErrorKind, Lookup, Router, Tenants, sweep};

struct Listed(Vec<(String, Arm)>);

#[async_trait]
impl Router for Listed {
    async fn client_for(&self, subscription: &str) -> Result<Arm, ArmError> {
        let found = self.0.iter().find(|(id, _)| id == subscription);
        found
            .map(|(_, arm)| arm.clone())
            .ok_or_else(|| ArmError::no_identity("unlisted"))
    }
}

fn endpoints(authority: &std::path::Path) -> Endpoints {
    let variables = [
        ("SSL_CERT_FILE", authority.to_str().unwrap()),
        ("AZURE_AUTHORITY_HOST", EMULATOR.endpoint()),
        ("AZURE_RESOURCE_MANAGER_ENDPOINT", EMULATOR.endpoint()),
    ];
    Endpoints::resolve("", env(&variables)).unwrap()
}

#[tokio::test]
async fn each_request_has_its_own_subscriptions_identity_or_none() {
    let [home, shared, neighbour] = [(); 3].map(|()| Cloud::new());
    let [own, zone, victim] =
        [&home, &shared, &neighbour].map(|it| it.add(Resource::nic("g", "n")));
    let listed = [&home, &shared].map(|it| (it.azure.id().to_owned(), it.arm.clone()));
    let authority = file(EMULATOR.ca_pem());
    let arm = Arm::routed(
        Listed(listed.into()),
        home.azure.id(),
        &endpoints(authority.path()),
    );

    for id in [&own, &zone] {
        assert!(matches!(arm.get(id).await, Ok(Lookup::Found(_))));
    }
    assert_eq!(arm.get(&victim).await.unwrap_err().code(), "NoIdentity");
    assert!(neighbour.azure.journal().is_empty());
    assert_eq!(arm.user().await.as_deref(), Some(home.caller.client_id()));

    // The spec now says that the cluster lives where it was only to be a guest.
    let moved = sweep::identity("", shared.azure.id()).unwrap();
    let nic = resource::Resource::new(zone, Role::NIC, "", None);
    let seen = Azure::new(arm).inspect(&Owner::new(&moved, []), &nic).await;
    assert!(matches!(seen, Sighting::Unknown(why) if why.contains("another subscription")));
}

#[tokio::test]
async fn azure_is_asked_once_and_without_a_token_which_tenant_a_subscription_is_in() {
    let (azure, authority) = (EMULATOR.subscription(), file(EMULATOR.ca_pem()));
    let tenants = Tenants::new(&endpoints(authority.path())).unwrap();
    for id in [azure.id().to_owned(), azure.id().to_uppercase()] {
        assert_eq!(tenants.of(&id).await.unwrap(), azure.tenant_id());
    }
    let callers = Vec::from_iter(azure.journal().into_iter().map(|it| it.principal));
    assert_eq!(callers, [None]);
    for id in ["00000000-0000-0000-0000-000000000000", "../x"] {
        assert_eq!(
            tenants.of(id).await.unwrap_err().kind(),
            ErrorKind::WrongSubscription
        );
    }
}
