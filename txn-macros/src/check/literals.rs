//! Literals that cannot be right where they stand.

use std::cmp::Ordering;

use super::known::Key;
use crate::errors::Errors;
use crate::syntax::{
    Access, ClauseKind, Compare, Dialect, Field, Filling, Form, Keys, Operand, Piece, Relation,
    Target, Test,
};

/// Checks the literals of a compare.
pub(super) fn compare(compare: &Compare, errors: &Errors) {
    target(&compare.target, errors);
    match &compare.test {
        Test::Absent | Test::Exists => {}
        Test::UnchangedSince(seen) => {
            if let Some(found) = literal_type(seen) {
                let message = format!(
                    "`unchanged since` takes the entry that a `get` returned, not {found}; for a revision, write `modrev == revision`"
                );
                errors.report(seen.at, message);
            }
        }
        Test::Field(Field::Value, Relation::Ne, operand) => value(
            operand,
            "to test that the key is there, write `key exists`",
            errors,
        ),
        Test::Field(Field::Value, _, operand) => value(
            operand,
            "to test for a missing key, write `key absent`",
            errors,
        ),
        Test::Field(Field::Lease, _, operand) => lease(operand, errors),
        Test::Field(field, _, operand) => counter(*field, operand, errors),
    }
}

/// Checks a Rust value that stands as a term.
pub(super) fn term(operand: &Operand, errors: &Errors) {
    if let Some(found) = literal_type(operand).filter(|_| !matches!(operand.form, Form::Bool)) {
        errors.report(
            operand.at,
            format!(
                "a condition is a compare such as `key exists`, a `bool` or a `Cond`, not {found}"
            ),
        );
    }
}

/// Checks the literals of an op.
pub(super) fn access(access: &Access, dialect: Dialect, errors: &Errors) {
    target(&access.target, errors);
    for clause in &access.clauses {
        match &clause.kind {
            ClauseKind::Value(operand) => {
                value(operand, "to remove a key, write `delete key`", errors)
            }
            ClauseKind::Lease(operand) => lease(operand, errors),
            ClauseKind::At(operand) => {
                number(
                    operand,
                    "at",
                    "a revision",
                    1,
                    "revisions start at 1; leave `at` out to read the latest",
                    errors,
                );
            }
            ClauseKind::Limit(operand) => {
                let too_low = "`limit` must be at least 1; leave it out for no limit, or use `count` for the number of keys";
                number(operand, "limit", "a `usize`", 1, too_low, errors);
            }
            ClauseKind::Ttl(operand) => ttl(operand, dialect, errors),
            ClauseKind::Where(filters) => filters
                .iter()
                .for_each(|(field, _, operand)| counter(*field, operand, errors)),
            _ => {}
        }
    }
}

/// The type of a literal, in words.
fn literal_type(operand: &Operand) -> Option<&'static str> {
    match operand.form {
        Form::Str(_) | Form::Template(_) => Some("a string"),
        Form::ByteStr(_) => Some("a byte string"),
        Form::Int(_) => Some("an integer"),
        Form::Bool => Some("a `bool`"),
        Form::Unusable(name) => Some(name),
        Form::None | Form::Variable(_) | Form::Binary | Form::Other => None,
    }
}

fn target(target: &Target, errors: &Errors) {
    match &target.keys {
        Keys::One(operand) => key(
            operand,
            Some("a key cannot be empty; give it a name, such as \"/config\""),
            errors,
        ),
        Keys::Prefix(operand) => {
            key(
                operand,
                Some("an empty prefix would match every key; if you mean that, write `range (..)`"),
                errors,
            );
            open_prefix(operand, errors);
        }
        Keys::Range {
            start,
            end,
            inclusive,
        } => {
            if let Some(start) = start {
                key(
                    start,
                    Some("a key cannot be empty; to start at the first key, write `range ..end`"),
                    errors,
                );
            }
            if let Some(end) = end {
                key(end, None, errors);
            }
            match (start, end) {
                (_, Some(end)) if end.is_zero_byte() => {
                    open_end(start.as_ref(), end, *inclusive, errors)
                }
                (Some(start), Some(end)) => backwards_range(start, end, errors),
                _ => {}
            }
        }
    }
}

fn key(operand: &Operand, if_empty: Option<&str>, errors: &Errors) {
    let message = match &operand.form {
        Form::Str(text) => if_empty.filter(|_| text.is_empty()).map(str::to_owned),
        Form::ByteStr(bytes) => if_empty.filter(|_| bytes.is_empty()).map(str::to_owned),
        Form::Template(_) => None,
        _ => literal_type(operand).map(|found| {
            format!("a key is a string or bytes, not {found}; put it in double quotes")
        }),
    };
    if let Some(message) = message {
        errors.report(operand.at, message);
    }
}

