//! Networks that drop connections, proxies, logins that expire, and several contexts at once.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::Path;

use downshift_lab::{ClusterSpec, Cut, Kind, Object, Outcome, Product, Ref, Route, Scene};
use serde_json::{Value, json};

use crate::audit_log::{is_irreversible, lines_in};
use crate::controller_harness::{DELETING, Replica, member, shown};
use crate::downshift;
use crate::support::*;

const STATUS: &str = "status -n {ns} -o json";

fn read(path: &Path) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

fn with<'s>(scene: &'s Scene, file: &str, kubeconfig: &Value) -> Product<'s> {
    downshift(scene).kubeconfig(&scene.write_file(file, kubeconfig.to_string()))
}

fn signing_in(scene: &Scene, user: Value) -> Value {
    let mut kubeconfig = read(&scene.kubeconfig());
    kubeconfig["users"][0]["user"] = user;
    kubeconfig
}

fn token_in(kubeconfig: &Path) -> String {
    read(kubeconfig).text("/users/0/user/token").to_owned()
}

fn column<'v>(result: &'v Value, list: &str, field: &str) -> Vec<&'v str> {
    result.items(list).iter().map(|it| it.text(field)).collect()
}

#[track_caller]
fn assert_whole(outcome: &Outcome) {
    let result = outcome.assert_code(0).json();
    assert_eq!(column(&result, "/clusters", "/name"), ["demo"], "{outcome}");
    let gaps = [result.items("/gaps"), result.items("/clusters/0/gaps")];
    assert!(
        gaps.concat().is_empty() && outcome.stderr.is_empty(),
        "{outcome}"
    );
}

#[track_caller]
fn assert_fails(outcome: &Outcome, code: i32, words: &str) {
    let stderr = &outcome.assert_code(code).stderr;
    assert!(
        stderr.contains(words) && !stderr.contains("hunter"),
        "{outcome}"
    );
    assert_eq!(outcome.stdout, "");
}

#[test]
fn status_gets_through_dropped_connections_and_proxies() {
    let scene = Scene::new();
    scene.create(ClusterSpec::new("demo").pools(0));
    let dead = scene.relay(Route::Plain, |_| Some(Cut::After(0)));
    let hopeless = with(&scene, "dead", &dead.kubeconfig()).spawn(STATUS);

    // At connect, in the handshake, and in the first answers.
    let most = |n| {
        [Cut::AtOnce, Cut::After(100), Cut::After(5000)]
            .get(n % 4)
            .copied()
    };
    let login = "me:hunter2@home";
    for relay in [
        scene.relay(Route::Tls, |n| (n % 50 == 0).then_some(Cut::AtOnce)),
        scene.relay(Route::Tls, most),
        // Before the answer, and in its body.
        scene.relay(Route::Plain, |n| {
            [Cut::After(0), Cut::After(1000)].get(n % 3).copied()
        }),
        scene.relay(Route::HttpProxy(login), most),
        scene.relay(Route::Socks5(login), most),
        scene.relay(Route::Socks5(""), most),
    ] {
        assert_whole(&with(&scene, "relayed", &relay.kubeconfig()).run(STATUS));
        assert!(relay.cuts() > 0);
    }
    for (route, words) in [
        (Route::HttpProxy(login), "proxy authorization required"),
        (Route::Socks5(login), "credentials not accepted"),
    ] {
        let relay = scene.relay(route, |_| None);
        let wrong = relay.kubeconfig().to_string().replace("hunter2", "hunter3");
        let outcome = with(&scene, "wrong", &wrong.parse().unwrap()).run(STATUS);
        assert_fails(&outcome, 2, words);
        assert_eq!(relay.connections(), 1, "a wrong password is tried once");
    }
    assert_fails(&hopeless.wait(), 1, "was reached");
    assert_eq!(dead.connections(), 10);
}

