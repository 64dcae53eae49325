//! Waiting, watching and namespaces, on a real etcd unless a module says otherwise.

/// Makes two tests of each function that takes a [`Scope`](rig::Scope).
macro_rules! in_each_scope {
    ($($name:ident),* $(,)?) => {
        mod at_the_root {$(
            #[tokio::test]
            async fn $name() -> support::TestResult {
                super::$name(crate::rig::Scope::Root).await
            }
        )*}

        mod in_a_namespace {$(
            #[tokio::test]
            async fn $name() -> support::TestResult {
                super::$name(crate::rig::Scope::Namespace).await
            }
        )*}
    };
}

mod access;
mod cache;
mod crowds;
mod follow;
mod layout;
mod losses;
mod members;
mod namespaces;
mod outages;
mod restores;
mod rig;
mod runtimes;
mod scan;
mod slow_lines;
mod stm_until;
mod storm;
mod timing;
mod wait;
mod watch;
