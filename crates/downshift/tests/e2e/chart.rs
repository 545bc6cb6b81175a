//! The Helm chart, and the manifests in `deploy/` that are made from it.

use std::path::Path;

use downshift_lab::{Kind, Object, Ref, Scene, wait_until};
use serde_json::{Value, json};

use crate::controller_harness::{Replica, machine_parts, wait_until_ledger_is_empty};
use crate::downshift;
use crate::support::{deadlocked, lab_with_admission, leaked};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
const PROGRAM: &str = env!("CARGO_BIN_EXE_downshift");
const HOME: &str = "downshift";
const ROLE_ARN: &str = "arn:aws:iam::123456789012:role/downshift";
const OPTIONAL_KINDS: &str = "poddisruptionbudgets,networkpolicies,servicemonitors,prometheusrules";

const fn monitoring(kind: &'static str, plural: &'static str) -> Kind {
    Kind {
        kind,
        plural,
        group: "monitoring.coreos.com",
        version: "v1",
    }
}

/// A pod of this image, once the API server's pod security admission has let it in.
fn admitted(scene: &Scene, image: &str) -> Value {
    let find = || {
        let mut pods = scene.list(Kind::POD, HOME).into_iter();
        pods.find(|it| it.text("/spec/containers/0/image") == image && !it.is_deleting())
    };
    wait_until(&format!("a pod of {image}"), || find().is_some());
    let pod = find().unwrap();
    // OpenShift's restricted SCC refuses ids from outside the namespace's range.
    for field in ["runAsUser", "runAsGroup", "fsGroup"] {
        assert!(!pod["spec"].to_string().contains(field), "{pod}");
    }
    pod
}

fn names(scene: &Scene, kinds: &str) -> Vec<String> {
    let line = format!("get {kinds} -n {HOME} -l app.kubernetes.io/name=downshift -o name");
    let listed = scene.administrator().run(&line);
    let lines = listed.assert_code(0).stdout.lines();
    lines.map(str::to_owned).collect()
}

