//! The structs of `keys!` as keys, directories and listings, in `txn!` and in the store's loops.

use serde::{Deserialize, Serialize};
use support::{TestResult, assert_invalid, value};
use txn_runtime::testing::MemoryKv;
use txn_runtime::{BigEndian, Entry, Error, Json, Key, Page, Store, keys, txn};

use crate::TTL;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Info {
    rows: u32,
}

keys! {
    enum Meta {
        Tenant { id: u64 } = "/t/{id}";
        Table { tenant: u64, db: String, name: String } = "/t/{tenant}/table/{db:%}/{name:%}" => Json<Info>;
        Column { tenant: u64, db: String, table: String, n: u16 } = "/t/{tenant}/table/{db:%}/{table:%}/{n}" => String;
        Nodes = "/node";
        Node { id: u32 } = "/node/{id}" => String;
        Tablet { cell: String, uid: u32 } = "/tablet/{cell}-{uid:010}" => u32;
        Hits = "/hits" => i64;
        Serial = "/serial" => BigEndian<i64>;
        Shelf { name: String } = "shelf:{name}";
        Room { name: String } = "room:{name}" => String;
        Version { major: u8, minor: u8 } = "/version/{major}v{minor}" => String;
        Site { id: u8 } = "/site/{id}";
        Rack { site: u8, row: u8, n: u8 } = "/site/{site}/{row}/{n}" => String;
    }
}

keys! {
    enum Rootless {
        Anywhere { path: String } = "{path..}" => String;
    }
}

/// Runs `test` on etcd and in memory, at the root and in a namespace.
async fn on_every_store(test: impl AsyncFn(Store) -> TestResult) -> TestResult {
    let (_etcd, client) = support::etcd().await;
    for root in [Store::new(client), Store::new(MemoryKv::new())] {
        test(root.clone()).await?;
        txn! { delete range (..) }.commit(&root).await?;
        txn! { put "/app0/node/9" = "outside" }
            .commit(&root)
            .await?;
        test(root.namespace("/app")).await?;
    }
    Ok(())
}

/// Two tables, and around them keys that a listing of tables must leave out.
async fn fill(store: &Store) -> Result<(), Error> {
    let fill = txn! {
        put Table::new(7, "sales/eu", "orders") = Json(Info { rows: 1 }),
        put Table::new(7, "sales", "items") = Json(Info { rows: 2 }),
        put Table::new(70, "sales", "items") = Json(Info { rows: 70 }),
        put Column::new(7, "sales", "items", 0) = "no JSON",
        put "/t/7/table/" = "another program's placeholder",
        put "/t/007/table/sales/items" = "no JSON",
    };
    fill.commit(store).await
}

