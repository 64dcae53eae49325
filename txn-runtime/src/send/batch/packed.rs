//! A batch that is ready to send.

use crate::wire::Request;

/// The most bytes of keys and values among a batch's members. With the copies of their writes, that
/// stays well inside etcd's default limit on a request.
pub(super) const MAX_BYTES: usize = 256 << 10;

/// Requests that go together.
pub(super) struct Batch<T> {
    /// What is sent for all of them.
    pub(super) request: Request,
    /// Each one's own request, with a `T` that stands for its caller.
    pub(super) members: Vec<(Request, T)>,
}
