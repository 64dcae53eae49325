//! Namespaces: what they keep apart, and what reaches across them.

use std::time::Duration;

use support::server::{Server, secure};
use support::spy::Spy;
use support::{TestResult, assert_invalid, count, etcd, race, value, waits, within};
use txn_runtime::testing::MemoryKv;
use txn_runtime::wire::Request;
use txn_runtime::{Cond, Error, ErrorKind, Kv, Store, txn};

use crate::rig::{TTL, contents, next, put};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn two_tenants_of_one_store_never_see_each_others_values() -> TestResult {
    let (_etcd, client) = etcd().await;
    for (root, store) in [
        ("/plain", Store::new(client.clone())),
        ("/batched", Store::new(client.clone()).with_batching()),
    ] {
        race(16, |task| {
            let name = ["a", "b"][task % 2];
            let tenant = store.namespace(root).namespace(format!("/{name}"));
            let append = move |old: Option<String>| old.unwrap_or_default() + name;
            async move {
                for _ in 0..3 {
                    tenant.update("/updated", append).await.unwrap();
                    tenant.counter("/counted").add(1).await.unwrap();
                    let stm = tenant.stm(async |tx| {
                        tx.get("/stm").await.map(|old| tx.put("/stm", append(old)))
                    });
                    stm.await.unwrap();
                }
            }
        })
        .await;
        for name in ["a", "b"] {
            let stored = async |key| {
                value(&client, &format!("{root}/{name}/{key}"))
                    .await
                    .unwrap()
            };
            assert_eq!(stored("updated").await, name.repeat(24));
            assert_eq!(stored("stm").await, name.repeat(24));
            assert_eq!(stored("counted").await, "24");
        }
    }
    Ok(())
}

#[tokio::test]
async fn two_tenants_have_locks_and_waits_of_their_own() -> TestResult {
    let (_etcd, client) = etcd().await;
    let store = Store::new(client);
    let [a, b] = ["/a", "/b"].map(|name| store.namespace(name));
    let _held = a.session(TTL).await?.lock("/lock").await?;
    let guard = within(b.session(TTL).await?.lock("/lock")).await?;
    assert!(guard.key().starts_with(b"/lock/"));

    let [mut for_a, mut for_b] =
        [&a, &b].map(|tenant| Box::pin(tenant.wait(txn! { if "/k" exists })));
    assert!(waits(&mut for_a).await && waits(&mut for_b).await);
    put(&b, "/k", 1).await;
    within(for_b).await?;
    assert!(waits(for_a).await);
    Ok(())
}

#[tokio::test]
async fn no_reader_reaches_past_a_prefix_that_ends_in_0xff() -> TestResult {
    let (_etcd, client) = etcd().await;
    let tenant = Store::new(client.clone()).namespace(b"t\xff");
    let foreign: [&[u8]; 5] = [b"t", b"t\xfe\xff", b"t\xff", b"u", b"u\0"];
    let put_foreign = txn! { for key in foreign { put key = 404 } };
    put_foreign.clone().commit(&client).await?;
    put(&tenant, "k", 1).await;

    let all = txn! { get range (..) as u32 };
    let (mut watch, mut scan) = (tenant.watch(all.clone()), tenant.scan(all.clone()));
    let cache = within(tenant.cache(all)).await?;
    assert_eq!(next(&mut watch).await, "reset k=1");
    assert_eq!(scan.recv().await?.unwrap().key, b"k");
    assert_eq!(scan.recv().await?, None);

    put_foreign.commit(&client).await?;
    txn! { delete range (..) }.commit(&tenant).await?;
    assert_eq!(next(&mut watch).await, "-k");
    assert_eq!(contents(&within(cache.sync()).await?), "");
    assert_eq!(txn! { count range (..) }.commit(&client).await?, 5);
    Ok(())
}

#[tokio::test]
async fn a_role_that_is_limited_to_the_prefix_is_enough_for_everything() -> TestResult {
    let server = Server::with_flags(&[]).await;
    secure(server.client().await).await?;
    let store = Store::new(server.log_in("app").await).namespace("/app/");
    for store in [
        store.clone(),
        store.with_exactly_once("once/").with_batching(),
    ] {
        within(use_the_loops_and_readers(&store)).await?;
        within(use_the_recipes(&store)).await?;
        txn! { delete range (..) }.commit(&store).await?;
    }
    Ok(())
}

async fn use_the_loops_and_readers(store: &Store) -> TestResult {
    let all = txn! { keys range (..) };
    let (mut watch, mut follow) = (store.watch(all.clone()), store.follow(all.clone()));
    assert!(watch.recv().await?.reset && follow.recv().await?.entries.is_empty());
    let cache = store.cache(all.clone()).await?;
    let counter = store.counter("count");
    tokio::try_join!(
        store.wait(txn! { if "go" exists => put "waited" = 1 }),
        store.stm_until(async |tx| Ok(tx.get::<u32>("waited").await?.map(|n| tx.put("stm", n)))),
        store.update("go", |_: Option<u32>| 1),
        counter.add(1),
    )?;
    txn! { put "brief" = 1 ttl TTL }.commit(store).await?;
    assert!(!watch.recv().await?.reset && !follow.recv().await?.entries.is_empty());
    assert!(cache.sync().await?.contains("stm"));
    assert_eq!(store.scan(all).recv().await?.unwrap().key, b"brief");
    Ok(())
}

