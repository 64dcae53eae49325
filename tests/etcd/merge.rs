//! What `Json` keeps of a stored document that its type knows only in part.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fmt::Debug;
use std::sync::atomic::{AtomicI32, Ordering};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use txn_runtime::{Decode, Encode, Json};

/// What a loop writes over `stored` after `change`. It must read back as the changed value.
#[track_caller]
pub(crate) fn edited<T>(stored: &str, change: impl FnOnce(&mut T)) -> Result<String, String>
where
    T: Serialize + DeserializeOwned + PartialEq + Debug,
{
    let mut value = Json::<T>::decode(stored.into()).unwrap();
    change(&mut value);
    let merged = Json::<T>::merge(stored.as_bytes(), value.encode().unwrap());
    let merged = merged.map_err(|error| error.to_string())?;
    assert_eq!(Json::<T>::decode(merged.clone()).unwrap(), value);
    Ok(String::from_utf8(merged).unwrap())
}

/// Like [`edited`], with `'` for `"` in both documents.
#[track_caller]
fn becomes<T>(stored: &str, change: impl FnOnce(&mut T), expected: &str)
where
    T: Serialize + DeserializeOwned + PartialEq + Debug,
{
    let merged = edited(&stored.replace('\'', "\""), change).unwrap();
    assert_eq!(merged.replace('"', "'"), expected);
}

#[track_caller]
fn is_unclear<T>(stored: &str, change: impl FnOnce(&mut T))
where
    T: Serialize + DeserializeOwned + PartialEq + Debug,
{
    let error = edited(&stored.replace('\'', "\""), change).unwrap_err();
    assert!(error.contains("which element is which"), "{error}");
}

