//! The gateway behaves as AWS does. What depends on resources is checked in `aws_gateway.py`.

use std::time::Duration;

use downshift_lab::AwsService::{Ec2, Elb, ElbV2, Iam, Ram, Route53, S3, Sts};
use downshift_lab::{
    AWS_QUOTAS, Account, AwsCall, AwsDelays, AwsFault, AwsRequest, Gateway, Scene, moto_python,
};
use serde_json::json;

/// Each step needs the gateway as the one before left it, since a moto takes seconds to start.
#[tokio::test]
async fn the_gateway_refuses_delays_pages_and_throttles_as_aws_does() {
    let dir = tempfile::tempdir().unwrap();
    let aws = Gateway::alone(dir.path()).await.unwrap();
    things_go_only_in_order(&aws).await;
    plain_mode_adds_nothing(&aws).await;
    a_session_acts_in_its_roles_account(&aws).await;
    each_service_denies_in_its_own_way(&aws).await;
    quotas_have_their_scopes(&aws).await;
}

#[test]
fn a_run_can_be_killed_after_a_write_to_aws() {
    let script = r#"
import http.client, os
aws = http.client.HTTPConnection(os.environ["AWS_ENDPOINT_URL"].removeprefix("http://"))
for action in "DescribeVpcs", "DeleteSubnet", "DeleteVpc", "DeleteDhcpOptions":
    signature = {"Authorization": "AWS4-HMAC-SHA256 Credential=nobody/1/us-east-1/ec2/aws4_request"}
    aws.request("POST", "/", f"Action={action}&VpcId=vpc-1", signature)
    aws.getresponse().read()
"#;
    let scene = Scene::new();
    scene.write_file("writer.py", script);
    let python = scene.product(moto_python().unwrap());
    let run = python.run_until("writer.py", |write| write.method == "DeleteVpc");
    assert!(run.was_killed(), "{}", run.outcome);
    assert_eq!(run.writes[0].to_string(), "DeleteSubnet vpc-1 (401)");
    assert_eq!((run.writes.len(), scene.aws().calls().len()), (2, 3));
}

async fn ask(aws: &Gateway, request: &AwsRequest) -> (AwsCall, String) {
    let (_, body) = aws
        .send(&Account::Customer.access_key(), request)
        .await
        .unwrap();
    (aws.calls().pop().unwrap(), body)
}

async fn error(aws: &Gateway, request: &AwsRequest) -> String {
    ask(aws, request).await.0.error.unwrap_or_default()
}

fn between<'a>(xml: &'a str, name: &str) -> &'a str {
    let rest = xml.split_once(&format!("<{name}>")).expect(xml).1;
    rest.split_once('<').unwrap().0
}

async fn things_go_only_in_order(aws: &Gateway) {
    // Long enough for a busy machine. The script has other work to do meanwhile.
    const DELAY: u64 = 3;
    aws.set_quotas(&[]);
    aws.set_delays(AwsDelays::all(Duration::from_secs(DELAY)));
    aws.set_fault(Some(AwsFault::ShortPages));
    let output = tokio::process::Command::new(moto_python().unwrap())
        .args([
            "-c",
            include_str!("aws_gateway.py"),
            aws.url(),
            &DELAY.to_string(),
        ])
        .env_clear()
        .env("AWS_EC2_METADATA_DISABLED", "true")
        .env("AWS_CONFIG_FILE", "/dev/null")
        .env("AWS_SHARED_CREDENTIALS_FILE", "/dev/null")
        .output();
    let output = output.await.unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    aws.set_fault(None);

    let calls = aws.calls();
    assert!(calls.iter().all(|it| !it.action.contains('/')));
    let first = |action| calls.iter().find(|it| it.action == action).unwrap();
    let service = first("DeleteVpcEndpointServiceConfigurations");
    assert_eq!(
        (service.status, service.error.as_deref()),
        (200, Some("ExistingVpcEndpointConnections"))
    );
    assert_eq!(
        first("ChangeResourceRecordSets").parts[0],
        "*.apps.a.test. A"
    );
    assert_eq!(
        first("DeleteObjects").permissions,
        ["s3:DeleteObjectVersion"]
    );
    assert_eq!(first("DeleteRole").ids, ["a"]);
    assert_eq!(first("DeleteTargetGroup").service, ElbV2);
    assert_eq!(first("DeleteResourceShare").ids.len(), 1);
    assert!(!first("ListTagsForResources").is_write() && !first("HeadObject").is_write());
    assert!(calls.iter().all(|it| it.status < 300 || it.error.is_some()));
}

