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
    assert!(BigEndian::<u64>::decode(b"5".to_vec()).is_err());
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
