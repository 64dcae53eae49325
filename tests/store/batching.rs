//! `with_batching`. The calls of one `join_all` on one thread all wait for the same batch.

use std::collections::BTreeSet;

use futures_util::future::join_all;
use support::proxy::Fault;
use support::server::{Server, secure};
use support::spy::Spy;
use support::{TestResult, assert_fails, count, entry, etcd, lease, race, value, within};
use txn_runtime::Branch::{Else, Then};
use txn_runtime::testing::MemoryKv;
use txn_runtime::{Error, ErrorKind, Kv, Outcome, Revision, Store, Txn, txn};

use crate::{Refusal, TTL, behind_a_proxy, increment, is_idle};

async fn together<R: txn_runtime::Output>(
    store: &impl Kv,
    txns: impl IntoIterator<Item = Txn<R>>,
) -> Vec<Result<R, Error>> {
    join_all(txns.into_iter().map(|txn| txn.commit(store))).await
}

fn distinct(revisions: Vec<Result<Revision, Error>>) -> usize {
    revisions
        .into_iter()
        .map(Result::unwrap)
        .collect::<BTreeSet<_>>()
        .len()
}

#[tokio::test]
async fn sixty_four_commits_are_one_request_and_each_gets_its_own_answer() -> TestResult {
    let (_etcd, client) = etcd().await;
    txn! { for n in (0..64).step_by(2) { put "/k/{n}" = "old {n}" } }
        .commit(&client)
        .await?;
    let spy = Spy::on(client.clone());
    let store = Store::from_kv(spy.clone()).with_batching();
    let claim = |n: u32| txn! { if "/k/{n}" absent => put "/k/{n}" = "new {n}", revision; else => get "/k/{n}" as String };
    let answers = together(&store, (0..64).map(claim)).await;
    assert_eq!(spy.take().len(), 1);
    for (n, answer) in answers.into_iter().enumerate() {
        let stored = entry(&client, &format!("/k/{n}")).await.unwrap();
        let (expected, value) = if n % 2 == 0 {
            (Else(Some(stored.clone())), format!("old {n}"))
        } else {
            (Then(stored.mod_revision), format!("new {n}"))
        };
        assert_eq!((answer?, stored.value), (expected, value));
    }

    // More than one request holds, and one call alone.
    let answers = together(&store, (1000..1300).map(claim)).await;
    assert!(answers.iter().all(|answer| matches!(answer, Ok(Then(_)))));
    assert_eq!(spy.take().len(), 3);
    let _ = claim(7).commit(&store).await?;
    assert_eq!(spy.take(), [claim(7).into_request()?.0]);
    Ok(())
}

#[tokio::test]
async fn commits_that_touch_the_same_key_are_kept_apart() -> TestResult {
    let (_etcd, client) = etcd().await;
    let store = Store::new(client).with_batching();
    let claims = together(
        &store,
        (0..20).map(|n| txn! { if "/k" absent => put "/k" = n }),
    )
    .await;
    assert_eq!(
        claims
            .into_iter()
            .filter(|claim| matches!(claim, Ok(Then(()))))
            .count(),
        1
    );
    // In one request both would see the other's key absent.
    let skewed = together(
        &store,
        [("/a", "/b"), ("/b", "/a")]
            .map(|(ours, theirs)| txn! { if theirs absent => put ours = 1 }),
    )
    .await;
    assert_eq!(
        skewed
            .into_iter()
            .filter(|write| matches!(write, Ok(Then(()))))
            .count(),
        1
    );
    // A fence that they only read does not keep them apart.
    let fenced = together(
        &store,
        (0..20).map(|n| txn! { if "/k" exists => put "/f/{n}" = n, revision; else => revision }),
    )
    .await;
    assert_eq!(
        distinct(
            fenced
                .into_iter()
                .map(|write| Ok(write?.into_result().unwrap()))
                .collect()
        ),
        1
    );
    Ok(())
}

