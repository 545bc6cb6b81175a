//! The Secrets that downshift reads: the credentials that `--secret-creds` or the credentials map names.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Secret;
use kube::Api;

use crate::client::ask;
use crate::{Kube, KubeError};

impl Kube {
    pub async fn secret(
        &self,
        namespace: &str,
        name: &str,
    ) -> Result<BTreeMap<String, String>, KubeError> {
        let data = self.secret_bytes(namespace, name).await?.into_iter();
        Ok(data
            .map(|(key, value)| (key, String::from_utf8_lossy(&value).into_owned()))
            .collect())
    }

    pub async fn secret_bytes(
        &self,
        namespace: &str,
        name: &str,
    ) -> Result<BTreeMap<String, Vec<u8>>, KubeError> {
        let secret =
            ask(Api::<Secret>::namespaced(self.client.clone(), namespace).get(name)).await?;
        let data = secret.data.unwrap_or_default().into_iter();
        Ok(data.map(|(key, value)| (key, value.0)).collect())
    }
}
