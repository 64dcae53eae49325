//! Keys that are written as text: segments, prefixes and namespaces.

use std::fmt;
use std::sync::Arc;

use support::{TestResult, assert_invalid, count, value};
use txn_runtime::{Error, Key, KeyText, Kv, Store, cond, key, txn};

use crate::{TTL, increment};

async fn stored(kv: impl Kv) -> Vec<String> {
    let all = txn! { keys range (..) }.commit(kv).await.unwrap();
    let keys = all.iter().map(|entry| entry.key_str().unwrap().to_owned());
    keys.collect()
}

#[tokio::test]
async fn a_placeholder_cannot_reach_another_rows_key() -> TestResult {
    let (_etcd, client) = support::etcd().await;
    txn! { put "/row/7/owner" = "ann" }.commit(&client).await?;

    let id = "7/owner";
    let put = txn! { put "/row/{id}" = "data" }.commit(&client).await;
    for words in ["`{id}`", "`{id:%}`", "`{id..}`", "\"7/owner\""] {
        assert_invalid(put.clone(), words);
    }
    txn! { put "/row/{id:%}" = "{id}" }.commit(&client).await?;

    assert_eq!(value(&client, "/row/7/owner").await.unwrap(), "ann");
    assert_eq!(value(&client, "/row/7%2Fowner").await.unwrap(), id);
    let as_it_is = txn! { get "/row/{id..}" as String }.commit(&client).await?;
    assert_eq!(as_it_is.unwrap().value, "ann");
    Ok(())
}

#[tokio::test]
async fn a_refused_segment_fails_every_place_that_takes_a_key() {
    let (_etcd, client) = support::etcd().await;
    for id in ["a/b", ""] {
        let typed = Key::<u32>::from(key!("/k/{id}"));
        let all = [
            txn! { put "/k/{id}" = 1 },
            txn! { put "/k/{id}" = 1 keep lease },
            txn! { put typed = 1 },
            txn! { delete "/k/{id}" },
            txn! { delete key!("/k/{id}") },
            txn! { delete prefix "/k/{id}/" },
            txn! { delete range ("/k/{id}"..) },
            txn! { delete range "/a".."/k/{id}" },
            txn! { delete range ..="/k/{id}" },
        ];
        let as_bytes = txn! { if range "/a"..typed.as_bytes() absent };
        assert_invalid(as_bytes.commit(&client).await, "their key was refused");
        for txn in all {
            assert_invalid(txn.commit(&client).await, "`{id}`");
        }
        assert_invalid(txn! { get "/k/{id}" }.commit(&client).await, "`{id}`");
        assert_invalid(txn! { if "/k/{id}" absent }.commit(&client).await, "`{id}`");
        let negated = cond! { !("/k/{id}" value == 1) };
        assert_invalid(txn! { if negated }.commit(&client).await, "`{id}`");
    }
    assert_eq!(stored(&client).await, [""; 0]);
}

/// Gives `key` to each method that takes one.
async fn assert_every_method_refuses(
    store: &Store,
    key: impl txn_runtime::KeyFor<u32> + txn_runtime::KeyFor<i64> + Copy,
    words: &str,
) -> TestResult {
    assert_invalid(store.update(key, increment).await, words);
    let keep = |old: Option<u32>| Ok::<_, Error>(old);
    assert_invalid(store.try_update(key, keep).await, words);
    assert_invalid(store.counter(key).add(1).await, words);
    assert_invalid(store.register(key, 1_u32, TTL).await, words);
    assert_invalid(store.leader(key).await, words);
    assert_invalid(store.observe(key).recv().await, words);
    assert_invalid(store.queue::<u32>(key).push(&1).await, words);
    let inside = store.namespace(key);
    assert_invalid(txn! { put "/k" = 1 }.commit(&inside).await, words);
    let marked = store.clone().with_exactly_once(key);
    assert_invalid(marked.commit_once(txn! { put "/k" = 1 }).await, words);

    let session = store.session(TTL).await?;
    assert_invalid(session.lock(key).await, words);
    assert_invalid(session.try_lock_shared(key).await, words);
    assert_invalid(session.permit(key, 2).await, words);
    assert_invalid(session.campaign(key, "me").await, words);

    for call in 0..6 {
        let attempt = store.stm(async |tx| {
            tx.put("/beside", 1);
            match call {
                0 => drop(tx.get::<u32>(key).await),
                1 => drop(tx.get_prefix::<u32>(key).await),
                2 => tx.put(key, 1_u32),
                3 => tx.put_leased(key, 1_u32, &session),
                4 => tx.delete(key),
                _ => tx.delete_prefix(key),
            }
            Ok::<_, Error>(())
        });
        assert_invalid(attempt.await, words);
    }
    assert_eq!(stored(store).await, [""; 0]);
    Ok(())
}

