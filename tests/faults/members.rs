//! `Store::connect`, while one member of three is dead, frozen or cut off.

use std::time::Duration;

use support::cluster::Cluster;
use support::proxy::Proxy;
use support::server::{Server, secure};
use support::{TestResult, assert_fails, assert_invalid, eventually, race, within};
use txn_runtime::etcd_client::{Client, TlsOptions};
use txn_runtime::{ErrorKind, Outcome, Store, txn};

#[derive(Clone, Copy, Debug)]
enum Fault {
    Killed,
    Frozen,
    CutOff,
}

impl Fault {
    fn begin(self, cluster: &mut Cluster, victim: usize) {
        match self {
            Fault::Killed => cluster.members[victim].kill(),
            Fault::Frozen => cluster.members[victim].pause(),
            Fault::CutOff => cluster.isolate(victim),
        }
    }

    async fn end(self, cluster: &mut Cluster, victim: usize) {
        match self {
            Fault::Killed => cluster.members[victim].restart().await,
            Fault::Frozen => cluster.members[victim].resume(),
            Fault::CutOff => cluster.heal(),
        }
    }
}

fn endpoints(cluster: &Cluster) -> String {
    let all: Vec<String> = cluster.fronts().map(Proxy::endpoint).collect();
    all.join(",")
}

/// Makes 30 writes, and says whether all went through. Each has one attempt.
async fn writes_go_through(store: &Store) -> bool {
    let ends = race(10, |task| {
        let store = store.clone().with_deadline(Duration::ZERO);
        async move {
            for _ in 0..3 {
                txn! { put "/app/load/{task}" = 1 }.commit(&store).await?;
            }
            Ok::<_, txn_runtime::Error>(())
        }
    });
    ends.await.iter().all(Result::is_ok)
}

