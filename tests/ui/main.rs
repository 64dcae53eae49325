//! What compiles, and what the compiler says of the rest. `TRYBUILD=overwrite` renews the snapshots.

mod awkward;
mod pass;

use std::fs;
use std::path::Path;
use std::process::Command;

use {txn_redis as redis, txn_runtime as etcd};

#[test]
fn mistakes_get_our_messages() {
    let cases = trybuild::TestCases::new();
    for group in ["compares", "structure", "ops", "proofs", "redis"] {
        cases.compile_fail(format!("tests/ui/{group}/*.rs"));
    }
    // The wording around these is rustc's own, and changes with its version.
    if rustversion::cfg!(stable(1.95)) {
        cases.compile_fail("tests/ui/types/*.rs");
    }
}

/// On any toolchain, each case in `types/` fails, and with the headline of its snapshot if that is ours.
#[test]
fn type_errors_have_our_headlines_on_any_toolchain() -> support::TestResult {
    let (root, project) = (
        Path::new(env!("CARGO_MANIFEST_DIR")),
        Path::new(env!("CARGO_TARGET_TMPDIR")).join("types"),
    );
    let mut manifest = format!(
        "[workspace]\n[package]\nname = 'types'\nedition = '2024'\n[dependencies]\n\
         txn-runtime = {{ path = {:?}, default-features = false }}\ntxn-redis = {{ path = {:?} }}\n",
        root.join("txn-runtime"),
        root.join("txn-redis"),
    );
    let mut cases: Vec<_> = fs::read_dir(root.join("tests/ui/types"))?
        .map(|entry| entry.unwrap().path())
        .collect();
    cases.retain(|path| path.extension().is_some_and(|extension| extension == "rs"));
    for case in &cases {
        manifest += &format!(
            "[[bin]]\nname = {:?}\npath = {case:?}\n",
            case.file_stem().unwrap()
        );
    }
    fs::create_dir_all(&project)?;
    fs::write(project.join("Cargo.toml"), manifest)?;
    fs::copy(root.join("Cargo.lock"), project.join("Cargo.lock"))?;
    let check = [
        "check",
        "--offline",
        "--keep-going",
        "--message-format=short",
        "--color=never",
        "--target-dir=target",
    ];
    let output = String::from_utf8(
        Command::new(env!("CARGO"))
            .args(check)
            .current_dir(&project)
            .output()?
            .stderr,
    )?;

    assert!(cases.len() > 20);
    for case in cases {
        let (place, snapshot) = (
            format!("{}:", case.display()),
            fs::read_to_string(case.with_extension("stderr"))?,
        );
        let ours = snapshot
            .lines()
            .next()
            .and_then(|line| line.strip_prefix("error[E0277]: "))
            .unwrap_or("error");
        // Whether a type is printed with its path is up to rustc.
        let says = |line: &str| ours.split('`').step_by(2).all(|words| line.contains(words));
        assert!(
            output
                .lines()
                .any(|line| line.starts_with(&place) && says(line)),
            "{place} no {ours:?} in:\n{output}"
        );
    }
    Ok(())
}

#[test]
fn awkward_operands_compile_and_run() {
    awkward::check();
}
