//! Keys, typed keys and codecs. The bytes here are what users have stored, and must never change.

use std::borrow::Cow;
use std::net::Ipv4Addr;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use support::spy::Spy;
use support::{TestResult, assert_fails, etcd};
use txn_runtime::{
    AsKey, BigEndian, BoxError, Branch, Decode, Encode, Entry, ErrorKind, Json, Key, KeyFor,
    Outcome, Text, Txn, txn,
};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Config {
    replicas: u8,
}

#[track_caller]
fn stored_as<T: Encode + Decode + PartialEq + std::fmt::Debug>(value: T, bytes: &[u8]) {
    assert_eq!(value.encode().unwrap(), bytes);
    assert_eq!(T::decode(bytes.to_vec()).unwrap(), value);
}

#[test]
fn encodings_are_fixed() {
    stored_as("é".to_owned(), b"\xc3\xa9");
    stored_as(vec![0_u8, 255], b"\0\xff");
    stored_as([1_u8, 2], b"\x01\x02");
    stored_as(Bytes::from_static(b"b"), b"b");
    stored_as(-12_i64, b"-12");
    stored_as(u128::MAX, b"340282366920938463463374607431768211455");
    stored_as(true, b"true");
    stored_as(Text(Ipv4Addr::LOCALHOST), b"127.0.0.1");
    stored_as(BigEndian(258_u64), b"\0\0\0\0\0\0\x01\x02");
    stored_as(BigEndian(-2_i64), b"\xff\xff\xff\xff\xff\xff\xff\xfe");
    stored_as(Json(Config { replicas: 3 }), br#"{"replicas":3}"#);
}

#[test]
fn numbers_decode_with_blanks_around_them_and_nothing_else() {
    assert_eq!(u8::decode(b" 5\r\n".to_vec()).unwrap(), 5);
    assert!(bool::decode(b"true\n".to_vec()).unwrap());
    for bad in [&b""[..], b"5 5", b"256", b"-1", b"\xff"] {
        assert!(u8::decode(bad.to_vec()).is_err(), "{bad:?}");
    }
}

/// What shells and editors put before and after a value.
const PADDING: [(&str, &str); 7] = [
    ("", "\n"),
    ("", "\r\n"),
    ("", " \r\n"),
    (" \t", " \n\n"),
    ("\u{a0}", "\u{a0}"),
    ("\u{feff}", ""),
    ("\u{feff}", "\r\n"),
];

#[track_caller]
fn reads_padded<T: Decode + PartialEq + std::fmt::Debug>(text: &str, value: T) {
    for (before, after) in PADDING {
        let stored = format!("{before}{text}{after}");
        let read = T::decode(stored.clone().into()).map_err(|error| error.to_string());
        assert_eq!(read.as_ref(), Ok(&value), "{stored:?}");
    }
}

/// Checks that `stored` is no `T`, and that the error has `words` but not the value's "4711".
#[track_caller]
fn refused_naming<T: Decode + std::fmt::Debug>(stored: impl AsRef<[u8]>, words: &str) {
    let error = T::decode(stored.as_ref().to_vec()).unwrap_err();
    assert!(
        error.to_string().contains(words),
        "no {words:?} in: {error}"
    );
    assert!(!format!("{error} {error:?}").contains("4711"), "{error:?}");
}

#[test]
fn text_is_read_through_what_tools_put_around_it() {
    reads_padded("-5", -5_i64);
    reads_padded("true", true);
    reads_padded("0.5", Text(0.5));
    reads_padded("127.0.0.1", Text(Ipv4Addr::LOCALHOST));
    reads_padded(r#"{"replicas":3}"#, Json(Config { replicas: 3 }));
}

#[test]
fn one_and_zero_are_read_as_bool() {
    reads_padded("1", true);
    reads_padded("0", false);
    for bad in ["", "2", "01", "-1"] {
        assert!(bool::decode(bad.into()).is_err(), "{bad:?}");
    }
}

#[test]
fn padding_stays_where_the_type_can_hold_it() {
    let padded = "\u{feff} a\r\n";
    assert_eq!(String::decode(padded.into()).unwrap(), padded);
    assert_eq!(Text::<String>::decode(padded.into()).unwrap().0, padded);
    assert_eq!(Text::<char>::decode("\n".into()).unwrap().0, '\n');
    stored_as(Text(' '), b" ");
    assert_eq!(<[u8; 2]>::decode("a\n".into()).unwrap(), *b"a\n");
    stored_as(BigEndian(10_u64), b"\0\0\0\0\0\0\0\n");
}

#[test]
fn other_encodings_and_sizes_are_refused_without_the_value() {
    let utf16 = "\u{feff}4711\r\n".encode_utf16();
    let utf16: Vec<u8> = utf16.flat_map(u16::to_le_bytes).collect();
    refused_naming::<String>(&utf16, "invalid utf-8");
    refused_naming::<u32>(&utf16, "invalid utf-8");
    refused_naming::<Text<f64>>(&utf16, "invalid utf-8");
    refused_naming::<Json<u32>>(&utf16, "invalid utf-8");
    refused_naming::<u32>("\"4711\"", "invalid digit");
    refused_naming::<Json<u32>>("\"4711\"", "string, expected u32");
    refused_naming::<[u8; 8]>("47114711\n", "expected 8 bytes, found 9");
    refused_naming::<BigEndian<u64>>("4711", "expected 8 bytes, found 4");
}

#[test]
fn a_float_reads_back_exactly() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..2_000 {
        let floats = (f64::from_bits(rng.u64(..)), f32::from_bits(rng.u32(..)));
        if floats.0.is_finite() && floats.1.is_finite() {
            let read = Json::<(f64, f32)>::decode(Json(floats).encode().unwrap());
            assert_eq!(read.unwrap().0, floats);
        }
    }
}

#[test]
fn nan_and_infinity_are_refused_wherever_they_are() {
    #[derive(Serialize)]
    enum Nest {
        Newtype(f32),
        Tuple(u8, Option<f64>),
        Struct { all: Vec<f64> },
        Map(std::collections::BTreeMap<u8, (f64,)>),
    }
    for nested in [
        Nest::Newtype(f32::NAN),
        Nest::Tuple(1, Some(f64::INFINITY)),
        Nest::Struct {
            all: vec![1.0, f64::NEG_INFINITY],
        },
        Nest::Map([(1, (f64::NAN,))].into()),
    ] {
        let put = txn! { put "/k" = Json(&nested) }.into_request();
        assert_fails(
            put.map(drop),
            ErrorKind::Encode,
            Outcome::NotExecuted,
            "NaN or infinity",
        );
    }
    stored_as(
        Json((None::<f64>, u128::MAX)),
        format!("[null,{}]", u128::MAX).as_bytes(),
    );
}

#[test]
fn a_json_error_says_where_and_why_without_the_value() {
    #[derive(Debug, Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Bare {}
    type Either = Json<Result<u8, u8>>;

    refused_naming::<Json<Config>>(
        r#"{"replicas":"a, expected 4711"}"#,
        "invalid type: string, expected u8 at line 1 column 30",
    );
    refused_naming::<Json<Config>>(r#"{"replicas":4711}"#, "integer, expected u8");
    refused_naming::<Json<Config>>("{}", "missing field `replicas`");
    refused_naming::<Either>(r#"{"4711":1}"#, "unknown variant, expected `Ok` or `Err`");
    refused_naming::<Json<Bare>>(r#"{", expected 4711":1}"#, "unknown field, there are no");
}

#[test]
fn a_plain_mistake_keeps_the_parsers_own_error() {
    let error = u8::decode("x\n".into()).unwrap_err();
    assert!(error.is::<std::num::ParseIntError>());
    let error = Text::<f64>::decode("x\n".into()).unwrap_err();
    assert!(error.is::<std::num::ParseFloatError>());
}

#[tokio::test]
async fn every_kind_of_key_names_the_same_bytes() -> TestResult {
    let (_etcd, client) = etcd().await;
    txn! { put "/k" = "" }.commit(&client).await?;
    let (string, vector, typed) = (
        "/k".to_owned(),
        b"/k".to_vec(),
        Key::<String>::from("/k".to_owned()),
    );
    let all = txn! {
        if string exists && (&&string) exists && vector exists && vector[..] exists && *b"/k" exists && b"/k" exists
            && Cow::from("/k") exists && Cow::from(&vector) exists && Bytes::from("/k") exists && typed exists && &typed exists
    };
    assert!(all.commit(&client).await?.succeeded());
    Ok(())
}

#[tokio::test]
async fn a_typed_key_fixes_the_type_of_reads_writes_and_compares() -> TestResult {
    const HITS: Key<u64> = Key::new("/hits");
    const NAME: Key<String> = Key::new("/name");
    let (_etcd, client) = etcd().await;
    let (key, config) = (
        Key::<Json<Config>>::from(b"/config".to_vec()),
        Config { replicas: 3 },
    );
    txn! { put HITS = 5, put NAME = "n", put key = Json(&config) }
        .commit(&client)
        .await?;
    let read = txn! { if HITS value == 5 && NAME value < "o" => get key, put HITS = 6 returning prev, get HITS.as_bytes() as String };
    let (stored, before, text) = read.commit(&client).await?.into_result().unwrap();
    assert_eq!(
        (
            stored.unwrap().value.0,
            before.unwrap().value,
            text.unwrap().value
        ),
        (config, 5_u64, "6".to_owned())
    );
    Ok(())
}

#[tokio::test]
async fn generic_functions_take_any_key() -> TestResult {
    fn create<V: Encode + Decode>(
        key: impl KeyFor<V>,
        value: V,
    ) -> Txn<Branch<(), Option<Entry<V>>>> {
        txn! { if key absent => put key = value; else => get key as V }
    }
    fn remove(key: &impl AsKey) -> Txn<u64> {
        txn! { delete key returning count }
    }
    let (_etcd, client) = etcd().await;
    assert!(
        create(Key::<u8>::new("/k"), 1)
            .commit(&client)
            .await?
            .succeeded()
    );
    assert_eq!(
        create("/k", 2_i64)
            .commit(&client)
            .await?
            .into_result()
            .unwrap_err()
            .unwrap()
            .value,
        1
    );
    assert_eq!(remove(&"/k").commit(&client).await?, 1);
    Ok(())
}

#[tokio::test]
async fn a_raw_entry_lets_one_bad_value_fail_alone() -> TestResult {
    let (_etcd, client) = etcd().await;
    let page = txn! { put "/a" = 1, put "/b" = "x", get prefix "/" }
        .commit(&client)
        .await?;
    assert_eq!(page.entries[0].decode::<u8>()?, 1);
    assert_fails(
        page.entries[1].decode::<u8>(),
        ErrorKind::Decode,
        Outcome::Executed,
        "\"/b\"",
    );
    Ok(())
}

#[tokio::test]
async fn an_encoding_error_waits_for_commit_and_nothing_is_sent() {
    struct Broken;
    impl Encode for Broken {
        fn encode(&self) -> Result<Vec<u8>, BoxError> {
            Err("out of ink".into())
        }
    }
    let (_etcd, client) = etcd().await;
    let spy = Spy::on(client);
    let inner = txn! { if "/a" absent => (); else => put "/k" = Broken };
    assert_fails(
        txn! { run inner }.commit(&spy).await,
        ErrorKind::Encode,
        Outcome::NotExecuted,
        "\"/k\": out of ink",
    );
    assert_fails(
        txn! { if "/k" value == Broken }.commit(&spy).await,
        ErrorKind::Encode,
        Outcome::NotExecuted,
        "Broken",
    );
    assert_eq!(spy.take(), []);
}

#[tokio::test]
async fn an_error_names_our_wrappers_as_users_write_them() {
    let read = txn! { put "/k" = "x", get "/k" as Json<u32> }
        .commit(txn_runtime::testing::MemoryKv::new());
    assert_fails(
        read.await,
        ErrorKind::Decode,
        Outcome::Executed,
        "as `Json<u32>`",
    );
}
