//! Every program that must not compile, each as a module. `mistakes.rs` writes the list, and asks
//! Cargo to build this target. Nothing else builds it.

#![allow(dead_code, missing_docs, unreachable_pub)]

include!(concat!(env!("CARGO_TARGET_TMPDIR"), "/ui-cases.rs"));
