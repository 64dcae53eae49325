//! Errors, and what they say about the outcome.

use std::time::Duration;

use support::proxy::Fault;
use support::{TestResult, assert_fails, assert_invalid};
use txn_redis::ErrorKind::{Auth, Decode, NoSpace, Unavailable};
use txn_redis::Outcome::{Executed, NotExecuted, Unknown};
use txn_redis::{Error, Store, txn};

use crate::{behind_a_proxy, increment, redis, value};

#[tokio::test]
async fn a_key_of_the_wrong_type_anywhere_stops_every_write() -> TestResult {
    let (server, conn) = redis().await;
    server.run::<()>("RPUSH list x").await;
    let store = Store::connect(server.url()).await?;
    macro_rules! refused {
        ($($call:expr),* $(,)?) => { $(assert_invalid($call.await, "\"list\" holds a list");)* };
    }
    refused!(
        txn! { put "k" = 1, get "list" }.commit(&conn),
        txn! { put "k" = 1, put "list" = 1 }.commit(&conn),
        txn! { put "k" = 1, delete "list" }.commit(&conn),
        txn! { put "k" = 1, { if "list" exists } }.commit(&conn),
        txn! { if "k" absent => put "k" = 1; else => delete "list" }.commit(&conn),
        txn! { if "list" absent => put "list" = 1; else => get "list" }.commit(&conn),
        store.update("list", increment),
        store.try_lock("list", Duration::from_secs(1)),
        store.stm(async |tx| tx.get::<u8>("list").await),
        store.stm(async |tx| {
            ["k", "list", "z"]
                .into_iter()
                .for_each(|key| tx.put(key, 1));
            Ok::<_, Error>(())
        }),
    );
    assert_eq!(server.run::<Vec<String>>("KEYS *").await, ["list"]);
    assert_eq!(server.run::<u8>("LLEN list").await, 1);
    Ok(())
}

#[tokio::test]
async fn a_ttl_that_redis_would_refuse_is_caught_before_sending() -> TestResult {
    let (server, conn) = redis().await;
    let store = Store::connect(server.url()).await?;
    for ttl in [
        Duration::ZERO,
        Duration::MAX,
        Duration::from_millis(i64::MAX as u64),
    ] {
        assert_invalid(
            txn! { put "a" = 1, put "k" = 1 ttl ttl }
                .commit(&conn)
                .await,
            "the ttl of \"k\"",
        );
        assert_invalid(
            txn! { if "k" absent => put "k" = 1 ttl ttl; else => get "k" }
                .commit(&conn)
                .await,
            "above zero",
        );
        assert_invalid(store.lock("k", ttl).await, "above zero");
    }
    assert!(server.take_calls().await.is_empty());
    Ok(())
}

#[tokio::test]
async fn a_lost_reply_is_unknown_and_is_never_resent() -> TestResult {
    let (server, direct) = redis().await;
    let (proxy, store) = behind_a_proxy(&server).await;
    let managed = txn_redis::redis::Client::open(support::redis::url(proxy.port))?
        .get_connection_manager()
        .await?;
    txn! { put "n" = 77_700 }.commit(&direct).await?;
    server.take_calls().await;

    proxy.inject(Fault::DropReply, "77701");
    assert_fails(
        txn! { put "n" = 77_701 }.commit(&managed).await,
        Unavailable,
        Unknown,
        "",
    );
    proxy.inject(Fault::DropReply, "77702");
    assert_fails(store.update("n", increment).await, Unavailable, Unknown, "");
    proxy.inject(Fault::DropReply, "77703");
    let stm = store.stm(async |tx| tx.get("n").await.map(|old| tx.put("n", increment(old))));
    assert_fails(stm.await, Unavailable, Unknown, "");
    assert_eq!(
        (
            server.take_calls().await["set"],
            value(&direct, "n").await.as_deref()
        ),
        (3, Some("77703"))
    );
    Ok(())
}

