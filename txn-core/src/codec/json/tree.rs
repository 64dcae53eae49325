//! A JSON document as a tree whose nodes keep their text, so that numbers keep their digits.

use std::borrow::Cow;
use std::fmt;
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::LazyLock;

use serde::de::{Deserializer as _, MapAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Deserializer, from_str};

/// serde_json lets no type read deeper than this. What lies below is kept as plain text.
const MAX_DEPTH: usize = 128;

/// A hash whose key is random, so that nobody can make two values collide.
pub(super) fn hash_of(value: impl Hash) -> u64 {
    static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    HASHER.hash_one(value)
}

/// One JSON value.
pub(super) struct Node<'a> {
    pub(super) text: &'a str,
    pub(super) shape: Shape<'a>,
    /// The same for two values that differ only in blanks, escapes and the order of members.
    pub(super) hash: u64,
    /// Also ignores the order of elements, since a `HashSet` writes them in any order.
    pub(super) unordered_hash: u64,
}

pub(super) enum Shape<'a> {
    Scalar,
    Array(Vec<Node<'a>>),
    /// Sorted by name.
    Object(Vec<Member<'a>>),
}

pub(super) struct Member<'a> {
    pub(super) name: Cow<'a, str>,
    /// The name as it stands in the document.
    pub(super) quoted_name: &'a str,
    pub(super) value: Node<'a>,
}

impl<'a> Node<'a> {
    /// `None` if `bytes` are not JSON.
    pub(super) fn parse(bytes: &'a [u8]) -> Option<Node<'a>> {
        let raw = serde_json::from_slice(bytes).ok()?;
        Some(Node::new(raw, 0))
    }

    fn new(raw: &'a RawValue, depth: usize) -> Node<'a> {
        let text = raw.get();
        let shape = Shape::of(text, depth).unwrap_or(Shape::Scalar);
        let (hash, unordered_hash) = match &shape {
            Shape::Scalar => {
                let hash = hash_of((text.starts_with('"'), unquoted(text)));
                (hash, hash)
            }
            Shape::Array(elements) => {
                let in_order = |all, element: &Node| hash_of((all, element.hash));
                let in_any_order = elements.iter().map(|element| element.unordered_hash);
                (elements.iter().fold(0, in_order), sum('[', in_any_order))
            }
            Shape::Object(members) => {
                let all = |hash: fn(&Node) -> u64| {
                    let named = |member: &Member| hash_of((&member.name, hash(&member.value)));
                    sum('{', members.iter().map(named))
                };
                (all(|node| node.hash), all(|node| node.unordered_hash))
            }
        };
        Node {
            text,
            shape,
            hash,
            unordered_hash,
        }
    }

    /// Its members, which are none unless it is an object.
    pub(super) fn members(&self) -> &[Member<'a>] {
        match &self.shape {
            Shape::Object(members) => members,
            _ => &[],
        }
    }

    /// The value of a member. If the name is repeated, the last one counts, as it does in a map.
    pub(super) fn get(&self, name: &str) -> Option<&Node<'a>> {
        let members = self.members();
        let end = members.partition_point(|member| *member.name <= *name);
        let last = members[..end].last()?;
        (last.name == name).then_some(&last.value)
    }

    pub(super) fn is_scalar(&self) -> bool {
        matches!(self.shape, Shape::Scalar)
    }

    pub(super) fn has_shape_of(&self, other: &Node<'a>) -> bool {
        std::mem::discriminant(&self.shape) == std::mem::discriminant(&other.shape)
    }
}

/// A hash of some hashes, whatever their order.
fn sum(bracket: char, hashes: impl Iterator<Item = u64>) -> u64 {
    hash_of((bracket, hashes.fold(0, u64::wrapping_add)))
}

/// The content of a JSON string. Any other text is returned as it is.
fn unquoted(text: &str) -> Cow<'_, str> {
    if text.contains('\\') {
        return from_str(text).map_or(Cow::Borrowed(text), Cow::Owned);
    }
    Cow::Borrowed(text.trim_matches('"'))
}

impl<'a> Shape<'a> {
    /// `None` for a scalar.
    fn of(text: &'a str, depth: usize) -> Option<Shape<'a>> {
        let child = |raw| Node::new(raw, depth + 1);
        match text.as_bytes().first().filter(|_| depth < MAX_DEPTH)? {
            b'[' => {
                let elements: Vec<&RawValue> = from_str(text).ok()?;
                Some(Shape::Array(elements.into_iter().map(child).collect()))
            }
            b'{' => {
                let pairs = Deserializer::from_str(text).deserialize_map(Pairs).ok()?;
                let member = |(name, value): (&'a RawValue, _)| Member {
                    name: unquoted(name.get()),
                    quoted_name: name.get(),
                    value: child(value),
                };
                let mut members: Vec<Member> = pairs.into_iter().map(member).collect();
                members.sort_by(|a, b| a.name.cmp(&b.name));
                Some(Shape::Object(members))
            }
            _ => None,
        }
    }
}

/// Reads the names and values of an object as text.
struct Pairs;

impl<'a> Visitor<'a> for Pairs {
    type Value = Vec<(&'a RawValue, &'a RawValue)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut object: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| object.next_entry().transpose()).collect()
    }
}
