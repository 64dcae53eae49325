//! A registration's own account of its lapses, against the store as it really is.

use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};
use txn_runtime::{Branch, Cond, Entry, txn};

use crate::process::{NAMESPACE, Process};

const LOOK: Duration = Duration::from_millis(50);

/// How long a run of faults may keep the news of a delete from a process whose session lives on.
const LATEST_NEWS: Duration = Duration::from_secs(15);

/// `held()` is true of one unbroken key only, and each end of it is reported by `lapsed()`.
pub(super) async fn check(process: Rc<Process>) {
    let registration = &process.registration;
    let mut ended = Vec::new();
    loop {
        while !registration.is_live() {
            sleep(LOOK).await;
        }
        for held in &ended {
            assert!(key_if(&process, held).await.is_none(), "`held` came back");
        }
        let (held, mut lapsed) = (registration.held(), pin!(registration.lapsed()));
        let (first, mut last_held) = (key_if(&process, &held).await, Instant::now());
        while timeout(LOOK, &mut lapsed).await.is_err() {
            if let Some(entry) = key_if(&process, &held).await {
                assert_eq!(Some(entry), first, "`held` outlived a break");
                last_held = Instant::now();
            }
            assert!(last_held.elapsed() < LATEST_NEWS, "a lapse was missed");
        }
        ended.push(held);
        process.history.lapses.set(process.history.lapses.get() + 1);
    }
}

/// The registration's key, if `held` holds.
async fn key_if(process: &Process, held: &Cond) -> Option<Entry> {
    let look = txn! { if held => get "{NAMESPACE..}/up/{process.number}" };
    match look.commit(&process.history.kv).await.unwrap() {
        Branch::Then(entry) => Some(entry.expect("`held` holds with no key")),
        Branch::Else(()) => None,
    }
}
