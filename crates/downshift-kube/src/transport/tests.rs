use std::collections::VecDeque;

use futures::{StreamExt, stream};
use http::header::{ACCEPT_ENCODING, AUTHORIZATION};
use http_body::Frame;
use http_body_util::StreamBody;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tower::BoxError;

use super::*;
use crate::credentials::tests::Numbered;

#[derive(Clone, Copy)]
enum Step {
    Drop,
    DropInBody,
    Hang,
    /// Sends this line, and keeps the answer open.
    Stream(&'static str),
    Shed(&'static str),
    Json(u16, &'static str),
}

const OK: Step = Step::Json(200, "{}");
const MAP: &str = r#"{"metadata": {"name": "n", "resourceVersion": "1"}, "data": {"a": "1"}}"#;

/// A server that plays `steps`, the last of them for ever, and the heads of the requests that it got.
fn serve(steps: &[Step]) -> (Client, Arc<Mutex<Vec<http::request::Parts>>>) {
    let (mut steps, seen) = (
        VecDeque::from(steps.to_vec()),
        Arc::<Mutex<Vec<_>>>::default(),
    );
    let log = seen.clone();
    let server = tower::service_fn(move |request: Request<Body>| {
        log.lock().push(request.into_parts().0);
        let step = steps[0];
        steps.drain(..usize::from(steps.len() > 1));
        async move {
            let data = |text: &'static str| Ok::<_, BoxError>(Frame::data(text.into()));
            let json = Response::builder().header(CONTENT_TYPE, "application/json");
            let (head, body) = match step {
                Step::Drop => return Err(BoxError::from("reset")),
                Step::Hang => std::future::pending().await,
                Step::DropInBody => (json, stream::iter([data("{"), Err("reset".into())]).boxed()),
                Step::Stream(line) => (
                    json,
                    stream::iter([data(line)]).chain(stream::pending()).boxed(),
                ),
                Step::Json(code, text) => (json.status(code), stream::iter([data(text)]).boxed()),
                Step::Shed(wait) => {
                    let head = Response::builder().status(429).header(RETRY_AFTER, wait);
                    (head, stream::iter([data("Too many requests")]).boxed())
                }
            };
            Ok(head.body(StreamBody::new(body))?)
        }
    });
    let credentials = Numbered::credentials(Client::new(server, "default"), None, usize::MAX);
    let transport = Transport {
        lanes: Lanes::default(),
        credentials,
        timeout: REQUEST_TIMEOUT,
        contact: Arc::default(),
    };
    (transport.into_client(), seen)
}

/// The outcome, and how many requests arrived.
async fn send(method: &str, body: &str, steps: &[Step]) -> (Result<String, KubeError>, usize) {
    let (client, seen) = serve(steps);
    let request = Request::builder().method(method).uri("/maps/n");
    let answer = client
        .request_text(request.body(body.into()).unwrap())
        .await;
    let count = seen.lock().len();
    (answer.map_err(KubeError::from), count)
}

fn transient(words: &str) -> Result<String, KubeError> {
    Err(KubeError::Transient(words.to_owned()))
}

#[tokio::test(start_paused = true)]
async fn a_read_outlasts_nine_drops_and_a_write_with_no_precondition_none() {
    let flaky = [Step::Drop, Step::DropInBody, Step::Json(502, ""), OK];
    assert_eq!(send("GET", "", &flaky).await, (Ok("{}".into()), 4));
    assert_eq!(send("PATCH", MAP, &flaky).await, (Ok("{}".into()), 4));
    assert_eq!(send("PATCH", "{}", &flaky).await, (transient("reset"), 1));
    assert_eq!(
        send("GET", "", &[Step::Drop]).await,
        (transient("reset"), 10)
    );
    let late = transient("the API server did not answer in time");
    for stall in [Step::Hang, Step::Stream("{")] {
        assert_eq!(send("GET", "", &[stall]).await, (late.clone(), 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_shed_request_is_sent_again_and_one_that_the_storage_refused_is_not() {
    let shed = [Step::Shed("86400"), Step::Shed("soon"), OK];
    assert_eq!(send("PATCH", "{}", &shed).await, (Ok("{}".into()), 3));
    let busy = transient("Too many requests");
    assert_eq!(
        send("GET", "", &[Step::Shed("0")]).await,
        (busy.clone(), 11)
    );
    assert_eq!(send("GET", "", &[Step::Shed("86400")]).await, (busy, 6));
    assert_eq!(send("GET", "", &[Step::Json(429, "{}"), OK]).await.1, 1);
}

#[tokio::test(start_paused = true)]
async fn a_conflict_with_its_own_first_try_is_a_success() {
    let conflict = Step::Json(409, "changed");
    let after = |read| [Step::Drop, conflict, read];
    let own = send("PUT", MAP, &after(Step::Json(200, MAP))).await;
    assert_eq!(own, (Ok(MAP.into()), 3));

    let changed = Err(KubeError::Conflict("changed".into()));
    let other = Step::Json(200, r#"{"metadata": {"name": "n"}, "data": {"a": "2"}}"#);
    assert_eq!(send("PUT", MAP, &after(other)).await, (changed.clone(), 3));
    assert_eq!(send("PUT", MAP, &[conflict]).await, (changed, 1));
    let unread = send("PUT", MAP, &after(Step::Json(500, ""))).await;
    let tested = send(
        "PATCH",
        r#"[{"op": "test"}]"#,
        &[Step::Drop, Step::Json(422, "")],
    )
    .await;
    for (outcome, _) in [unread, tested] {
        assert!(matches!(outcome, Err(KubeError::Transient(it)) if it.contains("may or may not")));
    }
}

#[tokio::test(start_paused = true)]
async fn a_refused_token_is_renewed_once_and_a_watchs_events_are_not_held_back() {
    let refusal = Step::Json(401, r#"{"code": 401}"#);
    let (refused, tries) = send("PATCH", "{}", &[refusal]).await;
    assert!(matches!(refused, Err(KubeError::Setup(_))) && tries == 2);

    let event = Step::Stream("{\"type\": \"ADDED\", \"object\": {\"a\": 1}}\n");
    let (client, seen) = serve(&[refusal, Step::Drop, event]);
    let watch = kube::core::Request::new("/maps").watch(&Default::default(), "1");
    let events = client
        .request_events::<Value>(watch.unwrap())
        .await
        .unwrap();
    let first = std::pin::pin!(events).next().await.unwrap().unwrap();
    assert!(matches!(first, kube::api::WatchEvent::Added(it) if it == json!({"a": 1})));
    let seen = seen.lock();
    let tokens = Vec::from_iter(seen.iter().map(|it| it.headers[AUTHORIZATION].clone()));
    assert_eq!(tokens, ["Bearer 1", "Bearer 2", "Bearer 2"]);
    assert_eq!(seen[2].headers[ACCEPT_ENCODING], "identity");
}

#[tokio::test]
async fn a_refused_connection_has_sent_nothing() {
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", closed.local_addr().unwrap());
    let client = crate::connector::client(Config::new(url.parse().unwrap())).unwrap();
    let error = client.apiserver_version().await.unwrap_err();
    assert_eq!(Fault::of(&error), Fault::Unsent);
}
