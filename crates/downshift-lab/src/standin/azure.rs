//! Azure as upstream's controllers see it: any 404 means deleted.
//!
//! `DeleteResource` in kubernetes-sigs/cluster-api-provider-azure `azure/services/async/async.go`.

use std::time::Duration;

use anyhow::Result;
use downshift_emulator::{Client, Principal, Subscription};
use serde_json::Value;

#[derive(Clone)]
pub struct Caller(Client);

impl Caller {
    pub fn new(subscription: &Subscription, principal: &Principal) -> Self {
        Self(subscription.client(principal))
    }

    pub async fn get(&self, id: &str) -> Result<Option<Value>> {
        match self.0.get(id).await {
            Err(failure) if failure.is_404() => Ok(None),
            answer => Ok(Some(answer?)),
        }
    }

    pub async fn delete_and_wait(&self, id: &str) -> Result<()> {
        match self.0.delete(id).await {
            Err(failure) if failure.is_404() => Ok(()),
            answer => Ok(answer?),
        }
    }

    /// Whether the deletion ended within `patience`. If not, it goes on.
    pub async fn delete(&self, id: &str, patience: Duration) -> Result<bool> {
        let ended = tokio::time::timeout(patience, self.delete_and_wait(id)).await;
        Ok(ended.ok().transpose()?.is_some())
    }
}