#[test]
fn helm_installs_upgrades_and_removes_the_controller_and_the_ledger_survives() {
    let scene = &lab_with_admission().scene_in("clusters", HOME);
    scene.install_kinds(&[
        monitoring("ServiceMonitor", "servicemonitors"),
        monitoring("PrometheusRule", "prometheusrules"),
    ]);
    let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    let metadata = json!({"name": HOME, "labels": labels});
    scene.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}));
    let plain = (scene.administrator()).run("run plain -n downshift --image=localhost/plain");
    assert!(plain.stderr.contains("violates PodSecurity"), "{plain}");
    let cluster = scene.create(deadlocked("leaky").machines(1));
    let line = "unstick leaky -n {ns} --force --cluster-grace-period 0s";
    downshift(scene).run(line).assert_code(3);
    let leaks = leaked(scene);
    assert_eq!(leaks.len(), 3);

    // It observes, with a client secret, and trusts the company's authorities.
    let (azure, principal) = (scene.azure(), scene.principal());
    let (proxy, aws) = (scene.proxy(), scene.recorder());
    let bundle = format!("{}{}", scene.emulator().ca_pem(), aws.ca_pem);
    scene.apply(json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"namespace": HOME, "name": "azure"},
        "stringData": {
            "AZURE_SUBSCRIPTION_ID": azure.id(), "AZURE_TENANT_ID": azure.tenant_id(),
            "AZURE_CLIENT_ID": principal.client_id(), "AZURE_CLIENT_SECRET": principal.secret(),
        },
    }));
    let mut values = json!({
        "remedies": "none", "image": {"tag": "first"}, "extraArgs": ["--lease-duration=10m"],
        "credentials": {"secretName": "azure"}, "caBundle": {"pem": bundle},
    });
    (scene.with_chart("install downshift", &values)).assert_code(0);
    scene.grants_of(HOME, "downshift");
    let pod = admitted(scene, "localhost/downshift:first");
    let controller = Replica::of(scene.pod(PROGRAM, &pod, str::to_owned).start());
    controller.wait_for_metric(r#"downshift_open_leaks{state="Present"} 3"#);
    controller.stop();
    assert_eq!(machine_parts(&cluster), 3);

    // Removing it takes its rights and leaves the ledger.
    scene.helm().run("uninstall downshift").assert_code(0);
    let rest = "deployments,serviceaccounts,roles,clusterroles,clusterrolebindings,configmaps";
    assert_eq!(names(scene, rest), [""; 0]);
    assert_eq!(leaked(scene), leaks);

    // It comes back, and is upgraded to every remedy, with no secret, behind a proxy.
    (scene.with_chart("install downshift", &values)).assert_code(0);
    values["remedies"] = json!("finish");
    values["image"]["tag"] = json!("second");
    values["proxy"] = json!({"url": proxy.url});
    values["credentials"] = json!({
        "azure": {"subscriptionId": azure.id(), "tenantId": azure.tenant_id(), "clientId": principal.client_id()},
        "aws": {"roleArn": ROLE_ARN},
    });
    for part in ["networkPolicy", "serviceMonitor", "prometheusRule"] {
        values[part] = json!({"enabled": true});
    }
    (scene.with_chart("upgrade downshift", &values)).assert_code(0);
    assert_eq!(names(scene, OPTIONAL_KINDS).len(), 4);
    assert_eq!(leaked(scene), leaks);
    scene.grants_of(HOME, "downshift");
    let token = |audience: &str| match audience {
        "api://AzureADTokenExchange" => principal.assertion(),
        other => format!("token-for-{other}"),
    };
    let pod = admitted(scene, "localhost/downshift:second");
    let pod = scene.pod(PROGRAM, &pod, token);
    let controller = Replica::of(pod.start());
    wait_until_ledger_is_empty(scene);
    controller.stop();
    assert_eq!(machine_parts(&cluster), 0);

    let mut clouds = vec![azure.endpoint()];
    if cfg!(feature = "aws") {
        // The sign-in is refused, so this shows only that it arrives.
        let program = pod.program.env("AWS_ENDPOINT_URL", &aws.url);
        let outcome = program.run("destroy infra aws --infra-id x --base-domain x.test --dry-run");
        let sign_in = aws
            .bodies()
            .concat()
            .replace("%3A", ":")
            .replace("%2F", "/");
        for part in [
            "AssumeRoleWithWebIdentity",
            ROLE_ARN,
            "token-for-sts.amazonaws.com",
        ] {
            assert!(sign_in.contains(part), "{sign_in}\n{outcome}");
        }
        clouds.push(&aws.url);
    }
    let mut tunnels = Vec::from_iter(proxy.targets().iter().map(|it| format!("https://{it}")));
    tunnels.dedup();
    assert_eq!(tunnels, clouds, "the API server is reached directly");

    // The manifests offer the same.
    scene.helm().run("uninstall downshift").assert_code(0);
    assert_eq!(names(scene, OPTIONAL_KINDS), [""; 0]);
    for part in [
        "repair",
        "disruption-budget",
        "network-policy",
        "monitoring",
    ] {
        let apply = scene.administrator().arg(format!("{ROOT}/deploy/{part}"));
        apply.run("apply -k").assert_code(0);
    }
    assert_eq!(names(scene, OPTIONAL_KINDS).len(), 4);
    let image = format!("localhost/downshift:{}", env!("CARGO_PKG_VERSION"));
    let pod = admitted(scene, &image);
    assert!(pod["spec"].to_string().contains("--remedies=repair"));
    let namespace = scene.get(&Ref::namespace(HOME)).unwrap();
    let level = namespace.label("pod-security.kubernetes.io/enforce");
    assert_eq!(level, Some("restricted"));
}

#[test]
fn the_manifests_are_what_the_chart_renders() {
    let scene = Scene::new();
    let script = scene.product(Path::new(ROOT).join(".ci/manifests"));
    let script = script.env("PATH", std::env::var("PATH").unwrap());
    let helm = scene.helm_program().display().to_string();
    script.env("HELM", helm).run("--check").assert_code(0);
}

