//! Calls that read, decide and write, and try again if another writer came first.

pub(crate) mod add;
pub(crate) mod cas;
pub(crate) mod combined;
pub(crate) mod counter;
pub(crate) mod fairness;
pub(crate) mod guarded;
pub(crate) mod key_state;
pub(crate) mod stm;
pub(crate) mod update;
