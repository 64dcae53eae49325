//! What the entries of a block have to do with each other: overlaps, shadows, and what each listing holds.

use std::collections::BTreeSet;

use super::overlap::Shape;
use super::pattern::Pattern;
use super::syntax::Entry;
use crate::errors::Errors;

/// What has been found out about one entry. Other entries are given by their indexes.
pub(super) struct Relations {
    /// For each listing, from `all()` on, whether its prefix holds nothing else.
    pub is_alone: Vec<bool>,
    /// Whether each key has only one division into parts.
    pub is_delimited: bool,
    /// An entry whose keys would be in the line of a lock that has this one's name.
    pub entry_below: Option<usize>,
    /// For a directory, an entry with a listing that is alone and yet covers the keys under it.
    pub listed_by: Option<usize>,
    pub shadowed_by: Vec<usize>,
}

/// The relations of each entry. It reports the overlaps that no `#[shadows]` allows.
pub(super) fn of(entries: &[Entry], patterns: &[Pattern], errors: &Errors) -> Vec<Relations> {
    let shapes = entries.iter().zip(patterns).map(|(entry, pattern)| {
        let shape = Shape::of(pattern, pattern.parts.len());
        // The directory "routes/" is the parent of the prefix "routes/", and is not under it.
        match entry.value {
            Some(_) => shape,
            None => shape.trimmed(pattern.separator),
        }
    });
    let block = Block {
        entries,
        patterns,
        shapes: shapes.collect(),
        shadows: shadows(entries, errors),
        errors,
    };
    let mut all: Vec<_> = (0..entries.len())
        .map(|index| block.relations(index))
        .collect();
    block.find_listed_directories(&mut all);
    all
}

/// Each pair of a marked entry and one that it shadows.
fn shadows(entries: &[Entry], errors: &Errors) -> BTreeSet<(usize, usize)> {
    let mut pairs = BTreeSet::new();
    for (winner, entry) in entries.iter().enumerate() {
        for name in &entry.shadows {
            let message = match entries.iter().position(|other| other.name == *name) {
                None => format!("this block has no entry `{name}`; name the entry whose keys `{}` overlaps", entry.name),
                Some(loser) if entry.value.is_none() || entries[loser].value.is_none() => {
                    "a directory has no key of its own, and so overlaps nothing; remove this `shadows`".to_owned()
                }
                Some(loser) if wins_over(&pairs, loser, winner) => format!(
                    "`{}` cannot both win over `{name}` and lose to it; keep `#[shadows]` only on the entry that should win",
                    entry.name
                ),
                Some(loser) => {
                    pairs.insert((winner, loser));
                    continue;
                }
            };
            errors.report(name.span().into(), message);
        }
    }
    pairs
}

/// Whether `winner` is `loser`, or shadows it through any number of entries.
fn wins_over(shadows: &BTreeSet<(usize, usize)>, winner: usize, loser: usize) -> bool {
    let (mut beaten, mut unvisited) = (BTreeSet::from([winner]), vec![winner]);
    while let Some(entry) = unvisited.pop() {
        let next = shadows
            .range((entry, 0)..(entry + 1, 0))
            .map(|(_, next)| *next);
        unvisited.extend(next.filter(|next| beaten.insert(*next)));
    }
    beaten.contains(&loser)
}

struct Block<'a> {
    entries: &'a [Entry],
    patterns: &'a [Pattern],
    shapes: Vec<Shape>,
    shadows: BTreeSet<(usize, usize)>,
    errors: &'a Errors,
}

impl Block<'_> {
    fn relations(&self, index: usize) -> Relations {
        let (pattern, whole) = (&self.patterns[index], &self.shapes[index]);
        // Each listing's prefix is longer than the last, and so leaves fewer entries to look at.
        let is_sound = |other: &usize| pattern.is_sound && self.patterns[*other].is_sound;
        let mut near: Vec<usize> = (0..self.entries.len()).filter(is_sound).collect();
        let mut is_alone = Vec::new();
        for parts in 0..pattern.parts.len() {
            let prefix = Shape::of(pattern, parts);
            near.retain(|other| prefix.may_start(&self.shapes[*other]));
            let holds_entry = near
                .iter()
                .any(|other| *other != index && prefix.starts(&self.shapes[*other]));
            is_alone.push(!holds_entry && !prefix.starts_other_parts(whole));
        }
        near.retain(|other| {
            self.entries[*other].value.is_some() && whole.may_start(&self.shapes[*other])
        });
        if self.entries[index].value.is_some() {
            for earlier in near.iter().take_while(|other| **other < index) {
                self.refuse_overlap(*earlier, index);
            }
        }
        let lines = Shape::of(pattern, pattern.parts.len()).lines();
        let is_below = |other: &usize| {
            lines
                .iter()
                .any(|line| line.shared_key(&self.shapes[*other]).is_some())
        };
        let winners = self.shadows.iter().filter(|(_, loser)| *loser == index);
        Relations {
            is_alone,
            is_delimited: whole.is_delimited(),
            entry_below: near.into_iter().find(is_below),
            listed_by: None,
            shadowed_by: winners.map(|(winner, _)| *winner).collect(),
        }
    }

    /// Fills in `listed_by`. A lock or a queue stores its keys under its name and a `/`.
    fn find_listed_directories(&self, all: &mut [Relations]) {
        let sound = (0..all.len()).filter(|index| self.patterns[*index].is_sound);
        let (keys, directories): (Vec<_>, Vec<_>) =
            sound.partition(|index| self.entries[*index].value.is_some());
        // An entry's later listings lie inside the first that is alone.
        let widest = |index: usize| {
            let parts = all[index].is_alone.iter().position(|is_alone| *is_alone)?;
            Some((index, Shape::of(&self.patterns[index], parts)))
        };
        let listings: Vec<_> = keys.into_iter().filter_map(widest).collect();
        for index in directories {
            let pattern = &self.patterns[index];
            let [inside, _] = Shape::of(pattern, pattern.parts.len()).lines();
            let mut listings = listings.iter();
            let found =
                listings.find(|(_, prefix)| prefix.may_start(&inside) && prefix.starts(&inside));
            all[index].listed_by = found.map(|(entry, _)| *entry);
        }
    }

    fn refuse_overlap(&self, earlier: usize, later: usize) {
        if self.shadows.contains(&(earlier, later)) || self.shadows.contains(&(later, earlier)) {
            return;
        }
        let Some(key) = self.shapes[earlier].shared_key(&self.shapes[later]) else {
            return;
        };
        // The pattern with fewer parts is more likely to be the special case.
        let (winner, loser) =
            match self.patterns[earlier].parts.len() < self.patterns[later].parts.len() {
                true => (earlier, later),
                false => (later, earlier),
            };
        let name = |index: usize| &self.entries[index].name;
        let report = |index: usize, message: String| {
            let pattern = self.entries[index].pattern.as_ref();
            let at = pattern.map_or_else(|| name(index).span(), |pattern| pattern.span());
            self.errors.report(at.into(), message);
        };
        let (winning, losing) = (name(winner), name(loser));
        report(
            winner,
            format!(
                "`{winning}` and `{losing}` overlap: the key {key:?} matches both\n\
                 change one of the patterns, or if such keys belong to `{winning}`, write `#[shadows({losing})]` before it"
            ),
        );
        report(
            loser,
            format!("the key {key:?} also matches `{losing}`, which overlaps `{winning}`"),
        );
    }
}