fn rendered(scene: &Scene, values: &Value) -> Vec<Value> {
    let outcome = scene.with_chart("template downshift", values);
    let documents = outcome.assert_code(0).stdout.split("\n---\n");
    let parse = |text| serde_saphyr::from_str(text).unwrap();
    documents.map(parse).collect()
}

#[test]
fn the_credentials_map_and_its_secrets_are_mounted_so_that_they_can_change() {
    let scene = &Scene::new();
    // The chart does not read it, so a comment or a template's braces must come through.
    let map = "# the map
aws:
- name: team-a
  accounts: [012345678901]
  namespaces: [team-a]
  credentials: {file: \"{{ .Release.Name }}\"}
";
    let mut values = json!({"credentials": {
        "map": {"content": map}, "mountedSecrets": ["tenant.a"],
        "readableSecrets": {"vault": ["b", "c"]},
    }});
    let all = rendered(scene, &values);
    let of = |all: &[Value], kind: &str| {
        let found = all.iter().rfind(|it| it["kind"] == kind);
        found.cloned().unwrap_or_default()
    };
    let mounted = of(&all, "ConfigMap")["data"]["map.yaml"].take();
    assert_eq!(mounted, map);
    scene.write_file("map.yaml", mounted.as_str().unwrap());
    let line = "leaks settle -n {ns} --dry-run --credentials-map map.yaml";
    downshift(scene).run(line).assert_code(0);
    let role = (all.iter()).find(|it| it["kind"] == "Role" && it.namespace() == "vault");
    assert_eq!(
        role.unwrap()["rules"],
        json!([{"apiGroups": [""], "resources": ["secrets"], "resourceNames": ["b", "c"], "verbs": ["get"]}])
    );
    let pod = of(&all, "Deployment")["spec"]["template"].take();
    let container = &pod["spec"]["containers"][0];
    let flag = json!("--credentials-map=/etc/downshift/credentials-map/map.yaml");
    assert!(container.items("/args").contains(&flag), "{container}");
    assert_eq!(
        container["volumeMounts"],
        json!([
            {"name": "credentials-map", "mountPath": "/etc/downshift/credentials-map", "readOnly": true},
            {"name": "credentials-0", "mountPath": "/etc/downshift/credentials/tenant.a", "readOnly": true},
        ])
    );
    assert_eq!(pod.text("/spec/volumes/1/secret/secretName"), "tenant.a");

    // Another map must not restart the pods, which reload it.
    values["credentials"]["map"]["content"] = json!(map.replace("team-a", "team-b"));
    let changed = of(&rendered(scene, &values), "Deployment");
    assert_eq!(changed["spec"]["template"], pod);

    for (field, name) in [("configMap", "name"), ("secret", "secretName")] {
        values["credentials"]["map"] = json!({format!("{field}Name"): "ours", "key": "accounts"});
        let all = rendered(scene, &values);
        assert_eq!(of(&all, "ConfigMap"), Value::Null);
        assert_eq!(
            of(&all, "Deployment")["spec"]["template"]["spec"]["volumes"][0][field],
            json!({name: "ours", "items": [{"key": "accounts", "path": "map.yaml"}]})
        );
    }
}

#[test]
fn values_that_would_stop_the_controller_or_be_ignored_are_refused() {
    let scene = Scene::new();
    let map = json!({"content": "# any text", "secretName": "ours"});
    for (values, words) in [
        (json!({"remedies": "force"}), "remedies"),
        (json!({"remedy": "none"}), "remedy"),
        (json!({"remedies": "none", "census": true}), "census needs"),
        (
            json!({"remedies": "repair", "orphanAfter": "30m"}),
            "orphanAfter needs",
        ),
        (
            json!({"credentials": {"azure": {"clientId": "a"}}}),
            "tenantId",
        ),
        (json!({"credentials": {"map": map}}), "only one of"),
        // To RBAC no names are all names.
        (
            json!({"credentials": {"readableSecrets": {"vault": []}}}),
            "vault",
        ),
        (json!({"extraArgs": ["--remedies=finish"]}), "extraArgs"),
    ] {
        let outcome = scene.with_chart("template downshift", &values);
        assert!(outcome.assert_code(1).stderr.contains(words), "{outcome}");
    }
}
