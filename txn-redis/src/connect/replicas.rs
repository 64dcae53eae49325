//! Which of a primary's replicas must confirm a write. Nothing here does I/O.
//!
//! There are two witnesses. The primary says which replicas are connected, and how far each has got
//! (a [`Survey`]). The sentinels or the cluster, if any, say which they could promote (a [`Roster`]).
//!
//! | The roster says | A replica that is silent counts | One that has disconnected counts |
//! |---|---|---|
//! | healthy | always | always |
//! | down | for one wait | no longer |
//! | neither | for a timeout | for a timeout |
//! | (there is no roster) | for a timeout | no longer |
//!
//! A replica that answers always counts, and one that is fetching a full copy never does.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::time::Duration;

use tokio::time::Instant;

use super::address::Address;

/// What the sentinels or the cluster hold of a replica.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Health {
    Healthy,
    /// It is up, and they have not seen it follow this primary.
    Unproven,
    Down,
}

/// The replicas that the sentinels or the cluster know.
pub(crate) type Roster = HashMap<Address, Health>;

/// How many replicas have confirmed a write, and how many must.
#[derive(Clone, Copy)]
pub(crate) struct Count {
    pub confirmed: usize,
    pub needed: usize,
}

/// A server's answer to `INFO replication`.
pub(crate) struct Survey {
    pub is_primary: bool,
    /// Names the stream of writes. Offsets in different streams cannot be compared.
    stream: String,
    offset: u64,
    /// The offset that each replica has confirmed, or `None` while it fetches a full copy.
    connected: HashMap<Address, Option<u64>>,
    asked: Instant,
    /// Whether a `WAIT` just before it timed out. Only that shows silence, since a replica that
    /// nobody waits for reports its offset just once a second.
    pub follows_failed_wait: bool,
}

impl Survey {
    /// Reads the answer to a request that was sent at `asked`.
    pub(crate) fn parse(info: &str, asked: Instant) -> Option<Survey> {
        let fields: HashMap<_, _> = info
            .lines()
            .filter_map(|line| line.split_once(':'))
            .collect();
        let replica = |line: &&str| {
            let parts: HashMap<_, _> = line
                .split(',')
                .filter_map(|part| part.split_once('='))
                .collect();
            let address = Address::new(parts.get("ip")?, parts.get("port")?.parse().ok()?);
            let offset = parts.get("offset")?.parse().unwrap_or(0);
            Some((
                address,
                (*parts.get("state")? == "online").then_some(offset),
            ))
        };
        let offset = fields.get("master_repl_offset");
        Some(Survey {
            is_primary: *fields.get("role")? == "master",
            stream: fields
                .get("master_replid")
                .copied()
                .unwrap_or("")
                .to_owned(),
            offset: offset.and_then(|text| text.parse().ok()).unwrap_or(0),
            connected: told_apart(fields.values().filter_map(replica).collect()),
            asked,
            follows_failed_wait: false,
        })
    }
}

/// Behind NAT, several replicas can have one address. The one that is furthest along keeps it, and
/// the others get a mark after it.
fn told_apart(mut replicas: Vec<(Address, Option<u64>)>) -> HashMap<Address, Option<u64>> {
    replicas.sort_by_key(|(_, confirmed)| Reverse(*confirmed));
    let mut distinct = HashMap::new();
    for (mut address, confirmed) in replicas {
        while distinct.contains_key(&address) {
            address.host.push('+');
        }
        distinct.insert(address, confirmed);
    }
    distinct
}

/// What is known of one replica.
#[derive(Clone, Copy)]
enum State {
    /// It is fetching a full copy.
    Syncing,
    /// The primary was at the offset `owed` at that moment.
    Following { owed: u64, since: Instant },
    /// It was silent for too long. It follows again once it confirms `owed`, the latest offset seen.
    LeftOut { owed: u64 },
    /// It was following, and has disconnected.
    Gone { since: Instant },
}

/// The replicas that have been seen on one primary.
#[derive(Default)]
pub(crate) struct Replicas {
    stream: String,
    known: HashMap<Address, State>,
}

impl Replicas {
    /// Takes in a survey, and says how many replicas must confirm a write.
    pub(crate) fn needed(
        &mut self,
        survey: &Survey,
        roster: Option<&Roster>,
        timeout: Duration,
    ) -> usize {
        if self.stream != survey.stream {
            self.stream.clone_from(&survey.stream);
            self.known.clear();
        }
        let health = |address: &Address| roster?.get(address).copied();
        let has_lasted =
            |since, patience| survey.asked.saturating_duration_since(since) >= patience;

        for (address, confirmed) in &survey.connected {
            let patience = match health(address) {
                Some(Health::Down) => Duration::ZERO,
                _ => timeout,
            };
            let is_overdue = |since| survey.follows_failed_wait && has_lasted(since, patience);
            let state = self.known.entry(address.clone()).or_insert(State::Syncing);
            *state = state.connected(*confirmed, survey.offset, is_overdue);
        }
        self.known.retain(|address, state| {
            if survey.connected.contains_key(address) {
                return true;
            }
            let since = match *state {
                State::Gone { since } => since,
                _ => Instant::now(),
            };
            let was_following = matches!(state, State::Following { .. } | State::Gone { .. });
            *state = State::Gone { since };
            match health(address) {
                Some(Health::Healthy) => true,
                Some(Health::Down) => false,
                _ => roster.is_some() && was_following && !has_lasted(since, timeout),
            }
        });

        let counts = |(address, state): &(&Address, &State)| match state {
            State::Syncing => false,
            State::LeftOut { .. } => health(address) == Some(Health::Healthy),
            State::Following { .. } | State::Gone { .. } => true,
        };
        self.known.iter().filter(counts).count() + roster.map_or(0, |roster| self.unseen(roster))
    }

