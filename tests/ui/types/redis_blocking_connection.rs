use txn_redis::txn;

pub fn build(conn: &mut txn_redis::redis::Connection) {
    let _ = txn! { get "k" }.commit(conn);
}

fn main() {}
