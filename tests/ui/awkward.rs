//! Calls that must compile with no lint, on editions 2021 and 2024, whatever the crates are named.

#![deny(warnings, clippy::pedantic)]

use std::num::ParseIntError;
use std::rc::Rc;
use std::time::Duration;

use crate::etcd::testing::MemoryKv;
use crate::etcd::{Branch, Cond, Entry, Key, Text, Txn, cond, txn};

/// The expansion must not lean on names that a user can shadow.
#[allow(dead_code, non_camel_case_types)]
mod shadowed {
    struct Ok;
    struct Vec;
    struct String;
    struct Option;
    mod core {}
    mod std {}

    macro_rules! format {
        () => {};
    }
    format!();

    pub(crate) fn build(x1: u8, x2: &str) -> impl ::std::fmt::Display {
        crate::etcd::txn! { if "/{x1}" absent => put x2 = x1, for x3 in 0..x1 { get "/{x3}" } }
    }
}

fn keywords(
    key: &str,
    value: &str,
    lease: i64,
    version: i64,
    limit: usize,
) -> impl std::fmt::Display {
    let (prefix, range, count, keys, revision) = ("p/", "r", "c", "k/", 1);
    txn! {
        if key value == value && value version == version && (prefix) lease == lease
        => delete prefix prefix, get (range) at revision, count count, keys prefix keys limit limit, put key = value lease lease
    }
}

macro_rules! bump {
    ($key:expr, $by:expr, $kind:ty, $guard:expr) => {
        txn! { if $guard && $key modrev < $by * 2 => put $key = $by; else => get $key as $kind }
    };
}

fn fragments(n: i64, fence: &Cond) -> Txn<Branch<(), Option<Entry<i64>>>> {
    bump!("/n/{n}", n + 1, i64, fence)
}

fn locals(
    pairs: &[(String, Option<u8>)],
    flag: bool,
    small: u8,
) -> Txn<Branch<Vec<Option<u64>>, ()>> {
    const RATIO: Key<Text<f32>> = Key::new("/ratio");
    txn! {
        if !flag && { small > 1 } && for (key, _) in pairs { key absent || key version == (i64::from(small)) }
            && when flag { "/a" lease == None } && match small { 0 => { true }, _ => { !("/b" exists) } }
        => put RATIO = Text(0.5), for (key, value) in pairs {
            match value { Some(value) if *value > 0 => { put key = *value + 1 }, Some(_) | None => {} },
            when let Some(0) = value { delete &key[1..] returning count }
        };
        else => for _ in 0..1 { when flag { when !flag { delete r"{raw}" } } }
    }
}

async fn spawned(kv: MemoryKv) -> Result<bool, ParseIntError> {
    let later = |text: &'static str| async move { text };
    let write = txn! { if "/a" absent => put Rc::<str>::from("k") = later("5").await.parse::<u8>()?, get later("j").await };
    Ok(write.commit(&kv).await.is_ok_and(|arm| arm.succeeded()))
}

fn on_redis(ttl: Duration, keys: &[&str]) -> crate::redis::Txn<Branch<(), Vec<Option<u8>>>> {
    crate::redis::txn! { if "k" absent => put "k" = 1 ttl ttl; else => for key in keys { get key as u8 } }
}

/// Builds each, and commits one from a spawned task.
///
/// # Panics
/// If any of them comes out wrong.
pub(crate) fn check() {
    assert_eq!(
        shadowed::build(1, "k").to_string(),
        r#"if "/1" absent => put "k" = <1 byte>, get "/0""#
    );
    assert!(
        keywords("k", "v", 1, 2, 3)
            .to_string()
            .contains(r#"delete prefix "p/", get "r" at 1"#)
    );
    assert!(
        fragments(1, &cond! { true })
            .to_string()
            .starts_with(r#"if "/n/1" modrev < 4 "#)
    );
    assert!(
        locals(&[("/k".into(), Some(0))], false, 2)
            .to_string()
            .ends_with(r#"delete "k" returning count"#)
    );
    assert!(
        on_redis(Duration::from_secs(1), &["a"])
            .to_string()
            .ends_with(r#"else => get "a""#)
    );
    let runtime = tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap();
    assert_eq!(
        runtime
            .block_on(runtime.spawn(spawned(MemoryKv::new())))
            .unwrap(),
        Ok(true)
    );
}
