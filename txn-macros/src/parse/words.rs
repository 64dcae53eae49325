//! The language's words, and guesses at what an unknown one was meant to be.

use crate::syntax::Dialect;

/// The words that can stand in one position.
pub(super) struct Vocabulary {
    /// Those of both dialects come first.
    words: &'static [&'static str],
    /// How many of `words` Redis has.
    on_redis: usize,
    /// Names from etcd-client, etcdctl, Redis and English, each with ours.
    aliases: &'static [(&'static str, &'static str)],
}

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

/// What a compare can test without an operator.
pub(super) const TESTS: Vocabulary = Vocabulary {
    words: &["absent", "exists", "unchanged"],
    on_redis: 2,
    aliases: &[
        ("present", "exists"),
        ("missing", "absent"),
        ("not_exists", "absent"),
        ("unmodified", "unchanged"),
    ],
};

/// What a compare can put before an operator.
pub(super) const FIELDS: Vocabulary = Vocabulary {
    words: &["value", "version", "modrev", "createrev", "lease"],
    on_redis: 1,
    aliases: FIELD_ALIASES,
};

/// What `order by` takes.
pub(super) const SORT_FIELDS: Vocabulary = Vocabulary {
    words: &["key", "value", "version", "modrev", "createrev"],
    on_redis: 5,
    aliases: FIELD_ALIASES,
};

/// What `where` takes.
pub(super) const FILTER_FIELDS: Vocabulary = Vocabulary {
    words: &["modrev", "createrev"],
    on_redis: 2,
    aliases: FIELD_ALIASES,
};

/// The first word of an op.
pub(super) const OPS: Vocabulary = Vocabulary {
    words: &[
        "put", "delete", "get", "run", "for", "when", "match", "keys", "count", "revision",
    ],
    on_redis: 7,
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

/// The first word of a clause.
pub(super) const CLAUSES: Vocabulary = Vocabulary {
    words: &[
        "as",
        "returning",
        "keep",
        "ttl",
        "lease",
        "at",
        "limit",
        "order",
        "where",
    ],
    on_redis: 4,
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

impl Vocabulary {
    fn of(&self, dialect: Dialect) -> impl Iterator<Item = &'static str> {
        let count = if dialect == Dialect::Redis {
            self.on_redis
        } else {
            self.words.len()
        };
        self.words.iter().copied().take(count)
    }

    /// Whether `word` is one of these, in either dialect.
    pub(super) fn has(&self, word: &str) -> bool {
        self.words.contains(&word)
    }

    /// The word that `unknown` was most likely meant to be.
    pub(super) fn nearest(&self, unknown: &str, dialect: Dialect) -> Option<&'static str> {
        let unknown = unknown.to_lowercase();
        let usable = |ours: &str| {
            self.of(dialect)
                .any(|word| ours.split(' ').next() == Some(word))
        };
        let aliases = self
            .aliases
            .iter()
            .copied()
            .filter(|(_, ours)| usable(ours));
        self.of(dialect)
            .map(|word| (word, word))
            .chain(aliases)
            .map(|(spelling, ours)| (strsim::osa_distance(&unknown, spelling), ours))
            .filter(|(distance, _)| *distance <= unknown.len() / 3)
            .min_by_key(|(distance, _)| *distance)
            .map(|(_, ours)| ours)
    }

    /// The words as a message lists them.
    pub(super) fn list(&self, dialect: Dialect) -> String {
        let mut words: Vec<String> = self.of(dialect).map(|word| format!("`{word}`")).collect();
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
