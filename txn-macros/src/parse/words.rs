//! The language's words: what each means, which dialect has it, and what an unknown one was meant to be.

use crate::syntax::Dialect;

/// One word, in one position.
pub(crate) struct Word {
    pub text: &'static str,
    /// What an editor shows for it.
    pub meaning: &'static str,
    /// The one dialect that has it, and what a user of the other is told. `None` if both have it.
    only: Option<(Dialect, &'static str)>,
}

/// The words that can stand in one position.
pub(crate) struct Vocabulary {
    /// What the position is called, as an identifier.
    pub name: &'static str,
    words: &'static [Word],
    /// Names from etcd-client, etcdctl, Redis and English, each with ours.
    aliases: &'static [(&'static str, &'static str)],
}

const fn word(text: &'static str, meaning: &'static str) -> Word {
    Word {
        text,
        meaning,
        only: None,
    }
}

impl Word {
    const fn only_on(mut self, dialect: Dialect, otherwise: &'static str) -> Word {
        self.only = Some((dialect, otherwise));
        self
    }

    const fn etcd_only(self, on_redis: &'static str) -> Word {
        self.only_on(Dialect::Etcd, on_redis)
    }

    /// The message for using this word in `dialect`, if that lacks it.
    fn refusal(&self, dialect: Dialect) -> Option<&'static str> {
        let (home, message) = self.only?;
        (home != dialect).then_some(message)
    }
}

const NO_REVISIONS: &str = "Redis keeps no revisions or versions; \
                            compare the value that you read (`key value == seen`), or use `Store::stm`";
const NO_SPANS: &str = "Redis keys are not ordered, so there is no `prefix` or `range`";

const ABSENT: Word = word("absent", "`key absent` holds if there is no such key.");
const EXISTS: Word = word("exists", "`key exists` holds if there is such a key.");
const UNCHANGED: Word = word(
    "unchanged",
    "`key unchanged since seen` holds if the key is as a `get` returned it, even if it was missing.",
)
.etcd_only(NO_REVISIONS);
const VALUE: Word = word(
    "value",
    "The stored bytes. A compare of them is false on a missing key, even with `!=`.",
);
const VERSION: Word = word(
    "version",
    "How many times the key has been put since it was created. It is 0 on a missing key.",
)
.etcd_only(NO_REVISIONS);
const MODREV: Word = word(
    "modrev",
    "The revision that last put the key. It is 0 on a missing key.",
)
.etcd_only(NO_REVISIONS);
const CREATEREV: Word = word(
    "createrev",
    "The revision that created the key. It is 0 on a missing key.",
)
.etcd_only(NO_REVISIONS);
const LEASE_FIELD: Word = word(
    "lease",
    "The lease that the key is attached to. 0 or `None` is no lease.",
)
.etcd_only(
    "Redis has no leases; store the owner's name as the value, and compare that: `key value == me`",
);

const WHEN: Word = word(
    "when",
    "`when flag { … } else { … }` is decided in Rust, while the request is built. \
     It also takes `let`, and the `else` is optional.",
);

const AS: Word = word("as", "`as Type` decodes the value that is read.");
const RETURNING: Word = word(
    "returning",
    "`returning prev` makes a `put` or a `delete` yield what it replaced.",
);
const KEEP: Word = word(
    "keep",
    "Leaves a part of the key as it is: `keep lease` or `keep value` on etcd, and `keep ttl` on Redis.",
);
const TTL: Word = word(
    "ttl",
    "`ttl duration` makes the key expire, after at least that `Duration`.",
);
const LEASE: Word = word(
    "lease",
    "`lease id` attaches the key to a lease. A put with no `lease`, `keep lease` or `ttl` detaches it.",
)
.etcd_only("Redis has no leases; write `ttl duration` to make the key expire");
const AT: Word = word("at", "`at revision` reads the store as it was then.")
    .etcd_only("Redis keeps no history to read `at`; remove this to read the current value");
const LIMIT: Word =
    word("limit", "`limit n` returns at most `n` entries of a span.").etcd_only(NO_SPANS);
const ORDER: Word = word(
    "order",
    "`order by field`, then `asc` or `desc`, sorts the entries of a span.",
)
.etcd_only(NO_SPANS);
const WHERE: Word = word(
    "where",
    "`where modrev > r` filters the entries of a span by revision.",
)
.etcd_only(NO_SPANS);

const FIELD_ALIASES: &[(&str, &str)] = &[
    ("mod_revision", "modrev"),
    ("modrevision", "modrev"),
    ("mod", "modrev"),
    ("rev", "modrev"),
    ("revision", "modrev"),
    ("create_revision", "createrev"),
    ("createrevision", "createrev"),
    ("create", "createrev"),
    ("ver", "version"),
    ("val", "value"),
    ("lease_id", "lease"),
];