    /// How many healthy replicas have never been seen here.
    ///
    /// Behind NAT, the roster and the primary have different addresses for one replica. So each that
    /// only the primary knows is taken for one that only the roster knows.
    fn unseen(&self, roster: &Roster) -> usize {
        let only_in_roster = roster.iter().filter(|(address, health)| {
            **health == Health::Healthy && !self.known.contains_key(address)
        });
        let only_here = self.known.iter().filter(|(address, state)| {
            !roster.contains_key(address) && !matches!(state, State::LeftOut { .. })
        });
        only_in_roster.count().saturating_sub(only_here.count())
    }
}

impl State {
    /// The next state of a connected replica that has `confirmed` an offset, with the primary at `head`.
    fn connected(
        self,
        confirmed: Option<u64>,
        head: u64,
        is_overdue: impl Fn(Instant) -> bool,
    ) -> State {
        let Some(confirmed) = confirmed else {
            return State::Syncing;
        };
        match self {
            State::Following { owed, since } if confirmed < owed && !is_overdue(since) => self,
            State::Following { owed, .. } | State::LeftOut { owed } if confirmed < owed => {
                State::LeftOut { owed: head }
            }
            _ => State::Following {
                owed: head,
                since: Instant::now(),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Health::{Down, Healthy, Unproven};
    use super::*;

    const TIMEOUT: Duration = Duration::from_secs(5);

    /// A primary at offset 100, whose replicas are known by their ports.
    #[derive(Default)]
    struct Primary {
        replicas: Replicas,
        roster: Option<Roster>,
    }

    impl Primary {
        fn listed(roster: &[(u16, Health)]) -> Primary {
            let entry = |&(port, health)| (Address::new("::1", port), health);
            Primary {
                roster: Some(roster.iter().map(entry).collect()),
                ..Primary::default()
            }
        }

        /// How many are needed after a failed wait, and `later` than the first survey.
        fn needs(&mut self, later: Duration, connected: &[(u16, &str, u64)]) -> usize {
            let mut info = "role:master\r\nmaster_repl_offset:100\r\n".to_owned();
            for (n, (port, state, offset)) in connected.iter().enumerate() {
                info += &format!("slave{n}:ip=::1,port={port},state={state},offset={offset}\r\n");
            }
            let mut survey = Survey::parse(&info, Instant::now() + later).unwrap();
            survey.follows_failed_wait = true;
            self.replicas.needed(&survey, self.roster.as_ref(), TIMEOUT)
        }
    }

    const NOW: Duration = Duration::ZERO;

    #[test]
    fn a_silent_replica_counts_for_as_long_as_its_health_allows() {
        let silent = [(1, "online", 50)];
        for (mut primary, expected) in [
            (Primary::default(), [1, 1, 0]),
            (Primary::listed(&[(1, Healthy)]), [1, 1, 1]),
            (Primary::listed(&[(1, Unproven)]), [1, 1, 0]),
            (Primary::listed(&[(1, Down)]), [1, 0, 0]),
        ] {
            assert_eq!(
                [NOW, NOW, TIMEOUT].map(|later| primary.needs(later, &silent)),
                expected
            );
            assert_eq!(primary.needs(NOW, &[(1, "online", 100)]), 1);
        }
    }

    #[test]
    fn a_replica_that_has_disconnected_counts_for_as_long_as_its_health_allows() {
        for (mut primary, expected) in [
            (Primary::default(), [0, 0]),
            (Primary::listed(&[(1, Healthy)]), [1, 1]),
            (Primary::listed(&[]), [1, 0]),
            (Primary::listed(&[(1, Down)]), [0, 0]),
        ] {
            assert_eq!(primary.needs(NOW, &[(1, "online", 100)]), 1);
            assert_eq!(
                [NOW, TIMEOUT].map(|later| primary.needs(later, &[])),
                expected
            );
        }
    }

    #[test]
    fn a_replica_that_fetches_a_full_copy_does_not_count() {
        let mut primary = Primary::listed(&[(1, Healthy)]);
        assert_eq!(primary.needs(NOW, &[(1, "wait_bgsave", 0)]), 0);
    }

    #[test]
    fn no_other_replica_stands_in_for_one_that_may_have_been_promoted() {
        let mut primary = Primary::listed(&[(1, Healthy), (2, Unproven)]);
        assert_eq!(primary.needs(NOW, &[(2, "online", 100)]), 2);

        let mut primary = Primary::listed(&[(1, Healthy)]);
        assert_eq!(primary.needs(NOW, &[(1, "online", 100)]), 1);
        assert_eq!(primary.needs(TIMEOUT, &[(3, "online", 100)]), 2);
    }

    #[test]
    fn replicas_with_one_address_all_count() {
        let both = [(1, "online", 50), (1, "online", 100)];
        let mut primary = Primary::default();
        assert_eq!(
            [NOW, TIMEOUT].map(|later| primary.needs(later, &both)),
            [2, 1]
        );
    }

    #[test]
    fn a_replica_with_two_addresses_counts_once_and_is_never_left_out() {
        let mut primary = Primary::listed(&[(7, Healthy)]);
        let silent = [(1, "online", 50)];
        assert_eq!(
            [NOW, TIMEOUT].map(|later| primary.needs(later, &silent)),
            [1, 1]
        );
        assert_eq!(primary.needs(TIMEOUT, &[]), 1);
    }
}
