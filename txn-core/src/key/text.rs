//! Keys that are written as a string with placeholders.

use std::fmt::{self, Write};

use super::given::{Given, Origin};
use crate::printing::Literal;

/// Starts the `Display` form of a refused key. A [`KeyWriter`] knows it by its address, and so
/// refuses a key that has a refused one inside it.
static REFUSED: &str = "<refused key: ";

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
}

struct Output {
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
    }
}

impl KeyWriter {
    /// Text with no placeholder.
    pub fn text(mut self, text: &str) -> Self {
        self.output.text.push_str(text);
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
        let Some(filled) = self.write(name, before, text, after) else {
            return self;
        };
        let segment = &self.output.text[filled];
        if segment.is_empty() || segment.contains(self.separator) {
            self.origin = not_a_segment(name, segment, self.separator);
        } else if after == 0 {
            self.origin = Origin::Segment;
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
        let Some(filled) = self.write(name, before, text, after) else {
            return self;
        };
        let segment = &self.output.text[filled.clone()];
        if segment.is_empty() {
            self.origin = refused(format!(
                "`{{{name}:%}}` in a key is empty, and a segment cannot be; where that is meant, write `{{{name}..}}`"
            ));
            return self;
        }
        if segment.contains(['%', '/', ':']) {
            let escaped = escape(segment);
            self.output.text.replace_range(filled, &escaped);
        }
        if after == 0 {
            self.origin = Origin::Segment;
        }
        self
    }

    /// `{name..}`
    pub fn path(mut self, name: &str, before: usize, text: fmt::Arguments, after: usize) -> Self {
        self.write(name, before, text, after);
        self
    }

    /// Ends the key.
    #[inline]
    pub fn finish(self) -> KeyText {
        KeyText(match self.origin {
            Origin::Refused(reason) => Given::refused(reason),
            origin => Given::new(self.output.text.into_bytes(), origin),
        })
    }

    /// Adds `text`, and says where its placeholder went, unless the key is refused.
    fn write(
        &mut self,
        name: &str,
        before: usize,
        text: fmt::Arguments,
        after: usize,
    ) -> Option<std::ops::Range<usize>> {
        if matches!(self.origin, Origin::Refused(_)) {
            return None;
        }
        let start = self.output.text.len() + before;
        if self.output.write_fmt(text).is_err() {
            self.origin = refused(format!("the `Display` of `{name}` in a key failed"));
            return None;
        }
        let filled = start..self.output.text.len() - after;
        if self.output.has_refused_key {
            let inner = &self.output.text[filled];
            self.origin = refused(format!("`{name}` in a key is itself a {inner}"));
            return None;
        }
        self.origin = Origin::Text;
        Some(filled)
    }
}

fn escape(segment: &str) -> String {
    segment
        .replace('%', "%25")
        .replace('/', "%2F")
        .replace(':', "%3A")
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
