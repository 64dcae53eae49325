//! Each op and clause, and what it yields.

use support::{TestResult, count, entry, etcd, lease, value};
use txn_runtime::Branch::{Else, Then};
use txn_runtime::{Entry, Page, Revision, txn};

fn names<V>(page: &Page<V>) -> String {
    page.iter()
        .map(|entry| entry.key_str().unwrap().trim_start_matches("/p/"))
        .collect()
}

#[tokio::test]
async fn all_writes_of_an_arm_share_the_revision_that_it_yields() -> TestResult {
    let (_etcd, client) = etcd().await;
    let write = txn! { if "/a" absent => put "/a" = 1, revision, { if "/b" absent => put "/b" = 2, revision } };
    let Then((outer, Then(inner))) = write.commit(&client).await? else {
        panic!("both keys were absent")
    };
    let (page, now): (Page<u8>, Revision) = txn! { get prefix "/" as u8, revision }
        .commit(&client)
        .await?;
    assert_eq!(
        page.iter()
            .map(|entry| (entry.value, entry.mod_revision))
            .collect::<Vec<_>>(),
        [(1, outer), (2, outer)]
    );
    assert_eq!(
        (inner, now, txn! { revision }.commit(&client).await?),
        (outer, outer, outer)
    );
    Ok(())
}

#[tokio::test]
async fn put_attaches_keeps_and_drops_a_lease() -> TestResult {
    let (_etcd, client) = etcd().await;
    let id = lease(&client).await;
    let state = async || {
        entry(&client, "/k")
            .await
            .map(|entry| (entry.value, entry.lease.map(i64::from)))
            .unwrap()
    };
    txn! { put "/k" = "a" lease id }.commit(&client).await?;
    txn! { put "/k" = "b" keep lease }.commit(&client).await?;
    assert_eq!(state().await, ("b".into(), Some(id)));
    txn! { put "/k" keep value lease None }
        .commit(&client)
        .await?;
    assert_eq!(state().await, ("b".into(), None));
    txn! { put "/k" keep value lease id }
        .commit(&client)
        .await?;
    assert_eq!(state().await, ("b".into(), Some(id)));
    txn! { put "/k" = "c" }.commit(&client).await?;
    assert_eq!(state().await, ("c".into(), None));
    Ok(())
}

#[tokio::test]
async fn writes_return_what_they_replaced() -> TestResult {
    let (_etcd, client) = etcd().await;
    txn! { for n in 1..=6 { put "/p/{n}" = n } }
        .commit(&client)
        .await?;
    let (replaced, created, removed, missing, spanned, counted) = txn! {
        put "/p/1" = 10 returning prev as u8, put "/new" = 1 returning prev,
        delete "/p/2" returning prev as String, delete "/missing" returning count,
        delete range "/p/3".."/p/5" returning prev as i64, delete range ("/p/4"..) returning count,
    }
    .commit(&client)
    .await?;
    assert_eq!(
        (
            replaced.unwrap().value,
            created,
            removed.unwrap().value,
            missing
        ),
        (1, None, "2".to_owned(), 0)
    );
    assert_eq!(
        (
            spanned.iter().map(|entry| entry.value).collect::<Vec<_>>(),
            counted
        ),
        (vec![3, 4], 2)
    );
    assert_eq!(count(&client, "/p/").await, 1);
    Ok(())
}

#[tokio::test]
async fn scans_sort_limit_filter_and_read_the_past() -> TestResult {
    let (_etcd, client) = etcd().await;
    let mut revisions = Vec::new();
    for (name, stored) in [
        ("c", "1"),
        ("a", "3"),
        ("b", "2"),
        ("c", "0"),
        ("c", "0"),
        ("a", "3"),
    ] {
        revisions.push(
            txn! { put "/p/{name}" = stored, revision }
                .commit(&client)
                .await?,
        );
    }
    macro_rules! scan {
        ($($clauses:tt)*) => { names(&txn! { keys prefix "/p/" $($clauses)* }.commit(&client).await?) };
    }
    assert_eq!(scan!(), "abc");
    assert_eq!(scan!(order by key desc), "cba");
    assert_eq!(scan!(order by value), "cba");
    assert_eq!(scan!(order by version asc), "bac");
    assert_eq!(scan!(order by modrev desc), "acb");
    assert_eq!(scan!(limit 1 order by createrev), "c");
    assert_eq!(
        scan!(where modrev > revisions[2] && createrev >= revisions[1]),
        "a"
    );
    assert_eq!(scan!(where modrev <= revisions[2]), "b");
    assert_eq!(scan!(where createrev < 1), "");
    assert_eq!(scan!(at revisions[1]), "ac");

    let page = txn! { get prefix "/p/" as String limit 1 where modrev > revisions[2] }
        .commit(&client)
        .await?;
    assert_eq!(
        (names(&page), page.more, page.total),
        ("a".to_owned(), true, 3)
    );
    let (old, counted) =
        txn! { get "/p/c" as u8 at revisions[0], count prefix "/p/" at revisions[0] }
            .commit(&client)
            .await?;
    assert_eq!((old.unwrap().value, counted), (1, 1));
    Ok(())
}

