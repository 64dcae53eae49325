//! Programs that must compile, though they come close to an error or a warning.

mod orders_that_get_no_warning;
mod warnings_are_not_errors;
mod what_only_looks_like_a_mistake;
