//! What RBAC lets a ServiceAccount do, one verb on one resource at a time.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::wait::eventually;
use crate::{Kind, Lab, Object, Ref, Request};

const ROLE: Kind = Kind {
    kind: "Role",
    plural: "roles",
    ..Kind::CLUSTER_ROLE
};
const ROLE_BINDING: Kind = Kind {
    kind: "RoleBinding",
    plural: "rolebindings",
    ..Kind::CLUSTER_ROLE
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Grant {
    pub group: String,
    /// With its subresource, as a rule spells it.
    pub resource: String,
    pub verb: String,
    /// Empty for every object.
    pub name: String,
    /// Empty for the whole cluster.
    pub namespace: String,
}

impl Grant {
    /// What the API server asked its authorizer for this request.
    pub fn asked_by(request: &Request) -> Vec<Self> {
        let of = |verb: &str, name: &str| Self {
            group: request.group.clone(),
            resource: match (request.resource.as_str(), request.subresource.as_str()) {
                ("", _) => request.uri.clone(),
                (resource, "") => resource.to_owned(),
                (resource, part) => format!("{resource}/{part}"),
            },
            verb: verb.to_owned(),
            name: name.to_owned(),
            namespace: request.namespace.clone(),
        };
        match (request.verb.as_str(), request.code) {
            // The name is in the body, which the authorizer does not see.
            ("create", _) => vec![of("create", "")],
            // kubernetes/apiserver `pkg/endpoints/handlers/patch.go`, for an apply that creates.
            ("patch", 201) => vec![of("patch", &request.name), of("create", &request.name)],
            (verb, _) => vec![of(verb, &request.name)],
        }
    }

    pub fn covers(&self, other: &Self) -> bool {
        let fits = |own: &str, any: &str, theirs: &str| own == any || own == theirs;
        // A path that is no resource, such as discovery's, needs a rule of another sort.
        !other.resource.starts_with('/')
            && fits(&self.group, "*", &other.group)
            && fits(&self.resource, "*", &other.resource)
            && fits(&self.verb, "*", &other.verb)
            && fits(&self.name, "", &other.name)
            && fits(&self.namespace, "", &other.namespace)
    }

    fn all_in(rule: &Value, namespace: &str) -> Vec<Self> {
        let words = |list| Vec::from_iter(rule.items(list).iter().map(|it| it.text("")));
        let names = Some(words("/resourceNames")).filter(|it| !it.is_empty());
        let names = names.unwrap_or(vec![""]);
        let mut all = Vec::new();
        for group in words("/apiGroups") {
            for resource in words("/resources") {
                for verb in words("/verbs") {
                    all.extend(names.iter().map(|name| Self {
                        group: group.into(),
                        resource: resource.into(),
                        verb: verb.into(),
                        name: (*name).into(),
                        namespace: namespace.into(),
                    }));
                }
            }
        }
        all
    }
}

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.verb, self.resource)?;
        let parts = [
            (" of group ", &self.group),
            (" named ", &self.name),
            (" in ", &self.namespace),
        ];
        let mut given = parts.iter().filter(|(_, value)| !value.is_empty());
        given.try_for_each(|(words, value)| write!(f, "{words}{value}"))
    }
}

impl Lab {
    /// All that the stored bindings give to this ServiceAccount by name. Returns once it is in effect.
    #[track_caller]
    pub fn grants_of(&self, namespace: &str, account: &str) -> BTreeSet<Grant> {
        self.must(async {
            let grants = self.read_grants(namespace, account).await?;
            let user = format!("system:serviceaccount:{namespace}:{account}");
            for grant in &grants {
                self.await_grant(&user, grant).await?;
            }
            Ok(grants)
        })
    }

    async fn read_grants(&self, namespace: &str, account: &str) -> Result<BTreeSet<Grant>> {
        let api = &self.world().api;
        let is_it = |it: &Value| it["name"] == account && it["namespace"] == namespace;
        let mut bindings = api.list(Kind::CLUSTER_ROLE_BINDING, "").await?;
        bindings.extend(api.list(ROLE_BINDING, "").await?);
        bindings.retain(|it| it.items("/subjects").iter().any(is_it));
        let mut grants = BTreeSet::new();
        for binding in bindings {
            let (scope, name) = (binding.namespace(), binding.text("/roleRef/name"));
            let target = match binding.text("/roleRef/kind") {
                "Role" => Ref::new(ROLE, scope, name),
                _ => Ref::new(Kind::CLUSTER_ROLE, "", name),
            };
            let role = api.get(&target).await?;
            let role = role.with_context(|| format!("{target} is bound and does not exist"))?;
            let rules = role.items("/rules").iter();
            grants.extend(rules.flat_map(|rule| Grant::all_in(rule, scope)));
        }
        Ok(grants)
    }

    async fn await_grant(&self, user: &str, grant: &Grant) -> Result<()> {
        let (resource, part) = (grant.resource.split_once('/')).unwrap_or((&grant.resource, ""));
        let review = json!({"spec": {"user": user, "resourceAttributes": {
            "group": grant.group, "resource": resource, "subresource": part,
            "verb": grant.verb, "name": grant.name, "namespace": grant.namespace,
        }}});
        let path = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
        let what = format!("the right to {grant}");
        eventually(&what, Duration::from_millis(50), async || {
            let answer = self.world().api.post(path, &review).await;
            answer.is_ok_and(|it| it["status"]["allowed"] == true)
        })
        .await
    }
}
