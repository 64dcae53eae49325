//! Loops keep what their type does not know of a stored record.

use support::records::{BAD_EDITS, Table, replaced, stored};
use support::{TestResult, assert_fails};
use txn_redis::{Error, ErrorKind, Json, Outcome, Store, txn};

use crate::{redis, value};

fn one_more(table: Option<Json<Table>>) -> Json<Table> {
    let mut table = table.unwrap();
    table.rows += 1;
    table
}

#[tokio::test]
async fn loops_keep_unknown_members() -> TestResult {
    let (server, conn) = redis().await;
    let store = Store::connect(server.url()).await?;
    txn! { put "t" = stored(0) }.commit(&conn).await?;

    store.update("t", one_more).await?;
    let change = |table| Ok::<_, Error>(Some(one_more(table)));
    store.try_update("t", change).await?;
    let by_stm = async |deletes: bool| {
        let body = store.stm(async |tx| {
            let Json(table) = one_more(tx.get("t").await?);
            if deletes {
                tx.delete("t");
            }
            tx.put("t", Json(&table));
            Ok::<_, Error>(())
        });
        body.await
    };
    by_stm(false).await?;
    assert_eq!(value(&conn, "t").await, Some(stored(3)));

    for (edit, words) in BAD_EDITS {
        let change = |table| {
            let mut table = one_more(table);
            edit(&mut table);
            table
        };
        let update = store.update("t", change).await;
        assert_fails(update, ErrorKind::Encode, Outcome::NotExecuted, words);
        let stm = store.stm(async |tx| tx.get("t").await.map(|old| tx.put("t", change(old))));
        assert_fails(stm.await, ErrorKind::Encode, Outcome::NotExecuted, words);
    }
    assert_eq!(value(&conn, "t").await, Some(stored(3)));

    by_stm(true).await?;
    assert_eq!(value(&conn, "t").await, Some(replaced(4)));
    Ok(())
}
