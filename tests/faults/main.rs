//! `Store` on a three-member cluster that is being broken.

mod partitions;
mod split;
mod storm;