async fn use_the_recipes(store: &Store) -> TestResult {
    let session = store.session(TTL).await?;
    let writer = session.lock("lock").await?;
    let mut reader = Box::pin(session.lock_shared("lock"));
    assert!(waits(&mut reader).await && waits(writer.lost()).await);
    writer.unlock().await?;
    reader.await?.unlock().await?;
    let _permit = session.permit("permits", 1).await?;
    assert!(session.try_permit("permits", 1).await?.is_none());

    let mut leaders = store.observe("election");
    assert_eq!(leaders.recv().await?, None);
    session
        .campaign("election", "me")
        .await?
        .scope(async |leader| {
            assert_eq!(leaders.recv().await?.unwrap().value, b"me");
            leader.proclaim("still me").await?;
            assert_eq!(store.leader("election").await?.unwrap().value, b"still me");
            Ok::<_, Error>(())
        })
        .await?;

    let registration = store.register("node", "up", TTL).await?;
    txn! { delete "node" }.commit(store).await?;
    store.wait(txn! { if "node" exists }).await?;
    registration.close().await?;

    let queue = store.queue::<u32>("jobs");
    let (job, ()) = tokio::try_join!(queue.claim(&session), queue.push(&7))?;
    job.ack_with(txn! { put "done" = job.value()? }).await?;
    assert!(queue.try_claim(&session).await?.is_none());
    Ok(session.close().await?)
}

async fn passes(fence: &Cond, kv: impl Kv) -> bool {
    let write = txn! { if fence => put "/fenced" = 1 };
    write.commit(kv).await.unwrap().succeeded()
}

#[tokio::test]
async fn a_guard_fences_writes_through_every_store_and_client() -> TestResult {
    let (_etcd, client) = etcd().await;
    let root = Store::new(client.clone());
    let (tenant, other) = (
        root.namespace("/a"),
        Store::new(client.clone()).namespace("/b"),
    );
    let stores = [
        root.clone(),
        tenant.namespace("/nested"),
        tenant.clone(),
        other,
    ];
    for holder in [root, tenant] {
        let guard = holder.session(TTL).await?.lock("/lock").await?;
        let held = guard.held();
        let assert_fence = async |holds: bool| {
            assert_eq!(passes(&held, &client).await, holds);
            for store in &stores {
                assert_eq!(passes(&held, store).await, holds, "{store:?}");
                let stm = store.stm(async |tx| {
                    tx.require(&held);
                    tx.put("/fenced", 2);
                    Ok::<_, Error>(())
                });
                let failure = stm.await.err().map(|error| error.kind());
                assert_eq!(failure, (!holds).then_some(ErrorKind::Fenced), "{store:?}");
            }
        };
        assert_fence(true).await;
        let mut released = Box::pin(stores[3].wait(txn! { if !(&held) }));
        assert!(waits(&mut released).await);
        guard.unlock().await?;
        within(released).await?;
        assert_fence(false).await;
    }
    assert_eq!(count(&client, "/a/nested/fenced").await, 1);
    Ok(())
}

#[tokio::test]
async fn a_users_own_kv_around_a_namespace_is_invalid() -> TestResult {
    let root = Store::new(MemoryKv::new());
    let tenant = root.namespace("/a");
    for holder in [&root, &tenant] {
        let guard = holder.session(TTL).await?.lock("/lock").await?;
        assert!(passes(&guard.held(), Spy::on(root.clone())).await);
        let usurp = txn! { if !(guard.held()) => put "/fenced" = 2 };
        let wrapper = Spy::on(tenant.clone());
        assert_invalid(
            usurp.clone().commit(&wrapper).await,
            "put the namespace outside",
        );
        assert_invalid(
            usurp.clone().commit(Store::from_kv(wrapper)).await,
            "put the namespace outside",
        );
        let outside = Store::from_kv(Spy::on(root.clone())).namespace("/a");
        assert!(!usurp.commit(outside).await?.succeeded());
    }
    Ok(())
}

#[tokio::test]
async fn an_empty_prefix_is_invalid_in_every_use() -> TestResult {
    let kv = MemoryKv::new();
    let root = Store::new(kv.clone());
    let session = root.session(TTL).await?;
    for store in [
        root.namespace(""),
        root.namespace("/a").namespace(""),
        root.namespace("").namespace("/a"),
    ] {
        let (read, second) = (txn! { get "/k" as u32 }, Duration::from_secs(1));
        let queue = store.queue::<u32>("/jobs");
        let results = [
            txn! { put "/k" = 1 }.commit(&store).await,
            store.execute(Request::default()).await.map(drop),
            store.update("/k", |_: Option<u32>| 1).await.map(drop),
            store.counter("/k").add(1).await.map(drop),
            store.counter("/k").get().await.map(drop),
            store
                .stm(async |tx| tx.get::<u32>("/k").await)
                .await
                .map(drop),
            within(store.stm_until(async |tx| tx.get::<u32>("/k").await))
                .await
                .map(drop),
            store.wait(txn! { if "/k" absent }).await,
            store.follow(read.clone()).recv().await.map(drop),
            store.watch(read.clone()).recv().await.map(drop),
            store.cache(read.clone()).await.map(drop),
            store.scan(read).recv().await.map(drop),
            store.session(second).await.map(drop),
            store.leader("/election").await.map(drop),
            store.observe("/election").recv().await.map(drop),
            store.register("/k", 1, second).await.map(drop),
            queue.push(&1).await,
            queue.enqueue(&1).commit(&root).await,
            queue.len().await.map(drop),
            queue.try_claim(&session).await.map(drop),
        ];
        for result in results {
            assert_invalid(result, "`namespace` is empty");
        }
    }
    assert_eq!(txn! { count range (..) }.commit(&kv).await?, 0);
    Ok(())
}
