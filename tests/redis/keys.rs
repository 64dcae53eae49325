//! Keys that are written as text.

use std::time::Duration;

use support::{TestResult, assert_invalid};
use txn_redis::{Error, Store, key, keys, txn};

use crate::{increment, redis, value};

#[tokio::test]
async fn a_placeholder_cannot_reach_another_rows_key() -> TestResult {
    let (_server, conn) = redis().await;
    txn! { put "row:7:owner" = "ann" }.commit(&conn).await?;

    let id = "7:owner";
    let put = txn! { put "row:{id}" = "data" };
    assert_invalid(put.commit(&conn).await, "`{id:%}`");
    let compare = txn! { if "row:{id}" absent };
    assert_invalid(compare.commit(&conn).await, "`{id..}`");
    txn! { put "row:{id:%}" = "{id}" }.commit(&conn).await?;

    assert_eq!(value(&conn, "row:7%3Aowner").await.unwrap(), id);
    let as_it_is = txn! { get "row:{id..}" as String };
    assert_eq!(as_it_is.commit(&conn).await?.unwrap(), "ann");
    Ok(())
}

#[test]
fn the_separator_is_a_colon_unless_the_string_has_a_slash() {
    let (colon, slash) = ("a:b", "a/b");
    assert_eq!(key!("k-{slash}").as_bytes(), b"k-a/b");
    assert_eq!(key!("k-{colon}").as_bytes(), b"");
    assert_eq!(key!("k/{colon}").as_bytes(), b"k/a:b");
    assert_eq!(key!("k/{slash}").as_bytes(), b"");
}

#[tokio::test]
async fn methods_refuse_a_bad_segment_and_take_a_hash_tag() -> TestResult {
    let (server, conn) = redis().await;
    let store = Store::connect(server.url()).await?;
    let (id, ttl) = ("7:owner", Duration::from_secs(30));
    let row = key!("row:{id}");
    assert_invalid(store.update(&row, increment).await, "`{id}`");
    assert_invalid(store.update(row.as_bytes(), increment).await, "empty");
    assert_invalid(store.lock(&row, ttl).await, "`{id}`");
    assert_invalid(store.try_lock(&row, ttl).await, "`{id}`");
    for call in 0..3 {
        let attempt = store.stm(async |tx| {
            tx.put("beside", 1);
            match call {
                0 => drop(tx.get::<u32>(&row).await),
                1 => tx.put(&row, 1),
                _ => tx.delete(&row),
            }
            Ok::<_, Error>(())
        });
        assert_invalid(attempt.await, "`{id}`");
    }
    assert_eq!(server.run::<u64>("DBSIZE").await, 0);

    store.update("{user}:visits", increment).await?;
    assert_eq!(value(&conn, "{user}:visits").await.unwrap(), "1");
    Ok(())
}

keys! {
    enum Shop {
        Reports = "reports";
        Stock { item: String } = "stock:{item:%}" => u32;
        Owner { id: String } = "owner-{id}" => String;
    }
}

#[tokio::test]
async fn a_declared_key_is_a_typed_key_everywhere() -> TestResult {
    let (server, mut conn) = redis().await;
    let store = Store::connect(server.url()).await?;
    let tea = Stock::new("tea:green");
    let list = txn! { if tea absent => put tea = 1, put Owner::new("a/b") = "ann" };
    assert!(list.commit(&conn).await?.succeeded());
    assert_eq!(store.update(&tea, increment).await?, 2);
    assert_eq!(store.stm(async |tx| tx.get(&tea).await).await?, Some(2));
    assert_eq!(value(&conn, "stock:tea%3Agreen").await.unwrap(), "2");

    let refused = txn! { get Owner::new("a:b") };
    assert_invalid(refused.commit(&conn).await, "separator `:`");
    let _guard = store.lock(Reports, Duration::from_secs(30)).await?;
    assert!(value(&conn, "reports").await.is_some());
    Ok(())
}
