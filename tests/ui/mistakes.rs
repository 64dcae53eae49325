//! Each `.rs` file in a folder here must fail to compile, as the `.stderr` file beside it says.
//!
//! They are compiled together, in one run of rustc, against the crates that this test was built
//! with. `UPDATE_SNAPSHOTS=1` rewrites the snapshots that differ.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use serde_json::Value;
use support::TestResult;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// The wording around our messages in `types/` is rustc's own, and changes with its version.
const HAS_THE_SNAPSHOTS_RUSTC: bool = rustversion::cfg!(stable(1.95));

#[test]
fn mistakes_get_our_messages() -> TestResult {
    let cases = cases()?;
    assert!(cases.len() > 100, "only {} cases were found", cases.len());
    let mut messages = compile(&cases)?;
    let mut failures = Vec::new();
    for case in &cases {
        let mut said = messages.remove(case).unwrap_or_default();
        // Macros are not always expanded in the order of the source.
        said.sort_by_key(|message| line_of(message));
        let said = said
            .join("\n")
            .replace(&format!("{}::", module_of(case)), "");
        let file = Path::new(ROOT).join(case).with_extension("stderr");
        let snapshot = fs::read_to_string(&file).unwrap_or_default();
        let is_exact = HAS_THE_SNAPSHOTS_RUSTC || !case.starts_with("tests/ui/types");
        if !said.lines().any(|line| line.starts_with("error")) {
            failures.push(format!("{} got no error", case.display()));
        } else if is_exact && said != snapshot && env::var_os("UPDATE_SNAPSHOTS").is_some() {
            fs::write(file, said)?;
        } else if is_exact && said != snapshot || !has_headline(&said, &snapshot) {
            let case = case.display();
            failures.push(format!("{case} should get\n{snapshot}\nand got\n{said}"));
        }
    }
    failures.extend(messages.into_values().flatten());
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
    Ok(())
}

/// The programs, by their paths from the root.
fn cases() -> TestResult<Vec<PathBuf>> {
    let mut cases = Vec::new();
    for folder in fs::read_dir(Path::new(ROOT).join("tests/ui"))? {
        let folder = folder?.path();
        if folder.is_dir() && !folder.ends_with("pass") {
            for file in fs::read_dir(folder)? {
                cases.push(file?.path().strip_prefix(ROOT)?.to_owned());
            }
        }
    }
    cases.retain(|path| path.extension().is_some_and(|extension| extension == "rs"));
    cases.sort();
    Ok(cases)
}

fn module_of(case: &Path) -> String {
    let name = case.with_extension("").display().to_string();
    name.replace("tests/ui/", "").replace(['/', '-'], "_")
}

/// What rustc says of each file.
fn compile(cases: &[PathBuf]) -> TestResult<BTreeMap<PathBuf, Vec<String>>> {
    let module = |case: &PathBuf| {
        let file = Path::new(ROOT).join(case);
        format!("#[path = {file:?}] mod {};\n", module_of(case))
    };
    let list = Path::new(env!("CARGO_TARGET_TMPDIR")).join("ui-cases.rs");
    fs::write(list, cases.iter().map(module).collect::<String>())?;

    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["test", "--no-run", "--offline", "--message-format=json"]);
    cargo.args(["-p", "txn-workspace", "--test", "ui-cases"]);
    // Cargo has set these for this test. Build scripts that watch them would run again.
    for (name, _) in env::vars_os() {
        let is_ours = |prefix| name.to_string_lossy().starts_with(prefix);
        if is_ours("CARGO_PKG_") || is_ours("CARGO_MANIFEST_") {
            cargo.env_remove(name);
        }
    }
    let output = cargo.current_dir(ROOT).output()?;

    let mut messages: BTreeMap<PathBuf, Vec<String>> = BTreeMap::new();
    for line in str::from_utf8(&output.stdout)?.lines() {
        let line: Value = serde_json::from_str(line)?;
        let text = line["message"]["rendered"].as_str().unwrap_or_default();
        let text = text.replace(&format!("{ROOT}/"), "");
        if let Some(file) = text.lines().find_map(quoted_file)
            && line["target"]["name"] == "ui-cases"
        {
            messages.entry(file.into()).or_default().push(tidy(&text));
        }
    }
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(!messages.is_empty(), "no case was compiled:\n{stderr}");
    Ok(messages)
}

/// The file in a line such as ` --> src/main.rs:4:9`.
fn quoted_file(line: &str) -> Option<&str> {
    line.trim_start().strip_prefix("--> ")?.split(':').next()
}

/// The line that a message is about.
fn line_of(message: &str) -> Option<u32> {
    let (_, place) = message.split_once("--> ")?;
    place.split(':').nth(1)?.parse().ok()
}

/// A message without the notes that quote a library's source, which change with every edit there.
fn tidy(message: &str) -> String {
    let lines: Vec<&str> = message.trim_end().lines().collect();
    let is_heading = |line: &str| line.starts_with(char::is_alphabetic);
    let quotes_a_library = |part: &&[&str]| {
        let file = part.get(1).and_then(|line| quoted_file(line));
        file.is_some_and(|file| !file.starts_with("tests/ui/"))
    };
    let parts = lines.chunk_by(|_, next| !is_heading(next));
    let lines: Vec<&str> = parts
        .filter(|part| !quotes_a_library(part))
        .flatten()
        .copied()
        .collect();
    // The margin was made wide enough for the library's line numbers too.
    let indent = |line: &str| line.len() - line.trim_start().len();
    let numbered = lines
        .iter()
        .filter(|line| line.trim_start().starts_with(char::is_numeric));
    let spare = numbered.map(|line| indent(line)).min().unwrap_or(0);
    let narrowed = |line: &&str| format!("{}\n", line[spare.min(indent(line))..].trim_end());
    lines.iter().map(narrowed).collect()
}

/// Whether `said` has the snapshot's first line, if those words are ours.
fn has_headline(said: &str, snapshot: &str) -> bool {
    let headline = snapshot.lines().next().unwrap_or_default();
    let ours = headline.strip_prefix("error[E0277]: ").unwrap_or("error");
    // Whether a type is printed with its path is up to rustc.
    let says = |line: &str| ours.split('`').step_by(2).all(|words| line.contains(words));
    said.lines().any(says)
}
