//! `when … else`, `guarded_by`, and what is written alike for etcd.

use std::time::Duration;

use support::{TestResult, assert_invalid};
use txn_redis::Branch::{Else, Then};
use txn_redis::{cond, redis, txn};

use crate::value;

#[tokio::test]
async fn a_chain_yields_an_option_only_if_an_arm_is_silent_or_missing() -> TestResult {
    let (_redis, conn) = crate::redis().await;
    let set = |new: u8, wants_old: bool| {
        txn! {
            when wants_old { put "k" = new returning prev as u8 } else { put "k" = new },
            when wants_old { get "missing" as u8 } else { get "k" as u8 }
        }
    };
    assert_eq!(set(1, false).commit(&conn).await?, (None, Some(1)));
    assert_eq!(set(2, true).commit(&conn).await?, (Some(Some(1)), None));
    Ok(())
}

#[tokio::test]
async fn a_guard_is_added_to_a_callers_conditional() -> TestResult {
    let (_redis, conn) = crate::redis().await;
    let create = txn! { if "k" absent => put "k" = "v"; else => get "k" as String };
    let fence = cond! { "leader" value == "me" };
    assert_eq!(
        create.clone().guarded_by(&fence).commit(&conn).await?,
        Else(None)
    );
    txn! { put "leader" = "me" }.commit(&conn).await?;
    assert_eq!(
        txn! { run &create }
            .guarded_by(&fence)
            .commit(&conn)
            .await?,
        Then(())
    );
    assert_eq!(value(&conn, "k").await.unwrap(), "v");

    let escapes = txn! { if "k" absent => (); else => delete "k" }.guarded_by(fence);
    assert_invalid(
        escapes.commit(&conn).await,
        "also runs when the guard fails",
    );
    Ok(())
}

#[tokio::test]
async fn a_claim_with_a_ttl_has_the_same_text_on_etcd() -> TestResult {
    macro_rules! claim {
        ($dialect:ident, $me:expr) => {
            $dialect::txn! {
                if "owner" absent => put "owner" = $me ttl Duration::from_secs(30); else => get "owner" as String
            }
        };
    }
    let ((_etcd, mut client), (_redis, mut conn)) = (support::etcd().await, crate::redis().await);

    assert_eq!(claim!(txn_redis, "ann").commit(&conn).await?, Then(()));
    assert_eq!(
        claim!(txn_redis, "bob").commit(&conn).await?,
        Else(Some("ann".to_owned()))
    );
    let seconds: i64 = redis::cmd("TTL")
        .arg("owner")
        .query_async(&mut conn)
        .await?;
    assert!((1..=30).contains(&seconds), "{seconds}");

    assert_eq!(claim!(txn_runtime, "ann").commit(&client).await?, Then(()));
    let Else(Some(holder)) = claim!(txn_runtime, "bob").commit(&client).await? else {
        panic!()
    };
    assert_eq!(holder.value, "ann");
    let lease = client
        .lease_time_to_live(holder.lease.unwrap().get(), None)
        .await?;
    assert!((30..=33).contains(&lease.granted_ttl()), "{lease:?}");
    Ok(())
}
