//! One compare, and the many ways to get one wrong.

use std::fmt::Display;

use proc_macro2::Delimiter;

use super::cursor::Cursor;
use super::words::{COMPARES, FIELDS, OPS, SINCE, TESTS};
use super::{operand, target};
use crate::errors::{Checked, Reported};
use crate::syntax::{Compare, Cond, Dialect, Field, Form, Keys, Operand, Relation, Target, Test};

/// Reads a compare, or a Rust value that stands as a term.
pub(super) fn parse(cursor: &mut Cursor) -> Checked<Cond> {
    let start = cursor.index;
    let target = if target::at_span(cursor) {
        let span = target::of_compare(cursor)?;
        cursor.expect(&COMPARES);
        span
    } else {
        let key = side(
            cursor,
            "a condition, such as `key absent` or `key value == expected`",
        )?;
        cursor.expect(&COMPARES);
        if at_end(cursor)
            && !matches!(
                key.form,
                Form::Str(_) | Form::ByteStr(_) | Form::Template(_)
            )
        {
            return Ok(Cond::Rust(key));
        }
        Target {
            at: key.at,
            keys: Keys::One(key),
        }
    };
    let test_start = cursor.index;
    let mut word = cursor.here();
    let test = match cursor.word() {
        "absent" => bare_test(cursor, Test::Absent)?,
        "exists" => bare_test(cursor, Test::Exists)?,
        "unchanged" => {
            cursor.step();
            cursor.expect(&SINCE);
            if !cursor.eat("since") {
                let message =
                    "write `unchanged since seen`, where `seen` is the entry that a `get` returned";
                return Err(cursor.report(word, message));
            }
            word = cursor.since(test_start);
            Test::UnchangedSince(side(
                cursor,
                "the entry that a `get` returned, after `unchanged since`",
            )?)
        }
        name => match Field::named(name) {
            Some(field) => field_test(cursor, field)?,
            None => return Err(no_test(cursor, &target, start)),
        },
    };
    if Relation::written(cursor.symbol()).is_some() {
        return cursor.fail("compares cannot be chained; write two, joined by `&&`");
    }
    if cursor.word() == "as" {
        return cursor.fail("put a cast in parentheses: `(value as Type)`");
    }
    if let Test::Field(_, _, other) = &test
        && FIELDS.has(cursor.word())
    {
        let message = format!(
            "one key cannot be compared with another; `get {}` first, and compare with what it returned",
            other.text()
        );
        return Err(cursor.report(other.at.to(cursor.here()), message));
    }
    Ok(Cond::Compare(Box::new(Compare {
        target,
        test,
        word,
        at: cursor.since(start),
    })))
}

/// Whether a term may end here. Mistyped joints and arms count: their readers have better messages.
pub(super) fn at_end(cursor: &Cursor) -> bool {
    cursor.is_empty()
        || matches!(
            cursor.symbol(),
            "&&" | "||" | "=>" | ";" | "&" | "|" | "," | "->"
        )
        || matches!(cursor.word(), "and" | "or" | "else" | "then")
        || at_op(cursor, 0)
}

/// Whether an op starts `ahead` places on, where `=>` should have been.
pub(super) fn at_op(cursor: &Cursor, ahead: usize) -> bool {
    cursor.group_at(ahead, Delimiter::Brace).is_some()
        || OPS.has(cursor.word_at(ahead))
            && Relation::written(cursor.symbol_at(ahead + 1)).is_none()
}

/// The message for two compares joined by the wrong thing.
pub(super) fn wrong_joint(written: &str, meant: &str) -> String {
    format!("compares are joined by `{meant}`, not `{written}`")
}

/// Reads either side of a compare. In `r & "/b" absent` the `&` was meant to join two compares.
fn side(cursor: &mut Cursor, wanted: impl Display) -> Checked<Operand> {
    let scanned = operand::scan(cursor, wanted)?;
    match scanned.bitwise {
        Some((symbol, at)) if TESTS.has(cursor.word()) || FIELDS.has(cursor.word()) => {
            Err(cursor.report(at, wrong_joint(symbol, &symbol.repeat(2))))
        }
        _ => operand::finish(cursor, &scanned),
    }
}

fn bare_test(cursor: &mut Cursor, test: Test) -> Checked<Test> {
    let word = cursor.word().to_owned();
    cursor.step();
    if at_end(cursor) {
        return Ok(test);
    }
    cursor.fail(format!(
        "`{word}` is a whole test, and takes no operand; to add another compare, join it with `&&`"
    ))
}

fn field_test(cursor: &mut Cursor, field: Field) -> Checked<Test> {
    cursor.step();
    let relation = relation(cursor, field.word())?;
    let noun = match field {
        Field::Value => "a value",
        Field::Version => "a version",
        Field::ModRev | Field::CreateRev => "a revision",
        Field::Lease => "a lease",
    };
    let (name, symbol) = (field.word(), relation.symbol());
    let operand = side(
        cursor,
        format_args!("{noun} to compare with, after `{name} {symbol}`"),
    )?;
    Ok(Test::Field(field, relation, operand))
}