#[tokio::test]
async fn a_refusal_by_the_server_leaves_nothing_half_written() -> TestResult {
    let (server, admin) = redis().await;
    txn! { put "old" = "text" }.commit(&admin).await?;
    assert_fails(
        txn! { get "old" as u8 }.commit(&admin).await,
        Decode,
        Executed,
        "\"old\" as `u8`",
    );

    let write = txn! { put "new" = 1, delete "old" };
    for (user, rules) in [
        ("a", "~* +@all -del"),
        ("b", "~new +@all"),
        ("c", "~* +@all -set"),
        ("d", "~* +@all -strlen"),
    ] {
        server
            .run::<()>(&format!("ACL SETUSER {user} on >password {rules}"))
            .await;
        let url = format!("redis://{user}:password@127.0.0.1:{}", server.port);
        assert_fails(
            write
                .clone()
                .commit(&support::redis::connect(&url).await)
                .await,
            Auth,
            NotExecuted,
            "",
        );
        let stm = async |tx: &mut txn_redis::Tx| {
            tx.put("new", 1);
            tx.delete("old");
            Ok(())
        };
        assert_fails(
            Store::connect(url).await?.stm(stm).await,
            Auth,
            NotExecuted,
            "",
        );
    }
    for command in ["multi", "exec", "watch"] {
        server
            .run::<()>(&format!("ACL SETUSER e on >password ~* +@all -{command}"))
            .await;
        let store = Store::connect(format!("redis://e:password@127.0.0.1:{}", server.port)).await?;
        let stm =
            store.stm(async |tx| tx.get("new").await.map(|old| tx.put("new", increment(old))));
        assert_eq!(stm.await.unwrap_err().outcome(), NotExecuted);
    }
    server.run::<()>("CONFIG SET maxmemory 1").await;
    assert_fails(write.commit(&admin).await, NoSpace, NotExecuted, "");
    assert_eq!(server.run::<Vec<String>>("KEYS *").await, ["old"]);
    Ok(())
}

#[tokio::test]
async fn a_user_who_may_write_only_some_of_the_keys_writes_none() -> TestResult {
    let (server, mut admin) = redis().await;
    let rules = [
        "on",
        ">password",
        "~*",
        "+@all",
        "-set",
        "-del",
        "(~mine* +set +del)",
    ];
    txn_redis::redis::cmd("ACL")
        .arg("SETUSER")
        .arg("u")
        .arg(&rules)
        .exec_async(&mut admin)
        .await?;
    let conn =
        support::redis::connect(&format!("redis://u:password@127.0.0.1:{}", server.port)).await;
    for write in [
        txn! { put "mine" = 1, put "other" = 1 },
        txn! { put "other" = 1, put "mine" = 1 },
        txn! { put "mine" = 1, delete "other" },
    ] {
        assert_fails(write.commit(&conn).await, Auth, NotExecuted, "");
    }
    for flag in ["absent", "present"] {
        let first = txn! { if flag absent => put "mine" = 1; else => put "mine2" = 1 };
        assert_fails(
            txn! { run first, put "other" = 1 }.commit(&conn).await,
            Auth,
            NotExecuted,
            "",
        );
        txn! { put "present" = 1 }.commit(&admin).await?;
    }
    assert_eq!(server.run::<Vec<String>>("KEYS *").await, ["present"]);
    Ok(txn! { put "mine" = 1, delete "mine2" }
        .commit(&conn)
        .await?)
}

#[tokio::test]
async fn a_commit_whose_multi_is_refused_is_never_called_not_executed() -> TestResult {
    let (server, conn) = redis().await;
    let store = Store::connect(server.url()).await?;
    let put = store.stm(async |tx| {
        tx.put("n", increment(tx.get("n").await?));
        server.run::<()>("ACL SETUSER default -multi").await;
        Ok(())
    });
    assert_fails(put.await, Auth, Unknown, "");
    assert_eq!(value(&conn, "n").await.as_deref(), Some("1"));
    Ok(())
}

#[tokio::test]
async fn an_error_names_its_cause_and_leaves_the_servers_words_to_its_source() -> TestResult {
    let (mut server, conn) = redis().await;
    let mut errors = vec![(Store::connect("localhost").await.unwrap_err(), "URL")];
    for (command, cause) in [
        ("CONFIG SET maxmemory 1", "`maxmemory`"),
        (
            "CONFIG SET maxmemory 0 min-replicas-to-write 1",
            "too few replicas",
        ),
        ("ACL SETUSER default -evalsha", "ACL"),
    ] {
        server.run::<()>(command).await;
        errors.push((txn! { put "k" = 1 }.commit(&conn).await.unwrap_err(), cause));
    }
    server.stop();
    errors.push((
        txn! { put "k" = 1 }.commit(&conn).await.unwrap_err(),
        "connection",
    ));
    errors.push((Store::connect(server.url()).await.unwrap_err(), "listening"));
    for (error, cause) in errors {
        let source = std::error::Error::source(&error).unwrap();
        assert!(source.is::<txn_redis::redis::RedisError>());
        let message = error.to_string();
        assert!(
            message.contains(cause) && !message.contains(&source.to_string()),
            "{error:?}"
        );
    }
    Ok(())
}
