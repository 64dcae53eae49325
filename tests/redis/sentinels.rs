//! A store under real sentinels.

use std::time::Duration;

use support::redis_sentinel::{NAME, RedisSentinels, WithTls};
use support::{TestResult, assert_fails, assert_invalid, eventually, waits, within};
use txn_redis::ErrorKind::{Auth, Timeout, Unavailable};
use txn_redis::Outcome::{NotExecuted, Unknown};
use txn_redis::{Options, Store, txn};

use crate::load::{Load, while_behind};
use crate::{add_by_stm, increment};

const SECOND: Duration = Duration::from_secs(1);
const HOUR: Duration = Duration::from_secs(3600);

async fn under_load(replicas: usize) -> (RedisSentinels, Load) {
    let servers = RedisSentinels::start(replicas).await;
    let load = Load::start(async || Store::sentinel(servers.urls(), NAME).await).await;
    (servers, load)
}

#[tokio::test]
async fn a_planned_failover_loses_nothing_that_was_confirmed() {
    let (servers, load) = under_load(2).await;
    servers.fail_over().await;
    servers.successor().await;
    load.check().await;
}

#[tokio::test]
async fn a_killed_primary_loses_nothing_that_was_confirmed() {
    let (mut servers, load) = under_load(1).await;
    while_behind(&servers.replicas, || servers.primary.stop()).await;
    servers.successor().await;
    load.check().await;
}

#[tokio::test]
async fn a_frozen_primary_loses_nothing_that_was_confirmed() {
    let (servers, mut load) = under_load(2).await;
    while_behind(&servers.replicas, || servers.primary.freeze()).await;
    servers.successor().await;
    load.goes_on().await;
    servers.primary.thaw();
    load.check().await;
}

#[tokio::test]
async fn a_superseded_primary_confirms_nothing_though_no_sentinel_says_so() -> TestResult {
    let servers = RedisSentinels::start(2).await;
    let store = Store::sentinel(servers.urls(), NAME).await?;
    servers
        .sentinels
        .iter()
        .for_each(|sentinel| sentinel.freeze());
    store.update("n", increment).await?;

    servers.replicas[0].run::<()>("REPLICAOF NO ONE").await;
    // A replica that is healthy is not left out after a timeout.
    let store = store.with_timeout(2 * SECOND).with_deadline(4 * SECOND);
    let (update, stm, lock) = tokio::join!(
        store.update("n", increment),
        add_by_stm(&store, "m"),
        store.try_lock("lock", HOUR)
    );
    assert_fails(update, Timeout, Unknown, "of 2 replicas");
    assert_fails(stm, Timeout, Unknown, "of 2 replicas");
    assert_fails(lock, Timeout, Unknown, "of 2 replicas");
    Ok(())
}

#[tokio::test]
async fn a_dead_replica_delays_writes_only_until_the_sentinels_say_so() -> TestResult {
    let mut servers = RedisSentinels::start(2).await;
    let store = Store::sentinel(servers.urls(), NAME).await?;
    let store = store.with_timeout(HOUR).with_deadline(HOUR);
    store.update("n", increment).await?;
    servers.replicas[0].stop();
    servers.replicas[1].freeze();
    let mut update = std::pin::pin!(store.update("n", increment));
    assert!(waits(&mut update).await);
    assert_eq!(within(update).await?, 2);
    assert!(
        servers
            .primary
            .says("INFO replication", "state=online")
            .await
    );
    Ok(())
}

#[tokio::test]
async fn a_store_that_only_reads_follows_a_failover_with_one_sentinel_frozen() -> TestResult {
    let servers = RedisSentinels::start(1).await;
    servers.sentinels[2].freeze();
    let store = Store::sentinel(servers.urls().into_iter().rev(), NAME).await?;
    servers.fail_over().await;
    let successor = &servers.replicas[0];
    eventually("it is promoted", async || {
        successor.says("INFO replication", "role:master").await
    })
    .await;
    successor.run::<()>("SET k new").await;
    let read = async || txn! { get "k" }.commit(&store).await.unwrap().is_some();
    eventually("the store reads the new primary", read).await;
    assert!(!servers.primary.run::<bool>("EXISTS k").await);
    Ok(())
}

