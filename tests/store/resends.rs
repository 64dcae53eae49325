//! What a `Store` sends again, and what it does about a write in doubt.

use std::time::Duration;

use support::proxy::{Fault, Proxy};
use support::{TestResult, assert_fails, assert_invalid, count, etcd, eventually, value};
use txn_runtime::ErrorKind::{Timeout, TooLarge, Unavailable};
use txn_runtime::Outcome::{NotExecuted, Unknown};
use txn_runtime::etcd_client::Client;
use txn_runtime::{Error, Store, txn};

use crate::{TTL, behind_a_proxy, deliver_late_copy};

/// Adds one to `/n` by each recipe in turn. The value that the nth add writes is unlike any other bytes.
async fn add(store: &Store, nth: u64) -> Result<(), Error> {
    let next = |old: Option<u64>| old.unwrap() + 1;
    match nth % 3 {
        0 => store.update("/n", next).await.map(drop),
        1 => store.counter("/n").add(1).await.map(drop),
        _ => {
            store
                .stm(async |tx| tx.get("/n").await.map(next).map(|new| tx.put("/n", new)))
                .await
        }
    }
}

const BASE: u64 = 7_770_000;

#[tokio::test]
async fn a_read_is_resent_and_a_write_is_not() -> TestResult {
    let (_etcd, direct, proxy, store) = behind_a_proxy().await;
    proxy.inject(Fault::DropReply, "/key");
    assert_fails(
        txn! { put "/key" = 1 }.commit(&store).await,
        Unavailable,
        Unknown,
        "",
    );
    proxy.inject(Fault::DropReply, "/key");
    proxy.inject(Fault::Hold, "/key");
    assert!(
        txn! { if "/key" version == 1 }
            .commit(&store)
            .await?
            .succeeded()
    );
    assert_eq!(proxy.disarm(), 0);

    txn! { put "/n" = BASE }.commit(&direct).await?;
    for nth in 1..=3 {
        proxy.inject(Fault::DropReply, &(BASE + nth).to_string());
        assert_fails(add(&store, nth).await, Unavailable, Unknown, "");
        assert_eq!(value(&direct, "/n").await, Some((BASE + nth).to_string()));
    }
    Ok(())
}

#[tokio::test]
async fn a_write_that_timed_out_may_still_run() -> TestResult {
    let (_etcd, direct, proxy, store) = behind_a_proxy().await;
    proxy.inject(Fault::Hold, "/late");
    assert_fails(
        txn! { put "/late" = 1 }.commit(&store).await,
        Timeout,
        Unknown,
        "no reply within",
    );
    assert_eq!(value(&direct, "/late").await, None);
    proxy.deliver_held();
    eventually("the late write ran", async || {
        value(&direct, "/late").await.is_some()
    })
    .await;
    Ok(())
}

#[tokio::test]
async fn with_no_server_a_call_ends_at_its_deadline_as_not_executed() {
    let (etcd, client) = etcd().await;
    drop(etcd);
    let store = Store::new(client).with_deadline(Duration::from_millis(100));
    assert_fails(
        txn! { put "/k" = 1 }.commit(&store).await,
        Unavailable,
        NotExecuted,
        "connect",
    );
    for nth in 0..3 {
        assert_fails(add(&store, nth).await, Unavailable, NotExecuted, "connect");
    }
}

#[tokio::test]
async fn exactly_once_settles_a_lost_reply_and_shuts_out_a_late_copy() -> TestResult {
    let (_etcd, direct, proxy, store) = behind_a_proxy().await;
    let store = store.with_exactly_once("/once/");
    for nth in 1..=6 {
        txn! { put "/n" = BASE }.commit(&direct).await?;
        proxy.inject(
            if nth <= 3 {
                Fault::DropReply
            } else {
                Fault::Hold
            },
            &(BASE + 1).to_string(),
        );
        add(&store.clone().with_timeout(Duration::from_secs(1)), nth).await?;
        assert_eq!(
            (proxy.disarm(), value(&direct, "/n").await),
            (0, Some((BASE + 1).to_string()))
        );
    }

    deliver_late_copy(&proxy, &direct).await;

    // This write depends on nothing that its retry changes, so only the marker can stop its late copy.
    proxy.inject(Fault::Hold, "/victim");
    store
        .stm(async |tx| Ok::<_, Error>(()).map(|()| tx.delete("/victim")))
        .await?;
    txn! { put "/victim" = "alive" }.commit(&direct).await?;
    deliver_late_copy(&proxy, &direct).await;
    assert_eq!(value(&direct, "/victim").await.as_deref(), Some("alive"));

    let markers = txn! { get prefix "/once/" as String order by createrev }
        .commit(&direct)
        .await?;
    let lease = markers.entries[0].lease.unwrap().get();
    assert_eq!(markers.entries[0].key_str()?, format!("/once/{lease:x}-0"));
    let values: String = markers
        .iter()
        .map(|marker| format!("{} ", marker.value))
        .collect();
    assert_eq!(values, "applied ".repeat(3) + &"void applied ".repeat(4));
    Ok(())
}

