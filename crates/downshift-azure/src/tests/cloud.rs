//! A subscription of its own for each test.

use std::io::Write;
use std::sync::LazyLock;

use crate::{Arm, AuthMethod, Credentials, Endpoints};
use downshift_core::azure::ArmId;
use downshift_core::cloud::Recheck;
use downshift_emulator::{Emulator, JournalEntry, Method, Principal, Resource, Subscription};
use tempfile::NamedTempFile;

pub static EMULATOR: LazyLock<Emulator> = LazyLock::new(|| Emulator::start().unwrap());

pub const STILL_HOLDS: Recheck<'static> = &|| Box::pin(async { true });

pub struct Cloud {
    pub azure: Subscription,
    pub caller: Principal,
    pub arm: Arm,
}

impl Cloud {
    pub fn new() -> Self {
        let azure = EMULATOR.subscription();
        azure.configure(|settings| settings.group_retry_after = Some(0));
        let caller = azure.owner("caller");
        Self {
            arm: connect(&azure, &caller, &[]),
            azure,
            caller,
        }
    }

    pub fn add(&self, resource: Resource) -> ArmId {
        self.azure.add(resource).parse().unwrap()
    }

    pub fn id(&self, resource: Resource) -> ArmId {
        self.azure.id_of(&resource).parse().unwrap()
    }

    pub fn exists(&self, id: &ArmId) -> bool {
        self.azure.exists(id.as_str())
    }

    pub fn deletes(&self) -> Vec<JournalEntry> {
        let mut journal = self.azure.journal();
        journal.retain(|entry| entry.method == Method::DELETE);
        journal
    }
}

pub fn file(content: impl AsRef<[u8]>) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(content.as_ref()).unwrap();
    file
}

/// An environment of these variables alone. The first of a name wins.
pub fn env<'a>(variables: &'a [(&str, &str)]) -> impl Fn(&str) -> Option<String> + Copy + 'a {
    |name| Some(variables.iter().find(|(key, _)| *key == name)?.1.into())
}

pub fn connect(azure: &Subscription, caller: &Principal, overrides: &[(&str, &str)]) -> Arm {
    let authority = file(EMULATOR.ca_pem());
    let defaults = azure.environment(caller);
    let mut variables = overrides.to_vec();
    variables.push(("SSL_CERT_FILE", authority.path().to_str().unwrap()));
    variables.extend(defaults.iter().map(|(key, value)| (*key, value.as_str())));
    let credentials = Credentials::load(None, AuthMethod::Auto, env(&variables));
    let endpoints = Endpoints::resolve("", env(&variables)).unwrap();
    Arm::new(&credentials.unwrap().unwrap(), &endpoints).unwrap()
}
