use txn_runtime::{Error, Store};

struct Task;

async fn serve(store: Store) -> Result<(), Error> {
    let tasks = store.queue::<Task>("/tasks");
    let _ = tasks.job(&Task);
    let _ = tasks.worker();
    Ok(())
}

fn main() {}
