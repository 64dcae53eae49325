//! Waiting, watching and namespaces, on a real etcd unless a module says otherwise.

/// Makes a test in a namespace of each function that takes a [`Scope`](rig::Scope). A store at the
/// root runs the same code with an empty prefix, so only the first function is also run there.
macro_rules! in_each_scope {
    ($first:ident $(, $name:ident)* $(,)?) => {
        mod at_the_root {
            #[tokio::test]
            async fn $first() -> support::TestResult {
                super::$first(crate::rig::Scope::Root).await
            }
        }

        in_each_scope!(@namespace $first $($name)*);
    };
    (@namespace $($name:ident)*) => {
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
mod cache_all;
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
