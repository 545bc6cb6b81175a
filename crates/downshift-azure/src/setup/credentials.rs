//! Credentials, from HyperShift's `--azure-creds` file or the `AZURE_*` variables.

use std::collections::BTreeMap;
use std::fs::File;
use std::hash::{Hash, Hasher};
use std::io::Read;
use std::path::{Path, PathBuf};

use azure_core::credentials::Secret;
use downshift_core::text::{is_content, secret_file};
use serde::Deserialize;

use super::certificate::Certificate;
use super::{SetupError, filled};

const MAX_FILE_KIB: u64 = 64;
const FILE_SHAPE: &str = "give a YAML or JSON file with subscriptionId, tenantId, clientId, and clientSecret or clientCertificate";

/// Ambient identities are never picked up by chance: they act only when asked for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum AuthMethod {
    /// The credentials file if there is one, otherwise the `AZURE_*` variables.
    #[default]
    Auto,
    ManagedIdentity,
    AzureCli,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Credentials {
    pub(crate) identity: Identity,
    subscription: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Identity {
    ClientSecret {
        tenant: String,
        client: String,
        secret: Secret,
    },
    Certificate {
        tenant: String,
        client: String,
        certificate: Certificate,
    },
    Workload {
        tenant: String,
        client: String,
        token_file: PathBuf,
    },
    Managed {
        client: Option<String>,
    },
    AzureCli {
        tenant: Option<String>,
    },
}

/// HyperShift matches these keys without regard to case, so files in use have both spellings.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct CredentialsFile {
    #[serde(
        alias = "subscriptionID",
        alias = "SubscriptionId",
        alias = "SubscriptionID"
    )]
    subscription_id: Option<String>,
    #[serde(alias = "tenantID", alias = "TenantId", alias = "TenantID")]
    tenant_id: Option<String>,
    #[serde(alias = "clientID", alias = "ClientId", alias = "ClientID")]
    client_id: Option<String>,
    #[serde(alias = "ClientSecret")]
    client_secret: Option<String>,
    /// A path, as the OpenShift installer writes it, or the PEM itself.
    #[serde(alias = "clientCertificatePath")]
    client_certificate: Option<String>,
    send_certificate_chain: Option<bool>,
}

impl Credentials {
    /// `None` means that the user gave no credentials at all.
    pub fn load(
        file: Option<&Path>,
        method: AuthMethod,
        env: impl Fn(&str) -> Option<String>,
    ) -> Result<Option<Self>, SetupError> {
        let var = |name: &str| filled(env(name));
        let subscription = var("AZURE_SUBSCRIPTION_ID");
        let identity = match (method, file) {
            (AuthMethod::Auto, Some(path)) => return from_file(path, Some(subscription)).map(Some),
            (_, Some(path)) => {
                return Err(SetupError::new(
                    format!(
                        "both the credentials file {} and another way to sign in to Azure were given",
                        secret_file(path)
                    ),
                    "choose one",
                ));
            }
            (AuthMethod::Auto, None) => from_variables(var)?,
            (AuthMethod::ManagedIdentity, None) => Some(Identity::Managed {
                client: var("AZURE_CLIENT_ID"),
            }),
            (AuthMethod::AzureCli, None) => Some(Identity::AzureCli {
                tenant: var("AZURE_TENANT_ID"),
            }),
        };
        Ok(identity.map(|identity| Self {
            identity,
            subscription,
        }))
    }

    /// From a file that need not name a subscription.
    pub fn from_file(path: &Path) -> Result<Self, SetupError> {
        from_file(path, None)
    }

    /// The same from one key of a Secret. Whoever writes the Secret must not be able to borrow one of
    /// this machine's files, so a certificate's path can name only another key.
    pub fn from_secret(
        name: &str,
        data: &BTreeMap<String, Vec<u8>>,
        key: &str,
    ) -> Result<Self, SetupError> {
        let read = |key: &str| {
            let value = data.get(key).ok_or("is not in the Secret")?;
            within_limit(value.clone())
        };
        parse(name, read(key), read, None)
    }

    /// The same secret, certificate or token, for another tenant or application.
    pub fn acting_as(
        mut self,
        other_tenant: Option<&String>,
        other_client: Option<&String>,
    ) -> Result<Self, SetupError> {
        match &mut self.identity {
            Identity::ClientSecret { tenant, client, .. }
            | Identity::Certificate { tenant, client, .. }
            | Identity::Workload { tenant, client, .. } => {
                *tenant = other_tenant.unwrap_or(tenant).clone();
                *client = other_client.unwrap_or(client).clone();
            }
            Identity::Managed { client } if other_tenant.is_none() => {
                *client = other_client.cloned().or(client.take());
            }
            Identity::AzureCli { tenant } if other_client.is_none() => {
                *tenant = other_tenant.cloned().or(tenant.take());
            }
            _ => {
                return Err(SetupError::new(
                    "a managed identity has one tenant, and the Azure CLI one account",
                    "leave out tenantId or clientId",
                ));
            }
        }
        Ok(self)
    }

    /// The file's subscription, otherwise `AZURE_SUBSCRIPTION_ID`.
    pub fn subscription(&self) -> Option<&str> {
        self.subscription.as_deref()
    }
}

/// Secrets cannot be hashed, and equality tells those apart.
impl Hash for Credentials {
    fn hash<H: Hasher>(&self, state: &mut H) {
        if let Identity::ClientSecret { tenant, client, .. }
        | Identity::Certificate { tenant, client, .. }
        | Identity::Workload { tenant, client, .. } = &self.identity
        {
            (tenant, client).hash(state);
        }
    }
}

/// A file's bytes, or the end of a sentence that says why not.
type Content = Result<Vec<u8>, String>;

