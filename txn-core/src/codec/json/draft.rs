//! Writes the new document, with the parts of the stored one that the type would have lost.

use std::borrow::Cow;
use std::collections::HashSet;

use super::elements::pair;
use super::origin::{has_unknown, origins, resembles};
use super::tree::{Member, Node, Shape, hash_of};
use crate::error::BoxError;

/// An object from which more members are removed is taken for a map, whose entries are all alike.
const MAX_REMOVED_FIELDS: usize = 16;

/// Names a part of a document, by the address at which its text starts.
pub(super) type Address = usize;

fn address(text: &str) -> Address {
    text.as_ptr().addr()
}

/// A part of the stored document that is carried over into the new one.
pub(super) struct Carried<'a> {
    pub(super) address: Address,
    /// The same for members that the type is likely to treat alike, as one member of every element.
    /// Other parts have none.
    pub(super) class: Option<u64>,
    text: Cow<'a, str>,
    /// What is written if it cannot be carried over.
    otherwise: &'a str,
}

enum Piece<'a> {
    Fixed(&'a str),
    /// Follows each item. It is left out if the item was.
    Comma,
    /// The end of an object or an array. It takes the place of the comma after the last item.
    Close(char),
    Carried(Carried<'a>),
}

/// The merged document, in pieces, so that it can be tried with and without each carried part.
pub(super) struct Draft<'a, 'r> {
    pieces: Vec<Piece<'a>>,
    /// The stored parts that are known to change how the document reads.
    refused: &'r HashSet<Address>,
}

impl<'a, 'r> Draft<'a, 'r> {
    pub(super) fn new(
        stored: &Node<'a>,
        known: &Node<'a>,
        new: &Node<'a>,
        refused: &'r HashSet<Address>,
    ) -> Result<Self, BoxError> {
        let mut draft = Draft {
            pieces: Vec::new(),
            refused,
        };
        draft.value(stored, Some(known), new, 0)?;
        Ok(draft)
    }

    pub(super) fn carried(&self) -> impl Iterator<Item = &Carried<'a>> {
        self.pieces.iter().filter_map(|piece| match piece {
            Piece::Carried(part) => Some(part),
            _ => None,
        })
    }

    /// The document, with those of the carried parts that `includes` picks.
    pub(super) fn text(&self, includes: impl Fn(Address) -> bool) -> String {
        let mut text = String::new();
        for piece in &self.pieces {
            match piece {
                Piece::Fixed(fixed) => text.push_str(fixed),
                Piece::Carried(part) if includes(part.address) => text.push_str(&part.text),
                Piece::Carried(part) => text.push_str(part.otherwise),
                Piece::Comma if text.ends_with([',', '[', '{']) => {}
                Piece::Comma => text.push(','),
                Piece::Close(bracket) => {
                    text.truncate(text.trim_end_matches(',').len());
                    text.push(*bracket);
                }
            }
        }
        text
    }

    fn write(&mut self, text: &'a str) {
        self.pieces.push(Piece::Fixed(text));
    }

    /// Writes `new`. `known` is `None` if the type left the value out, as `skip_serializing_if`
    /// does. `class` stands for the kind of place that the value is in.
    fn value(
        &mut self,
        stored: &Node<'a>,
        known: Option<&Node<'a>>,
        new: &Node<'a>,
        class: u64,
    ) -> Result<(), BoxError> {
        match (&stored.shape, known.map(|known| &known.shape), &new.shape) {
            _ if known.is_some_and(|known| known.text == stored.text) => self.write(new.text),
            (Shape::Object(_), None | Some(Shape::Object(_)), Shape::Object(_)) => {
                self.object(stored, known, new, class)?;
            }
            (Shape::Array(all), Some(Shape::Array(old)), Shape::Array(elements)) => {
                self.array(all, old, elements, class)?;
            }
            // A value that the closure did not change keeps its stored spelling.
            _ if is_unchanged(known, new) => self.carry(stored.text, None, stored.text, new.text),
            _ => self.write(new.text),
        }
        Ok(())
    }

    /// Writes `text` for the part at `place`, or `otherwise` if that changes how the document reads.
    fn carry(
        &mut self,
        place: &str,
        class: Option<u64>,
        text: impl Into<Cow<'a, str>>,
        otherwise: &'a str,
    ) {
        let (address, text) = (address(place), text.into());
        if text == otherwise || self.refused.contains(&address) {
            return self.write(otherwise);
        }
        self.pieces.push(Piece::Carried(Carried {
            address,
            class,
            text,
            otherwise,
        }));
    }

    /// Writes the stored members in their order, and then the added ones.
    fn object(
        &mut self,
        stored: &Node<'a>,
        known: Option<&Node<'a>>,
        new: &Node<'a>,
        class: u64,
    ) -> Result<(), BoxError> {
        let in_known = |name: &str| known.and_then(|known| known.get(name));
        let mut added = in_document_order(new.members());
        added.retain(|member| stored.get(&member.name).is_none());
        // Objects of one type at one depth have the same members, and so get the same class.
        let names: Vec<_> = new.members().iter().map(|member| &member.name).collect();
        let class_here = hash_of((class, names, added.len()));
        let class_below = hash_of((class, '{'));
        let is_removed = |member: &&Member| new.get(&member.name).is_none();
        let removed = known.into_iter().flat_map(Node::members).filter(is_removed);
        let is_map = removed.count() > MAX_REMOVED_FIELDS;

        self.write("{");
        let mut aliases = Vec::new();
        for member in in_document_order(stored.members()) {
            let (name, value) = (&*member.name, &member.value);
            let is_refused = self.refused.contains(&address(member.quoted_name));
            let is_last_of_its_name = stored
                .get(name)
                .is_some_and(|last| std::ptr::eq(last, value));
            match (in_known(name), new.get(name)) {
                (None, None) if is_refused => aliases.push(value),
                (None, None) => self.member(member, value.text, hash_of((class_here, name))),
                _ if !is_last_of_its_name => {}
                (known, Some(new)) => {
                    self.write(member.quoted_name);
                    self.write(":");
                    self.value(value, known, new, class_below)?;
                    self.pieces.push(Piece::Comma);
                }
                // The closure removed it, or only set it to a default that is not written. In the
                // second case its unknown members can stay, and reading the draft back tells which.
                (Some(known), None) => {
                    if let Some(rest) = unknown_members(value, known) {
                        let field = Some(name).filter(|_| !is_map);
                        self.member(member, &rest, hash_of((class_below, field)));
                    }
                }
            }
        }
        let renamed = renamed(&aliases, stored, known)?;
        for member in added {
            self.write(member.quoted_name);
            self.write(":");
            match renamed.iter().find(|(name, _)| *name == member.name) {
                Some((name, alias)) => {
                    self.value(alias, in_known(name), &member.value, class_below)?
                }
                None => self.write(member.value.text),
            }
            self.pieces.push(Piece::Comma);
        }
        self.pieces.push(Piece::Close('}'));
        Ok(())
    }

    /// Carries a stored member over, with `value` as its value.
    fn member(&mut self, member: &Member<'a>, value: &str, class: u64) {
        let name = member.quoted_name;
        self.carry(name, Some(class), format!("{name}:{value}"), "");
        self.pieces.push(Piece::Comma);
    }

    /// Writes the elements `new`, and then the stored ones that the type has skipped or folded into
    /// another, as a set does with two values that it reads as `#[serde(other)]`.
    fn array(
        &mut self,
        all_stored: &[Node<'a>],
        known: &[Node<'a>],
        new: &[Node<'a>],
        class: u64,
    ) -> Result<(), BoxError> {
        let (origins, pairing) = (origins(all_stored, known), pair(all_stored, known, new));
        let stored = |index: usize| origins[index].map_or(&known[index], |at| &all_stored[at]);
        let would_lose = |&index: &usize| has_unknown(stored(index), &known[index]);
        let differ = |pair: &[usize]| stored(pair[0]).hash != stored(pair[1]).hash;
        let may_mix_up =
            |twins: &Vec<usize>| twins.windows(2).any(differ) && twins.iter().any(would_lose);
        if pairing.doubtful.iter().any(would_lose) || pairing.twins.iter().any(may_mix_up) {
            return Err(UNCLEAR_ELEMENTS.into());
        }
        let matched: HashSet<u64> = (origins.iter().flatten())
            .map(|&at| all_stored[at].hash)
            .collect();
        let unmatched: Vec<&Node> = (all_stored.iter())
            .filter(|element| !matched.contains(&element.hash))
            .collect();

        self.write("[");
        for (element, source) in new.iter().zip(pairing.sources) {
            match source {
                Some(index) if origins[index].is_some() => {
                    self.value(
                        stored(index),
                        Some(&known[index]),
                        element,
                        hash_of((class, '[')),
                    )?;
                }
                // It was not stored in this form, so the unmatched elements may stand for it.
                Some(_) if !unmatched.is_empty() => {
                    self.carry(element.text, None, "", element.text)
                }
                _ => self.write(element.text),
            }
            self.pieces.push(Piece::Comma);
        }
        for element in unmatched {
            if !element.is_scalar() && self.refused.contains(&address(element.text)) {
                return Err(SKIPPED_ELEMENTS.into());
            }
            self.carry(element.text, None, element.text, "");
            self.pieces.push(Piece::Comma);
        }
        self.pieces.push(Piece::Close(']'));
        Ok(())
    }
}

const UNCLEAR_ELEMENTS: &str = "the elements of a stored array have members or variants that this type \
    does not know, and after this change it cannot be told which element is which, so those would be lost; \
    edit elements and add, remove or move them in separate calls, or add what is missing to the type";

const SKIPPED_ELEMENTS: &str = "this type does not read each element of a stored array as one element \
    of its own, so changing the array would lose what it does not know; read the array as a `Vec`";

const UNCLEAR_ALIAS: &str = "a stored member is read under an alias and has members that this type does \
    not know, and it cannot be told which field it is, so those members would be lost; add them to the type";

fn is_unchanged(known: Option<&Node>, new: &Node) -> bool {
    known.is_some_and(|known| known.hash == new.hash)
}

fn in_document_order<'n, 'a>(members: &'n [Member<'a>]) -> Vec<&'n Member<'a>> {
    let mut members: Vec<_> = members.iter().collect();
    members.sort_by_key(|member| address(member.quoted_name));
    members
}

/// An object of just those members of `stored` that `known` lacks, at any depth, if there are any.
fn unknown_members(stored: &Node, known: &Node) -> Option<String> {
    let unknown = |member: &Member| {
        let value = match known.get(&member.name) {
            Some(known) => unknown_members(&member.value, known)?,
            None => member.value.text.to_owned(),
        };
        Some(format!("{}:{value}", member.quoted_name))
    };
    let members: Vec<String> = stored.members().iter().filter_map(unknown).collect();
    (!members.is_empty()).then(|| format!("{{{}}}", members.join(",")))
}

/// For each of `aliases`, the name under which the type writes it.
///
/// `aliases` are the values of stored members that the type reads, and yet does not write. So each
/// may be one of the members that it writes, and that were not stored.
fn renamed<'n, 'a>(
    aliases: &[&'n Node<'a>],
    stored: &Node<'a>,
    known: Option<&'n Node<'a>>,
) -> Result<Vec<(&'n str, &'n Node<'a>)>, BoxError> {
    let mut renamed = Vec::new();
    for &alias in aliases {
        let mut fields: Vec<&Member> = known.into_iter().flat_map(Node::members).collect();
        fields
            .retain(|field| stored.get(&field.name).is_none() && alias.has_shape_of(&field.value));
        let is_alike = |field: &&Member| resembles(alias, &field.value);
        if alias.is_scalar() || fields.iter().any(is_alike) {
            fields.retain(is_alike);
        }
        match fields[..] {
            [field] => renamed.push((&*field.name, alias)),
            [_, ..] if fields.iter().all(|field| has_unknown(alias, &field.value)) => {
                return Err(UNCLEAR_ALIAS.into());
            }
            _ => {}
        }
    }
    Ok(renamed)
}
