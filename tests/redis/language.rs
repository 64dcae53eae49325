//! `txn!` on Redis: what it yields, and the commands that it becomes.

use std::time::Duration;

use support::{TestResult, assert_invalid, race};
use txn_redis::Branch::{Else, Then};
use txn_redis::{BigEndian, Json, Key, Txn, cond, txn};

use crate::{redis, value};

const MINUTE: Duration = Duration::from_secs(60);

#[tokio::test(flavor = "multi_thread")]
async fn of_32_claimants_one_wins_and_each_claim_is_one_set() {
    let (server, conn) = redis().await;
    let claims = race(32, |me| {
        let conn = conn.clone();
        let claim =
            txn! { if "owner" absent => put "owner" = me ttl MINUTE; else => get "owner" as usize };
        async move { claim.commit(&conn).await.unwrap() }
    });
    let claims = claims.await;
    let winner = claims.iter().position(|claim| claim.succeeded());
    assert_eq!(
        claims
            .iter()
            .filter(|claim| **claim == Else(winner))
            .count(),
        31
    );
    assert_eq!(
        Vec::from_iter(server.take_calls().await),
        [("set".to_owned(), 32)]
    );
    assert!((1..=60).contains(&server.run::<i64>("TTL owner").await));
}

#[tokio::test]
async fn any_other_shape_is_one_evalsha_and_survives_a_flush_and_a_restart() -> TestResult {
    let (mut server, _) = redis().await;
    let client = txn_redis::redis::Client::open(server.url())?;
    let config = txn_redis::redis::aio::ConnectionManagerConfig::new().set_response_timeout(None);
    let mut conn = client.get_connection_manager_with_config(config).await?;
    let scripts = async |server: &support::redis::TestRedis| {
        let calls = server.take_calls().await;
        ["evalsha", "eval"].map(|name| calls.get(name).copied().unwrap_or(0))
    };
    let near_claim = txn! { if "a" absent => put "a" = 1; else => get "b" as u8 };
    assert_eq!(
        (
            near_claim.clone().commit(&conn).await?,
            scripts(&server).await
        ),
        (Then(()), [1, 1])
    );
    assert_eq!(
        (
            txn! { put "b" = 2, get "a" as u8 }.commit(&conn).await?,
            scripts(&server).await
        ),
        (Some(1), [1, 0])
    );
    server.run::<()>("SCRIPT FLUSH").await;
    assert_eq!(
        (
            near_claim.clone().commit(&conn).await?,
            scripts(&server).await
        ),
        (Else(Some(2)), [1, 1])
    );

    server.restart().await;
    support::eventually("it has reconnected", async || {
        txn_redis::redis::cmd("PING")
            .exec_async(&mut conn)
            .await
            .is_ok()
    })
    .await;
    assert_eq!(
        (near_claim.commit(&conn).await?, scripts(&server).await),
        (Then(()), [1, 1])
    );
    Ok(())
}

#[tokio::test]
async fn put_sets_keeps_and_clears_a_ttl() -> TestResult {
    let (server, conn) = redis().await;
    txn! { put "k" = 1 ttl MINUTE }.commit(&conn).await?;
    assert_eq!(
        txn! { put "k" = 2 keep ttl returning prev as u8 }
            .commit(&conn)
            .await?,
        Some(1)
    );
    assert!((1..=60_000).contains(&server.run::<i64>("PTTL k").await));
    txn! { put "k" = 3, put "brief" = 1 ttl &Duration::from_nanos(1) }
        .commit(&conn)
        .await?;
    assert_eq!(server.run::<i64>("PTTL k").await, -1);
    support::eventually("the brief key expires", async || {
        value(&conn, "brief").await.is_none()
    })
    .await;
    Ok(())
}

