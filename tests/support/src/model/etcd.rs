//! A program as the `txn!` that a user would write for it.

use std::marker::PhantomData;

use txn_runtime::{
    BoxError, Branch, Decode, Entry, Error, Kv, Output, Page, Revision, Txn, cond, txn,
};

use super::{Cond, Event, Field, If, Op, Order, Program, Relation, Row, Scan, Target, When};

type Arm = Nested<Nested<Nested<Flat>>>;

/// Commits `program`.
pub async fn run(program: &Program, kv: impl Kv) -> Result<Vec<Event>, Error> {
    commit(program, Packing::AsWritten, kv).await
}

/// Commits `program`, after calling `packed()` on it.
pub async fn run_packed(program: &Program, kv: impl Kv) -> Result<Vec<Event>, Error> {
    commit(program, Packing::Packed, kv).await
}

/// The transaction that is this `if`.
pub fn build(part: &If) -> Txn<impl Output + use<>> {
    conditional::<Arm>(part)
}

#[derive(Clone, Copy)]
enum Packing {
    AsWritten,
    Packed,
}

async fn commit(program: &Program, packing: Packing, kv: impl Kv) -> Result<Vec<Event>, Error> {
    match program {
        Program::List(ops) => events(Nested::<Arm>::list(ops), packing, kv).await,
        Program::If(part) => events(conditional::<Arm>(part), packing, kv).await,
        Program::All(parts) => {
            events(Txn::all(parts.iter().map(conditional::<Arm>)), packing, kv).await
        }
    }
}

async fn events<R: Output + Report>(
    txn: Txn<R>,
    packing: Packing,
    kv: impl Kv,
) -> Result<Vec<Event>, Error> {
    let txn = match packing {
        Packing::AsWritten => txn,
        Packing::Packed => txn.packed(),
    };
    let mut events = Vec::new();
    txn.commit(kv).await?.report(&mut events);
    Ok(events)
}

/// Everything in the store.
pub async fn rows(kv: impl Kv) -> Vec<Row> {
    txn! { get range (..) }
        .commit(kv)
        .await
        .unwrap()
        .into_iter()
        .map(row)
        .collect()
}

/// An output's type says how deep it nests, so each depth is a type of its own.
trait Depth {
    type Yield: Output + Report;

    fn list(ops: &[Op]) -> Txn<Self::Yield>;
}

struct Flat;

impl Depth for Flat {
    type Yield = ();

    fn list(_: &[Op]) -> Txn<()> {
        unreachable!("the program nests too deep")
    }
}

struct Nested<D>(PhantomData<D>);

impl<D: Depth> Depth for Nested<D> {
    type Yield = Vec<(Option<Option<Plain>>, Option<Branch<D::Yield, D::Yield>>)>;

    fn list(ops: &[Op]) -> Txn<Self::Yield> {
        txn! {
            for op in ops {
                when let Op::When(choice) = op { run chosen(choice) }
                else when !matches!(op, Op::If(_)) { when true { run plain(op) } },
                when let Op::If(inner) = op { run conditional::<D>(inner) }
            }
        }
    }
}

/// Each way to write a chain: with a silent arm or without, and with a final `else` or without.
fn chosen(
    When {
        flags: [a, b],
        first,
        second,
        last,
    }: &When<Op>,
) -> Txn<Option<Plain>> {
    match (second, last) {
        (Op::Delete(Target::Key(key)), Some(last)) => {
            txn! { when *a { run plain(first) } else when *b { delete key } else { run plain(last) } }
        }
        (Op::Delete(Target::Key(key)), None) => {
            txn! { when *a { run plain(first) } else when *b { delete key } }
        }
        (_, Some(last)) => txn! {
            when true { when *a { run plain(first) } else when *b { run plain(second) } else { run plain(last) } }
        },
        (_, None) => txn! { when *a { run plain(first) } else when *b { run plain(second) } },
    }
}

fn conditional<D: Depth>(If(test, then, otherwise): &If) -> Txn<Branch<D::Yield, D::Yield>> {
    txn! { if condition(test) => run D::list(then); else => run D::list(otherwise) }
}

/// Calls `$macro!` with the span between the two lists of tokens.
macro_rules! on_span {
    ($target:expr, $macro:ident, [$($before:tt)*] [$($after:tt)*]) => {
        match $target {
            Target::Key(_) => unreachable!("not a span"),
            Target::Prefix(a) => $macro! { $($before)* prefix a $($after)* },
            Target::Range(a, b) => $macro! { $($before)* range a..b $($after)* },
            Target::Through(a, b) => $macro! { $($before)* range a..=b $($after)* },
            Target::From(a) => $macro! { $($before)* range (a..) $($after)* },
            Target::Until(b) => $macro! { $($before)* range ..b $($after)* },
            Target::Everything => $macro! { $($before)* range (..) $($after)* },
        }
    };
}

