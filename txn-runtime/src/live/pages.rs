//! Reads a span in pages, all from one revision.
//!
//! etcd counts the whole of a read's range, whatever its limit. Asking for "the rest of the span"
//! each time would therefore be quadratic. So each page ends at a guess, made from the keys of the
//! page before it. A wrong guess costs a short page, and never a key.
//!
//! Keys are often grouped, as by tenant. A page inside a group gives a near guess, and one that
//! enters the next group gives a far one. The far one is kept for when the near one is used up.
//! Before falling back on it, the next page tries just the following group.

use tokio::time::Instant;
use txn_core::error::{Error, ErrorKind, Outcome, SetOutcome, bad_reply};
use txn_core::key::range::{ZERO, prefix_end};

use super::listing::Listed;
use crate::send::call::Call;
use crate::wire::{KeyValue, RangeRequest, RangeResponse, Request, RequestOp, ResponseOp};

/// The first page is small, since nothing is known yet of the size of the values.
const FIRST_PAGE: usize = 64;
const MAX_PAGE: usize = 10_000;

/// What a page should weigh. It is half of a `KvClient`'s default limit on replies.
const PAGE_BYTES: usize = 2 << 20;

/// The least that timeouts bring that down to.
const LEAST_PAGE_BYTES: usize = 64 << 10;

/// What an entry weighs in a reply besides its key and value.
const ENTRY_OVERHEAD: usize = 32;

/// How many pages' worth of keys a guess should cover.
const PAGES_PER_GUESS: usize = 2;

/// How far a paged read has come.
#[derive(Clone)]
pub(crate) struct Pages {
    listed: Listed,
    /// The revision of every page. Unless it is given, the first page fixes it.
    pub(crate) revision: Option<i64>,
    /// The first key of the next page, or `None` at the end.
    from: Option<Vec<u8>>,
    /// The guesses that lie ahead within the span, the nearest last.
    guesses: Vec<Vec<u8>>,
    /// How far the last full page went, and its limit.
    stride: Option<(Stride, usize)>,
    /// How many keys have yet to be read, once a page has told.
    left: Option<usize>,
    limit: usize,
    page_bytes: usize,
    /// When the next page was last asked for.
    unanswered: Option<Instant>,
}

impl Pages {
    pub(crate) fn new(listed: Listed, revision: Option<i64>) -> Pages {
        Pages {
            from: Some(listed.keys.key.clone()),
            listed,
            revision,
            guesses: Vec::new(),
            stride: None,
            left: None,
            limit: FIRST_PAGE,
            page_bytes: PAGE_BYTES,
            unanswered: None,
        }
    }

    pub(crate) fn is_done(&self) -> bool {
        self.from.is_none()
    }

    /// The next page, which may be empty. After an error, the same page can be asked for again.
    pub(crate) async fn next(&mut self, call: &Call) -> Result<Vec<KeyValue>, Error> {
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

    /// Where the next page ends.
    fn end(&self) -> &[u8] {
        self.guesses.last().unwrap_or(&self.listed.keys.range_end)
    }

    async fn read(&mut self, call: &Call, from: &[u8]) -> Result<(RangeResponse, i64), Error> {
        let send = || {
            // The last try may have timed out because its page was too large for the line.
            let last_try = self.unanswered.replace(Instant::now());
            if last_try.is_some_and(|sent| sent.elapsed() >= call.budget.timeout) {
                self.limit = 1;
                self.page_bytes = LEAST_PAGE_BYTES.max(self.page_bytes / 2);
            }
            call.transport().send(self.request(from).into())
        };
        let response = call.retry(send).await?;
        self.unanswered = None;
        match <[_; 1]>::try_from(response.responses) {
            Ok([ResponseOp::Range(page)]) => Ok((page, response.header.revision)),
            _ => Err(bad_reply()),
        }
    }

    fn request(&self, from: &[u8]) -> Request {
        let read = RangeRequest {
            key: from.to_vec(),
            range_end: self.end().to_vec(),
            limit: self.limit.try_into().unwrap_or(1),
            revision: self.revision.unwrap_or(0),
            keys_only: !self.listed.has_value(from),
            ..RangeRequest::default()
        };
        Request {
            success: vec![RequestOp::Range(read)],
            ..Request::default()
        }
    }

    fn advance(&mut self, from: &[u8], page: &RangeResponse) -> Result<(), Error> {
        let span = self.listed.keys.range();
        // That of a smaller page says little about this one.
        let earlier = self.stride.filter(|(_, limit)| *limit >= self.limit);
        let earlier = earlier.map(|(stride, _)| stride);
        let (next, guesses) = match (&page.kvs[..], page.more) {
            ([first, .., last] | [first @ last], true) if last.key[..] >= *from => {
                // The page's own keys may share more bytes with each other than with the next page.
                let start = self.left.map_or(&first.key[..], |_| from);
                let stride = Stride::between(start, &last.key);
                self.stride = Some((stride, self.limit));
                let near = earlier.filter(|earlier| earlier.position > stride.position);
                let guesses = [Some(stride), near].map(|stride| stride?.pages_past(&last.key));
                (Some([&last.key, ZERO].concat()), guesses)
            }
            (_, true) => return Err(bad_reply()),
            (entries, false) => {
                let guess = || earlier?.group_after(&entries.last()?.key);
                (self.guesses.pop(), [guess(), None])
            }
        };
        let left = self
            .left
            .unwrap_or(page.count.try_into().unwrap_or(usize::MAX))
            .saturating_sub(page.kvs.len());
        self.left = Some(left);

        let bytes: usize = page
            .kvs
            .iter()
            .map(|entry| entry.key.len() + entry.value.len() + ENTRY_OVERHEAD)
            .sum();
        if let Some(fitting) = (self.page_bytes * page.kvs.len()).checked_div(bytes) {
            // It grows by steps, as a few small values say little of those that follow.
            self.limit = fitting.clamp(1, MAX_PAGE.min(16 * self.limit));
        }

        self.from = next.filter(|next| span.contains(next));
        for guess in guesses.into_iter().flatten() {
            if span.contains(&guess) && self.from.as_ref().is_some_and(|from| *from < guess) {
                self.guesses.retain(|further| *further > guess);
                self.guesses.push(guess);
            }
        }
        if left <= PAGES_PER_GUESS * self.limit {
            self.guesses.clear();
        }
        Ok(())
    }
}

/// How the keys of one page moved on: the first byte that changed, and by how much.
#[derive(Clone, Copy)]
struct Stride {
    position: usize,
    step: usize,
}

impl Stride {
    fn between(first: &[u8], last: &[u8]) -> Stride {
        let position = first.iter().zip(last).take_while(|(a, b)| a == b).count();
        let byte = |key: &[u8]| key.get(position).copied().unwrap_or(0);
        let step = byte(last).abs_diff(byte(first)).into();
        Stride { position, step }
    }

