use downshift_core::azure::ArmId;
use downshift_schedule::Limiter;
use tokio::time::Instant;

use super::*;

/// The second at which each request of an eager client leaves, on a simulated clock.
fn departures(path: &str, verb: Verb, hourly: bool, count: usize) -> Vec<f64> {
    let id: ArmId = format!("/subscriptions/s/resourceGroups/g{path}")
        .parse()
        .unwrap();
    let quotas = Quotas::of("s", Some(&id), verb, hourly);
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap()
        .block_on(async {
            let (limiter, start, mut times) = (Limiter::default(), Instant::now(), Vec::new());
            for _ in 0..count {
                limiter
                    .admit(&quotas.all, start + Duration::from_hours(100))
                    .await
                    .unwrap();
                times.push(start.elapsed().as_secs_f64());
            }
            times
        })
}

#[test]
fn buckets_are_never_overdrawn_and_nine_tenths_used() {
    for (path, verb, size, per_second) in [
        ("", Verb::Get, 250.0, 25.0),
        ("", Verb::Delete, 200.0, 10.0),
        // The VMs' quotas are not the disks'.
        (
            "/providers/Microsoft.Compute/disks/d",
            Verb::Delete,
            200.0,
            10.0,
        ),
    ] {
        for (earlier, at) in departures(path, verb, false, 10_000).iter().enumerate() {
            let (sent, allowed) = (earlier as f64 + 1.0, size + per_second * at);
            assert!(sent <= allowed, "{path} {verb:?}");
            assert!(*at == 0.0 || sent >= 0.9 * allowed, "{path} {verb:?}");
        }
    }
}

#[test]
fn a_vms_bucket_is_refilled_only_once_a_minute() {
    let vm = "/providers/Microsoft.Compute/virtualMachines/m";
    for (verb, size, refill) in [
        (Verb::Get, 36.0, 12.0),
        (Verb::Delete, 12.0, 4.0),
        (Verb::Poll, 45.0, 15.0),
    ] {
        for (earlier, at) in departures(vm, verb, false, 1000).iter().enumerate() {
            let (sent, allowed) = (earlier as f64 + 1.0, size + refill * (at / 60.0).floor());
            assert!(sent <= allowed, "{verb:?}");
            assert!(*at == 0.0 || sent >= 0.9 * (allowed - refill), "{verb:?}");
        }
    }
}

#[test]
fn windows_are_never_overfilled_and_nine_tenths_used() {
    for (path, verb, hourly, size, seconds) in [
        ("Network/dnsZones/z", Verb::Get, false, 1000, 60.0),
        ("Network/privateDnsZones/z", Verb::Get, false, 200, 60.0),
        ("Network/privateDnsZones/z", Verb::List, false, 100, 60.0),
        (
            "Network/privateDnsZones/z/virtualNetworkLinks/l",
            Verb::Get,
            false,
            100,
            60.0,
        ),
        ("Storage/storageAccounts/a", Verb::Get, false, 800, 300.0),
        (
            "Storage/storageAccounts/a",
            Verb::Delete,
            false,
            1200,
            3600.0,
        ),
        ("Network/dnsZones/z/A/r", Verb::Delete, false, 200, 60.0),
        ("Network/dnsZones/z", Verb::List, false, 60, 60.0),
        ("Network/privateDnsZones/z", Verb::Delete, false, 40, 60.0),
        (
            "Network/privateDnsZones/z/virtualNetworkLinks/l",
            Verb::Delete,
            false,
            60,
            60.0,
        ),
        (
            "Network/networkInterfaces/n",
            Verb::Delete,
            false,
            1000,
            300.0,
        ),
        (
            "Network/networkInterfaces/n",
            Verb::Get,
            true,
            12_000,
            3600.0,
        ),
    ] {
        let path = format!("/providers/Microsoft.{path}");
        let times = departures(&path, verb, hourly, size * 3);
        for (first, next) in times.iter().zip(&times[size..]) {
            assert!((seconds..seconds / 0.9).contains(&(next - first)), "{path}");
        }
    }
}
