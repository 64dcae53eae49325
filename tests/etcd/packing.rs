//! `packed()`.

use support::{TestResult, assert_invalid, count, etcd};
use txn_runtime::Branch::{Else, Then};
use txn_runtime::wire::{Request, RequestOp};
use txn_runtime::{Branch, ErrorKind, Revision, Txn, cond, txn};

fn request<R>(txn: Txn<R>) -> Request {
    txn.into_request().unwrap().0
}

/// The least `--max-txn-ops` that accepts `request`.
fn cost(request: &Request) -> usize {
    let nested = request
        .success
        .iter()
        .chain(&request.failure)
        .map(|op| match op {
            RequestOp::Txn(nested) => cost(nested),
            _ => 0,
        });
    request
        .compare
        .len()
        .max(request.success.len())
        .max(request.failure.len())
        + nested.max().unwrap_or(0)
}

fn guarded_puts(compares: usize, puts: usize) -> Txn<Branch<(), ()>> {
    txn! { if for n in 0..compares { "/c/{n}" absent } => for n in 0..puts { put "/k/{n}" = n } }
}

#[tokio::test]
async fn a_thousand_shards_are_assigned_under_one_fence_at_one_revision() -> TestResult {
    let (_etcd, client) = etcd().await;
    let assign: Txn<Branch<(Revision, u64), u64>> = txn! {
        if "/leader" value == "me" => for n in 0..1000 { put "/shard/{n:04}" = n }, revision, count prefix "/shard/";
        else => count prefix "/shard/"
    }
    .packed();
    assert_eq!(assign.clone().commit(&client).await?, Else(0));
    txn! { put "/leader" = "me" }.commit(&client).await?;
    let Then((revision, 1000)) = assign.commit(&client).await? else {
        panic!()
    };
    let shards = txn! { get prefix "/shard/" as usize }
        .commit(&client)
        .await?;
    assert_eq!(shards.len(), 1000);
    assert!(
        shards
            .iter()
            .enumerate()
            .all(|(n, shard)| (shard.value, shard.mod_revision) == (n, revision))
    );
    Ok(())
}

#[test]
fn a_transaction_that_fits_is_unchanged() {
    assert_eq!(
        request(guarded_puts(128, 128).packed()),
        request(guarded_puts(128, 128))
    );
    let chain = txn! { if "/a" absent => for n in 0..120 { put "/k/{n}" = n }; else if "/b" absent => get "/a", get "/b" };
    assert_eq!(request(chain.clone().packed()), request(chain));
}

#[test]
fn packing_leaves_room_for_one_more_op_and_compare() {
    for (compares, puts) in [
        (0, 129),
        (1, 4096),
        (1, 60_000),
        (100, 1000),
        (120, 1200),
        (125, 200),
    ] {
        let cost = cost(&request(guarded_puts(compares, puts).packed()));
        assert!(
            cost < 128,
            "{compares} compares and {puts} puts cost {cost}"
        );
    }
    assert_eq!(cost(&request(guarded_puts(126, 200).packed())), 128);
}

#[test]
fn the_largest_put_of_a_packed_arm_stays_flat() {
    let size = |n| if n == 300 { 9 } else { 1 };
    let long = txn! { for n in 0..1000 { put "/k/{n}" = vec![0; size(n)] } };
    let chain = txn! { if "/a" absent => run &long; else if "/b" absent => get "/a", get "/b" };
    for packed in [request(long.packed()), request(chain.packed())] {
        assert!(
            packed
                .success
                .iter()
                .any(|op| matches!(op, RequestOp::Put(put) if put.key == b"/k/300"))
        );
    }
}

#[test]
fn whatever_is_built_from_a_packed_transaction_is_packed() {
    let (long, short) = (
        guarded_puts(1, 500).packed(),
        txn! { if "/j" absent => put "/j" = 1 },
    );
    for built in [
        request(txn! { put "/j" = 1, run &long }),
        request(txn! { if "/a" absent || "/b" value == 1 => when true { run &long } }),
        request(long.clone().guarded_by(cond! { "/fence" exists })),
        request(short.clone().and(long.clone())),
        request(Txn::all([long, short])),
    ] {
        assert!(cost(&built) < 128, "{}", cost(&built));
    }
}

#[test]
fn a_packed_read_cannot_be_serializable() {
    let reads = txn! { for n in 0..200 { get "/k/{n}" } };
    assert_invalid(
        reads.packed().serializable().into_request(),
        "needs a flat transaction",
    );
}

#[tokio::test]
async fn too_many_ops_points_to_packed_only_where_that_helps() {
    let (_etcd, client) = etcd().await;
    for (txn, helps) in [
        (guarded_puts(1, 129), true),
        (guarded_puts(120, 200), true),
        (guarded_puts(129, 1), false),
        (guarded_puts(127, 1000), false),
        (guarded_puts(127, 1000).packed(), false),
    ] {
        let error = txn.commit(&client).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::TooManyOps);
        for words in ["`packed()`", "does not check permissions on nested ops"] {
            assert_eq!(error.to_string().contains(words), helps, "{error}");
        }
    }
    assert_eq!(count(&client, "/k/").await, 0);
}
