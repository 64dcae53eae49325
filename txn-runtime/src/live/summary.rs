//! One small reply that shows whether a reader of some keys has missed a change.
//!
//! Once the reader has the newest put, only deletes can be missing, and each of those would show in
//! the number of keys.

use txn_core::error::{Error, SetOutcome, bad_reply};
use txn_core::key::range::Keys;

use super::listing::Listed;
use crate::kv::Kv;
use crate::send::call::Call;
use crate::wire::{RangeRequest, Request, RequestOp, ResponseOp, SortOrder, SortTarget};

pub(super) struct Summary {
    pub(super) revision: i64,
    /// 0 if the reader had that put already.
    newest_put: i64,
    keys: i64,
}

impl Summary {
    /// The keys as they are now, for a reader that is at `position`.
    pub(super) async fn read(call: Call, listed: &Listed, position: i64) -> Result<Summary, Error> {
        let newest = |span: &Keys| RangeRequest {
            key: span.key.clone(),
            range_end: span.range_end.clone(),
            min_mod_revision: position.saturating_add(1),
            sort_target: SortTarget::Mod,
            sort_order: SortOrder::Descend,
            limit: 1,
            keys_only: true,
            ..RangeRequest::default()
        };
        let request = Request {
            success: listed
                .spans
                .iter()
                .map(newest)
                .map(RequestOp::Range)
                .collect(),
            ..Request::default()
        };
        let reply = call
            .execute(request)
            .await
            .map_err(Error::into_not_executed)?;
        let mut summary = Summary {
            revision: reply.header.revision,
            newest_put: 0,
            keys: 0,
        };
        for index in 0..listed.spans.len() {
            let Some(ResponseOp::Range(page)) = reply.responses.get(index) else {
                return Err(bad_reply().into_not_executed());
            };
            let newest_put = page.kvs.first().map_or(0, |entry| entry.mod_revision);
            summary.newest_put = summary.newest_put.max(newest_put);
            summary.keys = summary.keys.saturating_add(page.count);
        }
        Ok(summary)
    }

    /// Whether a reader that has every change up to `position`, and so many `keys`, has just these.
    pub(super) fn matches(&self, position: i64, keys: usize) -> bool {
        position >= self.newest_put && usize::try_from(self.keys) == Ok(keys)
    }
}
