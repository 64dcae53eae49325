//! Random transactions as plain data, what they mean, and how they are written with `txn!`.

pub mod etcd;
pub mod meaning;
pub mod random;

/// Bytes.
pub type Bytes = Vec<u8>;

/// A whole transaction.
#[derive(Clone, Debug)]
pub enum Program {
    /// A list of ops.
    List(Vec<Op>),
    /// One `if`.
    If(If),
    /// `Txn::all`.
    All(Vec<If>),
}

/// A condition, its arm, and its `else` arm.
#[derive(Clone, Debug)]
pub struct If(pub Cond, pub Vec<Op>, pub Vec<Op>);

/// A condition.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "named for the grammar's words")]
pub enum Cond {
    Absent(Target),
    Exists(Target),
    Value(Target, Relation, Bytes),
    Number(Target, Field, Relation, i64),
    Bool(bool),
    Not(Box<Cond>),
    And(Box<Cond>, Box<Cond>),
    Or(Box<Cond>, Box<Cond>),
    When(Box<When<Cond>>),
}

/// `when flags[0] { first } else when flags[1] { second }`, and perhaps `else { last }`.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "the form above names them")]
pub struct When<T> {
    pub flags: [bool; 2],
    pub first: T,
    pub second: T,
    pub last: Option<T>,
}

impl<T> When<T> {
    /// The arm that applies.
    pub fn chosen(&self) -> Option<&T> {
        match self.flags {
            [true, _] => Some(&self.first),
            [false, true] => Some(&self.second),
            [false, false] => self.last.as_ref(),
        }
    }
}

/// A field that is a number.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "named for the grammar's words")]
pub enum Field {
    Version,
    ModRev,
    CreateRev,
    Lease,
}

/// A comparison operator.
#[derive(Clone, Copy, Debug, PartialEq)]
#[expect(missing_docs, reason = "named for the grammar's words")]
pub enum Relation {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}

/// A key or a span.
#[derive(Clone, Debug)]
pub enum Target {
    /// `k`
    Key(Bytes),
    /// `prefix p`
    Prefix(Bytes),
    /// `range a..b`
    Range(Bytes, Bytes),
    /// `range a..=b`
    Through(Bytes, Bytes),
    /// `range (a..)`
    From(Bytes),
    /// `range ..b`
    Until(Bytes),
    /// `range (..)`
    Everything,
}

/// An op.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "named for the grammar's words")]
pub enum Op {
    /// A `value` of `None` is `keep value`, and a `lease` of `None` is `keep lease`.
    Put {
        key: Bytes,
        value: Option<Bytes>,
        lease: Option<i64>,
        prev: bool,
    },
    Delete(Target),
    DeleteCount(Target),
    DeletePrev(Target),
    Get(Bytes, Option<i64>),
    Scan(Target, Scan),
    Count(Target, Option<i64>),
    Revision,
    If(If),
    /// Its arms neither nest nor choose. If `second` deletes one key, it is written as a silent arm.
    When(Box<When<Op>>),
}

/// The clauses of a `get` or a `keys` on a span.
#[derive(Clone, Debug)]
pub struct Scan {
    /// `keys`, not `get`.
    pub keys_only: bool,
    /// The revision to read at.
    pub at: Option<i64>,
    /// The most entries.
    pub limit: usize,
    /// The order.
    pub order: Order,
    /// `where modrev > [0] && modrev <= [1] && createrev >= [2] && createrev < [3]`
    pub bounds: [i64; 4],
}

/// Some of the orders, which between them have each field and both directions.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "named for the grammar's words")]
pub enum Order {
    Key,
    KeyDesc,
    Value,
    VersionDesc,
    ModRev,
    CreateRevDesc,
}

/// A stored key.
#[derive(Clone, Debug, Default, PartialEq)]
#[expect(missing_docs, reason = "named for the grammar's words")]
pub struct Row {
    pub key: Bytes,
    pub value: Bytes,
    pub version: i64,
    pub modrev: i64,
    pub createrev: i64,
    pub lease: i64,
}

/// One step of an output.
#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// Whether a condition held.
    Held(bool),
    /// Entries, of which a single key has one or none.
    Rows(Vec<Row>),
    /// A page's entries, `more` and `total`.
    Page(Vec<Row>, bool, u64),
    /// A count.
    Count(u64),
    /// `revision`
    Revision(i64),
    /// The `None` of a `when` that chose a silent arm, or none.
    Skipped,
}
