//! A block of `keys!` as it is written.

use proc_macro2::{Ident, Literal};
use syn::ext::IdentExt;
use syn::{Attribute, Type, Visibility};

/// `pub enum Name { entries }`
pub(super) struct Keyspace {
    pub attributes: Vec<Attribute>,
    pub visibility: Visibility,
    pub name: Ident,
    pub entries: Vec<Entry>,
}

/// `Name { fields } = "pattern" => Value;`
pub(super) struct Entry {
    /// All but `#[shadows]`.
    pub attributes: Vec<Attribute>,
    /// The entries that `#[shadows]` names.
    pub shadows: Vec<Ident>,
    pub name: Ident,
    pub fields: Vec<Field>,
    /// `None` if a mistake before it has been reported.
    pub pattern: Option<Literal>,
    /// `None` for a directory.
    pub value: Option<Type>,
}

/// A part, as the braces declare it.
pub(super) struct Field {
    pub attributes: Vec<Attribute>,
    pub name: Ident,
    pub ty: Type,
}

/// What the macro can tell of a part's type from its name. An alias is `Other`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum FieldKind {
    String,
    Integer { bits: u32, is_signed: bool },
    Other,
}

impl Entry {
    /// Its `#[cfg]`s, which everything that names it must repeat.
    pub(super) fn conditions(&self) -> Vec<&Attribute> {
        with_name(&self.attributes, "cfg")
    }
}

/// The attributes that are called `name`.
pub(super) fn with_name<'a>(attributes: &'a [Attribute], name: &str) -> Vec<&'a Attribute> {
    let attributes = attributes.iter();
    attributes
        .filter(|each| each.path().is_ident(name))
        .collect()
}

impl Field {
    /// Its name as a placeholder has it, with no `r#`.
    pub(super) fn label(&self) -> String {
        self.name.unraw().to_string()
    }

    pub(super) fn kind(&self) -> FieldKind {
        let mut ty = &self.ty;
        while let Type::Group(group) = ty {
            ty = &group.elem;
        }
        let Type::Path(ty) = ty else {
            return FieldKind::Other;
        };
        let path: Vec<_> = ty
            .path
            .segments
            .iter()
            .map(|each| each.ident.to_string())
            .collect();
        let ([name] | [_, _, name]) = path.as_slice() else {
            return FieldKind::Other;
        };
        if path.len() > 1 && !["std", "core", "alloc"].contains(&path[0].as_str()) {
            return FieldKind::Other;
        }
        let bits = match name.strip_prefix(['u', 'i']) {
            Some("8") => 8,
            Some("16") => 16,
            Some("32") => 32,
            Some("64" | "size") => 64,
            Some("128") => 128,
            _ if name == "String" => return FieldKind::String,
            _ => return FieldKind::Other,
        };
        FieldKind::Integer {
            bits,
            is_signed: name.starts_with('i'),
        }
    }
}
