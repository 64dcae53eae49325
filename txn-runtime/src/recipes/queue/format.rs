//! How a queue is stored. No other file knows the names of its keys.
//!
//! Each key is `{queue}/.queue/{kind}/{name}`. A job's *name* starts with its id, and has one of the
//! forms `{serial}`, `{serial}#{priority}` and `{id}#{priority}#{serial}`. The *serial* is given by the
//! commit that adds the job, and is also the id of a job that has no other.

use std::fmt::{Display, Write};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use txn_core::error::{Error, ErrorKind, invalid, not_executed};
use txn_core::key::range::{Keys, prefix_end};
use txn_core::printing::Literal;

/// What follows a queue's name in each of its keys.
pub(super) const INFIX: &[u8] = b"/.queue/";

/// The value of a claim key that stands for a delay.
pub(super) const DELAYED: &[u8] = b"delayed";

/// The most bytes of a reason that are kept.
const MAX_REASON: usize = 1024;

/// The most bytes in an id. A claim names its job's keys a dozen times, and must fit one request.
const MAX_ID: usize = 16 << 10;

/// A value below this size is far from etcd's limit on a request, even with the longest id.
const LARGE_VALUE: usize = 64 << 10;

/// It separates the fields of a name. An id has no byte this low, so the keys of one id are one span.
const SEPARATOR: u8 = b'#';

/// The part of a job's keys that is the same in all of them.
pub(super) type Name = Arc<[u8]>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Dead,
    Claim,
    Delay,
    Failed,
    Job,
    Returned,
}

impl Kind {
    pub(super) const ALL: [Kind; 6] = [
        Kind::Dead,
        Kind::Claim,
        Kind::Delay,
        Kind::Failed,
        Kind::Job,
        Kind::Returned,
    ];

    /// The dead sort first, so that a consumer can watch all the rest as one span.
    fn directory(self) -> &'static [u8] {
        match self {
            Kind::Dead => b"buried/",
            Kind::Claim => b"claim/",
            Kind::Delay => b"delay/",
            Kind::Failed => b"failed/",
            Kind::Job => b"job/",
            Kind::Returned => b"returned/",
        }
    }
}

/// The full keys of one queue.
#[derive(Clone)]
pub(super) struct Layout {
    /// It ends in [`INFIX`].
    prefix: Vec<u8>,
}

impl Layout {
    pub(super) fn under(prefix: Vec<u8>) -> Layout {
        Layout { prefix }
    }

    pub(super) fn prefix(&self, kind: Kind) -> Vec<u8> {
        self.key(kind, b"")
    }

    /// For a delay, use [`delay_key`](Self::delay_key).
    pub(super) fn key(&self, kind: Kind, name: &[u8]) -> Vec<u8> {
        [&self.prefix, kind.directory(), name].concat()
    }

    /// The length is in the key, because consumers list keys without their values.
    pub(super) fn delay_key(&self, name: &[u8], millis: u64) -> Vec<u8> {
        let mut key = self.key(Kind::Delay, name);
        key.push(SEPARATOR);
        key.extend(millis.to_string().bytes());
        key
    }

    /// The key that `try_claim` puts, to learn when its watch has caught up.
    pub(super) fn sync_key(&self) -> Vec<u8> {
        [&self.prefix[..], b"sync"].concat()
    }

    /// For a job with a large value, a key that never exists. It is longer than all that a request adds
    /// to the value to bury or revive the job: seven of its keys, a reason and an exactly-once marker.
    pub(super) fn padding_key(&self, name: &NewName, value: &[u8]) -> Option<Vec<u8>> {
        (value.len() >= LARGE_VALUE).then(|| {
            let job_key = self.key(Kind::Job, &name.without_serial);
            let mut key = [&self.prefix[..], b"padding"].concat();
            key.resize(7 * job_key.len() + 4 * MAX_REASON, b'-');
            key
        })
    }

    /// The keys of this kind of every job that has `id`.
    pub(super) fn span(&self, kind: Kind, id: &Id) -> Range<Vec<u8>> {
        let start = self.key(kind, &id.0);
        let end = [&start[..], &[SEPARATOR + 1]].concat();
        start..end
    }

    /// All the keys but those of the dead.
    pub(super) fn living(&self) -> Keys {
        Keys::new(&self.prefix(Kind::Claim), &prefix_end(&self.prefix))
    }

    /// `None` for a key that belongs to no job.
    pub(super) fn parse<'k>(&self, key: &'k [u8]) -> Option<ParsedKey<'k>> {
        let rest = key.strip_prefix(&self.prefix[..])?;
        let (kind, mut name) = Kind::ALL
            .into_iter()
            .find_map(|kind| Some((kind, rest.strip_prefix(kind.directory())?)))?;
        let mut millis = 0;
        if kind == Kind::Delay {
            let mut fields = name.rsplitn(2, |byte| *byte == SEPARATOR);
            millis = number(fields.next()?)?;
            name = fields.next()?;
        }
        Some(ParsedKey { kind, name, millis })
    }
}

pub(super) struct ParsedKey<'k> {
    pub(super) kind: Kind,
    pub(super) name: &'k [u8],
    /// The length of a delay. 0 for the other kinds.
    pub(super) millis: u64,
}

/// A job's id, as it is written in keys.
#[derive(Clone)]
pub(super) struct Id(Vec<u8>);