macro_rules! on_target {
    ($target:expr, $macro:ident, [$($before:tt)*] [$($after:tt)*]) => {
        match $target {
            Target::Key(key) => $macro! { $($before)* key $($after)* },
            span => on_span!(span, $macro, [$($before)*] [$($after)*]),
        }
    };
}

macro_rules! compare {
    ($target:expr, $field:ident, $relation:expr, $given:ident, $at_least:expr) => {
        match $relation {
            Relation::Eq => on_target!($target, cond, [][$field == $given]),
            Relation::Ne => on_target!($target, cond, [][$field != $given]),
            Relation::Lt => on_target!($target, cond, [][$field < $given]),
            Relation::Le => on_target!($target, cond, [][$field <= $given]),
            Relation::Gt => on_target!($target, cond, [][$field > $given]),
            Relation::Ge => $at_least,
        }
    };
    ($target:expr, $field:ident, $relation:expr, $given:ident) => {
        compare!(
            $target,
            $field,
            $relation,
            $given,
            on_target!($target, cond, [][$field >= $given])
        )
    };
}

fn condition(test: &Cond) -> txn_runtime::Cond {
    match test {
        Cond::Absent(target) => on_target!(target, cond, [][absent]),
        Cond::Exists(target) => on_target!(target, cond, [][exists]),
        Cond::Value(target, relation, given) => compare!(target, value, relation, given, {
            let Target::Key(key) = target else {
                unreachable!("a span has no `value >=`")
            };
            cond! { key value >= given }
        }),
        Cond::Number(target, Field::Version, relation, given) => {
            compare!(target, version, relation, given)
        }
        Cond::Number(target, Field::ModRev, relation, given) => {
            compare!(target, modrev, relation, given)
        }
        Cond::Number(target, Field::CreateRev, relation, given) => {
            compare!(target, createrev, relation, given)
        }
        Cond::Number(target, Field::Lease, relation, given) => {
            compare!(target, lease, relation, given)
        }
        Cond::Bool(held) => cond! { held },
        Cond::Not(inner) => cond! { !condition(inner) },
        Cond::And(a, b) => cond! { condition(a) && condition(b) },
        Cond::Or(a, b) => cond! { condition(a) || condition(b) },
        Cond::When(choice) => {
            let When {
                flags: [a, b],
                first,
                second,
                last,
            } = &**choice;
            cond! {
                when *a { condition(first) } else when *b { condition(second) }
                else when let Some(last) = last { when *a { false } else { condition(last) } }
            }
        }
    }
}

/// At most one of these is there.
type Plain = (
    Option<()>,
    Option<Option<Entry>>,
    Option<Vec<Entry>>,
    Option<Page>,
    Option<Page<()>>,
    Option<u64>,
    Option<Revision>,
);

macro_rules! put {
    ($key:ident, $value:ident, $lease:ident, $($returning:tt)*) => {
        match ($value, $lease) {
            (Some(value), Some(id)) => txn! { put $key = value lease id $($returning)* },
            (Some(value), None) => txn! { put $key = value keep lease $($returning)* },
            (None, Some(id)) => txn! { put $key keep value lease id $($returning)* },
            (None, None) => txn! { put $key keep value keep lease $($returning)* },
        }
    };
}

macro_rules! scan {
    ($verb:ident, $span:ident, $scan:ident) => {{
        let Scan { limit, bounds: [a, b, c, d], .. } = $scan;
        match $scan.at {
            Some(at) => scan!($verb, $span, $scan, [limit limit at at where modrev > a && modrev <= b && createrev >= c && createrev < d]),
            None => scan!($verb, $span, $scan, [where modrev > a && modrev <= b && createrev >= c && createrev < d limit limit]),
        }
    }};
    ($verb:ident, $span:ident, $scan:ident, [$($clauses:tt)*]) => {
        match $scan.order {
            Order::Key => on_span!($span, txn, [$verb] [$($clauses)*]),
            Order::KeyDesc => on_span!($span, txn, [$verb] [order by key desc $($clauses)*]),
            Order::Value => on_span!($span, txn, [$verb] [order by value $($clauses)*]),
            Order::VersionDesc => on_span!($span, txn, [$verb] [order by version desc $($clauses)*]),
            Order::ModRev => on_span!($span, txn, [$verb] [order by modrev asc $($clauses)*]),
            Order::CreateRevDesc => on_span!($span, txn, [$verb] [order by createrev desc $($clauses)*]),
        }
    };
}

