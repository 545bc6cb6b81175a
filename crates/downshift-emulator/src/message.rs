//! Requests and replies, apart from how they travel.

use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use url::form_urlencoded;

use crate::{Method, id};

pub(crate) struct Request {
    pub method: Method,
    /// As sent, for links that repeat it.
    pub raw_path: String,
    pub path: String,
    pub key: String,
    pub query: String,
    pub if_match: Option<String>,
    /// Only one that came over HTTPS has it.
    pub id: Option<String>,
}

impl Request {
    pub fn new(method: Method, path_and_query: &str, if_match: Option<&str>) -> Self {
        let (raw_path, query) = path_and_query
            .split_once('?')
            .unwrap_or((path_and_query, ""));
        let decoded = percent_decode_str(raw_path).decode_utf8_lossy();
        let path = format!("/{}", decoded.trim_matches('/'));
        Request {
            method,
            raw_path: raw_path.into(),
            key: id::key(&path),
            path,
            query: query.into(),
            if_match: if_match.map(Into::into),
            id: None,
        }
    }

    pub fn parameter(&self, name: &str) -> Option<String> {
        form_urlencoded::parse(self.query.as_bytes())
            .find(|(key, _)| key.eq_ignore_ascii_case(name))
            .map(|(_, value)| value.into_owned())
    }

    pub fn is_read(&self) -> bool {
        matches!(self.method, Method::GET | Method::HEAD)
    }

    pub fn expands(&self, field: &str) -> bool {
        self.parameter("$expand").is_some_and(|fields| {
            fields
                .split(',')
                .any(|asked| asked.trim().eq_ignore_ascii_case(field))
        })
    }

    /// The page's number, from 1, and the key after which it starts.
    pub fn cursor(&self) -> (usize, String) {
        let parse = |token: String| {
            let (page, after) = token.split_once('~')?;
            Some((page.parse().ok()?, after.to_owned()))
        };
        self.parameter("$skiptoken")
            .and_then(parse)
            .unwrap_or((1, String::new()))
    }
}

/// An HTTP reply.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reply {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: String,
}

impl Reply {
    pub fn empty(status: u16) -> Self {
        Reply {
            status,
            headers: Vec::new(),
            body: String::new(),
        }
    }

    pub fn json(status: u16, body: &Value) -> Self {
        Reply::text(status, "application/json; charset=utf-8", body.to_string())
    }

    pub fn text(status: u16, content_type: &str, body: impl Into<String>) -> Self {
        Reply {
            body: body.into(),
            ..Reply::empty(status)
        }
        .with_header("content-type", content_type)
    }

    /// An error in ARM's usual `error` wrapper.
    pub fn error(status: u16, code: &str, message: &str) -> Self {
        Reply::json(
            status,
            &json!({"error": {"code": code, "message": message}}),
        )
    }

    /// An error without the wrapper, as DNS sends them.
    /// Not checked against a recording.
    pub fn bare_error(status: u16, code: &str, message: &str) -> Self {
        Reply::json(status, &json!({"code": code, "message": message}))
    }

    /// An error from ARM itself rather than from a provider.
    /// The header is recorded on 404s in kubernetes-sigs/cloud-provider-azure
    /// `pkg/azclient/diskclient/testdata/AZURECLOUD.yaml`.
    pub(crate) fn gateway_error(status: u16, code: &str, message: &str) -> Self {
        Reply::error(status, code, message).with_header("x-ms-failure-cause", "gateway")
    }

    pub fn with_header(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.push((name.into(), value.to_string()));
        self
    }

    pub(crate) fn with_retry_after(self, seconds: Option<u32>) -> Self {
        match seconds {
            Some(seconds) => self.with_header("retry-after", seconds),
            None => self,
        }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers
            .iter()
            .find(|(key, _)| key.eq_ignore_ascii_case(name))
            .map(|(_, value)| value.as_str())
    }

    /// The body, or null if it is not JSON.
    pub fn value(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }

    /// The error's code, wrapped or not.
    pub fn code(&self) -> Option<String> {
        self.error_value()["code"].as_str().map(Into::into)
    }

    pub(crate) fn error_value(&self) -> Value {
        let body = self.value();
        body.get("error")
            .filter(|error| error.is_object())
            .cloned()
            .unwrap_or(body)
    }
}
