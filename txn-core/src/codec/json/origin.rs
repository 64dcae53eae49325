//! Relates the stored document to the known one: which stored part did each known part come from?

use std::collections::{HashMap, VecDeque};

use super::elements::{Leaf, leaves};
use super::tree::{Node, Shape};

/// Whether `known` may be what a type made of `stored`: they agree wherever both have a value.
pub(super) fn resembles(stored: &Node, known: &Node) -> bool {
    match (&stored.shape, &known.shape) {
        _ if stored.hash == known.hash => true,
        (Shape::Scalar, Shape::Scalar) => is_same_float(stored.text, known.text),
        (Shape::Array(stored), Shape::Array(known)) => {
            stored.len() == known.len() && stored.iter().zip(known).all(|(a, b)| resembles(a, b))
        }
        (Shape::Object(_), Shape::Object(members)) => members.iter().all(|member| {
            let stored = stored.get(&member.name);
            stored.is_none_or(|stored| resembles(stored, &member.value))
        }),
        _ => false,
    }
}

/// A float is written back in other digits, and an `f32` in fewer. An integer never is.
fn is_same_float(stored: &str, known: &str) -> bool {
    let float = |text: &str| text.parse::<f32>().ok();
    known.contains(['.', 'e']) && float(known).is_some() && float(stored) == float(known)
}

/// For each known element of an array, the index of the stored element that it came from.
///
/// A set changes the order, so elements are paired by the values that the type has left as they
/// were. Elements that are alike in those are paired in order, which keeps a `Vec` in its order.
pub(super) fn origins(stored: &[Node], known: &[Node]) -> Vec<Option<usize>> {
    let contents = |element| Vec::from_iter(leaves(element).iter().map(Leaf::content));
    let all: Vec<_> = stored.iter().chain(known).map(contents).collect();
    // How many stored and how many known elements have each value.
    let mut uses: HashMap<u64, [usize; 2]> = HashMap::new();
    for (index, contents) in all.iter().enumerate() {
        for content in contents {
            uses.entry(*content).or_default()[usize::from(index >= stored.len())] += 1;
        }
    }
    // A value that the type rewrites, fills in or leaves out is more common on one side. The
    // elements that it has dropped, as a set drops repeats, may account for some of the difference.
    let dropped = stored.len().saturating_sub(known.len());
    let is_kept = |content: &&u64| {
        let [in_stored, in_known] = uses[*content];
        in_known > 0 && (in_known..=in_known + dropped).contains(&in_stored)
    };
    let mut signatures = all.iter().map(|contents| {
        let kept = contents.iter().filter(is_kept);
        kept.copied().fold(0, u64::wrapping_add)
    });
    let mut candidates: HashMap<u64, VecDeque<usize>> = HashMap::new();
    for (index, signature) in signatures.by_ref().take(stored.len()).enumerate() {
        candidates.entry(signature).or_default().push_back(index);
    }
    let found: Vec<_> = signatures
        .map(|signature| candidates.get_mut(&signature)?.pop_front())
        .collect();
    // A value that one element loses and another gains is no sign that anything has moved.
    if stored.len() == known.len() && found.contains(&None) {
        return (0..known.len()).map(Some).collect();
    }
    found
}

/// Whether `stored` has something, at any depth, that `known` lacks: a member, an element, or a
/// value that the type reads as another, as `#[serde(other)]` does.
pub(super) fn has_unknown(stored: &Node, known: &Node) -> bool {
    match (&stored.shape, &known.shape) {
        _ if stored.hash == known.hash => false,
        (Shape::Scalar, Shape::Scalar) => !resembles(stored, known),
        (Shape::Object(members), Shape::Object(_)) => members.iter().any(|member| {
            let known = known.get(&member.name);
            known.is_none_or(|known| has_unknown(&member.value, known))
        }),
        (Shape::Array(stored), Shape::Array(known)) if stored.len() > known.len() => true,
        (Shape::Array(stored), Shape::Array(known)) => {
            let mut pairs = origins(stored, known).into_iter().zip(known);
            pairs.any(|(origin, known)| origin.is_some_and(|at| has_unknown(&stored[at], known)))
        }
        _ => false,
    }
}
