//! Random transactions, on which the model, etcd and `MemoryKv` must agree.

use std::collections::{BTreeSet, HashMap};

use fastrand::Rng;
use support::model::meaning::Model;
use support::model::random::{KEYS, Random};
use support::model::{Bytes, Event, Program, Row, etcd};
use support::setting;
use txn_runtime::etcd_client::{self, Client, LeaseGrantOptions};
use txn_runtime::testing::{MemoryKv, TestEtcd};
use txn_runtime::wire::{CompareResult, CompareTarget, Request, RequestOp};
use txn_runtime::{Error, ErrorKind, Kv, Store, Txn, txn};

/// An etcd and a `MemoryKv` that have the same leases.
async fn servers() -> (TestEtcd, Client, MemoryKv, Random) {
    let ((etcd, mut client), memory) = (support::etcd().await, MemoryKv::new());
    let leases = vec![memory.grant_lease().get(), memory.grant_lease().get()];
    for lease in &leases {
        let options = LeaseGrantOptions::new().with_id(*lease);
        client.lease_grant(86_400, Some(options)).await.unwrap();
    }
    (etcd, client, memory, random(leases))
}

fn random(leases: Vec<i64>) -> Random {
    Random {
        rng: Rng::with_seed(setting("TXN_SEED", 1)),
        revision: 1,
        leases,
    }
}

/// The model, and how often the cases so far have ended in each way.
struct Referee {
    model: Model,
    endings: HashMap<String, u64>,
}

type Answer = Result<Vec<Event>, Error>;

impl Referee {
    fn of(model: Model) -> Referee {
        Referee {
            model,
            endings: HashMap::new(),
        }
    }

    /// The next case. Every twelfth one fills the store afresh.
    fn case(&self, number: u64, random: &mut Random, make: fn(&mut Random) -> Program) -> Program {
        random.revision = self.model.revision();
        if number.is_multiple_of(12) {
            random.shuffle()
        } else {
            make(random)
        }
    }

    /// Runs `program` on the model, and checks what etcd and then `MemoryKv` answered.
    fn judge(&mut self, program: &Program, answers: [Answer; 2]) {
        let [real, in_memory] = answers.map(|answer| answer.map_err(|error| error.kind()));
        let ending = match real.as_deref() {
            Ok([Event::Held(held), ..]) => format!("held {held}"),
            Ok(_) => "listed".to_owned(),
            Err(kind) => format!("{kind:?}"),
        };
        *self.endings.entry(ending).or_default() += 1;
        if real
            .as_ref()
            .is_ok_and(|events| events.contains(&Event::Skipped))
        {
            *self.endings.entry("skipped an arm".to_owned()).or_default() += 1;
        }
        if real == Err(ErrorKind::TooManyOps) {
            return assert_eq!(in_memory, real, "memory: {program:?}");
        }
        let meant = self.model.run(program);
        for (name, answer) in [("etcd", real), ("memory", in_memory)] {
            match (answer, &meant) {
                // Of several faults in one request, versions of etcd report different ones.
                (Err(kind), Err(reasons)) if reasons.contains(&kind) => {}
                (answer, _) => assert_eq!(
                    answer.map_err(|kind| vec![kind]),
                    meant,
                    "{name}: {program:?}"
                ),
            }
        }
    }

    async fn check_contents(&self, program: &Program, real: impl Kv, memory: impl Kv) {
        assert_eq!(
            etcd::rows(real).await,
            self.model.rows(),
            "etcd: {program:?}"
        );
        assert_eq!(
            etcd::rows(memory).await,
            self.model.rows(),
            "memory: {program:?}"
        );
    }

    fn count(&self, ending: &str) -> u64 {
        self.endings.get(ending).copied().unwrap_or(0)
    }

    fn decided(&self) -> u64 {
        self.count("held true") + self.count("held false")
    }
}

