//! The copy of a request that a store keeps in case it has to send it again.
//!
//! Sending gives a request away, and almost no request is sent twice. A clone would allocate for
//! each list, key and value. So all the bytes go in one buffer, and all the rest in another.

use crate::kv::Outgoing;
use crate::txn::lower::RequestSize;
use crate::wire::{
    Compare, CompareTarget, DeleteRangeRequest, PutRequest, RangeRequest, Request, RequestOp,
};

/// A request taken apart.
pub(super) struct Spare {
    /// All of the [`Outgoing`] but its request.
    envelope: Outgoing,
    /// The request in prefix order. The byte strings of these are empty.
    parts: Vec<Part>,
    /// Those byte strings, in the same order, each after its length.
    bytes: Vec<u8>,
}

enum Part {
    /// A transaction, with the lengths of its three lists, whose items follow.
    Txn([usize; 3]),
    Compare(Compare),
    Op(RequestOp),
}

const LENGTH: usize = size_of::<usize>();

impl Spare {
    pub(super) fn of(outgoing: &Outgoing) -> Spare {
        let size = RequestSize::of(&outgoing.request);
        let mut spare = Spare {
            envelope: Outgoing {
                request: Request::default(),
                namespace: outgoing.namespace.clone(),
                ..*outgoing
            },
            parts: Vec::with_capacity(1 + size.compares + size.ops),
            bytes: Vec::with_capacity(size.bytes + 3 * LENGTH * (size.compares + size.ops)),
        };
        spare.add(&outgoing.request);
        spare
    }

    /// Copies `bytes` to the buffer, and gives the empty string that stands in for them.
    fn keep(&mut self, bytes: &[u8]) -> Vec<u8> {
        self.bytes.extend_from_slice(&bytes.len().to_ne_bytes());
        self.bytes.extend_from_slice(bytes);
        Vec::new()
    }

    fn add(&mut self, request: &Request) {
        self.parts.push(Part::Txn([
            request.compare.len(),
            request.success.len(),
            request.failure.len(),
        ]));
        for compare in &request.compare {
            let (key, range_end) = (self.keep(&compare.key), self.keep(&compare.range_end));
            let target = match &compare.target {
                CompareTarget::Value(value) => CompareTarget::Value(self.keep(value)),
                number => number.clone(),
            };
            self.parts.push(Part::Compare(Compare {
                key,
                range_end,
                target,
                ..*compare
            }));
        }
        for op in request.success.iter().chain(&request.failure) {
            let op = match op {
                RequestOp::Range(read) => RequestOp::Range(RangeRequest {
                    key: self.keep(&read.key),
                    range_end: self.keep(&read.range_end),
                    ..*read
                }),
                RequestOp::Put(put) => RequestOp::Put(PutRequest {
                    key: self.keep(&put.key),
                    value: self.keep(&put.value),
                    ..*put
                }),
                RequestOp::DeleteRange(delete) => RequestOp::DeleteRange(DeleteRangeRequest {
                    key: self.keep(&delete.key),
                    range_end: self.keep(&delete.range_end),
                    ..*delete
                }),
                RequestOp::Txn(nested) => {
                    self.add(nested);
                    continue;
                }
            };
            self.parts.push(Part::Op(op));
        }
    }

    /// The request as it was.
    pub(super) fn copy(&self) -> Outgoing {
        let mut reader = Reader {
            parts: self.parts.iter(),
            bytes: &self.bytes,
        };
        let request = if let Some(RequestOp::Txn(request)) = reader.op() {
            request
        } else {
            Request::default()
        };
        Outgoing {
            request,
            ..self.envelope.clone()
        }
    }
}

/// Reads back what [`Spare::add`] wrote, so it never meets a `None`.
struct Reader<'a> {
    parts: std::slice::Iter<'a, Part>,
    bytes: &'a [u8],
}

impl Reader<'_> {
    fn bytes(&mut self) -> Option<Vec<u8>> {
        let (length, rest) = self.bytes.split_first_chunk::<LENGTH>()?;
        let (bytes, rest) = rest.split_at_checked(usize::from_ne_bytes(*length))?;
        self.bytes = rest;
        Some(bytes.to_vec())
    }

    fn compare(&mut self) -> Option<Compare> {
        let Part::Compare(compare) = self.parts.next()? else {
            return None;
        };
        let mut compare = Compare {
            key: self.bytes()?,
            range_end: self.bytes()?,
            ..compare.clone()
        };
        if let CompareTarget::Value(value) = &mut compare.target {
            *value = self.bytes()?;
        }
        Some(compare)
    }

    fn op(&mut self) -> Option<RequestOp> {
        Some(match self.parts.next()? {
            Part::Txn([compares, success, failure]) => RequestOp::Txn(Request {
                compare: (0..*compares)
                    .map(|_| self.compare())
                    .collect::<Option<_>>()?,
                success: (0..*success).map(|_| self.op()).collect::<Option<_>>()?,
                failure: (0..*failure).map(|_| self.op()).collect::<Option<_>>()?,
            }),
            Part::Op(RequestOp::Range(read)) => RequestOp::Range(RangeRequest {
                key: self.bytes()?,
                range_end: self.bytes()?,
                ..*read
            }),
            Part::Op(RequestOp::Put(put)) => RequestOp::Put(PutRequest {
                key: self.bytes()?,
                value: self.bytes()?,
                ..*put
            }),
            Part::Op(RequestOp::DeleteRange(delete)) => {
                RequestOp::DeleteRange(DeleteRangeRequest {
                    key: self.bytes()?,
                    range_end: self.bytes()?,
                    ..*delete
                })
            }
            Part::Op(RequestOp::Txn(_)) | Part::Compare(_) => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::txn;

    #[test]
    fn a_copy_is_the_request_that_was_taken_apart() -> Result<(), crate::Error> {
        let (request, _) = txn! {
            if "/a" value == "x" || prefix "/p/" modrev < 7
            => put "/a" = "y" lease 3 returning prev, delete prefix "/q/", { if "/b" absent => get prefix "/r/" limit 2 at 4 };
            else => count "/c"
        }
        .into_request()?;
        assert_eq!(Spare::of(&request.clone().into()).copy().request, request);
        Ok(())
    }
}
