//! A plan to one etcd request, and the shape by which its reply is read.

mod budget;
mod normal;
mod pack;
#[cfg(feature = "any-etcd-client")]
pub(crate) mod plain;
mod size;
mod tree;
mod witness;

pub(crate) use budget::{DEFAULT_MAX_REQUEST_BYTES, DEFAULT_MAX_TXN_OPS};
pub(crate) use size::{RequestSize, writes};
pub(crate) use witness::{add_witnesses, always_holds};

use budget::{HEADROOM, OpBudget};

use normal::Conjunction;
use tree::{Arm, LongArms, Test, TreeBuilder};
use txn_core::error::{Error, invalid};
use txn_core::plan::{Body, If, List, Note};
use txn_core::printing::Literal;

use super::compare::Term;
use super::op::Tag;
use super::output::{Additions, Exit, Fork, Layout, Root, Shape, Slot};
use crate::wire::{RangeRequest, Request, RequestOp};

/// A request that lacks only its witnesses, which are added last. See [`replicas`].
pub(crate) struct Lowered {
    pub request: Request,
    pub shape: Shape,
    pub size: RequestSize,
}

impl Lowered {
    /// The finished request, for a sender that knows nothing of ours.
    #[inline]
    pub(crate) fn for_any_sender(
        mut self,
        add_witnesses: fn(&mut Request) -> Additions,
    ) -> Result<Lowered, Error> {
        if self.size.has_ttl {
            return Err(ttl_needs_backend());
        }
        // A request that already has an op of ours writes nothing, and so needs no witness.
        if self.size.writes {
            self.shape.additions = add_witnesses(&mut self.request);
        }
        Ok(self)
    }
}

/// The error for a `ttl` that nobody can grant a lease for.
#[cold]
pub(crate) fn ttl_needs_backend() -> Error {
    invalid(
        "a put with `ttl` needs a lease, which only `commit` on an `etcd_client::Client`, a `MemoryKv` \
         or a store from `Store::new` can grant; elsewhere, grant the lease yourself and write `lease id`",
    )
}

/// What the user asked for by calling methods of a `Txn` or of its store.
#[derive(Clone, Copy)]
pub(crate) struct Options {
    /// The member may answer from its own state.
    pub serializable: bool,
    /// Long lists may be nested, to fit the op budget.
    pub packed: bool,
    /// Packing must leave room for the ops of exactly-once.
    pub adds_marker: bool,
}

/// Lowers a validated plan.
pub(crate) fn lower(body: Body<RequestOp>, options: Options) -> Result<Lowered, Error> {
    let mut lowered = if options.packed {
        packed(body, if options.adds_marker { HEADROOM } else { 0 })?
    } else {
        as_written(body, LongArms::Wrapped)?
    };
    let Lowered {
        request,
        shape,
        size,
    } = &mut lowered;
    if options.serializable {
        make_serializable(request)?;
    } else if request.success.is_empty() && request.failure.is_empty() {
        request.success.push(linearizing_op(request));
        shape.additions.success = true;
        *size = RequestSize::of(request);
    }
    tree::check_limits(size.compares + size.ops, size.budget.levels - 1)?;
    Ok(lowered)
}

fn as_written(body: Body<RequestOp>, long_arms: LongArms) -> Result<Lowered, Error> {
    let (request, root) = root(body, &mut TreeBuilder::new(long_arms))?;
    Ok(Lowered {
        size: RequestSize::of(&request),
        request,
        shape: Shape::new(root),
    })
}

/// Packs `body`, unless it fits as it is, with its witnesses and `spare` more ops.
fn packed(body: Body<RequestOp>, spare: usize) -> Result<Lowered, Error> {
    let unpacked = as_written(body.clone(), LongArms::Wrapped)?;
    // A transaction that only reads gets no marker.
    let spare = if unpacked.size.writes { spare } else { 0 };
    let fits =
        |request: &Request| RequestSize::of(request).budget.ops + spare <= DEFAULT_MAX_TXN_OPS;
    if fits(&unpacked.request) {
        let mut witnessed = unpacked.request.clone();
        witness::add_witnesses_in_place(&mut witnessed);
        if fits(&witnessed) {
            return Ok(unpacked);
        }
    }
    drop(unpacked);
    // An arm that was wrapped whole would have no put left at the top level.
    let mut lowered = as_written(body, LongArms::Flat)?;
    lowered.shape.packing = Some(Box::new(pack::pack(&mut lowered.request)));
    lowered.size = RequestSize::of(&lowered.request);
    Ok(lowered)
}

/// etcd answers a request with no ops from the member's own state, which may be stale. The key is
/// one that is compared, because the user may have no right to read any other.
fn linearizing_op(request: &Request) -> RequestOp {
    match request.compare.first() {
        Some(compare) => RequestOp::Range(RangeRequest {
            key: compare.key.clone(),
            count_only: true,
            ..RangeRequest::default()
        }),
        None => RequestOp::Txn(Request::default()),
    }
}

