//! Random transactions from the shared part of the language, on which Redis and etcd must agree.

use std::marker::PhantomData;

use support::model::etcd::{self, Report, Stored};
use support::model::random::{KEYS, Random};
use support::model::{Cond, Event, If, Op, Program, Relation, Row, Target, When};
use support::setting;
use txn_redis::redis::aio::MultiplexedConnection;
use txn_redis::{Branch, Error, Txn, cond, txn};

trait Depth {
    type Yield: Report + 'static;

    fn list(ops: &[Op]) -> Txn<Self::Yield>;
}

impl Depth for () {
    type Yield = ();

    fn list(_: &[Op]) -> Txn<()> {
        unreachable!("the program nests too deep")
    }
}

struct Nested<D>(PhantomData<D>);

impl<D: Depth> Depth for Nested<D> {
    type Yield = Vec<(Option<Option<Stored>>, Option<Branch<D::Yield, D::Yield>>)>;

    fn list(ops: &[Op]) -> Txn<Self::Yield> {
        txn! {
            for op in ops {
                when let Op::Put { key, value: Some(value), prev: false, .. } = op { put key = value }
                else when let Some(read) = reading(op) { run read }
                else { match op { Op::Delete(Target::Key(key)) => { delete key }, _ => {} } },
                when let Op::If(inner) = op { run conditional::<D>(inner) }
            }
        }
    }
}

fn reading(op: &Op) -> Option<Txn<Option<Stored>>> {
    Some(match op {
        Op::Put {
            key,
            value: Some(value),
            prev: true,
            ..
        } => {
            txn! { put key = value returning prev as Stored }
        }
        Op::DeletePrev(Target::Key(key)) => txn! { delete key returning prev as Stored },
        Op::Get(key, _) => txn! { get key as Stored },
        _ => return None,
    })
}

fn conditional<D: Depth>(If(test, then, otherwise): &If) -> Txn<Branch<D::Yield, D::Yield>> {
    txn! { if condition(test) => run D::list(then); else => run D::list(otherwise) }
}

fn condition(test: &Cond) -> txn_redis::Cond {
    match test {
        Cond::Absent(Target::Key(key)) => cond! { key absent },
        Cond::Exists(Target::Key(key)) => cond! { key exists },
        Cond::Value(Target::Key(key), relation, given) => cond! {
            match relation {
                Relation::Eq => { key value == given }, Relation::Ne => { key value != given },
                Relation::Lt => { key value < given }, Relation::Le => { key value <= given },
                Relation::Gt => { key value > given }, Relation::Ge => { key value >= given },
            }
        },
        Cond::Bool(held) => cond! { held },
        Cond::Not(inner) => cond! { !condition(inner) },
        Cond::And(a, b) => cond! { condition(a) && condition(b) },
        Cond::Or(a, b) => cond! { condition(a) || condition(b) },
        Cond::When(choice) => {
            let When {
                flags: [a, b],
                first,
                second,
                last,
            } = &**choice;
            cond! {
                when *a { condition(first) } else when *b { condition(second) }
                else { when let Some(last) = last { condition(last) } }
            }
        }
        other => unreachable!("Redis has no {other:?}"),
    }
}

async fn run(program: &Program, conn: &MultiplexedConnection) -> Result<Vec<Event>, Error> {
    type Arm = Nested<Nested<Nested<()>>>;
    let mut events = Vec::new();
    match program {
        Program::List(ops) => Nested::<Arm>::list(ops)
            .commit(conn)
            .await?
            .report(&mut events),
        Program::If(part) => conditional::<Arm>(part)
            .commit(conn)
            .await?
            .report(&mut events),
        Program::All(parts) => Txn::all(parts.iter().map(conditional::<Arm>))
            .commit(conn)
            .await?
            .report(&mut events),
    }
    Ok(events)
}

fn values_only(event: Event) -> Event {
    let Event::Rows(rows) = event else {
        return event;
    };
    Event::Rows(
        rows.into_iter()
            .map(|row| Row {
                value: row.value,
                ..Row::default()
            })
            .collect(),
    )
}

#[tokio::test]
async fn redis_and_etcd_agree() {
    let (seed, cases) = (setting("TXN_SEED", 1), support::random_cases());
    let ((_etcd, client), (_redis, mut conn)) = (support::etcd().await, crate::redis().await);
    let mut random = Random {
        rng: fastrand::Rng::with_seed(seed),
        revision: 1,
        leases: Vec::new(),
    };
    let mut ran = 0;
    for case in 0..cases {
        let program = if case % 12 == 0 {
            random.shuffle()
        } else {
            random.program()
        };
        let on_etcd = etcd::run(&program, &client)
            .await
            .map(|events| events.into_iter().map(values_only).collect());
        if on_etcd
            .as_ref()
            .is_err_and(|error| error.kind() == txn_redis::ErrorKind::TooManyOps)
        {
            continue;
        }
        let on_redis = run(&program, &conn).await.map_err(|error| error.kind());
        assert_eq!(
            on_redis,
            on_etcd.map_err(|error| error.kind()),
            "seed {seed}, case {case}: {program:?}"
        );
        ran += u64::from(on_redis.is_ok());

        let stored: Vec<Option<Vec<u8>>> = txn_redis::redis::cmd("MGET")
            .arg(&KEYS[..])
            .query_async(&mut conn)
            .await
            .unwrap();
        let rows = etcd::rows(&client).await;
        let expected = KEYS.map(|key| {
            rows.iter()
                .find(|row| row.key == key)
                .map(|row| row.value.clone())
        });
        assert_eq!(stored, expected, "seed {seed}, case {case}: {program:?}");
    }
    assert!(ran > cases / 2, "only {ran} ran");
}
