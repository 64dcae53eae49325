//! What earlier releases stored on Redis still opens. Every key and value here is literal, and must never change.

use std::time::Duration;

use support::TestResult;
use support::redis::TestRedis;
use txn_redis::{Json, Store};

#[tokio::test]
async fn values_of_format_1_are_read_and_written_alike() -> TestResult {
    let server = TestRedis::start().await;
    let store = Store::connect(support::redis::url(server.port)).await?;
    server
        .run::<()>("MSET count -41 flag true list [1,2]")
        .await;

    store
        .update("count", |old: Option<i64>| old.unwrap_or(0) - 1)
        .await?;
    store
        .update("flag", |old: Option<bool>| old == Some(false))
        .await?;
    let extend = |old: Option<Json<Vec<u32>>>| Json([old.unwrap().0, vec![3]].concat());
    store.update("list", extend).await?;

    let stored: Vec<String> = server.run("MGET count flag list").await;
    assert_eq!(stored, ["-42", "false", "[1,2,3]"]);
    Ok(())
}

#[tokio::test]
async fn a_lock_of_format_1_excludes_ours_and_its_token_grows() -> TestResult {
    let (server, ttl) = (TestRedis::start().await, Duration::from_secs(60));
    let store = Store::connect(support::redis::url(server.port)).await?;
    server
        .run::<()>("SET report 0123456789abcdef0123456789abcdef PX 60000")
        .await;
    server
        .run::<()>("SET report:txn-fence 9000000000000000")
        .await;
    assert!(store.try_lock("report", ttl).await?.is_none());

    server.run::<()>("DEL report").await;
    let guard = store.lock("report", ttl).await?;
    assert_eq!(guard.token(), 9_000_000_000_000_001);
    let (owner, fence): (String, String) = server.run("MGET report report:txn-fence").await;
    assert_eq!(fence, "9000000000000001");
    assert!(owner.len() == 32 && owner.bytes().all(|byte| byte.is_ascii_hexdigit()));
    Ok(())
}
