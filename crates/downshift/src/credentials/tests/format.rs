use std::path::Path;

use serde_json::json;

use crate::credentials::map::{Map, Place, Source};

const ID: &str = "0b1f6471-1bf0-4dda-aec3-cb9272f09590";
const YAML: &str = "# Both clouds
azure:
- name: a
  subscriptions: [0B1F6471-1BF0-4DDA-AEC3-CB9272F09590]
  namespaces: [team-a]
  credentials: {file: a.json}
aws:
- name: b
  accounts: [012345678901, '*']
  namespaces: ['team-*']
  role: ops/downshift-{account}
  externalId: hunter2
  credentials: {process: true}
";

fn parse(content: impl AsRef<[u8]>) -> Result<Map, String> {
    Map::parse(content.as_ref(), Path::new("/maps"))
}

#[test]
fn a_map_reads_the_same_however_it_was_saved() {
    let expected = parse(YAML).unwrap();
    assert!(expected.lists(&Place::Subscription(ID.into())));
    assert!(expected.lists(&Place::Account("012345678901".into())));
    assert!(expected.entries[0].source == Source::File("/maps/a.json".into()));
    let json = json!({
        "azure": [{"name": "a", "subscriptions": [ID], "namespaces": ["team-a"], "credentials": {"file": "/maps/a.json"}}],
        "aws": [{
            "name": "b", "accounts": ["012345678901", "*"], "namespaces": ["team-*"], "use": "clusters",
            "role": "ops/downshift-{account}", "externalId": "hunter2", "credentials": {"process": true},
        }],
    });
    let tabbed = format!("{json:#}").replace("  ", "\t");
    for text in [YAML, &format!("---\n{YAML}"), &json.to_string(), &tabbed] {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let utf16 = Vec::from_iter(windows.encode_utf16().flat_map(u16::to_le_bytes));
        for content in [text.as_bytes(), windows.as_bytes(), &utf16] {
            assert!(parse(content).unwrap() == expected, "{text}");
        }
    }
}

#[test]
fn a_bad_map_gets_one_line_that_names_the_cause_and_no_secret() {
    let edit = |from: &str, to: &str| YAML.replacen(from, to, 1);
    let another =
        |fields: &str| format!("{YAML}- {{role: r, credentials: {{process: true}}, {fields}}}\n");
    let manager = |name| {
        format!(
            "- {{name: {name}, accounts: [222222222222], use: management, namespaces: ['*'], credentials: {{process: true}}}}\n"
        )
    };
    let many = (0..1000).map(|it| {
        format!(
            "- {{name: e{it}, accounts: ['{it:012}'], namespaces: [x], credentials: {{file: f}}}}\n"
        )
    });
    let mut wrong = Vec::new();
    for (content, cause) in [
        (String::new(), "has no entry"),
        ("azure: []".into(), "has no entry"),
        ("hunter2".into(), "needs fields"),
        ("[".repeat(60_000), "line 1"),
        (
            edit("externalId:", "externalID:"),
            "unknown field externalID (it may have name, accounts,",
        ),
        (
            edit("{process: true}", "{process: true, externalId:hunter2}"),
            "unknown field (it may",
        ),
        (
            edit("{file: a.json}", "{clientSecret: hunter2}"),
            "unknown field clientSecret",
        ),
        (
            edit("  role:", "  externalId: hunter2\n  role:"),
            "repeats a field externalId at line 13",
        ),
        (
            edit("  credentials: {file: a.json}\n", ""),
            "lacks the field credentials",
        ),
        (
            edit("[team-a]", "team-a"),
            "needs a list, as in [a, b], at line 5",
        ),
        (edit("'*'", "*"), "without quotes) at line 9"),
        (format!("{YAML}---\n{YAML}"), "second YAML document"),
        (
            edit("  namespaces: [team-a]\n", ""),
            "entry a: it has no namespaces",
        ),
        (edit("[team-a]", "[]"), "namespaces is empty"),
        (edit("[team-a]", "['*-a']"), "item 1 of namespaces"),
        (
            edit("[team-a]", "[team-a, team-a]"),
            "lists namespace team-a twice in entry a",
        ),
        (
            edit("-1BF0-4DDA-AEC3-", "1BF04DDAAEC3"),
            "item 1 of subscriptions is not a GUID",
        ),
        (
            edit("  subs", &format!("  tenant: {ID}\n  subs")),
            "either subscriptions or tenant",
        ),
        (
            edit("  subs", "  cloud: Mars\n  subs"),
            "not an Azure cloud",
        ),
        (
            edit("  subs", "  use: hunter2\n  subs"),
            "none of clusters, shared, management",
        ),
        (edit("  subs", "  use: management\n  subs"), "`use: shared`"),
        (
            edit("name: a", "name: Hunter2!"),
            "bad name in entry 1 of azure",
        ),
        (edit("name: a", "name: b"), "two entries named b"),
        (
            edit("{file: a.json}", "{file: a, process: true}"),
            "exactly one of",
        ),
        (
            edit(
                "{file: a.json}",
                "{secret: {namespace: n, name: ../x, key: k}}",
            ),
            "not a valid one",
        ),
        (
            edit("{process: true}", "{process: false}"),
            "exactly one of",
        ),
        (
            edit("012345678901", "12345678901"),
            "item 1 of accounts is not 12 digits",
        ),
        (
            edit("'*'", "012345678901"),
            "lists AWS account 012345678901 twice in entry b",
        ),
        (edit("ops/", "arn:aws:iam::{account}:role/"), "it is no ARN"),
        (edit("{account}", "{namespace}"), "it is no ARN"),
        (edit("  role: ops/downshift-{account}\n", ""), "add a role"),
        (edit("hunter2", "hunter2 ?"), "an external id has 2 to 1224"),
        (
            edit("  role:", "  externalIdFrom: {file: x}\n  role:"),
            "either externalId",
        ),
        (edit("  role:", "  use: management\n  role:"), "one account"),
        (
            another("name: c, accounts: ['*'], namespaces: [x, 'team-*']"),
            "ambiguous: entries b and c both serve every AWS account for namespace team-*",
        ),
        (
            format!("{YAML}{}{}", manager("c"), manager("d")),
            "two management accounts",
        ),
        (
            format!("{YAML}{}", String::from_iter(many)),
            "more than 1000 entries",
        ),
    ] {
        let error = parse(&content).err().unwrap_or_default();
        if !error.contains(cause)
            || error.to_lowercase().contains("hunter2")
            || error.contains('\n')
        {
            wrong.push((cause, error));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");

    let huge = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&huge, format!("{YAML}#{}", "x".repeat(1 << 20))).unwrap();
    assert!(
        Map::read(huge.path())
            .err()
            .unwrap()
            .ends_with("is larger than 1 MiB")
    );
}

#[test]
fn the_largest_map_may_repeat_itself_by_an_alias() {
    let entry = |at: usize| {
        let source = if at == 0 {
            "&own {process: true}"
        } else {
            "*own"
        };
        format!(
            "- {{name: e{at}, accounts: ['{at:012}'], namespaces: [x], credentials: {source}}}\n"
        )
    };
    let map = parse(format!("aws:\n{}", String::from_iter((0..1000).map(entry))));
    assert_eq!(map.map(|it| it.entries.len()), Ok(1000));
}
