//! What `history` shows of one deletion. Users know it as a receipt.
//!
//! It only tells: no plan and no proof reads it.

mod chapter;
mod lots;
#[cfg(test)]
mod tests;

use derive_more::Display;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::chapter::Chapter;
pub use self::lots::{Disposal, Lot};
use crate::model::{ClusterName, Platform};

const FORMAT_VERSION: u32 = 1;
const MOST_CAUSES: usize = 5;
const MOST_RUNS: usize = 10;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Chronicle {
    format_version: u32,
    #[serde(flatten)]
    pub cluster: ClusterName,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
    #[serde(rename = "infraID")]
    pub infra_id: String,
    pub platform: Platform,
    pub result: Conclusion,
    pub deleting_since: Timestamp,
    /// When a run first saw the last of the cluster's objects gone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<Timestamp>,
    pub updated_at: Timestamp,
    /// Whether any run came as far as Force.
    pub forced: bool,
    /// The root cause first.
    pub causes: Vec<Obstruction>,
    /// The runs that added something: the first, and the latest.
    pub runs: Vec<Turn>,
    #[serde(default)]
    pub runs_omitted: u32,
    pub items: Vec<Lot>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, Serialize, Deserialize)]
pub enum Conclusion {
    Unfinished,
    Gone,
    Leaked,
    /// Gone, but for leaks that the user dropped from the ledger.
    Forgotten,
    HandedOver,
    /// The resources of no known cluster.
    Swept,
}

/// A cause. Its code is text, so that a later release's can be shown.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Obstruction {
    pub code: String,
    pub detail: String,
}

/// One run's part in a deletion.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    pub started: Timestamp,
    pub ended: Timestamp,
    #[serde(flatten)]
    pub author: Author,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Author {
    /// Without its arguments, which may hold a secret.
    pub command: String,
    /// `None` if the API server did not say.
    pub kubernetes_user: Option<String>,
    /// Only for a run that deleted something in the cloud.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cloud_user: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum BadChronicle {
    #[error(
        "it has format version {0}, and this downshift reads {FORMAT_VERSION}; use a newer one"
    )]
    Newer(u32),
    #[error("it is not a receipt: {0}")]
    Malformed(#[from] serde_json::Error),
    #[error("its counts do not agree with its lists")]
    Miscounted,
}

impl Chronicle {
    pub fn decode(json: &str) -> Result<Self, BadChronicle> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Header {
            format_version: u32,
        }
        let version = serde_json::from_str::<Header>(json)?.format_version;
        if version > FORMAT_VERSION {
            return Err(BadChronicle::Newer(version));
        }
        let chronicle: Self = serde_json::from_str(json)?;
        match chronicle.items.iter().all(Lot::adds_up) {
            true => Ok(chronicle),
            false => Err(BadChronicle::Miscounted),
        }
    }

    /// `earlier` with `chapter` taken in, or `None` if that tells nothing new. So a run that is
    /// repeated, or whose write is, counts nothing twice.
    pub fn continued(earlier: Option<&Self>, chapter: &Chapter) -> Option<Self> {
        let mut next = earlier.cloned().unwrap_or_else(|| Self::open(chapter));
        let has_moved = lots::merge(&mut next.items, chapter);
        next.forced |= chapter.forced;
        for cause in &chapter.causes {
            let is_new = next.causes.iter().all(|known| known.code != cause.code);
            if is_new && next.causes.len() < MOST_CAUSES {
                next.causes.push(cause.clone());
            }
        }
        next.conclude(chapter);
        let headline = |it: &Self| (it.result, it.forced, it.causes.len());
        let is_news = has_moved || earlier.is_none_or(|it| headline(it) != headline(&next));
        next.updated_at = next.updated_at.max(chapter.ended);
        is_news.then_some(next)
    }

    fn open(chapter: &Chapter) -> Self {
        let cluster = &chapter.cluster;
        Self {
            format_version: FORMAT_VERSION,
            cluster: cluster.name.clone(),
            uid: cluster.uid.clone(),
            infra_id: cluster.infra_id.clone(),
            platform: cluster.platform,
            result: Conclusion::Unfinished,
            deleting_since: chapter.deleting_since,
            finished_at: None,
            updated_at: chapter.ended,
            forced: false,
            causes: Vec::new(),
            runs: Vec::new(),
            runs_omitted: 0,
            items: Vec::new(),
        }
    }

    fn conclude(&mut self, chapter: &Chapter) {
        use Conclusion::*;
        let reached = match (self.result, chapter.reached) {
            (earlier, Unfinished) | (earlier @ HandedOver, Forgotten) => earlier,
            (_, reached) => reached,
        };
        self.result = match reached {
            Unfinished | HandedOver | Swept => reached,
            _ if self.count(Disposal::Left) > 0 => Leaked,
            _ if self.count(Disposal::Forgotten) > 0 => Forgotten,
            _ => Gone,
        };
        if !matches!(self.result, Unfinished | Swept) {
            self.finished_at.get_or_insert(chapter.ended);
        }
    }

    /// Says who wrote `chapter`. A run that writes twice is listed once.
    pub fn sign(&mut self, chapter: &Chapter, author: Author) {
        let (started, ended) = (chapter.started, chapter.ended);
        (self.runs).retain(|it| (it.started, &it.author.command) != (started, &author.command));
        self.runs.push(Turn {
            started,
            ended,
            author,
        });
        while self.runs.len() > MOST_RUNS {
            self.runs.remove(1);
            self.runs_omitted = self.runs_omitted.saturating_add(1);
        }
    }

    pub fn count(&self, fate: Disposal) -> usize {
        let lots = self.items.iter().filter(|lot| lot.fate == fate);
        lots.map(|lot| lot.count).sum()
    }

    /// Without what only a merge needs.
    pub fn for_show(mut self) -> Self {
        self.items.iter_mut().for_each(|lot| lot.digests.clear());
        self
    }
}