#[tokio::test]
async fn the_model_etcd_and_memory_agree() {
    let cases = support::random_cases();
    let (_etcd, client, memory, mut random) = servers().await;
    let mut referee = Referee::of(Model::new(&random.leases));
    for number in 0..cases {
        let make = match number % 5 {
            0 => |random: &mut Random| Program::If(random.flat()),
            _ => Random::program,
        };
        let program = referee.case(number, &mut random, make);
        let answers = [
            etcd::run(&program, &client).await,
            etcd::run(&program, &memory).await,
        ];
        referee.judge(&program, answers);
        referee.check_contents(&program, &client, &memory).await;
    }
    let endings = &referee.endings;
    assert!(referee.decided() >= cases / 2, "{endings:?}");
    for ending in [
        "held true",
        "held false",
        "skipped an arm",
        "Invalid",
        "KeyNotFound",
        "LeaseNotFound",
        "FutureRevision",
    ] {
        assert!(
            referee.count(ending) > 0,
            "no case ended as {ending}: {endings:?}"
        );
    }
}

#[tokio::test]
async fn they_agree_on_long_transactions_that_are_packed() {
    let cases = support::random_cases() / 25;
    let (_etcd, client, memory, mut random) = servers().await;
    let mut referee = Referee::of(Model::new(&random.leases));
    let mut needed_packing = 0;
    for number in 0..cases {
        let program = referee.case(number, &mut random, Random::long);
        let answers = [
            etcd::run_packed(&program, &client).await,
            etcd::run_packed(&program, &memory).await,
        ];
        let unpacked = etcd::run(&program, MemoryKv::new()).await;
        let is_too_long = unpacked.is_err_and(|error| error.kind() == ErrorKind::TooManyOps);
        needed_packing += u64::from(is_too_long && answers[0].is_ok());
        referee.judge(&program, answers);
        referee.check_contents(&program, &client, &memory).await;
    }
    assert_eq!(referee.count("TooManyOps"), 0);
    assert!(
        needed_packing > cases / 4,
        "{needed_packing} of {:?}",
        referee.endings
    );
}

/// Keys on every side of the namespace at `prefix`, as close to it as can be.
fn neighbours(prefix: &[u8]) -> BTreeSet<Bytes> {
    let mut keys = BTreeSet::from(KEYS.map(<[u8]>::to_vec));
    for len in 1..=prefix.len() {
        let (start, last) = (&prefix[..len - 1], prefix[len - 1]);
        for byte in [last.wrapping_sub(1), last, last.wrapping_add(1)] {
            for tail in [&b""[..], b"\0", b"a", b"\xff\xff\xff"] {
                keys.insert([start, &[byte], tail].concat());
            }
        }
    }
    // The prefix itself is outside: it would be the empty key.
    keys.retain(|key| !key.starts_with(prefix) || key == prefix);
    keys
}

/// Leaves only `keys` in the store, and gives the revision after that.
async fn reset(kv: impl Kv, keys: &BTreeSet<Bytes>) -> i64 {
    txn! { delete range (..) }.commit(&kv).await.unwrap();
    // A case may read a few revisions back, and must not find an earlier namespace's keys there.
    for round in 0..8 {
        txn! { for key in keys { put key = round } }
            .commit(&kv)
            .await
            .unwrap();
    }
    txn! { revision }.commit(&kv).await.unwrap().get()
}

async fn outside(kv: impl Kv, prefix: &[u8]) -> Vec<Row> {
    let mut rows = etcd::rows(kv).await;
    rows.retain(|row| !row.key.starts_with(prefix) || row.key == prefix);
    rows
}

