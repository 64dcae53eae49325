//! The build script. It makes a test of each Rust block in the manual, so that the pages need no
//! hidden lines and cannot go stale.

use std::fmt::Write;
use std::path::PathBuf;
use std::{env, fs};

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
        let mut lines = text.lines().zip(1..);
        while let Some((_, number)) = lines.find(|(line, _)| line.starts_with("```rust")) {
            let block: Vec<&str> = lines
                .by_ref()
                .map(|(line, _)| line)
                .take_while(|line| *line != "```")
                .collect();
            writeln!(
                tests,
                "{server}!({name}_line_{number}, [client, store, conn, url], {{\n{}\n}});",
                block.join("\n")
            )?;
        }
    }
    Ok(fs::write(
        PathBuf::from(env::var("OUT_DIR")?).join("blocks.rs"),
        tests,
    )?)
}
