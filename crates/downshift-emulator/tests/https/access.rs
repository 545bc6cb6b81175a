use std::time::Duration;

use downshift_emulator::{LockLevel, Resource, Role, SignInError};

use crate::*;

#[tokio::test]
async fn entra_names_what_is_wrong_with_a_sign_in() {
    let app = EMULATOR.subscription().principal("app");
    let (tenant, client) = (app.tenant_id(), app.client_id());
    let number = |reply: Reply| reply.value()["error_codes"][0].as_u64();
    let secret = [("client_secret", app.secret())];
    assert_eq!(
        number(sign_in("nobody", client, SCOPE, &secret).await),
        Some(90002)
    );
    let other = EMULATOR.subscription();
    assert_eq!(
        number(sign_in(other.tenant_id(), client, SCOPE, &secret).await),
        Some(700016)
    );
    assert_eq!(
        number(sign_in(tenant, client, SCOPE, &[("client_secret", "x")]).await),
        Some(7000215)
    );

    let assertion = app.assertion();
    let federated = [
        (
            "client_assertion_type",
            "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
        ),
        ("client_assertion", &assertion),
    ];
    assert_eq!(
        sign_in(tenant, client, SCOPE, &federated).await.value()["expires_in"],
        3600
    );
    app.rotate_assertion();
    assert_eq!(
        number(sign_in(tenant, client, SCOPE, &federated).await),
        Some(700027)
    );
    app.refuse_sign_in(Some(SignInError::ExpiredSecret));
    assert_eq!(
        number(sign_in(tenant, client, SCOPE, &secret).await),
        Some(7000222)
    );
}

#[tokio::test]
async fn arm_checks_the_token_then_the_subscription_then_the_version() {
    let azure = EMULATOR.subscription();
    let (app, scope) = (azure.owner("app"), azure.scope());
    let caller = Caller::new(&app).await;
    assert_eq!(caller.get(&scope).await.value()["state"], "Enabled");
    assert_error(
        caller.get(&EMULATOR.subscription().scope()).await,
        401,
        "InvalidAuthenticationTokenTenant",
    );
    assert_error(
        caller
            .get(&format!("/subscriptions/{}", app.client_id()))
            .await,
        404,
        "SubscriptionNotFound",
    );
    assert_error(
        caller.get("/subscriptions/nonsense").await,
        400,
        "InvalidSubscriptionId",
    );
    assert_error(
        caller.get(&format!("{}{scope}", azure.endpoint())).await,
        400,
        "MissingApiVersionParameter",
    );
    let misdirected = Caller::with_scope(&app, "api://other/.default").await;
    assert_error(
        misdirected.get(&scope).await,
        401,
        "InvalidAuthenticationTokenAudience",
    );

    app.revoke_tokens();
    assert_error(caller.get(&scope).await, 401, "ExpiredAuthenticationToken");
    assert_eq!(Caller::new(&app).await.get(&scope).await.status, 200);
    app.set_token_life(Duration::ZERO);
    assert_error(
        Caller::new(&app).await.get(&scope).await,
        401,
        "ExpiredAuthenticationToken",
    );
}

#[tokio::test]
async fn a_role_on_a_group_shows_only_that_group_and_goes_with_it() {
    let (azure, owner) = setup().await;
    let mine = azure.add(Resource::group("mine"));
    let theirs = azure.add(Resource::group("mine2"));
    let app = azure.principal("app");
    azure.grant(&app, Role::Contributor, &mine);
    let caller = Caller::new(&app).await;
    assert_eq!(
        caller
            .names(&format!("{}/resourcegroups", azure.scope()))
            .await,
        ["mine"]
    );
    assert_error(caller.get(&theirs).await, 403, "AuthorizationFailed");
    assert_eq!(caller.delete(&mine).await.status, 202);
    assert_error(caller.get(&mine).await, 403, "AuthorizationFailed");
    assert_error(owner.get(&mine).await, 404, "ResourceGroupNotFound");
}

#[tokio::test]
async fn roles_limit_what_can_be_deleted() {
    let (azure, owner) = setup().await;
    let (disk, group) = (azure.add(Resource::disk("g", "d")), azure.group_id("g"));
    let app = azure.principal("app");
    let caller = Caller::new(&app).await;
    let reader = azure.grant(&app, Role::Reader, &group);
    let permissions = format!("{group}/providers/Microsoft.Authorization/permissions");
    assert_eq!(
        caller.get(&permissions).await.value()["value"][0]["actions"][0],
        "*/read"
    );
    assert_error(caller.delete(&disk).await, 403, "AuthorizationFailed");
    azure.grant(&app, Role::Contributor, &group);
    assert_error(caller.delete(&reader).await, 403, "AuthorizationFailed");

    azure.grant(&app, Role::Reader, &disk);
    let assignments = format!("{group}/providers/Microsoft.Authorization/roleAssignments");
    assert_eq!(owner.names(&assignments).await.len(), 4);
    assert_eq!(
        owner
            .names(&format!("{assignments}?$filter=atScope()"))
            .await
            .len(),
        3
    );
    assert_id(
        &owner.delete(&reader).await.value()["properties"]["scope"],
        &group,
    );
    assert_eq!(owner.delete(&reader).await.status, 204);
    azure.revoke(&app);
    assert_error(caller.get(&disk).await, 403, "AuthorizationFailed");
}

#[tokio::test]
async fn locks_and_deny_assignments_bind_owners() {
    let (azure, owner) = setup().await;
    let (disk, group) = (azure.add(Resource::disk("g", "d")), azure.group_id("g"));
    let lock = azure.add(Resource::lock(&disk, "inner", LockLevel::CanNotDelete));
    assert_error(owner.delete(&group).await, 409, "ScopeLocked");
    azure.remove(&lock);
    let lock = azure.add(Resource::lock(&azure.scope(), "outer", LockLevel::ReadOnly));
    assert_error(owner.delete(&disk).await, 409, "ScopeLocked");
    assert_eq!(
        owner
            .names(&format!("{group}/providers/Microsoft.Authorization/locks"))
            .await,
        ["outer"]
    );
    azure.remove(&lock);

    let service = azure.owner("service");
    azure.add(Resource::deny_assignment(&group, &[&service]));
    assert_error(
        owner.delete(&disk).await,
        403,
        "DenyAssignmentAuthorizationFailed",
    );
    azure.client(&service).delete(&disk).await.unwrap();
    assert!(!azure.exists(&disk));
}