#[tokio::test]
async fn they_agree_inside_a_namespace_and_nothing_outside_it_is_read_or_changed() {
    const PARTS: [&[u8]; 8] = [
        b"\xff",
        b"a\xff",
        b"t/",
        b"\xff\xff",
        b"a",
        b"\0",
        b"a/\xff\xff",
        b"\xfe\xff",
    ];
    let cases = support::random_cases() / 50;
    let (_etcd, client, memory, mut random) = servers().await;
    let mut decided = 0;
    for round in 0..2 * PARTS.len() {
        let mut parts = vec![PARTS[round / 2]];
        parts.extend(
            (0..round % 2 * random.rng.usize(1..3)).filter_map(|_| random.rng.choice(PARTS)),
        );
        let prefix = parts.concat();
        let real = parts
            .iter()
            .fold(Store::new(client.clone()), |store, part| {
                store.namespace(part)
            });
        let in_memory = parts
            .iter()
            .fold(Store::new(memory.clone()), |store, part| {
                store.namespace(part)
            });

        let neighbours = neighbours(&prefix);
        let revision = reset(&client, &neighbours).await;
        assert_eq!(reset(&memory, &neighbours).await, revision);
        let foreign = outside(&client, &prefix).await;
        assert_eq!(foreign.len(), neighbours.len());

        // The model has no foreign keys, so any that a case reads or compares shows as a difference.
        let mut referee = Referee::of(Model::new(&random.leases).starting_at(revision));
        for number in 0..cases {
            let program = referee.case(number, &mut random, Random::program);
            let answers = [
                etcd::run(&program, &real).await,
                etcd::run(&program, &in_memory).await,
            ];
            referee.judge(&program, answers);
            referee.check_contents(&program, &real, &in_memory).await;
        }
        // A foreign key that was ever written or deleted would now have another revision, or be gone.
        assert_eq!(
            outside(&client, &prefix).await,
            foreign,
            "etcd, in {parts:?}"
        );
        assert_eq!(
            outside(&memory, &prefix).await,
            foreign,
            "memory, in {parts:?}"
        );
        decided += referee.decided();
    }
    assert!(
        decided > cases * PARTS.len() as u64 / 2,
        "only {decided} were decided"
    );
}

/// What a transaction becomes, by `into_request` and as etcd-client's type.
fn requests<R>(txn: Txn<R>) -> (Result<Request, String>, Result<String, String>) {
    let converted = etcd_client::Txn::try_from(txn.clone()).map(|txn| format!("{txn:?}"));
    let request = txn.into_request().map(|(request, _)| request);
    (
        request.map_err(|error| error.to_string()),
        converted.map_err(|error| error.to_string()),
    )
}

#[test]
fn a_conversion_makes_the_same_request_as_into_request() {
    let cases = support::random_cases();
    let (mut random, mut flat) = (random(vec![7, 8]), 0);
    random.revision = 20;
    for _ in 0..cases {
        let case = random.flat();
        let txn = etcd::build(&case);
        let is_constant = txn.to_string().starts_with("if false");
        let (request, converted) = requests(txn);
        let Ok(request) = request else { continue };
        let ops = || request.success.iter().chain(&request.failure);
        let takes_detour = request.compare.first().is_some_and(|first| {
            (first.result, &first.target) == (CompareResult::Less, &CompareTarget::Version(-1))
        });
        // In the conversion, a bare `if` loses its hidden op, `if false` gains a compare, and
        // witnesses take no detour.
        if let (Ok(converted), 2.., false) = (converted, ops().count(), is_constant || takes_detour)
        {
            flat += u64::from(ops().all(|op| !matches!(op, RequestOp::Txn(_))));
            assert_eq!(
                converted,
                format!("{:?}", etcd_client::Txn::from(request)),
                "{case:?}"
            );
        }
    }
    assert!(flat > cases / 8, "only {flat} were flat");
}

#[test]
fn the_short_expansion_makes_the_same_request_as_the_long_one() {
    let mut rng = Rng::with_seed(setting("TXN_SEED", 1));
    let mut endings = BTreeSet::new();
    for _ in 0..500 {
        let [a, b, c, d] = [(); 4].map(|()| rng.choice(["", "a", "b", "c", "d", "e"]).unwrap());
        let (r, v) = (rng.i64(0..3), rng.u8(..));
        let short = txn! {
            if "{a..}" absent && "{b..}" modrev <= r && "{c..}" exists && "{d..}" createrev != r && "{b..}" value == v
            => put "{a..}" = v, delete "{b..}", put "{c..}" = "{v}", get "{d..}"; else => get "{b..}", revision
        };
        // A Rust term and keys that are no literals each rule the short forms out.
        let long = txn! {
            if true && a absent && b modrev <= r && c exists && d createrev != r && b value == v
            => put a = v, delete b, put c = v, get d; else => get b, revision
        };
        let (short, long) = (requests(short), requests(long));
        assert_eq!(short, long);
        endings.insert(short.0.is_ok());
    }
    assert_eq!(endings.len(), 2, "both valid and invalid cases are needed");
}
