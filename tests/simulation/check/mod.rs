//! Compares what the workers were told with what happened.
//!
//! Every written value is unique, and the truth has its revision. So a history is linearizable if
//! each call takes effect at a revision between its start and its end, and no search is needed.

mod chains;
mod commits;
mod exclusion;
mod progress;

pub(crate) use progress::progress;

use crate::history::History;
use crate::truth::Truth;

/// `count` is the counter's last value.
pub(crate) fn everything(history: &History, truth: &Truth, count: i64) {
    commits::each_write_ran_as_often_as_its_outcome_says(history, truth);
    commits::each_answer_was_true_during_its_call(history, truth);
    commits::each_view_is_of_one_revision(history, truth);
    chains::updates_are_linearizable(history, truth);
    chains::adds_are_counted_once(history, count);
    exclusion::no_name_had_too_many_holders(history);
}
