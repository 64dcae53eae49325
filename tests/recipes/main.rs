//! The recipes. Most tests run twice: on a real etcd, and on `MemoryKv` with paused time.

/// Makes two tests of each `async fn name(world: World) -> TestResult`, one for each back end.
macro_rules! on_both_back_ends {
    ($($name:ident),* $(,)?) => {
        mod on_etcd {$(
            #[tokio::test]
            async fn $name() -> support::TestResult {
                support::within(super::$name(crate::World::on_etcd().await)).await
            }
        )*}

        mod in_memory {$(
            #[tokio::test(start_paused = true)]
            async fn $name() -> support::TestResult {
                support::within(super::$name(crate::World::in_memory())).await
            }
        )*}
    };
}

mod acks;
mod elections;
mod enqueue;
mod failures;
mod formats;
mod guards;
mod job_options;
mod jobs;
mod jobs_in_stm;
mod leading;
mod leaks;
mod locks;
mod lost_events;
mod memory;
mod outages;
mod permits;
mod queues;
mod registrations;
mod workers;
mod world;

use world::{TTL, World};
