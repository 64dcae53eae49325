//! Relates the stored document to the known one: which stored part did each known part come from?

use std::collections::{HashMap, VecDeque};

use super::elements::leaves;
use super::tree::{Node, Shape, hash_of};

/// Whether `known` may be what a type made of `stored`: they agree wherever both have a value.
pub(super) fn resembles(stored: &Node, known: &Node) -> bool {
    match (&stored.shape, &known.shape) {
        _ if stored.hash == known.hash => true,
        (Shape::Scalar, Shape::Scalar) => is_same_float(stored.text, known.text),
        (Shape::Array(stored), Shape::Array(known)) => all_resemble(stored, known),
        (Shape::Object(_), Shape::Object(members)) => members.iter().all(|member| {
            let stored = stored.get(&member.name);
            stored.is_none_or(|stored| resembles(stored, &member.value))
        }),
        _ => false,
    }
}

fn all_resemble(stored: &[Node], known: &[Node]) -> bool {
    stored.len() == known.len() && stored.iter().zip(known).all(|(a, b)| resembles(a, b))
}

/// A float is written back in other digits, and an `f32` in fewer. An integer never is.
fn is_same_float(stored: &str, known: &str) -> bool {
    let float = |text: &str| text.parse::<f32>().ok();
    known.contains(['.', 'e']) && float(known).is_some() && float(stored) == float(known)
}

/// For each known element of an array, the index of the stored element that it came from.
///
/// A `Vec` keeps the order. A set does not, so its elements are found by their content.
pub(super) fn origins(stored: &[Node], known: &[Node]) -> Vec<Option<usize>> {
    let in_place = || (0..known.len()).map(Some).collect();
    if all_resemble(stored, known) {
        return in_place();
    }
    let found = by_content(stored, known);
    // A type that rewrites values, as by trimming them, hides their content and moves nothing.
    let has_moved = |(index, origin): (usize, &Option<usize>)| origin.is_some_and(|at| at != index);
    if stored.len() == known.len() && !found.iter().enumerate().any(has_moved) {
        return in_place();
    }
    found
}

/// Pairs the elements that agree on the scalars which every element of both arrays has.
fn by_content(stored: &[Node], known: &[Node]) -> Vec<Option<usize>> {
    let scalars = |element| {
        let mut leaves = leaves(element);
        leaves.retain(|leaf| leaf.node.is_scalar());
        leaves
    };
    let all: Vec<_> = stored.iter().chain(known).map(scalars).collect();
    let mut uses: HashMap<u64, usize> = HashMap::new();
    for leaf in all.iter().flatten() {
        *uses.entry(leaf.path).or_default() += 1;
    }
    let mut contents = all.iter().map(|leaves| {
        let shared = leaves.iter().filter(|leaf| uses[&leaf.path] == all.len());
        shared.fold(0, |content, leaf| hash_of((content, leaf.content())))
    });
    let mut candidates: HashMap<u64, VecDeque<usize>> = HashMap::new();
    for (index, content) in contents.by_ref().take(stored.len()).enumerate() {
        candidates.entry(content).or_default().push_back(index);
    }
    contents
        .map(|content| candidates.get_mut(&content)?.pop_front())
        .collect()
}

/// Whether `stored` has a member, at any depth, that `known` lacks.
pub(super) fn has_unknown(stored: &Node, known: &Node) -> bool {
    match (&stored.shape, &known.shape) {
        _ if stored.hash == known.hash => false,
        (Shape::Object(members), Shape::Object(_)) => members.iter().any(|member| {
            let known = known.get(&member.name);
            known.is_none_or(|known| has_unknown(&member.value, known))
        }),
        (Shape::Array(stored), Shape::Array(known)) => {
            let mut pairs = origins(stored, known).into_iter().zip(known);
            pairs.any(|(origin, known)| origin.is_some_and(|at| has_unknown(&stored[at], known)))
        }
        _ => false,
    }
}