#[test]
fn an_impersonated_deletion_ends_though_every_write_loses_its_first_answer() {
    let scene = Scene::new();
    let stuck = scene.create(deadlocked("stuck").machines(1));
    let access = "--as=alice --as-group=on-call --as-group=system:masters --request-timeout=90s";
    let explained = downshift(&scene).run(&format!("explain stuck -n {{ns}} {access}"));
    assert!(
        explained.assert_code(0).stdout.contains(access),
        "{explained}"
    );
    let unstick = "unstick stuck -n {ns} --azure-creds {creds} --audit-log log";
    assert_refused(
        &downshift(&scene).run(&format!("{unstick} --as alice")),
        &["alice", "forbidden"],
    );

    let relay = scene.relay(Route::Plain, |_| Some(Cut::AnswersToWrites));
    let outcome = with(&scene, "relayed", &relay.kubeconfig()).run(&format!("{unstick} {access}"));
    assert_cleared(&scene, &outcome, [&stuck]);
    let requests = scene.requests();
    assert!(
        requests
            .iter()
            .any(|it| it.resource == "configmaps" && it.code == 409)
    );

    let lines = lines_in(&std::fs::read_to_string(scene.dir().join("log")).unwrap());
    let taken = Vec::from_iter(requests.iter().filter(|it| is_irreversible(&scene, it)));
    let is_logged = |id: &str| lines.iter().any(|line| line["requestId"] == id);
    assert!(
        !taken.is_empty() && taken.iter().all(|it| is_logged(&it.audit_id)),
        "{lines:?}"
    );
    assert!(
        lines.iter().all(|line| line["kubernetesUser"] == "alice"),
        "{lines:?}"
    );
    let history = downshift(&scene).run("history stuck -o json").json();
    assert_eq!(
        column(&history, "/deletions/0/runs", "/kubernetesUser"),
        ["alice"]
    );
}

#[test]
fn a_plugin_and_an_oidc_login_are_renewed() {
    let scene = Scene::new();
    let token = token_in(&scene.install(&["."]));
    let cluster = scene.create(member(&scene, "demo").pools(0));

    // Two contexts share the login, whose refresh token is good once.
    let issuer = scene.issuer(&token);
    let mut stale = signing_in(&scene, issuer.user());
    let context = stale["contexts"][0]["context"].clone();
    stale["contexts"] =
        json!(["lab", "twin"].map(|name| json!({"name": name, "context": context})));
    let oidc = with(&scene, "oidc", &stale);
    oidc.run("status -n {ns} --context lab --context twin")
        .assert_code(0);
    assert_whole(&oidc.run(STATUS));
    assert_eq!(issuer.refreshes(), 1);
    let saved = read(&scene.dir().join("oidc"));
    assert_eq!(
        saved.text("/users/0/user/auth-provider/config/refresh-token"),
        "hunter2-refresh-1"
    );
    assert_fails(&with(&scene, "oidc", &stale).run(STATUS), 2, "log in again");

    let plugin = |script: &str| {
        let version = "client.authentication.k8s.io/v1";
        let exec = json!({"apiVersion": version, "command": "/bin/sh", "args": ["-c", script]});
        signing_in(&scene, json!({"exec": exec}))
    };
    // A token that the server refuses, and then a certificate.
    let certificate = r#"
        [ -e ran ] || { : > ran; echo 'status: {token: hunter2}'; exit; }
        echo status:
        for part in Certificate Key; do echo "  client${part}Data: |"; base64 -d < $part | sed 's/^/    /'; done"#;
    let own = read(&scene.kubeconfig());
    for part in ["Certificate", "Key"] {
        scene.write_file(
            part,
            own.text(&format!(
                "/users/0/user/client-{}-data",
                part.to_lowercase()
            )),
        );
    }
    assert_whole(&with(&scene, "plugin", &plugin(certificate)).run(STATUS));

    // Each token has expired already. The API server's refusal shows which one the Lease was sent with.
    let hand_out = |token: &str| {
        let status = json!({"token": token, "expirationTimestamp": "2020-01-01T00:00:00Z"});
        let draft = scene.write_file("draft", json!({"status": status}).to_string());
        std::fs::rename(draft, scene.dir().join("credential")).unwrap();
    };
    hand_out(&token);
    let kubeconfig = scene.write_file("plugin", plugin("cat credential").to_string());
    let controller = Replica::start(&scene, &kubeconfig, "--remedies none");
    shown(&scene, &cluster, DELETING, "AsExpected");
    scene.wait_for(
        &Ref::new(Kind::SERVICE_ACCOUNT, scene.namespace(), "default"),
        |_| true,
    );
    hand_out(&token_in(
        &scene.service_account_kubeconfig(scene.namespace(), "default"),
    ));
    controller.process.wait_for_stderr(r#":default\" cannot "#);
    controller.process.wait_for_stderr("cannot claim the Lease");
    hand_out(&token);
    controller.wait_for_metric("downshift_lease_errors 0");
    let log = controller.stop();
    assert!(
        !log.contains("lost the Lease") && !log.contains(&token),
        "{log}"
    );
}

/// A Kubernetes API server with no API groups, as far as discovery can tell.
fn bare_server() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let body = json!({"groups": [], "groupVersion": "v1", "resources": []});
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let mut head = BufReader::new(&stream).lines().map_while(Result::ok);
            head.find(String::is_empty);
            drop(head);
            let _ = write!(
                stream,
                "HTTP/1.0 200 OK\r\nContent-Type: application/json\r\n\r\n{body}"
            );
        }
    });
    url
}