#[tokio::test]
async fn exactly_once_replaces_a_dead_lease_but_cannot_settle_without_one() -> TestResult {
    let (_etcd, mut direct, proxy, store) = behind_a_proxy().await;
    let counter = store.clone().with_exactly_once("/once/").counter("/n");
    let mut revoke = async || {
        let lease = direct.leases().await.unwrap().leases()[0].id();
        direct.lease_revoke(lease).await.unwrap();
    };
    counter.add(1).await?;
    revoke().await;
    assert_eq!(
        (counter.add(1).await?, count(&store, "/once/").await),
        (2, 1)
    );

    proxy.inject(Fault::Hold, "applied");
    proxy.inject(Fault::Hold, "void");
    let sabotage = async {
        eventually("the write is held", async || proxy.is_holding()).await;
        revoke().await;
    };
    assert_fails(
        tokio::join!(counter.add(1), sabotage).0,
        Timeout,
        Unknown,
        "lease not found",
    );
    assert_invalid(
        store.with_exactly_once("").counter("/n").add(1).await,
        "prefix",
    );
    Ok(())
}

/// Delivers a held request to join `queue`, and checks that it runs and that its key does not stay.
async fn late_entry_is_removed(proxy: &Proxy, direct: &Client, queue: &str) -> TestResult {
    let before = txn! { revision }.commit(direct).await?;
    proxy.deliver_held();
    eventually("the late copy ran", async || {
        txn! { revision }.commit(direct).await.unwrap() > before
    })
    .await;
    eventually("its key is removed", async || {
        count(direct, queue).await == 0
    })
    .await;
    Ok(())
}

#[tokio::test]
async fn a_lock_survives_a_lost_reply_and_a_late_copy_does_not_block_it() -> TestResult {
    let (_etcd, direct, proxy, store) = behind_a_proxy().await;
    let session = store.session(TTL).await?;
    proxy.inject(Fault::DropReply, "/lock/");
    let guard = session.lock("/lock").await?;
    assert!(txn! { if guard.held() }.commit(&direct).await?.succeeded());
    proxy.inject(Fault::DropReply, "/lock/");
    guard.unlock().await?;

    proxy.inject(Fault::Hold, "/lock/");
    session.lock("/lock").await?.unlock().await?;
    late_entry_is_removed(&proxy, &direct, "/lock/").await
}

#[tokio::test]
async fn late_copies_do_not_harm_the_next_holder_of_the_same_key() -> TestResult {
    let (_etcd, direct, proxy, store) = behind_a_proxy().await;
    let session = store.session(TTL).await?;
    let first = session.lock("/lock").await?;
    let (key, was_held) = (first.key().to_vec(), first.held());
    proxy.inject(Fault::Hold, "/lock/");
    first.unlock().await?;

    let second = session.lock("/lock").await?;
    assert_eq!(second.key(), key);
    deliver_late_copy(&proxy, &direct).await;
    let only_second = txn! { if second.held() && !(was_held) };
    assert!(only_second.commit(&direct).await?.succeeded());
    second.unlock().await?;

    // As a late copy of an earlier campaign, or a restore, would bring the key back.
    txn! { put key = "old" lease session }
        .commit(&direct)
        .await?;
    let _third = session.campaign("/lock", "new").await?;
    assert_eq!(store.leader("/lock").await?.unwrap().value, b"new");
    Ok(())
}

#[tokio::test]
async fn a_campaign_that_may_yet_join_the_queue_says_unknown() -> TestResult {
    let (_etcd, direct, proxy, store) = behind_a_proxy().await;
    let session = store
        .with_deadline(Duration::from_millis(100))
        .session(TTL)
        .await?;
    proxy.inject(Fault::Hold, "candidate");
    proxy.inject(Fault::Hold, "candidate");
    assert_fails(
        session.campaign("/election", "candidate").await,
        Timeout,
        Unknown,
        "no reply within",
    );
    late_entry_is_removed(&proxy, &direct, "/election/").await
}

#[tokio::test]
async fn a_loop_whose_reply_is_unusable_does_not_claim_to_have_written() -> TestResult {
    let (_etcd, client) = etcd().await;
    let counter = Store::from_kv(client.kv_client().max_decoding_message_size(1024)).counter("/n");
    counter.add(1).await?;
    // The next swap is refused, and its `else` arm reads too much.
    txn! { put "/n" = "0".repeat(2000) }.commit(&client).await?;
    assert_fails(counter.add(1).await, TooLarge, Unknown, "too large");
    Ok(())
}

#[tokio::test]
async fn an_add_that_is_dropped_once_sent_counts_and_stalls_nobody() -> TestResult {
    let (_etcd, direct, proxy, store) = behind_a_proxy().await;
    let counter = store.with_timeout(TTL).counter("/n");
    proxy.inject(Fault::Hold, &BASE.to_string());
    tokio::select! {
        _ = counter.add(BASE.try_into()?) => panic!("it needs a reply"),
        () = eventually("the write is held", async || proxy.is_holding()) => {}
    }
    let (next, ()) = tokio::join!(counter.add(1), async { proxy.deliver_held() });
    assert_eq!(
        (u64::try_from(next?)?, value(&direct, "/n").await),
        (BASE + 1, Some((BASE + 1).to_string()))
    );
    Ok(())
}

#[tokio::test]
async fn no_lease_has_more_than_a_hundred_markers() -> TestResult {
    let (_etcd, client) = etcd().await;
    let store = Store::new(client).with_exactly_once("/once/");
    support::race(250, |n| {
        let store = store.clone();
        async move {
            store
                .update(format!("/{n}"), crate::increment)
                .await
                .unwrap()
        }
    })
    .await;
    let mut markers = std::collections::BTreeMap::new();
    for marker in txn! { get prefix "/once/" }.commit(&store).await? {
        *markers.entry(marker.lease).or_insert(0) += 1;
    }
    assert_eq!(markers.values().max(), Some(&100));
    assert!(markers.len() < 10, "calls share their grants: {markers:?}");
    Ok(())
}
