//! What the expansion for an editor must keep. `expand/editor.rs` says why.

use std::ops::Range;

use proc_macro2::{TokenStream, TokenTree};

use super::run;
use crate::Macro;
use crate::audience::Audience;
use crate::syntax::Dialect;

/// Stands for the name that an editor puts at the cursor.
const MADE_UP: &str = "zzz";

const WHOLE: &str = r#"if "/k/{id}" absent && !(me.name value == wanted) && when flag { guard } else { other exists }
    => put target = 1 lease held returning prev as Old, for item in items { get item.key as Row },
       match kind { Some(one) if big => { delete one } _ => {} }, run inner;
    else => keys range first..last order by modrev desc limit most"#;

fn for_editor(source: &str) -> TokenStream {
    run(Macro::Txn, Dialect::Etcd, Audience::Editor, source)
}

/// Each token's text and its place in the call, with brackets as tokens of their own.
fn tokens(stream: TokenStream) -> Vec<(String, Range<usize>)> {
    let of = |tree: TokenTree| match tree {
        TokenTree::Group(group) => {
            let open = (
                format!("{:?}", group.delimiter()),
                group.span_open().byte_range(),
            );
            let close = ("close".to_owned(), group.span_close().byte_range());
            [vec![open], tokens(group.stream()), vec![close]].concat()
        }
        leaf => vec![(leaf.to_string(), leaf.span().byte_range())],
    };
    stream.into_iter().flat_map(of).collect()
}

fn texts(source: &str) -> Vec<String> {
    tokens(for_editor(source))
        .into_iter()
        .map(|(text, _)| text)
        .collect()
}

#[test]
fn only_rust_analyzer_gets_the_hints() {
    assert!(Audience::of_program("rust-analyzer-proc-macro-srv.exe") == Audience::Editor);
    for compiler in ["rustc", "clippy-driver", "rustdoc", ""] {
        assert!(Audience::of_program(compiler) == Audience::Compiler);
    }
    for source in [WHOLE, "put me."] {
        assert!(for_editor(source).to_string().contains("struct put"));
        assert!(
            !super::expand(Dialect::Etcd, source)
                .to_string()
                .contains("struct put")
        );
    }
}

#[test]
fn a_span_of_the_users_is_on_that_token_alone() {
    let call = format!("rt {WHOLE}");
    let expansion = for_editor(WHOLE);
    syn::parse2::<syn::Block>(expansion.clone()).unwrap();
    let mut seen = Vec::new();
    // Our own tokens have an empty span, or that of `rt`, which stands for the shim's `$crate`.
    for (text, place) in tokens(expansion)
        .into_iter()
        .filter(|(_, place)| place.start > 2)
    {
        let written = &call[place.clone()];
        assert!(
            text == written || "(){}".contains(written),
            "`{text}` is at `{written}`"
        );
        // A type may come twice, as it binds and moves nothing.
        assert!(
            !seen.contains(&place) || matches!(written, "Old" | "Row"),
            "`{text}` comes twice"
        );
        seen.push(place);
    }
    for name in [
        "me", "wanted", "flag", "guard", "other", "held", "items", "big", "inner", "last", "most",
        "absent", "when", "put", "prev", "range", "by", "desc", "limit",
    ] {
        assert!(
            seen.iter().any(|place| call[place.clone()] == *name),
            "`{name}` is lost"
        );
    }
}

#[test]
fn what_comes_before_the_cursor_does_not_depend_on_what_is_typed_there() {
    for source in [
        "§",
        "pu§",
        "get §",
        "get prefix §",
        "get range a..§",
        "get k as §",
        "get prefix p order by §",
        "get prefix p order by key §",
        "put me.§",
        "put me.§ = 1",
        "put k = §, get j",
        "put k = 1 §",
        "put k = 1 keep §",
        "put k = me.§ lease 5",
        "delete k, §",
        "delete k returning §",
        "if §",
        "if k §",
        "if k unchanged §",
        "if me.§ absent => delete k",
        "if k absent && j modrev == §",
        "if k absent => §",
        "if k absnt => get j; else => get §",
        "for x in me.§",
        "for x in xs { § }",
        "for x in xs { get x }, for y in ys { get y.§ }",
        "when let Some(x) = y { get x } else { put x.§ }",
        "match x { A => { get k } B(b) => { run b.§ } }",
    ] {
        let (actual, guessed) = (
            texts(&source.replace('§', "")),
            texts(&source.replace('§', MADE_UP)),
        );
        let cursor = guessed.iter().position(|text| text.ends_with(MADE_UP));
        let cursor = cursor.unwrap_or_else(|| panic!("{source}: the name at the cursor is lost"));
        assert_eq!(actual.get(..cursor), guessed.get(..cursor), "{source}");
    }
}

#[test]
fn a_mistake_is_reported_once_and_its_operands_stay_in_their_scopes() {
    let expansion = for_editor("for item in items { put item.key }, get later").to_string();
    assert_eq!(expansion.matches("compile_error").count(), 1, "{expansion}");
    let (_, body) = expansion.split_once("for item in items {").unwrap();
    let (body, after) = body.split_once("txn_scope_1 =").unwrap();
    assert!(
        body.contains("item . key") && after.contains("later"),
        "{expansion}"
    );
}

#[test]
fn each_position_offers_the_words_of_its_dialect_with_their_meanings() {
    let offers = |dialect, source: &str, word: &str| {
        let expansion = run(Macro::Txn, dialect, Audience::Editor, source).to_string();
        expansion.contains(&format!("\"] pub struct {word} ;"))
    };
    assert!(offers(Dialect::Etcd, "if k", "modrev") && !offers(Dialect::Redis, "if k", "modrev"));
    assert!(offers(Dialect::Redis, "if k", "absent"));
    assert!(
        offers(Dialect::Etcd, "put k = 1", "lease") && !offers(Dialect::Etcd, "delete k", "lease")
    );
    assert!(
        offers(Dialect::Etcd, "get prefix p", "limit") && !offers(Dialect::Etcd, "get k", "limit")
    );
}

#[test]
fn each_variable_in_a_string_keeps_its_offset() {
    let written = r#""\u{e9}{{a.b}}/{me.naïve}/{t.0:>w$}/{id}""#;
    let expected = r#""\u{e9}{{a.b}}/{me}     {}/{t}{:>w$}/{id}""#;
    assert_eq!(written.len(), expected.len());
    let expansion = for_editor(&format!("get {written}")).to_string();
    assert!(
        expansion.contains(&format!("format ! ({expected} , () , ())")),
        "{expansion}"
    );
}