/// Refuses a prefix that would also match the keys of a longer name.
fn open_prefix(operand: &Operand, errors: &Errors) {
    const IN_A_WORD: &str =
        "ends in a letter or a digit, so it also matches longer names, as \"/t/7\" does \"/t/70\"";
    let literal = operand.text();
    let (fault, text, as_bytes) = match &operand.form {
        Form::Str(text) if text.ends_with(char::is_alphanumeric) => {
            let as_bytes = match text.is_ascii() {
                true => format!("b\"{}\"", text.as_bytes().escape_ascii()),
                false => format!("{text:?}.as_bytes()"),
            };
            (IN_A_WORD, text.clone(), as_bytes)
        }
        Form::Template(template) => {
            let fault = match template.pieces.as_slice() {
                [.., Piece::Text(end)] if end.ends_with(char::is_alphanumeric) => IN_A_WORD,
                // How `{root..}` ends is known only at run time.
                [.., Piece::Placeholder(last), Piece::Text(end)]
                    if end.is_empty() && last.filling != Filling::Path =>
                {
                    "ends in a placeholder, so with 1 it also matches the keys of 10, 11 and so on"
                }
                _ => return,
            };
            let as_bytes = format!("key!({literal}).as_bytes()");
            (fault, template.literal_text(), as_bytes)
        }
        _ => return,
    };
    let (unclosed, quote) = literal.split_at(literal.rfind('"').unwrap_or(literal.len()));
    let separator = Dialect::Etcd.separator(&text);
    let message = format!(
        "this prefix {fault}\n\
         end it with your separator: `prefix {unclosed}{separator}{quote}`\n\
         or, if you mean it, write `prefix {as_bytes}`"
    );
    errors.report(operand.at, message);
}

/// Refuses a range that ends in `"\0"`, which is how etcd's own API writes "no end".
fn open_end(start: Option<&Operand>, end: &Operand, inclusive: bool, errors: &Errors) {
    // From the lowest key through "\0" is a proper range, which holds that one key.
    if inclusive && start.is_none_or(Operand::is_zero_byte) {
        return;
    }
    let (first, last) = (start.map(Operand::text).unwrap_or_default(), end.text());
    let message = format!("{last} does not mean \"no end\" here; write `range ({first}..)`");
    errors.report(end.at, message);
}

fn backwards_range(start: &Operand, end: &Operand, errors: &Errors) {
    if Key::of(start)
        .zip(Key::of(end))
        .and_then(|(start, end)| start.order(&end))
        == Some(Ordering::Greater)
    {
        let (first, last) = (start.text(), end.text());
        let message = format!(
            "this range is backwards, so it holds no key; {last} sorts before {first}, and goes first"
        );
        errors.report(start.at.to(end.at), message);
    }
}

fn value(operand: &Operand, instead_of_none: &str, errors: &Errors) {
    let message = match &operand.form {
        Form::Template(template) => {
            let mut placeholders = template.placeholders();
            let Some(found) = placeholders.find(|found| found.filling != Filling::Segment) else {
                return;
            };
            format!(
                "`{}` is only for keys; a value takes any text as it is, so write `{{{}{}}}`",
                found.text(),
                found.name(),
                found.spec
            )
        }
        Form::Unusable(found) => {
            format!(
                "{found} is not a value; write a string, or `Text(…)` to store its `Display` form"
            )
        }
        Form::None => format!("`None` is not a value; {instead_of_none}"),
        _ => return,
    };
    errors.report(operand.at, message);
}

fn ttl(operand: &Operand, dialect: Dialect, errors: &Errors) {
    let message = match literal_type(operand) {
        Some(found) => format!("`ttl` takes a `Duration`, not {found}; write `ttl Duration::from_secs(…)`"),
        // Released Redis programs must keep compiling, so there it is refused when it is sent.
        None if dialect == Dialect::Etcd && is_zero_duration(operand) => {
            "a `ttl` must be above zero; leave it out for a key that never expires, or write `delete key`".to_owned()
        }
        None => return,
    };
    errors.report(operand.at, message);
}

/// Whether `operand` is `Duration::ZERO`, or a call such as `Duration::from_secs(0)`.
fn is_zero_duration(operand: &Operand) -> bool {
    let text = operand.text().replace(' ', "");
    let Some((path, item)) = text.rsplit_once("::") else {
        return false;
    };
    let is_std = matches!(
        path.trim_start_matches("::"),
        "Duration" | "time::Duration" | "std::time::Duration" | "core::time::Duration"
    );
    let is_zero_call = item
        .strip_prefix("from_")
        .and_then(|call| call.strip_suffix("(0)"))
        .is_some_and(|unit| unit.chars().all(|c| c.is_ascii_lowercase()));
    is_std && (item == "ZERO" || is_zero_call)
}

fn lease(operand: &Operand, errors: &Errors) {
    if !matches!(operand.form, Form::None) {
        number(operand, "lease", "a lease id", i128::MIN, "", errors);
    }
}

/// Checks what a version or a revision is compared with.
fn counter(field: Field, operand: &Operand, errors: &Errors) {
    let noun = if field == Field::Version {
        "a version"
    } else {
        "a revision"
    };
    let too_low =
        format!("{noun} is never negative; a missing key has 0, which `key absent` tests");
    number(operand, field.word(), noun, 0, &too_low, errors);
}

fn number(operand: &Operand, word: &str, noun: &str, least: i128, too_low: &str, errors: &Errors) {
    let message = match (&operand.form, literal_type(operand)) {
        (Form::Int(number), _) if *number < least => too_low.to_owned(),
        (Form::None, _) => {
            format!(
                "`{word}` takes {noun}, not `None`; write a number, or choose with `when … else`"
            )
        }
        (Form::Int(_), _) | (_, None) => return,
        (Form::Unusable(found), _) => {
            format!("`{word}` takes {noun}, not {found}; write a whole number")
        }
        (_, Some(found)) => {
            format!("`{word}` takes {noun}, not {found}; write a whole number, without quotes")
        }
    };
    errors.report(operand.at, message);
}
