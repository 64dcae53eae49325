//! Who is going to read the expansion.

use std::sync::OnceLock;

/// A compiler and an editor need different things of an expansion.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Audience {
    /// It needs few tokens, and each type error at the operand that caused it.
    Compiler,
    /// It needs each of the user's tokens once, even beside a mistake. See `expand/editor.rs`.
    Editor,
}

impl Audience {
    /// rust-analyzer runs macros in a program of its own, so the program's name tells them apart.
    ///
    /// `cfg(rust_analyzer)` would not do. The macro would have to write both expansions at every
    /// call, and ordinary builds would pay for the one that they drop.
    pub(crate) fn of_this_process() -> Audience {
        static AUDIENCE: OnceLock<Audience> = OnceLock::new();
        *AUDIENCE.get_or_init(|| {
            let program = std::env::current_exe().unwrap_or_default();
            Audience::of_program(&program.file_name().unwrap_or_default().to_string_lossy())
        })
    }

    pub(crate) fn of_program(file_name: &str) -> Audience {
        if file_name.starts_with("rust-analyzer") {
            Audience::Editor
        } else {
            Audience::Compiler
        }
    }
}
