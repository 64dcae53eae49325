//! `Store` on a three-member cluster that is being broken.

mod claims;
mod members;
mod partitions;
mod split;
mod storm;
