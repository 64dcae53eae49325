//! What calls expand to. `UPDATE_EXPANSIONS=1` rewrites the snapshots.

use std::path::Path;

use quote::quote;

use super::expand;
use crate::syntax::Dialect;

#[track_caller]
fn snapshot(name: &str, dialect: Dialect, source: &str) {
    let expansion = expand(dialect, source);
    let code = prettyplease::unparse(&syn::parse2(quote!(fn expansion() #expansion)).unwrap());
    let text = format!("// txn! {{ {source} }}\n{code}");
    let path =
        Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("src/tests/expansions/{name}.txt"));
    if std::env::var_os("UPDATE_EXPANSIONS").is_some() {
        std::fs::write(&path, &text).unwrap();
    }
    assert_eq!(text, std::fs::read_to_string(path).unwrap());
}

#[test]
fn expansions_match_their_snapshots() {
    snapshot(
        "headline",
        Dialect::Etcd,
        r#"if "/k" absent && "/c" modrev == r => put "/k" = v, delete "/c"; else => get "/k""#,
    );
    snapshot(
        "scan",
        Dialect::Etcd,
        r#"get prefix "{self.root..}/q/" as String order by createrev limit 1, revision"#,
    );
    snapshot(
        "locals",
        Dialect::Etcd,
        "if fence || !(k exists) => for key in keys { when let Some(v) = new { put key = v }, count key }",
    );
    snapshot(
        "when_else",
        Dialect::Etcd,
        "when wants_old { put k = v returning prev } else { put k = v }",
    );
    snapshot(
        "redis_claim",
        Dialect::Redis,
        "if k absent => put k = me ttl ttl; else => get k as String",
    );
}

#[test]
fn a_half_typed_operand_is_passed_on() {
    for (source, kept) in [
        ("if self. absent => delete k", "self . absent"),
        ("get k at state::", "state ::"),
        ("put k = n +, get j", "n +"),
        ("for x in items. { delete x }", "items ."),
    ] {
        let expansion = expand(Dialect::Etcd, source).to_string();
        assert!(
            expansion.contains(kept) && !expansion.contains("compile_error"),
            "{source}: {expansion}"
        );
    }
}
