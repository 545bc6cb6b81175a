//! Kubeconfigs, credentials and variables as people write them: no secret is shown, and nothing panics.

use std::net::TcpListener;

use downshift_lab::{Object, Outcome, Scene};
use serde_json::{Value, json};

use crate::downshift;

const SECRET: &str = "hunter2";
const CLUSTER: &str = "/clusters/0/cluster";
const USER: &str = "/users/0/user";

fn kubeconfig(scene: &Scene) -> Value {
    serde_json::from_slice(&std::fs::read(scene.kubeconfig()).unwrap()).unwrap()
}

/// The scene's kubeconfig, with these fields of its cluster or its user replaced.
fn edited(scene: &Scene, part: &str, fields: Value) -> Vec<u8> {
    let mut config = kubeconfig(scene);
    let part = config.pointer_mut(part).unwrap().as_object_mut().unwrap();
    part.extend(fields.as_object().unwrap().clone());
    config.to_string().into_bytes()
}

/// `status` and the prober, which each read a kubeconfig.
fn both_readers(scene: &Scene, file: &[u8]) -> [Outcome; 2] {
    scene.write_file("edited", file);
    let config = kubeconfig(scene);
    let server = config.text("/clusters/0/cluster/server");
    [
        "status -n {ns}",
        &format!(
            "availability-prober --target {server}/readyz --required-api ,v1,Pod --timeout 20s"
        ),
    ]
    .map(|command| downshift(scene).run(&format!("{command} --kubeconfig edited")))
}

fn is_discreet(outcome: &Outcome) -> bool {
    let text = format!("{}{}", outcome.stdout, outcome.stderr);
    !text.contains(SECRET) && !text.contains("panicked")
}

fn is_refusal(outcome: &Outcome, words: &str) -> bool {
    let is_one_line = outcome.stderr.lines().count() == 1;
    outcome.code == Some(2) && is_one_line && outcome.stderr.contains(words) && is_discreet(outcome)
}

