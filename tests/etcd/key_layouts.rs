//! `keys!` fits the keys that well-known systems store.

use std::fmt;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

use txn_runtime::{Key, keys};

/// Checks that each key parses into these parts, as this entry, and prints back to the same bytes.
macro_rules! stores {
    ($keyspace:ident: $($key:literal => $entry:ident($($part:expr),*),)*) => {$(
        let entry = $entry::new($($part),*);
        assert_eq!($entry::parse($key).as_ref(), Some(&entry));
        assert_eq!($keyspace::parse($key), Some($keyspace::$entry(entry.clone())));
        assert_eq!(entry.to_string(), $key);
        assert_eq!(Key::from(entry).as_bytes(), $key.as_bytes());
    )*};
}

#[test]
fn kubernetes() {
    keys! {
        enum Registry {
            #[shadows(ClusterResource)]
            Pod { ns: String, name: String } = "pods/{ns}/{name}" => Vec<u8>;
            Node { name: String } = "minions/{name}" => Vec<u8>;
            #[shadows(Resource)]
            Service { ns: String, name: String } = "services/specs/{ns}/{name}" => Vec<u8>;
            Role { name: String } = "clusterroles/{name}" => Vec<u8>;
            Resource { group: String, plural: String, ns: String, name: String } = "{group}/{plural}/{ns}/{name}" => Vec<u8>;
            ClusterResource { group: String, plural: String, name: String } = "{group}/{plural}/{name}" => Vec<u8>;
        }
    }
    stores! { Registry:
        "pods/default/web-1" => Pod("default", "web-1"),
        "minions/worker.example.com" => Node("worker.example.com"),
        "services/specs/default/web" => Service("default", "web"),
        "clusterroles/system:discovery" => Role("system:discovery"),
        "example.com/widgets/default/blue" => Resource("example.com", "widgets", "default", "blue"),
        "example.com/widgets/cluster-blue" => ClusterResource("example.com", "widgets", "cluster-blue"),
    }
    assert_eq!(ClusterResource::parse("pods/default/web-1"), None);
}

#[test]
fn patroni() {
    keys! {
        enum Patroni {
            Leader = "leader" => String;
            Config = "config" => String;
            Member { name: String } = "members/{name}" => String;
            Optime = "optime/leader" => u64;
            GroupLeader { group: u32 } = "{group}/leader" => String;
            GroupMember { group: u32, name: String } = "{group}/members/{name}" => String;
        }
    }
    stores! { Patroni:
        "leader" => Leader(),
        "config" => Config(),
        "members/pg-1" => Member("pg-1"),
        "optime/leader" => Optime(),
        "0/leader" => GroupLeader(0),
        "2/members/pg-1" => GroupMember(2, "pg-1"),
    }
}

#[test]
fn vitess() {
    keys! {
        enum Topology {
            Keyspace { ks: String } = "keyspaces/{ks}/Keyspace" => Vec<u8>;
            VSchema { ks: String } = "keyspaces/{ks}/VSchema" => Vec<u8>;
            Shard { ks: String, shard: String } = "keyspaces/{ks}/shards/{shard}/Shard" => Vec<u8>;
            Tablet { cell: String, uid: u32 } = "tablets/{cell}-{uid:010}/Tablet" => Vec<u8>;
            Cell { cell: String } = "cells/{cell}/CellInfo" => Vec<u8>;
        }
    }
    stores! { Topology:
        "keyspaces/commerce/Keyspace" => Keyspace("commerce"),
        "keyspaces/commerce/VSchema" => VSchema("commerce"),
        "keyspaces/commerce/shards/-80/Shard" => Shard("commerce", "-80"),
        "tablets/us-east-0000000100/Tablet" => Tablet("us-east", 100),
        "cells/zone1/CellInfo" => Cell("zone1"),
    }
}

