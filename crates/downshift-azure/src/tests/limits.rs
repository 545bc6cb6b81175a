//! A cloud that hangs, throttles or never ends, on a simulated clock and the default grace period.

use std::future::pending;
use std::time::Duration;

use downshift_core::azure::ArmId;
use parking_lot::Mutex;
use reqwest::Method;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::cloud::STILL_HOLDS;
use crate::arm::Follow;
use crate::wire::{Answer, Question, Wire};
use crate::{Arm, ArmError, ErrorKind};

type Headers = &'static [(&'static str, &'static str)];

/// Answers by the number of the request. `None` never answers.
struct Script<F>(Mutex<u32>, F);

#[async_trait::async_trait]
impl<F: Fn(u32, &Question) -> Option<Answer> + Send + Sync> Wire for Script<F> {
    async fn carry(&self, question: Question<'_>) -> Result<Answer, ArmError> {
        let number = {
            let mut sent = self.0.lock();
            *sent += 1;
            *sent
        };
        match self.1(number, &question) {
            Some(answer) => Ok(answer),
            None => pending().await,
        }
    }
}

fn arm(script: impl Fn(u32, &Question) -> Option<Answer> + Send + Sync + 'static) -> Arm {
    let endpoint = "https://arm.test".parse().unwrap();
    Arm::over(Script(Mutex::default(), script), endpoint)
}

fn answer(status: u16, headers: Headers, body: &Value) -> Answer {
    let parse = |(name, value): &(&str, &str)| (name.parse().unwrap(), value.parse().unwrap());
    Answer {
        status,
        headers: headers.iter().map(parse).collect(),
        body: body.to_string().into_bytes(),
    }
}

fn refusal(status: u16, code: &str, headers: Headers) -> Answer {
    answer(status, headers, &json!({"error": {"code": code}}))
}

fn not_found() -> Answer {
    refusal(404, "ResourceGroupNotFound", &[])
}

fn id(subscription: &str, path: &str) -> ArmId {
    let group = format!("/subscriptions/{subscription}/resourceGroups/g");
    let id = match path {
        "" => group,
        _ => format!("{group}/providers/Microsoft.{path}"),
    };
    id.parse().unwrap()
}

async fn seconds_to_fail<T>(request: impl Future<Output = Result<T, ArmError>>) -> u64 {
    let began = Instant::now();
    assert!(request.await.is_err());
    began.elapsed().as_secs()
}

#[tokio::test(start_paused = true)]
async fn only_the_first_request_sits_out_a_subscription_that_hangs_or_says_to_try_again() {
    let scripts: [fn() -> Option<Answer>; 3] = [
        || None,
        || Some(refusal(429, "TooManyRequests", &[("retry-after", "1")])),
        || Some(refusal(503, "ServiceUnavailable", &[("retry-after", "25")])),
    ];
    for script in scripts {
        let arm = arm(move |_, _| script());
        for (subscription, within) in [("a", 90..=120), ("a", 0..=20), ("b", 90..=120)] {
            let took = seconds_to_fail(arm.get(&id(subscription, ""))).await;
            assert!(within.contains(&took), "{subscription}: {took} s");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn reads_that_are_answered_do_not_renew_the_time_of_deletions_that_hang() {
    let arm = arm(|_, asked| (asked.method == Method::GET).then(not_found));
    let group = id("s", "");
    for expected in [120, 20] {
        let took = seconds_to_fail(arm.delete(&group, None, STILL_HOLDS)).await;
        assert_eq!(took, expected);
        arm.get(&group).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_list_whose_every_page_links_to_a_new_one_is_an_error() {
    let arm = arm(|number, _| {
        let page = json!({"value": [], "nextLink": format!("https://arm.test/more?page={number}")});
        Some(answer(200, &[], &page))
    });
    let error = arm.list_resources(&id("s", "")).await.unwrap_err();
    assert!(error.to_string().contains("never end"), "{error}");
}

#[tokio::test(start_paused = true)]
async fn an_operation_is_polled_within_a_minute_whatever_it_asks_for() {
    let arm = arm(|number, _| match number {
        1 => Some(answer(202, &[("retry-after", "86400")], &json!({}))),
        _ => Some(not_found()),
    });
    let (group, began) = (id("s", ""), Instant::now());
    let deleted = arm.delete_following(&group, None, Follow::Resource, STILL_HOLDS);
    assert!(deleted.await.is_ok());
    assert_eq!(began.elapsed().as_secs(), 60);
}

/// The codes are from Microsoft's pages on throttling in Resource Manager, Compute and AKS, but for
/// the tenant's, which is from clients' sources. Compute's policies are as recorded in
/// Azure/azure-service-operator, `Test_Compute_VM_20220301_CRUD.yaml`.
#[tokio::test(start_paused = true)]
async fn a_429_closes_only_the_quota_that_it_names_and_for_at_most_five_minutes() {
    const DAY: (&str, &str) = ("retry-after", "86400");
    const READS: &str = "x-ms-ratelimit-remaining-subscription-reads";
    const POLICIES: (&str, &str) = (
        "x-ms-ratelimit-remaining-resource",
        "Microsoft.Compute/LowCostGet3Min;0,Microsoft.Compute/LowCostGet30Min;27000",
    );
    const TENANT: (&str, &str) = ("x-ms-ratelimit-remaining-tenant-reads", "0");
    let paths = [
        "",
        "Compute/virtualMachines/m",
        "Network/networkInterfaces/n",
        "Network/publicIPAddresses/p",
        "Network/dnsZones/one/A/r",
        "Network/dnsZones/two/A/r",
    ];
    let all = &[0, 1, 2, 3, 4, 5];
    #[rustfmt::skip]
    let cases: [(usize, &str, Headers, &str, &[usize]); 9] = [
        (1, "SubscriptionRequestsThrottled", &[DAY], "subscription_reads", all),
        (1, "TooManyRequests", &[DAY, (READS, "0")], "subscription_reads", all),
        (1, "TenantRequestsThrottled", &[DAY, TENANT], "subscription_reads", all),
        (1, "OperationNotAllowed", &[DAY, POLICIES, (READS, "249")], "compute", &[1]),
        (2, "TooManyRequests", &[DAY], "network", &[2, 3]),
        (2, "RetryableErrorDueToTooManyCalls", &[DAY], "network", &[2, 3]),
        (3, "SubscriptionRequestsThrottled", &[DAY, (READS, "249")], "network", &[2, 3]),
        (4, "ResourceRequestsThrottled", &[DAY], "dns", &[4]),
        (0, "ResourceRequestsThrottled", &[DAY], "other", &[0]),
    ];
    for (asked, code, headers, kind, closed) in cases {
        let arm = arm(move |number, _| match number {
            1 => Some(refusal(429, code, headers)),
            _ => Some(not_found()),
        });
        let refused = id("s", paths[asked]);
        let error = arm.get(&refused).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Throttled);
        let held = || Vec::from_iter(arm.throttled().into_iter().filter(|it| !it.1.is_zero()));
        assert_eq!(held(), [(kind, Duration::from_mins(5))], "{code}");

        for (index, path) in paths.iter().enumerate() {
            let is_closed = arm.get(&id("s", path)).await.is_err();
            assert_eq!(is_closed, closed.contains(&index), "{code}: {path}");
            arm.get(&id("other", path)).await.unwrap();
        }
        arm.delete(&refused, None, STILL_HOLDS).await.unwrap();

        sleep(Duration::from_mins(5)).await;
        assert!(held().is_empty() && arm.get(&refused).await.is_ok());
    }
}