#[track_caller]
fn assert_none(faults: &[String]) {
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn stray_whitespace_and_loose_urls_in_a_kubeconfig_change_nothing() {
    let scene = Scene::new();
    let good = kubeconfig(&scene);
    let value = |part, field| good.text(&format!("{part}/{field}"));
    let block = |part: &'static str, field: &'static str| {
        (part, json!({field: format!("{}\n", value(part, field))}))
    };
    let address = value(CLUSTER, "server").trim_start_matches("https://");
    let (head, tail) = value(USER, "client-certificate-data").split_at(76);
    let mut faults = Vec::new();
    for (part, fields) in [
        block(CLUSTER, "server"),
        block(CLUSTER, "certificate-authority-data"),
        block(USER, "client-key-data"),
        (
            USER,
            json!({"client-certificate-data": format!("{head}\n{tail}")}),
        ),
        (USER, json!({"token": "hunter2\n"})),
        (
            USER,
            json!({"as": "me\n", "as-groups": ["system:masters\n"]}),
        ),
        (
            USER,
            json!({"auth-provider": {"name": "oidc", "config": {"id-token": "hunter2\n"}}}),
        ),
        (CLUSTER, json!({"server": address})),
        (
            CLUSTER,
            json!({"server": format!("https://me:hunter2@{address}")}),
        ),
    ] {
        let outcomes = both_readers(&scene, &edited(&scene, part, fields)).into_iter();
        let wrong = outcomes.filter(|it| it.code != Some(0) || !is_discreet(it));
        faults.extend(wrong.map(|it| it.to_string()));
    }
    assert_none(&faults);
}

#[test]
fn a_bad_kubeconfig_is_refused_by_the_name_of_its_field() {
    let scene = Scene::new();
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    let proxy = |scheme| format!("{scheme}://me:hunter2@{}", proxy.local_addr().unwrap());
    let user = |fields| edited(&scene, USER, fields);
    let credential = json!({"status": {"token": "hunter2\n"}});
    let plugin = json!({"command": "/usr/bin/printf", "args": ["%s", credential.to_string()]});
    // "-----BEGIN PRIVATE KEY----- hunter2": a key that was pasted as one line.
    let one_line = "LS0tLS1CRUdJTiBQUklWQVRFIEtFWS0tLS0tIGh1bnRlcjI=";
    let mut faults = Vec::new();
    for (file, words) in [
        (
            edited(&scene, CLUSTER, json!({"proxy-url": proxy("ftp")})),
            "proxy-url",
        ),
        (
            edited(&scene, CLUSTER, json!({"server": "/hunter2"})),
            "server",
        ),
        (user(json!({"token": "hunter2\nhunter2"})), "token"),
        (user(json!({"tokenFile": "hunter2"})), "tokenFile"),
        (
            user(json!({"client-key-data": null, "client-key": "hunter2"})),
            "client-key",
        ),
        (user(json!({"client-key-data": one_line})), "client-key"),
        (user(json!({"as": "me\nhunter2"})), "`as`"),
        (user(json!({"exec": plugin})), "credential plugin"),
        (b"users:\n- user: {token: [hunter2".to_vec(), "line 2"),
        // UTF-16 that was cut in the middle of a character.
        (b"\xff\xfea\0b".to_vec(), "not a valid kubeconfig"),
    ] {
        let outcomes = both_readers(&scene, &file).into_iter();
        let wrong = outcomes.filter(|it| !is_refusal(it, words));
        faults.extend(wrong.map(|it| format!("expected {words}: {it}")));
    }
    assert_none(&faults);
}

#[test]
fn a_secret_in_a_variable_or_in_place_of_a_path_is_not_shown() {
    let scene = Scene::new();
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    let proxy = format!("socks4://me:hunter2@{}", proxy.local_addr().unwrap());
    let with = |name, value: &str| downshift(&scene).env(name, value);
    let workload = |token: &str| {
        let tenant = with("AZURE_TENANT_ID", scene.azure().tenant_id());
        (tenant.env("AZURE_CLIENT_ID", "c")).env("AZURE_FEDERATED_TOKEN_FILE", token)
    };
    let (azure, status) = (r#"{"clientSecret": "hunter2"}"#, "status -n {ns}");
    let unstick = "unstick --all -n {ns}";
    let mut cases = vec![
        (with("HTTPS_PROXY", &proxy).run(status), "HTTPS_PROXY"),
        (
            with("KUBECONFIG", "# hunter2\nkind: Config").run(status),
            "KUBECONFIG",
        ),
        (
            downshift(&scene)
                .arg("--kubeconfig={token: hunter2}")
                .run(status),
            "path",
        ),
        (with("AZURE_CREDENTIALS_FILE", azure).run(unstick), "path"),
        (
            workload(&SECRET.repeat(100)).run(unstick),
            "AZURE_FEDERATED_TOKEN_FILE",
        ),
        (
            downshift(&scene).run("availability-prober --target me:hunter2@127.0.0.1"),
            "--target",
        ),
    ];
    if cfg!(feature = "aws") {
        let pasted = downshift(&scene).arg("--aws-creds=[default]\nkey = hunter2");
        cases.push((pasted.run(unstick), "path"));
    }
    let wrong = cases.iter().filter(|(it, words)| !is_refusal(it, words));
    let mut faults = Vec::from_iter(wrong.map(|(it, words)| format!("expected {words}: {it}")));
    let help = with("AZURE_CREDENTIALS_FILE", azure).run("unstick --help");
    faults.extend((!is_discreet(&help)).then(|| "--help shows a variable".to_owned()));
    assert_none(&faults);
}

#[test]
fn a_proxy_that_fails_azure_does_not_show_its_password() {
    let scene = Scene::new();
    let azure = scene.azure().endpoint();
    // The emulator is no proxy. Under another name it is not exempt, as the API server is.
    let renamed = azure.replace("127.0.0.1", "localhost");
    for scheme in ["socks5", "http"] {
        let proxy = azure.replace("https://", &format!("{scheme}://me:hunter2@"));
        let outcome = (downshift(&scene).env("HTTPS_PROXY", proxy))
            .env("NO_PROXY", "127.0.0.1")
            .env("AZURE_AUTHORITY_HOST", &renamed)
            .env("AZURE_RESOURCE_MANAGER_ENDPOINT", &renamed)
            .run(&format!(
                "{} --infra-id demo-abcde --dry-run",
                crate::support::destroy("demo")
            ));
        let is_told = outcome.to_string().contains("cannot reach the authority");
        assert!(is_told && is_discreet(&outcome), "{outcome}");
    }
}

#[test]
fn a_pkcs12_certificate_is_refused_with_the_command_that_converts_it() {
    let scene = Scene::new();
    let file = json!({
        "subscriptionId": "s", "tenantId": "t", "clientId": "c",
        "clientCertificate": "azure.pfx", "clientCertificatePassword": SECRET,
    });
    scene.write_file("azure.pfx", b"\x30\x82\x09\x7f\x02\x01\x03");
    scene.write_file("certificate.json", file.to_string());
    let by_file = downshift(&scene).run("unstick --all -n {ns} --azure-creds certificate.json");
    let by_variable = (downshift(&scene).env("AZURE_TENANT_ID", "t"))
        .env("AZURE_CLIENT_ID", "c")
        .env("AZURE_CLIENT_CERTIFICATE_PATH", "azure.pfx")
        .run("unstick --all -n {ns}");
    for outcome in [by_file, by_variable] {
        assert!(is_refusal(&outcome, "is not PEM"), "{outcome}");
        assert!(outcome.stderr.contains("openssl pkcs12"), "{outcome}");
    }
}

#[cfg(feature = "aws")]
#[test]
fn aws_variables_are_trimmed_and_a_bad_endpoint_is_named() {
    use downshift_lab::{Account, ClusterSpec, Incident, Platform, names};

    let scene = Scene::new();
    let spec = ClusterSpec::new("stuck").on(Platform::Aws).machines(1);
    let spec = spec.incident(Incident::CrashLoop(names::PROVIDER));
    let _stuck = scene.create(spec.deleting());
    // As a Secret that was made with `echo` holds them.
    let mounted = downshift(&scene)
        .env("AWS_ACCESS_KEY_ID", Account::Customer.access_key() + "\n")
        .env("AWS_SECRET_ACCESS_KEY", "hunter2\n");
    let dry_run = "unstick stuck -n {ns} --dry-run";
    let mut faults = Vec::new();

    let outcome = mounted.run(dry_run);
    let was_asked = !scene.aws().calls().is_empty();
    faults.extend((!was_asked || !is_discreet(&outcome)).then(|| outcome.to_string()));

    let endpoint = scene.aws().url().replace("://", "://me:hunter2 @");
    let outcome = mounted.env("AWS_ENDPOINT_URL_STS", endpoint).run(dry_run);
    let is_named = outcome.to_string().contains("AWS_ENDPOINT_URL_STS is not");
    faults.extend((!is_named || !is_discreet(&outcome)).then(|| outcome.to_string()));
    assert_none(&faults);
}
