use txn_runtime::txn;

fn main() {
    let _ = txn! { {{{{{{{{{{{{{{{{{{{{{{{{{{{{{{{{{ revision }}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}}} };
}
