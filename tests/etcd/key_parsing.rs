//! A declared key and its parts stand for each other, or the key is refused.

use std::fmt::{Debug, Display};
use std::net::Ipv4Addr;

use fastrand::Rng;
use support::{assert_invalid, setting};
use txn_runtime::{AsKey, keys, txn};

type Id = u64;

keys! {
    /// Patterns that make parsing hard.
    #[derive(PartialOrd)]
    pub enum Awkward {
        /// Each part ends at a separator.
        #[derive(PartialOrd)]
        Plain { /** A segment. */ a: String, b: String } = "p/{a}/{b:%}" => u8;
        #[derive(PartialOrd)]
        Dashed { a: String, b: String, n: i8 } = "d/{a}-{b:%}-{n}" => u8;
        #[derive(PartialOrd)]
        Pathed { root: String, a: String, n: u8 } = "r/{root..}/{a}0{n:02}" => u8;
        #[derive(PartialOrd)]
        Numbers { a: u8, b: i16, c: i8, d: u16 } = "n/{a}1{b:04}-{c:x}/{d:#06X}" => u8;
        #[derive(PartialOrd)]
        Typed { r#type: Ipv4Addr, key: String, id: Id } = "t/{type}-{key}-{id:03}" => u8;
        #[derive(PartialOrd)]
        #[shadows(Plain)]
        Special { a: String } = "p/{a}/0" => u8;
        #[cfg(any())]
        #[shadows(Plain)]
        Disabled = "p/a/a" => Missing;
    }
}

const PIECES: [&str; 14] = [
    "a", "é", "/", ":", "-", "-", "0", "0", "1", "25", "%", "%2F", "%2f", "\0",
];

fn text(rng: &mut Rng, most_pieces: usize) -> String {
    let length = rng.usize(..=most_pieces);
    (0..length)
        .map(|_| PIECES[rng.usize(..PIECES.len())])
        .collect()
}

/// The bytes that would be sent for `key`.
fn sent(key: &impl AsKey) -> Result<Vec<u8>, txn_runtime::Error> {
    let (mut request, _) = txn! { if key absent }.into_request()?;
    Ok(request.compare.remove(0).key)
}

/// Whether `key` is accepted. If so, it must be `expected`, and must parse back.
fn comes_back<K: AsKey + Debug + Display>(
    key: K,
    wrap: fn(K) -> Awkward,
    expected: String,
) -> bool {
    let shown = key.to_string();
    let Ok(bytes) = sent(&key) else {
        assert_invalid(sent(&key), "");
        return false;
    };
    assert_eq!((&bytes[..], &shown), (expected.as_bytes(), &expected));
    assert_eq!(Awkward::parse(bytes), Some(wrap(key)));
    true
}

#[test]
fn any_parts_come_back_from_their_key_or_are_refused() {
    let mut rng = Rng::with_seed(setting("TXN_SEED", 1));
    let mut accepted = [0; 5];
    const CASES: usize = 3000;
    for _ in 0..CASES {
        let (a, b) = (text(&mut rng, 3), text(&mut rng, 3));
        let escaped = b
            .replace('%', "%25")
            .replace('/', "%2F")
            .replace(':', "%3A");
        let (n, m, wide, ip) = (
            rng.u8(..),
            rng.i8(..),
            rng.i16(..) >> rng.u8(..16),
            Ipv4Addr::from(rng.u32(..)),
        );
        let d = wide.cast_unsigned();
        let outcomes = [
            comes_back(
                Plain::new(&a, &b),
                Awkward::Plain,
                format!("p/{a}/{escaped}"),
            ),
            comes_back(
                Dashed::new(&a, &b, m),
                Awkward::Dashed,
                format!("d/{a}-{escaped}-{m}"),
            ),
            comes_back(
                Pathed::new(&a, &b, n),
                Awkward::Pathed,
                format!("r/{a}/{b}0{n:02}"),
            ),
            comes_back(
                Numbers::new(n, wide, m, d),
                Awkward::Numbers,
                format!("n/{n}1{wide:04}-{m:x}/{d:#06X}"),
            ),
            comes_back(
                Typed::new(ip, &a, n.into()),
                Awkward::Typed,
                format!("t/{ip}-{a}-{n:03}"),
            ),
        ];
        let is_segment = !a.is_empty() && !a.contains('/');
        assert_eq!(
            outcomes[0],
            is_segment && !b.is_empty() && b != "0",
            "{a:?} {b:?}"
        );
        assert_eq!(outcomes[4], is_segment, "{a:?}");
        accepted
            .iter_mut()
            .zip(outcomes)
            .for_each(|(count, is_accepted)| *count += usize::from(is_accepted));
    }
    assert!(
        accepted
            .iter()
            .all(|count| (CASES / 4..CASES).contains(count)),
        "{accepted:?}"
    );
}

#[test]
fn a_key_parses_just_if_some_parts_write_it() {
    let mut rng = Rng::with_seed(setting("TXN_SEED", 1));
    let mut parsed = 0;
    for _ in 0..20_000 {
        let rest = text(&mut rng, 9) + ["", "-1", "/a001"][rng.usize(..3)];
        let cuts = |literal| {
            rest.match_indices(literal)
                .map(|(at, _)| (&rest[..at], &rest[at + 1..]))
        };
        let is_segment = |text: &str| !text.is_empty() && !text.contains('/');
        let is_pathed = cuts("/").any(|(_, tail)| {
            let is_number =
                |text: &str| text.parse::<u8>().is_ok_and(|n| format!("{n:02}") == text);
            tail.match_indices('0')
                .any(|(at, _)| is_segment(&tail[..at]) && is_number(&tail[at + 1..]))
        });
        assert_eq!(
            Pathed::parse(format!("r/{rest}")).is_some(),
            is_pathed,
            "{rest:?}"
        );

        for key in ["p", "d", "r"].map(|start| format!("{start}/{rest}")) {
            if let Some(entry) = Awkward::parse(&key) {
                assert_eq!(entry.to_string(), key);
                parsed += 1;
            }
        }
    }
    assert!(parsed > 5000, "{parsed}");
}

#[test]
fn a_key_that_would_be_written_otherwise_does_not_parse() {
    assert_eq!(Dashed::parse("d/a-b-7"), Some(Dashed::new("a", "b", 7)));
    for key in [
        "d/a-b-007",
        "d/a-b-+7",
        "d/a-b-128",
        "d/a-b-7 ",
        "d/a-%41-7",
        "d/a-%2f-7",
        "d/a-:-7",
        "d/-b-7",
        "d/",
    ] {
        assert_eq!(Awkward::parse(key), None, "{key}");
    }
    assert_eq!(Awkward::parse(b"p/\xff/a"), None);
    assert_eq!(Awkward::parse("n/11-000-0/0x0000"), None);
    assert_eq!(Awkward::parse("t/1.2.3.4-a-7"), None);
}

#[test]
fn each_refusal_says_what_is_wrong() {
    assert_invalid(
        sent(&Plain::new("a/b", "c")),
        "`Plain` is refused: `{a}` in a key must be one segment",
    );
    assert_invalid(sent(&Plain::new("a", "0")), "belongs to `Special`");
    let misread = Dashed::new("a-b", "c", 1);
    assert_invalid(
        sent(&misread),
        r#"parses back as `Dashed { a: "a", b: "b-c", n: 1 }`"#,
    );
    assert_invalid(
        txn! { delete prefix "{misread..}/" }.into_request(),
        "parses back",
    );
}

/// A search that went back over the key for each dash would not end within the suite's time.
#[test]
fn a_key_of_a_mebibyte_is_parsed_in_one_pass() {
    let dashes = "-".repeat(1 << 20);
    assert_eq!(Awkward::parse(format!("d/{dashes}x")), None);
    assert_eq!(
        Dashed::parse(format!("d/{dashes}7")).map(|key| key.a),
        Some("-".to_owned())
    );
    assert_eq!(
        Awkward::parse(format!("d/a-%{dashes}7")).map(|_| ()),
        Some(())
    );
    assert_eq!(Awkward::parse(format!("d/{dashes}%-7")), None);
    assert_eq!(Awkward::parse(format!("t/{dashes}007")), None);

    let folders = "000/".repeat(1 << 18);
    assert_eq!(
        Pathed::parse(format!("r/{folders}a007")).map(|key| key.n),
        Some(7)
    );
}
