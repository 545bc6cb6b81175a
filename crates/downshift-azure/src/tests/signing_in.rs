use crate::ErrorKind;
use downshift_emulator::{ArmError, Emulator, SignInError, When};
use futures::future::join_all;

use super::cloud::{Cloud, EMULATOR, connect, file};

#[tokio::test]
async fn many_callers_share_one_token_and_one_renewal() {
    let Cloud { azure, caller, arm } = Cloud::new();
    for sign_ins in [1, 2] {
        let results = join_all((0..10).map(|_| arm.check_access(azure.id()))).await;
        assert_eq!((results, caller.sign_ins()), (vec![Ok(()); 10], sign_ins));
        caller.revoke_tokens();
    }
}

#[tokio::test]
async fn an_expired_token_gets_one_retry() {
    let Cloud { azure, arm, .. } = Cloud::new();
    let fault = azure.inject(When::any(), ArmError::ExpiredAuthenticationToken);
    let error = arm.check_access(azure.id()).await.unwrap_err();
    assert_eq!(
        (error.kind(), fault.hits()),
        (ErrorKind::Unauthenticated, 2)
    );
}

#[tokio::test]
async fn a_wrong_secret_is_named_and_not_tried_again() {
    let Cloud { azure, caller, .. } = Cloud::new();
    let arm = connect(&azure, &caller, &[("AZURE_CLIENT_SECRET", "hunter2")]);
    for _ in 0..5 {
        let error = arm.check_access(azure.id()).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unauthenticated);
        assert!(
            error
                .to_string()
                .starts_with("AADSTS7000215: the client secret is wrong")
        );
    }
    assert_eq!((caller.sign_ins(), azure.journal().len()), (1, 0));
}

#[tokio::test]
async fn an_outage_of_the_authority_is_outlasted() {
    let Cloud { azure, caller, arm } = Cloud::new();
    caller.refuse_sign_in(Some(SignInError::Unavailable));
    let recover = async {
        while caller.sign_ins() == 0 {
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
        caller.refuse_sign_in(None);
    };
    assert_eq!(
        tokio::join!(arm.check_access(azure.id()), recover).0,
        Ok(())
    );
}

#[tokio::test]
async fn another_subscription_is_told_apart() {
    let Cloud { arm, .. } = Cloud::new();
    let foreign = EMULATOR.subscription();
    for subscription in [
        foreign.id(),
        "00000000-0000-0000-0000-000000000000",
        "x",
        "../x",
    ] {
        let error = arm.check_access(subscription).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::WrongSubscription, "{error}");
    }
}

#[tokio::test]
async fn workload_identity_follows_its_rotating_file() {
    let Cloud { azure, caller, .. } = Cloud::new();
    let token = file(caller.assertion());
    let variables = [
        ("AZURE_CLIENT_SECRET", ""),
        ("AZURE_FEDERATED_TOKEN_FILE", token.path().to_str().unwrap()),
    ];
    let arm = connect(&azure, &caller, &variables);
    arm.check_access(azure.id()).await.unwrap();
    std::fs::write(&token, caller.rotate_assertion()).unwrap();
    caller.revoke_tokens();
    arm.check_access(azure.id()).await.unwrap();
    assert_eq!(caller.sign_ins(), 2);
}

#[tokio::test]
async fn the_secret_is_not_sent_to_an_untrusted_server() {
    let stranger = Emulator::start().unwrap();
    let azure = stranger.subscription();
    let caller = azure.owner("caller");
    let error = connect(&azure, &caller, &[])
        .check_access(azure.id())
        .await
        .unwrap_err();
    assert!(error.to_string().contains("certificate"), "{error}");
    assert_eq!(caller.sign_ins(), 0);
}
