//! Works out what a closure did to an array: which old element is each new one?
//!
//! Only the values before and after are known, so elements are recognised in four steps. Each step
//! looks at the elements that the earlier ones left unpaired.
//!
//! 1. An element that is unchanged is itself, wherever it is now.
//! 2. A changed element is recognised by a member that no other element shares, such as its `id`.
//! 3. Failing that, it is recognised by its place between two elements that are already paired.
//! 4. Elements that are equal to each other are paired in order.
//!
//! An old element that is still unpaired was removed, unless an unpaired new one may be it.

use std::collections::{HashMap, HashSet};

use super::tree::{Node, Shape, hash_of};

/// The members that name an element by convention, the most telling first.
const IDENTIFIERS: [&str; 3] = ["id", "key", "name"];

/// What became of the elements of an array. Both sides are given by index.
pub(super) struct Pairing {
    /// For each new element, the old element that it is.
    pub(super) sources: Vec<Option<usize>>,
    /// Old elements that are unpaired, and yet may be among the new ones.
    pub(super) doubtful: Vec<usize>,
    /// Groups of equal old elements of which only some are left. Which those are is a guess.
    pub(super) twins: Vec<Vec<usize>>,
}

/// A value inside an element that is not an object.
pub(super) struct Leaf<'n, 'a> {
    /// A hash of the names that lead to it.
    path: u64,
    node: &'n Node<'a>,
}

impl Leaf<'_, '_> {
    /// A hash of its path and its value.
    pub(super) fn content(&self) -> u64 {
        hash_of((self.path, self.node.unordered_hash))
    }
}

fn path_to(parent: u64, name: &str) -> u64 {
    hash_of((parent, name))
}

/// The leaves of an element. An element that is an array counts as a tuple.
pub(super) fn leaves<'n, 'a>(element: &'n Node<'a>) -> Vec<Leaf<'n, 'a>> {
    let mut unvisited: Vec<(u64, &Node)> = match &element.shape {
        Shape::Array(fields) => (1..).zip(fields).collect(),
        _ => vec![(0, element)],
    };
    let mut leaves = Vec::new();
    while let Some((path, node)) = unvisited.pop() {
        match &node.shape {
            Shape::Object(members) => {
                let members = members.iter();
                unvisited.extend(members.map(|member| (path_to(path, &member.name), &member.value)))
            }
            _ => leaves.push(Leaf { path, node }),
        }
    }
    leaves
}

/// `old` is what the type has read in `stored`.
pub(super) fn pair(stored: &[Node], old: &[Node], new: &[Node]) -> Pairing {
    let (mut old, mut new) = (Side::of(old), Side::of(new));
    pair_unchanged(&mut old, &mut new, |node| node.hash);
    pair_unchanged(&mut old, &mut new, |node| node.unordered_hash);
    let mut twins = Vec::new();
    let mut doubtful = Vec::new();
    if old.unpaired().next().is_some() && new.unpaired().next().is_some() {
        let mut identifiers = IDENTIFIERS.into_iter();
        let identifier = identifiers.find(|name| old.is_named_by(name, stored));
        let has_ids = identifier == Some("id");
        pair_by_member(&mut old, &mut new, identifier);
        if !has_ids {
            pair_by_place(&mut old, &mut new);
        }
        for (olds, news) in groups(&old, &new, |node| node.unordered_hash) {
            join(&mut old, &mut new, zip(&olds, &news));
            if (1..olds.len()).contains(&news.len()) {
                twins.push(olds);
            }
        }
        doubtful = doubts(&old, &new, has_ids);
    }
    Pairing {
        sources: new.partners,
        doubtful,
        twins,
    }
}

/// The old or the new elements.
struct Side<'n, 'a> {
    elements: &'n [Node<'a>],
    /// For each, the element of the other side that it is paired with.
    partners: Vec<Option<usize>>,
}

/// An old and a new element.
type Pair = (usize, usize);

/// The place of an unpaired element: the paired ones before and after it, by their old indexes.
type Gap = (Option<usize>, Option<usize>);

impl<'n, 'a> Side<'n, 'a> {
    fn of(elements: &'n [Node<'a>]) -> Self {
        let partners = vec![None; elements.len()];
        Side { elements, partners }
    }

    fn unpaired(&self) -> impl Iterator<Item = usize> {
        (0..self.elements.len()).filter(|&index| self.partners[index].is_none())
    }

    /// Whether every element has the member `name`, each with a value of its own. The value must be
    /// in `stored`, under any name, since one that a `default` makes up may differ at each reading.
    fn is_named_by(&self, name: &str, stored: &[Node]) -> bool {
        let members = stored.iter().flat_map(Node::members);
        let mut unused: HashSet<u64> = members.map(|member| member.value.hash).collect();
        let is_named = |element: &Node| element.get(name).is_some_and(|id| unused.remove(&id.hash));
        self.elements.iter().all(is_named)
    }

    /// The leaves that only one element has, if that is unpaired: by content, their path and element.
    fn distinctive_leaves(&self) -> HashMap<u64, Option<(u64, usize)>> {
        let mut found = HashMap::new();
        for (index, element) in self.elements.iter().enumerate() {
            for leaf in leaves(element) {
                let is_telling = !matches!(leaf.node.text, "true" | "false" | "null" | "[]");
                let is_unpaired = self.partners[index].is_none();
                let entry = found
                    .entry(leaf.content())
                    .and_modify(|shared| *shared = None);
                entry.or_insert((is_telling && is_unpaired).then_some((leaf.path, index)));
            }
        }
        found
    }

    /// The unpaired elements by their place. `old_index` is given a paired element and its partner.
    fn gaps(&self, old_index: fn(usize, usize) -> usize) -> HashMap<Gap, Vec<usize>> {
        let (mut gaps, mut before, mut run) = (HashMap::new(), None, Vec::new());
        for (index, partner) in self.partners.iter().enumerate() {
            let Some(partner) = *partner else {
                run.push(index);
                continue;
            };
            let after = Some(old_index(index, partner));
            gaps.insert((before, after), std::mem::take(&mut run));
            before = after;
        }
        gaps.insert((before, None), run);
        gaps
    }
}

