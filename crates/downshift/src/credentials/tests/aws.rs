use downshift_aws::{Aws, Grants, Login};
use downshift_core::aws::AwsSite;

use super::Bench;
use crate::credentials::aws::MAX_ACCOUNTS;
use crate::credentials::{Own, OwnAws};

const KEYS: &str = "[default]\naws_access_key_id = a\naws_secret_access_key = hunter2\n";
const MAP: &str = "aws:
- {name: any, accounts: ['*'], namespaces: ['*'], role: 'ops/hcp-{account}', externalIdFrom: {file: id}, credentials: {process: true}}
- {name: b, accounts: [555555555555], namespaces: [team-b], credentials: {secret: {namespace: n, name: s, key: k}}}
- {name: vpc, accounts: [444444444444], namespaces: [team-a], use: shared, credentials: {file: keys}}
- {name: hub, accounts: [222222222222], namespaces: ['team-*'], use: management, credentials: {file: hub}}
";

fn bench() -> Bench {
    Bench::new(
        MAP,
        &[("id", "xyz\n"), ("keys", KEYS), ("hub", KEYS)],
        Own::default(),
    )
}

/// Each account is one digit, twelve times.
fn site(home: &str, network: &str) -> AwsSite {
    AwsSite {
        network_account: network.repeat(12),
        ..AwsSite::in_account("aws", "us-east-1", &home.repeat(12)).unwrap()
    }
}

fn grants(bench: &Bench, namespace: &str, site: &AwsSite) -> Result<Grants, String> {
    bench.keyring.grants(namespace, site)
}

#[test]
fn a_role_is_the_maps_with_only_the_account_filled_in() {
    let bench = bench();
    let own = grants(&bench, "team-a", &site("1", "4")).unwrap();
    let role = "arn:aws:iam::111111111111:role/ops/hcp-111111111111".to_owned();
    assert!(own.home.login == Login::default().onward_to(role, Some("xyz".into())));
    let others = [own.network, own.management].map(|it| it.unwrap().unwrap().entry);
    assert_eq!(others, ["vpc", "hub"]);

    let forged = AwsSite {
        account: "111111111111:role/admin".into(),
        ..site("1", "1")
    };
    let abroad = AwsSite {
        partition: "aws-cn".into(),
        ..site("1", "1")
    };
    assert!(
        [forged, abroad]
            .iter()
            .all(|it| grants(&bench, "team-a", it).is_err())
    );
}

#[test]
fn the_wildcard_leads_to_no_account_that_has_an_entry() {
    let bench = bench();
    for account in ["5", "4", "2"] {
        assert!(
            grants(&bench, "team-a", &site(account, account)).is_err(),
            "{account}"
        );
        let network = grants(&bench, "stranger", &site("1", account))
            .unwrap()
            .network;
        assert!(network.unwrap().is_err(), "{account}");
    }

    let own = || Own {
        aws: OwnAws {
            management: Some(("2".repeat(12), Login::default())),
            ..OwnAws::default()
        },
        ..Own::default()
    };
    assert!(own().aws.check(&bench.keyring.ring().map).is_err());
    let by_flag = Bench::new(
        &MAP[..MAP.find("- {name: b").unwrap()],
        &[("id", "xyz")],
        own(),
    );
    assert!(
        grants(&by_flag, "team-a", &site("1", "1"))
            .unwrap()
            .management
            .is_some()
    );
    assert!(grants(&by_flag, "team-a", &site("2", "2")).is_err());
}

#[test]
fn a_management_entry_that_is_broken_or_for_others_is_not_taken_for_none() {
    let bench = bench();
    let strangers = grants(&bench, "stranger", &site("1", "1")).unwrap();
    let why = strangers.management.unwrap().err().unwrap();
    assert!(why.contains("does not serve namespace stranger"), "{why}");

    bench.write("hub", "");
    bench.reload();
    let management = grants(&bench, "team-a", &site("1", "1"))
        .unwrap()
        .management;
    assert!(management.unwrap().is_err());
}

#[test]
fn a_secret_gives_keys_and_cannot_borrow_anything_of_this_machine() {
    let mut bench = bench();
    for (setting, is_taken) in [
        ("; a comment\r\nREGION=us-east-1", true),
        ("credential_process = true", false),
        ("role_arn = r\ncredential_source = Environment", false),
        ("  web_identity_token_file = token", false),
    ] {
        bench.set_secret(&format!("{KEYS}{setting}\n"));
        bench.reload();
        let why = grants(&bench, "team-b", &site("5", "5")).err();
        assert_eq!(why.is_none(), is_taken, "{setting}");
        assert!(why.is_none_or(|it| it.contains("other than access keys")));
    }
}

#[test]
fn the_wildcard_fills_no_memory_with_accounts() {
    let (keyring, all) = (bench().keyring, Aws::new(Default::default()));
    let accounts = Vec::from_iter((0..=MAX_ACCOUNTS).map(|it| format!("{it:012}")));
    for account in &accounts {
        let site = AwsSite::in_account("aws", "us-east-1", account).unwrap();
        keyring.aws_of(&all, "team-a", &site).unwrap();
    }
    let is_kept = |at: usize| keyring.latest_aws(Some(&accounts[at])).is_some();
    assert!(!is_kept(0) && is_kept(MAX_ACCOUNTS));
}