    /// A key some pages past `last`, if the keys go on like this.
    fn pages_past(self, last: &[u8]) -> Option<Vec<u8>> {
        raised(last, self.position, 1 + PAGES_PER_GUESS * self.step)
    }

    /// The end of the group after that of `last`.
    fn group_after(self, last: &[u8]) -> Option<Vec<u8>> {
        raised(last, self.position.checked_sub(1)?, 2)
    }
}

/// The start of `key`, with the byte at `position` raised `by` so much.
fn raised(key: &[u8], position: usize, by: usize) -> Option<Vec<u8>> {
    let (byte, before) = key.get(..=position)?.split_last()?;
    Some(match u8::try_from(usize::from(*byte) + by) {
        Ok(byte) => [before, &[byte]].concat(),
        Err(_) => prefix_end(before),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many requests it takes to read `count` keys, and how many keys etcd counts for them.
    fn cost(count: usize, name: impl FnMut(usize) -> Vec<u8>) -> (usize, usize) {
        let mut keys: Vec<_> = (0..count)
            .map(name)
            .map(|name| [b"/k/", &name[..]].concat())
            .collect();
        keys.sort_unstable();
        let mut pages = Pages::new(Listed::keys_under(b"/k/"), None);
        let (mut requests, mut counted, mut seen) = (0, 0, 0);
        while let Some(from) = pages.from.clone() {
            let end = pages.end();
            let range = &keys[keys.partition_point(|key| *key < from)
                ..keys.partition_point(|key| key[..] < *end)];
            let entry = |key: &Vec<u8>| KeyValue {
                key: key.clone(),
                ..KeyValue::default()
            };
            let page = RangeResponse {
                kvs: range.iter().take(pages.limit).map(entry).collect(),
                more: range.len() > pages.limit,
                count: range.len().try_into().unwrap(),
            };
            assert!(
                page.kvs
                    .iter()
                    .map(|entry| &entry.key)
                    .eq(&keys[seen..][..page.kvs.len()])
            );
            (requests, counted, seen) =
                (requests + 1, counted + range.len(), seen + page.kvs.len());
            assert!(requests < 1000);
            pages.advance(&from, &page).unwrap();
        }
        assert_eq!(seen, count);
        (requests, counted)
    }

    #[test]
    fn etcd_counts_each_key_only_a_few_times() {
        const KEYS: usize = 500_000;
        let mut random = fastrand::Rng::with_seed(1);
        let costs = [
            cost(KEYS, |n| format!("{n:07}").into()),
            cost(KEYS, |n| n.to_string().into()),
            cost(KEYS, |n| n.to_be_bytes().into()),
            cost(KEYS, |_| format!("{:032x}", random.u128(..)).into()),
            cost(KEYS, |n| {
                format!("tenant-{}/deployments/frontend/pod-{n}", n / 20_000).into()
            }),
            cost(KEYS, |n| {
                format!("{:03}/{:04}", n / 10_000, n % 10_000).into()
            }),
        ];
        assert!(costs[0].1 < 5 * KEYS, "{costs:?}");
        assert!(
            costs
                .iter()
                .all(|&(requests, counted)| requests < 100 && counted < 8 * KEYS),
            "{costs:?}"
        );
    }

    #[test]
    fn a_small_span_takes_few_requests() {
        assert_eq!(cost(64, |n| format!("{n:07}").into()).0, 1);
        assert_eq!(cost(1000, |n| format!("{n:07}").into()).0, 2);
    }
}
