//! The transactions that are measured, each written both ways.

use txn_runtime::etcd_client::{self, Client, Compare, CompareOp, GetOptions, TxnOp, TxnResponse};
use txn_runtime::{Branch, Decoder, Entry, Output, Page, Txn, txn};

/// Two compares and three ops.
pub(crate) fn ours(revision: i64, value: &str) -> Txn<Branch<(), Option<Entry>>> {
    txn! { if "/k" absent && "/c" modrev == revision => put "/k" = value, delete "/c"; else => get "/k" }
}

pub(crate) fn by_hand(revision: i64, value: &str) -> etcd_client::Txn {
    etcd_client::Txn::new()
        .when([
            Compare::version("/k", CompareOp::Equal, 0),
            Compare::mod_revision("/c", CompareOp::Equal, revision),
        ])
        .and_then([TxnOp::put("/k", value, None), TxnOp::delete("/c", None)])
        .or_else([TxnOp::get("/k", None)])
}

/// Stores 1,000 keys, and reads them all.
pub(crate) async fn thousand_keys(client: &Client) -> (TxnResponse, Decoder<Page>) {
    for hundred in 0..10 {
        txn! { for n in 0..100 { put "/many/{hundred}/{n}" = [7_u8; 64] } }
            .commit(client)
            .await
            .unwrap();
    }
    let read = etcd_client::Txn::new()
        .and_then([TxnOp::get("/many/", Some(GetOptions::new().with_prefix()))]);
    (
        client.kv_client().txn(read).await.unwrap(),
        txn! { get prefix "/many/" }.into_request().unwrap().1,
    )
}

/// Turns a reply into its typed output.
pub(crate) fn decode<R: Output>(decoder: &Decoder<R>, reply: TxnResponse) -> R {
    decoder.decode(reply.into()).unwrap()
}
