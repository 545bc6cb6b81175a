//! Where a cloud is, and how to reach it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use reqwest::{Certificate, NoProxy, Proxy};
use url::Url;

use super::{SetupError, filled};

const AUTHORITY: &str = "AZURE_AUTHORITY_HOST";
const RESOURCE_MANAGER: &str = "AZURE_RESOURCE_MANAGER_ENDPOINT";
const PUBLIC_CLOUD: &str = "AzurePublicCloud";
const STACK_CLOUD: &str = "AzureStackCloud";

struct Cloud {
    name: &'static str,
    resource_manager: &'static str,
    authority: &'static str,
    audience: &'static str,
}

const CLOUDS: [Cloud; 5] = [
    Cloud {
        name: PUBLIC_CLOUD,
        resource_manager: "https://management.azure.com",
        authority: "https://login.microsoftonline.com",
        audience: "https://management.core.windows.net/",
    },
    Cloud {
        name: "AzureUSGovernmentCloud",
        resource_manager: "https://management.usgovcloudapi.net",
        authority: "https://login.microsoftonline.us",
        audience: "https://management.core.usgovcloudapi.net/",
    },
    Cloud {
        name: "AzureChinaCloud",
        resource_manager: "https://management.chinacloudapi.cn",
        authority: "https://login.chinacloudapi.cn",
        audience: "https://management.core.chinacloudapi.cn/",
    },
    Cloud {
        name: "AzureGermanCloud",
        resource_manager: "https://management.microsoftazure.de",
        authority: "https://login.microsoftonline.de",
        audience: "https://management.core.cloudapi.de/",
    },
    Cloud {
        name: "AzureBleuCloud",
        resource_manager: "https://management.sovcloud-api.fr",
        authority: "https://login.sovcloud-identity.fr",
        audience: "https://management.sovcloud-api.fr/",
    },
];

#[derive(Debug, Clone)]
pub struct Endpoints {
    pub(crate) resource_manager: Url,
    pub(crate) authority: Url,
    pub(crate) audience: String,
    /// The other clouds have hourly quotas as well.
    pub(crate) is_public: bool,
    extra_roots: Option<PathBuf>,
    proxy: Option<Proxy>,
}

impl Endpoints {
    /// `cloud_name` is a HostedCluster's `spec.platform.azure.cloud`; empty means the public cloud.
    pub fn resolve(
        cloud_name: &str,
        env: impl Fn(&str) -> Option<String>,
    ) -> Result<Self, SetupError> {
        let var = |name: &str| filled(env(name));
        let name = match cloud_name {
            "" => PUBLIC_CLOUD,
            name => name,
        };
        let cloud = CLOUDS.iter().find(|c| c.name.eq_ignore_ascii_case(name));
        if cloud.is_none() && !name.eq_ignore_ascii_case(STACK_CLOUD) {
            let known = CLOUDS.map(|cloud| cloud.name).join(", ");
            return Err(SetupError::new(
                format!("{name:?} is not an Azure cloud"),
                format!("use one of {known} or {STACK_CLOUD}"),
            ));
        }
        let url = |variable, default: Option<&str>| {
            let text = var(variable).or(default.map(Into::into)).ok_or_else(|| {
                SetupError::new(
                    format!("{STACK_CLOUD} has no fixed endpoints"),
                    format!("set both {AUTHORITY} and {RESOURCE_MANAGER}"),
                )
            })?;
            https_origin(variable, &text)
        };
        let resource_manager = url(RESOURCE_MANAGER, cloud.map(|c| c.resource_manager))?;
        Ok(Self {
            authority: url(AUTHORITY, cloud.map(|c| c.authority))?,
            audience: var("AZURE_RESOURCE_MANAGER_AUDIENCE")
                .or(cloud.map(|c| c.audience.into()))
                .unwrap_or_else(|| resource_manager.to_string()),
            resource_manager,
            is_public: name.eq_ignore_ascii_case(PUBLIC_CLOUD),
            extra_roots: var("SSL_CERT_FILE").map(Into::into),
            proxy: proxy(var)?,
        })
    }

    pub(crate) fn http_client(&self) -> Result<reqwest::Client, SetupError> {
        let mut builder = reqwest::Client::builder()
            .user_agent(concat!("downshift/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(Duration::from_secs(20))
            // Resource Manager itself gives up on a provider after 60 s.
            .timeout(Duration::from_secs(75))
            .redirect(reqwest::redirect::Policy::none())
            .no_proxy();
        if let Some(proxy) = &self.proxy {
            builder = builder.proxy(proxy.clone());
        }
        if let Some(path) = &self.extra_roots {
            builder = builder
                .tls_certs_merge(roots_in(path)?)
                .tls_certs_merge(system_roots());
        }
        builder.build().map_err(|error| {
            SetupError::new(
                format!("cannot set up TLS: {}", crate::wording::root_cause(&error)),
                "install the system's CA certificates, or point SSL_CERT_FILE at a PEM bundle",
            )
        })
    }
}

/// The value is not quoted in the error, because a URL can hold a password.
fn https_origin(variable: &str, text: &str) -> Result<Url, SetupError> {
    let is_bare = |url: &Url| url.as_str() == format!("{}/", url.origin().ascii_serialization());
    Url::parse(text)
        .ok()
        .filter(|url| url.scheme() == "https" && is_bare(url))
        .ok_or_else(|| {
            SetupError::new(
                format!("{variable} is not a plain https URL"),
                "write it as https://HOST or https://HOST:PORT",
            )
        })
}

fn proxy(var: impl Fn(&str) -> Option<String>) -> Result<Option<Proxy>, SetupError> {
    let either_case = |name: &str| var(name).or_else(|| var(&name.to_lowercase()));
    let Some(url) = either_case("HTTPS_PROXY") else {
        return Ok(None);
    };
    let proxy = Proxy::https(url)
        .map_err(|_| SetupError::new("HTTPS_PROXY is not a URL", "write it as http://HOST:PORT"))?;
    let exceptions = either_case("NO_PROXY").and_then(|list| NoProxy::from_string(&list));
    Ok(Some(proxy.no_proxy(exceptions)))
}

fn roots_in(path: &Path) -> Result<Vec<Certificate>, SetupError> {
    let loaded = rustls_native_certs::load_certs_from_paths(Some(path), None);
    let cause = loaded.errors.first().map(|e| crate::wording::root_cause(e));
    let roots: Vec<_> = usable(loaded).collect();
    if roots.is_empty() {
        let cause = cause.unwrap_or_else(|| "it holds no certificate".into());
        return Err(SetupError::new(
            format!("SSL_CERT_FILE {path:?} cannot be used: {cause}"),
            "point it at a PEM bundle, or unset it",
        ));
    }
    Ok(roots)
}

/// Once `SSL_CERT_FILE` is set, the TLS library reads that file instead of the system's store.
fn system_roots() -> impl Iterator<Item = Certificate> {
    openssl_probe::candidate_cert_dirs()
        .flat_map(|dir| usable(rustls_native_certs::load_certs_from_paths(None, Some(dir))))
}

/// One odd certificate in a bundle would otherwise fail the whole client.
fn usable(loaded: rustls_native_certs::CertificateResult) -> impl Iterator<Item = Certificate> {
    loaded
        .certs
        .into_iter()
        .filter(|der| rustls::RootCertStore::empty().add(der.clone()).is_ok())
        .filter_map(|der| Certificate::from_der(&der).ok())
}
