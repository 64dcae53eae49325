//! Conditions that cannot mean what they seem to.

use super::known::Region;
use crate::errors::Errors;
use crate::syntax::{Compare, Cond, Field, Form, Local, Relation, Test, WhenArm};

/// Refuses a compare that the server cannot make, or would make by the wrong order.
pub(super) fn expressible(compare: &Compare, errors: &Errors) {
    let (at, message) = match &compare.test {
        Test::UnchangedSince(_) if compare.target.is_span() => (
            compare.at,
            "`unchanged since` tests one key; for a span, write `modrev <= revision`, which does not notice deletes",
        ),
        Test::Field(Field::Value, Relation::Ge, _) if compare.target.is_span() => (
            compare.at,
            "etcd cannot test `value >=` on a span; use `value >` with a lower bound, or test each key",
        ),
        Test::Field(Field::Value, relation, operand)
            if relation.orders() && matches!(operand.form, Form::Int(_)) =>
        {
            (
                operand.at,
                "values compare as bytes, and integers are stored as text, where \"10\" < \"9\"; store and compare `BigEndian<u64>`",
            )
        }
        _ => return,
    };
    errors.report(at, message);
}

/// The terms that `&&` joins, looking through parentheses.
pub(super) fn conjuncts(parts: &[Cond]) -> Vec<&Cond> {
    parts
        .iter()
        .flat_map(|part| {
            if let Cond::All(inner) = part {
                conjuncts(inner)
            } else {
                vec![part]
            }
        })
        .collect()
}

/// Refuses `absent` beside a test that a missing key fails.
pub(super) fn contradictions(terms: &[&Cond], errors: &Errors) {
    let compares = || {
        terms.iter().filter_map(|term| {
            if let Cond::Compare(compare) = term {
                Some(compare)
            } else {
                None
            }
        })
    };
    let absent: Vec<Region> = compares()
        .filter(|compare| matches!(compare.test, Test::Absent))
        .filter_map(|compare| Region::of(&compare.target))
        .collect();
    for compare in compares() {
        let why = match compare.test {
            Test::Exists => "a key cannot be both absent and present",
            Test::Field(Field::Value, ..) => {
                "every `value` compare is false on an absent key, even `!=`"
            }
            _ => continue,
        };
        if Region::of(&compare.target)
            .is_some_and(|region| absent.iter().any(|absent| absent.is(&region)))
        {
            errors.report(
                compare.at,
                format!("this condition can never hold: {why}; did you mean `||`?"),
            );
        }
    }
}

/// Refuses an alternative of `||` that is true whenever its `when` does not apply.
pub(super) fn optional_alternative(alternative: &Cond, errors: &Errors) {
    let terms = conjuncts(std::slice::from_ref(alternative));
    if terms
        .iter()
        .all(|term| matches!(term, Cond::Local(local) if local.may_skip()))
        && let Some(Cond::Local(Local::When(arms))) = terms.first()
        && let Some(WhenArm { keyword, .. }) = arms.first()
    {
        let message = "a `when` that does not apply is true, so beside `||` it would switch the whole guard off\n\
                       say what holds in each case: `when flag { … } else { false }`";
        errors.report(*keyword, message);
    }
}
