//! The syntax tree. It holds the forms of both dialects; the checks refuse those of the other one.

use proc_macro2::{Ident, Literal, TokenStream};

use crate::errors::Place;

/// The server that a macro call is written for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dialect {
    Etcd,
    Redis,
}

impl Dialect {
    /// The separator of a key that has this literal text.
    pub(crate) fn separator(self, text: &str) -> char {
        let usual = match self {
            Dialect::Etcd => '/',
            Dialect::Redis => ':',
        };
        let written = ['/', ':'].into_iter().find(|c| text.contains(*c));
        written.unwrap_or(usual)
    }
}

/// What a `txn!`, or a pair of braces inside one, holds.
pub(crate) enum Body {
    Ops(Vec<Op>),
    If(Box<If>),
}

/// An `if`. An `else if` is an `If` in `otherwise`, and a missing arm is an empty list.
pub(crate) struct If {
    pub cond: Cond,
    pub then: Vec<Op>,
    pub otherwise: Body,
}

/// A condition.
pub(crate) enum Cond {
    Compare(Box<Compare>),
    /// A `bool` or a `Cond` from Rust.
    Rust(Operand),
    Not(Box<Cond>),
    All(Vec<Cond>),
    Any(Vec<Cond>),
    Local(Local<Cond>),
    /// Stands for a term whose mistake has been reported.
    Unreadable,
}

/// One test of a key or a span.
pub(crate) struct Compare {
    pub target: Target,
    pub test: Test,
    /// The words that name the test or the field.
    pub word: Place,
    pub at: Place,
}

/// What a compare asks.
pub(crate) enum Test {
    Absent,
    Exists,
    UnchangedSince(Operand),
    Field(Field, Relation, Operand),
}

/// A field that can be compared.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Field {
    Value,
    Version,
    ModRev,
    CreateRev,
    Lease,
}

impl Field {
    const ALL: [Field; 5] = [
        Field::Value,
        Field::Version,
        Field::ModRev,
        Field::CreateRev,
        Field::Lease,
    ];

    /// The field that `word` names.
    pub(crate) fn named(word: &str) -> Option<Field> {
        Field::ALL.into_iter().find(|field| field.word() == word)
    }

    /// The field as it is written.
    pub(crate) fn word(self) -> &'static str {
        match self {
            Field::Value => "value",
            Field::Version => "version",
            Field::ModRev => "modrev",
            Field::CreateRev => "createrev",
            Field::Lease => "lease",
        }
    }
}

/// A comparison operator.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Relation {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}

impl Relation {
    const ALL: [Relation; 6] = [
        Relation::Eq,
        Relation::Ne,
        Relation::Lt,
        Relation::Le,
        Relation::Gt,
        Relation::Ge,
    ];

    /// The relation that `symbol` stands for.
    pub(crate) fn written(symbol: &str) -> Option<Relation> {
        Relation::ALL
            .into_iter()
            .find(|relation| relation.symbol() == symbol)
    }

    /// The operator as it is written.
    pub(crate) fn symbol(self) -> &'static str {
        match self {
            Relation::Eq => "==",
            Relation::Ne => "!=",
            Relation::Lt => "<",
            Relation::Le => "<=",
            Relation::Gt => ">",
            Relation::Ge => ">=",
        }
    }

    /// The operator that means the same once its two sides change places.
    pub(crate) fn mirrored(self) -> Relation {
        match self {
            Relation::Lt => Relation::Gt,
            Relation::Le => Relation::Ge,
            Relation::Gt => Relation::Lt,
            Relation::Ge => Relation::Le,
            same => same,
        }
    }

    /// Whether this is one of `<`, `<=`, `>` and `>=`.
    pub(crate) fn orders(self) -> bool {
        !matches!(self, Relation::Eq | Relation::Ne)
    }
}

/// A key, or a span of keys.
pub(crate) struct Target {
    pub keys: Keys,
    pub at: Place,
}

/// The keys that a target names.
pub(crate) enum Keys {
    One(Operand),
    Prefix(Operand),
    Range {
        start: Option<Operand>,
        end: Option<Operand>,
        inclusive: bool,
    },
}

impl Target {
    /// Whether this is a prefix or a range.
    pub(crate) fn is_span(&self) -> bool {
        !matches!(self.keys, Keys::One(_))
    }
}

