//! The report as JUnit XML: a case for each phase, each cluster and each resource that was left.

use downshift_azure::sweep;
use downshift_core::text::printable;
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite, XmlString};

use super::{Phase, PhaseName, Report, Status};
use crate::engine::{Ending, Outcome, Preview};
use crate::exit::Exit;

/// XML 1.0 cannot hold control characters or these two, even escaped.
fn xml(text: &str) -> XmlString {
    printable(text)
        .replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
        .into()
}

fn case(name: &str, mut status: TestCaseStatus, message: &str) -> TestCase {
    status.set_message(xml(message));
    TestCase::new(xml(name), status)
}

fn failure() -> TestCaseStatus {
    TestCaseStatus::non_success(NonSuccessKind::Failure)
}

fn cluster(outcome: &Outcome) -> TestCase {
    let status = match outcome.result {
        Ending::Skipped => TestCaseStatus::skipped(),
        ending if Exit::from(ending) == Exit::Done => TestCaseStatus::success(),
        _ => failure(),
    };
    let message = format!("{}: {}", outcome.result.words(), outcome.detail);
    let mut case = case(&format!("cluster {}", outcome.cluster), status, &message);
    let causes = (outcome.causes.iter()).map(|cause| format!("{}: {}", cause.code, cause.detail));
    let left = (outcome.left.iter()).map(|leak| format!("Left {}: {}", leak.resource, leak.reason));
    let lines = causes.chain(left).map(|line| xml(&line).into_string());
    case.set_system_out(Vec::from_iter(lines).join("\n"))
        .set_time(outcome.ended.duration_since(outcome.started).unsigned_abs());
    case
}

fn planned(preview: &Preview) -> TestCase {
    let why = preview.skipped.as_deref().unwrap_or("this was a dry run");
    let name = format!("cluster {}", preview.cluster);
    case(&name, TestCaseStatus::skipped(), why)
}

fn suite(report: &Report, phase: &Phase) -> TestSuite {
    let (name, summary) = (phase.name.words(), phase.summary());
    let status = match phase.ending {
        sweep::Ending::Finished => TestCaseStatus::success(),
        sweep::Ending::Skipped { .. } => TestCaseStatus::skipped(),
        _ => failure(),
    };
    let mut whole = case(&format!("phase {name} runs to its end"), status, &summary);
    whole.set_system_out(xml(&summary));
    let mut suite = TestSuite::new(name);
    suite
        .set_time(phase.took().unsigned_abs())
        .add_test_case(whole);
    if phase.name == PhaseName::Clusters {
        suite.add_test_cases(report.clusters.outcomes().iter().map(cluster));
        suite.add_test_cases(report.clusters.previews().iter().map(planned));
    }
    let status = match report.dry_run {
        true => TestCaseStatus::skipped(),
        false => failure(),
    };
    for item in phase.with(Status::Left) {
        // A phase that was cut short fails once, not once for each of thousands of records.
        if phase.failure().is_none() || item.started.is_some() {
            suite.add_test_case(case(&item.resource, status.clone(), &item.line()));
        }
    }
    for case in &mut suite.test_cases {
        case.set_classname(report.command.stem());
    }
    suite
}

pub(super) fn of(report: &Report) -> quick_junit::Report {
    let mut junit = quick_junit::Report::new(format!("downshift {}", report.command.words()));
    junit
        .set_time(report.took().unsigned_abs())
        .add_test_suites(report.phases.iter().map(|phase| suite(report, phase)));
    junit
}
