//! The ledger's copy and its watch, against a stand-in for the API server.

use std::convert::Infallible;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use http::{Method, Request, Response};
use k8s_openapi::ByteString;
use kube::client::Body;
use serde_json::{Value, json};

use super::form::{self, SIZE_LIMIT};
use super::packing::Packing;
use super::tests::{entry, noise, record};
use super::*;

fn serving(answer: impl Fn(&Method, &str, &[u8]) -> (u16, String) + Send + Sync + 'static) -> Kube {
    let answer = Arc::new(answer);
    let server = tower::service_fn(move |request: Request<Body>| {
        let answer = answer.clone();
        async move {
            let (head, body) = request.into_parts();
            let body = body.collect_bytes().await.unwrap();
            let (status, body) = answer(&head.method, &head.uri.to_string(), &body);
            let body = Body::from(body.into_bytes());
            Ok::<_, Infallible>(Response::builder().status(status).body(body).unwrap())
        }
    });
    Kube::over(kube::Client::new(server, "default"), "a test")
}

/// About 600 bytes, compressed.
fn leaky(number: usize) -> Record {
    let id = String::from_iter((0..32).map(|part| noise(format!("{number}/{part}"))));
    let mut record = record([entry(&id, "Unverifiable", "m", number)]);
    record.cluster.uid = Some(number.to_string());
    record
}

fn filed(records: &[Record]) -> Vec<Arc<Filed>> {
    Vec::from_iter(records.iter().map(|it| Arc::new(Filed::of(it).unwrap())))
}

struct Server {
    copy: Value,
    namespace_uid: &'static str,
    records: Vec<Record>,
}

impl Server {
    fn answer(&mut self, method: &Method, uri: &str, body: &[u8]) -> Value {
        let path = uri.split('?').next().unwrap();
        if method == Method::PATCH {
            let patch: Value = serde_json::from_slice(body).unwrap();
            for field in ["data", "binaryData"] {
                let stored = self.copy[field].as_object_mut().unwrap();
                stored.extend(patch[field].as_object().unwrap().clone());
                stored.retain(|_, value| !value.is_null());
            }
        }
        let namespaces = json!({"name": "namespaces", "singularName": "", "kind": "Namespace", "namespaced": false, "verbs": ["get", "list", "watch"]});
        let maps = self.records.iter().map(|it| form::write(it).unwrap());
        match path {
            "/api" => json!({"versions": ["v1"], "serverAddressByClientCIDRs": []}),
            "/apis" => json!({"groups": []}),
            "/api/v1" => json!({"groupVersion": "v1", "resources": [namespaces]}),
            "/api/v1/namespaces/downshift" => {
                json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "downshift", "uid": self.namespace_uid}})
            }
            "/api/v1/namespaces/downshift/configmaps" => {
                json!({"metadata": {}, "items": Vec::from_iter(maps)})
            }
            "/api/v1/namespaces/kube-system/configmaps/downshift-ledger" => self.copy.clone(),
            _ => panic!("{method} {uri}"),
        }
    }
}