fn within_limit(bytes: Vec<u8>) -> Content {
    match bytes.len() as u64 > MAX_FILE_KIB * 1024 {
        true => Err(format!("is larger than {MAX_FILE_KIB} KiB")),
        false => Ok(bytes),
    }
}

fn read(path: &Path) -> Content {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_KIB * 1024 + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("cannot be read: {error}"))?;
    within_limit(bytes)
}

fn certificate(
    path: &str,
    read: impl Fn(&str) -> Content,
    sends_chain: bool,
) -> Result<Certificate, SetupError> {
    if path.contains("-----BEGIN ") {
        return Certificate::parse("in place of a path", path.as_bytes(), sends_chain);
    }
    let name = secret_file(path.as_ref());
    let bytes = read(path).map_err(|problem| {
        SetupError::new(
            format!("the certificate {name} {problem}"),
            "name a PEM file with the private key and its certificate",
        )
    })?;
    Certificate::parse(&name, &bytes, sends_chain)
}

/// `None` if no subscription is wanted; otherwise the one to take if the file names none.
type Fallback = Option<Option<String>>;

fn from_file(path: &Path, fallback: Fallback) -> Result<Credentials, SetupError> {
    let beside = |name: &str| read(&path.parent().unwrap_or(path).join(name));
    let name = format!("the Azure credentials file {}", secret_file(path));
    parse(&name, read(path), beside, fallback)
}

fn parse(
    name: &str,
    content: Content,
    beside: impl Fn(&str) -> Content,
    fallback: Fallback,
) -> Result<Credentials, SetupError> {
    let bad = |problem: String| SetupError::new(format!("{name} {problem}"), FILE_SHAPE);
    let bytes = content.map_err(bad)?;
    // The parser's own message quotes the file, and so perhaps the secret.
    let file = serde_saphyr::from_reader::<_, Option<CredentialsFile>>(bytes.as_slice())
        .map_err(|error| match error.location() {
            Some(at) => bad(format!("is malformed at line {}", at.line())),
            None => bad("is malformed".into()),
        })?
        .unwrap_or_default();

    // HyperShift reads only the secret.
    let secret = filled(file.client_secret);
    let (has_secret, has_subscription) = (secret.is_some(), fallback.is_some());
    let values = [
        fallback.map_or(Some(String::new()), |it| {
            filled(file.subscription_id).or(it)
        }),
        filled(file.tenant_id),
        filled(file.client_id),
        secret.or(filled(file.client_certificate)),
    ];
    let keys = ["subscriptionId", "tenantId", "clientId", "clientSecret"];
    let [subscription, tenant, client, proof] =
        all_of(keys, values).map_err(|missing| bad(format!("has no {missing}")))?;
    let identity = match has_secret {
        true => Identity::ClientSecret {
            tenant,
            client,
            secret: proof.into(),
        },
        false => Identity::Certificate {
            tenant,
            client,
            certificate: certificate(&proof, beside, file.send_certificate_chain == Some(true))?,
        },
    };
    Ok(Credentials {
        identity,
        subscription: has_subscription.then_some(subscription),
    })
}

fn from_variables(var: impl Fn(&str) -> Option<String>) -> Result<Option<Identity>, SetupError> {
    let secret = var("AZURE_CLIENT_SECRET");
    let has_secret = secret.is_some();
    let token_file = var("AZURE_FEDERATED_TOKEN_FILE").filter(|_| !has_secret);
    let has_token = token_file.is_some();
    // The SDK would quote it as a path that it cannot read.
    let is_token = |path: &Path| is_content(path) && !path.exists();
    if token_file.as_deref().map(Path::new).is_some_and(is_token) {
        return Err(SetupError::new(
            "AZURE_FEDERATED_TOKEN_FILE seems to hold a token",
            "set it to the path of a file that holds the token",
        ));
    }
    let proof = secret
        .or(token_file)
        .or(var("AZURE_CLIENT_CERTIFICATE_PATH"));
    let values = [var("AZURE_TENANT_ID"), var("AZURE_CLIENT_ID"), proof];
    if values.iter().all(Option::is_none) {
        return Ok(None);
    }
    let names = [
        "AZURE_TENANT_ID",
        "AZURE_CLIENT_ID",
        "AZURE_CLIENT_SECRET or AZURE_FEDERATED_TOKEN_FILE or AZURE_CLIENT_CERTIFICATE_PATH",
    ];
    let [tenant, client, proof] = all_of(names, values).map_err(|missing| {
        SetupError::new(
            "the AZURE_* variables are incomplete",
            format!("set {missing}, or pass --azure-creds"),
        )
    })?;
    Ok(Some(if has_secret {
        Identity::ClientSecret {
            tenant,
            client,
            secret: proof.into(),
        }
    } else if has_token {
        Identity::Workload {
            tenant,
            client,
            token_file: proof.into(),
        }
    } else {
        let sends_chain = var("AZURE_CLIENT_SEND_CERTIFICATE_CHAIN")
            .is_some_and(|it| it == "1" || it.eq_ignore_ascii_case("true"));
        Identity::Certificate {
            tenant,
            client,
            certificate: certificate(&proof, |path| read(path.as_ref()), sends_chain)?,
        }
    }))
}

/// Every value, or the names of those that are missing.
fn all_of<const N: usize>(
    names: [&str; N],
    values: [Option<String>; N],
) -> Result<[String; N], String> {
    let missing: Vec<_> = names
        .into_iter()
        .zip(&values)
        .filter_map(|(name, value)| value.is_none().then_some(name))
        .collect();
    if missing.is_empty() {
        Ok(values.map(Option::unwrap_or_default))
    } else {
        Err(missing.join(", "))
    }
}
