//! What each compare means.

use support::{TestResult, etcd, lease};
use txn_runtime::etcd_client::Client;
use txn_runtime::{BigEndian, Cond, Entry, LeaseId, cond, txn};

async fn holds(client: &Client, test: Cond) -> bool {
    txn! { if test }.commit(client).await.unwrap().succeeded()
}

/// Whether `==`, `!=`, `<`, `<=`, `>` and `>=` hold, in that order.
macro_rules! six {
    ($client:ident, [$($left:tt)*], $right:expr) => {
        txn! {
            { if $($left)* == $right }, { if $($left)* != $right }, { if $($left)* < $right },
            { if $($left)* <= $right }, { if $($left)* > $right }, { if $($left)* >= $right }
        }
        .commit(&$client)
        .await
        .map(|all| <[_; 6]>::from(all).map(|one| one.succeeded()))?
    };
}

const BELOW: [bool; 6] = [false, true, true, true, false, false];
const EQUAL: [bool; 6] = [true, false, false, true, false, true];
const ABOVE: [bool; 6] = [false, true, false, false, true, true];

macro_rules! around {
    ($client:ident, $left:tt, $stored:expr) => {
        assert_eq!(six!($client, $left, $stored + 1), BELOW);
        assert_eq!(six!($client, $left, $stored), EQUAL);
        assert_eq!(six!($client, $left, $stored - 1), ABOVE);
    };
}

#[tokio::test]
async fn each_field_takes_each_operator_on_a_key_a_prefix_and_a_range() -> TestResult {
    let (_etcd, client) = etcd().await;
    let id = lease(&client).await;
    let created = txn! { put "/p/a" = "x", put "/p/b" = "x", put "/q" = "z", revision }
        .commit(&client)
        .await?
        .get();
    let changed = txn! { put "/p/a" = "m" lease id, put "/p/b" = "m" lease id, revision }
        .commit(&client)
        .await?
        .get();
    macro_rules! fields {
        ($($target:tt)*) => {
            around!(client, [$($target)* version], 2);
            around!(client, [$($target)* createrev], created);
            around!(client, [$($target)* modrev], changed);
            around!(client, [$($target)* lease], id);
            for (given, expected) in [("m\0", BELOW), ("m", EQUAL), ("l\u{10ffff}", ABOVE)] {
                let tests = [
                    cond! { $($target)* value == given }, cond! { $($target)* value != given },
                    cond! { $($target)* value < given }, cond! { $($target)* value <= given },
                    cond! { $($target)* value > given },
                ];
                for (test, expected) in tests.into_iter().zip(expected) {
                    assert_eq!(holds(&client, test.clone()).await, expected, "{test:#}");
                }
            }
        };
    }
    fields!("/p/a");
    fields!(prefix "/p/");
    fields!(range "/p/a".."/q");
    assert_eq!(six!(client, ["/p/a" value], "m"), EQUAL);
    assert_eq!(six!(client, ["/p/a" value], "n"), BELOW);
    assert_eq!(six!(client, ["/p/a" value], ""), ABOVE);
    Ok(())
}

#[tokio::test]
async fn value_compare_is_false_on_a_missing_key_and_numbers_are_zero() -> TestResult {
    let (_etcd, client) = etcd().await;
    assert_eq!(six!(client, ["/k" value], ""), [false; 6]);
    assert!(
        holds(
            &client,
            cond! { !("/k" value == "v") && !("/k" value != "v") && !("/k" value >= "") }
        )
        .await
    );
    assert!(!holds(&client, cond! { prefix "/none/" value != "v" }).await);
    assert_eq!(six!(client, ["/k" modrev], 0), EQUAL);
    assert_eq!(six!(client, [prefix "/none/" version], 0), EQUAL);
    assert!(
        holds(
            &client,
            cond! { "/k" absent && prefix "/none/" absent && "/k" lease == None }
        )
        .await
    );
    assert!(!holds(&client, cond! { "/k" exists || range (..) exists }).await);
    Ok(())
}

#[tokio::test]
async fn a_compare_on_a_span_must_hold_for_every_key() -> TestResult {
    let (_etcd, client) = etcd().await;
    txn! { put "/p/1" = "a", put "/p/2" = "b" }
        .commit(&client)
        .await?;
    assert!(
        !holds(
            &client,
            cond! { prefix "/p/" value == "a" || prefix "/p/" value != "a" }
        )
        .await
    );
    assert!(
        holds(
            &client,
            cond! { !(prefix "/p/" value == "a") && prefix "/p/" exists }
        )
        .await
    );
    assert!(
        holds(
            &client,
            cond! { range "/p/1".."/p/2" value == "a" && range ("/p/2"..) value == "b" }
        )
        .await
    );
    assert!(!holds(&client, cond! { range "/p/1"..="/p/2" value == "a" }).await);
    Ok(())
}

#[tokio::test]
async fn at_least_and_at_most_are_exact_at_the_ends_of_i64() -> TestResult {
    let (_etcd, client) = etcd().await;
    txn! { put "/k" = "v" }.commit(&client).await?;
    assert_eq!(six!(client, ["/k" modrev], i64::MAX), BELOW);
    assert_eq!(six!(client, ["/k" lease], i64::MIN), ABOVE);
    assert_eq!(six!(client, ["/missing" version], i64::MAX), BELOW);
    Ok(())
}

#[tokio::test]
async fn unchanged_since_takes_what_a_get_returned() -> TestResult {
    let (_etcd, client) = etcd().await;
    let nothing: Option<Entry> = txn! { get "/k" }.commit(&client).await?;
    assert!(
        holds(
            &client,
            cond! { "/k" unchanged since nothing && "/k" unchanged since None }
        )
        .await
    );
    let seen = txn! { put "/k" = "v", get "/k" as String }
        .commit(&client)
        .await?;
    let entry = seen.clone().unwrap();
    assert!(!holds(&client, cond! { "/k" unchanged since nothing }).await);
    let unchanged = cond! { "/k" unchanged since &seen && "/k" unchanged since seen.as_ref() && "/k" unchanged since entry };
    assert!(holds(&client, unchanged.clone()).await);
    txn! { put "/k" = "v" }.commit(&client).await?;
    assert!(!holds(&client, unchanged).await);
    Ok(())
}

#[tokio::test]
async fn an_entrys_newtypes_go_back_into_compares() -> TestResult {
    let (_etcd, client) = etcd().await;
    let id = LeaseId::from(lease(&client).await);
    let entry = txn! { put "/k" = BigEndian(256_u64) lease Some(id), get "/k" }
        .commit(&client)
        .await?
        .unwrap();
    assert_eq!(
        (entry.lease, entry.version.to_string()),
        (Some(id), "1".to_owned())
    );
    let same = cond! {
        "/k" version == entry.version && "/k" modrev == &entry.mod_revision && "/k" createrev == entry.create_revision
            && "/k" lease == entry.lease && "/k" value > BigEndian(9_u64)
    };
    assert!(holds(&client, same).await);
    Ok(())
}

#[tokio::test]
async fn a_nested_if_sees_the_store_as_it_was_and_a_get_sees_the_write() -> TestResult {
    let (_etcd, client) = etcd().await;
    let write = txn! { put "/k" = "v" };
    let ((), test, read) = txn! { run write, { if "/k" absent }, get "/k" }
        .commit(&client)
        .await?;
    assert!(test.succeeded());
    assert_eq!(read.unwrap().value, b"v");
    Ok(())
}
