//! What the source proves about keys. Every answer here is "certainly" or "cannot tell".

use std::cmp::Ordering;

use proc_macro2::Span;

use crate::syntax::{Form, Keys, Operand, Piece, Target};

/// A key's bytes, with holes where it has a variable or a placeholder.
pub(super) struct Key(Vec<Unit>);

enum Unit {
    Byte(u8),
    /// The text that fills the hole, and the span in whose scope that text is resolved.
    Hole(String, Span),
}

impl PartialEq for Unit {
    fn eq(&self, other: &Unit) -> bool {
        match (self, other) {
            (Unit::Byte(a), Unit::Byte(b)) => a == b,
            (Unit::Hole(a, a_scope), Unit::Hole(b, b_scope)) => {
                a == b && same_hygiene(*a_scope, *b_scope)
            }
            _ => false,
        }
    }
}

/// A `macro_rules!` macro's own `k` and its caller's `k` are two variables. Stable Rust cannot
/// compare hygiene, but two spans at one location print alike only if theirs is the same.
fn same_hygiene(a: Span, b: Span) -> bool {
    format!("{a:?}") == format!("{:?}", b.located_at(a))
}

impl Key {
    /// The key that `operand` is, if it is a literal or a plain variable.
    pub(super) fn of(operand: &Operand) -> Option<Key> {
        let bytes = |bytes: &[u8]| bytes.iter().copied().map(Unit::Byte).collect::<Vec<Unit>>();
        Some(Key(match &operand.form {
            Form::Str(text) => bytes(text.as_bytes()),
            Form::ByteStr(raw) => bytes(raw),
            Form::Variable(name) => vec![Unit::Hole(name.to_string(), name.span())],
            Form::Template(template) => {
                let units = |piece: &Piece| match piece {
                    Piece::Text(text) => bytes(text.as_bytes()),
                    Piece::Placeholder(placeholder) => {
                        vec![Unit::Hole(placeholder.text(), template.literal.span())]
                    }
                };
                template.pieces.iter().flat_map(units).collect()
            }
            _ => return None,
        }))
    }

    /// How the two keys sort, if that does not depend on what fills a hole.
    pub(super) fn order(&self, other: &Key) -> Option<Ordering> {
        let common = self
            .0
            .iter()
            .zip(&other.0)
            .take_while(|(a, b)| a == b)
            .count();
        match (self.0.get(common), other.0.get(common)) {
            (None, None) => Some(Ordering::Equal),
            (None, Some(Unit::Byte(_))) => Some(Ordering::Less),
            (Some(Unit::Byte(_)), None) => Some(Ordering::Greater),
            (Some(Unit::Byte(a)), Some(Unit::Byte(b))) => Some(a.cmp(b)),
            _ => None,
        }
    }
}

/// The keys of a target.
pub(super) enum Region {
    One(Key),
    Prefix(Key),
    /// An open end is `None`.
    Range {
        start: Option<Key>,
        end: Option<Key>,
        inclusive: bool,
    },
}

impl Region {
    /// The keys of `target`, if each of its operands is known.
    pub(super) fn of(target: &Target) -> Option<Region> {
        let bound = |bound: &Option<Operand>| {
            bound
                .as_ref()
                .map_or(Some(None), |key| Key::of(key).map(Some))
        };
        Some(match &target.keys {
            // An empty key or prefix has an error of its own.
            Keys::One(key) => Region::One(Key::of(key).filter(|key| !key.0.is_empty())?),
            Keys::Prefix(prefix) => {
                Region::Prefix(Key::of(prefix).filter(|key| !key.0.is_empty())?)
            }
            Keys::Range {
                start,
                end,
                inclusive,
            } => Region::Range {
                start: bound(start)?,
                end: bound(end)?,
                inclusive: *inclusive,
            },
        })
    }

    fn contains(&self, key: &Key) -> bool {
        match self {
            Region::One(one) => one.0 == key.0,
            Region::Prefix(prefix) => key.0.starts_with(&prefix.0),
            Region::Range {
                start,
                end,
                inclusive,
            } => {
                let before_end = |order: Ordering| order.is_lt() || *inclusive && order.is_eq();
                start
                    .as_ref()
                    .is_none_or(|start| key.order(start).is_some_and(Ordering::is_ge))
                    && end
                        .as_ref()
                        .is_none_or(|end| key.order(end).is_some_and(before_end))
            }
        }
    }

    /// Whether the two certainly share a key.
    pub(super) fn overlaps(&self, other: &Region) -> bool {
        match (self, other) {
            (Region::One(key) | Region::Prefix(key), region) if region.contains(key) => true,
            (region, Region::One(key) | Region::Prefix(key)) => region.contains(key),
            _ => false,
        }
    }

    /// Whether the two are certainly the same key or the same prefix.
    pub(super) fn is(&self, other: &Region) -> bool {
        matches!((self, other), (Region::One(a), Region::One(b)) | (Region::Prefix(a), Region::Prefix(b)) if a.0 == b.0)
    }
}
