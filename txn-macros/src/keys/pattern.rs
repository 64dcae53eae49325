//! An entry's pattern: its text and its parts, checked against the fields.

use super::syntax::{Entry, Field, FieldKind};
use crate::errors::{Checked, Errors, Place};
use crate::parse::literal;
use crate::syntax::{Dialect, Filling, Form as Written, Piece, Placeholder};

/// The widest that a part may be padded to. A `u128` in binary, with its `0b`, is as wide.
const MAX_WIDTH: usize = 130;

pub(super) struct Pattern {
    pub separator: char,
    /// The literal text before the first part.
    pub start: String,
    pub parts: Vec<Part>,
    /// Whether it had no mistake. Otherwise it is a stand-in, which has each field once.
    pub is_sound: bool,
}

/// A placeholder, and the literal text after it.
pub(super) struct Part {
    /// Its index among the entry's fields.
    pub field: usize,
    pub form: Form,
    pub after: String,
}

/// What a placeholder holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    /// `{x}`, with zeros before it up to `width`.
    Segment {
        separator: char,
        width: usize,
    },
    /// `{x:%}`
    Escaped,
    /// `{x..}`
    Path,
    Integer(Integer),
}

/// How an integer is written, and which there are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Integer {
    pub bits: u32,
    /// Outside decimal, a signed integer is written as the unsigned one that has its bits.
    pub has_sign: bool,
    pub radix: u32,
    pub is_upper: bool,
    /// What comes before the digits, such as `0x`.
    pub mark: &'static str,
    /// Zeros are added until the whole is this long.
    pub width: usize,
}

/// The pattern of `entry`, or after a mistake a stand-in.
pub(super) fn of(entry: &Entry, dialect: Dialect, errors: &Errors) -> Pattern {
    let pattern = entry.pattern.as_ref().and_then(|literal| {
        let at = literal.span().into();
        let pieces = match literal::form(literal, false) {
            Ok(Written::Str(text)) if text.is_empty() => {
                Err("a key cannot be empty; give it a name, such as \"/config\"".to_owned())
            }
            Ok(Written::Str(text)) => Ok(vec![Piece::Text(text)]),
            Ok(Written::Template(template)) => Ok(template.pieces),
            Ok(_) => Err("a pattern is a string, such as \"/node/{id}\"".to_owned()),
            Err(message) => Err(message),
        };
        let pieces = pieces.map_err(|message| errors.report(at, message)).ok()?;
        Checker { entry, at, errors }.pattern(&pieces, dialect).ok()
    });
    pattern.unwrap_or_else(|| stand_in(entry))
}

fn stand_in(entry: &Entry) -> Pattern {
    let part = |field| Part {
        field,
        form: Form::Escaped,
        after: "/".to_owned(),
    };
    Pattern {
        separator: '/',
        start: "/".to_owned(),
        parts: (0..entry.fields.len()).map(part).collect(),
        is_sound: false,
    }
}

struct Checker<'a> {
    entry: &'a Entry,
    at: Place,
    errors: &'a Errors,
}

