//! Read-write locks, and what all lines have in common.

use std::process::Stdio;

use support::{TestResult, assert_fails, assert_invalid, count, waits, within};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;
use txn_runtime::testing::process;
use txn_runtime::{Error, ErrorKind, Guard, Outcome, Session, txn};

use crate::{TTL, World};

on_both_back_ends!(
    readers_share_and_do_not_starve_a_writer,
    a_try_that_fails_leaves_no_entry,
    a_try_on_a_full_line_never_stands_in_the_way_of_another,
    a_writer_is_seen_behind_more_readers_than_one_page_holds,
    a_waiter_whose_lease_ends_gets_an_error_and_the_next_enters_alone,
    a_dropped_waiter_gives_up_its_place,
    the_waiters_of_one_store_enter_in_the_order_they_came,
    deeper_names_and_other_namespaces_are_other_locks,
);

#[derive(Clone, Copy, Debug)]
enum Kind {
    Writer,
    Reader,
    Permit,
}

/// Takes `/l` in one of the ways that exclude a writer.
async fn take(session: Session, kind: Kind) -> Result<Guard, Error> {
    match kind {
        Kind::Writer => session.lock("/l").await,
        Kind::Reader => session.lock_shared("/l").await,
        Kind::Permit => session.permit("/l", 1).await,
    }
}

async fn readers_share_and_do_not_starve_a_writer(world: World) -> TestResult {
    let first = take(world.session().await, Kind::Reader).await?;
    let second = take(world.session().await, Kind::Reader).await?;
    let mut waiting = Vec::new();
    for kind in [Kind::Writer, Kind::Reader, Kind::Reader] {
        let acquire = take(world.session().await, kind);
        waiting.push(world.line_up("/l/", acquire).await);
    }
    let mut writer = waiting.remove(0);

    second.unlock().await?;
    assert!(waits(&mut writer).await);
    first.unlock().await?;
    let writer = writer.await??;
    assert!(waits(&mut waiting[0]).await && !waiting[1].is_finished());

    writer.unlock().await?;
    let readers = [waiting.remove(0).await??, waiting.remove(0).await??];
    let both = txn! { if readers[0].held() && readers[1].held() };
    assert!(both.commit(world.store()).await?.succeeded());
    Ok(())
}

async fn a_try_that_fails_leaves_no_entry(world: World) -> TestResult {
    let session = world.session().await;
    let reader = session.try_lock_shared("/l").await?.unwrap();
    let other = session.try_lock_shared("/l").await?.unwrap();
    assert!(session.try_lock("/l").await?.is_none());
    assert_eq!(count(world.store(), "/l/").await, 2);

    let writer = take(session.clone(), Kind::Writer);
    let writer = world.line_up("/l/", writer).await;
    assert!(session.try_lock_shared("/l").await?.is_none());
    assert_eq!(count(world.store(), "/l/").await, 3);

    drop((reader, other));
    let _writer = writer.await??;
    assert!(session.try_lock_shared("/l").await?.is_none());
    assert_invalid(session.lock_shared("").await, "empty");
    Ok(())
}

async fn a_try_on_a_full_line_never_stands_in_the_way_of_another(world: World) -> TestResult {
    let (store, session) = (world.store(), world.session().await);
    let _permits = (
        session.permit("/s", 2).await?,
        session.permit("/s", 2).await?,
    );
    let _lock = session.lock("/l").await?;
    let revision = || txn! { count "/l", revision }.commit(&store);
    let before = revision().await?;
    assert!(session.try_permit("/s", 2).await?.is_none());
    assert!(session.try_lock("/l").await?.is_none());
    assert!(session.try_lock_shared("/l").await?.is_none());
    assert_eq!(revision().await?, before, "a try has joined the line");
    Ok(())
}

async fn a_writer_is_seen_behind_more_readers_than_one_page_holds(world: World) -> TestResult {
    let (session, mut readers) = (world.session().await, Vec::new());
    for _ in 0..20 {
        readers.push(session.lock_shared("/l").await?);
    }
    readers.push(session.try_lock_shared("/l").await?.unwrap());
    // Its key sorts after all the others.
    txn! { put "/l/writer" = "" lease session }
        .commit(world.store())
        .await?;
    assert!(session.try_lock_shared("/l").await?.is_none());
    assert!(waits(session.lock_shared("/l")).await);
    Ok(())
}

