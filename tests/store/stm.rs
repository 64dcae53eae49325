//! `stm`.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use support::spy::Spy;
use support::{TestResult, assert_fails, entry, etcd, lease, race, value};
use txn_runtime::{Error, ErrorKind, Json, Key, Outcome, Store, Tx, Txn, cond, txn};

use crate::{Refusal, is_idle, stores};

async fn total(tx: &mut Tx) -> Result<i64, Error> {
    let mut total = 0;
    for account in 0..6 {
        total += tx
            .get::<i64>(format!("/bank/{account}"))
            .await?
            .unwrap_or(0);
    }
    Ok(total)
}

#[tokio::test(flavor = "multi_thread")]
async fn transfers_keep_the_total_on_one_store_or_four() -> TestResult {
    let (_etcd, client) = etcd().await;
    for stores in [stores(&client, 1), stores(&client, 4)] {
        txn! { for account in 0..6 { put "/bank/{account}" = 100 } }
            .commit(&client)
            .await?;
        let transfers = race(support::load(64), |task| {
            let store = stores[task % stores.len()].clone();
            async move {
                let mut rng = fastrand::Rng::with_seed(task as u64);
                let transfers = [(); 4].map(|()| (rng.usize(..6), rng.usize(..6)));
                for (from, to) in transfers {
                    let (from, to) = (format!("/bank/{from}"), format!("/bank/{to}"));
                    let transfer = store.stm(async |tx| {
                        tx.put(&from, tx.get::<i64>(&from).await?.unwrap() - 7);
                        tx.put(&to, tx.get::<i64>(&to).await?.unwrap() + 7);
                        Ok::<_, Error>(())
                    });
                    transfer.await.unwrap();
                    assert_eq!(store.stm(total).await.unwrap(), 600);
                }
                transfers
            }
        })
        .await;
        let mut expected = [100; 6];
        for (from, to) in transfers.concat() {
            expected[from] -= 7;
            expected[to] += 7;
        }
        let balances = txn! { get prefix "/bank/" as i64 }.commit(&client).await?;
        assert_eq!(
            balances.iter().map(|entry| entry.value).collect::<Vec<_>>(),
            expected
        );
        assert_ne!(expected, [100; 6]);
        assert!(stores.iter().all(is_idle));
    }
    Ok(())
}

/// How many attempts an `stm` takes if `rival` commits in the middle of its first.
async fn attempts(read: impl AsyncFn(&mut Tx) -> Result<(), Error>, rival: Txn<()>) -> usize {
    let (_etcd, client) = etcd().await;
    txn! { put "/p/a" = 1, put "/p/b" = 1 }
        .commit(&client)
        .await
        .unwrap();
    let made = AtomicUsize::new(0);
    let body = async |tx: &mut Tx| {
        read(tx).await?;
        if made.fetch_add(1, Relaxed) == 0 {
            rival.clone().commit(&client).await?;
        }
        tx.put("/out", 1);
        Ok::<_, Error>(())
    };
    Store::new(client.clone()).stm(body).await.unwrap();
    assert_eq!(entry(&client, "/out").await.unwrap().version.get(), 1);
    made.into_inner()
}

#[tokio::test]
async fn a_change_to_what_was_only_read_restarts_the_attempt() {
    let key = |key: &'static str| async move |tx: &mut Tx| tx.get::<u8>(key).await.map(drop);
    assert_eq!(attempts(key("/p/a"), txn! { put "/p/a" = 1 }).await, 2);
    assert_eq!(
        attempts(key("/missing"), txn! { put "/missing" = 1 }).await,
        2
    );
    assert_eq!(attempts(key("/p/a"), txn! { put "/p/b" = 2 }).await, 1);
}

