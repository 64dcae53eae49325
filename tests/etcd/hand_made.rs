//! A caller's own compares and ops, through `from_wire`.

use support::{TestResult, assert_invalid, count, etcd, value};
use txn_runtime::Branch::{Else, Then};
use txn_runtime::wire::{
    Compare, CompareResult, CompareTarget, DeleteRangeRequest, PutRequest, RangeRequest, Request,
    RequestOp, ResponseOp,
};
use txn_runtime::{Cond, Kv, Store, Txn, txn};

fn absent(key: &str) -> Compare {
    Compare {
        key: key.into(),
        ..Compare::default()
    }
}

fn put_request(key: &str) -> PutRequest {
    PutRequest {
        key: key.into(),
        value: "v".into(),
        ..PutRequest::default()
    }
}

fn put(key: &str) -> RequestOp {
    RequestOp::Put(put_request(key))
}

fn read(key: &str) -> RangeRequest {
    RangeRequest {
        key: key.into(),
        ..RangeRequest::default()
    }
}

fn get(key: &str) -> RequestOp {
    RequestOp::Range(read(key))
}

fn delete_from(key: &str) -> RequestOp {
    RequestOp::DeleteRange(DeleteRangeRequest {
        key: key.into(),
        range_end: vec![0],
        prev_kv: false,
    })
}

fn nested(compare: Vec<Compare>, success: Vec<RequestOp>, failure: Vec<RequestOp>) -> RequestOp {
    RequestOp::Txn(Request {
        compare,
        success,
        failure,
    })
}

fn spliced(request: Request) -> Txn<txn_runtime::Branch<Vec<ResponseOp>, Vec<ResponseOp>>> {
    txn! {
        if for compare in request.compare { Cond::from_wire(compare) }
        => for op in request.success { run Txn::from_wire(op) };
        else => for op in request.failure { run Txn::from_wire(op) }
    }
}

#[tokio::test]
async fn a_callers_own_lists_get_the_replies_that_etcd_gives_them() -> TestResult {
    let ((_ours, ours), (_theirs, theirs)) = (etcd().await, etcd().await);
    let unequal = Compare {
        result: CompareResult::NotEqual,
        target: CompareTarget::Value("x".into()),
        ..absent("/a")
    };
    let inner = || {
        nested(
            vec![unequal.clone()],
            vec![get("/a")],
            vec![nested(vec![], vec![put("/b"), get("/b")], vec![])],
        )
    };
    let request = Request {
        compare: vec![absent("/a"), absent("/b")],
        success: vec![put("/a"), inner()],
        failure: vec![get("/b"), inner(), delete_from("/c")],
    };
    assert_eq!(spliced(request.clone()).into_request()?.0, request);
    let (first, second) = (
        theirs.execute(request.clone()).await?,
        theirs.execute(request.clone()).await?,
    );
    assert_eq!(
        spliced(request.clone()).commit(&ours).await?,
        Then(first.responses)
    );
    assert_eq!(
        spliced(request).commit(&ours).await?,
        Else(second.responses)
    );
    Ok(())
}

#[tokio::test]
async fn a_nested_op_stays_inside_its_namespace() -> TestResult {
    let (_etcd, client) = etcd().await;
    txn! { put "/k" = "outside", put "z" = "outside" }
        .commit(&client)
        .await?;
    let tenant = Store::new(client.clone()).namespace("t");
    let op = nested(
        vec![absent("/k")],
        vec![
            nested(vec![], vec![put("/k"), delete_from("/l")], vec![]),
            get("/k"),
        ],
        vec![],
    );
    let ResponseOp::Txn(reply) = Txn::from_wire(op).commit(&tenant).await? else {
        panic!()
    };
    assert!(
        matches!(&reply.responses[..], [_, ResponseOp::Range(read)] if read.kvs[0].key == b"/k")
    );
    assert_eq!(value(&client, "t/k").await.unwrap(), "v");
    assert_eq!(value(&client, "/k").await.unwrap(), "outside");
    assert_eq!(count(&client, "z").await, 1);
    Ok(())
}

#[test]
fn hand_made_ops_get_the_same_checks() {
    let wrapped = |op| nested(vec![], vec![], vec![op]);
    for (op, words) in [
        (put(""), "a key is empty"),
        (wrapped(delete_from("")), "is empty"),
        (nested(vec![absent("")], vec![], vec![]), "a key is empty"),
        (
            nested(
                vec![],
                vec![wrapped(put("/k")), wrapped(delete_from("/"))],
                vec![],
            ),
            "also deleted",
        ),
        (
            wrapped(RequestOp::Put(PutRequest {
                ignore_lease: true,
                lease: 5000,
                ..put_request("/k")
            })),
            "both `ignore_lease` and a `lease`",
        ),
        (
            RequestOp::Put(PutRequest {
                ignore_value: true,
                ..put_request("/k")
            }),
            "both `ignore_value` and a `value`",
        ),
        (
            RequestOp::Range(RangeRequest {
                limit: -1,
                ..read("/k")
            }),
            "negative",
        ),
        (
            (0..60).fold(get("/k"), |op, _| wrapped(op)),
            "more than 48 levels",
        ),
        (
            (0..1000).fold(get("/k"), |op, _| wrapped(op)),
            "more than 128 levels",
        ),
    ] {
        assert_invalid(Txn::from_wire(op).into_request(), words);
    }
    assert_invalid(
        txn! { put "/k" = 1, run Txn::from_wire(wrapped(put("/k"))) }.into_request(),
        "put twice",
    );
    assert_invalid(
        txn! { if Cond::from_wire(absent("")) }.into_request(),
        "a key is empty",
    );
}

#[test]
fn a_serializable_read_is_so_only_while_it_stands_alone() -> TestResult {
    let stale = RequestOp::Range(RangeRequest {
        serializable: true,
        ..read("/k")
    });
    let txn = Txn::from_wire(stale.clone());
    assert_eq!(txn! { run &txn }.into_request()?.0.success, [get("/k")]);
    assert_eq!(txn.into_request()?.0.success, [stale]);
    Ok(())
}