#[test]
fn tikv_and_tidb() {
    keys! {
        enum Pd {
            Cluster { c: u64 } = "/pd/{c}/raft" => Vec<u8>;
            Store { c: u64, store: u64 } = "/pd/{c}/raft/s/{store:020}" => Vec<u8>;
            Weight { c: u64, store: u64 } = "/pd/{c}/schedule/store_weight/{store:020}/leader" => String;
            NextId { c: u64 } = "/pd/{c}/alloc_id" => Vec<u8>;
            Rule { c: u64, group: u64, id: u64 } = "/pd/{c}/rules/{group:x}-{id:x}" => String;
            Service { c: u64, service: String, addr: String } = "/ms/{c}/{service}/registry/{addr..}" => String;
            Worker { worker: u64 } = "/dm-worker/r/{worker:x}" => String;
            Bound { worker: u64 } = "/dm-master/bound-worker/{worker:x}" => String;
            Stage { source: u64, task: u64 } = "/dm-master/stage/subtask/{source:x}/{task:x}" => String;
        }
    }
    stores! { Pd:
        "/pd/7/raft" => Cluster(7),
        "/pd/7/raft/s/00000000000000000004" => Store(7, 4),
        "/pd/7/schedule/store_weight/00000000000000000004/leader" => Weight(7, 4),
        "/pd/7/alloc_id" => NextId(7),
        "/pd/7/rules/7064-64656661756c74" => Rule(7, 0x7064, 0x64_6566_6175_6c74),
        "/ms/0/tso/registry/http://127.0.0.1:1" => Service(0, "tso", "http://127.0.0.1:1"),
        "/dm-worker/r/7731" => Worker(0x7731),
        "/dm-master/bound-worker/7731" => Bound(0x7731),
        "/dm-master/stage/subtask/7331/7431" => Stage(0x7331, 0x7431),
    }
}

#[test]
fn greptimedb() {
    keys! {
        enum Meta {
            Info { table: u32 } = "__table_info/{table}" => String;
            Name { catalog: String, schema: String, table: String } = "__table_name/{catalog}/{schema}/{table}" => String;
            Flow { table: u32, node: u64, flow: u32, part: u32 } = "__flow/source_table/{table}/{node}/{flow}/{part}" => String;
            Stat { node: u64 } = "__meta_datanode_stat-0-{node}" => String;
            Sequence { name: String } = "__meta_seq-{name}" => Vec<u8>;
            Tombstone { key: String } = "__tombstone/{key..}" => Vec<u8>;
        }
    }
    stores! { Meta:
        "__table_info/1024" => Info(1024),
        "__table_name/greptime/public/cpu" => Name("greptime", "public", "cpu"),
        "__flow/source_table/1024/1/2/0" => Flow(1024, 1, 2, 0),
        "__meta_datanode_stat-0-3" => Stat(3),
        "__meta_seq-table_id" => Sequence("table_id"),
        "__tombstone/__table_info/1024" => Tombstone("__table_info/1024"),
    }
}

/// A name in which each character but a letter or a digit is `%` and two small hex digits.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Quoted(String);

impl fmt::Display for Quoted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| match c.is_alphanumeric() {
            true => write!(f, "{c}"),
            false => write!(f, "%{:02x}", u32::from(c)),
        })
    }
}

impl FromStr for Quoted {
    type Err = ();

    fn from_str(text: &str) -> Result<Quoted, ()> {
        let mut pieces = text.split('%');
        let mut name = pieces.next().ok_or(())?.to_owned();
        for piece in pieces {
            let (code, rest) = piece.split_at_checked(2).ok_or(())?;
            name.push(u8::from_str_radix(code, 16).map_err(drop)?.into());
            name.push_str(rest);
        }
        Ok(Quoted(name))
    }
}

/// A number in seven groups of three digits.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Grouped(u64);

impl fmt::Display for Grouped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = format!("{:021}", self.0);
        let groups: Vec<&str> = (0..7).map(|group| &digits[3 * group..][..3]).collect();
        f.write_str(&groups.join("_"))
    }
}

