//! How one request travels.

use std::time::Duration;

use async_trait::async_trait;
use reqwest::Method;
use reqwest::header::{HeaderMap, IF_MATCH, RETRY_AFTER};
use serde::de::DeserializeOwned;
use url::Url;

use super::throttle::Remaining;
use super::{ArmError, ErrorKind};
use crate::wording::root_cause;

/// Asking too early costs one refused request, which brings a new `Retry-After`.
const LONGEST_RETRY_AFTER: Duration = Duration::from_mins(5);
const MAX_BODY_MIB: usize = 16;

/// Carries a request to Resource Manager, once, and brings back whatever it answers.
#[async_trait]
pub trait Wire: Send + Sync {
    async fn carry(&self, question: Question<'_>) -> Result<Answer, ArmError>;
}

pub struct Question<'a> {
    pub method: Method,
    pub url: &'a Url,
    pub if_match: Option<&'a str>,
    pub(super) token: Option<&'a str>,
}

impl Question<'_> {
    /// The error for when no answer came.
    pub fn unanswered(&self, why: &str) -> ArmError {
        let origin = self.url.origin().ascii_serialization();
        let message = format!("cannot reach {origin}/: {why}");
        ArmError::new(ErrorKind::Transient, "Unreachable", message)
    }
}

pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Answer {
    pub(super) fn unless_failed(self) -> Result<Self, ArmError> {
        if (200..300).contains(&self.status) {
            return Ok(self);
        }
        let mut error = ArmError::from_answer(self.status, &self.body);
        error.retry_after = self.retry_after();
        error.remaining = Remaining::of(&self.headers);
        Err(error)
    }

    pub(super) fn json<T: DeserializeOwned>(&self) -> Result<T, ArmError> {
        serde_json::from_slice(&self.body).map_err(|error| ArmError::malformed(error.to_string()))
    }

    pub(super) fn link(&self, header: &str) -> Option<Url> {
        self.headers.get(header)?.to_str().ok()?.parse().ok()
    }

    pub(super) fn retry_after(&self) -> Option<Duration> {
        let seconds = self.headers.get(RETRY_AFTER)?.to_str().ok()?.parse().ok()?;
        Some(Duration::from_secs(seconds).min(LONGEST_RETRY_AFTER))
    }
}

#[async_trait]
impl Wire for reqwest::Client {
    async fn carry(&self, question: Question<'_>) -> Result<Answer, ArmError> {
        let mut request = self.request(question.method.clone(), question.url.clone());
        if let Some(token) = question.token {
            request = request.bearer_auth(token);
        }
        if let Some(etag) = question.if_match {
            request = request.header(IF_MATCH, etag);
        }
        let unreachable =
            |error: reqwest::Error| question.unanswered(&root_cause(&error.without_url()));
        let mut response = request.send().await.map_err(unreachable)?;
        let mut answer = Answer {
            status: response.status().as_u16(),
            headers: std::mem::take(response.headers_mut()),
            body: Vec::new(),
        };
        while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
            if answer.body.len() + chunk.len() > MAX_BODY_MIB << 20 {
                return Err(ArmError::malformed(format!(
                    "it is larger than {MAX_BODY_MIB} MiB"
                )));
            }
            answer.body.extend_from_slice(&chunk);
        }
        Ok(answer)
    }
}
