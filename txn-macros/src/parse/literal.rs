//! Reads a literal operand, and the placeholders of a string.

use proc_macro2::Literal;
use syn::Lit;
use syn::ext::IdentExt;
use syn::parse::Parser;

use crate::syntax::{Filling, Form, Piece, Placeholder, Template};

/// What `literal` is, or what is wrong with it.
pub(crate) fn form(literal: &Literal, negated: bool) -> Result<Form, String> {
    let source = literal.to_string();
    let parsed = Lit::new(literal.clone());
    if matches!(parsed, Lit::Str(_) | Lit::ByteStr(_)) && !parsed.suffix().is_empty() {
        let word = parsed.suffix();
        let string = source.strip_suffix(word).unwrap_or(&source);
        return Err(format!(
            "Rust reads `{word}` as part of the string before it; add a space: `{string} {word}`"
        ));
    }
    Ok(match parsed {
        Lit::Int(int) => match int.base10_parse::<i128>() {
            Ok(number) if negated => Form::Int(number.saturating_neg()),
            Ok(number) => Form::Int(number),
            Err(_) => Form::Other,
        },
        Lit::Float(_) => Form::Unusable("a float"),
        _ if negated => Form::Other,
        Lit::Str(string) if source.starts_with('r') => Form::Str(string.value()),
        Lit::Str(string) => interpolated(&string.value(), literal)?,
        Lit::ByteStr(bytes) => Form::ByteStr(bytes.value()),
        Lit::Char(_) => Form::Unusable("a `char`"),
        Lit::CStr(_) => Form::Unusable("a C string"),
        _ => Form::Other,
    })
}

fn interpolated(string: &str, literal: &Literal) -> Result<Form, String> {
    let mut pieces = Vec::new();
    let mut text = String::new();
    let mut rest = string;
    while let Some(index) = rest.find(['{', '}']) {
        let (before, braces) = rest.split_at(index);
        text.push_str(before);
        if let Some(after) = braces.strip_prefix("{{").or(braces.strip_prefix("}}")) {
            text.extend(braces.chars().next());
            rest = after;
        } else if let Some((inside, after)) = braces
            .strip_prefix('{')
            .and_then(|open| open.split_once('}'))
        {
            let placeholder = placeholder(inside).ok_or_else(|| {
                let advice = if inside.contains(['"', '{']) {
                    literal_braces(string)
                } else {
                    format!("for anything else, put it in a variable first; {}", literal_braces(string))
                };
                format!(
                    "`{{{inside}}}` is not a placeholder, which names a variable or a field: `{{id}}`, `{{job.id:08}}`, and in a key `{{name:%}}` or `{{root..}}`\n{advice}"
                )
            })?;
            pieces.extend([Piece::Text(std::mem::take(&mut text)), placeholder]);
            rest = after;
        } else {
            let brace = if braces.starts_with('{') { '{' } else { '}' };
            return Err(format!(
                "this string has an unmatched `{brace}`; write `{brace}{brace}` for one brace\n{}",
                literal_braces(string)
            ));
        }
    }
    text.push_str(rest);
    if pieces.is_empty() {
        return Ok(Form::Str(text));
    }
    pieces.push(Piece::Text(text));
    Ok(Form::Template(Template {
        pieces,
        literal: literal.clone(),
    }))
}

/// How to keep the braces of `string`. A raw string would also keep any placeholder unfilled.
fn literal_braces(string: &str) -> String {
    let mut insides = string
        .split('{')
        .skip(1)
        .filter_map(|rest| rest.split_once('}'));
    if insides.any(|(inside, _)| placeholder(inside).is_some()) {
        "beside a placeholder, write each literal brace twice: `{{`, `}}`; for JSON, `Json(…)` also does the escaping"
            .to_owned()
    } else {
        format!("for JSON or other literal braces, use a raw string: `r#\"{string}\"#`")
    }
}

fn placeholder(inside: &str) -> Option<Piece> {
    let (path, spec) = inside.split_at(inside.find(':').unwrap_or(inside.len()));
    let (path, spec, filling) = match (path.trim_end().strip_suffix(".."), spec.trim_end()) {
        (Some(path), spec) => (path, spec, Filling::Path),
        (None, ":%") => (path, "", Filling::Escaped),
        (None, spec) => (path, spec, Filling::Segment),
    };
    let path: Vec<String> = path.trim_end().split('.').map(str::to_owned).collect();
    let (variable, fields) = path.split_first()?;
    let is_field = |name: &String| {
        is_name(name)
            || name
                .parse::<u16>()
                .is_ok_and(|index| index.to_string() == *name)
    };
    (is_name(variable) && fields.iter().all(is_field) && is_spec(spec)).then(|| {
        Piece::Placeholder(Placeholder {
            spec: spec.to_owned(),
            path,
            filling,
        })
    })
}

fn is_name(name: &str) -> bool {
    // The characters are checked first, as the lexer aborts the macro on text that is not one word.
    name.chars().all(|c| c == '_' || c.is_alphanumeric())
        && name.starts_with(|c: char| !c.is_numeric())
        && name != "_"
        && (name.is_ascii() || syn::Ident::parse_any.parse_str(name).is_ok())
}

/// Whether `spec` is empty, or a colon and what `format!` takes after one, less positional arguments.
fn is_spec(spec: &str) -> bool {
    let Some(spec) = spec.trim_end().strip_prefix(':') else {
        return true;
    };
    let aligns = ['<', '^', '>'];
    let mut past_fill = spec.chars();
    past_fill.next();
    let rest = past_fill
        .as_str()
        .strip_prefix(aligns)
        .or(spec.strip_prefix(aligns))
        .unwrap_or(spec);
    let rest = past_count(
        rest.trim_start_matches(['+', '-'])
            .trim_start_matches('#')
            .trim_start_matches('0'),
    );
    let rest = rest.strip_prefix('.').map_or(rest, past_count);
    matches!(
        rest,
        "" | "?" | "x?" | "X?" | "x" | "X" | "o" | "b" | "e" | "E" | "p"
    )
}

/// What follows a width or a precision.
fn past_count(spec: &str) -> &str {
    match spec.split_once('$') {
        Some((name, rest)) if is_name(name) => rest,
        _ => spec.trim_start_matches(|c: char| c.is_ascii_digit()),
    }
}