async fn a_follower_and_then_the_leader(fault: Fault) -> TestResult {
    let mut cluster = Cluster::start().await;
    secure(cluster.members[0].client().await).await?;
    let all = endpoints(&cluster);
    let connect = || Store::connect_with(&all, |options| options.with_user("app", "password"));
    // The other members may not know the user yet.
    eventually("every member has the user", async || {
        let login = Some(support::server::credentials("app"));
        let mut logins = Vec::new();
        for member in &cluster.members {
            logins.push(
                Client::connect([&member.direct], login.clone())
                    .await
                    .is_ok(),
            );
        }
        logins == [true; 3]
    })
    .await;
    let store = connect().await?;
    let session = store.session(Duration::from_secs(20)).await?;
    let guard = session.lock("/app/lock").await?;
    let mut marks = store.follow(txn! { get "/app/mark" as u32 });

    for (round, hits_leader) in [(1, false), (2, true)] {
        let victim = (cluster.leader().await + usize::from(!hits_leader)) % 3;
        fault.begin(&mut cluster, victim);
        for _ in 0..3 {
            connect().await?;
        }
        let went_to_victim = |cluster: &Cluster| {
            let front = cluster.fronts().nth(victim).unwrap();
            front.take_requests("/app/load/") > 0
        };
        // Without health tracking, a third of the writes would go to the victim, and fail.
        eventually("only the healthy members get requests", async || {
            went_to_victim(&cluster);
            writes_go_through(&store).await && !went_to_victim(&cluster)
        })
        .await;
        store.update("/app/mark", |_: Option<u32>| round).await?;
        let sees_the_mark = async {
            while !marks
                .recv()
                .await
                .is_ok_and(|mark| mark.is_some_and(|mark| mark.value == round))
            {}
        };
        within(sees_the_mark).await;
        assert!(!went_to_victim(&cluster), "{fault:?}");

        fault.end(&mut cluster, victim).await;
        eventually("the member is used again", async || {
            went_to_victim(&cluster);
            writes_go_through(&store).await && went_to_victim(&cluster)
        })
        .await;
        assert!(txn! { if guard.held() }.commit(&store).await?.succeeded());
        assert!(!session.is_lost());
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_killed_member_is_left_out_until_it_is_back() -> TestResult {
    a_follower_and_then_the_leader(Fault::Killed).await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_frozen_member_is_left_out_until_it_is_back() -> TestResult {
    a_follower_and_then_the_leader(Fault::Frozen).await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_member_that_is_cut_off_is_left_out_until_it_is_back() -> TestResult {
    a_follower_and_then_the_leader(Fault::CutOff).await
}

/// With this timeout, only the probes can end a request or a stream on the frozen member.
#[tokio::test(flavor = "multi_thread")]
async fn reads_and_the_watch_stream_leave_a_frozen_member() -> TestResult {
    let cluster = Cluster::start().await;
    let patient = Duration::from_secs(600);
    let store = Store::connect(endpoints(&cluster))
        .await?
        .with_timeout(patient)
        .with_deadline(patient);
    let mut follow = store.follow(txn! { count "/watched" });
    assert_eq!(follow.recv().await?, 0);
    let mut victim = None;
    eventually("a member has the watch", async || {
        for (index, member) in cluster.members.iter().enumerate() {
            if support::server::metric(&member.direct, "etcd_debugging_mvcc_watcher_total").await
                > 0
            {
                victim = Some(index);
            }
        }
        victim.is_some()
    })
    .await;
    let victim = victim.unwrap();
    cluster.members[victim].pause();

    let reads = race(6, |_| txn! { count "/watched" }.commit(store.clone()));
    assert!(reads.await.iter().all(|read| matches!(read, Ok(0))));
    let other = cluster.members[(victim + 1) % 3].client().await;
    Store::new(other)
        .with_exactly_once("/once/")
        .commit_once(txn! { put "/watched" = 1 })
        .await?;
    within(async { while !matches!(follow.recv().await, Ok(1)) {} }).await;
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_member_without_a_quorum_is_enough_to_connect() -> TestResult {
    let mut cluster = Cluster::start().await;
    cluster.members[0].kill();
    cluster.members[1].kill();
    let store = Store::connect(endpoints(&cluster)).await?;
    assert_eq!(txn! { count "/k" }.serializable().commit(&store).await?, 0);
    Ok(())
}

#[tokio::test]
async fn with_no_member_in_reach_each_endpoint_and_its_cause_are_named() {
    let (mut dead, frozen, secured) = tokio::join!(
        Server::with_flags(&[]),
        Server::with_flags(&[]),
        Server::with_tls()
    );
    dead.process.kill();
    support::signal(frozen.process.id(), "STOP");
    let failure = within(Store::connect([
        &dead.endpoint,
        &frozen.endpoint,
        &secured.endpoint,
    ]))
    .await;
    for words in [
        "no member of etcd answered within 10s".to_owned(),
        format!("{}: Connection refused", dead.endpoint),
        format!("{}: no reply", frozen.endpoint),
        format!("{}: invalid peer certificate", secured.endpoint),
    ] {
        assert_fails(
            failure.clone(),
            ErrorKind::Unavailable,
            Outcome::NotExecuted,
            &words,
        );
    }
}

#[tokio::test]
async fn a_login_over_tls_succeeds_beside_a_frozen_endpoint() -> TestResult {
    let (server, frozen) = tokio::join!(Server::with_tls(), Server::with_tls());
    secure(server.client().await).await?;
    support::signal(frozen.process.id(), "STOP");
    let bare = server.endpoint.trim_start_matches("https://");
    let connect = |typed: String, password: &'static str| {
        let tls = server.tls.clone().unwrap();
        Store::connect_with(typed, move |options| {
            options.with_tls(tls).with_user("app", password)
        })
    };
    for typed in [
        format!("{}, {}/", frozen.endpoint, server.endpoint),
        bare.to_owned(),
    ] {
        let store = tokio::spawn(connect(typed, "password")).await??;
        txn! { put "/app/k" = 1 }.commit(&store).await?;
    }
    let refused = connect(bare.to_owned(), "wrong").await;
    assert_fails(
        refused,
        ErrorKind::Auth,
        Outcome::NotExecuted,
        "the user name or the password",
    );
    let mixed = Store::connect_with(format!("http://{bare}"), |options| {
        options.with_tls(TlsOptions::new())
    });
    assert_invalid(mixed.await, "only supported with HTTPS");
    Ok(())
}

#[tokio::test]
async fn a_login_is_replaced_after_a_change_of_users_and_after_a_restore() -> TestResult {
    let (jwt, mut simple) = tokio::join!(Server::with_jwt(), Server::with_flags(&[]));
    let connect = async |server: &Server| {
        Store::connect_with(&server.endpoint, |options| {
            options.with_user("app", "password")
        })
        .await
    };
    assert_fails(
        connect(&jwt).await,
        ErrorKind::Auth,
        Outcome::NotExecuted,
        "authentication is off",
    );
    secure(jwt.client().await).await?;
    let store = connect(&jwt).await?;
    jwt.log_in("root")
        .await
        .user_add("new", "password", None)
        .await?;
    txn! { put "/app/k" = 1 }.commit(&store).await?;

    secure(simple.client().await).await?;
    simple.back_up();
    let root = simple.log_in("root").await;
    for n in 0..200 {
        txn! { put "/lost" = n }.commit(&root).await?;
    }
    let store = connect(&simple).await?.with_timeout(Duration::from_secs(1));
    simple.restore().await;
    assert_eq!(txn! { count "/app/k" }.commit(&store).await?, 0);
    Ok(())
}

#[tokio::test]
async fn one_endpoint_that_refuses_the_login_does_not_fail_connect() -> TestResult {
    let (knows_user, stranger) = tokio::join!(Server::with_flags(&[]), Server::with_flags(&[]));
    secure(knows_user.client().await).await?;
    for _ in 0..5 {
        let both = [&stranger.endpoint, &knows_user.endpoint];
        let store =
            Store::connect_with(both, |options| options.with_user("app", "password")).await?;
        store.counter("/app/n").add(1).await?;
    }
    assert_eq!(
        support::value(knows_user.log_in("app").await, "/app/n")
            .await
            .unwrap(),
        "5"
    );
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn an_endpoint_of_another_cluster_gets_no_requests() -> TestResult {
    let (cluster, mut stranger) = tokio::join!(Cluster::start(), Server::with_flags(&[]));
    let all = format!("{},{}", endpoints(&cluster), stranger.endpoint);
    let keys_on = async |server: &Server| {
        txn! { count prefix "/" }
            .commit(server.client().await)
            .await
    };
    let store = Store::connect(&all).await?;
    assert!(writes_go_through(&store).await);
    assert_eq!(keys_on(&stranger).await?, 0);

    // It stays out while it is the only one that serves.
    (0..3).for_each(|index| cluster.members[index].pause());
    let hurried = store.clone().with_deadline(Duration::from_secs(4));
    let read = txn! { count prefix "/" }.commit(&hurried).await;
    assert!(read.is_err_and(|error| error.is_transient()));
    (0..3).for_each(|index| cluster.members[index].resume());

    // And when it comes later.
    stranger.process.kill();
    let store = Store::connect(&all).await?;
    stranger.restart().await;
    let reads = r#"grpc_server_started_total{grpc_method="Txn""#;
    eventually("it has answered probes", async || {
        writes_go_through(&store).await
            && support::server::metric(&stranger.endpoint, reads).await > 5
    })
    .await;
    assert_eq!(keys_on(&stranger).await?, 0);
    Ok(())
}

#[tokio::test]
async fn two_clusters_are_refused_unless_one_has_replaced_the_other() -> TestResult {
    let (mut old, mut new) = tokio::join!(Server::with_flags(&[]), Server::with_flags(&[]));
    let both = [old.endpoint.clone(), new.endpoint.clone()];
    assert_invalid(Store::connect(&both).await, "are not all of one cluster");

    txn! { put "/restored" = 1 }
        .commit(new.client().await)
        .await?;
    new.process.kill();
    let store = Store::connect(&both).await?;
    assert_eq!(txn! { count "/restored" }.commit(&store).await?, 0);
    old.process.kill();
    new.restart().await;
    eventually("the store uses the new cluster", async || {
        matches!(txn! { count "/restored" }.commit(&store).await, Ok(1))
    })
    .await;
    Ok(())
}
