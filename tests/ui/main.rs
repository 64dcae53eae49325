//! What compiles, and what the compiler says of the rest.

mod awkward;
mod mistakes;
mod pass;

use {txn_redis as redis, txn_runtime as etcd};

#[test]
fn awkward_operands_compile_and_run() {
    awkward::check();
}