fn zip(olds: &[usize], news: &[usize]) -> impl Iterator<Item = Pair> {
    olds.iter().copied().zip(news.iter().copied())
}

fn join(old: &mut Side, new: &mut Side, pairs: impl IntoIterator<Item = Pair>) {
    for (was, is) in pairs {
        old.partners[was] = Some(is);
        new.partners[is] = Some(was);
    }
}

/// The unpaired old and new elements, grouped by `hash`.
fn groups(old: &Side, new: &Side, hash: fn(&Node) -> u64) -> Vec<(Vec<usize>, Vec<usize>)> {
    let mut groups: HashMap<u64, (Vec<usize>, Vec<usize>)> = HashMap::new();
    for was in old.unpaired() {
        let (olds, _) = groups.entry(hash(&old.elements[was])).or_default();
        olds.push(was);
    }
    for is in new.unpaired() {
        if let Some((_, news)) = groups.get_mut(&hash(&new.elements[is])) {
            news.push(is);
        }
    }
    groups.into_values().collect()
}

/// For each gap that has unpaired old elements, these and the unpaired new ones there.
fn shared_gaps(old: &Side, new: &Side) -> Vec<(Vec<usize>, Vec<usize>)> {
    let mut news = new.gaps(|_, partner| partner);
    let olds = old.gaps(|index, _| index).into_iter();
    olds.filter(|(_, olds)| !olds.is_empty())
        .map(|(gap, olds)| (olds, news.remove(&gap).unwrap_or_default()))
        .collect()
}

/// The unpaired old and new elements that share a value which no other has, by that value's path.
fn links(old: &Side, new: &Side) -> HashMap<u64, Vec<Pair>> {
    let mut links: HashMap<u64, Vec<Pair>> = HashMap::new();
    let new_leaves = new.distinctive_leaves();
    for (content, found) in old.distinctive_leaves() {
        if let (Some((path, was)), Some(&Some((_, is)))) = (found, new_leaves.get(&content)) {
            links.entry(path).or_default().push((was, is));
        }
    }
    links.values_mut().for_each(|pairs| pairs.sort_unstable());
    links
}

/// Step 1. If a value now occurs more or less often, the later steps know better which is which.
fn pair_unchanged(old: &mut Side, new: &mut Side, hash: fn(&Node) -> u64) {
    for (olds, news) in groups(old, new, hash) {
        if olds.len() == news.len() {
            join(old, new, zip(&olds, &news));
        }
    }
}

/// Step 2. Any member but an identifier may match by chance. It counts only if it accounts for all
/// the unpaired elements of one side, and no other such member disagrees.
fn pair_by_member(old: &mut Side, new: &mut Side, identifier: Option<&str>) {
    let mut links = links(old, new);
    if let Some(pairs) = identifier.and_then(|name| links.remove(&path_to(0, name))) {
        return join(old, new, pairs);
    }
    let all = old.unpaired().count().min(new.unpaired().count());
    let mut complete = links.into_values().filter(|pairs| pairs.len() == all);
    if let Some(pairs) = complete.next()
        && identifier.is_none()
        && complete.all(|other| other == pairs)
    {
        join(old, new, pairs);
    }
}

/// Step 3. It applies to a gap that is as long as it was, unless a member points elsewhere.
fn pair_by_place(old: &mut Side, new: &mut Side) {
    let mut linked_to: HashMap<usize, Vec<usize>> = HashMap::new();
    for (was, is) in links(old, new).into_values().flatten() {
        linked_to.entry(was).or_default().push(is);
    }
    let agrees = |(was, is)| {
        linked_to
            .get(&was)
            .into_iter()
            .flatten()
            .all(|&to| to == is)
    };
    for (olds, news) in shared_gaps(old, new) {
        if olds.len() == news.len() && zip(&olds, &news).all(agrees) {
            join(old, new, zip(&olds, &news));
        }
    }
}

/// The unpaired old elements that an unpaired new one may be an edit of.
///
/// Two signs say that an element is really gone: nothing new stands in its place, and at least two
/// of its values are in no new element. Both are needed, or one if its `id` is gone too.
fn doubts(old: &Side, new: &Side, has_ids: bool) -> Vec<usize> {
    if new.unpaired().next().is_none() {
        return Vec::new();
    }
    let new_leaves = new.unpaired().flat_map(|is| leaves(&new.elements[is]));
    let new_leaves: HashSet<u64> = new_leaves.map(|leaf| leaf.content()).collect();
    let links = links(old, new).into_values().flatten();
    let linked: HashSet<usize> = links.map(|(was, _)| was).collect();
    let mut doubtful = Vec::new();
    for (olds, news) in shared_gaps(old, new) {
        let is_gone = |was: usize| {
            // A scalar has no parts to edit, so an unpaired one was replaced.
            if old.elements[was].is_scalar() {
                return true;
            }
            let mut vanished = leaves(&old.elements[was]);
            vanished.retain(|leaf| !new_leaves.contains(&leaf.content()));
            match (news.is_empty(), vanished.len() >= 2) {
                (left_its_place, differs) if has_ids => left_its_place || differs,
                (left_its_place, differs) => left_its_place && differs && !linked.contains(&was),
            }
        };
        doubtful.extend(olds.into_iter().filter(|&was| !is_gone(was)));
    }
    doubtful
}
