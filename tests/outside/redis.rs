//! A user's program that depends on `txn-redis` alone, which `scripts/check-packages` builds with no `protoc`.

fn main() {
    let claim = txn_redis::txn! { if "owner" absent => put "owner" = "me" };
    assert_eq!(format!("{claim:#}"), r#"if "owner" absent => put "owner" = "me""#);
    println!("{}: built", env!("CARGO_PKG_NAME"));
}
