use txn_runtime::txn;

pub fn build(conds: Vec<txn_runtime::Cond>) {
    let _ = txn! { if conds => delete "/k" };
}

fn main() {}
