//! What a gRPC status says about a transaction.
//!
//! A code alone proves nothing: `OutOfRange` is both a compacted revision, which did not run, and
//! an oversized reply, which did. Codes also change between versions, and `etcd grpc-proxy` turns
//! them all into `Unknown`. The text stays the same, so that is what we go by.

use std::error::Error as _;
use std::iter::successors;

use tonic::{Code, Status};
use txn_core::error::ErrorKind::{self, *};
use txn_core::error::Hint;
use txn_core::error::Outcome::{self, Executed, NotExecuted, Unknown};

/// What a status means.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Meaning {
    pub kind: ErrorKind,
    pub outcome: Outcome,
    /// The cause in our own words, if we know it. The error's source has the server's words.
    pub words: Option<&'static str>,
    pub hint: Option<Hint>,
}

const fn means(kind: ErrorKind, outcome: Outcome, words: &'static str) -> Meaning {
    Meaning {
        kind,
        outcome,
        words: Some(words),
        hint: None,
    }
}

/// A refusal that logging in again cures.
const fn stale_login(words: &'static str) -> Meaning {
    Meaning {
        hint: Some(Hint::StaleLogin),
        ..means(Auth, NotExecuted, words)
    }
}

const REQUEST_TOO_LARGE: Meaning =
    means(TooLarge, NotExecuted, "the request is too large for etcd");

/// A part of a status's text, and what it means. etcd gives each `NotExecuted` one before it proposes
/// the request, or in the checks that come before it applies any of it.
#[rustfmt::skip]
const KNOWN: &[(&str, Meaning)] = &[
    ("requested lease not found", means(LeaseNotFound, NotExecuted, "lease not found: it has expired or was revoked")),
    ("etcdserver: key not found", means(KeyNotFound, NotExecuted, "key not found, which `keep value` and `keep lease` need")),
    ("required revision has been compacted", means(Compacted, NotExecuted, "the revision to read at was compacted")),
    ("required revision is a future revision", means(FutureRevision, NotExecuted, "a future revision cannot be read")),
    ("etcdserver: request is too large", REQUEST_TOO_LARGE),
    ("too many operations in txn request", means(TooManyOps, NotExecuted, "etcd refuses a request with this many compares or ops")),
    ("duplicate key given", means(Invalid, NotExecuted, "the request writes a key twice")),
    ("etcdserver: key is not provided", means(Invalid, NotExecuted, "a key is empty")),
    ("etcdserver: value is provided", means(Invalid, NotExecuted, "a put both keeps and gives a value")),
    ("etcdserver: lease is provided", means(Invalid, NotExecuted, "a put both keeps and gives a lease")),
    ("too large lease TTL", means(Invalid, NotExecuted, "etcd grants no lease of that length")),
    ("etcdserver: permission denied", means(Auth, NotExecuted, "permission denied for a key or a lease")),
    ("user name is empty", means(Auth, NotExecuted, "etcd wants a user name and a password")),
    ("invalid auth token", stale_login("etcd no longer accepts this login")),
    ("revision of auth store is old", stale_login("users or roles have changed since this login")),
    ("revision in header is old", stale_login("users or roles have changed since this login")),
    ("authentication failed", means(Auth, Unknown, "etcd refuses the user name or the password")),
    ("authentication is not enabled", means(Auth, NotExecuted, "a user was given, but etcd's authentication is off")),
    ("not supported for learner", means(Unavailable, NotExecuted, "the member is a learner, which serves no client")),
    ("etcdserver: no leader", means(Unavailable, NotExecuted, "the member is without a leader")),
    ("etcdserver: too many requests", means(Unavailable, NotExecuted, "the member is overloaded")),
    ("etcdserver: not capable", means(Unavailable, NotExecuted, "the member has not yet finished starting")),
    // Only an operator can end this, so it is not worth sending again.
    ("etcdserver: corrupt cluster", means(Other, NotExecuted, "etcd refuses this while its corruption alarm is on; see `etcdctl alarm list`")),
    ("etcdserver: request timed out", means(Unavailable, Unknown, "the member could not reach a quorum in time")),
    ("etcdserver: leader changed", means(Unavailable, Unknown, "the cluster elected a new leader meanwhile")),
    ("etcdserver: not leader", means(Unavailable, Unknown, "the cluster elected a new leader meanwhile")),
    ("etcdserver: server stopped", means(Unavailable, Unknown, "the member is shutting down")),
    ("raft: stopped", means(Unavailable, Unknown, "the member is shutting down")),
    ("proposal dropped", means(Unavailable, Unknown, "the member could not pass the request to a leader")),
    // The write that fills the quota is applied, and still gets this error.
    ("database space exceeded", means(NoSpace, Unknown, "space exceeded: etcd's quota is used up")),
    ("Timeout expired", means(Timeout, Unknown, "no reply within the client's timeout")),
    ("deadline exceeded", means(Timeout, Unknown, "no reply within the client's timeout")),
    ("decoded message length too large", means(TooLarge, Executed, "the reply is too large for this client")),
    ("recursion limit reached", means(Other, Executed, "the reply nests past the decoder's recursion limit")),
];

