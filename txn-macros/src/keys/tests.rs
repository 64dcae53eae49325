//! The overlap check against a search of every short key, and input that is cut off anywhere.

use std::collections::BTreeSet;

use fastrand::Rng;
use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};

use super::overlap::Shape;
use super::{parse, pattern};
use crate::errors::Errors;
use crate::syntax::Dialect;

/// Every key of up to this many bytes is tried.
const LONGEST: usize = 5;
const ALPHABET: [char; 7] = ['/', '-', 'a', '0', '2', '5', '%'];

/// A piece of a pattern. For a part it has the type, the format, and which texts it can be.
#[derive(Clone, Copy)]
enum Piece {
    Text(&'static str),
    Part(&'static str, &'static str, fn(&str) -> bool),
}

const TEXTS: [&str; 9] = ["/", "/", "-", "a", "/a", "0", "25", "/2/", "%"];
const PARTS: [Piece; 8] = [
    Piece::Part("String", "", |text| !text.is_empty() && !text.contains('/')),
    Piece::Part("String", "..", |_| true),
    Piece::Part("String", ":%", |text| {
        let mut escapes = text.split('%').skip(1);
        let is_escape = |rest: &str| ["25", "2F", "3A"].iter().any(|code| rest.starts_with(code));
        !text.is_empty() && !text.contains('/') && escapes.all(is_escape)
    }),
    Piece::Part("u8", "", |text| {
        text.parse::<u8>().is_ok_and(|n| n.to_string() == text)
    }),
    Piece::Part("i8", "", |text| {
        text.parse::<i8>().is_ok_and(|n| n.to_string() == text)
    }),
    Piece::Part("u8", ":02", |text| {
        text.parse::<u8>().is_ok_and(|n| format!("{n:02}") == text)
    }),
    Piece::Part("i8", ":04", |text| {
        text.parse::<i8>().is_ok_and(|n| format!("{n:04}") == text)
    }),
    Piece::Part("u8", ":x", |text| {
        u8::from_str_radix(text, 16).is_ok_and(|n| format!("{n:x}") == text)
    }),
];

/// Every way to divide `key` among `pieces`, as the places where they end.
fn divisions(pieces: &[Piece], key: &str, start: usize) -> Vec<Vec<usize>> {
    let Some((first, rest)) = pieces.split_first() else {
        return Vec::from_iter((start == key.len()).then(Vec::new));
    };
    let fits = |end: &usize| match first {
        Piece::Text(text) => key[start..*end] == **text,
        Piece::Part(.., is_text) => is_text(&key[start..*end]),
    };
    let with_end = |end| {
        divisions(rest, key, end)
            .into_iter()
            .map(move |ends| [vec![end], ends].concat())
    };
    (start..=key.len())
        .filter(fits)
        .flat_map(with_end)
        .collect()
}

struct Case {
    pieces: Vec<Piece>,
    source: String,
    pattern: pattern::Pattern,
}

impl Case {
    /// A pattern of text and parts in turn, unless the macro refuses it.
    fn random(rng: &mut Rng) -> Option<Case> {
        let first = rng.usize(..2);
        let pieces: Vec<Piece> = (first..first + rng.usize(1..=3))
            .map(|index| match index % 2 {
                0 => Piece::Text(TEXTS[rng.usize(..TEXTS.len())]),
                _ => PARTS[rng.usize(..PARTS.len())],
            })
            .collect();
        let (mut fields, mut text) = (String::new(), String::new());
        for (index, piece) in pieces.iter().enumerate() {
            match piece {
                Piece::Text(literal) => text += literal,
                Piece::Part(ty, format, _) => {
                    fields += &format!("p{index}: {ty},");
                    text += &format!("{{p{index}{format}}}");
                }
            }
        }
        let source = format!("enum K {{ E {{ {fields} }} = {text:?} => u8; }}");
        let errors = Errors::default();
        let keyspace = parse::keyspace(source.parse().unwrap(), &errors).unwrap();
        let pattern = pattern::of(&keyspace.entries[0], Dialect::Etcd, &errors);
        pattern.is_sound.then_some(Case {
            pieces,
            source,
            pattern,
        })
    }

    fn shape(&self) -> Shape {
        Shape::of(&self.pattern, self.pattern.parts.len())
    }