#[tokio::test]
async fn one_calls_fault_fails_no_neighbour() -> TestResult {
    let (_etcd, client) = etcd().await;
    let store = Store::new(client.clone()).with_batching();
    let faulty = [
        txn! { put "/a" = 1 lease 404 },
        txn! { put "/b" = 1 keep lease },
        txn! { put "/c" = vec![0_u8; 1_600_000] },
    ];
    let mut answers = together(
        &store,
        faulty
            .into_iter()
            .chain((0..5).map(|n| txn! { put "/ok/{n}" = n })),
    )
    .await
    .into_iter();
    for kind in [
        ErrorKind::LeaseNotFound,
        ErrorKind::KeyNotFound,
        ErrorKind::TooLarge,
    ] {
        assert_fails(answers.next().unwrap(), kind, Outcome::NotExecuted, "");
    }
    assert!(answers.all(|answer| answer.is_ok()));
    assert!(
        txn! { if prefix "/ok/" version == 1 => count prefix "/" }
            .commit(&client)
            .await?
            == Then(5)
    );
    Ok(())
}

#[tokio::test]
async fn no_permission_check_is_skipped() -> TestResult {
    let server = Server::with_flags(&[]).await;
    secure(server.client().await).await?;
    let store = Store::new(server.log_in("app").await).with_batching();
    let denied = [
        txn! { if "/app/x" absent => put "/other" = 1 },
        txn! { if "/app/x" absent => delete "/other" },
        txn! { if "/other" absent => put "/app/x" = 1 },
        txn! { if "/app/x" absent => put "/app/x" = 1; else => put "/other" = 1 },
    ];
    for (n, denied) in denied.into_iter().enumerate() {
        let allowed = txn! { if "/app/ok/{n}" absent => put "/app/ok/{n}" = 1 };
        let (denied, allowed) = tokio::join!(denied.commit(&store), allowed.commit(&store));
        assert_fails(denied, ErrorKind::Auth, Outcome::NotExecuted, "permission");
        assert_eq!(allowed?, Then(()));
    }
    let (read, write) = tokio::join!(
        txn! { put "/app/x" = 1, get "/other" }.commit(&store),
        txn! { put "/app/ok/4" = 1 }.commit(&store)
    );
    assert_fails(read, ErrorKind::Auth, Outcome::NotExecuted, "permission");
    assert_eq!(
        (write?, count(server.log_in("root").await, "/").await),
        ((), 5)
    );
    Ok(())
}

#[tokio::test]
async fn no_quota_check_is_skipped_and_deletes_still_go_through() -> TestResult {
    let server = Server::with_flags(&["--quota-backend-bytes=1000000"]).await;
    let client = server.client().await;
    txn! { put "/old/0" = 1, put "/old/1" = 1 }
        .commit(&client)
        .await?;
    assert_fails(
        txn! { put "/big" = vec![0_u8; 1_100_000] }
            .commit(&client)
            .await,
        ErrorKind::NoSpace,
        Outcome::Unknown,
        "",
    );
    let store = Store::new(client.clone()).with_batching();
    let calls = (0..2).flat_map(|n| [txn! { put "/new/{n}" = 1 }, txn! { delete "/old/{n}" }]);
    let kinds: Vec<_> = together(&store, calls)
        .await
        .into_iter()
        .map(|answer| answer.map_err(|error| error.kind()))
        .collect();
    assert_eq!(
        kinds,
        [
            Err(ErrorKind::NoSpace),
            Ok(()),
            Err(ErrorKind::NoSpace),
            Ok(())
        ]
    );
    assert_eq!(
        (count(&client, "/new/").await, count(&client, "/old/").await),
        (0, 0)
    );
    let (put, delete) = tokio::join!(
        store.update("/n", increment),
        store.try_update("/n", |_: Option<u32>| Ok::<_, Error>(None))
    );
    assert_eq!(
        (put.unwrap_err().kind(), delete?),
        (ErrorKind::NoSpace, None)
    );
    Ok(())
}

#[tokio::test]
async fn a_lost_reply_leaves_all_unknown_unless_exactly_once_settles_it() -> TestResult {
    let (_etcd, direct, proxy, store) = behind_a_proxy().await;
    let store = store.with_batching();
    proxy.inject(Fault::DropReply, "/lost/");
    for answer in together(&store, (0..8).map(|n| txn! { put "/lost/{n}" = n })).await {
        assert_fails(answer, ErrorKind::Unavailable, Outcome::Unknown, "");
    }

    let store = store.with_exactly_once("/once/");
    store
        .commit_once(txn! { put "/grants/the/lease" = 1 })
        .await?;
    proxy.inject(Fault::DropReply, "/settled/");
    let settled =
        join_all((0..8).map(|n| store.commit_once(txn! { put "/settled/{n}" = n, revision })))
            .await;
    assert_eq!((distinct(settled), proxy.disarm()), (1, 0));
    assert_eq!(
        txn! { if prefix "/settled/" version == 1 => count prefix "/settled/" }
            .commit(&direct)
            .await?,
        Then(8)
    );
    Ok(())
}

