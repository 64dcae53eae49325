//! Splits a key into the parts of a pattern.
//!
//! Each part takes the shortest text with which the rest of the key also matches. That is a search
//! with backtracking. Whether the rest matches depends only on where the part ends, so each part
//! remembers the ends that have failed, and the search takes time in proportion to the key.

use std::ops::Range;

use super::parts::{Slot, has_at};
use super::pattern::{Digits, Form, Part, Pattern};

/// Bounds the search where a part's own type refuses one text after another: a key may cost this
/// many steps for each byte and part, and [`FREE_STEPS`] more. A key that needs more does not parse,
/// and so is not written either.
const STEPS_PER_BYTE: usize = 4;
const FREE_STEPS: usize = 1 << 20;

/// What the search knows of one part.
#[derive(Clone, Default)]
struct Progress {
    /// Ends with which the rest of the key does not match. The part can hold the bytes between them.
    dead_ends: Range<usize>,
    /// Where it ends, once it has matched.
    end: usize,
}

struct Search<'a, 's> {
    pattern: &'a Pattern,
    key: &'a str,
    slots: &'a mut [&'s mut dyn Slot],
    progress: &'a mut [Progress],
    steps_left: usize,
}

impl Pattern {
    /// Fills a slot for each part of `key`. It gives false if the key does not match, or if its
    /// first parts do not end at `ends`.
    pub fn read<const N: usize>(
        &self,
        key: &[u8],
        ends: &[usize],
        mut slots: [&mut dyn Slot; N],
    ) -> bool {
        let mut progress = [(); N].map(|()| Progress::default());
        self.search(key, ends, &mut slots, &mut progress).is_some()
    }

    fn search(
        &self,
        key: &[u8],
        ends: &[usize],
        slots: &mut [&mut dyn Slot],
        progress: &mut [Progress],
    ) -> Option<()> {
        if !has_at(key, 0, self.start)
            || !has_at(key, key.len().checked_sub(self.end().len())?, self.end())
        {
            return None;
        }
        let mut search = Search {
            pattern: self,
            key: str::from_utf8(key).ok().filter(|key| !key.is_empty())?,
            slots,
            progress,
            steps_left: key
                .len()
                .saturating_mul(STEPS_PER_BYTE * self.parts.len())
                .saturating_add(FREE_STEPS),
        };
        let is_match = search.matches(0, self.start.len())?;
        let mut pairs = progress.iter().zip(ends);
        (is_match && pairs.all(|(found, end)| found.end == *end)).then_some(())
    }
}

impl Search<'_, '_> {
    /// Whether the parts from `index` on match the key from `start` on. `None` if it took too long.
    fn matches(&mut self, index: usize, start: usize) -> Option<bool> {
        let Some(part) = self.pattern.parts.get(index) else {
            return Some(start == self.key.len());
        };
        // Only `{x..}` may be empty.
        let mut from = match part.form {
            Form::Path => start,
            _ if self.can_pass(part, start, start) => start + 1,
            _ => return Some(false),
        };
        loop {
            // How far an integer reaches depends on its start, but it has few ends to try.
            let dead_ends = self.progress[index].dead_ends.clone();
            if dead_ends.contains(&from) && !matches!(part.form, Form::Integer(_)) {
                from = dead_ends.end - 1;
            }
            let (end, is_followed) = self.next_end(part, start, from);
            self.spend(end - from + 1)?;
            if is_followed
                && !dead_ends.contains(&end)
                && self.matches(index + 1, end + part.after.len())?
            {
                self.spend(end - start)?;
                if self.slots[index].fill(part.form, self.key.get(start..end)?) {
                    self.progress[index].end = end;
                    return Some(true);
                }
            } else if (dead_ends.start..=dead_ends.end).contains(&from) {
                self.progress[index].dead_ends.end = dead_ends.end.max(end + 1);
            } else {
                self.progress[index].dead_ends = from..end + 1;
            }
            if !self.can_pass(part, start, end) {
                return Some(false);
            }
            from = end + 1;
        }
    }

    #[inline]
    fn spend(&mut self, steps: usize) -> Option<()> {
        self.steps_left = self.steps_left.checked_sub(steps)?;
        Some(())
    }

    /// Lengthens `part` from `from` on, until the text after it follows, or it can go no further.
    /// It gives that end, and whether the text follows.
    #[inline]
    fn next_end(&self, part: &Part, start: usize, from: usize) -> (usize, bool) {
        let key = self.key.as_bytes();
        let mut end = from;
        loop {
            let is_followed = match part.after.as_bytes().first() {
                Some(first) => key.get(end) == Some(first) && has_at(key, end, part.after),
                None => end == key.len(),
            };
            if is_followed || !self.can_pass(part, start, end) {
                return (end, is_followed);
            }
            end += 1;
        }
    }

    /// Whether a part that starts at `start` may hold the byte at `at`.
    #[inline]
    fn can_pass(&self, part: &Part, start: usize, at: usize) -> bool {
        let Some(&byte) = self.key.as_bytes().get(at) else {
            return false;
        };
        match part.form {
            Form::Segment(_) => byte != self.pattern.separator,
            Form::Escaped => byte != b'/' && byte != b':',
            Form::Path => true,
            Form::Integer(digits) => digits.can_have(at - start, byte),
        }
    }
}

impl Digits {
    /// Whether an integer's text may have `byte` at `index`.
    #[inline]
    fn can_have(self, index: usize, byte: u8) -> bool {
        let longest = self.width.max(self.mark.len() + u128::BITS as usize);
        index < longest
            && (self.has(byte)
                || index == 0 && byte == b'-'
                || self.mark.as_bytes().get(index) == Some(&byte))
    }
}
