//! The texts that a part can be, as a machine that reads one character at a time.

use std::cmp::Ordering;

use super::pattern::{Form, Integer};

/// What a part has read so far.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct Progress {
    /// Of an integer, how many characters. Of text, 1 once there are any.
    length: usize,
    escape: Escape,
    is_negative: bool,
    /// Whether an integer's digits started with a zero.
    is_padded: bool,
    /// How many digits came after those zeros.
    digits: usize,
    /// How these digits compare with as many of the greatest number's. `None` while they are equal.
    order: Option<Ordering>,
}

/// How much of `%25`, `%2F` or `%3A` has been read.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
enum Escape {
    #[default]
    Outside,
    Percent,
    Two,
    Three,
}

impl Form {
    /// Whether some text of this part has `c`.
    pub(super) fn can_hold(self, c: char) -> bool {
        match self {
            Form::Segment { separator, .. } => c != separator,
            Form::Escaped => c != '/' && c != ':',
            Form::Path => true,
            Form::Integer(integer) => {
                integer.has_digit(c) || integer.mark.contains(c) || integer.has_sign && c == '-'
            }
        }
    }

    /// The progress after `c`, unless no text of this part goes on so.
    pub(super) fn step(self, progress: Progress, c: char) -> Option<Progress> {
        if !self.can_hold(c) {
            return None;
        }
        let escape = match (self, progress.escape, c) {
            (Form::Integer(integer), ..) => return integer.step(progress, c),
            (Form::Escaped, Escape::Outside, '%') => Escape::Percent,
            (_, Escape::Percent, '2') => Escape::Two,
            (_, Escape::Percent, '3') => Escape::Three,
            (_, Escape::Outside, _) | (_, Escape::Two, '5' | 'F') | (_, Escape::Three, 'A') => {
                Escape::Outside
            }
            _ => return None,
        };
        Some(Progress {
            length: 1,
            escape,
            ..progress
        })
    }

    /// Whether the part can end here.
    pub(super) fn can_end(self, progress: Progress) -> bool {
        match self {
            Form::Path => true,
            Form::Segment { .. } | Form::Escaped => {
                progress.length > 0 && progress.escape == Escape::Outside
            }
            Form::Integer(integer) => {
                let is_zero = progress.is_padded && !progress.is_negative;
                progress.length >= integer.width && (progress.digits > 0 || is_zero)
            }
        }
    }
}

impl Integer {
    fn has_digit(self, c: char) -> bool {
        c.is_digit(self.radix) && (c.is_ascii_digit() || c.is_ascii_uppercase() == self.is_upper)
    }

    /// How many digits the greatest magnitude has, and its digit at `index`.
    fn limit(self, is_negative: bool, index: usize) -> (usize, u32) {
        let greatest = match (self.has_sign, u128::MAX >> (128 - self.bits)) {
            (true, all_bits) => all_bits / 2 + u128::from(is_negative),
            (false, all_bits) => all_bits,
        };
        let radix = u128::from(self.radix);
        let length = greatest.ilog(radix) as usize + 1;
        let after = length.saturating_sub(index + 1) as u32;
        (length, (greatest / radix.pow(after) % radix) as u32)
    }

    /// It refuses a character as soon as no number can come of it.
    fn step(self, before: Progress, c: char) -> Option<Progress> {
        let mut after = Progress {
            length: before.length + 1,
            ..before
        };
        if let Some(expected) = self.mark.chars().nth(before.length) {
            return (c == expected).then_some(after);
        }
        if c == '-' {
            after.is_negative = true;
            return (before.length == 0).then_some(after);
        }
        let digit = c.to_digit(self.radix)?;
        if digit == 0 && before.digits == 0 {
            after.is_padded = true;
            let has_room = match before.is_negative {
                true => after.length < self.width,
                false => after.length <= self.width || !before.is_padded,
            };
            return has_room.then_some(after);
        }
        let (most_digits, greatest_digit) = self.limit(before.is_negative, before.digits);
        after.digits += 1;
        after.order = before
            .order
            .or(Some(digit.cmp(&greatest_digit)).filter(|order| order.is_ne()));
        let final_digits = after.digits + self.width.saturating_sub(after.length);
        let fits = match final_digits.cmp(&most_digits) {
            Ordering::Equal => after.order != Some(Ordering::Greater),
            order => order.is_lt(),
        };
        (fits && (!after.is_padded || after.length <= self.width)).then_some(after)
    }
}
