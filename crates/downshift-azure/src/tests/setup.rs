use super::cloud::{env, file};
use crate::{Arm, AuthMethod, Credentials, Endpoints};

const YAML: &str = "subscriptionId: s\ntenantId: t\nclientId: c\nclientSecret: 0123e45\n";
const JSON: &str = "{\n\t\"subscriptionID\": \"s\",\n\t\"tenantId\": \"t\",\n\t\"clientId\": \"c\",\n\t\"clientSecret\": \"0123e45\",\n\t\"extra\": [1]\n}";
const VARIABLES: [(&str, &str); 4] = [
    ("AZURE_SUBSCRIPTION_ID", "s"),
    ("AZURE_TENANT_ID", "t"),
    ("AZURE_CLIENT_ID", "c"),
    ("AZURE_CLIENT_SECRET", "0123e45\n"),
];

fn load(content: impl AsRef<[u8]>) -> Result<Credentials, String> {
    let loaded = Credentials::load(Some(file(content).path()), AuthMethod::Auto, env(&[]));
    loaded
        .map(Option::unwrap)
        .map_err(|error| error.to_string())
}

fn from_variables(variables: &[(&str, &str)]) -> Result<Option<Credentials>, String> {
    Credentials::load(None, AuthMethod::Auto, env(variables)).map_err(|error| error.to_string())
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let expected = from_variables(&VARIABLES).unwrap().unwrap();
    assert_eq!(expected.subscription(), Some("s"));
    assert!(!format!("{expected:?}").contains("0123e45"));
    for text in [YAML, JSON] {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let utf16: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for content in [text.as_bytes(), windows.as_bytes(), &utf16] {
            assert_eq!(load(content).as_ref(), Ok(&expected));
        }
    }
}

#[test]
fn a_bad_file_gets_one_line_that_never_quotes_it() {
    for (content, cause) in [
        (
            String::new(),
            "has no subscriptionId, tenantId, clientId, clientSecret;",
        ),
        (
            YAML.replace("tenantId: t", "tenantId: ' '"),
            "has no tenantId;",
        ),
        (YAML.replace("clientId: c", "clientId:"), "has no clientId;"),
        (
            YAML.replace("0123e45", "[0123e45"),
            "is malformed at line 4;",
        ),
        (
            format!("{YAML}clientSecret: 0123e45x"),
            "is malformed at line 5;",
        ),
        ("0123e45".into(), "is malformed"),
        ("[".repeat(60_000), "is malformed"),
        (
            format!("{YAML}#{}", "x".repeat(70_000)),
            "is larger than 64 KiB;",
        ),
    ] {
        let error = load(content).unwrap_err();
        assert!(error.contains(cause), "{error}");
        assert!(
            !error.contains("0123e45") && !error.contains('\n'),
            "{error}"
        );
    }
    let missing = Credentials::load(
        Some("no-such-file".as_ref()),
        AuthMethod::Auto,
        env(&VARIABLES),
    );
    assert!(
        missing
            .unwrap_err()
            .to_string()
            .contains("\"no-such-file\" cannot be read")
    );
}

#[test]
fn the_files_subscription_comes_before_the_variable() {
    for (content, expected) in [
        (YAML, "s"),
        (&YAML.replace("subscriptionId: s", ""), "other"),
    ] {
        let variables = env(&[("AZURE_SUBSCRIPTION_ID", "other")]);
        let loaded = Credentials::load(Some(file(content).path()), AuthMethod::Auto, variables);
        assert_eq!(loaded.unwrap().unwrap().subscription(), Some(expected));
    }
}

#[test]
fn variables_are_all_there_or_all_absent() {
    assert_eq!(from_variables(&VARIABLES[..1]), Ok(None));
    assert_eq!(
        from_variables(&VARIABLES[..2]).unwrap_err(),
        "the AZURE_* variables are incomplete; set AZURE_CLIENT_ID, AZURE_CLIENT_SECRET or \
         AZURE_FEDERATED_TOKEN_FILE or AZURE_CLIENT_CERTIFICATE_PATH, or pass --azure-creds"
    );
    assert!(
        Credentials::load(None, AuthMethod::AzureCli, env(&[]))
            .unwrap()
            .is_some()
    );
    assert!(Credentials::load(Some(file(YAML).path()), AuthMethod::AzureCli, env(&[])).is_err());
}

#[test]
fn clouds_are_known_by_name_and_overridden_only_by_https() {
    for (cloud, host) in [
        ("", "management.azure.com"),
        ("AzureUSGovernmentCloud", "management.usgovcloudapi.net"),
        ("azurechinacloud", "login.chinacloudapi.cn"),
        ("AzureGermanCloud", "management.microsoftazure.de"),
        ("AzureBleuCloud", "login.sovcloud-identity.fr"),
    ] {
        assert!(format!("{:?}", Endpoints::resolve(cloud, env(&[])).unwrap()).contains(host));
    }
    assert!(Endpoints::resolve("Mars", env(&[])).is_err());
    let overrides = [
        ("AZURE_AUTHORITY_HOST", "https://localhost:1/"),
        ("AZURE_RESOURCE_MANAGER_ENDPOINT", "https://localhost:1"),
    ];
    assert!(Endpoints::resolve("AzureStackCloud", env(&overrides)).is_ok());
    assert!(Endpoints::resolve("AzureStackCloud", env(&overrides[..1])).is_err());
    for url in [
        "http://localhost",
        "localhost",
        "https://u:p@localhost",
        "https://localhost/x",
    ] {
        assert!(
            Endpoints::resolve("", env(&[("AZURE_AUTHORITY_HOST", url)])).is_err(),
            "{url}"
        );
    }
}

#[test]
fn unusable_files_in_the_environment_show_before_any_request() {
    let junk = file("not a certificate");
    let error = |extra: &[(&str, &str)]| {
        let variables = [extra, &VARIABLES].concat();
        let endpoints = Endpoints::resolve("", env(&variables)).unwrap();
        let credentials = from_variables(&variables).unwrap().unwrap();
        Arm::new(&credentials, &endpoints).unwrap_err().to_string()
    };
    assert!(
        error(&[("SSL_CERT_FILE", junk.path().to_str().unwrap())]).contains("holds no certificate")
    );
    let workload = [
        ("AZURE_CLIENT_SECRET", ""),
        ("AZURE_FEDERATED_TOKEN_FILE", "no-such-token"),
    ];
    assert!(error(&workload).contains("no-such-token"));
}