fn make_serializable(request: &mut Request) -> Result<(), Error> {
    for op in request.success.iter_mut().chain(&mut request.failure) {
        let key = match op {
            RequestOp::Range(range) => {
                range.serializable = true;
                continue;
            }
            RequestOp::Put(put) => &put.key,
            RequestOp::DeleteRange(delete) => &delete.key,
            RequestOp::Txn(_) => {
                return Err(invalid(
                    "`serializable()` needs a flat transaction, and this one nests; etcd would ignore it",
                ));
            }
        };
        return Err(invalid(format!(
            "`serializable()` is for reads, and this transaction writes {}",
            Literal(key)
        )));
    }
    Ok(())
}

fn root(body: Body<RequestOp>, tree: &mut TreeBuilder) -> Result<(Request, Root), Error> {
    let mut builder = ListBuilder::default();
    match body {
        Body::If(conditional) if !matches!(conditional.cond, Term::Const(_)) => {
            let (test, fork) = fork(conditional, tree)?;
            return Ok((test.request, Root::Fork(fork)));
        }
        Body::If(conditional) => builder.add_if(conditional, tree)?,
        Body::List(list) => builder.add_list(list, tree)?,
    }
    let layout = Layout {
        ops: builder.ops.len(),
        slots: builder.slots,
    };
    Ok(match builder.ops.as_mut_slice() {
        [RequestOp::Txn(only)] => (std::mem::take(only), Root::Hoisted(layout)),
        _ => (
            Request {
                success: builder.ops,
                ..Request::default()
            },
            Root::List(layout),
        ),
    })
}

fn fork(conditional: If<RequestOp>, tree: &mut TreeBuilder) -> Result<(Test, Fork), Error> {
    let (yes, then) = arm(conditional.then, Exit::Arm(true), tree)?;
    let (no, otherwise) = arm(conditional.otherwise, Exit::Arm(false), tree)?;
    let mut test = tree.decide(Conjunction::of(conditional.cond), yes, no)?;
    let exits = std::mem::take(&mut test.exits);
    Ok((
        test,
        Fork {
            exits,
            then,
            otherwise,
        },
    ))
}

fn arm(list: List<RequestOp>, exit: Exit, tree: &mut TreeBuilder) -> Result<(Arm, Layout), Error> {
    let mut builder = ListBuilder::default();
    builder.add_list(list, tree)?;
    let layout = Layout {
        ops: builder.ops.len(),
        slots: builder.slots,
    };
    Ok((
        Arm {
            ops: builder.ops,
            exit,
            cost: builder.cost,
        },
        layout,
    ))
}

/// One list of the request, being built.
#[derive(Default)]
struct ListBuilder {
    ops: Vec<RequestOp>,
    slots: Vec<Slot>,
    cost: OpBudget,
}

impl ListBuilder {
    fn add_list(&mut self, list: List<RequestOp>, tree: &mut TreeBuilder) -> Result<(), Error> {
        tree.spend(list.ops.len(), OpBudget::default())?;
        let in_place = self.ops.is_empty() && !list.nests();
        let List { ops, notes } = list;
        let mut rest = if in_place {
            std::mem::replace(&mut self.ops, ops)
        } else {
            ops
        }
        .into_iter();
        let (mut taken, mut is_unreported) = (0, false);
        for (at, note) in notes {
            if !in_place {
                self.ops.extend(rest.by_ref().take(at - taken));
                taken = at;
            }
            match note {
                Note::Reply => {
                    self.slots
                        .push(Slot::Reply(if in_place { at } else { self.ops.len() }))
                }
                Note::Tag(tag) => is_unreported = matches!(tag, Tag::Unreported | Tag::JobWithId),
                Note::Listing(parts) => self.slots.push(Slot::Listing(parts)),
                Note::Revision => self.slots.push(Slot::Revision),
                Note::Len(len) => self.slots.push(Slot::Len(len)),
                Note::If(conditional) => {
                    let reported = self.slots.len();
                    self.add_if(*conditional, tree)?;
                    if std::mem::take(&mut is_unreported) {
                        self.slots.truncate(reported);
                    }
                }
            }
        }
        self.ops.extend(rest);
        Ok(())
    }

    fn add_if(&mut self, conditional: If<RequestOp>, tree: &mut TreeBuilder) -> Result<(), Error> {
        if let Term::Const(held) = conditional.cond {
            self.slots.push(Slot::Decided(held));
            return self.add_list(
                if held {
                    conditional.then
                } else {
                    conditional.otherwise
                },
                tree,
            );
        }
        let (test, fork) = fork(conditional, tree)?;
        tree.spend(1, test.cost)?;
        self.cost = self.cost.beside(test.cost);
        self.slots.push(Slot::Fork(self.ops.len(), Box::new(fork)));
        self.ops.push(RequestOp::Txn(test.request));
        Ok(())
    }
}
