//! The requests that transactions become.

use support::{TestResult, assert_fails, count, etcd};
use txn_runtime::wire::{Compare, CompareResult, CompareTarget, RangeRequest, Request, RequestOp};
use txn_runtime::{Branch, Cond, ErrorKind, Outcome, Txn, cond, txn};

fn request<R>(txn: Txn<R>) -> Request {
    txn.into_request().unwrap().0
}

fn depth(request: &Request) -> usize {
    let nested = |op: &RequestOp| {
        if let RequestOp::Txn(inner) = op {
            depth(inner) + 1
        } else {
            0
        }
    };
    request
        .success
        .iter()
        .chain(&request.failure)
        .map(nested)
        .max()
        .unwrap_or(0)
}

#[test]
fn an_or_of_key_compares_negates_and_swaps_the_arms() {
    assert_eq!(
        request(txn! { if "a" absent || "b" modrev > 5 => put "k" = 1; else => get "k" }),
        request(txn! { if "a" version != 0 && "b" modrev < 6 => get "k"; else => put "k" = 1 })
    );
    assert_eq!(
        request(txn! { if !("a" value == "v" && prefix b"p" absent) => put "k" = 1 }),
        request(txn! { if "a" value == "v" && prefix b"p" absent => (); else => put "k" = 1 })
    );
}

#[test]
fn what_rust_decides_never_nests() {
    let fence = cond! { "f" exists };
    let woven = txn! {
        if fence && true && for n in 0..2 { "{n}" absent } && when false { "x" exists } && (false || "y" exists)
        => run txn! { put "a" = 1 }, { put "b" = 1 }, { if !false => for n in 0..1 { when n == 0 { delete "c" } } }
    };
    let plain = txn! { if "f" exists && "0" absent && "1" absent && "y" exists => put "a" = 1, put "b" = 1, delete "c" };
    assert_eq!(request(woven), request(plain.clone()));
    assert_eq!(request(txn! { { run plain.clone() } }), request(plain));
}

#[test]
fn an_operator_on_a_value_or_a_span_is_never_flipped() {
    let lowered = request(
        txn! { if "a" absent && !("k" value == "v") && !(prefix b"p" version > 1) => delete "k" },
    );
    let (mut level, mut compares) = (&lowered, Vec::new());
    while let [RequestOp::Txn(inner)] = if compares.is_empty() {
        &level.success[..]
    } else {
        &level.failure[..]
    } {
        compares.extend(inner.compare.iter().map(|compare| compare.result));
        level = inner;
    }
    assert_eq!(compares, [CompareResult::Equal, CompareResult::Greater]);
}

#[test]
fn a_request_with_no_ops_gets_one_that_makes_it_linearizable() {
    let hidden = RequestOp::Range(RangeRequest {
        key: b"k".to_vec(),
        count_only: true,
        ..RangeRequest::default()
    });
    let compare = Compare {
        result: CompareResult::Greater,
        target: CompareTarget::Version(0),
        key: b"k".to_vec(),
        ..Compare::default()
    };
    let bare = Request {
        compare: vec![compare],
        ..Request::default()
    };
    assert_eq!(
        request(txn! { if "k" exists }),
        Request {
            success: vec![hidden],
            ..bare.clone()
        }
    );
    assert_eq!(request(txn! { if "k" exists }.serializable()), bare);
    assert_eq!(
        request(txn! { revision }).success,
        [RequestOp::Txn(Request::default())]
    );
    assert!(
        matches!(&request(txn! { get "k" }.serializable()).success[..], [RequestOp::Range(read)] if read.serializable)
    );
}

#[tokio::test]
async fn a_long_arm_behind_three_alternatives_fits_the_op_budget() -> TestResult {
    let (_etcd, client) = etcd().await;
    let write = |puts: u32| {
        txn! { if "a" value == "x" || "b" value == "x" || "c" value == "x" => for n in 0..puts { put "/k/{n}" = n } }
    };
    txn! { put "c" = "x" }.commit(&client).await?;
    assert!(write(125).commit(&client).await?.succeeded());
    assert_eq!(count(&client, "/k/").await, 125);
    assert_fails(
        write(127).commit(&client).await,
        ErrorKind::TooManyOps,
        Outcome::NotExecuted,
        "to be at least 129",
    );
    Ok(())
}

#[tokio::test]
async fn the_deepest_request_that_is_accepted_can_be_answered() -> TestResult {
    let (_etcd, client) = etcd().await;
    let any_of = |alternatives: usize| {
        (0..alternatives).fold(
            cond! { false },
            |any: Cond, n| cond! { any || "{n}" value == "x" },
        )
    };
    let read = |alternatives| txn! { if any_of(alternatives) => (); else => get "/k" as u8 };
    assert_eq!(depth(&request(read(49))), 48);
    txn! { put "/k" = 1 }.commit(&client).await?;
    assert!(
        matches!(read(49).commit(&client).await?, Branch::Else(Some(entry)) if entry.value == 1)
    );
    support::assert_invalid(read(50).into_request(), "more than 48 levels");
    Ok(())
}

#[test]
fn a_request_that_compares_all_that_it_reads_gets_no_witness() {
    let lengths = |request: Request| {
        (
            request.compare.len(),
            request.success.len(),
            request.failure.len(),
        )
    };
    let by_span = txn! { if prefix "/p/" exists => put "/k" = 1, get "/p/a"; else => get range "/p/a".."/p/b" };
    assert_eq!(lengths(request(by_span)), (1, 2, 1));
    let many = txn! { if for n in 0..9 { "{n}" exists } => put "/k" = 1; else => for n in 0..9 { get "{n}" } };
    assert_eq!(lengths(request(many)), (9, 1, 9));
    assert_eq!(
        lengths(request(txn! { get "/a" at 1, get prefix "/p/" })),
        (0, 2, 0)
    );
    assert_eq!(
        lengths(request(txn! { put "/k" = 1, get "/a", count "/a" })),
        (1, 3, 0)
    );
}

/// The compares that etcd evaluates: those up to one that never holds.
fn evaluated(request: &Request) -> impl Iterator<Item = &Compare> {
    let is_never = |compare: &Compare| {
        compare.result == CompareResult::Less && compare.target == CompareTarget::Version(-1)
    };
    request
        .compare
        .iter()
        .take_while(move |compare| !is_never(compare))
}

#[test]
fn the_witness_of_a_span_does_not_make_etcd_load_it() {
    let value = "v".repeat(1000);
    for lowered in [
        request(txn! { for n in 0..127 { put "/k/{n}" = value }, count prefix "/p/" }),
        request(
            txn! { if "/k" absent => put "/k" = value, count prefix "/p/"; else => put "/k" = value },
        ),
        request(
            txn! { if "/k" absent => for n in 0..60 { put "/k/{n}" = value }; else => count prefix "/p/" },
        ),
    ] {
        assert!(
            lowered
                .compare
                .iter()
                .any(|compare| compare.range_end == b"/p0")
        );
        assert_eq!(evaluated(&lowered).count(), 0);
        let is_value = |op: &RequestOp| matches!(op, RequestOp::Put(put) if !put.value.is_empty());
        assert!(
            !lowered.success.iter().any(is_value),
            "a value is sent twice"
        );
    }
}
