//! Operands of `lease` that look like a temporary session, and are not.

#![deny(warnings)]

use std::sync::Mutex;
use std::time::Duration;

use txn_runtime::testing::MemoryKv;
use txn_runtime::{Session, Store, txn};

struct App {
    session: Session,
}

impl App {
    fn session(&self) -> &Session {
        &self.session
    }
}

#[tokio::test]
async fn a_session_that_is_kept_can_be_reached_in_any_way() -> support::TestResult {
    let store = Store::new(MemoryKv::new());
    let session = store.session(Duration::from_secs(60)).await?;
    let app = App {
        session: session.clone(),
    };
    let shared = Mutex::new(App {
        session: session.clone(),
    });
    let (sessions, maybe) = ([session.clone()], Some(session.clone()));
    let puts = txn! {
        put "/a" = 1 lease &session, put "/b" = 1 lease Some(&session), put "/c" = 1 lease session.id(),
        put "/d" = 1 lease app.session(), put "/e" = 1 lease *app.session(), put "/f" = 1 lease (app.session),
        put "/g" = 1 lease shared.lock().unwrap().session, put "/h" = 1 lease sessions[0],
        put "/i" = 1 lease maybe.as_ref(), put "/j" = 1 lease maybe,
        put "/k" = 1 lease async { &session }.await.id()
    };
    puts.commit(&store).await?;
    let leased = txn! { if range "/a"..="/k" lease == session => count range "/a"..="/k" };
    assert_eq!(leased.commit(&store).await?.into_result(), Ok(11));
    Ok(())
}
