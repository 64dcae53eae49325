//! What earlier releases stored still opens. Every key and value here is literal, and must never change.
//!
//! Format 1 has values, counters, locks, elections and markers. Format 2 adds readers, permits, jobs and claims.

use serde::{Deserialize, Serialize};
use support::TestResult;
use txn_runtime::{BigEndian, Json, Key, LeaseId, Store, Text, txn};

use crate::{TTL, World};

on_both_back_ends! {
    values_of_format_1_are_read_and_written_alike,
    counters_of_format_1_go_on_counting,
    a_lock_of_format_1_excludes_ours,
    our_keys_take_their_place_in_an_older_line,
    an_election_of_format_1_has_its_leader,
    markers_of_format_1_are_left_alone_and_written_alike,
    readers_and_permits_of_format_2_count,
    jobs_of_format_2_are_served_in_order_and_their_claims_hold,
}

/// Stores exactly these bytes, in a revision of their own.
async fn plant(store: &Store, key: &[u8], value: &[u8], lease: Option<LeaseId>) -> TestResult {
    Ok(txn! { put key = value lease lease }.commit(store).await?)
}

async fn stored(store: &Store, key: &[u8]) -> TestResult<Vec<u8>> {
    let entry = txn! { get key }.commit(store).await?;
    Ok(entry.ok_or("the key is missing")?.value)
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Row {
    name: String,
    sizes: Vec<u32>,
}

async fn values_of_format_1_are_read_and_written_alike(world: World) -> TestResult {
    let store = world.store();
    macro_rules! stands_for {
        ($bytes:expr, $type:ty, $value:expr) => {
            let value: $type = $value;
            plant(&store, b"/old", $bytes, None).await?;
            let read = txn! { get "/old" as $type, put "/new" = value }.commit(&store);
            assert_eq!(read.await?.map(|entry| entry.value), Some(value));
            assert_eq!(stored(&store, b"/new").await?, $bytes);
        };
    }
    stands_for!(b" gr\xc3\xbcn\n", String, " grün\n".to_owned());
    stands_for!(b"\x00\xff", Vec<u8>, vec![0, 255]);
    stands_for!(b"18446744073709551615", u64, u64::MAX);
    stands_for!(b"-42", i64, -42);
    stands_for!(b"true", bool, true);
    stands_for!(b"false", bool, false);
    stands_for!(
        b"10.0.0.7",
        Text<std::net::Ipv4Addr>,
        Text([10, 0, 0, 7].into())
    );
    stands_for!(b"\0\0\0\0\0\0\x01\x02", BigEndian<u64>, BigEndian(258));
    stands_for!(
        b"\xff\xff\xff\xff\xff\xff\xff\xfe",
        BigEndian<i64>,
        BigEndian(-2)
    );
    let row = Row {
        name: "é".to_owned(),
        sizes: vec![1, 2],
    };
    stands_for!(
        b"{\"name\":\"\xc3\xa9\",\"sizes\":[1,2]}",
        Json<Row>,
        Json(row)
    );
    Ok(())
}

async fn counters_of_format_1_go_on_counting(world: World) -> TestResult {
    let store = world.store();
    plant(&store, b"/text", b"41", None).await?;
    assert_eq!(store.counter("/text").add(1).await?, 42);
    assert_eq!(stored(&store, b"/text").await?, b"42");

    plant(&store, b"/bytes", b"\0\0\0\0\0\0\0\xff", None).await?;
    let counter = store.counter(Key::<BigEndian<i64>>::new("/bytes"));
    assert_eq!(counter.add(1).await?, 256);
    assert_eq!(stored(&store, b"/bytes").await?, b"\0\0\0\0\0\0\x01\0");
    Ok(())
}

async fn a_lock_of_format_1_excludes_ours(world: World) -> TestResult {
    let (store, old, new) = (world.store(), world.session().await, world.session().await);
    plant(&store, b"/lock/694d7a1c2b3e4f05-0", b"", Some(old.id())).await?;
    assert!(new.try_lock("/lock").await?.is_none());
    assert!(new.try_lock_shared("/lock").await?.is_none());

    let waiter = world.line_up("/lock/", async move { new.lock("/lock").await });
    let waiter = waiter.await;
    assert!(!waiter.is_finished());
    old.close().await?;
    Ok(waiter.await??.unlock().await?)
}

/// An older program waits for every leased key directly under the name, and tells readers by their suffix.
async fn our_keys_take_their_place_in_an_older_line(world: World) -> TestResult {
    let (store, session) = (world.store(), world.session().await);
    let guards = [
        (session.lock("/a").await?, "/a/", ""),
        (session.lock_shared("/b").await?, "/b/", "-shared"),
        (session.permit("/c", 2).await?, "/c/", ""),
        (session.campaign("/d", "").await?, "/d/", ""),
    ];
    for (n, (guard, line, suffix)) in guards.iter().enumerate() {
        let key = format!("{line}{:x}-{n:x}{suffix}", session.id());
        let page = txn! { get prefix line }.commit(&store).await?;
        let found: Vec<_> = page
            .iter()
            .map(|entry| (&entry.key[..], entry.lease, entry.create_revision))
            .collect();
        assert_eq!(found, [(key.as_bytes(), Some(session.id()), guard.token())]);
    }
    Ok(())
}

async fn an_election_of_format_1_has_its_leader(world: World) -> TestResult {
    let (store, old) = (world.store(), world.session().await);
    // The older key leads, though it sorts last.
    plant(&store, b"/vote/7fff-1", b"ann", Some(old.id())).await?;
    plant(&store, b"/vote/10ab-0", b"bob", Some(old.id())).await?;
    let leader = store.leader("/vote").await?;
    assert_eq!(leader.map(|entry| entry.value), Some(b"ann".to_vec()));
    Ok(())
}

async fn markers_of_format_1_are_left_alone_and_written_alike(world: World) -> TestResult {
    let (store, old) = (world.store(), world.session().await);
    plant(&store, b"/markers/694d-0", b"applied", Some(old.id())).await?;
    plant(&store, b"/markers/694d-1", b"void", Some(old.id())).await?;

    let store = store.with_exactly_once("/markers/");
    store.commit_once(txn! { put "/k" = 1 }).await?;
    let second_arm = txn! { if "/k" absent => put "/k" = 2; else => put "/k" = 3 };
    assert!(!store.commit_once(second_arm).await?.succeeded());

    let markers = txn! { get prefix "/markers/" as String order by createrev };
    let markers = markers.commit(&store).await?;
    let values: Vec<_> = markers.iter().map(|marker| &marker.value[..]).collect();
    assert_eq!(values, ["applied", "void", "applied", "applied-"]);
    for (n, ours) in markers.iter().skip(2).enumerate() {
        let lease = ours.lease.ok_or("the marker has no lease")?;
        assert_eq!(ours.key, format!("/markers/{lease:x}-{n:x}").as_bytes());
    }
    Ok(())
}

async fn readers_and_permits_of_format_2_count(world: World) -> TestResult {
    let (store, old, new) = (world.store(), world.session().await, world.session().await);
    plant(&store, b"/schema/694d-0-shared", b"", Some(old.id())).await?;
    assert!(new.try_lock("/schema").await?.is_none());
    assert!(new.try_lock_shared("/schema").await?.is_some());

    plant(&store, b"/uploads/694d-1", b"", Some(old.id())).await?;
    plant(&store, b"/uploads/694d-2", b"", Some(old.id())).await?;
    assert!(new.try_permit("/uploads", 2).await?.is_none());
    assert!(new.try_permit("/uploads", 3).await?.is_some());
    Ok(())
}

async fn jobs_of_format_2_are_served_in_order_and_their_claims_hold(world: World) -> TestResult {
    let (store, old) = (world.store(), world.session().await);
    let claimed = b"/q/.queue/job/ffffffffffffffffffffffffffffffff-0000";
    plant(&store, claimed, b"1", None).await?;
    txn! {
        put "/q/.queue/job/0123456789abcdef0123456789abcdef-0001" = 3,
        put "/q/.queue/job/0123456789abcdef0123456789abcdef-0000" = 2,
    }
    .commit(&store)
    .await?;
    txn! {
        put claimed = 1,
        put "/q/.queue/claim/ffffffffffffffffffffffffffffffff-0000" = "694d-0" lease old,
    }
    .commit(&store)
    .await?;

    let (queue, session) = (store.queue::<u32>("/q"), store.session(TTL).await?);
    assert_eq!(queue.len().await?, 3);
    for expected in [2, 3] {
        let job = queue.try_claim(&session).await?.ok_or("no job")?;
        assert_eq!((job.value()?, job.attempt()), (expected, 1));
        job.ack().await?;
    }
    assert!(queue.try_claim(&session).await?.is_none());

    old.close().await?;
    let job = queue.claim(&session).await?;
    assert_eq!((job.value()?, job.attempt()), (1, 2));
    job.ack().await?;
    assert_eq!(txn! { count prefix "/q/" }.commit(&store).await?, 0);
    Ok(())
}
