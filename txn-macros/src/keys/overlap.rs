//! Whether one key can match two patterns.
//!
//! The search reads a key with both patterns at once, and tries every character that matters. It is
//! exact. A block has too many pairs to search them all, so [`Shape::may_overlap`] first rules out
//! those whose literal texts differ.

use std::collections::{HashSet, VecDeque};

use super::automaton::Progress;
use super::pattern::{Form, Pattern};

/// Between them, these stand for every character that two parts can both read. The first ones make
/// the keys that messages show.
const PART_CHARS: &str = "a1023456789bcdefABCDEFxo-%";

/// The keys of a pattern, or of its start.
#[derive(Clone)]
pub(super) struct Shape {
    tokens: Vec<Token>,
    reversed: Vec<Token>,
    /// The leading text, in which a part and a character after it that it cannot hold are one item.
    /// Two outlines that are alike up to some item stand at the same place of a key there.
    outline: Vec<(bool, char)>,
    /// How many `/`s each key has, if that is fixed.
    slashes: Option<usize>,
}

#[derive(Clone, Copy)]
enum Token {
    Char(char),
    Part(Form),
}

/// A token's index, and how much of it has been read.
type Position = (usize, Progress);

/// Where two shapes are after the same text.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Pair {
    ours: Position,
    theirs: Position,
    /// Whether they have read some character with tokens of different indexes.
    has_diverged: bool,
}

/// What a search looks for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Goal {
    /// A whole key of both shapes.
    Key,
    /// A text of ours that starts a key of theirs.
    Start,
    /// The same, where they divide it into other parts.
    OtherStart,
}

impl Shape {
    /// The first `parts` parts of `pattern`, and the text up to the next.
    pub(super) fn of(pattern: &Pattern, parts: usize) -> Shape {
        let mut tokens: Vec<Token> = pattern.start.chars().map(Token::Char).collect();
        for part in &pattern.parts[..parts] {
            tokens.push(Token::Part(part.form));
            tokens.extend(part.after.chars().map(Token::Char));
        }
        Shape::new(tokens)
    }

    fn new(tokens: Vec<Token>) -> Shape {
        let (mut outline, mut rest) = (Vec::new(), &tokens[..]);
        loop {
            let (item, length) = match *rest {
                [Token::Char(c), ..] => ((false, c), 1),
                [Token::Part(form), Token::Char(c), ..] if !form.can_hold(c) => ((true, c), 2),
                _ => break,
            };
            outline.push(item);
            rest = &rest[length..];
        }
        let slashes = tokens.iter().map(|token| match *token {
            Token::Char(c) => Some(usize::from(c == '/')),
            Token::Part(form) => (!form.can_hold('/')).then_some(0),
        });
        Shape {
            outline,
            slashes: slashes.sum(),
            reversed: tokens.iter().rev().copied().collect(),
            tokens,
        }
    }

    /// The same, without `separator` at its end.
    pub(super) fn trimmed(mut self, separator: char) -> Shape {
        self.tokens
            .pop_if(|last| matches!(last, Token::Char(c) if *c == separator));
        Shape::new(self.tokens)
    }

    /// The keys of the line of a lock that has this name: with nothing after its `/`, and with one segment.
    pub(super) fn lines(&self) -> [Shape; 2] {
        let holder = Token::Part(Form::Segment {
            separator: '/',
            width: 0,
        });
        [&[Token::Char('/')][..], &[Token::Char('/'), holder]]
            .map(|end| Shape::new([&self.tokens, end].concat()))
    }

    /// A short key that both have.
    pub(super) fn shared_key(&self, other: &Shape) -> Option<String> {
        self.may_overlap(other)
            .then(|| self.search(other, Goal::Key))?
    }

    /// Whether a key of `other` can start with a text of this shape.
    pub(super) fn starts(&self, other: &Shape) -> bool {
        self.search(other, Goal::Start).is_some()
    }

    /// Whether a key of `whole`, of which this is the start, can begin with the text of other parts
    /// than its own.
    pub(super) fn starts_other_parts(&self, whole: &Shape) -> bool {
        !self.is_delimited() && self.search(whole, Goal::OtherStart).is_some()
    }

    /// Whether no part can hold the character after it, so that a text has only one division.
    pub(super) fn is_delimited(&self) -> bool {
        let mut pairs = self.tokens.windows(2);
        !pairs.any(
            |pair| matches!(pair, [Token::Part(form), Token::Char(next)] if form.can_hold(*next)),
        )
    }

    /// False only if the two certainly share no key.
    fn may_overlap(&self, other: &Shape) -> bool {
        let are_as_deep = self
            .slashes
            .zip(other.slashes)
            .is_none_or(|(ours, theirs)| ours == theirs);
        are_as_deep && self.may_start(other) && !differ(&self.reversed, &other.reversed)
    }

