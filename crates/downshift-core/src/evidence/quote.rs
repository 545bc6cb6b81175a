//! One thing that something said is wrong, and what kind of trouble its words show.

use std::sync::LazyLock;

use jiff::civil::DateTime;
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};
use regex::{Regex, RegexSet};
use serde::Serialize;
use serde_json::Value;

use crate::catalog::json::{some_text, text, time};
use crate::model::ObjectRef;
use crate::text::cut;

const LONGEST_TEXT: usize = 1024;
/// One attempt can report several errors, and an Event's time is cut to the second.
const ONE_ATTEMPT: SignedDuration = SignedDuration::from_secs(2);

/// Those that explain the most come first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Symptom {
    NodeDown,
    WebhookDenial,
    WebhookDown,
    IdentityRejected,
    Locked,
    StillInUse,
    OutOfMemory,
    Evicted,
    NodePressure,
    AccessDenied,
    /// By an API server, or in words that one would use.
    Forbidden,
    Throttled,
    ImageMissing,
    Unschedulable,
    CannotMount,
    Crash,
    /// A pod keeps a claim.
    Mounted,
    Other,
}

/// The first that matches counts. An error's code is stable, where its sentence is not.
///
/// A cloud's symptoms leave out what Kubernetes writes too: the API server's bare `Unauthorized`,
/// an eviction's `TooManyRequests`, client-go's `Throttling request took`, and `is being used` or
/// `is in use` of a claim or a snapshot.
#[rustfmt::skip]
const WORDS: [(Symptom, &str); 13] = [
    (Symptom::WebhookDenial, r#"admission webhook "[^"]*" denied|ValidatingAdmissionPolicy '[^']*'.* denied"#),
    (Symptom::WebhookDown, "failed calling webhook"),
    (Symptom::IdentityRejected, "InvalidIdentityToken|WebIdentityErr|AssumeRoleWithWebIdentity|InvalidClientTokenId|ExpiredToken|AuthFailure|AADSTS[0-9]|Credential(: | )authentication failed|invalid_(grant|client)|NoCredentialProviders"),
    (Symptom::Locked, "ScopeLocked|DenyAssignment|deny assignment|OperationNotPermitted|deletion protection"),
    (Symptom::StillInUse, "DependencyViolation|has a dependent object|ExistingVpcEndpointConnections|existing active VPC Endpoint connections|InUse[A-Z.]|[a-z.]InUse|(in use|being used) by ('projects|/subscriptions)/"),
    (Symptom::OutOfMemory, "OOMKill"),
    (Symptom::Evicted, r"\bEvicted\b"),
    (Symptom::AccessDenied, "Unauthorized[A-Z]|AuthorizationFailed|AccessDenied|not authorized to perform|does not have authorization|PERMISSION_DENIED"),
    (Symptom::Forbidden, "is forbidden|Unauthorized|not authorized|the client to provide credentials"),
    (Symptom::Throttled, "Throttling(Exception|:|$)|Requests?Throttled|RequestLimitExceeded|Rate exceeded|(?s:OperationNotAllowed.*TooManyRequests)"),
    (Symptom::ImageMissing, "ErrImagePull|ImagePullBackOff|InvalidImageName|Failed to pull image"),
    (Symptom::Unschedulable, "Unschedulable|FailedScheduling"),
    (Symptom::CannotMount, "FailedMount|FailedAttachVolume|CreateContainerConfigError"),
];

impl Symptom {
    fn of(text: &str) -> Self {
        static SET: LazyLock<Option<RegexSet>> =
            LazyLock::new(|| RegexSet::new(WORDS.map(|(_, words)| words)).ok());
        let first = SET.as_ref().and_then(|it| it.matches(text).iter().next());
        first.map_or(Self::Other, |index| WORDS[index].0)
    }

    /// Whether it would stop the same controllers' work on other objects too.
    pub(super) fn spreads(self) -> bool {
        matches!(self, Self::IdentityRejected | Self::WebhookDown)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Quote {
    /// What it is about.
    pub object: ObjectRef,
    /// Such as `condition Ready=False`.
    pub source: String,
    pub text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<Timestamp>,
    #[serde(skip)]
    pub symptom: Symptom,
    /// Nothing shows that it still holds, so it decides nothing.
    #[serde(rename = "stale", skip_serializing_if = "std::ops::Not::not")]
    pub is_stale: bool,
    /// An Event or a log line stays when its trouble is over. An object's status does not.
    #[serde(skip)]
    is_hearsay: bool,
    /// The time of a log line that gives neither year nor zone.
    #[serde(skip)]
    yearless: Option<DateTime>,
}

/// Controllers do log the credentials that failed them.
fn without_secrets(text: &str) -> String {
    const SECRET: &str = concat!(
        r#"(?i)((?:bearer|basic) +)[\w.~+/=-]{16,}"#,
        r#"|((?:password|passwd|secret|secret_?(?:access_?)?key|account_?key|api_?key|token|assertion|sig|signature)\\?["']?(?:=|:\\?["']|: \\?["'])\\?["']?)[^\s"'&,;\\]+"#,
        r#"|(://[^/\s:@]*:)[^/\s@]+(@)"#,
        r#"|eyJ[\w-]{8,}\.[\w-]+\.[\w-]*|sha256~[\w-]+|-----BEGIN [A-Z ]*KEY(?s:.*)"#,
    );
    static PATTERN: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(SECRET).ok());
    let hidden = |it: &Regex| it.replace_all(text, "$1$2$3[hidden]$4").into_owned();
    PATTERN.as_ref().map(hidden).unwrap_or_default()
}

impl Quote {
    /// `words` are a reason and a message, either of which may be empty.
    pub fn new(
        object: &ObjectRef,
        source: String,
        words: [&str; 2],
        time: Option<Timestamp>,
    ) -> Self {
        let text = match words {
            ["", only] | [only, ""] => only.to_owned(),
            [reason, message] => format!("{reason}: {message}"),
        };
        let text = without_secrets(text.trim());
        Self {
            object: object.clone(),
            source,
            symptom: Symptom::of(&text),
            text: cut(&text, LONGEST_TEXT).into_owned(),
            time,
            is_stale: false,
            is_hearsay: false,
            yearless: None,
        }
    }

    /// For an Event or a log line.
    pub(super) fn hearsay(self, yearless: Option<DateTime>) -> Self {
        Self {
            is_hearsay: true,
            yearless,
            ..self
        }
    }

    /// Its time, which without a year is taken to be in UTC and as close to `near` as can be.
    fn time_near(&self, near: Timestamp) -> Option<Timestamp> {
        let in_year = |year| {
            Offset::UTC
                .to_timestamp(self.yearless?.with().year(year).build().ok()?)
                .ok()
        };
        self.time.or_else(|| {
            let year = Offset::UTC.to_datetime(near).year();
            let times = (year - 1..=year + 1).filter_map(in_year);
            times.min_by_key(|it| it.duration_since(near).abs())
        })
    }

    /// Whether it was only said, and is not known to have been said at `moment` or later.
    pub fn was_last_said_before(&self, moment: Timestamp) -> bool {
        self.is_hearsay && self.time_near(moment) < Some(moment)
    }

    /// Whether it was only said, and its object has since run into another kind of trouble.
    pub(super) fn is_superseded(&self, of_its_object: &[&Self]) -> bool {
        let gap = |other: &Self| {
            let near = self.time.or(other.time)?;
            Some(other.time_near(near)?.duration_since(self.time_near(near)?))
        };
        let mut different = of_its_object.iter().filter(|it| it.symptom != self.symptom);
        self.is_hearsay && different.any(|it| gap(it) > Some(ONE_ATTEMPT))
    }

    /// The same words, about an object that a log line may have named only in part.
    pub(super) fn about(&self, object: &ObjectRef) -> Self {
        Self {
            object: object.clone(),
            ..self.clone()
        }
    }

    /// The lowest explains the most.
    pub fn rank(&self) -> (bool, Symptom) {
        (self.is_stale, self.symptom)
    }

    /// For trouble that its place shows, unless its words show more.
    pub(super) fn at_least(mut self, symptom: Symptom) -> Self {
        self.symptom = self.symptom.min(symptom);
        self
    }

    /// A Warning, of either API group.
    pub(super) fn of_event(event: &Value) -> Option<Self> {
        let first = |fields: &[&str]| fields.iter().find_map(|it| some_text(event.pointer(it)?));
        let field = |name: &str| {
            first(&[
                &format!("/involvedObject/{name}"),
                &format!("/regarding/{name}"),
            ])
        };
        let namespace = field("namespace").unwrap_or_default();
        let object = ObjectRef::named(&field("kind")?, &namespace, &field("name")?);
        let times = [
            &event["series"]["lastObservedTime"],
            &event["lastTimestamp"],
            &event["deprecatedLastTimestamp"],
            &event["eventTime"],
            &event["metadata"]["creationTimestamp"],
        ];
        let message = first(&["/message", "/note"]).unwrap_or_default();
        (event["type"] == "Warning").then(|| {
            let words = [&*text(&event["reason"]), &message];
            let latest = times.into_iter().filter_map(time).max();
            Self::new(&object, "Warning Event".to_owned(), words, latest).hearsay(None)
        })
    }

    /// The name of the webhook or the admission policy that it blames.
    pub fn webhook(&self) -> Option<&str> {
        let starts = ["webhook \"", "ValidatingAdmissionPolicy '"];
        let (_, rest) = starts.iter().find_map(|it| self.text.split_once(it))?;
        rest.split(['"', '\'']).next()
    }

    /// The name and the namespace of the Service that a failed call went to.
    pub fn service(&self) -> Option<(&str, &str)> {
        let (_, address) = self.text.split_once("https://")?;
        address.split_once(".svc")?.0.split_once('.')
    }
}
