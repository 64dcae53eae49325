//! The language, on a real etcd.

mod access;
mod choices;
mod compares;
mod conversions;
mod differential;
mod errors;
mod guards;
mod hand_made;
mod key_layouts;
mod key_parsing;
mod lowering;
mod merge;
mod merge_at_random;
mod operands;
mod ops;
mod packing;
mod races;
mod recipes;
mod refusals;
mod ttl;
mod values;
