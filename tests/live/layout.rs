//! The rules of the source tree, checked on its `use` lines.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// The top-level modules of txn-runtime. Each may import only itself and those before it.
const LAYERS: [&str; 13] = [
    "meters", "wire", "kv", "txn", "backend", "send", "watch", "context", "loops", "live",
    "recipes", "store", "testing",
];

/// A file, by the path of its module. That of `lib.rs` is empty.
type Module = Vec<String>;

/// The text of each source file of `package`, up to its unit tests.
fn sources(package: &str) -> BTreeMap<Module, String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join(package)
        .join("src");
    let (mut pending, mut sources) = (vec![root.clone()], BTreeMap::new());
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let module = path.strip_prefix(&root).unwrap().with_extension("");
            let names = module
                .iter()
                .map(|name| name.to_string_lossy().into_owned());
            let text = std::fs::read_to_string(&path).unwrap();
            sources.insert(
                names
                    .filter(|name| name != "mod" && name != "lib")
                    .collect(),
                text.split("#[cfg(test)]\nmod tests {")
                    .next()
                    .unwrap()
                    .to_owned(),
            );
        }
    }
    sources
}

/// The paths in the `use` statements of `text`: `a::b` and `a::c` for `use a::{b, c};`.
fn used_paths(text: &str) -> Vec<String> {
    let code: Vec<_> = text
        .lines()
        .filter(|line| !line.trim().starts_with("//"))
        .collect();
    let mut paths = Vec::new();
    for statement in format!(" {}", code.join(" ")).split(" use ").skip(1) {
        let tree = statement.split(';').next().unwrap();
        let (start, names) = tree.split_once('{').unwrap_or(("", tree));
        paths.extend(
            names
                .split([',', '}'])
                .filter_map(|name| Some(format!("{start}{}", name.split_whitespace().next()?))),
        );
    }
    paths
}

/// The files of its own crate that each file of `package` imports from.
fn imports(package: &str) -> BTreeMap<Module, BTreeSet<Module>> {
    let sources = sources(package);
    let file_of = |from: &Module, path: &str| {
        let mut module = from.clone();
        for name in path.split("::") {
            match name {
                "crate" => module.clear(),
                "super" => drop(module.pop()),
                name => module.push(name.to_owned()),
            }
        }
        while !sources.contains_key(&module) {
            module.pop();
        }
        Some(module).filter(|module| module != from)
    };
    let is_macro =
        |path: &&String| ["crate::txn", "crate::cond", "crate::key"].contains(&path.as_str());
    let files_of = |(from, text): (&Module, &String)| {
        let paths = used_paths(text);
        let files = paths
            .iter()
            .filter(|path| !is_macro(path))
            .filter_map(|path| file_of(from, path));
        (from.clone(), files.collect())
    };
    sources.iter().map(files_of).collect()
}

#[test]
fn no_two_files_import_each_other() {
    for package in ["txn-core", "txn-macros", "txn-redis", "txn-runtime"] {
        let mut files = imports(package);
        assert!(files.values().flatten().count() > files.len(), "{package}");
        // A file that imports none of the others, or that none of them imports, is in no cycle.
        for _ in 0..files.len() {
            let left = files.clone();
            files.retain(|file, imports| {
                imports.retain(|import| left.contains_key(import));
                !imports.is_empty() && left.values().any(|imports| imports.contains(file))
            });
        }
        assert!(files.is_empty(), "a cycle in {package}: {files:?}");
    }
}

#[test]
fn the_layers_of_the_runtime_import_only_downwards() {
    let layer = |module: &Module| match module.first() {
        Some(top) => LAYERS.iter().position(|layer| layer == top).expect(top),
        None => LAYERS.len(),
    };
    for (file, imports) in imports("txn-runtime") {
        for import in imports {
            assert!(
                layer(&import) <= layer(&file),
                "{file:?} imports {import:?}"
            );
        }
    }
}

#[test]
fn the_redis_crate_does_not_depend_on_the_runtime() {
    let manifest = include_str!("../../txn-redis/Cargo.toml");
    assert!(manifest.contains("txn-core") && !manifest.contains("txn-runtime"));
}