#[tokio::test]
async fn connecting_takes_options_and_names_each_mistake() -> TestResult {
    let mut servers = RedisSentinels::start(0).await;
    let (urls, primary) = (servers.urls(), &servers.primary);
    assert_invalid(Store::connect(&*urls[0]).await, "`Store::sentinel");
    assert_invalid(
        Store::sentinel(&urls, "mian").await,
        "no primary named \"mian\"",
    );
    assert_invalid(
        Store::sentinel([primary.url()], NAME).await,
        "not a sentinel",
    );
    assert_invalid(
        Store::cluster([primary.url()]).await,
        "not a node of a cluster",
    );
    assert_invalid(Store::cluster(&urls).await, "`Store::sentinel`");
    assert_invalid(Store::sentinel([""; 0], NAME).await, "empty");
    let with_database = [format!("{}/2", urls[0])];
    assert_invalid(Store::sentinel(with_database, NAME).await, "with_database");

    let mut admin = primary.conn().await;
    primary
        .run::<()>("ACL SETUSER shop on >s3cret ~* +@all")
        .await;
    primary.run::<()>("CONFIG SET requirepass other").await;
    let refused = Store::sentinel(&urls, NAME).await;
    assert_fails(refused, Auth, NotExecuted, "`Store::sentinel_with`");
    Store::sentinel_with(&urls, NAME, Options::new().with_password("other")).await?;

    let rights =
        "+sentinel|master +sentinel|get-master-addr-by-name +sentinel|replicas +sentinel|sentinels";
    servers.sentinels[1]
        .run::<()>(&format!("ACL SETUSER least on >password {rights}"))
        .await;
    let least = urls[1].replace("//", "//least:password@");
    servers.sentinels[0].stop();
    let options = Options::new().with_user("shop", "s3cret").with_database(2);
    assert!(!format!("{options:?}").contains("s3cret"));
    let store = Store::sentinel_with([&urls[0], &least], NAME, options).await?;
    store.update("n", increment).await?;
    txn_redis::redis::cmd("SELECT")
        .arg(2)
        .exec_async(&mut admin)
        .await?;
    assert_eq!(txn! { get "n" as u8 }.commit(&admin).await?, Some(1));

    servers.sentinels.clear();
    assert_fails(
        Store::sentinel(urls, NAME).await,
        Unavailable,
        NotExecuted,
        "listening",
    );
    Ok(())
}

#[tokio::test]
async fn the_primary_is_reached_with_the_certificates_of_the_options() -> TestResult {
    let dir = tempfile::tempdir()?;
    let servers = WithTls::start(dir.path()).await;
    let certificates = redis::TlsCertificates {
        client_tls: None,
        root_cert: Some(servers.certificate.clone().into_bytes()),
    };
    let client = redis::Client::build_with_tls(&*servers.secure_url, certificates)?;
    let options = Options::new().with_tls_of(&client);
    for url in [&servers.sentinel.url(), &servers.secure_url] {
        let store = Store::sentinel_with([url], NAME, options.clone()).await?;
        store.update("n", increment).await?;
    }
    assert_eq!(servers.primary.run::<u8>("GET n").await, 2);

    let trusting_the_system = Options::new().with_tls();
    let store = Store::sentinel_with([servers.sentinel.url()], NAME, trusting_the_system).await?;
    let refused = store
        .with_deadline(SECOND)
        .update("n", increment)
        .await
        .unwrap_err();
    assert_eq!(refused.outcome(), NotExecuted);
    assert!(
        format!("{refused:?}").contains("certificate"),
        "{refused:?}"
    );
    Ok(())
}