#[tokio::test]
async fn any_change_under_a_read_prefix_restarts_the_attempt() {
    let prefix =
        |prefix: &'static str| async move |tx: &mut Tx| tx.get_prefix::<u8>(prefix).await.map(drop);
    assert_eq!(attempts(prefix("/p/"), txn! { put "/p/new" = 1 }).await, 2);
    assert_eq!(attempts(prefix("/p/"), txn! { put "/p/a" = 2 }).await, 2);
    assert_eq!(attempts(prefix("/p/"), txn! { delete "/p/a" }).await, 2);
    assert_eq!(
        attempts(prefix("/p/"), txn! { delete prefix "/p/" }).await,
        2
    );
    assert_eq!(
        attempts(prefix("/empty/"), txn! { put "/empty/new" = 1 }).await,
        2
    );
    assert_eq!(attempts(prefix("/p/"), txn! { put "/p0" = 1 }).await, 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn write_skew_cannot_send_everyone_off_call() -> TestResult {
    let (_etcd, client) = etcd().await;
    let stores = stores(&client, 4);
    txn! { for doctor in 0..64 { put "/on-call/{doctor}" = true } }
        .commit(&client)
        .await?;
    let left = race(64, |doctor| {
        let store = stores[doctor % 4].clone();
        async move {
            let leave = store.stm(async |tx| {
                let may = tx.get_prefix::<bool>("/on-call/").await?.len() > 1;
                if may {
                    tx.delete(format!("/on-call/{doctor}"));
                }
                Ok::<_, Error>(may)
            });
            leave.await.unwrap()
        }
    });
    assert_eq!(left.await.into_iter().filter(|left| *left).count(), 63);
    Ok(())
}

#[tokio::test]
async fn reads_see_one_snapshot_and_the_attempts_own_writes() -> TestResult {
    let (_etcd, client) = etcd().await;
    txn! { put "/p/a" = 1, put "/p/b" = 1, put "/p/c" = "not a number" }
        .commit(&client)
        .await?;
    let store = Store::new(client.clone());
    let looked = store.stm(async |tx| {
        assert_eq!(
            tokio::try_join!(tx.get::<u8>("/p/a"), tx.get::<u8>("/p/none"))?,
            (Some(1), None)
        );
        txn! { put "/p/b" = 9, put "/p/z" = 9 }
            .commit(&client)
            .await?;
        assert_eq!(tx.get("/p/b").await?, Some(1));
        tx.delete("/p/a");
        tx.put("/p/c", 3);
        tx.put("/q", 4);
        assert_eq!(
            (tx.get::<u8>("/p/a").await?, tx.get("/p/c").await?),
            (None, Some(3))
        );
        assert_eq!(
            tx.get_prefix("/p/").await?,
            [(b"/p/b".to_vec(), 1), (b"/p/c".to_vec(), 3)]
        );
        Err::<(), _>(Refusal::Ours("changed my mind"))
    });
    assert!(matches!(looked.await, Err(Refusal::Ours(_))));
    assert_eq!(value(&client, "/q").await, None);
    Ok(())
}

#[tokio::test]
async fn a_compacted_snapshot_restarts_even_if_the_closure_ignores_the_error() -> TestResult {
    let (_etcd, client) = etcd().await;
    txn! { put "/b" = 5 }.commit(&client).await?;
    let made = AtomicUsize::new(0);
    let store = Store::new(client.clone());
    let read = store.stm(async |tx| {
        tx.get::<u8>("/a").await?;
        if made.fetch_add(1, Relaxed) == 0 {
            let now = txn! { put "/other" = 1, revision }.commit(&client).await?;
            client.clone().compact(now.get(), None).await.unwrap();
        }
        Ok::<_, Error>(tx.get::<u8>("/b").await.unwrap_or(None))
    });
    assert_eq!((read.await?, made.into_inner()), (Some(5), 2));
    Ok(())
}

#[tokio::test]
async fn puts_keep_leases_whether_or_not_the_key_was_read() -> TestResult {
    let (_etcd, client) = etcd().await;
    let id = lease(&client).await;
    txn! { for key in ["/read", "/blind", "/reborn"] { put key = 0 lease id } }
        .commit(&client)
        .await?;
    let store = Store::new(client);
    let write = store.stm(async |tx| {
        tx.get::<u8>("/read").await?;
        tx.delete("/reborn");
        ["/read", "/blind", "/reborn", "/new"]
            .into_iter()
            .for_each(|key| tx.put(key, 1));
        Ok::<_, Error>(())
    });
    write.await?;
    for (key, keeps) in [
        ("/read", true),
        ("/blind", true),
        ("/reborn", false),
        ("/new", false),
    ] {
        let entry = entry(&store, key).await.unwrap();
        assert_eq!(
            (entry.value.as_str(), entry.lease.is_some()),
            ("1", keeps),
            "{key}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_required_condition_fences_writes_and_reads() -> TestResult {
    let (_etcd, client) = etcd().await;
    let store = Store::new(client);
    let fenced = async |writes: bool| {
        let body = async |tx: &mut Tx| {
            tx.require(cond! { "/leader" value == "me" || "/open" exists });
            if writes {
                tx.put("/k", 1);
            }
            Ok(())
        };
        store.stm(body).await
    };
    assert_fails(
        fenced(true).await,
        ErrorKind::Fenced,
        Outcome::NotExecuted,
        "\"/leader\" value == <2 bytes>",
    );
    assert_fails(
        fenced(false).await,
        ErrorKind::Fenced,
        Outcome::NotExecuted,
        "does not hold",
    );
    assert_eq!(value(&store, "/k").await, None);
    txn! { put "/leader" = "me" }.commit(&store).await?;
    fenced(false).await.and(fenced(true).await)?;
    assert_eq!(value(&store, "/k").await.as_deref(), Some("1"));
    Ok(())
}

#[tokio::test]
async fn a_failed_encoding_or_read_fails_the_call_even_if_ignored() {
    let (_etcd, client) = etcd().await;
    let store = Store::new(client);
    let unencodable = store.stm(async |tx| {
        tx.put("/k", 1);
        tx.put(
            "/map",
            Json(std::collections::BTreeMap::from([((1, 2), 3)])),
        );
        Ok(())
    });
    assert_fails(
        unencodable.await,
        ErrorKind::Encode,
        Outcome::NotExecuted,
        "\"/map\"",
    );
    let unreadable = store.stm(async |tx| {
        tx.put("/k", tx.get::<u8>("").await.unwrap_or(None).unwrap_or(1));
        Ok(())
    });
    support::assert_invalid(unreadable.await, "a key is empty");
    assert_eq!(value(&store, "/k").await, None);
}

#[tokio::test]
async fn an_attempt_takes_128_keys_and_a_read_needs_no_commit() -> TestResult {
    let (_etcd, client) = etcd().await;
    let spy = Spy::on(client);
    let store = Store::from_kv(spy.clone());
    let touch = async |keys: u32| {
        let body = async |tx: &mut Tx| {
            for key in (0..keys).map(|n| Key::<u32>::from(format!("/k/{n}"))) {
                tx.put(&key, crate::increment(tx.get(&key).await?));
            }
            Ok(())
        };
        store.stm(body).await
    };
    touch(128).await?;
    assert_fails(
        touch(129).await,
        ErrorKind::TooManyOps,
        Outcome::NotExecuted,
        "--max-txn-ops",
    );
    spy.take();
    assert_eq!(
        store
            .stm(async |tx| tx.get_prefix::<u32>("/k/").await)
            .await?
            .len(),
        128
    );
    assert_eq!(spy.take().len(), 1);
    Ok(())
}

#[tokio::test]
async fn put_leased_sets_the_lease_and_a_later_put_keeps_it() -> TestResult {
    let (_etcd, client) = etcd().await;
    let (old, new, store) = (
        lease(&client).await,
        lease(&client).await,
        Store::new(client.clone()),
    );
    let session = store.session(crate::TTL).await?;
    txn! { put "/moved" = 0 lease old, put "/freed" = 0 lease old }
        .commit(&client)
        .await?;
    let body = async |tx: &mut Tx| {
        tx.put_leased("/moved", tx.get::<u32>("/moved").await?.unwrap() + 1, new);
        tx.put("/moved", tx.get::<u32>("/moved").await?.unwrap() + 1);
        tx.put_leased("/mine", 1, &session);
        tx.put_leased("/freed", 1, new);
        tx.delete("/freed");
        tx.put("/freed", 2);
        Ok::<_, Error>(())
    };
    store.stm(body).await?;
    for (key, value, lease) in [
        ("/moved", "2", Some(new.into())),
        ("/mine", "1", Some(session.id())),
        ("/freed", "2", None),
    ] {
        let entry = entry(&client, key).await.unwrap();
        assert_eq!((&entry.value[..], entry.lease), (value, lease), "{key}");
    }
    for store in [store.clone(), store.with_exactly_once("/once/")] {
        let missing = store
            .stm(async |tx| Ok::<_, Error>(()).map(|()| tx.put_leased("/k", 1, 404)))
            .await;
        assert_fails(missing, ErrorKind::LeaseNotFound, Outcome::NotExecuted, "");
    }
    Ok(())
}

#[tokio::test]
async fn delete_prefix_removes_all_but_what_is_put_after_it() -> TestResult {
    let (_etcd, client) = etcd().await;
    let store = Store::new(client.clone());
    for store in [
        store.clone(),
        store.namespace(b"\xff"),
        store.namespace("/tenant"),
    ] {
        let old = lease(&client).await;
        txn! { for key in ["/p", "/p/", "/p/a", "/p/b", "/p/b\0", "/p/c", "/p0"] { put key = 0 lease old } }.commit(&store).await?;
        let body = async |tx: &mut Tx| {
            tx.put("/p/before", 1);
            tx.delete_prefix("/p/");
            tx.put("/p/", 2);
            tx.put("/p/b", 3);
            assert_eq!(tx.get::<u32>("/p/a").await?, None);
            tx.get_prefix::<u32>(b"/p").await
        };
        let expected = [("/p", 0), ("/p/", 2), ("/p/b", 3), ("/p0", 0)]
            .map(|(key, value)| (key.as_bytes().to_vec(), value));
        assert_eq!(store.stm(body).await?, expected);
        let stored = txn! { get prefix b"/p" as u32 }.commit(&store).await?;
        assert!(
            stored
                .iter()
                .all(|entry| entry.lease.is_some() == (entry.value == 0))
        );
        assert_eq!(
            stored
                .into_iter()
                .map(|entry| (entry.key, entry.value))
                .collect::<Vec<_>>(),
            expected
        );

        let empty = store
            .stm(async |tx| Ok::<_, Error>(()).map(|()| tx.delete_prefix("")))
            .await;
        assert_fails(empty, ErrorKind::Invalid, Outcome::NotExecuted, "empty");
    }
    Ok(())
}
