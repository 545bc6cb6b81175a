//! Leader election. A leader that cannot renew stops by its own clock, before any standby may start.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use downshift_kube::{Holder, KubeError, Lease};
use parking_lot::Mutex;
use prometheus_client::metrics::gauge::Gauge;
use tokio::time::{Instant, sleep, timeout, timeout_at};

const LONGEST_RETRY: Duration = Duration::from_secs(2);
const RELEASE_TIME: Duration = Duration::from_secs(5);

/// Until when this process may act. Once over, it never resumes.
#[derive(Clone)]
pub struct Tenure(Arc<Mutex<Instant>>);

impl Tenure {
    fn until(&self) -> Instant {
        *self.0.lock()
    }

    fn extend(&self, until: Instant) {
        let mut current = self.0.lock();
        if Instant::now() < *current {
            *current = until;
        }
    }

    pub fn end(&self) {
        *self.0.lock() = Instant::now();
    }

    /// Runs `work` only within the tenure. The check comes before each poll: a process that was
    /// frozen wakes with every timer due at once, and the Lease's need not fire first.
    pub fn guard<F: Future>(&self, work: F) -> impl Future<Output = F::Output> + use<F> {
        let (tenure, mut work) = (self.clone(), Box::pin(work));
        poll_fn(move |context| match Instant::now() < tenure.until() {
            true => work.as_mut().poll(context),
            false => Poll::Pending,
        })
    }
}

pub struct Election {
    lease: Lease,
    /// Failed attempts in a row.
    errors: Gauge,
    /// What was last logged, so that a standby says it once.
    news: String,
}

impl Election {
    pub fn new(lease: Lease, errors: Gauge) -> Self {
        Self {
            lease,
            errors,
            news: String::new(),
        }
    }

    /// With a Lease of 15 s these are client-go's 2 s and 10 s.
    fn retry_period(&self) -> Duration {
        (self.lease.duration() * 2 / 15).min(LONGEST_RETRY)
    }

    fn renew_deadline(&self) -> Duration {
        self.lease.duration() * 2 / 3
    }

    fn is_news(&mut self, news: &str) -> bool {
        std::mem::replace(&mut self.news, news.to_owned()) != news
    }

    /// Who holds the Lease, if that could be learnt, and how long a claim made now is good for.
    async fn claim(&mut self) -> Option<(Holder, Instant)> {
        let until = Instant::now() + self.renew_deadline();
        let claimed = timeout(self.renew_deadline() / 2, self.lease.claim()).await;
        let why = match claimed {
            Ok(Ok(holder)) => {
                self.errors.set(0);
                return Some((holder, until));
            }
            Ok(Err(KubeError::Conflict(_))) => return None,
            Ok(Err(error)) => error.to_string(),
            Err(_) => "the API server did not answer in time".to_owned(),
        };
        self.errors.inc();
        if self.is_news(&why) {
            tracing::warn!(why, "cannot claim the Lease; will try again");
        }
        None
    }

    pub async fn win(&mut self) -> Tenure {
        loop {
            match self.claim().await {
                Some((Holder::Us, until)) => {
                    self.news.clear();
                    return Tenure(Arc::new(Mutex::new(until)));
                }
                Some((Holder::Other(leader), _)) if self.is_news(&leader) => {
                    tracing::info!(leader, "standing by");
                }
                _ => {}
            }
            sleep(self.retry_period()).await;
        }
    }

    /// Renews the Lease for as long as it can, and says why it no longer could.
    pub async fn hold(&mut self, tenure: &Tenure) -> String {
        while Instant::now() < tenure.until() {
            let renewal = async {
                sleep(self.retry_period()).await;
                self.claim().await
            };
            match timeout_at(tenure.until(), renewal).await {
                Ok(Some((Holder::Us, until))) => tenure.extend(until),
                Ok(Some((Holder::Other(leader), _))) => return format!("{leader} holds it"),
                Ok(None) | Err(_) => {}
            }
        }
        "it could not be renewed in time".to_owned()
    }

    /// If this fails the Lease simply runs out.
    pub async fn resign(self) {
        let _ = timeout(RELEASE_TIME, self.lease.release()).await;
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn work_is_not_polled_once_the_tenure_is_over_even_if_a_renewal_comes_late() {
        let far = Instant::now() + Duration::from_hours(1);
        let tenure = Tenure(Arc::new(Mutex::new(far)));
        assert_eq!(tenure.guard(async { 1 }).now_or_never(), Some(1));
        tenure.end();
        tenure.extend(far);
        assert_eq!(tenure.guard(async { 1 }).now_or_never(), None);
    }
}
