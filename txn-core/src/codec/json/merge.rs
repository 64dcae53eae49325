//! Keeps the parts of a stored document that a type does not know.
//!
//! It is a three-way merge. The *stored* document is what the server has. The *known* document is
//! what the type writes after reading the stored one. The *new* document is the closure's value.
//! What is stored and not known is carried over. What is known and not new was removed.
//!
//! serde does not say which members a type reads. One that it does not write may still be read, as
//! an `alias` is. So the merged document is read back. If that does not give the closure's value,
//! the carried parts at fault are found by bisection, and the merge is made again without them.

use std::collections::HashSet;

use super::draft::{Address, Carried, Draft};
use super::tree::Node;
use crate::codec::text::trimmed;
use crate::error::BoxError;

/// Reads a document as the type, and writes it again.
pub(super) type Rewrite = fn(&[u8]) -> Result<Vec<u8>, BoxError>;

/// The search for parts at fault may read this many drafts, or more if they total under `MAX_BYTES`.
const MAX_READS: usize = 256;
const MAX_BYTES: usize = 16 << 20;

/// Members of one class are judged together if reading a draft for each would take more bytes than this.
const MAX_BYTES_FOR_ONE_CLASS: usize = 256 << 10;

/// `new`, with what `old` has that the type does not know.
pub(super) fn merge(old: &[u8], new: Vec<u8>, rewrite: Rewrite) -> Result<Vec<u8>, BoxError> {
    // In the STM, values of other types can be put in between. What the type cannot read is replaced.
    let (Ok(old), Ok(known)) = (trimmed(old).map(str::as_bytes), rewrite(old)) else {
        return Ok(new);
    };
    if known == old {
        return Ok(new);
    }
    let merged = match (Node::parse(old), Node::parse(&known), Node::parse(&new)) {
        (Some(stored), Some(known), Some(new)) => merge_trees(&stored, &known, &new, rewrite)?,
        _ => None,
    };
    Ok(merged.map_or(new, String::into_bytes))
}

/// `None` if there is nothing to carry over.
fn merge_trees<'a>(
    stored: &Node<'a>,
    known: &Node<'a>,
    new: &Node<'a>,
    rewrite: Rewrite,
) -> Result<Option<String>, BoxError> {
    let size = stored.text.len() + new.text.len();
    let mut checker = Checker {
        rewrite,
        new,
        reread: None,
        size,
        reads_left: MAX_READS.max(MAX_BYTES / size),
    };
    let mut refused = HashSet::new();
    loop {
        let draft = Draft::new(stored, known, new, &refused)?;
        let mut parts: Vec<&Carried> = draft.carried().collect();
        if parts.is_empty() {
            return Ok(None);
        }
        let merged = draft.text(|_| true);
        if checker.reads_back(&merged)? {
            return Ok(Some(merged));
        }
        checker.check_bare(&draft)?;
        parts.sort_by_key(|part| part.class);
        let mut at_fault = Vec::new();
        checker.bisect(&draft, &parts, &mut HashSet::new(), &mut at_fault)?;
        // A type that reads a clock may have begun to read otherwise, and so put every part at fault.
        checker.check_bare(&draft)?;
        refused.extend(at_fault);
    }
}

const UNREADABLE: &str = "the stored value has parts that this type does not know, and it cannot be \
    checked that keeping them is harmless, because the type does not read back what it writes; to \
    replace the whole value, put it with `txn!`, or call `tx.delete` before `tx.put`";

const TOO_MANY: &str = "this type reads too many parts of the stored value in another form to tell them \
    from those that it does not know; put the value once with `txn!`, which replaces it";

/// Tests whether drafts read back as the closure's value.
struct Checker<'n, 'a> {
    rewrite: Rewrite,
    new: &'n Node<'a>,
    /// The result of [`reread`](Self::reread), once it has been needed.
    reread: Option<Option<u64>>,
    /// About the size of a draft, in bytes.
    size: usize,
    reads_left: usize,
}

impl Checker<'_, '_> {
    /// A hash of what the type reads in `text`, if it can read it.
    fn meaning(&self, text: &str) -> Option<u64> {
        let rewritten = (self.rewrite)(text.as_bytes()).ok()?;
        Some(Node::parse(&rewritten)?.unordered_hash)
    }

    /// The meaning of the new document, which is not its own hash if reading fills in or tidies up.
    fn reread(&mut self) -> Option<u64> {
        let reread = self.reread.unwrap_or_else(|| self.meaning(self.new.text));
        *self.reread.insert(reread)
    }

    fn reads_back(&mut self, draft: &str) -> Result<bool, BoxError> {
        self.reads_left = self.reads_left.checked_sub(1).ok_or(TOO_MANY)?;
        let is_new = |meaning| meaning == self.new.unordered_hash;
        let meaning = self.meaning(draft);
        Ok(meaning.is_some_and(is_new) || meaning.is_some() && meaning == self.reread())
    }

    /// Fails if `draft` does not read back even with nothing carried over, since no part can then be judged.
    fn check_bare(&mut self, draft: &Draft) -> Result<(), BoxError> {
        match self.reads_back(&draft.text(|_| false))? {
            true => Ok(()),
            false => Err(UNREADABLE.into()),
        }
    }

    /// Sorts each of `parts` into `harmless` or `at_fault`. They are in order of their class.
    fn bisect(
        &mut self,
        draft: &Draft,
        parts: &[&Carried],
        harmless: &mut HashSet<Address>,
        at_fault: &mut Vec<Address>,
    ) -> Result<(), BoxError> {
        let tried: HashSet<Address> = parts.iter().map(|part| part.address).collect();
        if self.reads_back(&draft.text(|part| harmless.contains(&part) || tried.contains(&part)))? {
            harmless.extend(tried);
        } else if let Some(middle) = self.split(parts) {
            self.bisect(draft, &parts[..middle], harmless, at_fault)?;
            self.bisect(draft, &parts[middle..], harmless, at_fault)?;
        } else {
            at_fault.extend(tried);
        }
        Ok(())
    }

    /// Where to halve `parts`, if anywhere. That is between two classes, as long as there are two.
    fn split(&self, parts: &[&Carried]) -> Option<usize> {
        let middle = parts.len() / 2;
        let is_cheap = parts.len().saturating_mul(self.size) <= MAX_BYTES_FOR_ONE_CLASS;
        let are_alike = parts.iter().all(|part| part.class.is_some());
        (1..parts.len())
            .filter(|&index| parts[index - 1].class != parts[index].class)
            .min_by_key(|index| index.abs_diff(middle))
            .or((middle > 0 && (is_cheap || !are_alike)).then_some(middle))
    }
}