#[tokio::test]
async fn a_declared_key_is_a_typed_key_everywhere() -> TestResult {
    on_every_store(async |store| {
        let (table, info) = (Table::new(7, "sales/eu", "orders"), Info { rows: 1 });
        let create = txn! {
            if table absent && Node { id: 1 } absent
            => put table = Json(&info), put Node { id: 1 } = "a", put Node::new(2) = "{info.rows}", put Hits = 5
        };
        assert!(create.commit(&store).await?.succeeded());
        let stored = value(&store, "/t/7/table/sales%2Feu/orders").await;
        assert_eq!(stored.unwrap(), r#"{"rows":1}"#);
        let node: Option<Entry<String>> = txn! { get &Node { id: 2 } }.commit(&store).await?;
        assert_eq!(node.unwrap().key, b"/node/2");
        assert!(txn! { if Node::new(1) value == "a" }.commit(&store).await?.succeeded());

        let grown = store.update(&table, |old| Json(Info { rows: old.unwrap().rows + 1 }));
        assert_eq!(grown.await?.rows, 2);
        let read = store.stm(async |tx| {
            let Json(info) = tx.get(&table).await?.unwrap();
            tx.put(&table, Json(&info));
            tx.delete(Node::new(2));
            Ok::<_, Error>(info.rows)
        });
        assert_eq!(read.await?, 2);
        assert_eq!(store.counter(Hits).add(1).await?, 6);
        assert_eq!(store.counter(&Serial).add(1).await?, 1);
        assert_eq!(txn! { get Serial }.commit(&store).await?.unwrap().value.0, 1);

        let _registered = store.register(Node::new(3), "c", TTL).await?;
        let key: Key<String> = Key::from(Node::new(3));
        assert_eq!(txn! { get key }.commit(&store).await?.unwrap().value, "c");
        let unnamed = Table::new(7, "", "orders");
        assert_invalid(store.update(unnamed, Option::unwrap).await, "`{db:%}`");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_directory_is_a_prefix_a_namespace_and_a_name() -> TestResult {
    on_every_store(async |store| {
        fill(&store).await?;
        let tenant = Tenant::new(7);
        let inside = store.namespace(&tenant);
        let (counted, page) = txn! { count prefix tenant, get prefix tenant as String }
            .commit(&store)
            .await?;
        assert_eq!((counted, page.len()), (4, 4));
        assert_eq!(txn! { count range (..) }.commit(&inside).await?, 4);
        assert_invalid(
            txn! { get "0/table" }.commit(&inside).await,
            "start with `/`",
        );
        assert_invalid(
            txn! { delete tenant }.commit(&store).await,
            "`Tenant` is a directory",
        );

        store.queue::<u32>(&tenant).push(&1).await?;
        let session = store.session(TTL).await?;
        session.lock(&tenant).await?.unlock().await?;
        assert_invalid(session.lock(Nodes).await, "`Node`");
        assert_invalid(store.leader(Nodes).await, "`Node`");

        let cleared = store.stm(async |tx| {
            tx.delete_prefix(&tenant);
            tx.get_prefix::<String>(Tenant::new(70)).await
        });
        assert_eq!(cleared.await?.len(), 1);
        assert_eq!(txn! { count prefix "/t/" }.commit(&store).await?, 2);
        Ok(())
    })
    .await?;

    let store = Store::new(MemoryKv::new());
    let shelf = store.namespace(Shelf::new("a"));
    txn! { put ":book" = 1 }.commit(&shelf).await?;
    assert_invalid(
        txn! { put "/book" = 1 }.commit(&shelf).await,
        "start with `:`",
    );
    assert_eq!(value(&store, "shelf:a:book").await.unwrap(), "1");
    Ok(())
}

#[tokio::test]
async fn a_namespace_from_a_declared_key_shares_no_key_with_a_longer_name() -> TestResult {
    on_every_store(async |store| {
        let (node, version) = (Node::new(7), Version::by_major(1).subtree());
        for inside in [store.namespace(node), store.namespace(version)] {
            assert_invalid(txn! { put "0" = 1 }.commit(&inside).await, "start with `/`");
        }
        Ok(())
    })
    .await?;

    let (store, nested) = (Store::new(MemoryKv::new()), Room::new("7/x"));
    for inside_7 in [store.namespace(&nested), store.namespace(Key::from(nested))] {
        assert_invalid(txn! { put "/a" = 1 }.commit(&inside_7).await, "{name:%}");
    }
    txn! { put "/a" = 1 }
        .commit(store.namespace(Room::new("7")))
        .await?;
    Ok(())
}

#[tokio::test]
async fn a_directory_names_no_recipe_whose_keys_a_listing_would_delete() -> TestResult {
    on_every_store(async |store| {
        assert_invalid(
            store.queue::<u32>(Nodes).push(&1).await,
            "listing of `Node`",
        );
        let session = store.session(TTL).await?;
        assert_invalid(session.lock(Site::new(1)).await, "listing of `Rack`");
        let marked = store.clone().with_exactly_once(Nodes);
        assert_invalid(
            marked.commit_once(txn! { put Hits = 1 }).await,
            "listing of `Node`",
        );

        let counts = txn! { count prefix Node::all(), count prefix Rack::by_site(1) };
        assert_eq!(counts.commit(&store).await?, (0, 0));
        txn! { put "/1" = "up" }
            .commit(store.namespace(Nodes))
            .await?;
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_listing_gives_only_its_own_keys_as_structs() -> TestResult {
    on_every_store(async |store| {
        fill(&store).await?;
        let tables: Page<Json<Info>, Table> = txn! { get prefix Table::by_tenant(7) }.commit(&store).await?;
        let found = Vec::from_iter(tables.iter().map(|entry| (&*entry.key.db, entry.value.rows)));
        assert_eq!(found, [("sales/eu", 1), ("sales", 2)]);
        assert!(format!("{tables:?}").contains(r#"key: Table { tenant: 7, db: "sales/eu""#));

        let sales = Table::by_db(7, "sales");
        let reads = txn! {
            if "/none" absent => keys prefix Table::all() order by key desc, get prefix &sales, count prefix sales.subtree()
        };
        let txn_runtime::Branch::Then((all, in_sales, subtree)) = reads.commit(&store).await? else {
            panic!("the key is there");
        };
        assert_eq!(Vec::from_iter(all.iter().map(|entry| entry.key.tenant)), [70, 7, 7]);
        assert_eq!((in_sales.len(), subtree), (1, 2));

        let first = &tables.entries[0];
        let drop = txn! { if first.key unchanged since first => delete first.key returning count };
        assert_eq!(drop.commit(&store).await?, txn_runtime::Branch::Then(1));
        let refused = txn! { get prefix Table::by_db(7, "") };
        assert_invalid(refused.commit(&store).await, "`{db:%}`");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_listing_leaves_out_other_values_of_its_parts() -> TestResult {
    on_every_store(async |store| {
        let fill = txn! { for cell in ["us", "us-east", "us-0000000001"] { put Tablet::new(cell, 1) = 1 } };
        fill.commit(&store).await?;
        let (us, east) = (Tablet::by_cell("us"), Tablet::by_cell("us-east"));
        let reads = txn! { get prefix us, keys prefix east, count prefix us.subtree() };
        let (page, keys, subtree) = reads.commit(&store).await?;
        assert_eq!((page.len(), &page.entries[0].key), (1, &Tablet::new("us", 1)));
        assert_eq!((keys.len(), subtree), (1, 3));

        let pairs = store.stm(async |tx| {
            tx.put(Tablet::new("us", 2), 2);
            tx.put(Tablet::new("us-west", 2), 3);
            tx.get_prefix(&us).await
        });
        assert_eq!(pairs.await?, [(Tablet::new("us", 1), 1), (Tablet::new("us", 2), 2)]);
        Ok(())
    })
    .await
}

#[tokio::test]
async fn the_server_counts_limits_and_deletes_a_listing_that_is_alone() -> TestResult {
    on_every_store(async |store| {
        txn! { for id in 1..4 { put Node { id } = "up" } }
            .commit(&store)
            .await?;
        let nodes = Node::all();
        let drain = txn! {
            if prefix nodes value == "up"
            => count prefix nodes, get prefix nodes limit 2, delete prefix nodes returning prev
        };
        let txn_runtime::Branch::Then((count, first, deleted)) = drain.commit(&store).await? else {
            panic!("every node is up");
        };
        assert_eq!((count, first.len(), first.more), (3, 2, true));
        assert_eq!(
            Vec::from_iter(deleted.iter().map(|entry| entry.key.id)),
            [1, 2, 3]
        );
        Ok(())
    })
    .await
}

#[tokio::test]
async fn the_stm_lists_pairs_and_infers_the_value_of_any_prefix() -> TestResult {
    on_every_store(async |store| {
        fill(&store).await?;
        let total = store.stm(async |tx| {
            let mut total = 0;
            for (table, Json(info)) in tx.get_prefix(Table::by_tenant(7)).await? {
                total += info.rows;
                tx.delete(table);
            }
            let rest: Vec<(_, String)> = tx.get_prefix("/t/7/").await?;
            Ok::<_, Error>((total, rest.len()))
        });
        assert_eq!(total.await?, (3, 2));
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_listing_with_no_leading_text_covers_every_key() -> TestResult {
    on_every_store(async |store| {
        txn! { put "/a" = "1", put "/b/c" = "2" }
            .commit(&store)
            .await?;
        let all = txn! { get prefix Anywhere::all(), count prefix Anywhere::all().subtree() };
        let (page, count) = all.commit(&store).await?;
        assert_eq!((&*page.entries[1].key.path, count), ("/b/c", 2));

        let replaced = store.stm(async |tx| {
            let before = tx.get_prefix(Anywhere::all()).await?.len();
            tx.delete_prefix(Anywhere::all());
            tx.put(Anywhere::new("/d"), "3");
            Ok::<_, Error>((before, tx.get::<String>("/a").await?))
        });
        assert_eq!(replaced.await?, (2, None));
        let left = store.stm_until(async |tx| tx.get_prefix(Anywhere::all()).await.map(Some));
        assert_eq!(left.await?, [(Anywhere::new("/d"), "3".to_owned())]);
        Ok(())
    })
    .await
}
