//! `put`, `delete`, `get`, `keys` and `count`, with their clauses.

use proc_macro2::Delimiter;

use super::cursor::Cursor;
use super::words::{
    BY, CLAUSES, DELETE_CLAUSES, DIRECTIONS, FILTER_FIELDS, KEPT, LIST_CLAUSES, OPS, PUT_CLAUSES,
    PUT_VALUES, READ_CLAUSES, RETURNED, SORT_FIELDS, Vocabulary,
};
use super::{compare, operand, target};
use crate::errors::Checked;
use crate::outline::Mark;
use crate::syntax::{Access, Clause, ClauseKind, Dialect, Field, OpKind, Verb};

/// Reads an op that starts with `verb`.
pub(super) fn parse(cursor: &mut Cursor, verb: Verb) -> Checked<OpKind> {
    let word = verb.word();
    cursor.step();
    let wanted = if verb == Verb::Keys {
        "a `prefix` or a `range`"
    } else {
        "a key"
    };
    let target = target::of_op(cursor, format_args!("{wanted} after `{word}`"))?;
    if verb == Verb::Put && target.is_span() {
        return Err(cursor.report(
            target.at,
            "`put` writes one key; for several, write `for key in keys { put key = value }`",
        ));
    }
    if verb == Verb::Keys && !target.is_span() {
        let message = "`keys` lists a span: `keys prefix p` or `keys range a..b`; for one key, use `get` or `count`";
        return Err(cursor.report(target.at, message));
    }
    let mut access = Access {
        verb,
        target,
        clauses: Vec::new(),
    };
    if verb == Verb::Put {
        access.clauses.push(value(cursor)?);
    }
    while at_clause(cursor, &access) {
        let start = cursor.index;
        let clause = Clause {
            kind: clause(cursor)?,
            at: cursor.since(start),
        };
        if let Some(message) = misplaced(&access, &clause.kind, word) {
            return Err(cursor.report(clause.at, message));
        }
        access.clauses.push(clause);
    }
    if cursor.word() == "when" {
        clause_under_when(cursor)?;
    }
    if matches!(cursor.symbol(), "" | "," | ";") {
        return Ok(OpKind::Access(Box::new(access)));
    }
    cursor.fail(match cursor.symbol() {
        "&&" => "ops are separated by `,`; for a Rust `&&`, put the operand in parentheses",
        ".." | "..=" => "a span of keys starts with `range`, as in `range start..end`",
        "=" if verb != Verb::Put => "only `put` takes a value",
        _ => "an operand ends before this; if it goes on, put it in parentheses",
    })
}

/// Whether the next word can only be meant as a clause of `access`.
fn at_clause(cursor: &Cursor, access: &Access) -> bool {
    // After a sort field with no direction, the position has been noted already.
    let after_field = cursor.word_before(2) == "by";
    if !after_field {
        cursor.expect(clauses_of(access));
    }
    !cursor.word().is_empty() && cursor.word() != "else" && !OPS.has(cursor.word())
}

fn clauses_of(access: &Access) -> &'static Vocabulary {
    match access.verb {
        Verb::Put => &PUT_CLAUSES,
        Verb::Delete => &DELETE_CLAUSES,
        Verb::Get | Verb::Keys if access.target.is_span() => &LIST_CLAUSES,
        Verb::Get | Verb::Keys | Verb::Count => &READ_CLAUSES,
    }
}

/// Refuses `put k = v when flag { lease id }`. The cursor is at the `when`.
fn clause_under_when(cursor: &Cursor) -> Checked<()> {
    let ends =
        |ahead| cursor.tree_at(ahead).is_none() || matches!(cursor.symbol_at(ahead), "," | ";");
    let braces = (1..)
        .take_while(|ahead| !ends(*ahead))
        .find_map(|ahead| cursor.group_at(ahead, Delimiter::Brace));
    match braces.map(|braces| cursor.inside(&braces)) {
        Some(inside) if CLAUSES.has(inside.word()) => cursor.fail(optional_clause(inside.word())),
        _ => Ok(()),
    }
}

/// The message for a clause that starts with `word`, and stands alone in a pair of braces.
pub(super) fn optional_clause(word: &str) -> String {
    let shortcut = match word {
        "lease" => "\n`lease` also takes an `Option`, where `None` is no lease",
        _ => "",
    };
    let op = if PUT_CLAUSES.has(word) {
        "put key = value"
    } else {
        "get …"
    };
    format!(
        "`{word}` is a clause, and only whole ops can be chosen\n\
         write the op in both arms: `when flag {{ {op} {word} … }} else {{ {op} }}`{shortcut}"
    )
}