impl FromStr for Grouped {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Grouped, Self::Err> {
        text.replace('_', "").parse().map(Grouped)
    }
}

#[test]
fn databend() {
    keys! {
        enum Meta {
            Table { db: u64, name: Quoted } = "__fd_table/{db}/{name}" => String;
            User { tenant: String, user: Quoted } = "__fd_users/{tenant}/{user}" => String;
            TableOwner { tenant: String, id: u64 } = "__fd_object_owners/{tenant}/table-by-id/{id}" => String;
            StageOwner { tenant: String, name: Quoted } = "__fd_object_owners/{tenant}/stage-by-name/{name}" => String;
            Lock { tenant: String, table: u64, rev: Grouped } = "__fd_table_lock_v2/{tenant}/{table}/{rev}" => String;
        }
    }
    let quoted = |name: &str| Quoted(name.to_owned());
    stores! { Meta:
        "__fd_table/1/my%2dtable" => Table(1, quoted("my-table")),
        "__fd_users/t1/%27u%27%40%27h%27" => User("t1", quoted("'u'@'h'")),
        "__fd_object_owners/test/table-by-id/2" => TableOwner("test", 2),
        "__fd_object_owners/test/stage-by-name/foo" => StageOwner("test", quoted("foo")),
        "__fd_table_lock_v2/test/5/000_000_000_000_000_000_006" => Lock("test", 5, Grouped(6)),
    }
    // These read as the same parts, which would be written otherwise.
    assert_eq!(Meta::parse("__fd_table/1/my%2Dtable"), None);
    assert_eq!(Meta::parse("__fd_table_lock_v2/test/5/6"), None);
}

#[test]
fn apisix() {
    keys! {
        enum Apisix {
            Routes = "routes/" => String;
            Route { id: String } = "routes/{id}" => String;
            Consumer { name: String } = "consumers/{name}" => String;
            Credential { name: String, id: String } = "consumers/{name}/credentials/{id}" => String;
            Secret { manager: String, id: String } = "secrets/{manager}/{id}" => String;
        }
    }
    stores! { Apisix:
        "routes/" => Routes(),
        "routes/1" => Route("1"),
        "consumers/jack" => Consumer("jack"),
        "consumers/jack/credentials/c1" => Credential("jack", "c1"),
        "secrets/aws/test3" => Secret("aws", "test3"),
    }
}

#[test]
fn coredns() {
    keys! {
        enum Dns {
            Record { labels: String } = "{labels..}" => String;
        }
    }
    stores! { Dns:
        "local/skydns/x5" => Record("local/skydns/x5"),
        "local/skydns/dns/apex/x1" => Record("local/skydns/dns/apex/x1"),
        "arpa/in-addr/10/0/0/127" => Record("arpa/in-addr/10/0/0/127"),
    }
    assert_eq!(Record::parse(""), None);
}

#[test]
fn flannel() {
    keys! {
        enum Flannel {
            Config = "config" => String;
            Subnet { ip: Ipv4Addr, len: u8 } = "subnets/{ip}-{len}" => String;
            #[shadows(Subnet)]
            DualSubnet { ip: Ipv4Addr, len: u8, ip6: Ipv6Addr, len6: u8 } = "subnets/{ip}-{len}&{ip6}-{len6}" => String;
        }
    }
    let (ip, ip6) = (
        Ipv4Addr::new(10, 5, 34, 0),
        Ipv6Addr::new(0xfc00, 0, 0, 1, 0, 0, 0, 0),
    );
    stores! { Flannel:
        "config" => Config(),
        "subnets/10.5.34.0-24" => Subnet(ip, 24),
        "subnets/10.5.34.0-24&fc00:0:0:1::-64" => DualSubnet(ip, 24, ip6, 64),
    }
}