#[tokio::test]
async fn methods_refuse_a_bad_segment_an_unfilled_string_and_an_empty_key() -> TestResult {
    let (_etcd, client) = support::etcd().await;
    let store = Store::new(client);
    let id = "7/owner";
    let refused = key!("/row/{id}");
    assert_every_method_refuses(&store, &refused, "`{id:%}`").await?;
    assert_every_method_refuses(&store, refused.as_bytes(), "empty").await?;
    assert_every_method_refuses(&store, "/row/{id}", "`key!(\"/row/{id}\")`").await?;
    assert_every_method_refuses(&store.namespace("/t/7"), "0/row/", "start with `/`").await?;

    for unfilled in ["/{job.id}", "/{id:08}/x", "/{name:%}", "{root..}/x", "/{é}"] {
        assert_invalid(store.update(unfilled, increment).await, "`key!");
    }
    const ROW: Key<u32> = Key::new("/row/{id}");
    assert_invalid(store.update(ROW, increment).await, "`key!");
    Ok(())
}

#[tokio::test]
async fn braces_that_are_part_of_a_key_can_be_written() -> TestResult {
    let (_etcd, client) = support::etcd().await;
    let store = Store::new(client);
    let text = "/row/{id}";
    store.update(text.to_owned(), increment).await?;
    store.update(text.as_bytes(), increment).await?;
    store.update(Arc::<str>::from(text), increment).await?;
    assert_eq!(store.update(key!("/row/{{id}}"), increment).await?, 4);
    assert_eq!(txn! { count "/row/{{id}}" }.commit(&store).await?, 1);
    for no_placeholder in ["/{}", "/{7}", "/{a-b}", "/{a b}", r#"/{"a":1}"#, "/}a{"] {
        assert_eq!(store.update(no_placeholder, increment).await?, 1);
    }
    Ok(())
}

#[test]
fn each_form_of_placeholder_stores_what_it_says() {
    struct Job {
        name: &'static str,
    }
    let job = Job { name: "a%/:é b" };
    let (n, width, url, empty) = (7, 3, "http://h", "");
    let (colon, slash) = ("a:b", "a/b");
    let keys = [
        (key!("/plain"), "/plain"),
        (key!(r"/{raw}"), "/{raw}"),
        (key!("/é/{n:04}/{n:0width$}-{n:#x}"), "/é/0007/007-0x7"),
        (key!("/{{{job.name:%}}}/{n}"), "/{a%25%2F%3Aé b}/7"),
        (key!("{empty..}/{url..}"), "/http://h"),
        (key!("/k:{colon}"), "/k:a:b"),
        (key!("k:{slash}"), "k:a/b"),
        (key!("k-{colon}"), "k-a:b"),
    ];
    for (key, text) in keys {
        assert_eq!((key.as_bytes(), &*key.to_string()), (text.as_bytes(), text));
    }
    let refused = [
        (key!("k:{colon}"), "separator `:`"),
        (key!("k-{slash}"), "separator `/`"),
        (key!("/{n}/{slash}/{n}"), "`{slash}`"),
        (key!("/{n:/>3}"), "`{n}`"),
        (key!("/{empty:%}/x"), "`{empty:%}` in a key is empty"),
    ];
    for (key, words) in refused {
        assert_eq!(key.as_bytes(), b"");
        assert!(key.to_string().contains(words), "{key}");
    }
}

#[test]
fn a_key_that_is_built_on_a_refused_one_is_refused() {
    struct Failing;
    impl fmt::Display for Failing {
        fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
            Err(fmt::Error)
        }
    }
    let (id, failing) = ("7/owner", Failing);
    let row: KeyText = key!("/row/{id}");
    assert_invalid(txn! { delete prefix "{row..}/" }.into_request(), "`{id}`");
    assert_invalid(txn! { delete "/index/{row:%}" }.into_request(), "`{id}`");
    assert_invalid(txn! { delete "/{failing}" }.into_request(), "`failing`");

    let lookalike = row.to_string();
    assert_ne!(key!("/{lookalike:%}").as_bytes(), b"");
}

#[tokio::test]
async fn dropping_a_database_spares_one_whose_name_starts_alike() -> TestResult {
    let (_etcd, client) = support::etcd().await;
    let db = "sales/eu";
    let unescaped = txn! { put "/db/{db}/t" = 1 };
    assert_invalid(unescaped.commit(&client).await, "`{db}`");
    let both = txn! { for db in ["sales", db] { put "/db/{db:%}/t" = 1 } };
    both.commit(&client).await?;

    let db = "sales";
    txn! { delete prefix "/db/{db}/" }.commit(&client).await?;
    assert_eq!(stored(&client).await, ["/db/sales%2Feu/t"]);
    Ok(())
}

