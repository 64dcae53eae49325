//! `cache_all`.

use support::server::{Server, secure};
use support::{TestResult, assert_fails, assert_invalid, waits, within};
use txn_runtime::etcd_client::Permission;
use txn_runtime::testing::MemoryKv;
use txn_runtime::{ErrorKind, Outcome, Store, txn};

use crate::rig::{Rig, Scope, contents, despite_outages, put};

#[tokio::test]
async fn half_a_transaction_never_shows_through_compactions_and_breaks() -> TestResult {
    const LAST: u32 = 150;
    let rig = Rig::start(Scope::Namespace).await;
    let listings = txn! { get prefix "/a/" as u32, keys prefix "/c/", get "/e" as u32 };
    let mut caches = within(rig.store.cache_all(listings)).await?;
    let write = async {
        for n in 1..=LAST {
            let old = n - 1;
            let step = txn! {
                delete "/a/{old}", put "/a/{n}" = n, put "/b" = n, put "/c/{n}" = n, put "/e" = n, revision
            };
            let revision = step.commit(&rig.writer).await.unwrap();
            match n % 30 {
                5 | 20 | 25 => rig.compact(revision).await,
                10 => rig.proxy.cut(),
                15 => rig.disconnect().await,
                22 => rig.reconnect(),
                _ => {}
            }
        }
        rig.reconnect();
    };
    let read = async {
        for look in 0..10 * LAST {
            let (a, c, e) = match look % 3 {
                0 => despite_outages!(caches.sync()),
                _ => despite_outages!(caches.changed()),
            };
            assert_eq!([a.revision(), c.revision()], [e.revision(); 2]);
            let n = e.get("/e").unwrap().map_or(0, |entry| entry.value);
            assert_eq!((c.len(), a.len()), (n as usize, n.min(1) as usize));
            assert!(n == 0 || contents(&a) == format!("/a/{n}={n}"));
            if n == LAST {
                return;
            }
        }
        panic!("the last write never showed");
    };
    tokio::join!(write, read);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_key_between_the_listings_is_no_change() -> TestResult {
    let kv = MemoryKv::new();
    put(&kv, "/b", 1).await;
    let listings = txn! { get "/c" as u32, get "/a" as u32 };
    let mut caches = Store::new(kv.clone()).cache_all(listings).await?;
    let last = put(&kv, "/b", 2).await;
    assert!(waits(caches.changed()).await);
    let (c, a) = within(caches.sync()).await?;
    assert_eq!((c.len(), a.len(), a.revision()), (0, 0, last));

    put(&kv, "/c", 3).await;
    let (c, a) = within(caches.changed()).await?;
    assert_eq!((&*contents(&c), a.len()), ("/c=3", 0));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn listings_may_overlap_or_be_empty_or_open_ended() -> TestResult {
    let store = Store::new(MemoryKv::new());
    let mut rng = fastrand::Rng::with_seed(1);
    let mut key = || format!("/{}", rng.u8(..6));
    for n in 0..200 {
        let (a, b, c, d, e, f) = (key(), key(), key(), key(), key(), key());
        let listings = txn! {
            get range a.clone()..b.clone() as u32, get c as u32, keys range d.clone()..e.clone(),
            get range (f.clone()..) as u32
        };
        let caches = within(store.cache_all(listings.clone())).await?;
        put(&store, &key(), n).await;
        txn! { delete key() }.commit(&store).await?;
        let cached = within(caches.sync()).await?;
        let stored = listings.commit(&store).await?;
        assert!(cached.0.iter().map(Result::unwrap).eq(&stored.0.entries));
        assert!(cached.1.iter().map(Result::unwrap).eq(&stored.1));
        assert!(cached.2.iter().map(Result::unwrap).eq(&stored.2.entries));
        assert!(cached.3.iter().map(Result::unwrap).eq(&stored.3.entries));
    }
    Ok(())
}

#[tokio::test]
async fn only_a_get_downloads_values() -> TestResult {
    const LARGE: usize = 200_000;
    let rig = Rig::start(Scope::Namespace).await;
    let large = "x".repeat(LARGE);
    let fill = txn! { put "/a/1" = large, put "/a/2" = 2, put "/a/3" = large, put "/b/1" = large };
    fill.commit(&rig.writer).await?;
    let listings = txn! { keys prefix "/a/", get "/a/2" as u32, keys prefix "/b/" };
    let mut caches = within(rig.store.cache_all(listings)).await?;
    let (a, two, b) = caches.snapshot();
    assert_eq!((a.len(), &*contents(&two), b.len()), (3, "/a/2=2", 1));
    assert!(rig.proxy.reply_bytes() < LARGE as u64);

    // An event has the value that the next list lacks, and that is no change.
    rig.put("/a/4", 4).await;
    within(caches.changed()).await?;
    rig.proxy.cut();
    despite_outages!(caches.sync());
    assert!(waits(caches.changed()).await);
    Ok(())
}

#[tokio::test]
async fn what_is_not_only_listings_is_invalid() {
    let store = Store::new(MemoryKv::new());
    for listings in [
        txn! { get prefix "/a/" limit 5, get "/b" },
        txn! { get prefix "/a/", get "/b" at 1 },
        txn! { get prefix "/a/", get "/b", put "/c" = 1 },
        txn! { get prefix "/a/", put "/b" = 1 returning prev },
    ] {
        assert_invalid(
            store.cache_all(listings).await,
            "`cache_all` takes listings",
        );
    }
}

#[tokio::test]
async fn a_gap_that_may_not_be_read_is_named() -> TestResult {
    let server = Server::with_flags(&[]).await;
    secure(server.client().await).await?;
    let mut root = server.log_in("root").await;
    root.role_grant_permission("app", Permission::read("/far"))
        .await?;
    let store = Store::new(server.log_in("app").await);
    let denied = within(store.cache_all(txn! { get "/app/a", get "/far" })).await;
    let words = r#"watches range "/app/a"..="/far""#;
    assert_fails(denied, ErrorKind::Auth, Outcome::NotExecuted, words);
    within(store.cache_all(txn! { get "/app/a", get "/app/z" })).await?;
    Ok(())
}
