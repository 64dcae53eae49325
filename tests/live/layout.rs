//! The rules of the source tree, checked on the source itself.

use std::path::{Path, PathBuf};

/// The top-level modules of txn-runtime. Each may use only those before it.
const LAYERS: [&str; 9] = [
    "common", "wire", "kv", "txn", "backend", "store", "live", "recipes", "testing",
];

/// A source file: its path under `src`, and its words and marks outside comments and strings.
struct Source {
    path: PathBuf,
    text: String,
    tokens: Vec<String>,
}

fn sources(package: &str) -> Vec<Source> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join(package)
        .join("src");
    let (mut pending, mut sources) = (vec![root.clone()], Vec::new());
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let text = std::fs::read_to_string(&path).unwrap();
            let path = path.strip_prefix(&root).unwrap().to_owned();
            sources.push(Source {
                path,
                tokens: tokens(&text),
                text,
            });
        }
    }
    assert!(sources.len() > 10);
    sources
}

/// It stops at a file's unit tests, which may use anything.
fn tokens(text: &str) -> Vec<String> {
    let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let code = code.replace("'\"'", "' '");
    let is_word = |c: &char| c.is_alphanumeric() || *c == '_';
    let (mut rest, mut tokens) = (code.chars().peekable(), Vec::new());
    while let Some(c) = rest.next() {
        match c {
            '/' if rest.peek() == Some(&'/') => drop(rest.find(|c| *c == '\n')),
            '"' => {
                while let Some(c) = rest.next().filter(|c| *c != '"') {
                    rest.next_if(|_| c == '\\');
                }
            }
            _ if is_word(&c) => {
                let more = std::iter::from_fn(|| rest.next_if(is_word));
                tokens.push([c].into_iter().chain(more).collect());
            }
            _ if c.is_whitespace() || c == ':' => {}
            _ => tokens.push(c.to_string()),
        }
    }
    tokens
}

/// The names that follow the path `root`: `a` and `c` in `root::{a::b, c}`. Macro calls are left out.
fn names_after<'a>(tokens: &'a [String], root: &[&str]) -> Vec<&'a str> {
    let mut names = Vec::new();
    for start in (0..tokens.len()).filter(|start| tokens[*start..].iter().take(root.len()).eq(root))
    {
        let (mut depth, mut starts_path) = (0, true);
        for (token, after) in tokens[start + root.len()..]
            .iter()
            .zip(&tokens[start + root.len() + 1..])
        {
            match token.as_str() {
                "{" => depth += 1,
                "}" => depth -= 1,
                "," => starts_path = depth == 1,
                name => {
                    if std::mem::take(&mut starts_path) && name != ")" && after != "!" {
                        names.push(name);
                    }
                }
            }
            if depth == 0 {
                break;
            }
        }
    }
    names
}

#[test]
fn the_scanner_finds_the_first_name_of_each_path() {
    let code = r#"pub(crate) use crate::{a::{x, y}, b}; // crate::no
        crate::m!("crate::no\" crate::no"); crate::c::z();"#;
    assert_eq!(names_after(&tokens(code), &["crate"]), ["a", "b", "c"]);
}

#[test]
fn imports_point_one_way() {
    let mut checked = 0;
    for Source { path, tokens, .. } in sources("txn-runtime") {
        let top = Path::new(path.iter().next().unwrap()).file_stem().unwrap();
        if top == "lib" {
            continue;
        }
        let Some(layer) = LAYERS.iter().position(|layer| top == *layer) else {
            panic!("{path:?} is in no layer");
        };
        let steps_to_root = path.iter().count() - usize::from(path.ends_with("mod.rs"));
        let names = names_after(&tokens, &["crate"]);
        for name in names
            .into_iter()
            .chain(names_after(&tokens, &vec!["super"; steps_to_root]))
        {
            // The macros are at the root, and belong to `txn`.
            let used = if name == "cond" { "txn" } else { name };
            let is_allowed = LAYERS[..=layer].contains(&used) || used == "__private";
            assert!(is_allowed, "{path:?} uses `crate::{name}`");
            checked += 1;
        }
    }
    assert!(checked > 100);
}

#[test]
fn only_the_bridge_names_a_version_of_etcd_client() {
    for Source { path, text, tokens } in sources("txn-runtime") {
        let is_bridge = ["backend/etcd_client", "testing", "lib.rs"]
            .iter()
            .any(|home| path.starts_with(home));
        let names_the_crate = tokens
            .windows(2)
            .any(|pair| pair[1].starts_with("etcd_client") && pair[0] != "mod");
        let names_a_feature = text.contains("feature = \"etcd-client-");
        assert!(
            is_bridge || !(names_the_crate || names_a_feature),
            "{path:?}"
        );
    }
}

#[test]
fn the_redis_crate_uses_only_what_is_common() {
    let runtime = sources("txn-runtime");
    let root = runtime
        .iter()
        .find(|source| source.path == Path::new("lib.rs"))
        .unwrap();
    let (public, hidden) = root.text.split_once("pub mod __private").unwrap();

    let shared = tokens(hidden.split_once("pub mod common").unwrap().1);
    let homes = names_after(&shared, &["crate"]);
    assert!(
        !homes.is_empty() && homes.iter().all(|home| *home == "common"),
        "{homes:?}"
    );

    let common_at_the_root: Vec<String> = public
        .split("pub use common::")
        .skip(1)
        .flat_map(|rest| tokens(rest.split(';').next().unwrap()))
        .collect();
    for Source { path, tokens, .. } in sources("txn-redis") {
        for name in names_after(&tokens, &["txn_runtime"]) {
            let is_common = common_at_the_root.iter().any(|common| common == name);
            assert!(is_common || name == "__private", "{path:?} uses `{name}`");
        }
        for name in names_after(&tokens, &["txn_runtime", "__private"]) {
            assert_eq!(name, "common", "in {path:?}");
        }
    }
}
