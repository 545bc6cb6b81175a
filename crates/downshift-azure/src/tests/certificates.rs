use std::collections::BTreeMap;

use azure_core::base64::decode_url_safe;
use azure_identity::ClientAssertion;
use serde_json::{Value, json};

use super::cloud::{Cloud, connect, env, file};
use crate::setup::{Assertion, Identity};
use crate::{AuthMethod, Credentials, ErrorKind};

fn halves(pem: &str) -> (&str, &str) {
    pem.split_at(pem.find("-----BEGIN CERTIFICATE").unwrap())
}

fn in_secret(pem: &[u8], settings: Value) -> Result<Credentials, String> {
    let mut file = json!({"tenantId": "t", "clientId": "c", "clientCertificate": "tls.pem"});
    (file.as_object_mut().unwrap()).extend(settings.as_object().unwrap().clone());
    let data = [
        ("creds", file.to_string().into_bytes()),
        ("tls.pem", pem.to_vec()),
    ];
    let data = BTreeMap::from(data.map(|(key, value)| (key.to_owned(), value)));
    Credentials::from_secret("the Secret", &data, "creds").map_err(|it| it.to_string())
}

#[tokio::test]
async fn only_a_registered_certificate_signs_in() {
    let Cloud { azure, caller, .. } = Cloud::new();
    let own = caller.add_certificate().unwrap();
    let others = azure.principal("other").add_certificate().unwrap();
    let issuer_first = format!("{}{own}", halves(&others).1);
    let mut results = Vec::new();
    for (pem, sends_chain) in [(&own, ""), (&issuer_first, "true"), (&others, "")] {
        let pem = file(pem);
        let variables = [
            ("AZURE_CLIENT_SECRET", ""),
            (
                "AZURE_CLIENT_CERTIFICATE_PATH",
                pem.path().to_str().unwrap(),
            ),
            ("AZURE_CLIENT_SEND_CERTIFICATE_CHAIN", sends_chain),
        ];
        let arm = connect(&azure, &caller, &variables);
        results.push(arm.check_access(azure.id()).await.map_err(|it| it.kind()));
    }
    assert_eq!(results, [Ok(()), Ok(()), Err(ErrorKind::Unauthenticated)]);

    for (sends_chain, length) in [(false, None), (true, Some(2))] {
        let settings = json!({"sendCertificateChain": sends_chain});
        let read = in_secret(issuer_first.as_bytes(), settings).unwrap();
        let Identity::Certificate {
            certificate,
            client,
            ..
        } = read.identity
        else {
            panic!("it is no certificate");
        };
        let audience = String::new();
        let assertion = Assertion {
            certificate,
            client,
            audience,
        };
        let jwt = assertion.secret(None).await.unwrap();
        let header = decode_url_safe(jwt.split('.').next().unwrap()).unwrap();
        let header: Value = serde_json::from_slice(&header).unwrap();
        assert_eq!(header["x5c"].as_array().map(Vec::len), length);
    }
}

#[test]
fn a_certificate_is_read_however_it_is_given_and_a_bad_one_is_never_quoted() {
    let caller = Cloud::new().caller;
    let [pem, other] = [(); 2].map(|()| caller.add_certificate().unwrap());
    let (key, certificate) = halves(&pem);
    let expected = in_secret(pem.as_bytes(), json!({})).unwrap();
    let windows = format!("\u{feff}{}", pem.replace('\n', "\r\n"));
    let utf16 = Vec::from_iter(windows.encode_utf16().flat_map(u16::to_le_bytes));
    let exported = format!(
        "Bag Attributes\n    localKeyID: 01\n{certificate}Key Attributes: <No Attributes>\n{key}"
    );
    for saved in [windows.as_bytes(), &utf16, exported.as_bytes()] {
        assert_eq!(in_secret(saved, json!({})).as_ref(), Ok(&expected));
    }
    assert_eq!(
        in_secret(b"", json!({"clientCertificate": pem})).as_ref(),
        Ok(&expected)
    );
    assert_ne!(in_secret(other.as_bytes(), json!({})).unwrap(), expected);

    // A path is relative to the file that has it.
    let on_disk = file(&pem);
    let name = on_disk.path().file_name().unwrap().to_str().unwrap();
    let beside = file(format!(
        "tenantId: t\nclientId: c\nclientCertificate: {name}"
    ));
    assert_eq!(
        Credentials::from_file(beside.path()).as_ref(),
        Ok(&expected)
    );
    let alone = Credentials::load(Some(beside.path()), AuthMethod::Auto, env(&[]));
    assert!(
        alone
            .unwrap_err()
            .to_string()
            .contains("has no subscriptionId")
    );
    let borrowed = in_secret(b"", json!({"clientCertificate": on_disk.path()}));
    assert!(borrowed.unwrap_err().contains("is not in the Secret"));

    for (content, cause) in [
        ("0\u{82}\u{9}".to_owned(), "openssl pkcs12"),
        (
            pem.replace("PRIVATE KEY", "ENCRYPTED PRIVATE KEY"),
            "openssl pkey",
        ),
        (certificate.to_owned(), "no readable private key"),
        (
            format!("{key}{}", halves(&other).1),
            "no certificate for its key",
        ),
        (
            certificate.replace("CERTIFICATE", "PRIVATE KEY"),
            "no RSA key",
        ),
        (pem[..pem.len() - 40].to_owned(), "the certificate"),
        (pem.repeat(40), "larger than 64 KiB"),
    ] {
        let error = in_secret(content.as_bytes(), json!({})).unwrap_err();
        assert!(error.contains(cause) && !error.contains("MII"), "{error}");
    }
}