const fn vocabulary(name: &'static str, words: &'static [Word]) -> Vocabulary {
    Vocabulary {
        name,
        words,
        aliases: &[],
    }
}

/// What a compare can test without an operator.
pub(crate) const TESTS: Vocabulary = Vocabulary {
    name: "tests",
    words: &[ABSENT, EXISTS, UNCHANGED],
    aliases: &[
        ("present", "exists"),
        ("missing", "absent"),
        ("not_exists", "absent"),
        ("unmodified", "unchanged"),
    ],
};

/// What a compare can put before an operator.
pub(crate) const FIELDS: Vocabulary = Vocabulary {
    name: "fields",
    words: &[VALUE, VERSION, MODREV, CREATEREV, LEASE_FIELD],
    aliases: FIELD_ALIASES,
};

/// What follows the key of a compare: the tests and the fields.
pub(crate) const COMPARES: Vocabulary = vocabulary(
    "compares",
    &[
        ABSENT,
        EXISTS,
        UNCHANGED,
        VALUE,
        VERSION,
        MODREV,
        CREATEREV,
        LEASE_FIELD,
    ],
);

/// What follows `unchanged`.
pub(crate) const SINCE: Vocabulary = vocabulary("unchanged", &[word("since", UNCHANGED.meaning)]);

/// What starts a span.
pub(crate) const SPANS: Vocabulary = vocabulary(
    "spans",
    &[
        word("prefix", "`prefix p` is every key that starts with `p`.").etcd_only(NO_SPANS),
        word(
            "range",
            "`range a..b` is every key from `a` up to `b`. An open end needs parentheses: `range (a..)`.",
        )
        .etcd_only(NO_SPANS),
    ],
);

/// What starts a choice in a condition, or follows the `else` of one.
pub(crate) const CHOICES: Vocabulary = vocabulary("choices", &[WHEN]);

/// The first word of an op.
pub(crate) const OPS: Vocabulary = Vocabulary {
    name: "ops",
    words: &[
        word("put", "`put key = value` writes one key."),
        word("delete", "`delete key` removes a key. On etcd it also takes a span."),
        word(
            "get",
            "`get key as Type` reads a key, and yields an `Option`. On etcd it also takes a span, and yields a `Page`.",
        ),
        word("run", "`run other` splices in another `Txn`, and yields what that does."),
        word("for", "`for item in items { … }` repeats its ops. Rust decides it."),
        WHEN,
        word("match", "`match value { pattern => { … } }` chooses ops. Rust decides it."),
        word("keys", "`keys prefix p` lists a span without its values, and yields a `Page<()>`.").etcd_only(
            "Redis cannot list keys in a transaction; run `SCAN` first, then `for key in keys { get key }`",
        ),
        word("count", "`count prefix p` yields how many keys a span holds, as a `u64`.").etcd_only(
            "Redis has no `count` here; test `if key exists`, or `get key` and look at the `Option`",
        ),
        word("revision", "Yields the store's `Revision` after this transaction. It costs no op.").etcd_only(
            "Redis keeps no revisions or versions; for a number that grows, keep a counter with `Store::update`",
        ),
    ],
    aliases: &[
        ("set", "put"),
        ("insert", "put"),
        ("write", "put"),
        ("del", "delete"),
        ("remove", "delete"),
        ("read", "get"),
        ("list", "get"),
        ("rev", "revision"),
    ],
};

/// The first word of a clause of any op.
pub(crate) const CLAUSES: Vocabulary = Vocabulary {
    name: "clauses",
    words: &[AS, RETURNING, KEEP, TTL, LEASE, AT, LIMIT, ORDER, WHERE],
    aliases: &[
        ("with_lease", "lease"),
        ("prev", "returning prev"),
        ("prev_kv", "returning prev"),
        ("return", "returning"),
        ("sort", "order"),
        ("order_by", "order by"),
        ("rev", "at"),
        ("ex", "ttl"),
        ("px", "ttl"),
        ("keepttl", "keep ttl"),
    ],
};

/// What can follow the key of a `put`, besides `=`.
pub(crate) const PUT_VALUES: Vocabulary = vocabulary("put_values", &[KEEP]);

/// The clauses that an editor offers after a `put`.
pub(crate) const PUT_CLAUSES: Vocabulary =
    vocabulary("put_clauses", &[RETURNING, KEEP, TTL, LEASE]);

/// Those after a `delete`.
pub(crate) const DELETE_CLAUSES: Vocabulary = vocabulary("delete_clauses", &[RETURNING]);

/// Those after a `get` of one key, or a `count`.
pub(crate) const READ_CLAUSES: Vocabulary = vocabulary("read_clauses", &[AT]);

/// Those after a `get` or a `keys` of a span.
pub(crate) const LIST_CLAUSES: Vocabulary = vocabulary("list_clauses", &[AT, LIMIT, ORDER]);

