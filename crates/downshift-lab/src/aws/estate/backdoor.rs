//! The lab's own way into moto's process, which `lab_moto/` adds.
//!
//! One request there makes a whole estate, and can give each resource a creation time. AWS's API
//! can do neither.

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::aws::{AWS_REGION, Account, AwsRequest, AwsService, Moto};

const PACKAGE: &str = "lab_moto";

/// Writes the Python package into `dir`.
pub fn install(dir: &Path) -> Result<()> {
    macro_rules! sources {
        ($($name:literal)*) => { [$(($name, include_str!(concat!("lab_moto/", $name)))),*] };
    }
    let package = dir.join(PACKAGE);
    std::fs::create_dir_all(&package)?;
    for (name, source) in sources!(
        "__init__.py" "balancers.py" "buckets.py" "compute.py" "dns.py" "iam.py" "network.py"
        "registry.py" "sharing.py"
    ) {
        std::fs::write(package.join(name), source)?;
    }
    Ok(())
}

/// How a resource compares with how the lab left it.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Condition {
    pub exists: bool,
    pub changed: bool,
    pub protected: bool,
    removed: Option<f64>,
}

impl Condition {
    /// When a stand-in or a test removed it, if one did.
    pub fn removed_by_lab(&self) -> Option<Timestamp> {
        Some(Timestamp::UNIX_EPOCH + Duration::from_secs_f64(self.removed?))
    }
}

fn seconds(time: Timestamp) -> f64 {
    time.as_duration().as_secs_f64()
}

impl Moto {
    async fn operate<T: DeserializeOwned>(&self, operation: &str, arguments: Value) -> Result<T> {
        let path = format!("/downshift-lab/{operation}");
        let request = AwsRequest::rest(AwsService::Ram, "POST", &path, arguments.to_string());
        let (status, body) = self.request(Account::Customer, &request).await?;
        ensure!(status == 200, "moto could not {operation}: {body}");
        Ok(serde_json::from_str(&body)?)
    }

    /// Returns each step's id, and the other ids that name it.
    pub(super) async fn make(
        &self,
        steps: &[Value],
        made: Timestamp,
    ) -> Result<Vec<(String, Vec<String>)>> {
        (self.operate("make", json!({"steps": steps, "made": seconds(made)}))).await
    }

    pub async fn inspect<'a>(&self, ids: &[&'a str]) -> Result<HashMap<&'a str, Condition>> {
        let conditions: Vec<_> = self.on_all("inspect", ids).await?;
        Ok(ids.iter().copied().zip(conditions).collect())
    }

    pub async fn has(&self, id: &str) -> Result<bool> {
        Ok(self.inspect(&[id]).await?[id].exists)
    }

    /// Removes them whatever depends on them. The auditor does not blame the product for that.
    pub async fn remove(&self, ids: &[&str]) -> Result<()> {
        self.on_all("remove", ids).await
    }

    /// Removes them without a trace.
    pub async fn purge(&self, ids: &[&str]) -> Result<()> {
        self.on_all("purge", ids).await
    }

    /// With no ids moto is not asked, and so not started.
    async fn on_all<T: DeserializeOwned + Default>(&self, what: &str, ids: &[&str]) -> Result<T> {
        match ids {
            [] => Ok(T::default()),
            _ => self.operate(what, json!({"ids": ids})).await,
        }
    }

    /// An id that the lab did not make is taken for an EC2 resource of the customer's.
    pub async fn set_tag(&self, id: &str, key: &str, value: Option<&str>) -> Result<()> {
        let (account, region) = (Account::Customer.id(), AWS_REGION);
        let arguments =
            json!({"id": id, "key": key, "value": value, "account": account, "region": region});
        self.operate("tag", arguments).await
    }

    pub async fn set_times(&self, ids: &[&str], made: Timestamp) -> Result<()> {
        (self.operate("redate", json!({"ids": ids, "made": seconds(made)}))).await
    }
}
