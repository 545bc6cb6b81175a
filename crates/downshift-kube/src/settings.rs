//! Tidies and checks the values of a kubeconfig. An error names a field, and never its value.

use http::HeaderValue;
use kube::config::Kubeconfig;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

/// The fields whose values are sent in a header.
const HEADERS: [&str; 5] = ["token", "as", "as-uid", "as-groups", "as-user-extra"];

/// Only the cluster and the user of the context, since a fault in another's is no obstacle.
/// `proxy` is `$HTTPS_PROXY`.
pub(crate) fn tidy(
    file: &mut Kubeconfig,
    context: Option<&str>,
    proxy: Option<String>,
) -> Result<(), String> {
    let name = context.or(file.current_context.as_deref());
    let named = file.contexts.iter_mut().find(|it| Some(&*it.name) == name);
    let Some(context) = named.and_then(|it| it.context.as_mut()) else {
        return Ok(());
    };
    tidy_fields(context)?;
    let mut users = file.auth_infos.iter_mut();
    let named = users.find(|it| Some(&it.name) == context.user.as_ref());
    if let Some(user) = named.and_then(|it| it.auth_info.as_mut()) {
        tidy_fields(user)?;
    }
    let mut clusters = file.clusters.iter_mut();
    let named = clusters.find(|it| it.name == context.cluster);
    if let Some(cluster) = named.and_then(|it| it.cluster.as_mut()) {
        tidy_fields(cluster)?;
        cluster.server = cluster.server.as_deref().map(server).transpose()?;
        let own = cluster.proxy_url.take().map(|url| ("`proxy-url`", url));
        let given = own.or(proxy.map(|url| ("HTTPS_PROXY", url)));
        let checked = given.map(|(name, text)| url(name, text.trim(), "http"));
        cluster.proxy_url = checked.transpose()?.map(String::from);
    }
    Ok(())
}

/// `token: |` ends in a line break, and base64 is often wrapped. As to kubectl, empty is unset.
fn tidy_fields<T: Serialize + DeserializeOwned>(entry: &mut T) -> Result<(), String> {
    let invalid = |_| "it is not a valid kubeconfig file".to_owned();
    let mut fields = serde_json::to_value(&*entry).map_err(invalid)?;
    for (name, value) in fields.as_object_mut().into_iter().flatten() {
        match (name.as_str(), &mut *value) {
            ("extensions", _) => {}
            // A plugin's arguments and variables are its own business.
            ("exec", plugin) => plugin.get_mut("command").into_iter().for_each(trim),
            ("password", Value::String(text)) => {
                text.truncate(text.trim_end_matches(['\r', '\n']).len());
            }
            (_, Value::String(text)) if name.ends_with("-data") => {
                text.retain(|c| !c.is_whitespace());
            }
            (_, value) => trim(value),
        }
        if HEADERS.contains(&name.as_str()) && !fits_a_header(value) {
            return Err(format!(
                "its `{name}` has a line break or another character that a header cannot hold"
            ));
        }
        if *value == "" && name != "cluster" {
            *value = Value::Null;
        }
    }
    *entry = serde_json::from_value(fields).map_err(invalid)?;
    Ok(())
}

fn trim(value: &mut Value) {
    match value {
        Value::String(text) => *text = text.trim().to_owned(),
        Value::Array(items) => items.iter_mut().for_each(trim),
        Value::Object(fields) => fields.values_mut().for_each(trim),
        _ => {}
    }
}

fn fits_a_header(value: &Value) -> bool {
    match value {
        Value::String(text) => HeaderValue::from_str(text).is_ok(),
        Value::Array(items) => items.iter().all(fits_a_header),
        Value::Object(fields) => fields.values().all(fits_a_header),
        _ => true,
    }
}

/// A user and password in it are dropped: they are never sent, and errors name the server.
pub(crate) fn server(text: &str) -> Result<String, String> {
    let mut url = url("`server`", text, "https")?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err("its `server` is not an https or http URL".to_owned());
    }
    // These fail only for a URL with no host.
    let _ = (url.set_username(""), url.set_password(None));
    Ok(url.into())
}

/// kubectl takes a bare `HOST:PORT` too.
fn url(name: &str, text: &str, default_scheme: &str) -> Result<Url, String> {
    let parsed = match text.contains("://") {
        true => Url::parse(text),
        false => Url::parse(&format!("{default_scheme}://{text}")),
    };
    // A `/`, `?` or `#` in a password ends the host early, and part of the password becomes the port.
    let is_misread = |url: &Url| url[url::Position::BeforePath..].contains('@');
    let sound = |url: &Url| url.has_host() && !is_misread(url) && !text.starts_with('/');
    parsed.ok().filter(sound).ok_or_else(|| {
        format!(
            "{name} is not a URL such as {default_scheme}://HOST:PORT, with any password percent-encoded"
        )
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The tidied cluster and user. The other user is broken, and not in use.
    fn tidied(cluster: Value, user: Value, proxy: Option<&str>) -> Result<[Value; 2], String> {
        let file = json!({
            "current-context": "a", "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
            "clusters": [{"name": "a", "cluster": cluster}],
            "users": [{"name": "a", "user": user}, {"name": "b", "user": {"token": "x\ny"}}],
        });
        let mut file = serde_json::from_value(file).unwrap();
        tidy(&mut file, None, proxy.map(Into::into))?;
        Ok([
            json!(file.clusters[0].cluster),
            json!(file.auth_infos[0].auth_info),
        ])
    }

    #[test]
    fn only_whitespace_that_cannot_be_meant_is_dropped() {
        let plugin =
            |command| json!({"command": command, "args": [" a\n"], "provideClusterInfo": false});
        let saved = json!({"token": " t\r\n", "password": " p \n", "tokenFile": "", "exec": plugin("get\n")});
        let [_, user] = tidied(json!({}), saved, None).unwrap();
        assert_eq!(
            user,
            json!({"token": "t", "password": " p ", "exec": plugin("get")})
        );
    }

    #[test]
    fn a_proxy_keeps_its_password_and_the_kubeconfigs_comes_first() {
        let proxy = |cluster, variable| {
            tidied(cluster, json!({}), variable).unwrap()[0]["proxy-url"].take()
        };
        assert_eq!(
            proxy(json!({}), Some("me:p@ss@proxy:3128\n")),
            "http://me:p%40ss@proxy:3128/"
        );
        assert_eq!(
            proxy(json!({"proxy-url": "https://own"}), Some("%")),
            "https://own/"
        );
    }

    #[test]
    fn a_password_that_would_be_taken_for_a_port_is_refused_unseen() {
        for url in [
            "https://me:1234/5@host",
            "https://me:1234#5@host",
            "me:1234?5@host",
        ] {
            for field in ["server", "proxy-url"] {
                let error = tidied(json!({field: url}), json!({}), None).unwrap_err();
                assert!(error.contains(field) && !error.contains("1234"), "{error}");
            }
        }
    }
}
