//! What a store adds to the allocations of a commit.

use futures_util::FutureExt;
use txn_runtime::wire::{PutResponse, Request, Response, ResponseOp};
use txn_runtime::{Error, Kv, Store, txn};

/// Answers at once that every compare held.
struct Agreeable;

impl Kv for Agreeable {
    async fn execute(&self, request: Request) -> Result<Response, Error> {
        let responses = request
            .success
            .iter()
            .map(|_| ResponseOp::Put(PutResponse::default()))
            .collect();
        Ok(Response {
            succeeded: true,
            responses,
            ..Response::default()
        })
    }
}

fn allocations(kv: &impl Kv, puts: u32) -> u64 {
    let commit = || {
        txn! { if "/k" absent => for n in 0..puts { put "/k/{n}" = n } }
            .commit(kv)
            .now_or_never()
    };
    allocation_counter::measure(|| assert!(commit().unwrap().unwrap().succeeded())).count_total
}

#[tokio::test]
async fn the_copy_for_a_resend_takes_two_allocations_however_many_ops_there_are() {
    let store = Store::new(Agreeable);
    // The first call also registers its span.
    allocations(&store, 1);
    for puts in [1, 100] {
        // The third is the boxed future of the `Kv`.
        assert_eq!(
            allocations(&store, puts),
            allocations(&Agreeable, puts) + 3,
            "{puts} puts"
        );
    }
}