impl Id {
    pub(super) fn new(text: &str) -> Result<Id, Error> {
        if text.is_empty() {
            return Err(invalid("the id of a job is empty"));
        }
        if text.len() > MAX_ID {
            return Err(invalid(format!(
                "the id of a job may have at most {MAX_ID} bytes, and this one has {}",
                text.len()
            )));
        }
        let mut escaped = Vec::with_capacity(text.len());
        for byte in text.bytes() {
            if byte <= SEPARATOR || matches!(byte, b'%' | b'/') {
                escaped.extend(format!("%{byte:02X}").bytes());
            } else {
                escaped.push(byte);
            }
        }
        Ok(Id(escaped))
    }

    pub(super) fn of(name: &[u8]) -> Id {
        Id(fields(name).next().unwrap_or_default().to_vec())
    }

    pub(super) fn to_text(&self) -> String {
        let mut text = Vec::with_capacity(self.0.len());
        let mut rest = &self.0[..];
        while let [first, after @ ..] = rest {
            let escape = after.split_at_checked(2).filter(|_| *first == b'%');
            let unescaped = escape.and_then(|(digits, after)| Some((hexadecimal(digits)?, after)));
            let (byte, after) = unescaped.unwrap_or((*first, after));
            text.push(byte);
            rest = after;
        }
        String::from_utf8_lossy(&text).into_owned()
    }
}

/// The name of a job that has yet to get its serial.
pub(super) struct NewName {
    pub(super) without_serial: Vec<u8>,
    /// How many of those bytes come before the serial.
    before_serial: usize,
}

impl NewName {
    pub(super) fn new(id: Option<&Id>, priority: i8) -> NewName {
        let priority_field = [&[SEPARATOR], priority.to_string().as_bytes()].concat();
        let without_serial = match id {
            Some(id) => [&id.0[..], &priority_field, &[SEPARATOR]].concat(),
            None if priority != 0 => priority_field,
            None => Vec::new(),
        };
        NewName {
            before_serial: id.map_or(0, |_| without_serial.len()),
            without_serial,
        }
    }

    /// Where the serial goes in the job's key of this kind.
    pub(super) fn serial_offset(&self, layout: &Layout, kind: Kind) -> usize {
        layout.prefix(kind).len() + self.before_serial
    }
}

fn fields(name: &[u8]) -> impl Iterator<Item = &[u8]> {
    name.split(|byte| *byte == SEPARATOR)
}

pub(super) fn priority_of(name: &[u8]) -> i8 {
    fields(name).nth(1).and_then(number).unwrap_or(0)
}

/// The digits that order the jobs of one commit. They end the serial.
pub(super) fn position_of(name: &[u8]) -> [u8; 4] {
    let serial = fields(name).nth(2).or(fields(name).next());
    let position = serial.and_then(<[u8]>::last_chunk);
    position.copied().unwrap_or_default()
}

fn number<N: std::str::FromStr>(digits: &[u8]) -> Option<N> {
    str::from_utf8(digits).ok()?.parse().ok()
}

fn hexadecimal(digits: &[u8]) -> Option<u8> {
    u8::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}

/// The longest delay, which is the longest `ttl`.
pub(super) const MAX_DELAY: Duration = Duration::from_secs(u32::MAX as u64);

/// `delay` in whole milliseconds, rounded up so that it never ends early.
pub(super) fn delay_millis(delay: Duration) -> Result<u64, Error> {
    match u64::try_from(delay.as_nanos().div_ceil(1_000_000)) {
        Ok(millis) if delay <= MAX_DELAY => Ok(millis),
        _ => Err(invalid(format!(
            "a job's delay may be at most {MAX_DELAY:?}, not {delay:?}"
        ))),
    }
}

/// Why a job failed, cut to [`MAX_REASON`].
#[derive(Clone, PartialEq)]
pub(super) struct Reason(String);

impl Reason {
    pub(super) fn new(reason: impl Display) -> Reason {
        let mut text = String::new();
        // If `reason` fails to print, what it has written so far is kept.
        let _ = write!(text, "{reason}");
        let mut ends = (0..=MAX_REASON).rev();
        text.truncate(ends.find(|end| text.is_char_boundary(*end)).unwrap_or(0));
        Reason(text)
    }

    pub(super) fn stored(bytes: &[u8]) -> Reason {
        Reason::new(String::from_utf8_lossy(bytes))
    }

    pub(super) fn session_ended() -> Reason {
        Reason::new("the session of its worker ended")
    }

    pub(super) fn into_text(self) -> String {
        self.0
    }
}

/// What a dead key holds: `{failures} {the reason's length} {reason}{bytes}`.
pub(super) struct DeadJob<'a> {
    pub(super) failures: u64,
    pub(super) reason: Reason,
    pub(super) bytes: &'a [u8],
}

impl<'a> DeadJob<'a> {
    pub(super) fn encode(&self) -> Vec<u8> {
        let Reason(reason) = &self.reason;
        let head = format!("{} {} {reason}", self.failures, reason.len());
        [head.as_bytes(), self.bytes].concat()
    }

    pub(super) fn decode(key: &[u8], value: &'a [u8]) -> Result<DeadJob<'a>, Error> {
        let parse = || {
            let mut fields = value.splitn(3, |byte| *byte == b' ');
            let (failures, length) = (number(fields.next()?)?, number(fields.next()?)?);
            let (reason, bytes) = fields.next()?.split_at_checked(length)?;
            Some(DeadJob {
                failures,
                reason: Reason::stored(reason),
                bytes,
            })
        };
        parse().ok_or_else(|| {
            let message = format!("the value of {} is not a dead job", Literal(key));
            not_executed(ErrorKind::Decode, message)
        })
    }
}
