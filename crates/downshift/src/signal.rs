//! Stopping at the user's word.

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::exit::{Exit, Failure, Result};

/// Fires on Ctrl-C or SIGTERM. A second signal ends the process at once, which is safe too.
pub fn stop_on_signal() -> Result<CancellationToken> {
    let listen = |kind| {
        signal(kind)
            .map_err(|error| Failure::failed(format_args!("cannot listen for signals: {error}")))
    };
    let mut interrupt = listen(SignalKind::interrupt())?;
    let mut terminate = listen(SignalKind::terminate())?;
    let stop = CancellationToken::new();
    let trigger = stop.clone();
    tokio::spawn(async move {
        loop {
            tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
            if trigger.is_cancelled() {
                std::process::exit(u8::from(Exit::Failed).into());
            }
            trigger.cancel();
        }
    });
    Ok(stop)
}
