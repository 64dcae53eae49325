//! The etcd that an example runs on.

use txn_runtime::testing::TestEtcd;
use txn_runtime::{BoxError, Store, key, txn};

/// Runs `example` in a namespace of its own, which is emptied afterwards. The server is the cluster
/// in `ETCD_ENDPOINTS` (separated by commas), or else a throw-away one.
pub(crate) async fn run(
    example: impl AsyncFnOnce(&Store) -> Result<(), BoxError>,
) -> Result<(), BoxError> {
    let throw_away;
    let cluster = match std::env::var("ETCD_ENDPOINTS") {
        Ok(endpoints) if !endpoints.trim().is_empty() => Store::connect(endpoints).await?,
        _ => {
            throw_away = TestEtcd::start().await?;
            Store::connect(throw_away.endpoint()).await?
        }
    };
    let run = fastrand::u32(..);
    let store = cluster.namespace(key!("/txn-example-{run:08x}"));
    let result = example(&store).await;
    let cleaned = txn! { delete range (..) }.commit(&store).await;
    result.and(cleaned.map_err(BoxError::from))
}
