//! A role's trust policy, by "Grammar of the IAM JSON policy language" in the IAM user guide.

use serde_json::Value;

/// Wherever the grammar has a list, one value may stand alone.
pub(super) fn each(value: &Value) -> &[Value] {
    value
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// A principal is an ARN or a bare account id. IAM rewrites a deleted role's ARN as an opaque id.
fn names(statement: &Value, account: &str) -> bool {
    let principals = each(&statement["Principal"]["AWS"]).iter();
    principals.filter_map(Value::as_str).any(|it| {
        it == account || (it.starts_with("arn:") && it.split(':').nth(4) == Some(account))
    })
}

fn is_about_assuming(statement: &Value) -> bool {
    let actions = each(&statement["Action"]).iter().filter_map(Value::as_str);
    actions
        .map(str::to_lowercase)
        .any(|it| matches!(it.as_str(), "sts:assumerole" | "sts:*" | "*"))
}

/// Whether the role's owner lets `account` assume it, by name. A wildcard names nobody.
pub fn admits(policy: &str, account: &str) -> bool {
    let policy: Value = serde_json::from_str(policy).unwrap_or_default();
    let naming = || (each(&policy["Statement"]).iter()).filter(|it| names(it, account));
    naming().any(is_about_assuming) && naming().all(|it| it["Effect"] == "Allow")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const ACCOUNT: &str = "111111111111";
    const OURS: &str = "arn:aws:iam::111111111111:role/demo-x7-control-plane-operator";
    const OTHERS: &str = "arn:aws:iam::999999999999:role/demo-x7-control-plane-operator";

    /// The shape is that of `sharedVPCRoleTrustPolicy` in HyperShift's cmd/infra/aws/iam.go.
    fn statement(effect: &str, principal: Value) -> Value {
        json!({"Sid": "Statement1", "Effect": effect, "Principal": {"AWS": principal}, "Action": "sts:AssumeRole"})
    }

    fn with(mut statement: Value, key: &str, value: Value) -> Value {
        statement[key] = value;
        statement
    }

    fn admitted_by(statements: Value) -> bool {
        let policy = json!({"Version": "2012-10-17", "Statement": statements});
        admits(&policy.to_string(), ACCOUNT)
    }

    #[test]
    fn an_account_is_admitted_as_an_allowed_principal_in_any_spelling() {
        let allow = |principal| statement("Allow", principal);
        for statements in [
            json!([allow(json!(OURS))]),
            json!([allow(json!([OTHERS, OURS]))]),
            json!([allow(json!(ACCOUNT))]),
            allow(json!("arn:aws-us-gov:iam::111111111111:root")),
            json!([allow(json!(OURS)), statement("Deny", json!(OTHERS))]),
            with(
                allow(json!(OURS)),
                "Action",
                json!(["sts:TagSession", "STS:AssumeRole"]),
            ),
        ] {
            assert!(admitted_by(statements.clone()), "{statements}");
        }
    }

    #[test]
    fn naming_it_in_any_other_way_admits_nobody() {
        let allow = |principal| statement("Allow", principal);
        let unless_ours = json!({"ArnNotLike": {"aws:PrincipalArn": OURS}});
        for statements in [
            json!([statement("Deny", json!(OURS))]),
            json!([allow(json!(OURS)), statement("Deny", json!(ACCOUNT))]),
            with(allow(json!(OTHERS)), "Condition", unless_ours),
            json!({"Effect": "Allow", "NotPrincipal": {"AWS": OURS}, "Action": "sts:AssumeRole"}),
            with(allow(json!(OURS)), "Action", json!("sts:TagSession")),
            allow(json!(format!("{OTHERS}/:iam::{ACCOUNT}:"))),
            allow(json!("*")),
            allow(json!("AROADBQP57FF2AEXAMPLE")),
            json!(null),
        ] {
            assert!(!admitted_by(statements.clone()), "{statements}");
        }
        assert!(!admits(OURS, ACCOUNT) && !admits("[]", ACCOUNT));
    }
}
