//! Keys that are written as a string with placeholders.

use std::borrow::Cow;
use std::fmt::{self, Write};
use std::ops::Range;

use super::given::{Given, Origin};
use crate::printing::Literal;

/// Starts the `Display` form of a refused key. A [`KeyWriter`] knows it by its address, and so
/// refuses a key that has a refused one inside it.
static REFUSED: &str = "<refused key: ";

/// What `{name:%}` escapes. `%` comes first, so that it is not found in the others' codes.
const ESCAPES: [(char, &str); 3] = [('%', "%25"), ('/', "%2F"), (':', "%3A")];

/// How many characters of a refused segment a message shows.
const QUOTED_CHARS: usize = 64;

/// A key that `key!` has filled in. It works wherever a string does.
///
/// If a segment was refused, the call that gets the key returns that error.
///
/// ```
/// use txn_runtime::{Key, KeyText, key};
///
/// let name = "sales/eu";
/// let owner: KeyText = key!("/db/{name:%}/owner");
/// assert_eq!(owner.to_string(), "/db/sales%2Feu/owner");
///
/// let typed: Key<String> = Key::from(owner);
/// assert_eq!(typed.as_bytes(), b"/db/sales%2Feu/owner");
/// assert!(key!("/db/{name}/owner").as_bytes().is_empty());
/// ```
#[derive(Clone)]
pub struct KeyText(pub(super) Given<'static>);

impl KeyText {
    /// The key as it is stored. A refused key gives no bytes, and every call refuses an empty key.
    /// [`KeyText`] has an example.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0.bytes
    }

    #[inline]
    pub(crate) fn into_given(self) -> Given<'static> {
        self.0
    }
}

/// Prints the key, or for a refused key the reason, in angle brackets.
impl fmt::Display for KeyText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0.origin {
            Origin::Refused(reason) => {
                f.write_str(REFUSED)?;
                write!(f, "{reason}>")
            }
            _ => f.pad(&String::from_utf8_lossy(self.as_bytes())),
        }
    }
}

impl fmt::Debug for KeyText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.origin {
            Origin::Refused(_) => write!(f, "KeyText({self})"),
            _ => write!(f, "KeyText({})", Literal(self.as_bytes())),
        }
    }
}

/// Writes a key from left to right.
///
/// Each method takes one placeholder, with `before` and `after` bytes of literal text around it.
/// So a string with one placeholder is formatted from the user's own literal, inside which rustc
/// can point at a misspelt name.
pub struct KeyWriter {
    output: Output,
    separator: char,
    origin: Origin,
    has_slash_in_segment: bool,
}

pub(super) struct Output {
    text: String,
    has_refused_key: bool,
}

impl Write for Output {
    #[inline]
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.has_refused_key |= std::ptr::eq(text, REFUSED);
        self.text.push_str(text);
        Ok(())
    }
}

/// Starts a key, with room for `capacity` bytes.
#[inline]
pub fn key_writer(separator: char, capacity: usize) -> KeyWriter {
    KeyWriter {
        output: Output {
            text: String::with_capacity(capacity),
            has_refused_key: false,
        },
        separator,
        origin: Origin::Text,
        has_slash_in_segment: false,
    }
}

impl KeyWriter {
    /// Text with no placeholder.
    #[inline]
    pub fn text(mut self, text: &str) -> Self {
        self.push(text);
        self
    }

    /// `{name}`
    pub fn segment(
        mut self,
        name: &str,
        before: usize,
        text: fmt::Arguments,
        after: usize,
    ) -> Self {
        if let Some(filled) = self.fill(name, before, after, |output| output.write_fmt(text)) {
            self.check_segment(name, filled);
        }
        self
    }

    /// `{name:%}`
    pub fn escaped(
        mut self,
        name: &str,
        before: usize,
        text: fmt::Arguments,
        after: usize,
    ) -> Self {
        if let Some(filled) = self.fill(name, before, after, |output| output.write_fmt(text)) {
            self.escape_segment(name, filled);
        }
        self
    }

    /// `{name..}`
    pub fn path(mut self, name: &str, before: usize, text: fmt::Arguments, after: usize) -> Self {
        self.fill(name, before, after, |output| output.write_fmt(text));
        self
    }