async fn a_waiter_whose_lease_ends_gets_an_error_and_the_next_enters_alone(
    world: World,
) -> TestResult {
    for (others, doomed_kind) in [
        (Kind::Writer, Kind::Writer),
        (Kind::Writer, Kind::Reader),
        (Kind::Permit, Kind::Permit),
    ] {
        let holder = take(world.session().await, others).await?;
        let session = world.session().await;
        let doomed = take(session.clone(), doomed_kind);
        let doomed = world.line_up("/l/", doomed).await;
        let next = take(world.session().await, others);
        let mut next = world.line_up("/l/", next).await;

        world.revoke(session.id()).await;
        let (kind, outcome) = (ErrorKind::LeaseNotFound, Outcome::NotExecuted);
        assert_fails(doomed.await?, kind, outcome, "ended");
        assert!(waits(&mut next).await, "{doomed_kind:?}");

        holder.unlock().await?;
        let next = next.await??;
        assert_eq!(count(world.store(), "/l/").await, 1);
        next.unlock().await?;
    }
    Ok(())
}

async fn a_dropped_waiter_gives_up_its_place(world: World) -> TestResult {
    let session = world.session().await;
    let _reader = session.lock_shared("/l").await?;
    let writer = take(session.clone(), Kind::Writer);
    let writer = world.line_up("/l/", writer).await;
    let behind = take(world.session().await, Kind::Reader);
    let behind = world.line_up("/l/", behind).await;

    writer.abort();
    let _behind = behind.await??;
    assert_eq!(count(world.store(), "/l/").await, 2);
    assert!(!session.is_lost());
    Ok(())
}

async fn the_waiters_of_one_store_enter_in_the_order_they_came(world: World) -> TestResult {
    let session = world.session().await;
    let (mut holder, mut waiting) = (session.lock("/l").await?, Vec::new());
    for _ in 0..20 {
        let acquire = take(session.clone(), Kind::Writer);
        waiting.push(world.line_up("/l/", acquire).await);
    }
    while !waiting.is_empty() {
        assert!(waiting.iter().all(|waiter| !waiter.is_finished()));
        let token = holder.token();
        holder.unlock().await?;
        holder = waiting.remove(0).await??;
        assert!(holder.token() > token);
    }
    Ok(())
}

async fn deeper_names_and_other_namespaces_are_other_locks(world: World) -> TestResult {
    let (session, mut deeper) = (world.session().await, Vec::new());
    for index in 0..20 {
        deeper.push(session.lock(format!("/l/0{index}")).await?);
    }
    let tenant = world.store().namespace("/tenant").session(TTL).await?;
    let _theirs = tenant.lock("/l").await?;

    session.try_lock("/l").await?.unwrap().unlock().await?;
    let _ours = session.lock("/l").await?;
    assert!(session.try_lock("/l").await?.is_none());
    assert!(session.try_lock("/tenant/l").await?.is_none());
    Ok(())
}

#[tokio::test]
async fn etcdctl_lock_excludes_readers_and_writers_and_waits_for_both() -> TestResult {
    let world = World::on_etcd().await;
    let session = world.session().await;
    for kind in [Kind::Reader, Kind::Writer] {
        let ours = within(take(session.clone(), kind)).await?;
        let mut etcdctl = Command::from(process::program("ETCDCTL_BIN", "etcdctl"))
            .env_remove("ETCDCTL_BIN")
            .env_remove("ETCDCTL_ENDPOINTS")
            .args(["--endpoints", world.endpoint(), "lock", "/l"])
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        // It prints a line once it holds the lock.
        let mut lines = BufReader::new(etcdctl.stdout.take().unwrap()).lines();
        world.until_count("/l/", 2).await;
        let mut behind = world.line_up("/l/", take(session.clone(), kind)).await;
        assert!(waits(lines.next_line()).await, "{kind:?}");

        ours.unlock().await?;
        assert!(within(lines.next_line()).await?.is_some());
        assert!(waits(&mut behind).await, "{kind:?}");

        support::signal(etcdctl.id().unwrap(), "TERM");
        within(behind).await??.unlock().await?;
    }
    Ok(())
}
