//! `/healthz`, `/readyz` and `/metrics`.

use std::sync::{Arc, OnceLock};

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use tokio::net::TcpListener;

use super::{Controller, metrics};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const STARTING: (StatusCode, &str) = (StatusCode::SERVICE_UNAVAILABLE, "listing the fleet\n");

/// Empty while the first lists run, which in a large fleet is longer than a liveness probe waits.
pub type Endpoints = Arc<OnceLock<Arc<Controller>>>;

pub async fn serve(listener: TcpListener, endpoints: Endpoints) {
    let router = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .route("/metrics", get(scrape))
        .with_state(endpoints);
    if let Err(error) = axum::serve(listener, router).await {
        tracing::error!(%error, "the endpoints have stopped");
    }
}

/// A standby is ready too, or a rolling update would never replace the leader.
async fn readiness(State(endpoints): State<Endpoints>) -> Response {
    let Some(controller) = endpoints.get() else {
        return STARTING.into_response();
    };
    let gaps = controller.gaps().into_iter();
    let mut faults: String = gaps
        .map(|(kind, why)| format!("cannot list {kind}: {why}\n"))
        .collect();
    if controller.metrics.lease_errors.get() > 0 {
        faults += "cannot claim the Lease; see the log\n";
    }
    match faults.is_empty() {
        true => "ok\n".into_response(),
        false => (StatusCode::SERVICE_UNAVAILABLE, faults).into_response(),
    }
}

async fn scrape(State(endpoints): State<Endpoints>) -> Response {
    match endpoints.get().map(|it| metrics::render(it)) {
        Some(Ok(text)) => ([(header::CONTENT_TYPE, OPEN_METRICS)], text).into_response(),
        Some(Err(_)) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
        None => STARTING.into_response(),
    }
}
