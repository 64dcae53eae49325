//! Random input, on which the macros must neither panic nor hang.

use fastrand::Rng;

use super::expand;
use crate::Macro;
use crate::audience::Audience;
use crate::syntax::Dialect;

const TOKENS: &str = r##"
    if else put delete get keys count revision run for in when let match prefix range absent exists unchanged since
    value version modrev createrev lease ttl keep returning prev as at limit order by key asc desc where and or not is
    then k v None true self r#type Vec unsafe async move mut _ => ; , && || ! = == != < <= > >= .. ..= ... . :: : & | + -
    * ? -> << >> # $ @ 'a 0 1 -1 0.5 340282366920938463463374607431768211456 'c' "" "/k" "{k}" "{k.0:>w$}" "{" "}" "{}"
    "{é.self}" "{k.r#x}" "{_}" "{k:é<}" "{Self.0.00}" "k"absent r"{" b"\xff" b"" c"k" ( ( ) ) { { } } [ ]
"##;

const VALID: [&str; 6] = [
    r#"if "/k" absent && c modrev == r => put "/k" = v lease l returning prev as u8 , delete c ; else => get "/{k}" at 5"#,
    r#"if ! ( a value >= "x" || prefix p exists ) => ( ) ; else if range ( a .. ) version < 2 => revision ; else => run t"#,
    "if for ( k , e ) in seen { k unchanged since e } && when let Some ( l ) = x { k lease == l } => { if f => count k }",
    "match x { A ( k ) if k . ok ( ) => { put k keep value keep lease } , _ => { } } , keys range a ..= b limit 1",
    "if when a { k exists } else { j absent } => when let A ( k ) = x { get k } else when b { put k = v ttl d } else { }",
    "get prefix < T as U > :: K as Vec < u8 > order by modrev desc where modrev > f :: < A , B > ( ) ? . await && createrev <= 1",
];

/// The words as source, with their brackets made to match.
fn balanced(words: &[&str]) -> String {
    let (mut source, mut open) = (Vec::new(), Vec::new());
    for word in words {
        match *word {
            "(" => open.push(")"),
            "{" => open.push("}"),
            "[" => open.push("]"),
            ")" | "}" | "]" => {
                source.extend(open.pop());
                continue;
            }
            _ => {}
        }
        source.push(*word);
    }
    source.extend(open.into_iter().rev());
    source.join(" ")
}

/// Whether `source` was accepted as an etcd transaction.
fn feed(source: &str) -> bool {
    let run = || {
        super::run(Macro::Cond, Dialect::Etcd, Audience::Compiler, source);
        super::run(Macro::Txn, Dialect::Etcd, Audience::Editor, source);
        expand(Dialect::Redis, source);
        !expand(Dialect::Etcd, source)
            .to_string()
            .contains("compile_error")
    };
    std::panic::catch_unwind(run).unwrap_or_else(|_| panic!("it panicked on: {source}"))
}

/// How many random inputs a test tries. `.ci/run` sets `TXN_FULL`.
fn cases() -> usize {
    std::env::var_os("TXN_FULL").map_or(2000, |_| 10_000)
}

#[test]
fn token_soup_gets_an_answer() {
    let (mut rng, tokens) = (Rng::with_seed(1), Vec::from_iter(TOKENS.split_whitespace()));
    let refused = (0..cases()).filter(|_| {
        let head = rng.choice(["if", "put", "get", "delete", "for", "match", ""]);
        let words: Vec<&str> = head
            .into_iter()
            .chain((0..rng.usize(..16)).map(|_| tokens[rng.usize(..tokens.len())]))
            .collect();
        !feed(&balanced(&words))
    });
    assert!(refused.count() > cases() / 10 * 9);
}

#[test]
fn mutated_transactions_get_an_answer() {
    let (mut rng, tokens) = (Rng::with_seed(2), Vec::from_iter(TOKENS.split_whitespace()));
    assert!(VALID.into_iter().all(feed));
    let accepted = (0..cases()).filter(|case| {
        let mut words: Vec<&str> = VALID[case % VALID.len()].split(' ').collect();
        for _ in 0..rng.u8(1..4) {
            let (at, other, token) = (
                rng.usize(..words.len()),
                rng.usize(..words.len()),
                tokens[rng.usize(..tokens.len())],
            );
            match rng.u8(..5) {
                0 if words.len() > 1 => drop(words.remove(at)),
                1 => words.insert(at, token),
                2 => words.swap(at, other),
                3 => words.truncate(at + 1),
                _ => words[at] = token,
            }
        }
        feed(&balanced(&words))
    });
    assert!((cases() / 100..cases() / 2).contains(&accepted.count()));
}

#[test]
fn long_and_deep_input_does_not_exhaust_the_stack() {
    assert!(feed(&format!("if {}k", "!".repeat(20_000))));
    assert!(feed(&format!("if a{}", " && a".repeat(5000))));
    assert!(!feed(&format!(
        "if a => (){}",
        "; else if a => ()".repeat(5000)
    )));
    assert!(feed(&format!("if {}a{}", "(".repeat(32), ")".repeat(32))));
    assert!(!feed(&format!(
        "if {}a{}",
        "(".repeat(500),
        ")".repeat(500)
    )));
}