/// One item of a list of ops.
pub(crate) struct Op {
    pub kind: OpKind,
    /// The op's first token.
    pub head: Place,
}

/// What an op does.
pub(crate) enum OpKind {
    Access(Box<Access>),
    Revision,
    Run(Operand),
    Block(Body),
    Local(Local<Body>),
}

/// An op that reads or writes keys.
pub(crate) struct Access {
    pub verb: Verb,
    pub target: Target,
    /// In source order. A `put`'s value is its first clause.
    pub clauses: Vec<Clause>,
}

/// The first word of an [`Access`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verb {
    Put,
    Delete,
    Get,
    Keys,
    Count,
}

impl Verb {
    /// The verb as it is written.
    pub(crate) fn word(self) -> &'static str {
        match self {
            Verb::Put => "put",
            Verb::Delete => "delete",
            Verb::Get => "get",
            Verb::Keys => "keys",
            Verb::Count => "count",
        }
    }
}

/// What follows an op's target.
pub(crate) struct Clause {
    pub kind: ClauseKind,
    pub at: Place,
}

/// The clauses of all ops.
pub(crate) enum ClauseKind {
    Value(Operand),
    KeepValue,
    Lease(Operand),
    KeepLease,
    Ttl(Operand),
    KeepTtl,
    ReturningPrev,
    ReturningCount,
    As(TokenStream),
    At(Operand),
    Limit(Operand),
    /// `None` sorts by key.
    OrderBy {
        field: Option<Field>,
        descending: bool,
    },
    Where(Vec<(Field, Relation, Operand)>),
}

/// A construct that Rust decides while the request is built.
pub(crate) enum Local<B> {
    For {
        pattern: TokenStream,
        items: TokenStream,
        body: Box<B>,
    },
    /// A `when`, then each `else when`, and then the final `else` if there is one.
    When(Vec<WhenArm<B>>),
    /// Each arm is its pattern with any guard, and its body.
    Match {
        subject: TokenStream,
        arms: Vec<(TokenStream, B)>,
    },
}

/// One arm of a `when`.
pub(crate) struct WhenArm<B> {
    /// Its `when`, or the `else` of a final arm.
    pub keyword: Place,
    /// What Rust's `if` takes, so it may start with `let`. A final `else` has none.
    pub test: Option<TokenStream>,
    pub body: B,
}

impl Local<Body> {
    /// Whether this yields just what the chosen arm does, and no `Vec` or `Option` of that.
    pub(crate) fn yields_as_its_arms(&self) -> bool {
        match self {
            Local::For { .. } => false,
            Local::When(arms) => !self.may_skip() && arms.iter().all(|arm| arm.body.yields()),
            Local::Match { .. } => true,
        }
    }
}

impl<B> Local<B> {
    /// Whether this is a `when` with no final `else`, so that perhaps no arm applies.
    pub(crate) fn may_skip(&self) -> bool {
        matches!(self, Local::When(arms) if arms.iter().all(|arm| arm.test.is_some()))
    }

    /// The bodies, each of which is a scope of its own.
    pub(crate) fn bodies(&self) -> Vec<&B> {
        match self {
            Local::For { body, .. } => vec![body],
            Local::When(arms) => arms.iter().map(|arm| &arm.body).collect(),
            Local::Match { arms, .. } => arms.iter().map(|(_, body)| body).collect(),
        }
    }
}

impl Body {
    /// Whether this adds a value to the output of the list around it.
    pub(crate) fn yields(&self) -> bool {
        match self {
            Body::Ops(ops) => ops.iter().any(Op::yields),
            Body::If(_) => true,
        }
    }
}

impl Op {
    /// Whether this adds a value to its list's output.
    pub(crate) fn yields(&self) -> bool {
        match &self.kind {
            OpKind::Access(access) => {
                !access.writes()
                    || access.clauses.iter().any(|clause| {
                        matches!(
                            clause.kind,
                            ClauseKind::ReturningPrev | ClauseKind::ReturningCount
                        )
                    })
            }
            OpKind::Revision | OpKind::Run(_) => true,
            OpKind::Block(body) => body.yields(),
            OpKind::Local(local) => local.bodies().into_iter().any(Body::yields),
        }
    }
}

