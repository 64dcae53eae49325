//! Redis transactions that the compiler checks.
//!
//! [`txn!`] makes one atomic round trip with a typed result. Commit it on a [`Store`], a
//! `MultiplexedConnection` or a `ConnectionManager`, to Redis 7 or later or to Valkey:
//!
//! ```no_run
//! use std::time::Duration;
//! use txn_redis::Branch::{Else, Then};
//! use txn_redis::{Store, txn};
//!
//! # async fn claim() -> Result<(), Box<dyn std::error::Error>> {
//! let store = Store::connect("redis://127.0.0.1").await?;
//! let (job, me) = (7, "worker-1");
//! let claim = txn! {
//!     if "owner:{job}" absent => put "owner:{job}" = me ttl Duration::from_secs(30);
//!     else => get "owner:{job}" as String
//! };
//! match claim.commit(&store).await? {
//!     Then(()) => println!("claimed"),
//!     Else(holder) => println!("held by {holder:?}"),
//! }
//! # Ok(()) }
//! ```
//!
//! That shape is sent as one `SET … NX GET`, and any other as one call of a cached script.
//!
//! # Conditions
//!
//! | Write | Holds if |
//! |---|---|
//! | `k absent`, `k exists` | the key is missing, or is there |
//! | `k value == v`, also `!=`, `<`, `<=`, `>`, `>=` | the stored bytes compare so; never on a missing key |
//! | `flag`, `guard.held()` | this `bool` or [`Cond`] does |
//!
//! Join tests with `&&` and `||`, and negate with `!( )`. Every test sees the keys as they were
//! before the transaction.
//!
//! # Ops
//!
//! | Write | Yields |
//! |---|---|
//! | `put k = v`, then `ttl duration` or `keep ttl` | nothing |
//! | `delete k` | nothing |
//! | either of them, then `returning prev as V` | `Option<V>` |
//! | `get k as V` | `Option<V>` |
//! | `run other`, `{ if … }` | what that transaction yields |
//! | `for x in xs { … }`, `when flag { … }`, `match x { … }` | a `Vec`, an `Option`, the arm's value |
//! | `when flag { … } else { … }` | the arm's value, or an `Option` if an arm yields nothing |
//!
//! A list of ops yields `()`, its one value, or a tuple. An `if` yields a [`Branch`]. Redis decides
//! `if`; Rust decides `for`, `when` and `match`, also in conditions. String literals interpolate, in
//! a key as in [`key!`]. Every key must hold a string or be missing.
//!
//! [`Store`] has compare-and-swap loops, an STM and locks. It works on one server, under sentinels and on
//! a cluster, and reports a write only once the replicas have it. The feature `json` adds the `Json` codec.

#![cfg_attr(docsrs, feature(doc_cfg))]

mod build;
mod command;
mod compare;
mod cond;
mod connect;
mod failure;
mod op;
mod read;
mod send;
mod store;
mod txn;

pub use cond::Cond;
pub use connect::Options;
pub use redis;
pub use send::SendsOnce;
pub use store::{Guard, Store, Tx};
pub use txn::{Destination, Txn};
pub use txn_core::branch::Branch;
#[cfg(feature = "json")]
pub use txn_core::codec::Json;
pub use txn_core::codec::{BigEndian, ByteOrdered, Decode, Encode, Text};
pub use txn_core::error::{BoxError, Error, ErrorKind, Outcome};
pub use txn_core::key::{AsKey, DeclaredKey, Holds, Key, KeyFor, KeyText};

/// Makes a [`Txn`]: one atomic round trip, with a typed result. The [front page](crate) has the syntax.
///
/// ```
/// use txn_redis::{Branch, Txn, txn};
///
/// fn advance(from: &str, to: &str) -> Txn<Branch<(), Option<String>>> {
///     txn! { if "phase" value == from => put "phase" = to keep ttl; else => get "phase" as String }
/// }
/// ```
#[macro_export]
macro_rules! txn {
    ($($body:tt)*) => {
        $crate::__private::redis_txn! { $crate $($body)* }
    };
}

/// Makes a [`Cond`]: what can follow `if` in [`txn!`], as a value to pass around.
///
/// ```
/// use txn_redis::{cond, txn};
///
/// let writable = cond! { "frozen" absent && "phase" value == "serving" };
/// let write = txn! { if writable => put "k" = "v" };
/// ```
#[macro_export]
macro_rules! cond {
    ($($condition:tt)*) => {
        $crate::__private::redis_cond! { $crate $($condition)* }
    };
}

/// Makes a [`KeyText`]: a key that is filled in as it is in [`txn!`], for a method or a variable.
///
/// | Placeholder | Stores | If its text is empty, or holds the separator |
/// |---|---|---|
/// | `{id}`, `{id:08}` | one segment | The call that gets the key is [`Invalid`](ErrorKind::Invalid). |
/// | `{name:%}` | one segment, with `%`, `/` and `:` escaped | It is escaped. Empty text is `Invalid`. |
/// | `{root..}` | the text as it is | It is stored. |
///
/// The separator is `/` if the string has one, or else `:` if it has that. With neither, it is `:`.
///
/// ```
/// use txn_redis::key;
///
/// let (root, db, id) = ("apps:shop", "sales:eu", 7);
/// assert_eq!(key!("{root..}:{db:%}:{id:04}").to_string(), "apps:shop:sales%3Aeu:0007");
/// ```
#[macro_export]
macro_rules! key {
    ($($string:tt)*) => {
        $crate::__private::redis_key! { $crate $($string)* }
    };
}

/// Declares a keyspace. Each entry becomes a struct that is a typed key, and the enum has a variant
/// for each. Two patterns that one key can match do not compile.
///
/// ```
/// use txn_redis::{Txn, keys, txn};
///
/// keys! {
///     pub enum Cache {
///         Visits { user: String } = "visits:{{{user:%}}}" => u64;
///     }
/// }
///
/// let visits = Visits::new("ann");
/// assert_eq!(visits.to_string(), "visits:{ann}");
/// let read: Txn<Option<u64>> = txn! { get visits };
/// ```
///
/// | Write | For |
/// |---|---|
/// | `Name { parts } = "pattern" => Value;` | a key that holds a `Value`. The pattern is as in [`key!`]. |
/// | `Name = "pattern" => Value;` | one that has no parts |
/// | `Name { parts } = "pattern";` | a *directory*, which can name a lock |
/// | `#[shadows(Other)]` before an entry | an overlap with `Other`, which this entry wins |
///
/// A part is a `String`, an integer, or any type with `Display`, `FromStr`, `Clone`, `Debug`, `Eq` and `Hash`.
/// Each struct has `new`, `parse` and `Display`.
#[macro_export]
macro_rules! keys {
    ($($block:tt)*) => {
        $crate::__private::redis_keys! { $crate $($block)* }
    };
}

/// What the macros expand to. Any release may change it.
#[doc(hidden)]
pub mod __private {
    pub use txn_core::key::expansion as keys;
    pub use txn_core::operands::*;
    pub use txn_core::plan::{Relation, Terms, all, any, not};
    pub use txn_macros::{redis_cond, redis_key, redis_keys, redis_txn};

    pub use crate::build::*;
    pub use crate::compare::Compare;
    pub use crate::op::Op;
    pub use crate::read::{Reader, Readers};
}