    /// Ends the key.
    #[inline]
    pub fn finish(self) -> KeyText {
        KeyText(match self.origin {
            Origin::Refused(reason) => Given::refused(reason),
            origin => Given {
                bytes: self.output.text.into_bytes().into(),
                origin,
                has_slash_in_segment: self.has_slash_in_segment,
            },
        })
    }

    #[inline]
    pub(super) fn push(&mut self, text: &str) {
        self.output.text.push_str(text);
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.output.text.len()
    }

    /// Adds what `write` writes, and says where its placeholder went, unless the key is refused.
    #[inline]
    pub(super) fn fill(
        &mut self,
        name: &str,
        before: usize,
        after: usize,
        write: impl FnOnce(&mut Output) -> fmt::Result,
    ) -> Option<Range<usize>> {
        if matches!(self.origin, Origin::Refused(_)) {
            return None;
        }
        let start = self.len() + before;
        if write(&mut self.output).is_err() {
            self.origin = refused(format!("the `Display` of `{name}` in a key failed"));
            return None;
        }
        let filled = start..self.len() - after;
        if self.output.has_refused_key {
            let inner = &self.output.text[filled];
            self.origin = refused(format!("`{name}` in a key is itself a {inner}"));
            return None;
        }
        self.origin = Origin::Text;
        Some(filled)
    }

    /// Refuses the key unless the text at `filled` is one segment.
    #[inline]
    pub(super) fn check_segment(&mut self, name: &str, filled: Range<usize>) {
        let segment = &self.output.text[filled.clone()];
        self.has_slash_in_segment |= self.separator != '/' && segment.contains('/');
        if segment.is_empty()
            || segment
                .bytes()
                .any(|byte| char::from(byte) == self.separator)
        {
            self.origin = not_a_segment(name, segment, self.separator);
        } else if filled.end == self.len() {
            self.origin = Origin::Segment;
        }
    }

    /// Makes one segment of the text at `filled`.
    #[inline]
    pub(super) fn escape_segment(&mut self, name: &str, filled: Range<usize>) {
        if filled.is_empty() {
            self.origin = refused(format!(
                "`{{{name}:%}}` in a key is empty, and a segment cannot be; refuse an empty name before you make the key"
            ));
            return;
        }
        if filled.end == self.len() {
            self.origin = Origin::Segment;
        }
        let segment = &self.output.text[filled.clone()];
        if segment
            .bytes()
            .any(|byte| matches!(byte, b'%' | b'/' | b':'))
        {
            let escaped = ESCAPES
                .iter()
                .fold(segment.to_owned(), |text, (c, code)| text.replace(*c, code));
            self.output.text.replace_range(filled, &escaped);
        }
    }
}

/// The text that `segment` stands for, unless it has a `%` that escaping does not write.
pub(super) fn unescape(mut segment: &str) -> Option<Cow<'_, str>> {
    let mut text = String::new();
    while let Some(at) = segment.bytes().position(|byte| byte == b'%') {
        let (c, code) = ESCAPES
            .iter()
            .find(|(_, code)| segment[at..].starts_with(code))?;
        text.push_str(&segment[..at]);
        text.push(*c);
        segment = &segment[at + code.len()..];
    }
    Some(match text.is_empty() {
        true => Cow::Borrowed(segment),
        false => Cow::Owned(text + segment),
    })
}

#[cold]
fn refused(reason: String) -> Origin {
    Origin::Refused(reason.into())
}

#[cold]
fn not_a_segment(name: &str, text: &str, separator: char) -> Origin {
    let fault = if text.is_empty() {
        "is empty".to_owned()
    } else {
        let shown: String = text.chars().take(QUOTED_CHARS).collect();
        let more = if shown.len() < text.len() { "…" } else { "" };
        format!("is {shown:?}{more}, which holds the separator `{separator}`")
    };
    refused(format!(
        "`{{{name}}}` in a key must be one segment, and {fault}; `{{{name}:%}}` escapes any text \
         that is not empty, and `{{{name}..}}` stores the text as it is"
    ))
}