#[tokio::test]
async fn keys_and_values_stay_data() -> TestResult {
    let (server, conn) = redis().await;
    let awkward: [&[u8]; 7] = [
        b"'\"",
        b"]]) return 1 --",
        b"\0",
        b"a\r\n*1\r\n$8\r\nFLUSHALL\r\n",
        b"\xff\xfe",
        b"{a}\\",
        b" ",
    ];
    for (key, stored) in awkward.into_iter().zip(awkward.into_iter().rev()) {
        let claim = txn! { if key absent => put key = stored; else => get key };
        assert_eq!(
            (
                claim.clone().commit(&conn).await?,
                claim.commit(&conn).await?
            ),
            (Then(()), Else(Some(stored.to_vec())))
        );
        let swap = txn! { if key value == stored => put key = key returning prev, get key };
        assert_eq!(
            swap.commit(&conn).await?,
            Then((Some(stored.to_vec()), Some(key.to_vec())))
        );
    }
    assert_eq!(server.run::<usize>("DBSIZE").await, awkward.len());
    Ok(())
}

#[tokio::test]
async fn values_are_ordered_by_byte_in_any_locale() -> TestResult {
    let (server, conn) = redis().await;
    assert_eq!(
        server.run::<Option<u8>>("EVAL return('a'<'B') 0").await,
        Some(1),
        "the server's locale should not be C"
    );
    txn! { for n in 0..600_u64 { put "{n}" = BigEndian(n) }, put "text" = "B" }
        .commit(&conn)
        .await?;
    let ordered = txn! { if "text" value < "a" && for n in 1..600_u64 { "{n}" value > BigEndian(n - 1) && "{n}" value < BigEndian(n + 1) } };
    assert_eq!(ordered.commit(&conn).await?, Then(()));
    Ok(())
}

#[tokio::test]
async fn outputs_have_the_shapes_that_they_have_on_etcd() -> TestResult {
    const SIZES: Key<Json<Vec<u8>>> = Key::new("sizes");
    let (server, _) = redis().await;
    let conn = support::redis::connect(&format!("{}?protocol=resp3", server.url())).await;
    let output = txn! {
        put SIZES = Json(&vec![1]),
        for key in ["none", "sizes"] { get key as String },
        when true { get "none" }, when false { get "none" },
        match 1 { 0 => { get "none" as String }, _ => { delete "gone" returning prev as String } },
        { if "a" exists => (); else if cond! { "a" value != "x" } => (); else => get SIZES },
    };
    assert_eq!(
        output.commit(&conn).await?,
        (
            vec![None, Some("[1]".into())],
            Some(None),
            None,
            None,
            Else(Else(Some(Json(vec![1]))))
        )
    );

    let create = |key: &str| txn! { if key absent => put key = key, get key as String; else => get key as String };
    assert_eq!(
        create("a").and(txn! { if true }).commit(&conn).await?,
        Then((Some("a".into()), ()))
    );
    assert_eq!(
        Txn::all(["b", "a"].map(create)).commit(&conn).await?,
        Else(vec![None, Some("a".into())])
    );
    assert_eq!(Txn::all([].map(create)).commit(&conn).await?, Then(vec![]));
    Ok(txn! { () }.commit(&conn).await?)
}

#[tokio::test]
async fn the_shared_limits_and_refusals_apply() -> TestResult {
    let (server, conn) = redis().await;
    assert_invalid(
        txn! { for _ in 0..2 { put "k" = 1 } }.commit(&conn).await,
        "\"k\" is put twice",
    );
    assert_invalid(
        txn! { get String::new() }.commit(&conn).await,
        "a key is empty",
    );
    assert_invalid(
        txn! { for n in 0..65_537 { delete "{n}" } }
            .commit(&conn)
            .await,
        "more than 65536",
    );
    assert!(server.take_calls().await.is_empty());
    assert_eq!(
        txn! { for n in 0..65_536 { put "{n}" = n returning prev } }
            .commit(&conn)
            .await?
            .len(),
        65_536
    );
    Ok(())
}

#[test]
fn printing_hides_values() {
    let write = txn! { if "k" value >= "secret" => put "k" = "secret" ttl MINUTE returning prev; else => delete "k", get "j" };
    let printed = r#"if "k" value >= <6 bytes> => put "k" = <6 bytes> ttl Duration::from_millis(60000) returning prev; else => delete "k", get "j""#;
    assert_eq!(
        (write.to_string(), format!("{write:?}")),
        (printed.to_owned(), format!("txn! {{ {printed} }}"))
    );
    assert_eq!(
        format!("{write:#}"),
        printed.replace("<6 bytes>", "\"secret\"")
    );
}