#[test]
fn status_shows_the_contexts_that_answer_and_names_the_rest() {
    let scene = Scene::new();
    scene.create(ClusterSpec::new("demo").pools(0));
    let west = scene.relay(Route::Tls, |_| None);
    let hung = scene.relay(Route::Plain, |_| Some(Cut::HangAt("/hostedclusters")));
    let own = read(&scene.kubeconfig());
    let cluster = |it: &Value| it["clusters"][0]["cluster"].clone();
    let clusters = [
        ("east", cluster(&own)),
        ("west", cluster(&west.kubeconfig())),
        ("hung", cluster(&hung.kubeconfig())),
        ("guest", json!({"server": bare_server()})),
    ];
    let contexts = [
        ("east-expired", "east", "expired"),
        ("east", "east", "lab"),
        ("east-project", "east", "lab"),
        ("guest", "guest", "lab"),
        ("west", "west", "lab"),
        ("hung", "hung", "lab"),
    ];
    let kubeconfig = |contexts: &[(&str, &str, &str)]| {
        let context = |(name, cluster, user): &(&str, &str, &str)| json!({"name": name, "context": {"cluster": cluster, "user": user}});
        json!({
            "clusters": clusters.clone().map(|(name, it)| json!({"name": name, "cluster": it})),
            "users": [own["users"][0], {"name": "expired", "user": {"token": "hunter2"}}],
            "contexts": Vec::from_iter(contexts.iter().map(context)),
        })
    };
    let all = with(&scene, "all", &kubeconfig(&contexts));
    let slow = all.spawn(&format!("{STATUS} --all-contexts --request-timeout 6"));

    let table =
        with(&scene, "sound", &kubeconfig(&contexts[..5])).run("status -n {ns} --all-contexts");
    assert!(
        table.assert_code(0).stdout.starts_with("CONTEXT"),
        "{table}"
    );
    assert!(table.stdout.contains("2 clusters: 2 Live"), "{table}");
    let elsewhere = all.run("status absent --context east --context guest");
    assert!(
        elsewhere
            .assert_code(1)
            .stdout
            .contains("context guest was not read"),
        "{elsewhere}"
    );
    let none = all.run(&format!("{STATUS} --context east-expired --context typo"));
    assert_fails(&none, 2, "context typo was not read");

    let partial = slow.wait();
    let result = partial.assert_code(1).json();
    for (list, contexts) in [
        ("/clusters", &["east", "west"][..]),
        ("/unreadContexts", &["hung"]),
        (
            "/skippedContexts",
            &["east-expired", "east-project", "guest"],
        ),
    ] {
        assert_eq!(column(&result, list, "/context"), contexts, "{partial}");
    }
    assert!(
        result.text("/gaps/0").contains("stopped answering"),
        "{partial}"
    );
}