#[test]
fn mayastor_and_ballista() {
    type Uuid = String;
    keys! {
        enum State {
            Volume { id: Uuid } = "VolumeSpec/{id}" => String;
            Node { id: String } = "NodeSpec/{id}" => String;
            VolumeNexus { v: Uuid, n: Uuid } = "volume/{v}/nexus/{n}/info" => String;
            Nexus { n: Uuid } = "nexus/{n}/info" => String;
            Executor { id: String } = "Executors/{id}" => Vec<u8>;
            Job { job: String } = "JobStatus/{job}" => Vec<u8>;
            Slots = "Slots/all" => Vec<u8>;
            Mutex { space: Quoted, key: String, lease: i64 } = "mutex/{space}/{key}/{lease:x}" => Vec<u8>;
        }
    }
    let v = || "ec4e66fd-3b33-4439-b504-d49aba53da26".to_owned();
    let n = || "069feb5e-ec65-4e97-b094-99262dfc9f44".to_owned();
    stores! { State:
        "VolumeSpec/ec4e66fd-3b33-4439-b504-d49aba53da26" => Volume(v()),
        "NodeSpec/node-1" => Node("node-1"),
        "volume/ec4e66fd-3b33-4439-b504-d49aba53da26/nexus/069feb5e-ec65-4e97-b094-99262dfc9f44/info" => VolumeNexus(v(), n()),
        "nexus/069feb5e-ec65-4e97-b094-99262dfc9f44/info" => Nexus(n()),
        "Executors/e1" => Executor("e1"),
        "JobStatus/a1B2c3D" => Job("a1B2c3D"),
        "Slots/all" => Slots(),
        "mutex/Slots/global/694d7a" => Mutex(Quoted("Slots".to_owned()), "global", 0x69_4d7a),
    }
}

#[test]
fn asynq() {
    txn_redis::keys! {
        enum Asynq {
            Task { q: String, id: String } = "asynq:{{{q}}}:t:{id}" => Vec<u8>;
            Pending { q: String } = "asynq:{{{q}}}:pending" => Vec<u8>;
            Processed { q: String } = "asynq:{{{q}}}:processed" => u64;
            Daily { q: String, day: String } = "asynq:{{{q}}}:processed:{day}" => u64;
            Unique { q: String, kind: String, md5: u128 } = "asynq:{{{q}}}:unique:{kind..}:{md5:032x}" => String;
            Server { host: String, pid: u32, id: String } = "asynq:servers:{{{host}:{pid}:{id}}}" => Vec<u8>;
        }
    }
    stores! { Asynq:
        "asynq:{default}:t:42ab" => Task("default", "42ab"),
        "asynq:{default}:pending" => Pending("default"),
        "asynq:{default}:processed" => Processed("default"),
        "asynq:{default}:processed:2026-12-29" => Daily("default", "2026-12-29"),
        "asynq:{default}:unique:email:deliver:9e107d9d372bb6826bd81d3542a419d6"
            => Unique("default", "email:deliver", 0x9e10_7d9d_372b_b682_6bd8_1d35_42a4_19d6),
        "asynq:servers:{h1:77:ab12}" => Server("h1", 77, "ab12"),
    }
}

#[test]
fn bullmq() {
    txn_redis::keys! {
        enum Bull {
            #[shadows(Job)]
            NextId { q: String } = "{q}:id" => u64;
            #[shadows(Job)]
            Waiting { q: String } = "{q}:wait" => Vec<u8>;
            Job { q: String, job: String } = "{q}:{job}" => Vec<u8>;
            Lock { q: String, job: String } = "{q}:{job}:lock" => String;
            #[shadows(Lock)]
            Deduplication { q: String, id: String } = "{q}:de:{id}" => String;
        }
    }
    stores! { Bull:
        "mail:id" => NextId("mail"),
        "mail:wait" => Waiting("mail"),
        "mail:17" => Job("mail", "17"),
        "mail:17:lock" => Lock("mail", "17"),
        "mail:de:user-7" => Deduplication("mail", "user-7"),
        "mail:de:lock" => Deduplication("mail", "lock"),
    }
}
