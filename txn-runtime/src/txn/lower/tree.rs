//! Builds the tree of nested transactions that decides a condition.

use txn_core::error::{Error, ErrorKind, invalid, not_executed};
use txn_core::plan::MAX_SIZE;

use super::budget::OpBudget;
use super::normal::Conjunction;
use super::size::RequestSize;
use crate::txn::output::{Exit, Exits};
use crate::wire::{Compare, Request, RequestOp};

/// A reply with more nested levels than this exceeds the protobuf decoder's recursion limit.
pub(super) const MAX_DEPTH: usize = 48;

/// How many bytes of keys and values lowering may copy. etcd takes requests of 1.5 MiB by default, and
/// warns at start-up when that is raised past 10 MiB.
const MAX_COPIED_BYTES: usize = 32 << 20;

/// The ops that one outcome of a test leads to.
#[derive(Clone)]
pub(crate) struct Arm {
    pub ops: Vec<RequestOp>,
    pub exit: Exit,
    /// Of the nested transactions among `ops`.
    pub cost: OpBudget,
}

impl Arm {
    /// The cost of these ops as a nested transaction with no compares.
    fn cost_if_wrapped(&self) -> OpBudget {
        OpBudget::of_level([0, self.ops.len(), 0], self.cost)
    }
}

/// One transaction of the tree.
pub(crate) struct Test {
    pub request: Request,
    pub exits: Exits,
    pub cost: OpBudget,
}

/// Builds the tree. It counts what it is about to build, so that an exponential tree is refused while it is still small.
pub(crate) struct TreeBuilder {
    items: usize,
    copied_bytes: usize,
    long_arms: LongArms,
}

/// What becomes of a long arm whose other arm nests.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum LongArms {
    /// It is wrapped as one nested op, if that costs less.
    Wrapped,
    /// It is left for packing.
    Flat,
}

/// Refuses a finished request that is past a limit.
#[inline]
pub(crate) fn check_limits(items: usize, depth: usize) -> Result<(), Error> {
    if items > MAX_SIZE {
        return Err(invalid(format!(
            "the request would have more than {MAX_SIZE} compares and ops, as each way through `||` and `!` needs \
             its own copy of an arm; simplify the condition"
        )));
    }
    if depth > MAX_DEPTH {
        return Err(invalid(format!(
            "the request would nest more than {MAX_DEPTH} levels deep, and its reply could not be decoded; \
             use fewer `else if` arms, nested `if`s, `value >=` tests, or `||` and `!` on a value or a span"
        )));
    }
    Ok(())
}

impl TreeBuilder {
    pub(crate) fn new(long_arms: LongArms) -> TreeBuilder {
        TreeBuilder {
            items: 0,
            copied_bytes: 0,
            long_arms,
        }
    }

    /// Counts compares or ops. One op and one level are not charged, because the outermost test may
    /// yet become the request itself.
    #[inline]
    pub(crate) fn spend(&mut self, items: usize, cost: OpBudget) -> Result<(), Error> {
        self.items += items;
        check_limits(self.items.saturating_sub(1), cost.levels.saturating_sub(1))
    }

    /// The test that runs `yes` if `conjunction` holds, and `no` if it does not.
    pub(crate) fn decide(
        &mut self,
        conjunction: Conjunction,
        mut yes: Arm,
        no: Arm,
    ) -> Result<Test, Error> {
        let Conjunction {
            compares,
            mut unless,
        } = conjunction;
        if unless.is_empty() {
            return self.test(compares, yes, no);
        }
        // A test is copied for each exit of those before it, so those with few exits go first.
        unless.sort_by_key(Conjunction::exits);
        let mut unless = unless.into_iter();
        let outermost = if compares.is_empty() {
            unless.next()
        } else {
            None
        };
        for exception in unless.rev() {
            let no = self.copy(&no)?;
            let test = self.decide(exception, no, yes)?;
            yes = self.nest(test)?;
        }
        match outermost {
            Some(exception) => self.decide(exception, no, yes),
            None => self.test(compares, yes, no),
        }
    }

    fn copy(&mut self, arm: &Arm) -> Result<Arm, Error> {
        let size = RequestSize::of_ops(&arm.ops);
        self.spend(size.compares + size.ops, arm.cost)?;
        self.copied_bytes += size.bytes;
        if self.copied_bytes > MAX_COPIED_BYTES {
            let message = format!(
                "the request would hold more than {} MiB of copies, as each way through `||` and `!` needs its own \
                 copy of an arm; simplify the condition",
                MAX_COPIED_BYTES >> 20
            );
            return Err(not_executed(ErrorKind::TooLarge, message));
        }
        Ok(arm.clone())
    }

    fn nest(&mut self, test: Test) -> Result<Arm, Error> {
        self.spend(1, test.cost)?;
        Ok(Arm {
            ops: vec![RequestOp::Txn(test.request)],
            exit: Exit::Nested(Box::new(test.exits)),
            cost: test.cost,
        })
    }

    /// A level costs its longest list, and etcd charges that to everything nested below it. So a
    /// long arm beside a nested one is cheaper as a single nested op.
    fn test(
        &mut self,
        compare: Vec<Compare>,
        mut success: Arm,
        mut failure: Arm,
    ) -> Result<Test, Error> {
        self.spend(compare.len(), OpBudget::default())?;
        let cost = |success: (usize, OpBudget), failure: (usize, OpBudget)| {
            OpBudget::of_level(
                [compare.len(), success.0, failure.0],
                success.1.beside(failure.1),
            )
        };
        let plain = |arm: &Arm| (arm.ops.len(), arm.cost);
        let wrapped = |arm: &Arm| (1, arm.cost_if_wrapped());
        let choices = [
            (cost(plain(&success), plain(&failure)).ops, false, false),
            (cost(plain(&success), wrapped(&failure)).ops, false, true),
            (cost(wrapped(&success), plain(&failure)).ops, true, false),
        ];
        let (_, wrap_success, wrap_failure) = match self.long_arms {
            LongArms::Wrapped => choices.into_iter().fold(choices[0], Ord::min),
            LongArms::Flat => choices[0],
        };
        if wrap_success {
            success = self.wrap(success)?;
        }
        if wrap_failure {
            failure = self.wrap(failure)?;
        }
        Ok(Test {
            cost: cost(plain(&success), plain(&failure)),
            exits: Exits {
                success: success.exit,
                failure: failure.exit,
            },
            request: Request {
                compare,
                success: success.ops,
                failure: failure.ops,
            },
        })
    }

    fn wrap(&mut self, arm: Arm) -> Result<Arm, Error> {
        self.nest(Test {
            cost: arm.cost_if_wrapped(),
            exits: Exits {
                success: arm.exit.clone(),
                failure: arm.exit,
            },
            request: Request {
                success: arm.ops,
                ..Request::default()
            },
        })
    }
}
