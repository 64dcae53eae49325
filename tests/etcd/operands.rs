//! How Rust expressions are read and evaluated.

use std::cell::RefCell;
use std::rc::Rc;

use txn_runtime::{Text, Txn, txn};

#[track_caller]
fn prints<R>(txn: Txn<R>, expected: &str) {
    assert_eq!(format!("{txn:#}"), expected);
}

#[test]
fn each_operand_runs_once_in_source_order_in_both_arms() {
    let log = RefCell::new(String::new());
    let note = |name: &'static str| {
        log.borrow_mut().push_str(name);
        name
    };
    let number = |name| i64::from(note(name).as_bytes()[0]);
    let _ = txn! {
        if true || note("a") value == note("b") && range note("c")..note("d") modrev > number("e")
            => put note("f") = note("g") lease number("h"), get prefix note("i") where modrev > number("j") at number("k");
        else if note("l") absent => for name in [note("m")] { delete name }, delete note("n");
        else => run { note("o"); txn! { () } }
    };
    assert_eq!(*log.borrow(), "abcdefghijklmno");
}

#[test]
fn a_string_literal_interpolates_and_a_raw_one_does_not() {
    struct Queue {
        root: String,
        pair: (u8, u8),
    }
    impl Queue {
        fn push(&self, n: u64, width: usize) -> Txn<()> {
            txn! { put "{self.root..}/q/{n:04}/{self.pair.1:>width$}" = "{{{n:#x}}}", put r"{n}" = br#"{"n":1}"# }
        }
    }
    let queue = Queue {
        root: "/{r}".to_owned(),
        pair: (1, 2),
    };
    prints(
        queue.push(42, 3),
        r#"put "/{{r}}/q/0042/  2" = "{{0x2a}}", put "{{n}}" = "{{\"n\":1}}""#,
    );
    let r#type = "t";
    prints(txn! { put "{type}" = "{{}}" }, r#"put "t" = "{{}}""#);
}

#[test]
fn variables_may_be_named_like_keywords() {
    let (key, value, keys, count, put, get, absent, exists) =
        ("k", "v", "ks/", "c", "p", "g", "a", "e");
    let (prefix, range, lease, version, revision, at, limit) = ("px/", "r", 1, 2, 3, 4, 5_usize);
    prints(
        txn! {
            if key value == value && value version == version && absent absent && exists exists && (prefix) lease == lease
            => put put = put lease lease, get get at at, count count at revision, keys prefix keys limit limit,
               delete prefix prefix, get (range), revision
        },
        concat!(
            r#"if "k" value == "v" && "v" version == 2 && "a" absent && "e" exists && "px/" lease == 1 => put "p" = "p" lease 1, "#,
            r#"get "g" at 4, count "c" at 3, keys prefix "ks/" limit 5, delete prefix "px/", get "r", revision"#
        ),
    );
}

#[test]
fn an_operand_is_any_expression_with_a_clear_end() {
    trait Named {
        const KEY: &str;
    }
    impl<A, B> Named for (A, B) {
        const KEY: &str = "named";
    }
    struct Point {
        x: i64,
    }
    let (n, small, flag) = (6_i64, 2_u8, true);
    prints(
        txn! {
            if <(u8, u8) as Named>::KEY modrev > -n + 4 * 2 && "a" version < n << 1 | 1 && { n > 5 } && !!flag
                && ["b"][0] createrev == Point { x: 9 }.x && ("c") lease == (small as i64)
            => put format!("{n}") = "7".parse::<u8>().unwrap(), put "d" = Text::<f32>(0.5), put "e" = (if flag { 1 } else { 2 })
        },
        concat!(
            r#"if "named" modrev > 2 && "a" version < 13 && "b" createrev == 9 && "c" lease == 2 "#,
            r#"=> put "6" = "7", put "d" = "0.5", put "e" = "1""#
        ),
    );
}

#[test]
fn a_macro_rules_fragment_is_one_atom() {
    macro_rules! write {
        ($key:expr, $literal:literal, $n:expr, $kind:ty, $flag:expr) => {
            txn! { if !$flag && $key modrev == $n * 2 => put $literal = $n, get $key as $kind }
        };
    }
    let (prefix, id) = ("k", 7);
    prints(
        write!(prefix, "/{id}", 1 + 2, String, id == 1 || id == 2),
        r#"if "k" modrev == 6 => put "/7" = "3", get "k""#,
    );

    macro_rules! beside_own_key {
        ($theirs:ident) => {{
            let key = "ours";
            txn! { put key = 1, put $theirs = 2 }
        }};
    }
    let key = "theirs";
    prints(
        beside_own_key!(key),
        r#"put "ours" = "1", put "theirs" = "2""#,
    );
}

#[tokio::test]
async fn question_marks_and_awaits_work_in_a_spawned_task() {
    let task = tokio::spawn(async {
        let later = async |text: &'static str| text;
        let built = txn! { if "/{}".replace("{}", "a") absent => put Rc::<str>::from("k") = later("5").await.parse::<u8>()? };
        Ok::<_, std::num::ParseIntError>(built)
    });
    prints(
        task.await.unwrap().unwrap(),
        r#"if "/a" absent => put "k" = "5""#,
    );
}