async fn plain_mode_adds_nothing(aws: &Gateway) {
    let (_, tables) = ask(aws, &AwsRequest::query(Ec2, "DescribeRouteTables", &[])).await;
    let main = [("RouteTableId", between(&tables, "routeTableId"))];
    let delete = AwsRequest::query(Ec2, "DeleteRouteTable", &main);
    assert_eq!(error(aws, &delete).await, "DependencyViolation");
    aws.set_plain(true);
    assert_eq!(ask(aws, &delete).await.0.status, 200);
    aws.set_plain(false);
}

async fn a_session_acts_in_its_roles_account(aws: &Gateway) {
    let role = Account::NetworkOwner.role("any");
    let parameters = [("RoleArn", &*role), ("RoleSessionName", "test")];
    let (_, session) = ask(aws, &AwsRequest::query(Sts, "AssumeRole", &parameters)).await;
    let who = AwsRequest::query(Sts, "GetCallerIdentity", &[]);
    let (_, caller) = aws
        .send(between(&session, "AccessKeyId"), &who)
        .await
        .unwrap();
    assert_eq!(between(&caller, "Account"), Account::NetworkOwner.id());
    assert!(between(&caller, "Arn").contains("assumed-role/any"));
    assert_eq!(aws.send("AKIANOBODY", &who).await.unwrap().0, 403);
}

async fn each_service_denies_in_its_own_way(aws: &Gateway) {
    let allowed = json!({"Effect": "Allow", "Action": ["s3:ListAllMy*", "s3:DeleteObject"]});
    aws.set_policy(Account::Customer, json!({"Statement": allowed}));
    let buckets = AwsRequest::rest(S3, "GET", "/?x-id=ListBuckets", "");
    let version = "<Delete><Object><Key>a</Key><VersionId>1</VersionId></Object></Delete>";
    #[rustfmt::skip]
    let answers = [
        (AwsRequest::query(Sts, "GetCallerIdentity", &[]), 200, ""),
        (buckets.clone(), 200, ""),
        (AwsRequest::query(Ec2, "DescribeVpcs", &[]), 403, "UnauthorizedOperation"),
        (AwsRequest::query(Elb, "DescribeLoadBalancers", &[]), 403, "AccessDenied"),
        (AwsRequest::query(Iam, "ListRoles", &[]), 403, "AccessDenied"),
        (AwsRequest::rest(Ram, "POST", "/getresourceshares", "{}"), 403, "AccessDeniedException"),
        (AwsRequest::rest(S3, "GET", "/two/?versions", ""), 403, "AccessDenied"),
        (AwsRequest::rest(S3, "POST", "/two/?delete", version), 200, "AccessDenied"),
    ];
    for (request, status, code) in answers {
        let (call, _) = ask(aws, &request).await;
        assert_eq!(
            (call.status, &*call.error.unwrap_or_default()),
            (status, code),
            "{request:?}"
        );
    }
    aws.clear_policy(Account::Customer);
    aws.fail("s3:ListAllMyBuckets", 500, "InternalError");
    assert_eq!(error(aws, &buckets).await, "InternalError");
    aws.restore("s3:ListAllMyBuckets");
    let versions = AwsRequest::rest(S3, "GET", "/two/?versions", "");
    assert_eq!(error(aws, &versions).await, "PermanentRedirect");
    assert_eq!(ask(aws, &versions.region("eu-west-1")).await.0.status, 200);
}

async fn quotas_have_their_scopes(aws: &Gateway) {
    // Without refills, the machine's speed does not matter.
    let mut quotas = AWS_QUOTAS.to_vec();
    quotas.iter_mut().for_each(|it| it.per_second = 0.);
    aws.set_quotas(&quotas);
    let delete = AwsRequest::query(Ec2, "DeleteVpcEndpoints", &[("VpcEndpointId.1", "vpce-0")]);
    for _ in 0..4 {
        assert_eq!(ask(aws, &delete).await.0.status, 200);
    }
    assert_eq!(error(aws, &delete).await, "RequestLimitExceeded");
    assert_eq!(ask(aws, &delete.region("eu-west-1")).await.0.status, 200);

    let zones = AwsRequest::rest(Route53, "GET", "/2013-04-01/hostedzone", "");
    let (_, listed) = ask(aws, &zones).await;
    let path = format!("/2013-04-01{}/rrset", between(&listed, "Id"));
    let change = AwsRequest::rest(Route53, "POST", &path, "<ChangeResourceRecordSetsRequest/>");
    let latency = Duration::from_millis(300);
    aws.set_delays(AwsDelays {
        latency,
        ..AwsDelays::DEFAULT
    });
    tokio::join!(ask(aws, &change), ask(aws, &change));
    aws.set_delays(AwsDelays::DEFAULT);
    assert_eq!(aws.throttled(), 2);
    for _ in 0..2 {
        assert_eq!(ask(aws, &zones).await.0.status, 200);
    }
    assert_eq!(error(aws, &zones.region("eu-west-1")).await, "Throttling");
}
