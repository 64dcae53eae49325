//! The pattern of an entry of `keys!`, as the data that the macro writes, and how it makes a key.

use std::fmt::{self, Write};

use super::given::{Declaration, Given, Origin};
use super::text::{KeyWriter, key_writer};

/// The room that a key gets for each part before it has to grow.
const BYTES_PER_PART: usize = 24;

/// One entry's pattern, and what the macro has found out about it.
pub struct Pattern {
    /// What the rules for keys need to know of the entry.
    pub declaration: Declaration,
    /// `/` or `:`.
    pub separator: u8,
    /// The literal text before the first part.
    pub start: &'static str,
    /// In the order of the pattern.
    pub parts: &'static [Part],
    /// Whether some parts may give a key that parses back as other parts, or not at all.
    pub needs_reading_back: bool,
    /// The entries that win where they overlap this one.
    pub shadowed_by: &'static [Shadow],
}

/// An entry's name, and whether its pattern matches a key.
pub type Shadow = (&'static str, fn(&[u8]) -> bool);

/// A placeholder, and the literal text after it. Only the last part can have none.
pub struct Part {
    /// The field's name.
    pub name: &'static str,
    /// What the placeholder holds.
    pub form: Form,
    /// The literal text after it.
    pub after: &'static str,
}

/// What a placeholder holds.
#[derive(Clone, Copy)]
pub enum Form {
    /// `{x}`, with zeros before it up to this width.
    Segment(usize),
    /// `{x:%}`
    Escaped,
    /// `{x..}`
    Path,
    /// An integer.
    Integer(Digits),
}

/// How an integer is written.
#[derive(Clone, Copy)]
pub struct Digits {
    /// 2, 8, 10 or 16.
    pub radix: u32,
    /// Whether the digits above 9 are capitals.
    pub is_upper: bool,
    /// What comes before the digits, such as `0x`.
    pub mark: &'static str,
    /// Zeros are added until the whole is this long.
    pub width: usize,
}

/// The value of a part.
#[derive(Clone, Copy)]
pub enum Value<'a> {
    /// A `String`.
    Text(&'a str),
    /// An integer that is written with no sign.
    Unsigned(u128),
    /// A signed integer that is written in decimal.
    Signed(i128),
    /// Any other type.
    Other(&'a dyn fmt::Display),
}

impl Pattern {
    /// The key that has these values as its parts. Given fewer, it stops before the next part.
    /// `on_end` is told where each part ends.
    pub(super) fn write(&self, values: &[Value], mut on_end: impl FnMut(usize)) -> Given<'static> {
        let literal_bytes: usize = self.parts.iter().map(|part| part.after.len()).sum();
        let capacity = self.start.len() + literal_bytes + values.len() * BYTES_PER_PART;
        let mut writer = key_writer(self.separator.into(), capacity).text(self.start);
        for (part, value) in self.parts.iter().zip(values) {
            part.write(*value, &mut writer);
            on_end(writer.len());
            writer.push(part.after);
        }
        let key = writer.finish().0;
        match &key.origin {
            Origin::Refused(reason) => {
                Given::refused(format!("`{}` is refused: {reason}", self.declaration.name))
            }
            _ => key,
        }
    }

    /// The literal text after the last part.
    pub(super) fn end(&self) -> &'static str {
        self.parts.last().map_or(self.start, |part| part.after)
    }
}

impl Part {
    fn write(&self, value: Value, writer: &mut KeyWriter) {
        let Some(filled) = writer.fill(self.name, 0, 0, |output| self.form.print(value, output))
        else {
            return;
        };
        match self.form {
            Form::Segment(_) => writer.check_segment(self.name, filled),
            Form::Escaped => writer.escape_segment(self.name, filled),
            Form::Path | Form::Integer(_) => {}
        }
    }
}

impl Form {
    /// Writes `value` as the placeholder formats it, before any escaping.
    pub(super) fn print(self, value: Value, output: &mut impl Write) -> fmt::Result {
        match (value, self) {
            (Value::Text(text), _) => output.write_str(text),
            (Value::Other(other), Form::Segment(width @ 1..)) => write!(output, "{other:0width$}"),
            (Value::Other(other), _) => write!(output, "{other}"),
            (Value::Unsigned(number), Form::Integer(digits)) => digits.print(number, output),
            (Value::Signed(number), Form::Integer(digits)) if number < 0 => Digits {
                mark: "-",
                ..digits
            }
            .print(number.unsigned_abs(), output),
            (Value::Signed(number), _) => {
                self.print(Value::Unsigned(number.unsigned_abs()), output)
            }
            (Value::Unsigned(_), _) => Err(fmt::Error),
        }
    }
}

impl Digits {
    fn print(self, number: u128, output: &mut impl Write) -> fmt::Result {
        output.write_str(self.mark)?;
        let width = self.width.saturating_sub(self.mark.len());
        match (self.radix, self.is_upper) {
            (2, _) => write!(output, "{number:0width$b}"),
            (8, _) => write!(output, "{number:0width$o}"),
            (16, false) => write!(output, "{number:0width$x}"),
            (16, true) => write!(output, "{number:0width$X}"),
            // Dividing a `u128` is slow, and so is padding.
            _ => match u64::try_from(number) {
                Ok(number) if width == 0 => write!(output, "{number}"),
                Ok(number) => write!(output, "{number:0width$}"),
                Err(_) => write!(output, "{number:0width$}"),
            },
        }
    }
}
