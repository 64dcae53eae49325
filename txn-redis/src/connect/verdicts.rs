//! What the sentinels' reports add up to. Nothing here does I/O.
//!
//! Each sentinel reports only what it sees itself. One that is cut off together with the primary sees
//! every replica down, while the others promote one. So a sentinel is believed that a replica is down
//! only if it has since heard from the primary, and from a majority of the sentinels.

use std::collections::HashMap;

use super::address::Address;
use super::replicas::{Health, Roster};

/// How often a sentinel pings, at most, in milliseconds.
const PING_PERIOD: u64 = 1000;

/// A sentinel's description of one server.
pub(super) type Fields = HashMap<String, String>;

/// One sentinel's answers.
pub(super) struct Report {
    /// The address to use. During a failover it changes before `primary` does.
    pub address: Address,
    pub primary: Fields,
    pub replicas: Vec<Fields>,
    /// The other sentinels.
    pub peers: Vec<Fields>,
}

/// The newest configuration that any report has.
pub(super) struct Verdict {
    /// It grows with each failover.
    pub epoch: u64,
    pub primary: Address,
    pub roster: Roster,
}

impl Verdict {
    pub(super) fn of(reports: &[Report]) -> Option<Verdict> {
        let newest = reports.iter().max_by_key(|report| report.epoch())?;
        let mut opinions = HashMap::<Address, Vec<Health>>::new();
        for report in reports
            .iter()
            .filter(|report| report.address == newest.address)
        {
            for replica in &report.replicas {
                if let Some(address) = address(replica).filter(|address| *address != newest.address)
                {
                    opinions
                        .entry(address)
                        .or_default()
                        .extend(report.health(replica));
                }
            }
        }
        // Any sentinel may lead the next failover, so one that holds a replica healthy is enough.
        // If none can be believed, the replica may be healthy too.
        let agreed = |(address, opinions): (Address, Vec<Health>)| {
            let by_weight = [Health::Healthy, Health::Down, Health::Unproven];
            let health = by_weight
                .into_iter()
                .find(|health| opinions.contains(health));
            (address, health.unwrap_or(Health::Healthy))
        };
        Some(Verdict {
            epoch: newest.epoch(),
            primary: newest.address.clone(),
            roster: opinions.into_iter().map(agreed).collect(),
        })
    }
}

impl Report {
    fn epoch(&self) -> u64 {
        number(&self.primary, "config-epoch").unwrap_or(0)
    }

    /// Whether the sentinel has lately heard from the primary and from a majority.
    pub(super) fn is_in_touch(&self) -> bool {
        let allowed = number(&self.primary, "down-after-milliseconds").unwrap_or(0);
        self.silence() <= allowed.saturating_add(PING_PERIOD)
    }

    /// The milliseconds since it last heard from both the primary and a majority, itself included.
    fn silence(&self) -> u64 {
        let silence = |server| number(server, "last-ok-ping-reply").unwrap_or(u64::MAX);
        let mut peers: Vec<u64> = self.peers.iter().map(silence).collect();
        peers.sort_unstable();
        let majority = peers.into_iter().take(self.peers.len().div_ceil(2));
        majority.fold(silence(&self.primary), u64::max)
    }

    /// What this sentinel holds of `replica`, if it can be believed.
    fn health(&self, replica: &Fields) -> Option<Health> {
        let down_for = number(replica, "s-down-time");
        let is_linked = replica
            .get("master-link-status")
            .is_some_and(|status| status == "ok");
        match down_for {
            Some(down_for) if self.silence() <= down_for => Some(Health::Down),
            // A replica that has been promoted keeps the last status of its link.
            None if is_linked || self.is_promoting() => Some(Health::Healthy),
            _ => (!is_linked && self.is_in_touch()).then_some(Health::Unproven),
        }
    }

    /// Whether it leads a failover that has no new primary yet.
    fn is_promoting(&self) -> bool {
        let flags = self.primary.get("flags");
        flags.is_some_and(|flags| flags.contains("failover_in_progress"))
            && address(&self.primary).as_ref() == Some(&self.address)
    }
}

fn number(server: &Fields, name: &str) -> Option<u64> {
    server.get(name)?.parse().ok()
}

fn address(server: &Fields) -> Option<Address> {
    Some(Address::new(
        server.get("ip")?,
        server.get("port")?.parse().ok()?,
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fields(text: &str) -> Fields {
        let pairs = text.split(' ').filter_map(|pair| pair.split_once('='));
        pairs
            .map(|(name, value)| (name.into(), value.into()))
            .collect()
    }

    /// A sentinel that last heard from its two peers this long ago, and has one replica.
    fn report(primary: &str, peers: [u64; 2], replica: &str) -> Report {
        let usual =
            "ip=h port=1 config-epoch=1 down-after-milliseconds=5000 last-ok-ping-reply=100";
        let primary = fields(&format!("{usual} {primary}"));
        Report {
            address: address(&primary).unwrap(),
            primary,
            replicas: vec![fields(&format!(
                "ip=h port=2 master-link-status=ok {replica}"
            ))],
            peers: peers
                .map(|ago| fields(&format!("last-ok-ping-reply={ago}")))
                .into(),
        }
    }

    fn health(reports: &[Report]) -> Health {
        Verdict::of(reports).unwrap().roster[&Address::new("h", 2)]
    }

    #[test]
    fn a_replica_is_down_only_for_a_sentinel_that_has_heard_from_a_majority_since() {
        let down = "s-down-time=500";
        assert_eq!(health(&[report("", [100, 9000], down)]), Health::Down);
        assert_eq!(health(&[report("", [5500, 5500], down)]), Health::Healthy);
        let no_primary = report("last-ok-ping-reply=5500", [100, 100], down);
        assert_eq!(health(&[no_primary]), Health::Healthy);
        let split = [report("", [100, 100], down), report("", [100, 100], "")];
        assert_eq!(health(&split), Health::Healthy);
    }

    #[test]
    fn a_replica_with_no_link_is_unproven_unless_it_may_be_the_next_primary() {
        let unlinked = "master-link-status=err";
        assert_eq!(
            health(&[report("", [100, 100], unlinked)]),
            Health::Unproven
        );
        assert_eq!(
            health(&[report("", [9000, 9000], unlinked)]),
            Health::Healthy
        );
        let leader = report("flags=master,failover_in_progress", [100, 100], unlinked);
        assert_eq!(health(&[leader]), Health::Healthy);
    }

    #[test]
    fn the_highest_epoch_names_the_primary_which_is_not_its_own_replica() {
        let mut leader = report("config-epoch=2", [100, 100], "");
        leader.address = Address::new("h", 2);
        let stale = || report("", [100, 100], "");
        let verdict = Verdict::of(&[stale(), leader, stale()]).unwrap();
        assert_eq!((verdict.primary.port, verdict.roster.len()), (2, 0));
    }
}
