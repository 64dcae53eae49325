//! etcd transactions that the compiler checks.
//!
//! [`txn!`] makes one atomic request with a typed result. Commit it with a [`Store`] from
//! `Store::connect`, or with your own `etcd_client::Client`, and match on the arm that ran:
//!
//! ```
//! use txn_runtime::Branch::{Else, Then};
//! use txn_runtime::txn;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), txn_runtime::Error> {
//! # let store = txn_runtime::Store::new(txn_runtime::testing::MemoryKv::new());
//! let (job, me) = (7, "worker-1");
//! let claim = txn! {
//!     if "/owner/{job}" absent => put "/owner/{job}" = me, delete "/queue/{job}", revision;
//!     else => get "/owner/{job}" as String
//! };
//! match claim.commit(&store).await? {
//!     Then(revision) => println!("claimed at {revision}"),
//!     Else(holder) => println!("held by {holder:?}"),
//! }
//! # Ok(()) }
//! ```
//!
//! # Conditions
//!
//! | Write | Holds if |
//! |---|---|
//! | `k absent`, `k exists` | the key is missing, or is there |
//! | `k value == v` | the stored value compares so; never on a missing key |
//! | `k modrev == r`, also `createrev`, `version`, `lease` | the field compares so; it is 0 on a missing key |
//! | `k unchanged since seen` | the key is as a `get` returned it |
//! | `prefix p …`, `range a..b …` | the test holds for every key there |
//! | `flag`, `guard.held()` | this `bool` or [`Cond`] does |
//!
//! Fields take `==`, `!=`, `<`, `<=`, `>` and `>=`. Join tests with `&&` and `||`, and negate with `!( )`.
//!
//! # Ops
//!
//! | Write | Yields |
//! |---|---|
//! | `put k = v`, then `lease id`, `keep lease` or `ttl duration` | nothing |
//! | `delete k`, `delete prefix p` | nothing |
//! | either of them, then `returning prev` | what was there |
//! | `get k as V` | `Option<`[`Entry<V>`]`>` |
//! | `get prefix p as V`, then `limit n`, `order by modrev desc`, `where modrev > r`, `at r` | [`Page<V>`] |
//! | `keys prefix p`, `count prefix p` | `Page<()>`, `u64` |
//! | `revision` | [`Revision`] |
//! | `run other`, `{ if … }` | what that transaction yields |
//!
//! A list of ops yields `()`, its one value, or a tuple. An `if` yields a [`Branch`]. String
//! literals interpolate, in a key as in [`key!`], and operands are borrowed. [`Key`] gives a key a
//! type, and [`Encode`] lists the types that a value can have.
//!
//! # Deciding in Rust
//!
//! etcd decides `if`. Rust decides `for`, `when`, `when … else` and `match`, while it builds
//! the request:
//!
//! ```
//! # use txn_runtime::{Entry, txn};
//! # let (seen, lease): (Vec<Entry>, Option<i64>) = (Vec::new(), None);
//! let archive = txn! {
//!     if for entry in &seen { entry.key unchanged since entry }
//!         && when let Some(id) = lease { "/leader" lease == id }
//!     => for entry in &seen { delete entry.key }
//! };
//! ```
//!
//! # Combining transactions
//!
//! | To | Call |
//! |---|---|
//! | add a condition, such as a lock's fence | [`Txn::guarded_by`] |
//! | run several conditionals, all or none | [`Txn::and`], [`Txn::all`] |
//! | fit more than 128 ops in one request | [`Txn::packed`] |
//! | use compares and ops that you already have | [`Cond::from_wire`], [`Txn::from_wire`] |
//!
//! # Beyond one request
//!
//! A [`Store`] adds timeouts and safe resends, and all of this:
//!
//! | To | See |
//! |---|---|
//! | read, decide and write, with retries | [`Store::update`], [`Store::counter`], [`Store::stm`] |
//! | know whether a failed write ran | [`Error::outcome`], [`Store::with_exactly_once`], [`Store::commit_once`] |
//! | keep a tenant under one prefix | [`Store::namespace`] |
//! | let concurrent calls share requests | [`Store::with_batching`] |
//! | wait for a condition, follow changes, or cache keys | [`live`] |
//! | lock, elect a leader, register a service, or queue work | [`recipes`] |
//! | test with no server | the module `testing` |
//!
//! Only the macros fill in a string such as `"/owner/{job}"`. For a method's key, use [`key!`].
//! [`keys!`] declares all of a service's keys, with their types.
//!
//! The repository's `docs/` has the manual. Start with `guide.md`, which takes ten minutes.
//!
//! # Features
//!
//! | Feature | Adds |
//! |---|---|
//! | `etcd-client-0_21` (default) | all of the above on that client, and its re-export. Its build needs `protoc`. |
//! | `etcd-client-0_17` to `etcd-client-0_20` | the same on those clients, apart from `Store::connect` |
//! | `json` | the `Json` codec |
//! | `metrics` | counts and durations, through the `metrics` crate |
//! | `testing` | a throw-away etcd, and one in memory |
//! | `tracing` | a span for each commit and loop |
//! | `tls`, `tls-roots` and the like | etcd-client's features of those names |

#![cfg_attr(docsrs, feature(doc_cfg))]

