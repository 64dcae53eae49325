//! The queue's promises.

use std::collections::BTreeMap;

use txn_runtime::Outcome;
use txn_runtime::recipes::JobInfo;

use super::actors::MAX_ATTEMPTS;
use super::ledger::{Delivery, JobNumber, Ledger, is_poison};

const CALLS: [&str; 20] = [
    "push",
    "enqueue",
    "tx.run",
    "claim",
    "try_claim",
    "run",
    "held",
    "ack",
    "ack_with",
    "unmet ack_with",
    "tx.ack",
    "fail",
    "bury",
    "retry_after",
    "release",
    "cancel",
    "revive",
    "stats",
    "len",
    "jobs",
];

/// `dead` are the jobs that are left at the end.
pub(super) fn everything(ledger: &Ledger, dead: &[JobInfo]) {
    let number = |job: &JobInfo| str::from_utf8(&job.bytes).unwrap().parse().unwrap();
    let dead = BTreeMap::from_iter(dead.iter().map(|job| (number(job), job)));
    let deliveries = ledger.deliveries.borrow();
    let mut by_job: BTreeMap<JobNumber, Vec<&Delivery>> = BTreeMap::new();
    for delivery in deliveries.values() {
        by_job.entry(delivery.job).or_default().push(delivery);
    }
    each_push_and_ack_ran_as_often_as_its_outcome_says(ledger);
    no_job_is_lost(ledger, &by_job, &dead);
    for (job, deliveries) in &by_job {
        it_ran_in_its_time_and_under_one_claim(ledger, *job, deliveries);
    }
    a_job_that_kills_each_worker_ends_dead(ledger, &dead);

    let answered = ledger.answered.borrow();
    for call in CALLS {
        assert!(answered.contains(call), "`{call}` never succeeded");
    }
    let pushes = ledger.pushes.borrow();
    let is_in_doubt = pushes.values().any(|push| push.outcome == Outcome::Unknown);
    assert!(is_in_doubt, "the faults hit nothing");
}

fn agrees(outcome: Outcome, times: usize) -> bool {
    match outcome {
        Outcome::Executed => times == 1,
        Outcome::NotExecuted => times == 0,
        Outcome::Unknown => times <= 1,
    }
}

fn each_push_and_ack_ran_as_often_as_its_outcome_says(ledger: &Ledger) {
    let lives = ledger.lives.borrow();
    for (job, push) in ledger.pushes.borrow().iter() {
        let (names, outcome) = (lives.get(job).map_or(0, |life| life.names), push.outcome);
        assert!(
            agrees(outcome, names),
            "job {job} was added {names} times: {outcome:?}"
        );
    }
    for (number, delivery) in ledger.deliveries.borrow().iter() {
        let (job, effects) = (delivery.job, &lives[&delivery.job].effects);
        let ours = effects.iter().filter(|effect| *effect == number).count();
        assert!(
            effects.len() <= 1 && agrees(delivery.ack, ours),
            "job {job} has the effects {effects:?}, and delivery {number} was told {:?}",
            delivery.ack
        );
    }
}

fn no_job_is_lost(
    ledger: &Ledger,
    by_job: &BTreeMap<JobNumber, Vec<&Delivery>>,
    dead: &BTreeMap<JobNumber, &JobInfo>,
) {
    for (job, life) in ledger.lives.borrow().iter() {
        let Some(gone) = life.gone else {
            assert!(dead.contains_key(job), "job {job} is not listed");
            continue;
        };
        let id = &ledger.pushes.borrow()[job].id;
        let was_cancelled = ledger.cancels.borrow().iter().any(|cancel| {
            Some(&cancel.id) == id.as_ref()
                && (cancel.began..=cancel.ended.unwrap_or(gone)).contains(&gone)
        });
        let mut deliveries = by_job.get(job).into_iter().flatten();
        let was_dropped = deliveries.any(|delivery| delivery.may_be_dropped);
        assert!(
            !life.effects.is_empty() || life.was_replaced || was_cancelled || was_dropped,
            "job {job} was lost: {life:?}"
        );
    }
}

/// A claim whose fence let two writes through was held at every revision between them.
fn it_ran_in_its_time_and_under_one_claim(
    ledger: &Ledger,
    job: JobNumber,
    deliveries: &[&Delivery],
) {
    let due = ledger.pushes.borrow()[&job].not_before;
    for delivery in deliveries {
        assert!(
            delivery.time >= due,
            "job {job} ran before its delay had passed"
        );
        assert!(delivery.attempt <= MAX_ATTEMPTS, "job {job} ran too often");
    }
    let held = deliveries
        .iter()
        .filter_map(|one| Some((one.held.clone()?, one)));
    let mut held = Vec::from_iter(held);
    held.sort_by_key(|(revisions, _)| *revisions.start());
    for ((before, earlier), (after, later)) in held.iter().zip(held.iter().skip(1)) {
        assert!(
            before.end() < after.start(),
            "job {job} had two claims: {before:?}, {after:?}"
        );
        assert!(
            earlier.not_before <= Some(later.time),
            "job {job} came back too soon"
        );
    }
}

fn a_job_that_kills_each_worker_ends_dead(ledger: &Ledger, dead: &BTreeMap<JobNumber, &JobInfo>) {
    let poison = Vec::from_iter(
        ledger
            .lives
            .borrow()
            .keys()
            .copied()
            .filter(|job| is_poison(*job)),
    );
    assert!(!poison.is_empty());
    for job in poison {
        let failures = dead.get(&job).map(|dead| dead.failures);
        assert_eq!(failures, Some(MAX_ATTEMPTS), "job {job}");
    }
}
