//! `scan`.

use std::collections::BTreeSet;

use futures_util::{StreamExt, TryStreamExt};
use support::spy::Spy;
use support::{TestResult, etcd, within};
use txn_runtime::testing::MemoryKv;
use txn_runtime::wire::{Request, Response};
use txn_runtime::{Error, ErrorKind, Kv, Store, txn};

use crate::rig::{Rig, Scope, pair};

in_each_scope!(
    every_page_is_from_the_first_revision,
    a_compaction_under_a_scan_is_an_error_on_every_call,
    a_scan_goes_on_after_a_value_that_does_not_decode,
    keys_of_any_bytes_come_once_and_in_order,
);

/// Puts `/k/1000` and so on, each with its number.
async fn fill(kv: impl Kv, hundreds: u32) -> TestResult {
    for hundred in 10..10 + hundreds {
        let numbers = 100 * hundred..100 * (hundred + 1);
        txn! { for n in numbers { put "/k/{n}" = n } }
            .commit(&kv)
            .await?;
    }
    Ok(())
}

async fn every_page_is_from_the_first_revision(scope: Scope) -> TestResult {
    let rig = Rig::start(scope).await;
    fill(&rig.writer, 15).await?;
    let filled = rig.put("/other", 0).await;
    let mut scan = rig.store.scan(txn! { get prefix "/k/" as u32 });
    assert_eq!(pair(&within(scan.recv()).await?.unwrap()), "/k/1000=1000");
    txn! { delete prefix b"/k/2", put "/k/1999" = 0, put "/k/3" = 0 }
        .commit(&rig.writer)
        .await?;
    rig.proxy.cut();
    for n in 1001..2500 {
        assert_eq!(
            pair(&within(scan.recv()).await?.unwrap()),
            format!("/k/{n}={n}")
        );
    }
    assert_eq!((scan.recv().await?, scan.recv().await?), (None, None));

    let past = rig.store.scan(txn! { keys prefix "/k/" at filled });
    assert_eq!(within(past.try_collect::<Vec<_>>()).await?.len(), 1500);
    Ok(())
}

async fn a_compaction_under_a_scan_is_an_error_on_every_call(scope: Scope) -> TestResult {
    let rig = Rig::start(scope).await;
    fill(&rig.writer, 3).await?;
    let mut scan = rig.store.scan(txn! { get prefix "/k/" as u32 });
    within(scan.recv()).await?;
    rig.compact(rig.put("/other", 0).await).await;
    let mut rest: Vec<_> = within(scan.by_ref().take(300).collect()).await;
    assert_eq!(
        rest.pop().unwrap().unwrap_err().kind(),
        ErrorKind::Compacted
    );
    assert!(rest.iter().all(Result::is_ok));
    assert_eq!(scan.recv().await.unwrap_err().kind(), ErrorKind::Compacted);
    Ok(())
}

async fn a_scan_goes_on_after_a_value_that_does_not_decode(scope: Scope) -> TestResult {
    let store = scope.store(MemoryKv::new());
    txn! { put "/k/a" = "text", put "/k/b" = 2 }
        .commit(&store)
        .await?;
    let found: Vec<_> = store
        .scan(txn! { get prefix "/k/" as u32 })
        .map(|item| item.map(|entry| entry.value).map_err(|error| error.kind()))
        .collect()
        .await;
    assert_eq!(found, [Err(ErrorKind::Decode), Ok(2)]);
    Ok(())
}

/// Each page ends at a guess, so the keys are dense around the bytes at which a guess carries over.
async fn keys_of_any_bytes_come_once_and_in_order(scope: Scope) -> TestResult {
    for seed in 0..12 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let bytes = &[0, 0xff, 1, 0xfe, b'a', 0x80][..rng.usize(2..=6)];
        let mut key = || -> Vec<u8> {
            let length = rng.usize(1..10);
            (0..length)
                .map(|_| bytes[rng.usize(..bytes.len())])
                .collect()
        };
        let keys: BTreeSet<_> = (0..1500).map(|_| key()).collect();
        let store = match scope {
            Scope::Root => scope.store(MemoryKv::new()),
            Scope::Namespace => Scope::Root.store(MemoryKv::new()).namespace(b"/tenant"),
        };
        for some in Vec::from_iter(&keys).chunks(100) {
            txn! { for key in some { put key = "" } }
                .commit(&store)
                .await?;
        }
        let (from, to) = (vec![0, 0xff], vec![0xff, 0xff, 0, 1]);
        for (listing, expected) in [
            (txn! { keys range (..) }, Vec::from_iter(&keys)),
            (
                txn! { keys range from..to },
                keys.range(from.clone()..to.clone()).collect(),
            ),
            (
                txn! { keys prefix [0xff_u8] },
                keys.range(vec![0xff]..).collect(),
            ),
        ] {
            let found: Vec<_> = store.scan(listing).try_collect().await?;
            assert!(
                found.iter().map(|entry| &entry.key).eq(expected),
                "seed {seed}"
            );
        }
    }
    Ok(())
}

#[tokio::test]
async fn pages_shrink_to_fit_a_client_that_limits_replies() -> TestResult {
    let (_etcd, client) = etcd().await;
    let large = vec![0_u8; 1 << 20];
    for n in 0..6 {
        txn! { put "/k/{n}" = large }.commit(&client).await?;
    }
    let spy = Spy::on(client.kv_client());
    let scan = Store::from_kv(spy.clone()).scan(txn! { get prefix "/k/" });
    assert_eq!(within(scan.try_collect::<Vec<_>>()).await?.len(), 6);
    assert!(spy.take().len() > 1);
    Ok(())
}

#[tokio::test]
async fn a_reply_that_does_not_fit_ends_the_stream() {
    struct Mute;

    impl Kv for Mute {
        async fn execute(&self, _: Request) -> Result<Response, Error> {
            Ok(Response::default())
        }
    }

    let scan = Store::from_kv(Mute).scan(txn! { get prefix "/k/" });
    let items: Vec<_> = scan.take(5).collect().await;
    assert!(matches!(&items[..], [Err(_)]), "{items:?}");
}
