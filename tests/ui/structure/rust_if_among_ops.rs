use txn_runtime::txn;

fn main() {
    let _ = txn! { if "/k" absent => put "/k" = 1; else => if flag { get "/k" } };
    let _ = txn! { if flag1 => if flag2 { get "/a" } else if flag3 { get "/b" } else { get "/c" }; else => get "/d" };
}
