//! Random documents, edited through a type that knows only part of them.
//!
//! The same edit is made through a type that knows every member. The two must come out the same.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use fastrand::Rng;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::merge::edited;

/// `Rest` takes the members that the others leave: none, or all.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
struct Tree<Rest: Default> {
    #[serde(alias = "serial")]
    id: u32,
    weight: u8,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    first: Option<Box<Tree<Rest>>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    list: Vec<Tree<Rest>>,
    map: BTreeMap<String, Tree<Rest>>,
    #[serde(flatten)]
    rest: Rest,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
struct Nothing {}

type Everything = BTreeMap<String, Value>;

fn unknown(rng: &mut Rng, depth: u8) -> Value {
    match rng.u8(..if depth == 0 { 4 } else { 6 }) {
        0 => json!(rng.f64()),
        1 => json!(rng.i64(..)),
        2 => json!(format!("\"{}\\", rng.char(..))),
        3 => json!(null),
        4 => json!([unknown(rng, depth - 1), unknown(rng, depth - 1)]),
        _ => json!({ "id": unknown(rng, depth - 1), "serial": 1 }),
    }
}

fn document(rng: &mut Rng, depth: u8) -> Value {
    let mut tree = json!({ "weight": rng.u8(..3), "map": {} });
    tree[if rng.u8(..8) == 0 { "serial" } else { "id" }] = json!(rng.u32(..));
    for _ in 0..rng.u8(..3) {
        tree[format!("x{}", rng.u8(..4))] = unknown(rng, 2);
    }
    if depth > 0 {
        tree["list"] = (0..rng.u8(1..5))
            .map(|_| document(rng, depth - 1))
            .collect();
        if rng.bool() {
            tree["first"] = document(rng, depth - 1);
        }
        for key in 0..rng.u8(..3) {
            tree["map"][key.to_string()] = document(rng, depth - 1);
        }
    }
    tree
}

fn edit<Rest: Default>(tree: &mut Tree<Rest>, rng: &mut Rng) {
    let children = tree.list.iter_mut().chain(tree.map.values_mut());
    for child in children.chain(tree.first.as_deref_mut()) {
        if rng.bool() {
            edit(child, rng);
        }
    }
    for _ in 0..rng.u8(..4) {
        let fresh = Tree {
            id: rng.u32(..),
            ..Tree::default()
        };
        match rng.u8(..7) {
            0 => tree.weight = rng.u8(..3),
            1 => rng.shuffle(&mut tree.list),
            2 => tree.list.retain(|_| rng.u8(..3) > 0),
            3 => tree.list.insert(rng.usize(..=tree.list.len()), fresh),
            4 => tree.map.retain(|_, _| rng.bool()),
            5 => drop(tree.map.insert(format!("new{}", fresh.id), fresh)),
            _ => tree.first = None,
        }
    }
}

#[test]
fn an_edit_through_an_older_type_loses_nothing() {
    let seeds = support::load(400) as u64;
    let mut refused = 0;
    for seed in 0..seeds {
        let rng = &mut Rng::with_seed(seed);
        let stored = document(rng, 2).to_string();
        let read = |text: &str| serde_json::from_str::<Tree<Everything>>(text).unwrap();
        let mut expected = read(&stored);
        edit(&mut expected, &mut rng.clone());
        match edited(&stored, |tree: &mut Tree<Nothing>| edit(tree, rng)) {
            Ok(merged) => assert_eq!(read(&merged), expected, "seed {seed}"),
            Err(error) => {
                assert!(error.contains("which element"), "seed {seed}: {error}");
                refused += 1;
            }
        }
    }
    // Only a new element that stands where a like one stood is unclear.
    assert!(refused < seeds / 10, "{refused} edits were refused");
}

#[derive(Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
enum Right {
    Read,
    #[serde(other)]
    Other,
}

/// It reads several stored values as one, fills in `level`, and leaves `until` out.
#[derive(Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
struct Grant {
    right: Right,
    #[serde(default)]
    level: u8,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    until: Option<u8>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Grants {
    n: u32,
    list: Vec<Grant>,
    sorted: BTreeSet<Grant>,
    hashed: HashSet<Grant>,
}

#[test]
fn lists_and_sets_that_are_not_touched_keep_every_element_whole() {
    for seed in 0..support::load(400) as u64 {
        let rng = &mut Rng::with_seed(seed);
        let grant = |x: u8| {
            let right = ["Read", "Other", "Audit", "Export"][rng.usize(..4)];
            let mut grant = json!({ "right": right, "level": rng.u8(..3), "x": x });
            if rng.bool() {
                grant["until"] = json!(rng.u8(..2));
            }
            grant
        };
        let all: Value = (0..1 + (seed % 6) as u8).map(grant).collect();
        let stored = json!({ "n": 1, "list": all, "sorted": all, "hashed": all });
        let merged = edited(&stored.to_string(), |grants: &mut Grants| grants.n = 2);
        let merged = merged.unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        let mut merged: Value = serde_json::from_str(&merged).unwrap();
        for set in ["sorted", "hashed"] {
            let elements = merged[set].as_array_mut().unwrap();
            elements.sort_by_key(|element| element["x"].as_u64());
        }
        for name in ["list", "sorted", "hashed"] {
            assert_eq!(merged[name], all, "{name}, seed {seed}");
        }
    }
}
