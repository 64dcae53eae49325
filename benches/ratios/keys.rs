//! What a declared key costs, against `format!` and `split`.

use std::hint::black_box;

use txn_runtime::{Key, key, keys};

use crate::{interleave, row, seconds_each};

keys! {
    enum Meta {
        Table { tenant: u64, db: String, name: String } = "/t/{tenant}/table/{db:%}/{name:%}" => String;
    }
}

const STORED: &[u8] = b"/t/1024/table/sales/orders";

/// It takes `007` for 7, and undoes no escapes.
fn split(key: &[u8]) -> Option<Table> {
    let mut segments = str::from_utf8(key).ok()?.strip_prefix("/t/")?.split('/');
    let tenant = segments.next()?.parse().ok()?;
    segments.next().filter(|segment| *segment == "table")?;
    let table = Table::new(tenant, segments.next()?, segments.next()?);
    segments.next().is_none().then_some(table)
}

async fn compare<A, B>(what: &str, ours: impl Fn() -> A, theirs: impl Fn() -> B) {
    let figures = interleave(51, async |is_ours| match is_ours {
        true => 1e9 * seconds_each(20_000, &ours),
        false => 1e9 * seconds_each(20_000, &theirs),
    });
    row(what, figures.await, "ns");
}

pub(crate) async fn run() {
    let table = split(STORED).unwrap();
    assert_eq!(Table::parse(STORED).as_ref(), Some(&table));
    assert_eq!(Key::from(&table).as_bytes(), STORED);

    let formatted = || {
        let Table { tenant, db, name } = black_box(&table);
        format!("/t/{tenant}/table/{db}/{name}")
    };
    let filled = || {
        let Table { tenant, db, name } = black_box(&table);
        key!("/t/{tenant}/table/{db:%}/{name:%}")
    };
    let declared = || Key::from(black_box(&table));
    compare(
        "Time to build a declared key of 3 parts, against `format!`",
        declared,
        formatted,
    )
    .await;
    compare("The same with `key!`", filled, formatted).await;
    let parsed = || Table::parse(black_box(STORED));
    compare("Time to parse it, against `split`", parsed, || {
        split(black_box(STORED))
    })
    .await;
}
