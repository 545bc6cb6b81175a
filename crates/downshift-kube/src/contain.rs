//! Turns a panic of `kube`'s into an error, where its input cannot be checked beforehand.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, set_hook, take_hook};
use std::sync::Once;

thread_local! {
    static IS_CONTAINED: Cell<bool> = const { Cell::new(false) };
}

/// `None` if `call` panics, and then nothing is printed. `kube` does so over a token that the
/// `gcp` auth provider prints, which only it sees, and over UTF-16 with an odd number of bytes.
pub(crate) fn contained<T>(call: impl FnOnce() -> T) -> Option<T> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = take_hook();
        set_hook(Box::new(move |panic| {
            if !IS_CONTAINED.get() {
                report(panic);
            }
        }));
    });
    IS_CONTAINED.set(true);
    let outcome = catch_unwind(AssertUnwindSafe(call));
    IS_CONTAINED.set(false);
    outcome.ok()
}
