//! A crowd on one key, through a stall of the server.
//!
//! A `MemoryKv` serves any number of requests at once, so a crowd that collides would still get on.
//! The collapse shows as attempts that are wasted.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use tokio::task::spawn_local;
use tokio::time::{Instant, sleep};
use txn_runtime::Store;
use txn_runtime::testing::MemoryKv;

use crate::network::{Network, Weather};

const CROWD: usize = 100;
const PHASE: Duration = Duration::from_secs(3);

#[derive(Default)]
struct Counts {
    attempts: Cell<usize>,
    updates: Cell<usize>,
}

async fn update_for_ever(store: Store, counts: Rc<Counts>) {
    loop {
        let increment = |old: Option<u64>| {
            counts.attempts.set(counts.attempts.get() + 1);
            old.unwrap_or(0) + 1
        };
        store.update("/hot", increment).await.unwrap();
        counts.updates.set(counts.updates.get() + 1);
    }
}

#[test]
fn a_crowd_on_one_key_does_not_collide_after_a_stall() {
    crate::seeded(support::setting("TXN_SEED", 1), async {
        let (network, counts) = (Network::default(), Rc::<Counts>::default());
        let store = Store::new(network.connect(&MemoryKv::new()));
        for _ in 0..CROWD {
            spawn_local(update_for_ever(store.clone(), Rc::clone(&counts)));
        }
        let phase = async || {
            sleep(PHASE).await;
            (counts.attempts.take(), counts.updates.take())
        };
        let (_, normal) = phase().await;
        network.set(Weather::Stalled(Instant::now() + PHASE));
        phase().await;
        let (attempts, updates) = phase().await;
        assert!(
            2 * updates > normal && attempts < updates + CROWD,
            "{updates} updates took {attempts} attempts after the stall; {normal} are normal"
        );
    });
}