mod backend;
mod context;
mod kv;
pub mod live;
mod loops;
mod meters;
pub mod recipes;
mod send;
mod store;
#[cfg(feature = "testing")]
pub mod testing;
mod txn;
mod watch;
pub mod wire;

#[cfg(feature = "etcd-client-0_21")]
pub use etcd_client;
pub use kv::Kv;
pub use loops::counter::Counter;
pub use loops::stm::{AsLeaseId, Tx};
pub use recipes::{Guard, Session};
#[cfg(feature = "etcd-client-0_21")]
pub use send::members::endpoints::Endpoints;
pub use store::Store;
pub use txn::ids::{LeaseId, Revision, Version};
pub use txn::output::{Decoder, Entry, Output, Page};
pub use txn::{Cond, Txn};
pub use txn_core::branch::Branch;
#[cfg(feature = "json")]
pub use txn_core::codec::Json;
pub use txn_core::codec::{BigEndian, ByteOrdered, Decode, Encode, Text};
pub use txn_core::error::{BoxError, Error, ErrorKind, Outcome};
pub use txn_core::key::{
    Alone, AsKey, AsPrefix, CounterKey, DeclaredKey, EntryKey, Holds, Key, KeyFor, KeyText, Mixed,
    Prefix,
};
pub use txn_core::operands::pairs::PrefixFor;

/// Makes a [`Txn`]: one atomic request, with a typed result. The [front page](crate) has the syntax.
///
/// ```
/// use txn_runtime::{Branch, Entry, Txn, txn};
///
/// fn claim(job: u32, me: &str) -> Txn<Branch<(), Option<Entry<String>>>> {
///     txn! { if "/owner/{job}" absent => put "/owner/{job}" = me; else => get "/owner/{job}" as String }
/// }
/// ```
#[macro_export]
macro_rules! txn {
    ($($body:tt)*) => {
        $crate::__private::etcd_txn! { $crate $($body)* }
    };
}

/// Makes a [`Cond`]: what can follow `if` in [`txn!`], as a value to pass around.
///
/// ```
/// use txn_runtime::{cond, txn};
///
/// let writable = cond! { "/frozen" absent && "/phase" value == "serving" };
/// let write = txn! { if writable => put "/k" = "v" };
/// ```
#[macro_export]
macro_rules! cond {
    ($($condition:tt)*) => {
        $crate::__private::etcd_cond! { $crate $($condition)* }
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
/// The separator is `/` if the string has one, or else `:` if it has that. With neither, it is `/`.
///
/// ```
/// use txn_runtime::key;
///
/// let (root, db, id) = ("/apps/shop", "sales/eu", 7);
/// assert_eq!(key!("{root..}/{db:%}/{id:04}").to_string(), "/apps/shop/sales%2Feu/0007");
/// ```
#[macro_export]
macro_rules! key {
    ($($string:tt)*) => {
        $crate::__private::etcd_key! { $crate $($string)* }
    };
}

/// Declares a keyspace. Each entry becomes a struct that is a typed key, and the enum has a variant
/// for each. Two patterns that one key can match do not compile.
///
/// ```
/// use txn_runtime::{Page, Txn, keys, txn};
///
/// keys! {
///     pub enum Meta {
///         Tenant { id: u64 } = "/t/{id}";
///         Rows { tenant: u64, table: String } = "/t/{tenant}/rows/{table:%}" => u64;
///     }
/// }
///
/// let orders = Rows::new(7, "eu/orders");
/// assert_eq!(orders.to_string(), "/t/7/rows/eu%2Forders");
/// let create = txn! { if orders absent => put orders = 0 };
/// let list: Txn<Page<u64, Rows>> = txn! { get prefix Rows::by_tenant(7) };
/// assert_eq!(Meta::parse("/t/7/rows/eu%2Forders"), Some(Meta::Rows(orders)));
/// ```
///
/// | Write | For |
/// |---|---|
/// | `Name { parts } = "pattern" => Value;` | a key that holds a `Value`. The pattern is as in [`key!`]. |
/// | `Name = "pattern" => Value;` | one that has no parts |
/// | `Name { parts } = "pattern";` | a *directory*, which is a prefix, a namespace, or the name of a lock or a queue |
/// | `#[shadows(Other)]` before an entry | an overlap with `Other`, which this entry wins |
///
/// A part is a `String`, an integer, or any type with `Display`, `FromStr`, `Clone`, `Debug`, `Eq` and `Hash`.
/// Each struct has `new`, `parse` and `Display`, and the [listings](Prefix) `all()` and `by_part(…)`.
#[macro_export]
macro_rules! keys {
    ($($block:tt)*) => {
        $crate::__private::etcd_keys! { $crate $($block)* }
    };
}

/// What the macros expand to. Any release may change it.
#[doc(hidden)]
pub mod __private {
    pub use txn_macros::{etcd_cond, etcd_key, etcd_keys, etcd_txn};

    pub use crate::txn::build::*;
    pub use crate::txn::compare::Compare;
    pub use crate::wire::SortTarget;
    pub use txn_core::key::expansion as keys;
    pub use txn_core::operands::*;
    pub use txn_core::plan::{Relation, Terms, all, any, not};
}
