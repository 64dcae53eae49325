//! The build script. It makes a test of each Rust block in the manual, so that the pages need no
//! hidden lines and cannot go stale.
//!
//! | A block that | Becomes |
//! |---|---|
//! | starts with `// src/main.rs` | part of its page's one program, whose `main` and tests are run |
//! | has a `#[tokio::test]` | a module, which is given no names |
//! | is anything else | the body of a test, with a server and the names that the manual assumes |

use std::fmt::Write;
use std::path::PathBuf;
use std::{env, fs};

/// How a page's program names its etcd.
const ENDPOINT: &str = "\"localhost:2379\"";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    env::set_current_dir("../..")?;
    let mut pages = ["README.md", "txn-runtime/README.md", "txn-redis/README.md"]
        .map(PathBuf::from)
        .to_vec();
    for watched in pages.iter().chain([&"docs".into()]) {
        println!("cargo::rerun-if-changed=../../{}", watched.display());
    }
    for entry in fs::read_dir("docs")? {
        let path = entry?.path();
        // An image, or an editor's lock file such as `.#store.md`, is no page.
        if path.is_file() && path.extension().is_some_and(|extension| extension == "md") {
            pages.push(path);
        }
    }
    let mut tests = String::new();
    for page in pages {
        let text = fs::read_to_string(&page)?;
        let name = page
            .with_extension("")
            .to_string_lossy()
            .to_lowercase()
            .replace(['/', '\\', '-'], "_");
        let server = if name.contains("redis") {
            "on_redis"
        } else {
            "on_etcd"
        };
        let mut program = String::new();
        let mut lines = text.lines().zip(1..);
        while let Some((_, number)) = lines.find(|(line, _)| line.starts_with("```rust")) {
            let block: Vec<&str> = lines
                .by_ref()
                .map(|(line, _)| line)
                .take_while(|line| *line != "```")
                .collect();
            let block = block.join("\n");
            if block.starts_with("// src/main.rs") {
                writeln!(program, "{block}")?;
            } else if block.contains("#[tokio::test") {
                writeln!(tests, "mod {name}_line_{number} {{\n{block}\n}}")?;
            } else {
                writeln!(
                    tests,
                    "{server}!({name}_line_{number}, [client, store, url], {{\n{block}\n}});"
                )?;
            }
        }
        if !program.is_empty() {
            // The program must reach the test's own server, and never one that happens to run here.
            assert!(
                program.contains(ENDPOINT),
                "the program of {name} must connect to {ENDPOINT}"
            );
            let program = program.replace(ENDPOINT, "crate::endpoint()");
            writeln!(
                tests,
                "mod {name} {{\n{program}\n#[test]\nfn main_runs() {{ crate::run_program(main); }}\n}}"
            )?;
        }
    }
    Ok(fs::write(
        PathBuf::from(env::var("OUT_DIR")?).join("blocks.rs"),
        tests,
    )?)
}
