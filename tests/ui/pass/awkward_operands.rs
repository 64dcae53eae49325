use {txn_redis as redis, txn_runtime as etcd};

#[path = "../awkward.rs"]
mod awkward;

fn main() {
    awkward::check();
}
