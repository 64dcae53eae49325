//! `cache`.

use support::{TestResult, waits, within};
use txn_runtime::{BoxError, Decode, ErrorKind, txn};

use crate::rig::{Rig, Scope, contents, pair, text};

in_each_scope!(
    a_snapshot_stays_as_it_was_while_the_cache_moves_on,
    each_clone_is_told_of_a_change_and_the_last_ends_the_watch,
    sync_has_every_earlier_commit,
    a_value_that_does_not_decode_never_looks_missing,
    prefix_gives_just_the_keys_under_it,
    a_compaction_during_an_outage_leaves_no_deleted_key,
);

async fn a_snapshot_stays_as_it_was_while_the_cache_moves_on(scope: Scope) -> TestResult {
    let rig = Rig::start(scope).await;
    rig.put("/k/b", 2).await;
    let filled = rig.put("/k/a", 1).await;
    let mut cache = within(rig.store.cache(txn! { get prefix "/k/" as u32 })).await?;
    let old = cache.snapshot();

    let change = txn! { delete "/k/a", put "/k/c" = 3, revision };
    let changed = change.commit(&rig.writer).await?;
    let new = within(cache.changed()).await?;
    assert_eq!(
        (new.revision(), &*contents(&new)),
        (changed, "/k/b=2 /k/c=3")
    );
    assert_eq!(
        (old.revision(), &*contents(&old)),
        (filled, "/k/a=1 /k/b=2")
    );
    assert_eq!(old.get("/k/a")?.map(|entry| entry.value), Some(1));
    assert_eq!(
        (new.get("/k/a")?, new.len(), new.is_empty()),
        (None, 2, false)
    );
    Ok(())
}

async fn each_clone_is_told_of_a_change_and_the_last_ends_the_watch(scope: Scope) -> TestResult {
    let rig = Rig::start(scope).await;
    let mut first = within(rig.store.cache(txn! { get "/k" as u32 })).await?;
    let mut second = first.clone();
    assert!(waits(first.changed()).await);
    rig.put("/k", 1).await;
    assert_eq!(contents(&within(first.changed()).await?), "/k=1");
    assert!(waits(first.changed()).await);
    drop(first);
    assert_eq!(contents(&within(second.changed()).await?), "/k=1");
    rig.delete("/k").await;
    assert!(within(second.changed()).await?.is_empty());
    drop(second);
    rig.until_watches(0).await;
    Ok(())
}

async fn sync_has_every_earlier_commit(scope: Scope) -> TestResult {
    let rig = Rig::start(scope).await;
    let listing = txn! { get prefix "/k/" as u32 };
    let cache = within(rig.store.cache(listing.clone())).await?;
    let mut rng = fastrand::Rng::with_seed(1);
    for n in 0..30 {
        // After a break, etcd takes up to 100 ms to catch a watch up, so the cache is behind.
        let is_behind = n % 3 == 0;
        if is_behind {
            rig.disconnect().await;
        }
        let mut last = rig.put("/other", n).await;
        for _ in 0..rng.u8(..4) {
            let key = format!("/k/{}", rng.u8(..3));
            last = match rng.bool() {
                true => rig.put(&key, n).await,
                false => rig.delete(&key).await,
            };
        }
        rig.reconnect();
        let snapshot = within(cache.sync()).await?;
        let stored = listing.clone().commit(&rig.writer).await?;
        assert!(
            snapshot.iter().map(Result::unwrap).eq(&stored.entries),
            "round {n}"
        );
        assert_eq!(snapshot.revision(), last);
    }
    Ok(())
}

async fn a_value_that_does_not_decode_never_looks_missing(scope: Scope) -> TestResult {
    /// It is not `Clone`.
    struct Even;

    impl Decode for Even {
        fn decode(bytes: Vec<u8>) -> Result<Even, BoxError> {
            match u32::decode(bytes)? {
                13 => panic!("unlucky"),
                number if number % 2 == 0 => Ok(Even),
                _ => Err("it is odd".into()),
            }
        }
    }

    let rig = Rig::start(scope).await;
    let cache = within(rig.store.cache(txn! { get prefix "/k/" as Even })).await?;
    for (a, b, good, bad, reason) in [
        (1, 2, "/k/b", "/k/a", "it is odd"),
        (2, 1, "/k/a", "/k/b", "it is odd"),
        (13, 2, "/k/b", "/k/a", "its decoder panicked"),
    ] {
        let change = txn! { put "/k/a" = a, put "/k/b" = b };
        change.commit(&rig.writer).await?;
        let snapshot = within(cache.sync()).await?;
        assert!(snapshot.get(good)?.is_some());
        let error = snapshot.get(bad).map(drop).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Decode);
        let message = error.to_string();
        assert!(message.contains(bad) && message.contains(reason), "{error}");
        assert!(snapshot.contains(bad) && snapshot.len() == 2);
        let decodes: Vec<bool> = snapshot.iter().map(|entry| entry.is_ok()).collect();
        assert_eq!(decodes, [good == "/k/a", good == "/k/b"]);
        let listed = snapshot.undecodable().map(|(entry, _)| text(&entry.key));
        assert!(listed.eq([bad]));
    }
    rig.delete("/k/a").await;
    let snapshot = within(cache.sync()).await?;
    assert!(snapshot.get("/k/a")?.is_none() && !snapshot.contains("/k/a"));
    assert_eq!((snapshot.len(), snapshot.undecodable().count()), (1, 0));
    Ok(())
}

async fn prefix_gives_just_the_keys_under_it(scope: Scope) -> TestResult {
    let rig = Rig::start(scope).await;
    let fill = txn! {
        put "/k/a" = 1, put "/k/a/" = 2, put "/k/a/x" = 3, put "/k/a/y" = "oops", put "/k/a0" = 4,
        put b"/k/\xff\xff" = 5
    };
    fill.commit(&rig.writer).await?;
    let cache = within(rig.store.cache(txn! { get prefix "/k/" as u32 })).await?;
    let snapshot = cache.snapshot();
    let under = |prefix: &[u8]| -> Vec<String> {
        let entries = snapshot.prefix(prefix);
        entries
            .map(|entry| entry.map_or("?".into(), pair))
            .collect()
    };
    assert_eq!(under(b"/k/a/"), ["/k/a/=2", "/k/a/x=3", "?"]);
    assert_eq!(under(b"/k/\xff").len(), 1);
    assert!(under(b"/k/b/").is_empty() && under(b"\xff").is_empty());
    assert_eq!(snapshot.prefix("/k/").next_back().unwrap()?.value, 5);
    Ok(())
}

async fn a_compaction_during_an_outage_leaves_no_deleted_key(scope: Scope) -> TestResult {
    let rig = Rig::start(scope).await;
    txn! { put "/k/a" = 1, put "/k/b" = 2 }
        .commit(&rig.writer)
        .await?;
    let mut cache = within(rig.store.cache(txn! { get prefix "/k/" as u32 })).await?;
    rig.disconnect().await;
    rig.compact(rig.delete("/k/a").await).await;
    rig.reconnect();
    assert_eq!(contents(&within(cache.changed()).await?), "/k/b=2");
    Ok(())
}
