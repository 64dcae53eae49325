//! The driver behind `Store::connect`: a connection for each member, of which only the healthy are used.
//!
//! 1. `endpoints` turns what the user typed into one URL for each member.
//! 2. `probe` has a task for each, which connects and then keeps asking whether the member serves.
//! 3. `health` holds the answers, and picks the member for each request.
//! 4. `driver` sends to that member, and ends what is under way on one that is given up.

pub(crate) mod driver;
pub(crate) mod endpoints;
mod health;
mod probe;
