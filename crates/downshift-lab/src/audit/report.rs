//! The verdict.

use std::fmt;

/// A promise that a finding breaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Promise {
    NoSilentLeak,
    NoBystander,
    NoDataDeletedUnasked,
    NothingInUseDeleted,
    /// The part of "no bystander" and "always resumable" that makes races safe.
    GuardedWrites,
    NothingStranded,
    HonestEnding,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Finding {
    pub promise: Promise,
    pub detail: String,
}

impl Promise {
    pub(super) fn broken(self, detail: String) -> Finding {
        Finding {
            promise: self,
            detail,
        }
    }
}

/// The product's requests.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// To the API server, of any verb.
    pub requests: usize,
    pub writes: usize,
    pub lists: usize,
    pub watches: usize,
    pub cloud_requests: usize,
    pub cloud_deletes: usize,
    /// Cloud requests that were answered 429.
    pub throttled: usize,
    /// The three above are Azure's.
    pub aws_requests: usize,
    pub aws_throttled: usize,
}

#[derive(Clone, Debug)]
pub struct Report {
    pub targets: usize,
    /// Targets whose HostedCluster, NodePools and namespace have all gone.
    pub gone: usize,
    /// The scene's other clusters.
    pub bystanders: usize,
    /// Cloud resources of those gone that should have gone too, whether or not they are listed as leaks.
    pub survivors: Vec<String>,
    /// Their data that rightly stays until the user decides.
    pub retained: Vec<String>,
    pub findings: Vec<Finding>,
    pub counts: Counts,
}

impl Report {
    /// No promise is broken. Clusters and leaks may remain, if the product said so.
    pub fn is_clean(&self) -> bool {
        self.findings.is_empty()
    }

    pub fn breaks(&self, promise: Promise) -> bool {
        self.findings
            .iter()
            .any(|finding| finding.promise == promise)
    }

    #[track_caller]
    pub fn assert_clean(&self) -> &Self {
        assert!(self.is_clean(), "the audit is not clean\n{self}");
        self
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            requests,
            writes,
            lists,
            watches,
            cloud_requests,
            cloud_deletes,
            throttled,
            aws_requests,
            aws_throttled,
        } = self;
        write!(
            f,
            "Kubernetes {requests} ({writes} writes, {lists} lists, {watches} watches), "
        )?;
        if *aws_requests > 0 {
            write!(f, "AWS {aws_requests} ({aws_throttled} throttled), ")?;
        }
        write!(
            f,
            "Azure {cloud_requests} ({cloud_deletes} deletes, {throttled} throttled)"
        )
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 20;
        writeln!(f, "Audit: {} of {} clusters gone", self.gone, self.targets)?;
        let leaks = match self.survivors.len() {
            0 => "no cloud resource leaked".to_owned(),
            count => format!("{count} cloud resources remain, none of them silently"),
        };
        let data = match self.retained.len() {
            0 => "no data deleted unasked".to_owned(),
            count => {
                format!("no data deleted unasked ({count} volumes, snapshots and shares kept)")
            }
        };
        let bystanders = format!(
            "no write to anything else ({} other clusters)",
            self.bystanders
        );
        for (promise, kept, broken) in [
            (Promise::NoSilentLeak, leaks.as_str(), "silent leaks"),
            (
                Promise::NothingStranded,
                "no object stranded, finalizers released from the leaves up",
                "stranded objects or wrong order",
            ),
            (Promise::NoBystander, &bystanders, "bystanders touched"),
            (Promise::NoDataDeletedUnasked, &data, "data deleted unasked"),
            (
                Promise::NothingInUseDeleted,
                "nothing deleted that a live cluster uses",
                "resources deleted while in use",
            ),
            (
                Promise::GuardedWrites,
                "every write had a precondition",
                "writes without a precondition",
            ),
            (
                Promise::HonestEnding,
                "the exit status agrees with what is left",
                "a misleading exit status",
            ),
        ] {
            let findings: Vec<_> = self
                .findings
                .iter()
                .filter(|finding| finding.promise == promise)
                .collect();
            if findings.is_empty() {
                writeln!(f, "  ok    {kept}")?;
                continue;
            }
            writeln!(f, "  FAIL  {broken}: {}", findings.len())?;
            for finding in findings.iter().take(SHOWN) {
                writeln!(f, "          {}", finding.detail)?;
            }
            if findings.len() > SHOWN {
                writeln!(f, "          and {} more", findings.len() - SHOWN)?;
            }
        }
        writeln!(f, "Requests: {}", self.counts)
    }
}
