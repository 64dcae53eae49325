//! A record that a newer program has stored, and the type through which an older one edits it.

use serde::{Deserialize, Serialize};

/// What the older program knows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Table {
    /// What the tests change.
    pub rows: u32,
    /// A float that a careless parser reads as its neighbour.
    pub ratio: f64,
    /// They have a member that [`Column`] lacks.
    pub columns: Vec<Column>,
}

/// Part of a [`Table`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    /// Its only known member.
    pub name: String,
}

/// The newer program's record, with this many `rows`.
pub fn stored(rows: u32) -> String {
    let columns = r#"[{"name":"a","masked":true},{"name":"b"}]"#;
    let (ratio, id) = (100.0 / 27.0, u128::MAX);
    format!(r#"{{"rows":{rows},"ttl":30,"ratio":{ratio},"id":{id},"columns":{columns}}}"#)
}

/// What is left of [`stored`] once the older program has replaced it.
pub fn replaced(rows: u32) -> String {
    let (ratio, columns) = (100.0 / 27.0, r#"[{"name":"a"},{"name":"b"}]"#);
    format!(r#"{{"rows":{rows},"ratio":{ratio},"columns":{columns}}}"#)
}

/// Edits that cannot be stored, and words of their errors.
pub const BAD_EDITS: [(Edit, &str); 2] = [
    (|table| table.ratio = f64::NAN, "NaN"),
    (
        |table| table.columns = vec![Column { name: "c".into() }],
        "which element is which",
    ),
];

/// A change of a table.
pub type Edit = fn(&mut Table);
