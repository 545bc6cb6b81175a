use serde_json::json;

use super::*;

const NOON: &str = "2026-03-01T12:00:00Z";

fn of(objects: &[Value]) -> Evidence {
    let mut evidence = Evidence::default();
    for it in objects {
        evidence.add(&Kind::new("", it["kind"].as_str().unwrap()), it);
    }
    evidence
}

fn id(kind: &str, name: &str) -> ObjectRef {
    ObjectRef::named(kind, "ns", name)
}

fn symptoms(evidence: &Evidence, kind: &str, name: &str) -> Vec<Symptom> {
    let trail = evidence.trail(&id(kind, name), NOON.parse().ok());
    trail.quotes.iter().map(|it| it.symptom).collect()
}

fn deleting(kind: &str, name: &str) -> Value {
    json!({"kind": kind, "metadata": {"namespace": "ns", "name": name, "deletionTimestamp": NOON}})
}

fn warning(name: &str, message: &str, at: &str) -> Value {
    json!({
        "kind": "Event", "type": "Warning", "reason": "Failed", "message": message, "lastTimestamp": at,
        "involvedObject": {"kind": "Widget", "namespace": "ns", "name": name},
    })
}

#[test]
fn a_claim_leads_through_its_pod_to_a_dead_node_only_if_the_pod_is_in_trouble() {
    let node = json!({"kind": "Node", "metadata": {"name": "n"}, "status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}});
    let mut pod = deleting("Pod", "etcd-0");
    pod["spec"] =
        json!({"nodeName": "n", "volumes": [{"persistentVolumeClaim": {"claimName": "data"}}]});
    let shown = |pod: &Value| {
        symptoms(
            &of(&[node.clone(), pod.clone()]),
            "PersistentVolumeClaim",
            "data",
        )
    };
    assert_eq!(shown(&pod), [Symptom::NodeDown, Symptom::Mounted]);
    pod["metadata"]["deletionTimestamp"].take();
    assert_eq!(shown(&pod), [Symptom::Mounted]);
}

#[test]
fn an_unknown_kind_is_explained_by_its_own_recent_warnings_the_most_telling_first() {
    let evidence = of(&[
        warning("w", "AuthorizationFailed", "2026-03-01T11:00:00Z"),
        warning("w", "something else", "2026-03-01T13:00:01Z"),
        warning(
            "w",
            r#"failed calling webhook "w.test": Post "https://hook.tools.svc:443/v""#,
            "2026-03-01T13:00:00Z",
        ),
        warning("w2", "ScopeLocked", "2026-03-01T13:00:00Z"),
    ]);
    assert_eq!(
        symptoms(&evidence, "Widget", "w"),
        [Symptom::WebhookDown, Symptom::Other]
    );
    let best = &evidence.trail(&id("Widget", "w"), None).quotes[0];
    assert_eq!(
        (best.webhook(), best.service()),
        (Some("w.test"), Some(("hook", "tools")))
    );
}

#[test]
fn a_condition_counts_by_what_its_type_means() {
    for (kind, status, reason, counts) in [
        ("Ready", "False", "Broken", true),
        ("Ready", "False", "Deleting", false),
        ("Ready", "False", "DeletingFailed", true),
        ("Ready", "True", "Fine", false),
        ("Degraded", "True", "Broken", true),
        ("Degraded", "False", "AsExpected", false),
        ("Paused", "False", "NotPaused", false),
    ] {
        let mut widget = deleting("Widget", "w");
        widget["status"] =
            json!({"conditions": [{"type": kind, "status": status, "reason": reason}]});
        assert_eq!(
            symptoms(&of(&[widget]), "Widget", "w").len(),
            usize::from(counts),
            "{kind}={status} {reason}"
        );
    }
}

#[test]
fn each_log_format_is_read_for_the_object_that_it_names_and_no_other() {
    for line in [
        r#"{"level":"error","ts":"2026-03-01T13:00:00Z","msg":"Reconciler error","controllerKind":"Widget","Widget":{"name":"w","namespace":"ns"},"name":"w","name":"x","error":"ScopeLocked"}"#,
        r#"2026-03-01T13:00:00.1Z {"level":"info","msg":"re-enqueuing Widget ns/w","reason":"code ScopeLocked"}"#,
        r#"E0301 13:00:00.000001       1 controller.go:316] "Reconciler error" err="a \"b\": ScopeLocked" controllerKind="Widget" Widget="ns/w" namespace="ns" name="w""#,
        r#"E0301 13:00:00.000001       1 queue.go:12] cannot sync "ns/w": ScopeLocked"#,
        r#"time="2026-03-01T13:00:00Z" level=error msg="cannot release ns/w" error=ScopeLocked"#,
    ] {
        let mut evidence = Evidence::default();
        evidence.add_log_line("pod", line);
        assert_eq!(
            symptoms(&evidence, "Widget", "w"),
            [Symptom::Locked],
            "{line}"
        );
        assert_eq!(symptoms(&evidence, "Widget", "w2"), [], "{line}");
    }
}

#[test]
fn an_error_that_a_later_one_replaced_and_a_lost_race_explain_nothing() {
    let mut evidence = Evidence::default();
    for (hour, error) in [
        (13, "ScopeLocked"),
        (14, "Throttling"),
        (15, "the object has been modified"),
    ] {
        let line = json!({"ts": format!("2026-03-01T{hour}:00:00Z"), "namespace": "ns", "name": "w", "error": error});
        evidence.add_log_line("pod", &line.to_string());
    }
    assert_eq!(symptoms(&evidence, "Widget", "w"), [Symptom::Throttled]);
}

#[test]
fn a_quote_never_holds_a_credential() {
    for text in [
        "Authorization: Bearer hunter2hunter2hunter2",
        "POST /token?client_secret=hunter2&scope=a",
        r#"body {"password":"hunter2"}"#,
        r#"body {\"accessToken\":\"hunter2\"}"#,
        "proxy http://user:hunter2@proxy.test",
        "https://a.test/blob?sv=1&sig=hunter2",
        "token eyJhbGciOiJSUzI1.hunter2.c2ln",
        "-----BEGIN RSA PRIVATE KEY-----\nhunter2",
    ] {
        let quote = Quote::new(&id("Pod", "p"), String::new(), ["", text], None);
        assert!(
            quote.text.contains("[hidden]") && !quote.text.contains("hunter2"),
            "{}",
            quote.text
        );
    }
    let harmless = r#"failed to get secret: Secret "pull" not found"#;
    assert_eq!(
        Quote::new(&id("Pod", "p"), String::new(), ["", harmless], None).text,
        harmless
    );
}

#[test]
fn a_finalizers_owner_is_guessed_by_name_and_never_from_another_clusters_namespace() {
    let deployment = |namespace, name| json!({"kind": "Deployment", "metadata": {"namespace": namespace, "name": name}});
    let evidence = of(&[
        deployment("tools", "route-monitor-operator-controller-manager"),
        deployment("hypershift", "operator"),
        deployment("clusters-a", "karpenter"),
        deployment("clusters-b", "karpenter"),
    ]);
    let owner = |finalizer, namespace| {
        evidence
            .likely_owner(finalizer, None, namespace)
            .map(|it| it.namespace)
    };
    assert_eq!(
        owner("a.routemonitoroperator.example.io/finalizer", "ns").as_deref(),
        Some("tools")
    );
    assert_eq!(
        owner("karpenter.sh/termination", "clusters-b").as_deref(),
        Some("clusters-b")
    );
    assert_eq!(owner("karpenter.sh/termination", "clusters-c"), None);
    assert_eq!(owner("operator.example.com/cleanup", "ns"), None);
}
