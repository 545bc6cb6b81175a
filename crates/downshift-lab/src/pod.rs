//! A pod's container, run as a process with the arguments, variables and files that a kubelet gives it.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::{Kind, Object, Product, Ref, Running, Scene};

/// The API server's name in a pod. It differs from the clouds' 127.0.0.1, so `NO_PROXY` can tell them apart.
const API_HOST: &str = "localhost";

pub struct Pod<'a> {
    /// The container's program, with its variables and its ServiceAccount.
    pub program: Product<'a>,
    arguments: Vec<String>,
}

impl Pod<'_> {
    /// With the container's arguments, except that it listens on a free port of loopback.
    #[track_caller]
    pub fn start(&self) -> Running {
        let arguments = self.arguments.iter().map(|it| match it {
            _ if it.starts_with("--listen=") => "--listen=127.0.0.1:0",
            other => other,
        });
        (arguments.fold(self.program.clone(), |program, it| program.arg(it))).spawn("")
    }
}

impl Scene {
    /// Sets up the first container of `pod`. Its volumes go under a directory of their own, and so do
    /// the paths in its arguments and variables that point into them. A projected token is `token`
    /// of its audience.
    #[track_caller]
    pub fn pod(
        &self,
        program: impl Into<PathBuf>,
        pod: &Value,
        token: impl Fn(&str) -> String,
    ) -> Pod<'_> {
        let container = &pod["spec"]["containers"][0];
        let root = self.dir().join("pods").join(pod.name());
        let mounts = container.items("/volumeMounts");
        for mount in mounts {
            let volumes = pod.items("/spec/volumes");
            let volume = volumes.iter().find(|it| it["name"] == mount["name"]);
            let dir = root.join(mount.text("/mountPath").trim_start_matches('/'));
            let volume = volume.expect("the API server checks that each mount has a volume");
            self.must(self.mount(pod.namespace(), volume, &dir, &token));
        }
        let localise = |text: &str| {
            let text = text.replace("$(KUBERNETES_SERVICE_HOST)", API_HOST);
            let path = |mount: &Value| text.find(mount.text("/mountPath"));
            match mounts.iter().find_map(path) {
                Some(at) => format!("{}{}{}", &text[..at], root.display(), &text[at..]),
                None => text,
            }
        };

        let account = pod.text("/spec/serviceAccountName");
        let kubeconfig = self.service_account_kubeconfig(pod.namespace(), account);
        let kubeconfig = self.must(async { Ok(fs::read_to_string(kubeconfig)?) });
        let kubeconfig = self.write_file(pod.name(), kubeconfig.replace("127.0.0.1", API_HOST));
        // The lab's own settings of these would hide that the pod lacks them.
        let mut program = (self.product(program).kubeconfig(&kubeconfig))
            .env("SSL_CERT_FILE", "/dev/null")
            .env("DOWNSHIFT_LEDGER_NAMESPACE", "unset");
        for (name, value) in self.must(self.variables(pod.namespace(), container)) {
            program = program.env(&name, localise(&value));
        }
        let arguments = container.items("/args").iter();
        Pod {
            program,
            arguments: arguments.map(|it| localise(it.text(""))).collect(),
        }
    }

    /// The keys and values of a ConfigMap or Secret.
    async fn entries(&self, target: &Ref, is_optional: bool) -> Result<Vec<(String, String)>> {
        let object = self.world().api.get(target).await?;
        let object = object.or(is_optional.then_some(Value::Null));
        let object = object.with_context(|| format!("the pod needs {target}"))?;
        let read = |(key, value): (&String, &Value)| {
            let value = match target.kind {
                Kind::SECRET => String::from_utf8(BASE64_STANDARD.decode(value.text(""))?)?,
                _ => value.text("").to_owned(),
            };
            Ok((key.clone(), value))
        };
        (object["data"].as_object().into_iter().flatten().map(read)).collect()
    }

    async fn variables(&self, namespace: &str, container: &Value) -> Result<Vec<(String, String)>> {
        let secret = |from: &Value| Ref::new(Kind::SECRET, namespace, from.text("/name"));
        let mut all = Vec::new();
        for from in (container.items("/envFrom").iter()).map(|it| &it["secretRef"]) {
            all.extend(
                self.entries(&secret(from), from["optional"] == true)
                    .await?,
            );
        }
        for variable in container.items("/env") {
            let value = match &variable["valueFrom"] {
                Value::Null => variable.text("/value").to_owned(),
                it if it["fieldRef"]["fieldPath"] == "metadata.namespace" => namespace.to_owned(),
                other => bail!("the lab cannot read a variable from {other}"),
            };
            all.push((variable.text("/name").to_owned(), value));
        }
        Ok(all)
    }

    async fn mount(
        &self,
        namespace: &str,
        volume: &Value,
        dir: &Path,
        token: impl Fn(&str) -> String,
    ) -> Result<()> {
        fs::create_dir_all(dir)?;
        for source in volume.items("/projected/sources") {
            let source = &source["serviceAccountToken"];
            let content = token(source.text("/audience"));
            fs::write(dir.join(source.text("/path")), content)?;
        }
        for (kind, source, name) in [
            (Kind::CONFIG_MAP, &volume["configMap"], "/name"),
            (Kind::SECRET, &volume["secret"], "/secretName"),
        ] {
            if source.is_null() {
                continue;
            }
            let target = Ref::new(kind, namespace, source.text(name));
            for (key, value) in self.entries(&target, source["optional"] == true).await? {
                let path = match source.items("/items") {
                    [] => Some(key.as_str()),
                    items => (items.iter().find(|it| it["key"] == key)).map(|it| it.text("/path")),
                };
                if let Some(path) = path {
                    fs::write(dir.join(path), value)?;
                }
            }
        }
        Ok(())
    }
}