/// Reads the comparison operator after `field`.
pub(super) fn relation(cursor: &mut Cursor, field: &str) -> Checked<Relation> {
    let start = cursor.index;
    let first = cursor.symbol();
    let (written, meant) = match (first, cursor.symbol_at(first.len())) {
        ("==", "=") => ("===", "=="),
        ("!=", "=") => ("!==", "!="),
        ("<", ">") => ("<>", "!="),
        ("=", "<") => ("=<", "<="),
        ("=", _) => ("=", "=="),
        _ => {
            let Some(relation) = Relation::written(first) else {
                let message =
                    format!("expected `==`, `!=`, `<`, `<=`, `>` or `>=` after `{field}`");
                let at = if at_end(cursor) && first != "&" {
                    cursor.since(start - 1)
                } else {
                    cursor.here()
                };
                return Err(cursor.report(at, message));
            };
            cursor.step();
            return Ok(relation);
        }
    };
    cursor.index += written.len();
    Err(cursor.report(
        cursor.since(start),
        format!("`{written}` is not a comparison; write `{field} {meant}`"),
    ))
}

/// Explains a target that is not followed by a test or a field.
fn no_test(cursor: &mut Cursor, target: &Target, start: usize) -> Reported {
    let key = cursor.text_since(start);
    let dialect = cursor.dialect;
    let word = cursor.word();
    if cursor.symbol() == "=" || Relation::written(cursor.symbol()).is_some() {
        return rust_comparison(cursor, target, start);
    }
    if at_end(cursor) {
        let message =
            format!("this needs a test, such as `{key} exists` or `{key} value == expected`");
        return cursor.report(target.at, message);
    }
    let before_operator =
        cursor.symbol_at(1) == "=" || Relation::written(cursor.symbol_at(1)).is_some();
    let (words, noun) = if before_operator {
        (&FIELDS, "field")
    } else {
        (&TESTS, "test")
    };
    let message = match (word, cursor.word_at(1)) {
        ("as", _) => {
            "put a cast in parentheses, or in braces if it is the whole term: `{ value as Type }`"
                .to_owned()
        }
        ("not", "exists" | "present") => format!("`not` is not a test; write `{key} absent`"),
        ("not", "absent") => format!("`not` is not a test; write `{key} exists`"),
        ("is", next @ ("absent" | "exists")) => format!("remove `is`: the test is `{key} {next}`"),
        _ if cursor.symbol() == "!" => {
            format!(
                "`!` goes before the whole compare: `!({key} {})`",
                cursor.word_at(1)
            )
        }
        _ if (TESTS.has(&key) || FIELDS.has(&key)) && words.nearest(word, dialect).is_none() => {
            return cursor.report(
                target.at.to(cursor.here()),
                format!("the key comes first: write `key {key}`, not `{key} key`"),
            );
        }
        _ if before_operator && !word.is_empty() || words.nearest(word, dialect).is_some() => {
            words.unknown(noun, word, dialect)
        }
        _ => {
            let found = if word.is_empty() {
                String::new()
            } else {
                format!("unknown test `{word}`; ")
            };
            let since = if dialect == Dialect::Etcd {
                ", `unchanged since`"
            } else {
                ""
            };
            format!(
                "{found}expected `absent`, `exists`{since}, or a comparison of {}",
                FIELDS.list(dialect)
            )
        }
    };
    cursor.report(cursor.here(), message)
}

/// Explains `a == b`. As a local `bool` it would compile, and leave the write unguarded.
fn rust_comparison(cursor: &mut Cursor, target: &Target, start: usize) -> Reported {
    let left = cursor.text_since(start);
    let relation = Relation::written(cursor.symbol()).unwrap_or(Relation::Eq);
    let symbol = relation.symbol();
    cursor.step();
    cursor.eat("=");
    let right_start = cursor.index;
    let scanned = if target::at_span(cursor) {
        target::of_compare(cursor).map(drop)
    } else {
        operand::scan(cursor, "something to compare with").map(drop)
    };
    if let Err(reported) = scanned {
        return reported;
    }
    let right = cursor.text_since(right_start);
    let is_key = match &target.keys {
        Keys::One(key) => matches!(
            key.form,
            Form::Str(_) | Form::ByteStr(_) | Form::Template(_)
        ),
        _ => true,
    };
    let message = if let Some(field) = Field::named(cursor.word()) {
        cursor.step();
        format!(
            "this compare is reversed; the key comes first: `{right} {} {} {left}`",
            field.word(),
            relation.mirrored().symbol()
        )
    } else if matches!(right.as_str(), "absent" | "exists") && !relation.orders() {
        let test = if (right == "absent") == (relation == Relation::Eq) {
            "absent"
        } else {
            "exists"
        };
        format!("`{right}` takes no operator; write `{left} {test}`")
    } else if is_key {
        format!("say which field to compare, as in `{left} value {symbol} {right}`")
    } else {
        let remote = remote_side(&left, relation.orders() && right.parse::<i64>().is_ok());
        format!(
            "this compares two Rust values, so the server would check nothing\n\
             to compare what is stored, write `{remote} {symbol} {right}`\n\
             to decide in Rust, write `{{ {left} {symbol} {right} }}`"
        )
    };
    cursor.report(cursor.since(start), message)
}

/// The key and the field that the Rust expression `left` may have been meant as. If it names no field
/// and is `ordered_by_number`, the example is `version`, since values compare as bytes.
fn remote_side(left: &str, ordered_by_number: bool) -> String {
    let called = left.strip_suffix(')').and_then(|call| call.split_once('('));
    let accessed = left
        .trim_end_matches("()")
        .rsplit_once('.')
        .map(|(key, field)| (field, key));
    match [Some((left, "key")), accessed, called]
        .into_iter()
        .flatten()
        .find(|(field, _)| FIELDS.has(field))
    {
        Some((field, key)) => format!("{key} {field}"),
        None if ordered_by_number => "key version".to_owned(),
        None => format!("{left} value"),
    }
}