/// The meaning of a failed call, whose request was `request_len` bytes long if that is known.
pub(crate) fn classify(status: &Status, request_len: Option<usize>) -> Meaning {
    let text = status.message();
    if let Some(meaning) = known(text) {
        return meaning;
    }
    if let Some((_, sizes)) = text.split_once("received message larger than max (") {
        // A proxy says the same of a reply. Only the size tells which of the two it was.
        let size = sizes.split(' ').next().and_then(|size| size.parse().ok());
        if size.is_some() && size == request_len {
            return REQUEST_TOO_LARGE;
        }
        return means(
            TooLarge,
            Unknown,
            "the reply, or else the request, is too large for a proxy",
        );
    }
    if successors(status.source(), |&error| error.source())
        .any(|error| error.is::<tonic::ConnectError>())
    {
        return means(Unavailable, NotExecuted, "cannot connect to etcd");
    }
    let kind = match status.code() {
        Code::Unauthenticated | Code::PermissionDenied => Auth,
        Code::DeadlineExceeded => Timeout,
        // Only a status that the client made, of a broken connection, has a source.
        _ if status.source().is_some() => {
            return means(Unavailable, Unknown, "the connection to etcd broke");
        }
        Code::Unavailable | Code::Cancelled => Unavailable,
        _ => Other,
    };
    Meaning {
        kind,
        outcome: Unknown,
        words: None,
        hint: None,
    }
}

/// The meaning of a text of etcd's, if we know it.
pub(crate) fn known(text: &str) -> Option<Meaning> {
    KNOWN
        .iter()
        .find(|(part, _)| text.contains(part))
        .map(|(_, meaning)| *meaning)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(code: Code, text: &str) -> (ErrorKind, Outcome) {
        let meaning = classify(&Status::new(code, text), Some(3000));
        (meaning.kind, meaning.outcome)
    }

    #[test]
    fn a_refusal_before_the_proposal_is_not_executed_under_any_code() {
        for code in [Code::Unavailable, Code::FailedPrecondition, Code::Unknown] {
            for text in [
                "rpc not supported for learner",
                "no leader",
                "too many requests",
                "not capable",
            ] {
                assert_eq!(
                    of(code, &format!("etcdserver: {text}")),
                    (Unavailable, NotExecuted),
                    "{text}"
                );
            }
        }
    }

    #[test]
    fn an_error_that_a_proxy_has_stripped_of_its_code_keeps_its_meaning() {
        for (text, expected) in [
            ("requested lease not found", (LeaseNotFound, NotExecuted)),
            (
                "mvcc: required revision has been compacted",
                (Compacted, NotExecuted),
            ),
            ("permission denied", (Auth, NotExecuted)),
            (
                "too many operations in txn request",
                (TooManyOps, NotExecuted),
            ),
            ("mvcc: database space exceeded", (NoSpace, Unknown)),
            (
                "request timed out, possibly due to previous leader failure",
                (Unavailable, Unknown),
            ),
            ("leader changed", (Unavailable, Unknown)),
            ("something new", (Other, Unknown)),
        ] {
            assert_eq!(
                of(Code::Unknown, &format!("etcdserver: {text}")),
                expected,
                "{text}"
            );
        }
    }

    #[test]
    fn a_member_whose_raft_has_stopped_may_have_passed_the_request_on() {
        assert_eq!(of(Code::Unknown, "raft: stopped"), (Unavailable, Unknown));
    }

    #[test]
    fn an_oversized_message_did_not_run_only_if_it_was_the_request() {
        let oversized = |size| {
            let text = format!("grpc: received message larger than max ({size} vs. 1000)");
            of(Code::ResourceExhausted, &text)
        };
        assert_eq!(oversized(3000), (TooLarge, NotExecuted));
        assert_eq!(oversized(5000), (TooLarge, Unknown));
    }

    #[test]
    fn only_a_stale_login_asks_for_a_new_one() {
        let hint = |text| classify(&Status::unknown(text), None).hint;
        assert_eq!(
            hint("etcdserver: invalid auth token"),
            Some(Hint::StaleLogin)
        );
        assert_eq!(
            hint("etcdserver: revision of auth store is old"),
            Some(Hint::StaleLogin)
        );
        assert_eq!(hint("etcdserver: permission denied"), None);
    }
}
