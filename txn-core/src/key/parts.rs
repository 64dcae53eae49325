//! Reads the text of one part. Text is taken only if writing its value gives the same text.

use std::borrow::Cow;
use std::fmt::{self, Display, Write};
use std::str::FromStr;

use super::pattern::{Digits, Form, Value};
use super::text::unescape;

/// Where the value of one part goes.
pub trait Slot {
    /// Reads `text`, and says whether it is the text of a value. A later call replaces the value.
    fn fill(&mut self, form: Form, text: &str) -> bool;
}

/// The slot of a `String`.
pub struct TextSlot(pub Option<String>);

/// The slot of an integer.
pub struct IntegerSlot<T>(pub Option<T>);

/// The slot of any other type.
pub struct OtherSlot<T>(pub Option<T>, fn(Form, &str) -> Option<T>);

/// What a part that is neither a `String` nor an integer must be.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a part of a key",
    label = "cannot be written into a key and read back",
    note = "use a `String` or an integer, or implement `Display` and `FromStr` for it"
)]
pub trait OtherPart: Display + FromStr {}

#[diagnostic::do_not_recommend]
impl<T: Display + FromStr> OtherPart for T {}

/// The value of a part that is neither a `String` nor an integer.
pub fn other_part<T: OtherPart>(part: &T) -> Value<'_> {
    Value::Other(part)
}

/// An empty slot for such a part.
pub fn other_slot<T: OtherPart>() -> OtherSlot<T> {
    OtherSlot(None, read_other)
}

fn unescaped(form: Form, text: &str) -> Option<Cow<'_, str>> {
    match form {
        Form::Escaped => unescape(text),
        _ => Some(Cow::Borrowed(text)),
    }
}

impl Slot for TextSlot {
    fn fill(&mut self, form: Form, text: &str) -> bool {
        self.0 = unescaped(form, text).map(Cow::into_owned);
        self.0.is_some()
    }
}

// The bound is on `other_slot`, so that a type that lacks it gets one error.
impl<T> Slot for OtherSlot<T> {
    fn fill(&mut self, form: Form, text: &str) -> bool {
        self.0 = (self.1)(form, text);
        self.0.is_some()
    }
}

fn read_other<T: OtherPart>(form: Form, text: &str) -> Option<T> {
    let text = unescaped(form, text)?;
    let value: T = text.parse().ok()?;
    let mut expected = Expected(&text);
    form.print(Value::Other(&value), &mut expected).ok()?;
    expected.0.is_empty().then_some(value)
}

/// The text that is still to be written. Writing any other fails.
struct Expected<'a>(&'a str);

impl Write for Expected<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0 = self.0.strip_prefix(text).ok_or(fmt::Error)?;
        Ok(())
    }
}

/// Whether `key` has `text` at `at`. The texts are short or empty, so this costs less than `memcmp`.
#[inline]
pub(super) fn has_at(key: &[u8], at: usize, text: &str) -> bool {
    let found = key.get(at..at + text.len());
    found.is_some_and(|found| found.iter().zip(text.bytes()).all(|(a, b)| *a == b))
}

impl Digits {
    /// Whether `byte` can be among the digits.
    pub(super) fn has(self, byte: u8) -> bool {
        let is_other_case =
            byte.is_ascii_alphabetic() && byte.is_ascii_uppercase() != self.is_upper;
        char::from(byte).is_digit(self.radix) && !is_other_case
    }

    /// The digits of `text`, if it has the mark and just the zeros that are written.
    fn of(self, text: &str) -> Option<&str> {
        let digits = has_at(text.as_bytes(), 0, self.mark).then(|| &text[self.mark.len()..])?;
        let is_padded = digits.len() > 1 && digits.starts_with('0');
        let has_width = text.len() == self.width || text.len() > self.width && !is_padded;
        (has_width && digits.bytes().all(|byte| self.has(byte))).then_some(digits)
    }
}

/// Outside decimal, `format!` writes a signed integer as the unsigned one that has its bits.
macro_rules! integers {
    ($($unsigned:ty, $signed:ty;)*) => {$(
        impl Slot for IntegerSlot<$unsigned> {
            fn fill(&mut self, form: Form, text: &str) -> bool {
                self.0 = match form {
                    Form::Integer(digits) => digits
                        .of(text)
                        .and_then(|text| <$unsigned>::from_str_radix(text, digits.radix).ok()),
                    _ => None,
                };
                self.0.is_some()
            }
        }

        impl Slot for IntegerSlot<$signed> {
            fn fill(&mut self, form: Form, text: &str) -> bool {
                self.0 = match form {
                    Form::Integer(digits @ Digits { radix: 10, .. }) => {
                        let is_negative = text.starts_with('-');
                        let mark = if is_negative { "-" } else { "" };
                        let number = Digits { mark, ..digits }.of(text).and_then(|_| text.parse().ok());
                        number.filter(|number: &$signed| number.is_negative() == is_negative)
                    }
                    _ => {
                        let mut bits = IntegerSlot::<$unsigned>(None);
                        bits.fill(form, text);
                        bits.0.map(<$unsigned>::cast_signed)
                    }
                };
                self.0.is_some()
            }
        }
    )*};
}

integers!(u8, i8; u16, i16; u32, i32; u64, i64; u128, i128; usize, isize;);
