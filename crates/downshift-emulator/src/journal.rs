//! The evidence that an auditor reads. Ids are spelt as they were seeded.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::{Kind, Method};

/// Something that exists: a group, a resource, a child, a record set, an assignment or a lock.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Existing {
    pub id: String,
    pub kind: Kind,
    pub tags: BTreeMap<String, String>,
    pub etag: Option<String>,
    /// Whether a deletion of it is in flight.
    pub deleting: bool,
}

/// One ARM request. Sign-ins are counted by [`Principal::sign_ins`](crate::Principal::sign_ins).
#[derive(Clone, Debug)]
pub struct JournalEntry {
    /// When it was answered.
    pub time: Timestamp,
    /// The caller's name; `None` without a token that Entra issued.
    pub principal: Option<String>,
    pub method: Method,
    /// Percent-decoded, in the caller's spelling, without the query.
    pub path: String,
    pub query: String,
    /// `None` if no reply was sent.
    pub status: Option<u16>,
    /// The error code in the reply.
    pub code: Option<String>,
    pub if_match: Option<String>,
    /// The `x-ms-request-id` of a reply over HTTPS.
    pub request_id: Option<String>,
    pub answered_by: AnsweredBy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AnsweredBy {
    Service,
    Quota,
    /// An injected fault replaced or withheld the reply.
    Fault,
}

/// Something that ceased to exist.
#[derive(Clone, Debug)]
pub struct Removal {
    pub id: String,
    pub kind: Kind,
    pub tags: BTreeMap<String, String>,
    /// When it went, which for a long-running deletion is after the request.
    pub time: Timestamp,
    /// Whose request started the deletion; `None` for [`Subscription::remove`](crate::Subscription::remove).
    pub principal: Option<String>,
    /// The id whose deletion was asked for: its own, its parent's or its group's.
    pub requested: String,
}
