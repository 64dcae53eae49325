//! Adds a marker to a request, and takes it out of the reply.
//!
//! The request is not wrapped in another, because old servers check neither permissions nor their
//! quota for nested ops. It gets the compare `marker absent`, and each arm that writes gets a put
//! of the marker. If an arm has one nested transaction, the put goes in that one's arms instead. So
//! the marker's value can tell the *path*: which arm ran at each level.

use txn_core::error::{Error, bad_reply, invalid};
use txn_core::key::range::KeyRange;
use txn_core::printing::Literal;

use crate::txn::ids::Revision;
use crate::txn::lower::writes;
use crate::wire::{
    Compare, CompareResult, CompareTarget, PutRequest, PutResponse, RangeRequest, Request,
    RequestOp, Response, ResponseHeader, ResponseOp,
};

/// A marker's value if the settlement made it.
pub(super) const VOID: &str = "void";

/// A marker's value if the write made it. The path follows, with `+` for a success arm and `-` for
/// a failure arm, and without the `+`s at its end.
const APPLIED: &str = "applied";

/// A marked request, without its keys and values.
pub(super) struct Outline {
    /// The success arm, then the failure arm.
    arms: [Arm; 2],
    has_compares: bool,
}

struct Arm {
    /// The user's ops. Those that are nested transactions have an outline.
    ops: Vec<Option<Outline>>,
    /// How many ops of ours follow them.
    added: usize,
    /// The position of the nested transaction that the marker went into.
    marked: Option<usize>,
}

/// A marker on its way down a request.
struct Marking<'a> {
    key: &'a [u8],
    lease: i64,
    path: String,
    /// Whether an arm further up has writes of its own. If not, an arm with none needs no marker.
    has_written: bool,
}

/// Refuses a request that would delete its own marker, or those of other calls.
pub(super) fn check_deletes(request: &Request, prefix: &[u8]) -> Result<(), Error> {
    for op in request.success.iter().chain(&request.failure) {
        match op {
            RequestOp::Txn(nested) => check_deletes(nested, prefix)?,
            RequestOp::DeleteRange(delete) if !delete.range_end.is_empty() => {
                // A marker's name starts with a hexadecimal digit, so it lies between these two.
                let (first, end) = ([prefix, b"0"].concat(), [prefix, b"g"].concat());
                let deleted = KeyRange::new(&delete.key, &delete.range_end);
                if deleted.contains(&first)
                    || !deleted.is_empty() && KeyRange::new(&first, &end).contains(&delete.key)
                {
                    return Err(invalid(format!(
                        "`delete {deleted}` would remove the markers of exactly-once, which are under {}; \
                         give `with_exactly_once` a prefix outside your data",
                        Literal(prefix)
                    )));
                }
            }
            _ => {}
        }
    }
    Ok(())
}

impl Outline {
    /// Makes `request` put the marker `key` whenever it writes, and write nothing if that exists.
    pub(super) fn mark(request: &mut Request, key: &[u8], lease: i64) -> Outline {
        let failure_writes = writes(&request.failure);
        let mut outline = Outline::of(
            request,
            Some(Marking {
                key,
                lease,
                path: String::new(),
                has_written: false,
            }),
        );
        let version = |result| Compare {
            result,
            target: CompareTarget::Version(0),
            key: key.to_vec(),
            range_end: Vec::new(),
        };
        request.compare.push(version(CompareResult::Equal));
        if failure_writes {
            // A late copy fails the compare, and so lands in this arm. A read of a revision that
            // will never exist then makes every member refuse the whole request.
            let never = RangeRequest {
                key: key.to_vec(),
                revision: i64::MAX,
                count_only: true,
                ..RangeRequest::default()
            };
            request.failure.push(RequestOp::Txn(Request {
                compare: vec![version(CompareResult::Greater)],
                success: vec![RequestOp::Range(never)],
                failure: Vec::new(),
            }));
            outline.arms[1].added += 1;
        }
        outline
    }

    /// Outlines `request`, and adds the marker's puts if it is given a `marking`.
    fn of(request: &mut Request, marking: Option<Marking<'_>>) -> Outline {
        let arms = [(&mut request.success, '+'), (&mut request.failure, '-')].map(|(ops, step)| {
            let marking = marking
                .as_ref()
                .filter(|marking| marking.has_written || writes(ops));
            Arm::of(
                ops,
                marking.map(|marking| Marking {
                    path: format!("{}{step}", marking.path),
                    ..*marking
                }),
            )
        });
        Outline {
            arms,
            has_compares: !request.compare.is_empty(),
        }
    }

    /// Removes the replies to our own ops.
    pub(super) fn unmark(&self, response: &mut Response) -> Result<(), Error> {
        let arm = &self.arms[usize::from(!response.succeeded)];
        if response.responses.len() != arm.ops.len() + arm.added {
            return Err(bad_reply());
        }
        response.responses.truncate(arm.ops.len());
        match arm
            .marked
            .map(|index| (arm.ops.get(index), response.responses.get_mut(index)))
        {
            None => Ok(()),
            Some((Some(Some(outline)), Some(ResponseOp::Txn(nested)))) => outline.unmark(nested),
            Some(_) => Err(bad_reply()),
        }
    }

    /// The reply as far as the marker's `value` tells it. Whatever is not known is an empty put reply.
    pub(super) fn recall(&self, value: &[u8], revision: Revision) -> Result<Response, Error> {
        let path = value
            .strip_prefix(APPLIED.as_bytes())
            .ok_or_else(bad_reply)?;
        Ok(Response {
            header: ResponseHeader {
                revision: revision.get(),
            },
            ..self.along(path)
        })
    }

    fn along(&self, path: &[u8]) -> Response {
        let succeeded = path.first() != Some(&b'-');
        let arm = &self.arms[usize::from(!succeeded)];
        let reply = |(index, op): (usize, &Option<Outline>)| match op {
            Some(nested) if arm.marked == Some(index) => {
                ResponseOp::Txn(nested.along(path.get(1..).unwrap_or_default()))
            }
            Some(nested) if !nested.has_compares => ResponseOp::Txn(nested.along(&[])),
            _ => ResponseOp::Put(PutResponse::default()),
        };
        Response {
            header: ResponseHeader::default(),
            succeeded,
            responses: arm.ops.iter().enumerate().map(reply).collect(),
        }
    }
}

impl Arm {
    fn of(ops: &mut Vec<RequestOp>, mut marking: Option<Marking<'_>>) -> Arm {
        if let Some(marking) = &mut marking {
            marking.has_written |= ops
                .iter()
                .any(|op| matches!(op, RequestOp::Put(_) | RequestOp::DeleteRange(_)));
        }
        let is_lone = ops
            .iter()
            .filter(|op| matches!(op, RequestOp::Txn(_)))
            .count()
            == 1;
        let mut arm = Arm {
            ops: Vec::with_capacity(ops.len()),
            added: 0,
            marked: None,
        };
        for (index, op) in ops.iter_mut().enumerate() {
            arm.ops.push(match op {
                RequestOp::Txn(nested) => {
                    let passed_on = marking.take_if(|_| is_lone);
                    arm.marked = passed_on.as_ref().map(|_| index);
                    Some(Outline::of(nested, passed_on))
                }
                _ => None,
            });
        }
        if let Some(Marking {
            key, lease, path, ..
        }) = marking
        {
            let value = format!("{APPLIED}{}", path.trim_end_matches('+')).into_bytes();
            ops.push(RequestOp::Put(PutRequest {
                key: key.to_vec(),
                value,
                lease,
                ..PutRequest::default()
            }));
            arm.added = 1;
        }
        arm
    }
}