impl Access {
    /// Whether this is a `put` or a `delete`.
    pub(crate) fn writes(&self) -> bool {
        matches!(self.verb, Verb::Put | Verb::Delete)
    }
}

/// A Rust expression.
pub(crate) struct Operand {
    pub tokens: TokenStream,
    pub form: Form,
    pub at: Place,
    /// Its number in the outline, if one is kept.
    pub number: usize,
}

/// What the source shows of an operand.
pub(crate) enum Form {
    /// A string literal with no placeholder, and its text.
    Str(String),
    ByteStr(Vec<u8>),
    Template(Template),
    /// An integer literal, with its sign.
    Int(i128),
    Bool,
    /// A literal of a type that is no key, value or number, and that type in words.
    Unusable(&'static str),
    /// The bare word `None`.
    None,
    Variable(Ident),
    /// An expression with a binary operator outside any brackets.
    Binary,
    Other,
}

/// A string literal with placeholders.
pub(crate) struct Template {
    /// Text and placeholders in turn. The first and the last are text, which may be empty.
    pub pieces: Vec<Piece>,
    pub literal: Literal,
}

/// A part of a [`Template`].
pub(crate) enum Piece {
    Text(String),
    Placeholder(Placeholder),
}

/// `{a.b:spec}`, `{a.b:%}` or `{a.b..}`.
pub(crate) struct Placeholder {
    pub path: Vec<String>,
    /// The format, with its colon, or nothing.
    pub spec: String,
    pub filling: Filling,
}

/// What a placeholder in a key may hold.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Filling {
    /// `{x}`: text with no separator. In a value, any text.
    Segment,
    /// `{x:%}`: any text, escaped into one segment.
    Escaped,
    /// `{x..}`: any text, as it is.
    Path,
}

impl Placeholder {
    /// The variable and its fields.
    pub(crate) fn name(&self) -> String {
        self.path.join(".")
    }

    /// The placeholder as it is written.
    pub(crate) fn text(&self) -> String {
        let (name, spec) = (self.name(), &self.spec);
        match self.filling {
            Filling::Segment => format!("{{{name}{spec}}}"),
            Filling::Escaped => format!("{{{name}:%}}"),
            Filling::Path => format!("{{{name}..{spec}}}"),
        }
    }
}

impl Template {
    /// The text around the placeholders, joined.
    pub(crate) fn literal_text(&self) -> String {
        let texts = self.pieces.iter().map(|piece| match piece {
            Piece::Text(text) => text.as_str(),
            Piece::Placeholder(_) => "",
        });
        texts.collect()
    }

    pub(crate) fn placeholders(&self) -> impl Iterator<Item = &Placeholder> {
        self.pieces.iter().filter_map(|piece| match piece {
            Piece::Text(_) => None,
            Piece::Placeholder(placeholder) => Some(placeholder),
        })
    }

    /// The `format!` call that fills it in, as a message offers it. `format!` captures no fields.
    pub(crate) fn as_format_call(&self) -> String {
        let (mut format, mut arguments) = (String::new(), String::new());
        for piece in &self.pieces {
            match piece {
                Piece::Text(text) => format += &text.replace('{', "{{").replace('}', "}}"),
                Piece::Placeholder(Placeholder { path, spec, .. }) if path.len() == 1 => {
                    format += &format!("{{{}{spec}}}", path.concat())
                }
                Piece::Placeholder(placeholder) => {
                    format += &format!("{{{}}}", placeholder.spec);
                    arguments += &format!(", {}", placeholder.name());
                }
            }
        }
        format!("format!({format:?}{arguments})")
    }
}

impl Operand {
    /// Whether this is the literal `"\0"`, which etcd takes as "no end" at the end of a range.
    pub(crate) fn is_zero_byte(&self) -> bool {
        match &self.form {
            Form::Str(text) => text == "\0",
            Form::ByteStr(bytes) => bytes == b"\0",
            _ => false,
        }
    }

    /// The operand as a message quotes it.
    pub(crate) fn text(&self) -> String {
        quoted(&self.tokens)
    }
}

/// Tokens as a message quotes them: `…` if they would swamp it.
pub(crate) fn quoted(tokens: &TokenStream) -> String {
    let text = tokens.to_string();
    if text.len() > 80 || text.contains('\n') {
        "…".to_owned()
    } else {
        text
    }
}