#[tokio::test]
async fn an_outgrown_copy_has_no_record_that_was_since_held_or_forgotten_and_says_it_is_incomplete()
{
    static WARNINGS: parking_lot::Mutex<Vec<String>> = parking_lot::Mutex::new(Vec::new());
    let anothers = ByteString(vec![0; SIZE_LIMIT - 6000]);
    let server = Arc::new(parking_lot::Mutex::new(Server {
        copy: json!({"metadata": {"resourceVersion": "1"}, "data": {}, "binaryData": {"other.jsonl.gz": anothers}}),
        namespace_uid: "first",
        records: Vec::new(),
    }));
    let shared = server.clone();
    let kube = serving(move |method, uri, body| {
        (200, shared.lock().answer(method, uri, body).to_string())
    });
    kube.discover().await.unwrap();
    let survivors = async || {
        let ledger = Ledger::new(&kube, "downshift");
        ledger.warn_through(|line| WARNINGS.lock().push(line.to_owned()));
        server.lock().namespace_uid = "second";
        let listing = ledger.list().await.unwrap();
        server.lock().namespace_uid = "first";
        (listing.records, std::mem::take(&mut *WARNINGS.lock()))
    };

    for is_watched in [true, false] {
        let copy = LedgerCopy::new(&kube, "downshift");
        let save = async |records: &[Record]| {
            server.lock().records = records.to_vec();
            let saved = copy.save(is_watched.then(|| filed(records))).await;
            server.lock().records.clear();
            saved.unwrap()
        };
        let mut all = Vec::from_iter((0..30).map(leaky));
        assert_eq!(save(&all[..2]).await, Copied::Whole);
        let (records, warnings) = survivors().await;
        assert_eq!((records.len(), warnings.len()), (2, 0));

        assert_eq!(save(&all).await, Copied::Incomplete);
        let (records, warnings) = survivors().await;
        assert_eq!((records.len(), warnings.len()), (0, 1));

        all[0].hand_over();
        all[1].entries[0].forget();
        all[29].protected = true;
        assert_eq!(save(&all).await, Copied::Incomplete);
        let (records, warnings) = survivors().await;
        let is_back = |saved: &Record| {
            let mut restored = saved.clone();
            restored.restored = true;
            records.contains(&restored)
        };
        assert!(records.len() == 2 && is_back(&all[0]) && is_back(&all[29]));
        assert!(warnings[0].contains("is incomplete"), "{warnings:?}");

        assert_eq!(save(&all[2..5]).await, Copied::Whole);
        assert!(server.lock().copy["data"]["downshift.incomplete"].is_null());
    }
}

#[test]
fn when_even_the_withheld_records_do_not_fit_the_held_ones_stay() {
    let mut all = Vec::from_iter((0..30).map(leaky));
    all.iter_mut().for_each(|it| it.protected = true);
    all[29].held = true;
    for (room, counts) in [(6000, 5..15), (0, 0..1)] {
        let mut packing = Packing::within(room);
        packing.add_all(&filed(&all), usize::MAX).unwrap();
        let mut too_long = usize::MAX;
        let packed = packing.finish(&mut too_long).unwrap().unwrap();
        let records = packed.records().unwrap();
        assert!(!packed.is_whole && too_long < usize::MAX);
        assert!(counts.contains(&records.len()), "{}", records.len());
        assert!(room == 0 || (records[0].held && packed.bytes.len() <= room));
    }
}

/// How often the ledger is listed in so many seconds, if the nth watch is answered in this way.
async fn lists_in(seconds: u64, watch: fn(usize) -> (u16, String)) -> usize {
    let (lists, watches) = (Arc::new(AtomicUsize::new(0)), AtomicUsize::new(0));
    let counted = lists.clone();
    let kube = serving(move |_, uri, _| {
        if uri.contains("watch=true") {
            return watch(watches.fetch_add(1, Ordering::Relaxed));
        }
        counted.fetch_add(1, Ordering::Relaxed);
        let list = json!({"metadata": {"resourceVersion": "1"}, "items": []});
        (200, list.to_string())
    });
    let register = Register::new(&kube, "downshift");
    let _ = tokio::time::timeout(Duration::from_secs(seconds), register.watch()).await;
    lists.load(Ordering::Relaxed)
}

fn failure(code: u16) -> Value {
    json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "message": "no", "reason": "No", "code": code})
}

#[tokio::test(start_paused = true)]
async fn lists_stand_in_for_a_watch_that_opens_and_tells_nothing() {
    let broken = |_| {
        (
            200,
            format!("{}\n", json!({"type": "ERROR", "object": failure(500)})),
        )
    };
    assert_eq!(lists_in(65, broken).await, 3);
    assert_eq!(lists_in(65, |_| (200, String::new())).await, 3);
    let bookmark = |number: usize| {
        let metadata = json!({"resourceVersion": (number + 2).to_string()});
        let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata});
        (
            200,
            format!("{}\n", json!({"type": "BOOKMARK", "object": object})),
        )
    };
    assert_eq!(lists_in(65, bookmark).await, 1);
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_is_refused_as_too_old_is_followed_by_a_list() {
    assert_eq!(lists_in(3, |_| (410, failure(410).to_string())).await, 2);
    assert_eq!(lists_in(3, |_| (500, failure(500).to_string())).await, 1);
}