macro_rules! records {
    ($($item:item)*) => {$(
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        $item
    )*};
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

records! {
    #[derive(Default, Eq, Hash, PartialOrd, Ord)]
    struct N { n: u32 }

    struct Column { name: String, width: u32 }

    struct Load { host: String, load: u32 }

    struct Row { id: u32, n: u32 }

    #[derive(Eq, PartialOrd, Ord)]
    enum Right { Read, Write, #[serde(other)] Other }

    #[derive(Eq, PartialOrd, Ord)]
    struct Grant { right: Right, n: u32 }
}

#[test]
fn unknown_members_and_unchanged_numbers_keep_their_text() {
    records! {
        struct Stats { n: u32, ratio: f64, small: f32, all: Vec<f64> }
    }
    becomes(
        "{'big':340282366920938463463374607431768211455,'n':1,'ratio':1.50,'small':0.123456789012,\
         'all':[1e2,2,3.0],'new':{'x':[1.10, 1e999]}}",
        |stats: &mut Stats| {
            stats.n = 2;
            stats.all.insert(0, 0.5);
        },
        "{'big':340282366920938463463374607431768211455,'n':2,'ratio':1.50,'small':0.123456789012,\
         'all':[0.5,1e2,2,3.0],'new':{'x':[1.10, 1e999]}}",
    );
}

#[test]
fn a_document_from_an_editor_is_merged() {
    let stored = "\u{feff}{\r\n  '\\u006e': 1,\r\n  'x': 1,\r\n  'x': '\\ud800'\r\n}\r\n";
    becomes(
        stored,
        |v: &mut N| v.n = 2,
        "{'\\u006e':2,'x':1,'x':'\\ud800'}",
    );
}

#[test]
fn an_unknown_member_may_be_nested_to_any_depth() {
    let deep = "[".repeat(5_000) + &"]".repeat(5_000);
    let with = |n| format!("{{'n':{n},'x':{deep}}}");
    becomes(&with(1), |v: &mut N| v.n = 2, &with(2));
}

#[test]
fn what_the_closure_removes_stays_removed() {
    records! {
        struct Doc {
            #[serde(default, skip_serializing_if = "Option::is_none")]
            skipped: Option<N>,
            nulled: Option<N>,
            map: BTreeMap<String, N>,
        }
    }
    becomes(
        "{'skipped':{'n':1,'x':1},'nulled':{'n':1,'x':2},'map':{'a':{'n':1,'x':3},'b':{'n':1,'x':4}},'x':5}",
        |doc: &mut Doc| {
            (doc.skipped, doc.nulled) = (None, None);
            doc.map.remove("a");
        },
        "{'nulled':null,'map':{'b':{'n':1,'x':4}},'x':5}",
    );
}

#[test]
fn a_member_that_is_skipped_at_its_default_keeps_what_is_unknown_in_it() {
    records! {
        #[derive(Default)]
        struct Limits { #[serde(default)] n: u32 }

        struct Doc {
            #[serde(default, skip_serializing_if = "is_default")]
            limits: Limits,
        }
    }
    let raise = |doc: &mut Doc| doc.limits.n += 1;
    becomes("{'limits':{'x':1}}", raise, "{'limits':{'x':1,'n':1}}");
    let reset = |doc: &mut Doc| doc.limits.n = 0;
    becomes("{'limits':{'n':5,'x':1}}", reset, "{'limits':{'x':1}}");
}

#[test]
fn an_alias_is_renamed_and_keeps_what_is_unknown_in_it() {
    records! {
        struct Doc {
            #[serde(alias = "count")]
            n: u32,
            #[serde(alias = "cols")]
            columns: Vec<Inner>,
            #[serde(alias = "nick", default, skip_serializing_if = "Option::is_none")]
            nickname: Option<String>,
        }

        struct Inner { #[serde(alias = "m")] n: u32 }
    }
    becomes(
        "{'count':1,'cols':[{'m':1,'count':7}],'nick':'a','m':8}",
        |doc: &mut Doc| (doc.n, doc.nickname) = (2, None),
        "{'m':8,'n':2,'columns':[{'count':7,'n':1}]}",
    );
    becomes(
        "{'n':1,'columns':[],'nick':null,'x':1}",
        |doc: &mut Doc| doc.nickname = Some("b".into()),
        "{'n':1,'columns':[],'x':1,'nickname':'b'}",
    );

    let many = |element: &str| vec![element; 2_000].join(",");
    becomes(
        &format!("{{'n':1,'columns':[{}]}}", many("{'m':1,'x':2}")),
        |doc: &mut Doc| doc.n = 2,
        &format!("{{'n':2,'columns':[{}]}}", many("{'x':2,'n':1}")),
    );
}

#[test]
fn flattened_members_belong_to_the_type() {
    records! {
        struct Nested { #[serde(flatten)] inner: N }

        struct Open { n: u32, #[serde(flatten)] rest: BTreeMap<String, serde_json::Value> }
    }
    becomes(
        "{'n':1,'x':1}",
        |v: &mut Nested| v.inner.n = 2,
        "{'n':2,'x':1}",
    );
    becomes(
        "{'n':1,'x':1,'y':18446744073709551617}",
        |v: &mut Open| drop(v.rest.remove("x")),
        "{'n':1,'y':18446744073709551617}",
    );
}

#[test]
fn a_new_variant_takes_nothing_of_the_old_one_for_its_own() {
    records! {
        enum External { A { n: u32 }, B { n: u32 } }

        #[serde(tag = "type")]
        enum Internal {
            A { n: u32 },
            B { #[serde(default, skip_serializing_if = "Option::is_none")] x: Option<u32> },
            #[serde(other)]
            Other,
        }

        #[serde(untagged)]
        enum Untagged { Both { x: u32, m: u32 }, N { n: u32 }, M { m: u32 } }
    }
    let stored = "{'A':{'n':1,'x':1}}";
    becomes(stored, |v| *v = External::A { n: 2 }, "{'A':{'n':2,'x':1}}");
    becomes(stored, |v| *v = External::B { n: 1 }, "{'B':{'n':1}}");
    let stored = "{'type':'A','n':1,'x':1,'y':2}";
    becomes(
        stored,
        |v| *v = Internal::B { x: None },
        "{'type':'B','y':2}",
    );
    becomes("{'n':1,'x':1}", |v| *v = Untagged::M { m: 1 }, "{'m':1}");
    let stored = "[{'type':'Newer','z':1}]";
    let push = |all: &mut Vec<Internal>| all.push(Internal::A { n: 1 });
    becomes(stored, push, "[{'type':'Newer','z':1},{'type':'A','n':1}]");
}

#[test]
fn sets_and_hash_maps_may_write_in_any_order() {
    let stored = "[{'n':3,'x':'c'},{'n':1,'x':'a'},{'n':2,'x':'b'}]";
    let remove = |set: &mut BTreeSet<N>| assert!(set.remove(&N { n: 2 }));
    becomes(stored, remove, "[{'n':1,'x':'a'},{'n':3,'x':'c'}]");

    let stored = format!("{{'a':{stored},'b':{stored}}}").replace('\'', "\"");
    let insert = |map: &mut HashMap<String, HashSet<N>>| {
        map.get_mut("a").unwrap().insert(N { n: 4 });
    };
    let merged = edited(&stored, insert).unwrap();
    for element in [
        r#"{"n":1,"x":"a"}"#,
        r#"{"n":2,"x":"b"}"#,
        r#"{"n":3,"x":"c"}"#,
    ] {
        assert_eq!(merged.matches(element).count(), 2, "{merged}");
    }
}

#[test]
fn elements_that_the_type_folds_or_skips_are_kept() {
    records! {
        #[serde(from = "Vec<Right>")]
        struct Known(Vec<Right>);
    }
    impl From<Vec<Right>> for Known {
        fn from(mut all: Vec<Right>) -> Known {
            all.retain(|right| *right != Right::Other);
            Known(all)
        }
    }
    let stored = "['Read','Audit','Export']";
    becomes(stored, |_: &mut BTreeSet<Right>| {}, stored);
    becomes(stored, |_: &mut Known| {}, stored);
    let expected = "['Read','Write','Audit','Export']";
    let grant = |set: &mut BTreeSet<Right>| assert!(set.insert(Right::Write));
    becomes(stored, grant, expected);
    becomes(
        stored,
        |list: &mut Known| list.0.push(Right::Write),
        expected,
    );
    let revoke = |set: &mut BTreeSet<Right>| assert!(set.remove(&Right::Other));
    becomes(stored, revoke, "['Read']");
}

#[test]
fn a_list_keeps_its_order_where_the_type_reads_two_values_as_one() {
    let stored = "['Audit','Other','Read']";
    becomes(stored, |_: &mut Vec<Right>| {}, stored);
    let grant = |all: &mut Vec<Right>| all.push(Right::Write);
    becomes(stored, grant, "['Audit','Other','Read','Write']");
}

#[test]
fn a_set_finds_its_elements_by_what_the_type_leaves_as_it_is() {
    becomes(
        "[{'right':'Audit','n':2,'x':'A'},{'right':'Export','n':1,'x':'B'}]",
        |set: &mut BTreeSet<Grant>| set.retain(|grant| grant.n == 2),
        "[{'right':'Audit','n':2,'x':'A'}]",
    );

    records! {
        #[derive(Eq, PartialOrd, Ord)]
        struct Peer {
            host: String,
            #[serde(default, skip_serializing_if = "Option::is_none")]
            port: Option<u16>,
        }
    }
    becomes(
        "[{'host':'a','port':1,'x':'A'},{'host':'a','x':'B'}]",
        |_: &mut BTreeSet<Peer>| {},
        "[{'host':'a','x':'B'},{'host':'a','port':1,'x':'A'}]",
    );
}

#[test]
fn an_unknown_variant_is_not_guessed_at_or_overwritten() {
    let stored = "['Read','Audit','Export']";
    is_unclear(stored, |all: &mut Vec<Right>| all.truncate(2));
    let replace = |all: &mut Vec<Right>| *all = vec![Right::Write];
    becomes(stored, replace, "['Write']");

    let stored = "[{'right':'Audit','n':1},{'right':'Read','n':2}]";
    is_unclear(stored, |all: &mut Vec<Grant>| {
        all[0].n = 3;
        all.push(all[0].clone());
        all.swap(0, 1);
    });
}

#[test]
fn an_id_that_is_made_up_at_each_reading_names_no_element() {
    fn random() -> u64 {
        fastrand::u64(..)
    }
    records! {
        struct Item {
            #[serde(default = "random")]
            id: u64,
            #[serde(default = "random")]
            at: u64,
            n: u32,
        }
    }
    let stored = r#"[{"n":1,"x":"A"},{"n":2,"x":"B"}]"#;
    let merged = edited(stored, |_: &mut Vec<Item>| {}).unwrap();
    assert!(merged.contains(r#"{"n":1,"x":"A","#), "{merged}");
    assert!(merged.contains(r#"{"n":2,"x":"B","#), "{merged}");
}

#[test]
fn a_clock_that_ticks_during_a_merge_loses_nothing() {
    static READS_BEFORE_TICK: AtomicI32 = AtomicI32::new(0);
    fn now() -> u8 {
        1 + u8::from(READS_BEFORE_TICK.fetch_sub(1, Ordering::Relaxed) <= 0)
    }
    records! {
        struct Seen {
            #[serde(skip_deserializing, default = "now")]
            at: u8,
            #[serde(alias = "m")]
            n: u32,
        }
    }
    for reads in 0..12 {
        READS_BEFORE_TICK.store(reads, Ordering::Relaxed);
        let new = br#"{"at":0,"n":2}"#.to_vec();
        match Json::<Seen>::merge(br#"{"m":1,"x":1}"#, new) {
            Ok(merged) => assert_eq!(merged, br#"{"x":1,"at":0,"n":2}"#, "after {reads}"),
            Err(error) => assert!(error.to_string().contains("does not read back"), "{error}"),
        }
    }
}

#[test]
fn in_a_large_document_a_removal_costs_nothing_else() {
    records! {
        #[derive(Default)]
        struct Limits { #[serde(default)] n: u32 }

        struct Doc {
            #[serde(default, skip_serializing_if = "Option::is_none")]
            gone: Option<N>,
            #[serde(default, skip_serializing_if = "is_default")]
            limits: Limits,
            users: BTreeMap<String, N>,
            prices: BTreeMap<String, f32>,
        }
    }
    let members = |value: &str| {
        let members: Vec<_> = (100..200).map(|key| format!("'{key}':{value}")).collect();
        members.join(",")
    };
    let (users, prices) = (members("{'n':1,'x':2}"), members("0.12345678901234567890"));
    let rest = format!("'prices':{{{prices}}},'x':'{}'", "x".repeat(100_000));
    becomes(
        &format!("{{'gone':{{'n':1,'x':1}},'limits':{{'n':1,'x':1}},'users':{{{users}}},{rest}}}"),
        |doc: &mut Doc| {
            (doc.gone, doc.limits.n) = (None, 0);
            doc.users.clear();
        },
        &format!("{{'limits':{{'x':1}},'users':{{}},{rest}}}"),
    );
}

#[test]
fn a_type_that_never_writes_the_same_twice_fails_rather_than_loses_members() {
    fn stamp<S: serde::Serializer>(_: &u64, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u64(fastrand::u64(..))
    }
    records! {
        struct Stamped { #[serde(serialize_with = "stamp")] at: u64 }
    }
    let merge = |old: &str| Json::<Stamped>::merge(old.as_bytes(), br#"{"at":2}"#.to_vec());
    let error = merge(r#"{"at":1,"x":1}"#).unwrap_err().to_string();
    assert!(error.contains("does not read back"), "{error}");
    assert_eq!(merge(r#"{"at":1}"#).unwrap(), br#"{"at":2}"#);
}

const COLUMNS: &str = "[{'name':'a','width':1,'x':'A'},{'name':'b','width':2,'x':'B'}]";

#[test]
fn unknown_members_follow_their_element() {
    becomes(
        COLUMNS,
        |all: &mut Vec<Column>| {
            all.reverse();
            (all[0].width, all[1].width) = (1, 2);
            all.insert(
                1,
                Column {
                    name: "c".into(),
                    width: 3,
                },
            );
        },
        "[{'name':'b','width':1,'x':'B'},{'name':'c','width':3},{'name':'a','width':2,'x':'A'}]",
    );
    becomes(
        COLUMNS,
        |all: &mut Vec<Column>| all[0].name = "z".into(),
        "[{'name':'z','width':1,'x':'A'},{'name':'b','width':2,'x':'B'}]",
    );
    becomes(
        COLUMNS,
        |all: &mut Vec<Column>| {
            all.remove(0);
            all.push(Column {
                name: "c".into(),
                width: 3,
            });
        },
        "[{'name':'b','width':2,'x':'B'},{'name':'c','width':3}]",
    );
    becomes(
        "[{'host':'a','load':1,'x':'A'},{'host':'b','load':2,'x':'B'}]",
        |all: &mut Vec<Load>| all.iter_mut().for_each(|host| host.load += 1),
        "[{'host':'a','load':2,'x':'A'},{'host':'b','load':3,'x':'B'}]",
    );
    becomes(
        "[{'n':0,'x':'A'},{'n':1,'x':'B'},{'n':1,'x':'C'}]",
        |all: &mut Vec<N>| all[0].n = 1,
        "[{'n':1,'x':'A'},{'n':1,'x':'B'},{'n':1,'x':'C'}]",
    );
    let replace = |all: &mut Vec<Row>| all[0] = Row { id: 2, n: 2 };
    becomes("[{'id':1,'n':1,'x':'A'}]", replace, "[{'id':2,'n':2}]");
}

#[test]
fn an_unclear_change_of_an_array_fails_only_if_members_would_be_lost() {
    let collapse = |all: &mut Vec<Column>| {
        *all = vec![Column {
            name: "c".into(),
            width: 3,
        }]
    };
    is_unclear(COLUMNS, collapse);
    let plain = "[{'name':'a','width':1},{'name':'b', 'width':2}]";
    becomes(plain, collapse, "[{'name':'c','width':3}]");

    is_unclear(COLUMNS, |all: &mut Vec<Column>| {
        all[0].name = "z".into();
        all.reverse();
    });
    is_unclear(
        "[{'host':'a','load':1,'x':'A'},{'host':'b','load':2,'x':'B'}]",
        |all: &mut Vec<Load>| (all[0].load, all[1].load) = (2, 1),
    );

    let pop = |all: &mut Vec<N>| assert!(all.pop().is_some());
    is_unclear("[{'n':1,'x':'A'},{'n':1,'x':'B'}]", pop);
    becomes(
        "[{'n':1,'x':'A'},{'n':1,'x':'A'}]",
        pop,
        "[{'n':1,'x':'A'}]",
    );
}
