//! Random transactions, on which the model, etcd and `MemoryKv` must agree.

use std::collections::HashMap;

use support::model::meaning::Model;
use support::model::random::Random;
use support::model::{Event, etcd};
use support::setting;
use txn_runtime::ErrorKind;
use txn_runtime::etcd_client::LeaseGrantOptions;
use txn_runtime::testing::MemoryKv;

#[tokio::test]
async fn the_model_etcd_and_memory_agree() {
    let (seed, cases) = (setting("TXN_SEED", 1), setting("TXN_CASES", 4000));
    let ((_etcd, mut client), memory) = (support::etcd().await, MemoryKv::new());
    let leases = vec![memory.grant_lease().get(), memory.grant_lease().get()];
    for lease in &leases {
        client
            .lease_grant(86_400, Some(LeaseGrantOptions::new().with_id(*lease)))
            .await
            .unwrap();
    }
    let mut model = Model::new(&leases);
    let mut random = Random {
        rng: fastrand::Rng::with_seed(seed),
        revision: 1,
        leases,
    };
    let mut seen = HashMap::<String, u64>::new();

    for case in 0..cases {
        random.revision = model.revision();
        let program = if case % 12 == 0 {
            random.shuffle()
        } else {
            random.program()
        };
        let context = || format!("seed {seed}, case {case}: {program:?}");
        let real = etcd::run(&program, &client)
            .await
            .map_err(|error| error.kind());
        let in_memory = etcd::run(&program, &memory)
            .await
            .map_err(|error| error.kind());
        let ending = match &real {
            Ok(events) => format!(
                "{:?}",
                events
                    .first()
                    .filter(|event| matches!(event, Event::Held(_)))
            ),
            Err(kind) => format!("{kind:?}"),
        };
        *seen.entry(ending).or_default() += 1;
        if real == Err(ErrorKind::TooManyOps) {
            assert_eq!(in_memory, real, "memory, {}", context());
        } else {
            let meant = model.run(&program);
            for (name, result) in [("etcd", real), ("memory", in_memory)] {
                match (result, &meant) {
                    // Of several faults in one request, versions of etcd report different ones.
                    (Err(kind), Err(reasons)) if reasons.contains(&kind) => {}
                    (result, _) => assert_eq!(
                        result.map_err(|kind| vec![kind]),
                        meant,
                        "{name}, {}",
                        context()
                    ),
                }
            }
        }
        assert_eq!(etcd::rows(&client).await, model.rows(), "{}", context());
        assert_eq!(
            etcd::rows(&memory).await,
            model.rows(),
            "memory, {}",
            context()
        );
    }

    let count = |ending: &str| seen.get(ending).copied().unwrap_or(0);
    assert!(
        count("Some(Held(true))") + count("Some(Held(false))") >= cases / 2,
        "{seen:?}"
    );
    for ending in [
        "Some(Held(true))",
        "Some(Held(false))",
        "Invalid",
        "KeyNotFound",
        "LeaseNotFound",
        "FutureRevision",
    ] {
        assert!(count(ending) > 0, "no case ended as {ending}: {seen:?}");
    }
}