/// Reads what a `put` writes.
fn value(cursor: &mut Cursor) -> Checked<Clause> {
    let start = cursor.index;
    cursor.expect(&PUT_VALUES);
    let kind = if cursor.eat("=") {
        ClauseKind::Value(operand::parse(cursor, "a value after `=`")?)
    } else if cursor.word() == "keep" && cursor.word_at(1) == "value" {
        cursor.step();
        cursor.expect(&KEPT);
        cursor.step();
        ClauseKind::KeepValue
    } else {
        let at = if matches!(cursor.symbol(), "," | ";") {
            cursor.since(start - 1)
        } else {
            cursor.here()
        };
        // In `put key, value` what follows the comma is part of this mistake.
        if cursor.symbol() == "," && !compare::at_op(cursor, 1) {
            cursor.step();
        }
        return Err(cursor.report(at, "`put` needs `=` and a value: `put key = value`"));
    };
    Ok(Clause {
        kind,
        at: cursor.since(start),
    })
}

fn clause(cursor: &mut Cursor) -> Checked<ClauseKind> {
    let word = cursor.word().to_owned();
    let at = cursor.step();
    let redis = cursor.dialect == Dialect::Redis;
    match word.as_str() {
        "keep" => cursor.expect(&KEPT),
        "returning" => cursor.expect(&RETURNED),
        _ => {}
    }
    Ok(match word.as_str() {
        "lease" => ClauseKind::Lease(operand::parse(cursor, "a lease after `lease`")?),
        "ttl" => ClauseKind::Ttl(operand::parse(cursor, "a `Duration` after `ttl`")?),
        "at" => ClauseKind::At(operand::parse(cursor, "a revision after `at`")?),
        "limit" => ClauseKind::Limit(operand::parse(cursor, "a number after `limit`")?),
        "keep" if cursor.eat("value") => ClauseKind::KeepValue,
        "keep" if cursor.eat("lease") => ClauseKind::KeepLease,
        "keep" if cursor.eat("ttl") => ClauseKind::KeepTtl,
        "keep" => {
            return cursor.fail(if redis {
                "expected `keep ttl`"
            } else {
                "expected `keep lease`"
            });
        }
        "returning" if cursor.eat("prev") => ClauseKind::ReturningPrev,
        "returning" if cursor.eat("count") => ClauseKind::ReturningCount,
        "returning" if redis => return cursor.fail("expected `returning prev`"),
        "returning" => {
            return cursor.fail("expected `returning prev`, or on a `delete`, `returning count`");
        }
        "as" => {
            let start = cursor.index;
            operand::skip_type(cursor);
            cursor.outline(|outline| {
                outline.add(Mark::Type(cursor.trees_since(start).cloned().collect()))
            });
            if cursor.index == start {
                return Err(cursor.report(at, "expected a type after `as`, as in `as String`"));
            }
            ClauseKind::As(cursor.trees_since(start).cloned().collect())
        }
        "order" => order(cursor)?,
        "where" => filters(cursor)?,
        "if" => {
            return Err(cursor.report(
                at,
                "the condition comes first: `if key absent => put key = value`",
            ));
        }
        "asc" | "desc" => {
            return Err(cursor.report(
                at,
                format!("`{word}` follows a sort field: `order by key {word}`"),
            ));
        }
        _ => {
            let message = match CLAUSES.nearest(&word, cursor.dialect) {
                Some(_) => CLAUSES.unknown("clause", &word, cursor.dialect),
                None => format!("`{word}` is not a clause; ops are separated by `,`"),
            };
            return Err(cursor.report(at, message));
        }
    })
}

fn order(cursor: &mut Cursor) -> Checked<ClauseKind> {
    cursor.expect(&BY);
    if !cursor.eat("by") {
        return cursor.fail("expected `by`, as in `order by modrev desc`");
    }
    cursor.expect(&SORT_FIELDS);
    if !SORT_FIELDS.has(cursor.word()) {
        return cursor.fail(SORT_FIELDS.unknown("sort field", cursor.word(), cursor.dialect));
    }
    let field = Field::named(cursor.word());
    cursor.step();
    cursor.expect(&DIRECTIONS);
    if matches!(
        cursor.word(),
        "ascending" | "descending" | "ascend" | "descend"
    ) {
        return cursor.fail("the direction is `asc` or `desc`");
    }
    Ok(ClauseKind::OrderBy {
        field,
        descending: !cursor.eat("asc") && cursor.eat("desc"),
    })
}

fn filters(cursor: &mut Cursor) -> Checked<ClauseKind> {
    let mut filters = Vec::new();
    loop {
        cursor.expect(&FILTER_FIELDS);
        let field = match Field::named(cursor.word()) {
            Some(field @ (Field::ModRev | Field::CreateRev)) => field,
            Some(_) => {
                return cursor.fail(
                    "etcd filters only by `modrev` and `createrev`; filter the entries in Rust",
                );
            }
            None => {
                return cursor.fail(FILTER_FIELDS.unknown(
                    "filter field",
                    cursor.word(),
                    cursor.dialect,
                ));
            }
        };
        cursor.step();
        let at = cursor.here();
        let relation = compare::relation(cursor, field.word())?;
        if !relation.orders() {
            let message = format!(
                "`where` takes `<`, `<=`, `>` or `>=`; for one revision, write `where {0} >= r && {0} <= r`",
                field.word()
            );
            return Err(cursor.report(at, message));
        }
        filters.push((
            field,
            relation,
            operand::parse(cursor, "a revision to compare with")?,
        ));
        if !cursor.eat("&&") {
            return Ok(ClauseKind::Where(filters));
        }
    }
}

