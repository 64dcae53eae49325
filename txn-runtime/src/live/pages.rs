//! Reads a span in pages, all from one revision.
//!
//! etcd counts the whole of a read's range, whatever its limit. Asking for "the rest of the span"
//! each time would therefore be quadratic. So each page ends at a guess, made from the keys of the
//! page before it. A wrong guess costs a short page, and never a key.

use super::listing::Listed;
use crate::common::error::{Error, ErrorKind, Outcome, SetOutcome, mismatch};
use crate::common::key_range::{ZERO, prefix_end};
use crate::kv::Kv;
use crate::store::call::Call;
use crate::wire::{KeyValue, RangeRequest, RangeResponse, Request, RequestOp, ResponseOp};

/// The first page is small, since nothing is known yet of the size of the values.
const FIRST_PAGE: usize = 64;
const MAX_PAGE: usize = 10_000;

/// What a page should weigh. It is half of a `KvClient`'s default limit on replies.
const PAGE_BYTES: usize = 2 << 20;

/// What an entry weighs in a reply besides its key and value.
const ENTRY_OVERHEAD: usize = 32;

/// How many pages' worth of keys a guess should cover.
const PAGES_PER_GUESS: usize = 4;

/// How far a paged read has come.
#[derive(Clone)]
pub(super) struct Pages {
    listed: Listed,
    /// The revision of every page. Unless it is given, the first page fixes it.
    pub(super) revision: Option<i64>,
    /// The first key of the next page, or `None` at the end.
    from: Option<Vec<u8>>,
    /// Where the next page ends, if that is before the end of the span.
    guess: Option<Vec<u8>>,
    limit: usize,
}

impl Pages {
    pub(super) fn new(listed: Listed, revision: Option<i64>) -> Pages {
        Pages {
            from: Some(listed.keys.key.clone()),
            listed,
            revision,
            guess: None,
            limit: FIRST_PAGE,
        }
    }

    pub(super) fn is_done(&self) -> bool {
        self.from.is_none()
    }

    /// The next page, which may be empty. After an error, the same page can be asked for again.
    pub(super) async fn next(&mut self, call: &Call) -> Result<Vec<KeyValue>, Error> {
        let Some(from) = self.from.clone() else {
            return Ok(Vec::new());
        };
        let (page, revision) = loop {
            match self.read(call, &from).await {
                Err(error)
                    if error.kind() == ErrorKind::TooLarge
                        && error.outcome() != Outcome::NotExecuted
                        && self.limit > 1 =>
                {
                    self.limit = self.limit.div_ceil(4);
                }
                read => break read.map_err(Error::into_not_executed)?,
            }
        };
        self.revision.get_or_insert(revision);
        self.advance(&from, &page)?;
        Ok(page.kvs)
    }

    async fn read(&self, call: &Call, from: &[u8]) -> Result<(RangeResponse, i64), Error> {
        let read = RangeRequest {
            key: from.to_vec(),
            range_end: self
                .guess
                .as_ref()
                .unwrap_or(&self.listed.keys.range_end)
                .clone(),
            limit: self.limit.try_into().unwrap_or(1),
            revision: self.revision.unwrap_or(0),
            keys_only: self.listed.keys_only,
            ..RangeRequest::default()
        };
        let response = call
            .execute(Request {
                success: vec![RequestOp::Range(read)],
                ..Request::default()
            })
            .await?;
        match <[_; 1]>::try_from(response.responses) {
            Ok([ResponseOp::Range(page)]) => Ok((page, response.header.revision)),
            _ => Err(mismatch()),
        }
    }

    fn advance(&mut self, from: &[u8], page: &RangeResponse) -> Result<(), Error> {
        let span = self.listed.keys.range();
        let (next, guess) = match (&page.kvs[..], page.more) {
            ([first, .., last] | [first @ last], true) if last.key[..] >= *from => (
                Some([&last.key, ZERO].concat()),
                extrapolate(&first.key, &last.key),
            ),
            (_, true) => return Err(mismatch()),
            // The guess is used up. After a page with keys, one that is a byte wider is worth a try.
            (entries, false) => {
                let wider = self
                    .guess
                    .as_ref()
                    .and_then(|end| end.get(..end.len().checked_sub(2)?));
                (
                    self.guess.clone(),
                    wider.filter(|_| !entries.is_empty()).map(prefix_end),
                )
            }
        };
        self.from = next.filter(|next| span.contains(next));
        self.guess = guess
            .filter(|end| span.contains(end) && self.from.as_ref().is_some_and(|from| from < end));

        let bytes: usize = page
            .kvs
            .iter()
            .map(|entry| entry.key.len() + entry.value.len() + ENTRY_OVERHEAD)
            .sum();
        if let Some(fitting) = (PAGE_BYTES * page.kvs.len()).checked_div(bytes) {
            // It grows by steps, as a few small values say little of those that follow.
            self.limit = fitting.clamp(1, MAX_PAGE.min(16 * self.limit));
        }
        Ok(())
    }
}

/// A key some pages past `last`, if the keys go on as they did from `first` to `last`.
fn extrapolate(first: &[u8], last: &[u8]) -> Option<Vec<u8>> {
    let common = first.iter().zip(last).take_while(|(a, b)| a == b).count();
    let (shared, from, to) = (
        last.get(..common)?,
        first.get(common).copied().unwrap_or(0),
        *last.get(common)?,
    );
    let reach = usize::from(to) + PAGES_PER_GUESS * (usize::from(to.abs_diff(from)) + 1);
    Some(u8::try_from(reach).map_or_else(|_| prefix_end(shared), |byte| [shared, &[byte]].concat()))
}
