//! What goes wrong, and when.

use std::rc::Rc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{Instant, sleep, timeout};
use txn_runtime::testing::MemoryKv;
use txn_runtime::txn;

use crate::network::{MAX_LATENESS, Weather, millis};
use crate::process::{NAMESPACE, Process};

/// Troubles each process, and compacts the store, for `length`. Then everything works again.
pub(crate) async fn storm(kv: &MemoryKv, processes: &[Rc<Process>], length: Duration) {
    let troubles = join_all(processes.iter().map(|process| trouble(kv, process)));
    let compactions = async {
        loop {
            sleep(millis(50..=2000)).await;
            kv.compact();
        }
    };
    let _ = timeout(length, futures_util::future::join(troubles, compactions)).await;
    processes.iter().for_each(|process| heal(process));
}

fn heal(process: &Process) {
    process.network.set(Weather::Calm);
    process.connection.reconnect();
}

async fn trouble(kv: &MemoryKv, process: &Process) {
    loop {
        // Some faults outlast a session, and some do not even outlast a request.
        let length = millis(100..=MAX_LATENESS);
        let (network, end) = (&process.network, Instant::now() + length);
        match fastrand::u8(..12) {
            0..=3 => network.set(Weather::Lossy),
            4 => network.set(Weather::Partitioned),
            5 => network.set(Weather::Deaf),
            6 => network.set(Weather::Stalled(end)),
            7 => network.set(Weather::Paused(end)),
            8 => process.connection.disconnect(),
            9 => kv.revoke_lease(process.session.borrow().id()),
            10 => {
                let unlist = txn! { delete "{NAMESPACE..}/up/{process.number}" };
                unlist.commit(kv).await.unwrap();
            }
            _ => {
                for _ in 0..20 {
                    process.connection.lose_next_reply();
                    sleep(millis(1..=50)).await;
                }
            }
        }
        tokio::time::sleep_until(end).await;
        heal(process);
        sleep(millis(0..=800)).await;
    }
}