fn plain(op: &Op) -> Txn<Plain> {
    let (mut silent, mut one, mut many, mut page, mut keys, mut count) =
        (None, None, None, None, None, None);
    match op {
        Op::Put {
            key,
            value,
            lease,
            prev: false,
        } => silent = Some(put!(key, value, lease,)),
        Op::Put {
            key,
            value,
            lease,
            prev: true,
        } => one = Some(put!(key, value, lease, returning prev)),
        Op::Delete(target) => silent = Some(on_target!(target, txn, [delete] [])),
        Op::DeleteCount(target) => {
            count = Some(on_target!(target, txn, [delete] [returning count]))
        }
        Op::DeletePrev(Target::Key(key)) => one = Some(txn! { delete key returning prev }),
        Op::DeletePrev(span) => many = Some(on_span!(span, txn, [delete] [returning prev])),
        Op::Get(key, None) => one = Some(txn! { get key }),
        Op::Get(key, Some(at)) => one = Some(txn! { get key at at }),
        Op::Scan(span, scan) if scan.keys_only => keys = Some(scan!(keys, span, scan)),
        Op::Scan(span, scan) => page = Some(scan!(get, span, scan)),
        Op::Count(target, None) => count = Some(on_target!(target, txn, [count] [])),
        Op::Count(target, Some(at)) => count = Some(on_target!(target, txn, [count] [at at])),
        Op::Revision | Op::If(_) | Op::When(_) => {}
    }
    txn! {
        when let Some(op) = silent { run op },
        when let Some(op) = one { run op },
        when let Some(op) = many { run op },
        when let Some(op) = page { run op },
        when let Some(op) = keys { run op },
        when let Some(op) = count { run op },
        when matches!(op, Op::Revision) { revision }
    }
}

fn row<V: Into<Stored>>(entry: Entry<V>) -> Row {
    Row {
        key: entry.key,
        value: entry.value.into().0,
        version: entry.version.get(),
        modrev: entry.mod_revision.get(),
        createrev: entry.create_revision.get(),
        lease: entry.lease.map_or(0, i64::from),
    }
}

/// A value, which is empty where only keys were read.
pub struct Stored(Vec<u8>);

impl Decode for Stored {
    fn decode(bytes: Vec<u8>) -> Result<Stored, BoxError> {
        Ok(Stored(bytes))
    }
}

impl From<Vec<u8>> for Stored {
    fn from(value: Vec<u8>) -> Stored {
        Stored(value)
    }
}

impl From<()> for Stored {
    fn from((): ()) -> Stored {
        Stored(Vec::new())
    }
}

/// An output that can be laid out flat.
pub trait Report {
    /// Adds its steps to `events`.
    fn report(self, events: &mut Vec<Event>);
}

impl Report for () {
    fn report(self, _: &mut Vec<Event>) {}
}

/// What Redis yields for a read.
impl Report for Option<Stored> {
    fn report(self, events: &mut Vec<Event>) {
        events.push(Event::Rows(
            self.into_iter()
                .map(|value| Row {
                    value: value.0,
                    ..Row::default()
                })
                .collect(),
        ));
    }
}

impl Report for Option<Plain> {
    fn report(self, events: &mut Vec<Event>) {
        match self {
            Some(plain) => plain.report(events),
            None => events.push(Event::Skipped),
        }
    }
}

impl Report for Plain {
    fn report(self, events: &mut Vec<Event>) {
        let (_, one, many, page, keys, count, revision) = self;
        events.extend(one.map(|one| Event::Rows(one.into_iter().map(row).collect())));
        events.extend(many.map(|many| Event::Rows(many.into_iter().map(row).collect())));
        events.extend(page.map(|page| {
            Event::Page(
                page.entries.into_iter().map(row).collect(),
                page.more,
                page.total,
            )
        }));
        events.extend(keys.map(|page| {
            Event::Page(
                page.entries.into_iter().map(row).collect(),
                page.more,
                page.total,
            )
        }));
        events.extend(count.map(Event::Count));
        events.extend(revision.map(|revision| Event::Revision(revision.get())));
    }
}

impl<A: Report, B: Report> Report for (Option<A>, Option<B>) {
    fn report(self, events: &mut Vec<Event>) {
        self.0.into_iter().for_each(|first| first.report(events));
        self.1.into_iter().for_each(|second| second.report(events));
    }
}

impl<R: Report> Report for Vec<R> {
    fn report(self, events: &mut Vec<Event>) {
        self.into_iter().for_each(|item| item.report(events));
    }
}

impl<R: Report> Report for Branch<R, R> {
    fn report(self, events: &mut Vec<Event>) {
        events.push(Event::Held(self.succeeded()));
        let (Branch::Then(arm) | Branch::Else(arm)) = self;
        arm.report(events);
    }
}
