//! What goes wrong, and when.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{Instant, sleep, timeout};
use txn_runtime::testing::MemoryKv;
use txn_runtime::txn;

use crate::network::{MAX_LATENESS, Weather, millis};
use crate::process::{NAMESPACE, Process};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    Lossy,
    Partitioned,
    Deaf,
    Stalled,
    Paused,
    Disconnected,
    SessionRevoked,
    Unlisted,
    LostReplies,
    LostEvents,
}

/// The faults, each as often as it should come.
const DECK: [Fault; 14] = [
    Fault::Lossy,
    Fault::Lossy,
    Fault::Lossy,
    Fault::Lossy,
    Fault::Partitioned,
    Fault::Deaf,
    Fault::Stalled,
    Fault::Paused,
    Fault::Disconnected,
    Fault::SessionRevoked,
    Fault::Unlisted,
    Fault::LostReplies,
    Fault::LostEvents,
    Fault::LostEvents,
];

/// Deals the faults in a random order, so that each kind comes before any comes too often.
#[derive(Default)]
struct Dealer {
    left: RefCell<Vec<Fault>>,
    happened: RefCell<BTreeSet<Fault>>,
}

impl Dealer {
    fn deal(&self) -> Fault {
        let mut left = self.left.borrow_mut();
        if left.is_empty() {
            left.extend(DECK);
            fastrand::shuffle(&mut left);
        }
        left.pop().unwrap()
    }
}

/// Troubles each process, and compacts the store, for `length`. Then everything works again.
pub(crate) async fn storm(kv: &MemoryKv, processes: &[Rc<Process>], length: Duration) {
    let dealer = Dealer::default();
    let troubles = join_all(
        processes
            .iter()
            .map(|process| trouble(kv, process, &dealer)),
    );
    let compactions = async {
        loop {
            sleep(millis(50..=2000)).await;
            kv.compact();
        }
    };
    let _ = timeout(length, futures_util::future::join(troubles, compactions)).await;
    processes.iter().for_each(|process| heal(process));
    assert_eq!(
        dealer.happened.take(),
        DECK.into(),
        "a fault never happened"
    );
}

pub(crate) fn heal(process: &Process) {
    process.network.set(Weather::Calm);
    process.connection.reconnect();
    process.connection.resume_watches();
}

async fn trouble(kv: &MemoryKv, process: &Process, dealer: &Dealer) {
    loop {
        // Some faults outlast a session, and some do not even outlast a request.
        let length = millis(100..=MAX_LATENESS);
        let (network, end) = (&process.network, Instant::now() + length);
        let fault = dealer.deal();
        match fault {
            Fault::Lossy => network.set(Weather::Lossy),
            Fault::Partitioned => network.set(Weather::Partitioned),
            Fault::Deaf => network.set(Weather::Deaf),
            Fault::Stalled => network.set(Weather::Stalled(end)),
            Fault::Paused => network.set(Weather::Paused(end)),
            Fault::Disconnected => process.connection.disconnect(),
            Fault::SessionRevoked => kv.revoke_lease(process.session.borrow().id()),
            Fault::Unlisted => {
                let unlist = txn! { delete "{NAMESPACE..}/up/{process.number}" };
                unlist.commit(kv).await.unwrap();
            }
            Fault::LostReplies => {
                for _ in 0..20 {
                    process.connection.lose_next_reply();
                    sleep(millis(1..=50)).await;
                }
            }
            Fault::LostEvents => while !overtake_watches(kv, process).await {},
        }
        dealer.happened.borrow_mut().insert(fault);
        tokio::time::sleep_until(end).await;
        heal(process);
        sleep(millis(0..=800)).await;
    }
}

/// Compacts while the watches of `process` are behind. False if that has overtaken none.
async fn overtake_watches(kv: &MemoryKv, process: &Process) -> bool {
    sleep(millis(0..=200)).await;
    process.connection.stall_watches();
    sleep(millis(20..=400)).await;
    kv.compact();
    process.connection.resume_watches() > 0
}