#[tokio::test]
async fn a_prefix_that_ends_in_a_word_is_refused_unless_it_is_bytes() -> TestResult {
    let (_etcd, client) = support::etcd().await;
    let store = Store::new(client);
    let tenants = txn! { put "/t/7/a" = 1, put "/t/70/a" = 1 };
    tenants.commit(&store).await?;

    let snapshot = store.cache(txn! { get prefix "/t/" }).await?.snapshot();
    for root in ["/t/7", "/t/é", "/t/名", "/t/٣"] {
        let typed = Key::<u32>::from(root.to_owned());
        let deletes = [
            txn! { delete prefix root },
            txn! { delete prefix root.to_owned() },
            txn! { delete prefix "{root..}" },
            txn! { delete prefix typed },
        ];
        for delete in deletes {
            assert_invalid(delete.commit(&store).await, "would also match");
        }
        assert_invalid(txn! { get prefix typed }.commit(&store).await, root);
        assert_invalid(txn! { if prefix root absent }.commit(&store).await, root);
        assert_invalid(store.cache(txn! { get prefix root }).await, root);
        assert_invalid(snapshot.prefix(root).next().unwrap(), root);
        let read = store.stm(async |tx| tx.get_prefix::<u32>(root).await);
        assert_invalid(read.await, ".as_bytes()");
        let cleared = store.stm(async |tx| {
            tx.delete_prefix(root);
            Ok::<_, Error>(())
        });
        assert_invalid(cleared.await, ".as_bytes()");
    }
    let name = "a-";
    let in_a_segment = txn! { delete prefix key!("/t/{name}") };
    assert_invalid(in_a_segment.commit(&store).await, "would also match");

    let (root, bytes) = ("/t/7", Key::<u32>::from(b"/t/7".to_vec()));
    let meant = txn! { count prefix root.as_bytes(), count prefix b"/t/7", count prefix bytes };
    assert_eq!(meant.commit(&store).await?, (2, 2, 2));
    let id = 7;
    let as_the_error_says = txn! { count prefix key!("/t/{id}").as_bytes() };
    assert_eq!(as_the_error_says.commit(&store).await?, 2);
    Ok(())
}

#[tokio::test]
async fn a_namespace_spares_a_tenant_whose_name_starts_alike() -> TestResult {
    let (_etcd, client) = support::etcd().await;
    let store = Store::new(client);
    for (name, longer) in [("7", "70"), ("7", "7-eu"), ("a-", "a-b")] {
        let tenant = store.namespace(key!("/t/{name}"));
        let others = txn! { put "/t/{longer}/a" = 1, put "/t/{name}" = 1 };
        others.commit(&store).await?;
        txn! { put "/a" = 1, put "/z" = 1 }.commit(&tenant).await?;

        let counts =
            txn! { count range (..), count range ("/m"..), count range .."/m", count prefix "/" };
        assert_eq!(counts.commit(&tenant).await?, (2, 1, 1, 2));
        let cache = tenant.cache(txn! { keys range (..) }).await?;
        assert_eq!(cache.snapshot().len(), 2);
        txn! { delete range (..) }.commit(&tenant).await?;

        let wiped = txn! { delete prefix "/t/" returning count };
        assert_eq!(wiped.commit(&store).await?, 2, "{name} beside {longer}");
    }
    Ok(())
}

#[tokio::test]
async fn a_namespace_refuses_what_does_not_start_with_its_separator() -> TestResult {
    let (_etcd, client) = support::etcd().await;
    let store = Store::new(client);
    let tenant = store.namespace("/t/7");
    let outside = [
        txn! { put "0/a" = 1 },
        txn! { put b"0/a" = 1 },
        txn! { put "\0" = 1 },
        txn! { delete prefix "0/" },
        txn! { delete prefix b"\0" },
        txn! { delete range ("0"..) },
        txn! { delete range "/a".."z" },
        txn! { delete range "-".."/z" },
        txn! { delete range .."z" },
    ];
    for txn in outside {
        assert_invalid(txn.commit(&tenant).await, "start with `/`");
    }
    let compare = txn! { if "0/a" absent }.commit(&tenant).await;
    assert_invalid(compare, "start with `/`");
    let fenced = tenant.stm(async |tx| {
        tx.require(cond! { "0/a" absent });
        Ok::<_, Error>(())
    });
    assert_invalid(fenced.await, "start with `/`");
    assert_invalid(tenant.cache(txn! { get "0/a" }).await, "start with `/`");

    let id = "7/x";
    let inside_7 = store.namespace(key!("tenant:{id}"));
    assert_invalid(txn! { put "/a" = 1 }.commit(&inside_7).await, "{name:%}");

    // Bytes, and a prefix that ends in its separator, are joined as they are.
    for joined in [store.namespace(b"/t/7"), store.namespace("/t/")] {
        txn! { put "0/a" = 1 }.commit(&joined).await?;
    }
    assert_eq!(stored(&store).await, ["/t/0/a", "/t/70/a"]);
    assert_eq!(count(&tenant, "/").await, 0);
    Ok(())
}

#[test]
fn a_call_that_makes_a_key_can_be_spawned() {
    fn assert_send(_: impl Future + Send) {}
    let store = Store::new(txn_runtime::testing::MemoryKv::new());
    let id = 7;
    assert_send(async { store.update(key!("/row/{id}/{id:%}"), increment).await });
}
