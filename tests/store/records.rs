//! Loops keep what their type does not know of a stored record.

use serde_json::Value;
use support::records::{BAD_EDITS, Table, replaced, stored};
use support::{TestResult, assert_fails, etcd, lease, race, value};
use txn_runtime::{Error, ErrorKind, Json, Outcome, Store, Tx, txn};

fn one_more(table: Option<Json<Table>>) -> Json<Table> {
    let mut table = table.unwrap();
    table.rows += 1;
    table
}

#[tokio::test]
async fn updates_keep_unknown_members_batched_or_not() -> TestResult {
    let (_etcd, client) = etcd().await;
    let plain = Store::new(client.clone());
    for store in [plain.clone(), plain.with_batching()] {
        txn! { put "/t" = stored(0) }.commit(&store).await?;
        race(8, |_| {
            let store = store.clone();
            async move {
                store.update("/t", one_more).await.unwrap();
                let change = |table| Ok::<_, Error>(Some(one_more(table)));
                store.try_update("/t", change).await.unwrap();
            }
        })
        .await;
        assert_eq!(value(&client, "/t").await, Some(stored(16)));

        for (edit, words) in BAD_EDITS {
            let update = store.update("/t", |table| {
                let mut table = one_more(table);
                edit(&mut table);
                table
            });
            assert_fails(update.await, ErrorKind::Encode, Outcome::NotExecuted, words);
        }
        assert_eq!(value(&client, "/t").await, Some(stored(16)));
    }
    Ok(())
}

/// Reads the record, and makes `puts` with one more row.
async fn after(store: &Store, puts: impl Fn(&mut Tx, Table)) -> Result<(), Error> {
    let body = async |tx: &mut Tx| {
        let Json(table) = one_more(tx.get("/t/a").await?);
        puts(tx, table);
        Ok(())
    };
    store.stm(body).await
}

#[tokio::test]
async fn an_stm_put_merges_with_what_was_read_unless_the_key_was_deleted() -> TestResult {
    let (_etcd, client) = etcd().await;
    let (store, lease) = (
        Store::new(client.clone()).namespace("/ns"),
        lease(&client).await,
    );
    let check = async |puts: &dyn Fn(&mut Tx, Table), expected: String| {
        txn! { put "/t/a" = stored(0) }
            .commit(&store)
            .await
            .unwrap();
        after(&store, puts).await.unwrap();
        assert_eq!(value(&store, "/t/a").await, Some(expected));
    };
    check(&|tx, table| tx.put("/t/a", Json(&table)), stored(1)).await;
    check(
        &|tx, table| tx.put_leased("/t/a", Json(table), lease),
        stored(1),
    )
    .await;
    check(&|tx, _| tx.put("/t/a", "gone"), "gone".into()).await;
    let twice = |tx: &mut Tx, table: Table| {
        tx.put("/t/a", Json(&table));
        tx.put("/t/a", Json(Table { rows: 2, ..table }));
    };
    check(&twice, stored(2)).await;
    for delete in [
        |tx: &mut Tx| tx.delete("/t/a"),
        |tx: &mut Tx| tx.delete_prefix("/t/"),
    ] {
        let replace = |tx: &mut Tx, table| {
            delete(tx);
            tx.put("/t/a", Json(table));
        };
        check(&replace, replaced(1)).await;
    }

    txn! { put "/t/a" = stored(0) }.commit(&store).await?;
    for (edit, words) in BAD_EDITS {
        let bad = after(&store, |tx, mut table| {
            edit(&mut table);
            tx.put("/t/b", 1);
            tx.put("/t/a", Json(table));
        });
        assert_fails(bad.await, ErrorKind::Encode, Outcome::NotExecuted, words);
    }
    assert_eq!(value(&store, "/t/b").await, None);

    let by_prefix = store.stm(async |tx| {
        for (key, table) in tx.get_prefix("/t/").await? {
            tx.put(key, one_more(Some(table)));
        }
        Ok::<_, Error>(())
    });
    by_prefix.await?;
    assert_eq!(value(&store, "/t/a").await, Some(stored(1)));
    Ok(())
}

#[tokio::test]
async fn a_key_that_was_read_as_several_types_merges_through_that_of_the_put() -> TestResult {
    let (_etcd, client) = etcd().await;
    txn! { put "/t" = stored(0) }.commit(&client).await?;
    let store = Store::new(client.clone());
    let body = store.stm(async |tx| {
        let Json(table) = one_more(tx.get("/t").await?);
        tx.get::<Json<Value>>("/t").await?;
        tx.get::<String>("/t").await?;
        tx.put("/t", Json(&table));
        Ok::<_, Error>(())
    });
    body.await?;
    assert_eq!(value(&client, "/t").await, Some(stored(1)));
    Ok(())
}
