//! `when … else`, and `run` of a borrowed transaction.

use support::{TestResult, etcd, value};
use txn_runtime::Branch::{Else, Then};
use txn_runtime::{Entry, Txn, cond, txn};

#[tokio::test]
async fn a_flag_picks_returning_prev() -> TestResult {
    let (_etcd, client) = etcd().await;
    let set = |new: &str, wants_old: bool| -> Txn<Option<Option<Entry<String>>>> {
        txn! { when wants_old { put "/k" = new returning prev as String } else { put "/k" = new } }
    };
    assert_eq!(set("a", true).commit(&client).await?, Some(None));
    assert_eq!(set("b", false).commit(&client).await?, None);
    let old = set("c", true).commit(&client).await?;
    assert_eq!(old.flatten().unwrap().value, "b");
    Ok(())
}

#[tokio::test]
async fn an_option_picks_between_create_and_swap() -> TestResult {
    let (_etcd, client) = etcd().await;
    let set = |expected: Option<&str>, new: &str| {
        txn! { if when let Some(old) = expected { "/k" value == old } else { "/k" absent } => put "/k" = new }
    };
    assert_eq!(set(Some("a"), "x").commit(&client).await?, Else(()));
    assert_eq!(set(None, "a").commit(&client).await?, Then(()));
    assert_eq!(set(None, "x").commit(&client).await?, Else(()));
    assert_eq!(set(Some("a"), "b").commit(&client).await?, Then(()));
    assert_eq!(value(&client, "/k").await.unwrap(), "b");
    Ok(())
}

#[tokio::test]
async fn a_chain_yields_an_option_only_if_an_arm_is_silent_or_missing() -> TestResult {
    let (_etcd, client) = etcd().await;
    txn! { put "/a/1" = 1, put "/b/1" = 1, put "/b/2" = 1 }
        .commit(&client)
        .await?;
    for (n, expected) in [
        (0, (1, Some(1), 0)),
        (1, (2, Some(2), 0)),
        (2, (3, None, 1)),
    ] {
        let chains: Txn<(u64, Option<u64>, u64)> = txn! {
            when n == 0 { count prefix "/a/" } else when n == 1 { count prefix "/b/" } else { count prefix "/" },
            when n == 0 { count prefix "/a/" } else when n == 1 { count prefix "/b/" },
            when n < 2 { delete "/late" } else { put "/late" = 1 },
            count "/late"
        };
        assert_eq!(chains.commit(&client).await?, expected);
    }
    Ok(())
}

#[test]
fn only_the_tests_up_to_the_chosen_arm_and_its_operands_are_evaluated() {
    let log = std::cell::RefCell::new(String::new());
    let note = |name: &'static str| {
        log.borrow_mut().push_str(name);
        name
    };
    let chosen = txn! {
        when note("a").is_empty() { delete note("b") } else when note("c") == "c" { delete note("d") }
        else when note("e").is_empty() { delete note("f") } else { delete note("g") }
    };
    assert_eq!(chosen.to_string(), r#"delete "d""#);
    assert_eq!(log.into_inner(), "acd");
}

#[test]
fn a_when_with_an_else_can_stand_beside_or() {
    let either =
        |flag| cond! { "/a" exists || when flag { "/b" exists } else { false } }.to_string();
    assert_eq!(either(true), r#""/a" exists || "/b" exists"#);
    assert_eq!(either(false), r#""/a" exists"#);
}

#[test]
fn the_else_of_an_if_still_follows_a_when() {
    let both = txn! { if "/a" exists => when false { delete "/b" } else { delete "/c" }; else => when true { delete "/d" } };
    assert_eq!(
        both.to_string(),
        r#"if "/a" exists => delete "/c"; else => delete "/d""#
    );
}

#[tokio::test]
async fn run_takes_a_borrowed_transaction() -> TestResult {
    let (_etcd, client) = etcd().await;
    let reads = [txn! { keys prefix b"/k" }, txn! { keys prefix b"/j" }];
    let (first, all) = txn! { put "/k" = 1, run &reads[0], for read in &reads { run read } }
        .commit(&client)
        .await?;
    assert_eq!(
        (first.len(), all[0].is_empty(), all[1].is_empty()),
        (1, false, true)
    );
    Ok(())
}