    fn matches(&self, key: &str) -> bool {
        !divisions(&self.pieces, key, 0).is_empty()
    }
}

#[test]
fn overlaps_agree_with_a_search_of_every_short_key() {
    let mut keys: Vec<String> = ALPHABET.iter().map(char::to_string).collect();
    for index in 0.. {
        if keys[index].len() == LONGEST {
            break;
        }
        let longer = ALPHABET.map(|c| format!("{}{c}", keys[index]));
        keys.extend(longer);
    }
    let mut rng = Rng::with_seed(1);
    let cases: Vec<Case> = (0..70).filter_map(|_| Case::random(&mut rng)).collect();
    let matched = |case: &Case| {
        keys.iter()
            .map(String::as_str)
            .filter(|key| case.matches(key))
            .collect()
    };
    let matched: Vec<BTreeSet<&str>> = cases.iter().map(matched).collect();

    let (mut overlapping, mut apart) = (0, 0);
    for (ours, our_keys) in cases.iter().zip(&matched) {
        for (theirs, their_keys) in cases.iter().zip(&matched) {
            let pair = format!("{} and {}", ours.source, theirs.source);
            let (our_shape, their_shape) = (ours.shape(), theirs.shape());
            match our_shape.shared_key(&their_shape) {
                Some(key) => {
                    assert!(ours.matches(&key) && theirs.matches(&key), "{key}: {pair}");
                    overlapping += 1;
                }
                None => {
                    assert_eq!(our_keys.intersection(their_keys).next(), None, "{pair}");
                    apart += 1;
                }
            }
            if !(our_shape.may_start(&their_shape) && our_shape.starts(&their_shape)) {
                let is_under =
                    |key: &&&str| (1..=key.len()).any(|end| our_keys.contains(&key[..end]));
                assert_eq!(their_keys.iter().find(is_under), None, "{pair}");
            }
        }
    }
    assert!(
        overlapping > 500 && apart > 500,
        "{overlapping} and {apart}"
    );
}

fn expand(source: &str) -> String {
    super::run(Dialect::Etcd, format!("rt {source}").parse().unwrap()).to_string()
}

#[test]
fn an_integer_overlaps_only_what_it_can_print() {
    let overlaps = |ty: &str, format: &str, text: &str| {
        let source = format!(
            "enum K {{ A {{ n: {ty} }} = \"/{{n{format}}}\" => u8; B = \"/{text}\" => u8; }}"
        );
        expand(&source).contains("matches both")
    };
    let printed = [
        ("u64", "", "18446744073709551615", "18446744073709551616"),
        ("i64", "", "-9223372036854775808", "9223372036854775808"),
        ("u128", ":x", &"f".repeat(32), &"f".repeat(33)),
        ("i32", "", "0", "-0"),
        ("u32", ":010", "0000000007", "007"),
        ("u16", ":#06X", "0x00FF", "0x00ff"),
        ("i8", ":b", "11111111", "-1"),
    ];
    for (ty, format, is_printed, is_not) in printed {
        assert!(overlaps(ty, format, is_printed), "{is_printed}");
        assert!(!overlaps(ty, format, is_not), "{is_not}");
    }
}

#[test]
fn a_listing_is_mixed_if_its_prefix_holds_more_than_it_lists() {
    // For each listing of the first entry, whether it is alone.
    let alone = |entries: &str| -> Vec<bool> {
        let errors = Errors::default();
        let source = format!("enum K {{ {entries} }}").parse().unwrap();
        let entries = parse::keyspace(source, &errors).unwrap().entries;
        let patterns: Vec<_> = entries
            .iter()
            .map(|entry| pattern::of(entry, Dialect::Etcd, &errors))
            .collect();
        super::relations::of(&entries, &patterns, &errors)
            .remove(0)
            .is_alone
    };
    let table = r#"T { t: u64, name: String } = "/t/{t}/table/{name}" => u8;"#;
    assert_eq!(alone(table), [true, true]);
    assert_eq!(alone(&format!(r#"{table} Root = "/t/";"#)), [true, true]);
    assert_eq!(
        alone(&format!(r#"{table} Tenant {{ t: u64 }} = "/t/{{t}}";"#)),
        [false, true]
    );
    assert_eq!(
        alone(&format!(r#"{table} Lock = "/t/7/table/a/b" => u8;"#)),
        [false, false]
    );
    let tablet = r#"T { cell: String, uid: u32, f: String } = "t/{cell}-{uid:010}/{f}" => u8;"#;
    assert_eq!(alone(tablet), [true, false, true]);
    assert_eq!(
        alone(r#"T { a: i8, b: u8 } = "{a}-{b}" => u8;"#),
        [true, true]
    );
    assert_eq!(
        alone(r#"T { a: String, b: u8 } = "{a..}/x/{b}" => u8;"#),
        [true, false]
    );
}

/// Each way to cut `tokens` short, also inside a group.
fn beginnings(tokens: TokenStream) -> Vec<TokenStream> {
    let trees: Vec<TokenTree> = tokens.into_iter().collect();
    let mut all = Vec::new();
    for (index, tree) in trees.iter().enumerate() {
        let before = || trees[..index].iter().cloned();
        all.push(before().collect());
        if let TokenTree::Group(group) = tree
            && group.delimiter() == Delimiter::Brace
        {
            let cut = |inside| {
                before()
                    .chain([Group::new(Delimiter::Brace, inside).into()])
                    .collect()
            };
            all.extend(beginnings(group.stream()).into_iter().map(cut));
        }
    }
    all
}

#[test]
fn a_half_typed_entry_leaves_the_others_and_gets_few_errors() {
    let typed = r#"#[shadows(First)] Table { tenant: u64, name: String } = "/t/{tenant}/{name:%}" => Json<Info>;"#;
    for half in beginnings(typed.parse().unwrap()) {
        for end in ["", ";"] {
            let source = format!(
                r#"enum K {{ First = "/a" => u8; {half} {end} Last {{ n: u8 }} = "/z/{{n}}" => u8; }}"#
            );
            let expansion = expand(&source);
            assert!(syn::parse_file(&expansion).is_ok(), "{source}");
            assert!(
                expansion.contains("struct First") && expansion.contains("struct Last"),
                "{source}"
            );
            assert!(
                expansion.matches("compile_error").count() <= 3,
                "{source}: {expansion}"
            );
        }
    }
}
