//! Whom the API server takes downshift for.

use std::time::Duration;

use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use kube::Api;
use tokio::time::timeout;

use crate::Kube;

const PATIENCE: Duration = Duration::from_secs(10);

impl Kube {
    /// Under impersonation, the user who is impersonated. `None` if that is nobody and the API server
    /// does not say, as one older than 1.28 cannot. It is asked only once, since every deletion
    /// waits for the answer.
    pub async fn user(&self) -> Option<String> {
        let ask = async || {
            let api = Api::<SelfSubjectReview>::all(self.client.clone());
            let (params, review) = Default::default();
            let answer = timeout(PATIENCE, api.create(&params, &review)).await;
            answer.ok()?.ok()?.status?.user_info?.username
        };
        let told = self.user.get_or_init(ask).await.clone();
        told.or_else(|| self.impersonated.as_deref().map(str::to_owned))
    }
}