#[tokio::test]
async fn entries_of_a_line_and_commits_that_are_not_flat_keep_their_own_revision() -> TestResult {
    let (_etcd, client) = etcd().await;
    let store = Store::new(client.clone()).with_batching();
    let kinds: [fn(u32) -> Txn<Revision>; 3] = [
        |n| txn! { put "/{n}" = 1, delete prefix "/span/{n}/", revision },
        |n| txn! { put "/{n}" = 1, delete range "/span/{n}/a".."/span/{n}/b", revision },
        |n| txn! { put "/{n}" = 1, delete "/gone/{n}", revision },
    ];
    for (kind, revisions) in kinds.into_iter().zip([4, 4, 1]) {
        assert_eq!(
            distinct(together(&store, (0..4).map(kind)).await),
            revisions
        );
    }
    let nested = together(
        &store,
        (0..4).map(|n| txn! { put "/{n}" = 1, { if "/x" absent }, revision }),
    )
    .await;
    assert_eq!(
        distinct(nested.into_iter().map(|answer| Ok(answer?.1)).collect()),
        4
    );
    // Sent by hand, so that its witness is not what keeps it out of a batch.
    let past = (0..4).map(async |n| {
        let (mut request, _) = txn! { put "/{n}" = 1 }.into_request()?;
        request
            .success
            .extend(txn! { count "/x" at 1 }.into_request()?.0.success);
        Ok(store.execute(request).await?.header.revision.into())
    });
    assert_eq!(distinct(join_all(past).await), 4);

    let (session, queue) = (store.session(TTL).await?, store.queue::<u32>("/q"));
    // A waiter makes the store keep a copy of the line, so that later entries read nothing.
    let _holder = session.lock("/lock").await?;
    let mut first = Box::pin(session.lock("/lock"));
    assert!(support::waits(&mut first).await);
    let mut rest = Box::pin(join_all((0..4).map(|_| session.lock("/lock"))));
    support::eventually("all have joined", async || {
        support::waits(&mut rest).await && count(&client, "/lock/").await == 6
    })
    .await;
    join_all([1, 2, 3, 4].iter().map(|job| queue.push(job)))
        .await
        .into_iter()
        .try_for_each(|pushed| pushed)?;
    for (start, entries) in [("/lock/", 6), ("/q/", 4)] {
        let page = txn! { keys prefix start }.commit(&client).await?;
        assert_eq!(
            distinct(page.iter().map(|entry| Ok(entry.create_revision)).collect()),
            entries
        );
    }
    Ok(())
}

#[tokio::test]
async fn waiting_updates_are_applied_in_order_and_written_once() -> TestResult {
    let (_etcd, client) = etcd().await;
    let spy = Spy::on(client.clone());
    let store = Store::from_kv(spy.clone()).with_batching();
    let results = join_all((0..64).map(|_| store.update("/n", increment))).await;
    assert_eq!(
        results.into_iter().collect::<Result<Vec<_>, _>>()?,
        (1..=64).collect::<Vec<_>>()
    );
    assert_eq!(
        (
            spy.take().len(),
            entry(&client, "/n").await.unwrap().version.get()
        ),
        (2, 1)
    );
    assert!(is_idle(&store));
    Ok(())
}

#[tokio::test]
async fn a_delete_ends_a_run_and_drops_the_lease() -> TestResult {
    let (_etcd, client) = etcd().await;
    txn! { put "/n" = 10 lease lease(&client).await }
        .commit(&client)
        .await?;
    let store = Store::new(client.clone()).with_batching();
    store.update("/n", increment).await?;
    assert!(entry(&client, "/n").await.unwrap().lease.is_some());
    let steps = [true, false, true, true].map(|keeps| {
        store.try_update("/n", move |old| {
            Ok::<_, Error>(keeps.then(|| increment(old)))
        })
    });
    assert_eq!(
        join_all(steps)
            .await
            .into_iter()
            .collect::<Result<Vec<_>, _>>()?,
        [Some(12), None, Some(1), Some(2)]
    );
    let stored = entry(&client, "/n").await.unwrap();
    assert_eq!(
        (&stored.value[..], stored.lease, stored.version.get()),
        ("2", None, 1)
    );
    Ok(())
}

