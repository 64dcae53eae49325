//! What is refused before anything is sent.

use support::spy::Spy;
use support::{TestResult, assert_fails, assert_invalid, etcd};
use txn_runtime::{Branch, ErrorKind, Outcome, Txn, cond, txn};

fn put(key: &str) -> Txn<()> {
    txn! { put key = "v" }
}

/// `txn` as a nested transaction.
fn nested(txn: Txn<()>) -> Txn<Branch<(), ()>> {
    txn! { if "/guard" absent => run txn }
}

#[tokio::test]
async fn every_overlap_is_refused_however_it_is_hidden() {
    let (_etcd, client) = etcd().await;
    let spy = Spy::on(&client);
    let rivals = [
        put("/k"),
        txn! { delete "/k" },
        txn! { delete prefix "/" },
        txn! { delete range "/a".."/z" },
        txn! { delete range "/a"..="/k" },
        txn! { delete range ("/k"..) },
        txn! { delete range .."/l" },
        txn! { delete range (..) },
    ];
    for rival in rivals {
        for (a, b) in [(put("/k"), rival.clone()), (rival, put("/k"))] {
            let (a, b) = (|| a.clone(), || b.clone());
            macro_rules! refused {
                ($($txn:expr),* $(,)?) => { $(assert_invalid($txn.commit(&spy).await, "\"/k\" is put");)* };
            }
            refused!(
                txn! { run a(), run b() },
                txn! { run nested(a()), run b() },
                txn! { run a(), run nested(b()) },
                txn! { { if "/x" absent => run a() }, { if "/x" exists => run b() } },
                txn! { for part in [a(), put("\0"), b()].into_iter().step_by(2) { run part } },
                txn! { if "/x" exists => (); else if "/y" exists => (); else => run a(), { if "/z" exists => (); else => run b() } },
                nested(a()).and(nested(b())),
                Txn::all([a(), b()].map(nested)),
            );
        }
    }
    assert_eq!(spy.take(), []);
}

#[tokio::test]
async fn the_legal_overlaps_run() -> TestResult {
    let (_etcd, client) = etcd().await;
    txn! { delete "/k", delete "/k", delete prefix "/", delete range (..) }
        .commit(&client)
        .await?;
    txn! { put "/k" = 1, delete range "/a".."/k", delete range ("/k\0"..), delete prefix "/k/" }
        .commit(&client)
        .await?;
    let flip = txn! { if "/k" exists => delete range (..); else => put "/k" = 1 };
    assert!(flip.clone().commit(&client).await?.succeeded());
    assert!(
        !txn! { count "/other", run flip }
            .commit(&client)
            .await?
            .1
            .succeeded()
    );
    let copied = txn! { if "/a" value == "x" || "/k" value == "1" => put "/k" = 2; else if "/b" exists => put "/k" = 3; else => delete "/k" };
    assert!(copied.commit(&client).await?.succeeded());
    Ok(())
}

#[test]
fn zero_and_empty_do_not_pass_for_unset() {
    let (empty, zero, none) = ("", 0, 0_usize);
    assert_invalid(txn! { get empty }.into_request(), "a key is empty");
    assert_invalid(
        txn! { if true || empty absent }.into_request(),
        "a key is empty",
    );
    assert_invalid(txn! { delete prefix empty }.into_request(), "range (..)");
    assert_invalid(
        txn! { delete range empty.."z" }.into_request(),
        "range ..end",
    );
    assert_invalid(
        txn! { get prefix "/p/" limit none }.into_request(),
        "prefix \"/p/\" has `limit 0`",
    );
    assert_invalid(
        txn! { get "/k" at zero }.into_request(),
        "\"/k\" has `at 0`",
    );
    assert_invalid(txn! { count "/k" at zero - 1 }.into_request(), "`at -1`");
}

#[test]
fn etcds_open_end_is_refused_as_the_end_of_a_range() {
    let (start, end) = ("/k", "\0");
    macro_rules! refused {
        ($words:literal: $($span:tt)*) => {
            assert_invalid(txn! { if $($span)* absent => put "/a" = 1 }.into_request(), $words);
            assert_invalid(txn! { if true || $($span)* value == 1 }.into_request(), $words);
            assert_invalid(txn! { get $($span)* limit 1 }.into_request(), $words);
            assert_invalid(txn! { count $($span)* }.into_request(), $words);
            assert_invalid(txn! { delete $($span)* }.into_request(), $words);
        };
    }
    refused!("`range (\"/k\"..)`": range start..end);
    refused!("`range (\"/k\"..)`": range start..=end);
    refused!("`range (k..)`": range start..end);
    refused!("`range (..)`": range ..end);
    refused!("`range (..)`": range end..end);
}

#[test]
fn serializable_is_for_flat_reads() {
    assert_invalid(
        txn! { if "/a" exists => get "/a"; else => delete "/k" }
            .serializable()
            .into_request(),
        "writes \"/k\"",
    );
    assert_invalid(
        txn! { get "/a", { if "/b" exists } }
            .serializable()
            .into_request(),
        "nests",
    );
}

#[test]
fn only_a_lone_if_with_no_write_in_its_else_merges() {
    let beside = txn! { put "/a" = 1, { if "/b" absent } };
    assert_invalid(
        beside.and(nested(put("/c"))).into_request(),
        "ops beside its `if`",
    );
    let writes = txn! { if "/a" absent => (); else if "/b" absent => delete "/k" };
    assert_invalid(
        Txn::all([writes]).into_request(),
        "writes \"/k\" in its `else`",
    );
}

#[test]
fn a_transaction_holds_65536_compares_and_ops() {
    let sized = |ops: u32| txn! { if for n in 0..1000 { "/c/{n}" absent } => for n in 0..ops { put "/k/{n}" = "" } };
    assert_eq!(
        sized(64_536).into_request().unwrap().0.success.len(),
        64_536
    );
    assert_invalid(sized(64_537).into_request(), "more than 65536");
    assert_invalid(
        txn! { if for n in 0..70_000 { "{n}" absent } }.into_request(),
        "more than 65536",
    );
}

#[test]
fn a_condition_that_would_explode_is_refused() {
    let pair = |n: u32| cond! { ("a{n}" value == "x" || "b{n}" value == "x") };
    assert_invalid(
        txn! { if for n in 0..20 { pair(n) } => put "k" = 1 }.into_request(),
        "simplify the condition",
    );

    let big = vec![0_u8; 1 << 20];
    let copies = txn! { if for n in 0..8 { pair(n) } => put "k" = big };
    assert_fails(
        copies.into_request(),
        ErrorKind::TooLarge,
        Outcome::NotExecuted,
        "32 MiB of copies",
    );

    let doubled = (0..200).fold(cond! { "k" exists }, |all, _| cond! { all && all });
    assert_invalid(txn! { if doubled }.into_request(), "more than 65536");
    let deep = (0..10_000).fold(
        cond! { "k" exists },
        |inner, n| cond! { !(inner && "{n}" value == "x") },
    );
    assert_invalid(txn! { if deep }.into_request(), "levels deep");
}
