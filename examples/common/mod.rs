//! The etcd that an example runs on.

use txn_runtime::etcd_client::Client;
use txn_runtime::testing::TestEtcd;
use txn_runtime::{BoxError, txn};

/// Runs `example` with a client, and a prefix of its own that is deleted afterwards. The server is
/// the cluster in `ETCD_ENDPOINTS` (separated by commas), or else a throw-away one.
pub(crate) async fn run(
    example: impl AsyncFnOnce(&Client, &str) -> Result<(), BoxError>,
) -> Result<(), BoxError> {
    let throw_away;
    let client = match std::env::var("ETCD_ENDPOINTS") {
        Ok(endpoints) if !endpoints.trim().is_empty() => {
            let endpoints: Vec<&str> = endpoints
                .split(',')
                .map(str::trim)
                .filter(|one| !one.is_empty())
                .collect();
            Client::connect(endpoints, None).await?
        }
        _ => {
            throw_away = TestEtcd::start().await?;
            throw_away.client().await?
        }
    };
    let root = format!("/txn-example-{:08x}", fastrand::u32(..));
    let result = example(&client, &root).await;
    let cleaned = txn! { delete prefix "{root..}/" }.commit(&client).await;
    result.and(cleaned.map_err(BoxError::from))
}