impl Checker<'_> {
    fn pattern(&self, pieces: &[Piece], dialect: Dialect) -> Checked<Pattern> {
        let (mut texts, mut placeholders) = (Vec::new(), Vec::new());
        for piece in pieces {
            match piece {
                Piece::Text(text) => texts.push(text.as_str()),
                Piece::Placeholder(placeholder) => placeholders.push(placeholder),
            }
        }
        let separator = dialect.separator(&texts.concat());
        let part = |(placeholder, after): (&&Placeholder, &&str)| {
            let field = self.field(placeholder, &placeholders)?;
            Ok(Part {
                field,
                form: self.form(placeholder, &self.entry.fields[field], separator)?,
                after: (*after).to_owned(),
            })
        };
        // Every check runs before the first failure ends this, so that each reports.
        let parts: Vec<Checked<Part>> = placeholders.iter().zip(&texts[1..]).map(part).collect();
        let checks = [
            self.each_part_once(&placeholders),
            self.text_between_parts(&placeholders, &texts, separator),
            self.one_path_at_most(&placeholders),
        ];
        let parts = parts.into_iter().collect::<Checked<_>>()?;
        checks
            .into_iter()
            .chain([self.every_field_used(&placeholders)])
            .collect::<Checked<()>>()?;
        Ok(Pattern {
            separator,
            start: texts[0].to_owned(),
            parts,
            is_sound: true,
        })
    }

    fn fail<T>(&self, message: String) -> Checked<T> {
        Err(self.errors.report(self.at, message))
    }

    fn unused_fields(&self, placeholders: &[&Placeholder]) -> Vec<&Field> {
        let is_used = |field: &Field| placeholders.iter().any(|each| each.name() == field.label());
        self.entry
            .fields
            .iter()
            .filter(|field| !is_used(field))
            .collect()
    }

    /// The index of the field that `placeholder` names.
    fn field(&self, placeholder: &Placeholder, all: &[&Placeholder]) -> Checked<usize> {
        let (name, entry) = (placeholder.name(), &self.entry.name);
        if let Some(index) = self
            .entry
            .fields
            .iter()
            .position(|field| field.label() == name)
        {
            return Ok(index);
        }
        let unused = self.unused_fields(all).into_iter().map(Field::label);
        let advice = match unused.min_by_key(|label| strsim::osa_distance(label, &name)) {
            Some(label) => format!("did you mean `{{{label}}}`?"),
            None => format!(
                "declare it in braces after the name: `{entry} {{ {}: String }}`",
                placeholder.path[0]
            ),
        };
        self.fail(format!("`{entry}` has no part `{name}`; {advice}"))
    }

    fn every_field_used(&self, placeholders: &[&Placeholder]) -> Checked<()> {
        let mut result = Ok(());
        for field in self.unused_fields(placeholders) {
            let label = field.label();
            let message = format!(
                "the part `{label}` is not in the pattern, so keys that differ in it would be one key; \
                 add `{{{label}}}` to the pattern, or remove the part"
            );
            result = Err(self.errors.report(field.name.span().into(), message));
        }
        result
    }

    fn each_part_once(&self, placeholders: &[&Placeholder]) -> Checked<()> {
        let names: Vec<String> = placeholders.iter().map(|each| each.name()).collect();
        match names.iter().enumerate().find(|(index, name)| names[..*index].contains(name)) {
            Some((_, name)) => self.fail(format!(
                "the part `{name}` is used twice; use it once, or declare a second part for the other place"
            )),
            None => Ok(()),
        }
    }

    fn text_between_parts(
        &self,
        placeholders: &[&Placeholder],
        texts: &[&str],
        separator: char,
    ) -> Checked<()> {
        let mut neighbours = placeholders.windows(2).zip(&texts[1..]);
        match neighbours.find(|(_, between)| between.is_empty()) {
            Some((pair, _)) => {
                let (first, second) = (pair[0].text(), pair[1].text());
                self.fail(format!(
                    "nothing is between `{first}` and `{second}`, so a key does not show where the \
                     first ends; write `{first}{separator}{second}`"
                ))
            }
            None => Ok(()),
        }
    }

    fn one_path_at_most(&self, placeholders: &[&Placeholder]) -> Checked<()> {
        let mut paths = placeholders
            .iter()
            .filter(|each| each.filling == Filling::Path);
        match (paths.next(), paths.next()) {
            (Some(first), Some(second)) => self.fail(format!(
                "`{}` and `{}` can both hold the separator, so a key does not show where the first \
                 ends; escape one of them: `{{{}:%}}`",
                first.text(),
                second.text(),
                second.name()
            )),
            _ => Ok(()),
        }
    }

    fn form(&self, placeholder: &Placeholder, field: &Field, separator: char) -> Checked<Form> {
        let (name, spec) = (placeholder.name(), placeholder.spec.trim_start_matches(':'));
        let advice = match (field.kind(), placeholder.filling) {
            (FieldKind::Integer { bits, is_signed }, _) => match integer(spec, bits, is_signed) {
                Some(integer) => return Ok(Form::Integer(integer)),
                None => format!(
                    "an integer takes zeros and a radix, as in `{{{name}:010}}`, `{{{name}:x}}` or `{{{name}:016x}}`"
                ),
            },
            (_, Filling::Escaped) => return Ok(Form::Escaped),
            (_, Filling::Path) if spec.is_empty() => return Ok(Form::Path),
            (_, Filling::Segment) if spec.is_empty() => {
                return Ok(Form::Segment {
                    separator,
                    width: 0,
                });
            }
            (FieldKind::Other, Filling::Segment) => match zeros(spec) {
                Some(width) => return Ok(Form::Segment { separator, width }),
                None => format!(
                    "its type is read with `FromStr`, so write `{{{name}}}`; for a number, name the integer type itself, such as `u64`"
                ),
            },
            _ => format!("text takes no format, so write `{{{name}}}` or `{{{name}:%}}`"),
        };
        self.fail(format!(
            "`{}` cannot be read back from a key; {advice}",
            placeholder.text()
        ))
    }
}

/// The width of a format that only pads with zeros.
fn zeros(spec: &str) -> Option<usize> {
    let width = spec.strip_prefix('0')?.parse().ok()?;
    (width <= MAX_WIDTH).then_some(width)
}

/// How `spec` writes an integer, if that can be read back.
fn integer(spec: &str, bits: u32, is_signed: bool) -> Option<Integer> {
    let (radix, mark) = match spec.chars().last() {
        Some('x' | 'X') => (16, "0x"),
        Some('o') => (8, "0o"),
        Some('b') => (2, "0b"),
        _ => (10, ""),
    };
    let flags = if radix == 10 {
        spec
    } else {
        &spec[..spec.len() - 1]
    };
    let (mark, padding) = flags
        .strip_prefix('#')
        .map_or(("", flags), |padding| (mark, padding));
    let has_sign = is_signed && radix == 10;
    let width = match padding.strip_prefix("0>") {
        _ if padding.is_empty() => 0,
        // These zeros would come before a sign or a mark.
        Some(_) if has_sign || !mark.is_empty() => return None,
        Some(width) => zeros(&format!("0{width}"))?,
        None => zeros(padding)?,
    };
    Some(Integer {
        bits,
        has_sign,
        radix,
        is_upper: spec.ends_with('X'),
        mark,
        width,
    })
}
