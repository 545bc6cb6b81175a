//! The cause that a run reports when the API server's admission refuses a write of its own.

use jiff::Timestamp;

use crate::advice::{Advice, LIST_WEBHOOKS, command};
use crate::diagnosis::{Cause, CauseCode};
use crate::evidence::Quote;
use crate::model::ObjectRef;
use crate::view::View;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Admission {
    Denied,
    /// A webhook that fails closed could not be asked.
    Unanswered,
}

/// `words` are the API server's, about a write to `object`.
pub fn refused_write(
    view: &View,
    object: &ObjectRef,
    (admission, words): (Admission, &str),
    now: Timestamp,
) -> Cause {
    let source = "the API server's answer to downshift".to_owned();
    let quote = Quote::new(object, source, ["", words], Some(now));
    let check = quote.webhook().unwrap_or("in the API server");
    let advice = match admission {
        Admission::Denied => Advice::new(
            format!("the admission check {check} denies downshift's write to {object}"),
            "Run downshift as an account that it admits, or delete the cluster through the service that owns it. It would deny --force too, and removing the check unguards every other cluster. See what it asks",
            match words.contains("ValidatingAdmissionPolicy") {
                true => command("kubectl describe validatingadmissionpolicy {}", &[check]),
                false => Some(LIST_WEBHOOKS.to_owned()),
            },
        ),
        Admission::Unanswered => {
            Advice::dead_webhook(&quote, &format!("downshift's write to {object}"))
        }
    };
    let code = CauseCode::WriteRefused;
    let mut cause = Cause::new(view, code, object.clone(), "", view.deleting_since());
    cause.follow(code, advice);
    cause.quote([&quote], 1);
    cause
}