#[tokio::test]
async fn a_range_that_does_not_end_after_its_start_is_empty() -> TestResult {
    let (_etcd, client) = etcd().await;
    txn! { put "a" = 1, put "b" = 1, put "b\0" = 1, put "c" = 1 }
        .commit(&client)
        .await?;
    for (start, end) in [("b", "b"), ("b", "a"), ("b", ""), ("b", "\0\0"), ("\0", "")] {
        let probe = txn! { if range start..end absent => count range start..end, delete range start..end returning count };
        assert_eq!(
            probe.commit(&client).await?,
            Then((0, 0)),
            "{start:?}..{end:?}"
        );
    }
    let counts =
        txn! { count range "b"..="b", count range .."b", count range ..="b", count range (..) };
    assert_eq!(counts.commit(&client).await?, (1, 1, 2, 4));

    // Neither of these is etcd's open end, though each comes close.
    let (empty, lowest) = ("", "\0");
    let counts = txn! { put lowest = 1, count range "b"..=empty, count range ..=lowest };
    assert_eq!(counts.commit(&client).await?, (0, 1));
    Ok(())
}

#[tokio::test]
async fn keys_may_be_any_bytes_and_values_may_be_empty() -> TestResult {
    let (_etcd, client) = etcd().await;
    let keys: [&[u8]; 5] = [b"a\xff", b"a\xff\xff\0", b"b", b"\xff\xff", b"\xff\xff\xff"];
    txn! { for key in keys { put key = "" } }
        .commit(&client)
        .await?;
    let counts =
        txn! { count prefix b"a\xff", count prefix b"\xff\xff", count prefix b"a\xff\xff" };
    assert_eq!(counts.commit(&client).await?, (2, 2, 1));
    let found = txn! { if keys[0] value == "" => get keys[0] }
        .commit(&client)
        .await?
        .into_result()
        .unwrap()
        .unwrap();
    assert_eq!((found.key.as_slice(), found.value.len()), (keys[0], 0));
    assert!(
        found
            .key_str()
            .unwrap_err()
            .to_string()
            .contains(r#"b"a\xff" is not UTF-8"#)
    );
    Ok(())
}

#[tokio::test]
async fn else_if_is_a_branch_inside_else() -> TestResult {
    let (_etcd, client) = etcd().await;
    let step = txn! {
        if "/a" absent => put "/a" = 1;
        else if "/b" absent => put "/b" = 1, count prefix "/";
        else => get "/a" as u8;
    };
    assert_eq!(step.clone().commit(&client).await?, Then(()));
    assert_eq!(step.clone().commit(&client).await?, Else(Then(2)));
    let last = step.commit(&client).await?;
    assert!(matches!(last, Else(Else(Some(Entry { value: 1, .. })))) && !last.succeeded());
    Ok(())
}

#[tokio::test]
async fn for_when_match_and_run_shape_the_output() -> TestResult {
    let (_etcd, client) = etcd().await;
    txn! { put "/1" = "x" }.commit(&client).await?;
    let silent = txn! { put "/2" = "y" };
    type Nested = (Vec<u64>, Option<u64>, Option<u64>, u64, (), (u64, u64));
    let output: Nested = txn! {
        for n in [1, 3] { count "/{n}" },
        when true { count "/1" },
        when let Some(key) = None::<&str> { count key },
        match 5 { n if n > 3 => { count "/1" }, _ => { count "/3" } },
        run silent,
        for n in 4..6 { put "/{n}" = n },
        { count "/2", count "/5" },
        {},
    }
    .commit(&client)
    .await?;
    assert_eq!(output, (vec![1, 0], Some(1), None, 1, (), (1, 1)));
    assert_eq!(value(&client, "/4").await.as_deref(), Some("4"));
    Ok(())
}

#[tokio::test]
async fn a_client_takes_a_reply_of_six_mebibytes() -> TestResult {
    let (_etcd, client) = etcd().await;
    let big = vec![7_u8; 1 << 20];
    for n in 0..6 {
        txn! { put "/big/{n}" = big }.commit(&client).await?;
    }
    let page = txn! { get prefix "/big/" }.commit(&client).await?;
    assert!(page.entries.len() == 6 && page.into_iter().all(|entry| entry.value == big));
    Ok(())
}

#[tokio::test]
async fn a_serializable_read_is_answered() -> TestResult {
    let (_etcd, client) = etcd().await;
    txn! { put "/k" = 1 }.commit(&client).await?;
    assert_eq!(
        txn! { if "/k" exists => count "/k" }
            .serializable()
            .commit(&client)
            .await?,
        Then(1)
    );
    assert_eq!(
        txn! { if "/k" absent }
            .serializable()
            .commit(&client)
            .await?,
        Else(())
    );
    Ok(())
}