#[tokio::test]
async fn a_closures_error_waits_for_the_write_that_it_rests_on() -> TestResult {
    let (_etcd, direct, proxy, store) = behind_a_proxy().await;
    let store = store.with_batching();
    let sell = || {
        store.try_update("/stock", |old: Option<String>| match old {
            None => Ok(Some("the last one is sold".to_owned())),
            Some(_) => Err(Refusal::Ours("sold out")),
        })
    };
    proxy.inject(Fault::Hold, "the last one is sold");
    for answer in join_all([sell(), sell()]).await {
        assert!(
            matches!(&answer, Err(Refusal::Store(error)) if error.outcome() == Outcome::Unknown),
            "{answer:?}"
        );
    }
    assert_eq!(value(&direct, "/stock").await, None);
    assert!(matches!(
        join_all([sell(), sell()]).await[..],
        [Ok(Some(_)), Err(Refusal::Ours("sold out"))]
    ));

    // The store remembers the value, which is no ground for an error once another has changed it.
    txn! { delete "/stock" }.commit(&direct).await?;
    assert!(sell().await.is_ok());
    Ok(())
}

#[tokio::test]
async fn a_value_that_etcd_refuses_fails_only_its_own_update() -> TestResult {
    let (_etcd, client) = etcd().await;
    let store = Store::new(client).with_batching();
    let sizes = [1, 1_600_000, 2].map(|size| store.update("/k", move |_| vec![0_u8; size]));
    let kinds: Vec<_> = join_all(sizes)
        .await
        .into_iter()
        .map(|answer| {
            answer
                .map(|value| value.len())
                .map_err(|error| error.kind())
        })
        .collect();
    assert_eq!(kinds, [Ok(1), Err(ErrorKind::TooLarge), Ok(2)]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn an_update_that_nobody_polls_does_not_hold_up_the_others() -> TestResult {
    let store = Store::new(MemoryKv::new()).with_batching();
    let mut forgotten: Vec<_> = (0..100)
        .map(|_| Box::pin(store.update("/n", increment)))
        .collect();
    assert!(
        forgotten
            .iter_mut()
            .all(|update| futures_util::FutureExt::now_or_never(update).is_none())
    );
    let began = tokio::time::Instant::now();
    assert_eq!(store.update("/n", increment).await?, 1);
    assert!(began.elapsed().as_secs() < 3, "{:?}", began.elapsed());
    let mut late = within(join_all(forgotten))
        .await
        .into_iter()
        .collect::<Result<Vec<_>, _>>()?;
    late.sort_unstable();
    assert_eq!(late, (2..=101).collect::<Vec<_>>());
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_lone_call_waits_for_nobody() -> TestResult {
    let (store, began) = (
        Store::new(MemoryKv::new()).with_batching(),
        tokio::time::Instant::now(),
    );
    txn! { put "/k" = 1 }.commit(&store).await?;
    assert_eq!(
        (
            store.update("/k", increment).await?,
            began.elapsed().as_nanos()
        ),
        (2, 0)
    );
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn no_update_is_lost_among_batching_stores() {
    let (_etcd, client) = etcd().await;
    let stores: Vec<_> = crate::stores(&client, 4)
        .into_iter()
        .map(Store::with_batching)
        .collect();
    let tasks = race(64, |task| {
        let store = stores[task % 4].clone();
        async move {
            let mut results = Vec::new();
            for round in 0..8 {
                results.push(match round % 2 {
                    0 => store
                        .update("/n", |old: Option<i64>| old.unwrap_or(0) + 1)
                        .await
                        .unwrap(),
                    _ => store.counter("/n").add(1).await.unwrap(),
                });
            }
            assert!(results.is_sorted());
            results
        }
    });
    let mut results = tasks.await.concat();
    results.sort_unstable();
    assert_eq!(results, (1..=512).collect::<Vec<_>>());
}

#[tokio::test]
async fn commits_that_compare_a_span_are_kept_apart() -> TestResult {
    let (_etcd, client) = etcd().await;
    let store = Store::new(client).with_batching();
    let claim = |n| txn! { if prefix "/p/" absent => put "/p/{n}" = n };
    assert!(
        together(&store, (0..8).map(claim))
            .await
            .iter()
            .all(Result::is_ok)
    );
    assert_eq!(count(&store, "/p/").await, 1);
    Ok(())
}

#[tokio::test]
async fn replies_that_fit_a_kv_client_one_by_one_still_do() -> TestResult {
    let (_etcd, client) = etcd().await;
    txn! { put "/big" = vec![0_u8; 1 << 20] }
        .commit(&client)
        .await?;
    let store = Store::from_kv(client.kv_client()).with_batching();
    for answer in together(&store, (0..6).map(|n| txn! { put "/{n}" = n, get "/big" })).await {
        assert_eq!(answer?.unwrap().value.len(), 1 << 20);
    }
    Ok(())
}

#[tokio::test]
async fn a_single_attempt_is_not_spent_on_a_remembered_value() -> TestResult {
    let (_etcd, client) = etcd().await;
    let store = Store::new(client.clone())
        .with_batching()
        .with_deadline(std::time::Duration::ZERO);
    store.update("/n", increment).await?;
    txn! { put "/n" = 10 }.commit(&client).await?;
    assert_eq!(store.update("/n", increment).await?, 11);
    Ok(())
}

#[tokio::test]
async fn reads_of_single_keys_share_flat_requests() -> TestResult {
    let (_etcd, client) = etcd().await;
    txn! { for n in (0..200).step_by(2) { put "/t/{n}" = n } }
        .commit(&client)
        .await?;
    let spy = Spy::on(client);
    let store = Store::from_kv(spy.clone()).with_batching().namespace("/t/");
    let reads = (0..200).map(|n| txn! { get "{n}" as u32, count "0" }.commit(&store));
    for (n, read) in (0..).zip(join_all(reads).await) {
        let (entry, count) = read?;
        let expected = (n % 2 == 0).then(|| (n.to_string().into_bytes(), n));
        assert_eq!(
            (entry.map(|entry| (entry.key, entry.value)), count),
            (expected, 1)
        );
    }
    let sent = spy.take();
    let lengths: Vec<_> = sent.iter().map(|request| request.success.len()).collect();
    assert_eq!(lengths, [128, 128, 128, 16]);
    let mut ops = sent.iter().flat_map(|request| &request.success);
    assert!(ops.all(|op| matches!(op, txn_runtime::wire::RequestOp::Range(_))));
    Ok(())
}

#[tokio::test]
async fn a_read_that_is_refused_fails_no_other() -> TestResult {
    let server = Server::with_flags(&[]).await;
    secure(server.client().await).await?;
    let store = Store::new(server.log_in("app").await).with_batching();
    let (denied, future, allowed) = tokio::join!(
        txn! { count "/other" }.commit(&store),
        txn! { count "/app/k" at 1000 }.commit(&store),
        txn! { count "/app/k" }.commit(&store),
    );
    assert_fails(denied, ErrorKind::Auth, Outcome::NotExecuted, "permission");
    assert_fails(future, ErrorKind::FutureRevision, Outcome::NotExecuted, "");
    assert_eq!(allowed?, 0);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_read_does_not_join_one_that_is_under_way() -> TestResult {
    let kv = MemoryKv::new();
    let store = Store::new(support::network::slow(&kv, 20).0).with_batching();
    let read = || txn! { count "/k" }.commit(&store);
    let write_and_read = async {
        tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        txn! { put "/k" = 1 }.commit(&kv).await?;
        read().await
    };
    assert_eq!(tokio::try_join!(read(), write_and_read)?, (0, 1));
    Ok(())
}

#[tokio::test]
async fn stm_calls_on_different_keys_share_their_reads_and_their_commits() -> TestResult {
    let (_etcd, client) = etcd().await;
    let spy = Spy::on(client.clone());
    let store = Store::from_kv(spy.clone()).with_batching();
    let add = |n: u32| {
        store.stm(async move |tx| {
            let key = format!("/k/{n}");
            let old: u32 = tx.get(&key).await?.unwrap_or(0);
            tx.put(&key, old + 1);
            Ok::<_, Error>(())
        })
    };
    for round in ["1", "2"] {
        futures_util::future::try_join_all((0..64).map(add)).await?;
        assert_eq!(spy.take().len(), 2);
        assert_eq!(value(&client, "/k/63").await.unwrap(), round);
    }
    Ok(())
}
