//! The language, on a real etcd.

mod access;
mod compares;
mod conversions;
mod differential;
mod errors;
mod lowering;
mod operands;
mod ops;
mod races;
mod recipes;
mod refusals;
mod values;
