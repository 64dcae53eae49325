//! How the time to merge a JSON record grows with its size.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use txn_runtime::{Decode, Encode, Json};

use crate::{interleave, row, seconds_each};

/// What the older program knows of an item.
#[derive(Serialize, Deserialize)]
struct Item {
    host: String,
    load: usize,
}

/// An item of about 100 bytes, with a member that [`Item`] lacks.
fn item(n: usize) -> String {
    format!(r#"{{"host":"host-{n:06}","load":{n},"note":"{n:052}"}}"#)
}

/// The microseconds that it takes to merge `change` into `stored`.
fn merging<T: Serialize + DeserializeOwned>(stored: &str, change: fn(&mut T)) -> f64 {
    let mut value = Json::<T>::decode(stored.into()).unwrap();
    change(&mut value);
    let new = value.encode().unwrap();
    1e6 * seconds_each(3, || {
        Json::<T>::merge(stored.as_bytes(), new.clone()).unwrap()
    })
}

pub(crate) async fn run() {
    let items = |is_large| 0..if is_large { 10_000 } else { 1_000 };
    let figures = interleave(11, async |is_large| {
        let members = items(is_large).map(|n| format!(r#""{n:06}":{}"#, item(n)));
        let stored = format!("{{{}}}", members.collect::<Vec<_>>().join(","));
        merging(&stored, |map: &mut BTreeMap<String, Item>| {
            map.values_mut().for_each(|item| item.load += 1);
        })
    });
    let what = "Time to merge a JSON document of 1 MiB, against a tenth of it";
    row(what, figures.await, "µs");

    let figures = interleave(11, async |is_large| {
        let elements: Vec<_> = items(is_large).map(item).collect();
        merging(
            &format!("[{}]", elements.join(",")),
            |list: &mut Vec<Item>| {
                list.iter_mut().for_each(|item| item.load += 1);
                list.reverse();
            },
        )
    });
    let what = "Time to merge 10,000 array elements, all edited and moved, against 1,000";
    row(what, figures.await, "µs");
}