/// What follows `keep`.
pub(crate) const KEPT: Vocabulary = vocabulary(
    "keep",
    &[
        word("value", "`keep value` puts the key with the value that it has. It fails on a missing key.")
            .etcd_only(
                "Redis has no `keep value`; write the value again: `if key value == v => put key = v ttl duration`",
            ),
        word("lease", "`keep lease` leaves the key on its lease. It fails on a missing key.")
            .etcd_only("Redis has no leases; write `keep ttl` to keep the key's expiry"),
        word("ttl", "`keep ttl` leaves the key's expiry as it is.").only_on(
            Dialect::Redis,
            "on etcd a key's `ttl` is that of its lease; write `keep lease`",
        ),
    ],
);

/// What follows `returning`.
pub(crate) const RETURNED: Vocabulary = vocabulary(
    "returning",
    &[
        word("prev", RETURNING.meaning),
        word("count", "`returning count` makes a `delete` yield how many keys it removed.").etcd_only(
            "Redis has no `count` here; write `returning prev`, which is `Some` if the key was deleted",
        ),
    ],
);

/// What follows `order`.
pub(crate) const BY: Vocabulary = vocabulary("order", &[word("by", ORDER.meaning)]);

/// What `order by` takes. Redis is told of the span, so these are not refused again.
pub(crate) const SORT_FIELDS: Vocabulary = Vocabulary {
    name: "sort_fields",
    words: &[
        word("key", "Sorts by the key's bytes."),
        word(
            "value",
            "Sorts by the value's bytes, so as text \"10\" < \"9\".",
        ),
        word("version", VERSION.meaning),
        word("modrev", MODREV.meaning),
        word("createrev", CREATEREV.meaning),
    ],
    aliases: FIELD_ALIASES,
};

/// What can follow a sort field: a direction, or the next clause.
pub(crate) const DIRECTIONS: Vocabulary = vocabulary(
    "directions",
    &[
        word("asc", "Lowest first."),
        word("desc", "Highest first."),
        AT,
        LIMIT,
    ],
);

/// What `where` takes.
pub(crate) const FILTER_FIELDS: Vocabulary = Vocabulary {
    name: "filter_fields",
    words: &[
        word("modrev", MODREV.meaning),
        word("createrev", CREATEREV.meaning),
    ],
    aliases: FIELD_ALIASES,
};

impl Vocabulary {
    /// The words that `dialect` has.
    pub(crate) fn of(&self, dialect: Dialect) -> impl Iterator<Item = &'static Word> {
        self.words
            .iter()
            .filter(move |word| word.refusal(dialect).is_none())
    }

    fn find(&self, text: &str) -> Option<&'static Word> {
        if text.is_empty() {
            return None;
        }
        self.words.iter().find(|word| word.text == text)
    }

    /// Whether `word` is one of these, in either dialect.
    pub(super) fn has(&self, word: &str) -> bool {
        self.find(word).is_some()
    }

    /// The message for using `word` in `dialect`, if only the other dialect has it.
    pub(crate) fn refusal(&self, word: &str, dialect: Dialect) -> Option<&'static str> {
        self.find(word)?.refusal(dialect)
    }

    /// The word that `unknown` was most likely meant to be.
    pub(super) fn nearest(&self, unknown: &str, dialect: Dialect) -> Option<&'static str> {
        let unknown = unknown.to_lowercase();
        let usable = |ours: &str| {
            self.of(dialect)
                .any(|word| ours.split(' ').next() == Some(word.text))
        };
        let aliases = self
            .aliases
            .iter()
            .copied()
            .filter(|(_, ours)| usable(ours));
        self.of(dialect)
            .map(|word| (word.text, word.text))
            .chain(aliases)
            .map(|(spelling, ours)| (strsim::osa_distance(&unknown, spelling), ours))
            .filter(|(distance, _)| *distance <= unknown.len() / 3)
            .min_by_key(|(distance, _)| *distance)
            .map(|(_, ours)| ours)
    }

    /// The words as a message lists them.
    pub(super) fn list(&self, dialect: Dialect) -> String {
        let mut words: Vec<String> = self
            .of(dialect)
            .map(|word| format!("`{}`", word.text))
            .collect();
        let last = words.pop().unwrap_or_default();
        if words.is_empty() {
            last
        } else {
            format!("{} or {last}", words.join(", "))
        }
    }

    /// The message for finding `word`, which may be empty, where one of these belongs.
    pub(super) fn unknown(&self, noun: &str, word: &str, dialect: Dialect) -> String {
        match self.nearest(word, dialect) {
            Some(ours) => format!("unknown {noun} `{word}`; did you mean `{ours}`?"),
            None if word.is_empty() => format!("expected {}", self.list(dialect)),
            None => format!("unknown {noun} `{word}`; expected {}", self.list(dialect)),
        }
    }
}