    /// False only if no key of `other` starts with a text of this shape.
    pub(super) fn may_start(&self, other: &Shape) -> bool {
        // This runs for every pair of entries, in a macro that is built with no optimization.
        let (mut ours, mut theirs) = (&*self.outline, &*other.outline);
        while let ([(a_has_part, a), our_rest @ ..], [(b_has_part, b), their_rest @ ..]) =
            (ours, theirs)
        {
            match (*a_has_part, *b_has_part, *a == *b) {
                (false, false, false) => return false,
                (false, false, true) | (true, true, true) => {
                    (ours, theirs) = (our_rest, their_rest)
                }
                _ => break,
            }
        }
        if self.outline.len() == self.tokens.len() && ours.is_empty() {
            return true;
        }
        !differ(&self.tokens, &other.tokens)
    }

    /// The shortest text that reaches `goal`.
    fn search(&self, other: &Shape, goal: Goal) -> Option<String> {
        let mut queue = VecDeque::from([(Pair::default(), String::new())]);
        let mut seen = HashSet::new();
        while let Some((pair, text)) = queue.pop_front() {
            let (ours, theirs) = (
                self.tokens.get(pair.ours.0),
                other.tokens.get(pair.theirs.0),
            );
            let is_reached = ours.is_none()
                && match goal {
                    Goal::Key => theirs.is_none() && !text.is_empty(),
                    Goal::Start => true,
                    Goal::OtherStart => pair.has_diverged,
                };
            if is_reached {
                return Some(text);
            }
            let ended = [
                self.past_part(pair.ours).map(|ours| Pair { ours, ..pair }),
                other
                    .past_part(pair.theirs)
                    .map(|theirs| Pair { theirs, ..pair }),
            ];
            for next in ended
                .into_iter()
                .flatten()
                .filter(|next| seen.insert((*next, text.is_empty())))
            {
                queue.push_front((next, text.clone()));
            }
            let chars = match (ours, theirs) {
                (None, _) | (_, None) => continue,
                (Some(Token::Char(c)), _) | (_, Some(Token::Char(c))) => vec![*c],
                _ => PART_CHARS.chars().collect(),
            };
            let has_diverged =
                goal == Goal::OtherStart && (pair.has_diverged || pair.ours.0 != pair.theirs.0);
            for c in chars {
                let Some((ours, theirs)) = self.step(pair.ours, c).zip(other.step(pair.theirs, c))
                else {
                    continue;
                };
                let next = Pair {
                    ours,
                    theirs,
                    has_diverged,
                };
                if seen.insert((next, false)) {
                    queue.push_back((next, format!("{text}{c}")));
                }
            }
        }
        None
    }

    /// The position after the part at `position`, if that can end there.
    fn past_part(&self, (index, progress): Position) -> Option<Position> {
        let can_end =
            matches!(self.tokens.get(index), Some(Token::Part(form)) if form.can_end(progress));
        can_end.then(|| (index + 1, Progress::default()))
    }

    fn step(&self, (index, progress): Position, c: char) -> Option<Position> {
        match *self.tokens.get(index)? {
            Token::Char(expected) => (c == expected).then(|| (index + 1, Progress::default())),
            Token::Part(form) => Some((index, form.step(progress, c)?)),
        }
    }
}

/// Whether some place has different literal characters in the two. It steps over parts as far as
/// a character that they cannot hold, which must then be at the same place in both texts.
fn differ(mut ours: &[Token], mut theirs: &[Token]) -> bool {
    loop {
        match (ours, theirs) {
            ([Token::Char(a), our_rest @ ..], [Token::Char(b), their_rest @ ..]) => {
                if *a != *b {
                    return true;
                }
                (ours, theirs) = (our_rest, their_rest);
            }
            ([], _) | (_, []) => return false,
            _ => {
                let Some((our_length, their_length)) = stretches(ours, theirs) else {
                    return false;
                };
                if ends_differ(&ours[..our_length], &theirs[..their_length]) {
                    return true;
                }
                (ours, theirs) = (&ours[our_length..], &theirs[their_length..]);
            }
        }
    }
}

/// How many tokens of each come before a delimiter that both have. One of them starts with a part.
fn stretches(ours: &[Token], theirs: &[Token]) -> Option<(usize, usize)> {
    let after_part = match (ours, theirs) {
        ([Token::Part(_), Token::Char(next), ..], _)
        | (_, [Token::Part(_), Token::Char(next), ..]) => *next,
        _ => return None,
    };
    let both = |delimiter| Some((before(ours, delimiter)?, before(theirs, delimiter)?));
    both(after_part).or_else(|| both('/')).or_else(|| both(':'))
}

/// How many tokens come before the first `delimiter`, unless one of them can hold it.
fn before(tokens: &[Token], delimiter: char) -> Option<usize> {
    for (index, token) in tokens.iter().enumerate() {
        match *token {
            Token::Char(c) if c == delimiter => return Some(index),
            Token::Part(form) if form.can_hold(delimiter) => return None,
            _ => {}
        }
    }
    None
}

/// Whether two stretches that must be the same text end in different literal characters.
fn ends_differ(ours: &[Token], theirs: &[Token]) -> bool {
    match (ours, theirs) {
        ([our_rest @ .., Token::Char(a)], [their_rest @ .., Token::Char(b)]) => {
            *a != *b || ends_differ(our_rest, their_rest)
        }
        _ => false,
    }
}