/// A clause's words.
fn name(kind: &ClauseKind) -> &'static str {
    match kind {
        ClauseKind::Value(_) => "= value",
        ClauseKind::KeepValue => "keep value",
        ClauseKind::Lease(_) => "lease",
        ClauseKind::KeepLease => "keep lease",
        ClauseKind::Ttl(_) => "ttl",
        ClauseKind::KeepTtl => "keep ttl",
        ClauseKind::ReturningPrev => "returning prev",
        ClauseKind::ReturningCount => "returning count",
        ClauseKind::As(_) => "as",
        ClauseKind::At(_) => "at",
        ClauseKind::Limit(_) => "limit",
        ClauseKind::OrderBy { .. } => "order by",
        ClauseKind::Where(_) => "where",
    }
}

/// Clauses that settle the same thing share a slot, and an op fills each slot once.
fn slot(kind: &ClauseKind) -> &'static str {
    match kind {
        ClauseKind::Value(_) | ClauseKind::KeepValue => "value",
        ClauseKind::Lease(_) | ClauseKind::KeepLease | ClauseKind::Ttl(_) | ClauseKind::KeepTtl => {
            "expiry"
        }
        ClauseKind::ReturningPrev | ClauseKind::ReturningCount => "returning",
        other => name(other),
    }
}

/// Why `kind` cannot be the next clause of `access`, whose first word is `verb`.
fn misplaced(access: &Access, kind: &ClauseKind, verb: &str) -> Option<String> {
    let clause = name(kind);
    let last = access.clauses.last().map(|clause| &clause.kind);
    let lists = access.target.is_span() && matches!(access.verb, Verb::Get | Verb::Keys);
    let (fits, home) = match kind {
        ClauseKind::As(_) => return misplaced_type(access, last, verb),
        ClauseKind::ReturningPrev => (access.writes(), "`put` and `delete`"),
        ClauseKind::ReturningCount => (access.verb == Verb::Delete, "`delete`"),
        ClauseKind::At(_) => (!access.writes(), "`get`, `keys` and `count`"),
        ClauseKind::Limit(_) | ClauseKind::OrderBy { .. } | ClauseKind::Where(_) => {
            (lists, "`get` or `keys` with a `prefix` or a `range`")
        }
        _ => (access.verb == Verb::Put, "`put`"),
    };
    if !fits {
        let op = if access.verb == Verb::Get && !access.target.is_span() {
            "get key"
        } else {
            verb
        };
        return Some(format!(
            "`{op}` does not take `{clause}`, which goes on {home}"
        ));
    }
    if let Some(earlier) = access
        .clauses
        .iter()
        .find(|earlier| slot(&earlier.kind) == slot(kind))
    {
        return Some(match name(&earlier.kind) {
            "where" if clause == "where" => {
                "`where` is given twice; join the filters with `&&`".to_owned()
            }
            earlier if earlier == clause => format!("`{clause}` is given twice; keep one"),
            earlier => format!("`{clause}` contradicts `{earlier}`; keep one"),
        });
    }
    let after_returning = access.verb == Verb::Put
        && access
            .clauses
            .iter()
            .any(|earlier| slot(&earlier.kind) == "returning");
    after_returning.then(|| format!("`{clause}` goes before `returning prev`"))
}

fn misplaced_type(access: &Access, last: Option<&ClauseKind>, verb: &str) -> Option<String> {
    Some(match (access.verb, last) {
        (Verb::Get, None) | (_, Some(ClauseKind::ReturningPrev)) => return None,
        (_, Some(ClauseKind::As(_))) => "`as` is given twice; keep one".to_owned(),
        (Verb::Get, _) => {
            "put a cast in parentheses; the `as` that decodes comes right after the key or span"
                .to_owned()
        }
        (
            _,
            Some(
                ClauseKind::Value(operand)
                | ClauseKind::Lease(operand)
                | ClauseKind::Ttl(operand)
                | ClauseKind::At(operand)
                | ClauseKind::Limit(operand),
            ),
        ) => {
            format!("put a cast in parentheses: `({} as Type)`", operand.text())
        }
        (Verb::Put | Verb::Delete, _) => {
            "`as` decodes a value that is read; write `returning prev as Type`".to_owned()
        }
        _ => format!("`{verb}` reads no values, so it takes no `as`; use `get`"),
    })
}
