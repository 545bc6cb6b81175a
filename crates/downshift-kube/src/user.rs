//! Whom the API server takes downshift for.

use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use kube::Api;

use crate::Kube;
use crate::client::timed;

impl Kube {
    /// `None` if the API server does not say, as one older than 1.28 cannot. It is asked once.
    pub async fn user(&self) -> Option<String> {
        let ask = async || {
            let api = Api::<SelfSubjectReview>::all(self.client.clone());
            match timed(api.create(&Default::default(), &Default::default())).await {
                Ok(review) => Ok(review.status.and_then(|it| it.user_info?.username)),
                Err(error) if error.is_transient() => Err(error),
                Err(_) => Ok(None),
            }
        };
        self.user.get_or_try_init(ask).await.ok()?.clone()
    }
}
