//! The numbers that `program.rs` writes and `interpreter.lua` reads, under the names that both use.

/// Defines each constant, and lists them all for [`link`].
macro_rules! opcodes {
    ($($(#[$doc:meta])* $name:ident = $number:expr;)*) => {
        $($(#[$doc])* pub(crate) const $name: u8 = $number;)*
        const NAMES: &[(&str, u8)] = &[$((stringify!($name), $name)),*];
    };
}

opcodes! {
    // The flags in each key's byte. The script checks permissions before its first write, since
    // Redis keeps earlier writes when it refuses a later one.
    NEEDS_VALUE = 1;
    CHECK_PUT = 2;
    CHECK_DELETE = 4;

    // An op up to `ANY` is a test. It adds up the ways in which `key` may relate to `ARGV[a]`, and
    // jumps only if one is so. With no `a`, a key that exists counts as equal.
    LESS = 1;
    EQUAL = 2;
    GREATER = 4;
    MISSING = 8;
    ANY = LESS | EQUAL | GREATER | MISSING;

    /// Outputs `a`, which says whether a condition held.
    MARK = 16;
    /// Does nothing but jump.
    JUMP = 17;
    /// Outputs the value of `key`, as the earlier steps have left it.
    READ = 18;
    /// Deletes `key`.
    DELETE = 19;
    /// Puts `ARGV[a]`, and clears the TTL. Every op from here on is a put.
    PUT = 20;
    /// Puts `ARGV[a]`, and keeps the TTL.
    PUT_KEEP_TTL = 21;
    /// Puts `ARGV[a]`, for `ARGV[a + 1]` milliseconds.
    PUT_TTL = 22;
}

/// Replaces each of these names in `script` by its number.
///
/// Lua folds literal numbers when it compiles, whereas it would set variables on every call.
pub(crate) fn link(script: &str) -> String {
    let ends_word = |c: char| !c.is_ascii_alphanumeric() && c != '_';
    let link_word = |piece: &str| {
        let word = piece.trim_end_matches(ends_word);
        match NAMES.iter().find(|(name, _)| *name == word) {
            Some((name, number)) => piece.replacen(name, &number.to_string(), 1),
            None => piece.to_owned(),
        }
    };
    script.split_inclusive(ends_word).map(link_word).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_whole_names_become_numbers() {
        assert_eq!(
            super::link("(PUT_TTL*PUT) OUTPUT PUTS ANY"),
            "(22*20) OUTPUT PUTS 15"
        );
    }
}
