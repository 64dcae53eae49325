//! What the workers of a process do.

mod commits;
mod jobs;
mod lapses;
mod locks;
mod updates;
mod views;

use std::rc::Rc;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{MissedTickBehavior, interval, sleep};

use crate::network::millis;
use crate::process::Process;

pub(crate) use commits::cells;
pub(crate) use locks::ELECTION;
pub(crate) use updates::COUNTER;

/// The workers of a process all wake on the same beat, so that their calls meet.
const BEAT: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    Commit,
    Read,
    Ttl,
    Wait,
    Update,
    Stm,
    Add,
    Lock,
    Permit,
    Campaign,
    Lead,
    Push,
    Claim,
    Ack,
    Sync,
}

/// How many workers of each kind a process has. A claim is followed by its ack.
const WORKERS: [(Kind, usize); 14] = [
    (Kind::Commit, 5),
    (Kind::Read, 4),
    (Kind::Ttl, 1),
    (Kind::Wait, 1),
    (Kind::Update, 4),
    (Kind::Stm, 1),
    (Kind::Add, 2),
    (Kind::Lock, 2),
    (Kind::Permit, 2),
    (Kind::Campaign, 1),
    (Kind::Lead, 1),
    (Kind::Push, 1),
    (Kind::Claim, 2),
    (Kind::Sync, 1),
];

/// Starts the workers, which go on until they are aborted.
pub(crate) fn start_workers(process: &Rc<Process>, tasks: &mut JoinSet<()>) {
    for (kind, count) in WORKERS {
        for _ in 0..count {
            let work = work(Rc::clone(process), kind);
            tasks.spawn_local(process.network.clone().unless_paused(work));
        }
    }
}

/// Starts the views and a check of the registration, which go on until they are aborted.
pub(crate) fn start_readers(process: &Rc<Process>, tasks: &mut JoinSet<()>) {
    let network = || process.network.clone();
    tasks.spawn_local(network().unless_paused(views::watch(Rc::clone(process))));
    tasks.spawn_local(network().unless_paused(views::cache_all(Rc::clone(process))));
    tasks.spawn_local(network().unless_paused(views::observe(Rc::clone(process))));
    tasks.spawn_local(lapses::check(Rc::clone(process)));
}

async fn work(process: Rc<Process>, kind: Kind) {
    let (process, mut beat) = (&*process, interval(BEAT));
    beat.set_missed_tick_behavior(MissedTickBehavior::Skip);
    loop {
        beat.tick().await;
        if kind == Kind::Read {
            // So that some begin after a write, while another's read is on its way back.
            sleep(millis(0..=8)).await;
        }
        let mut claimed = None;
        let call = async |id| match kind {
            Kind::Commit => commits::commit(process, id).await,
            Kind::Read => commits::read(process, id).await,
            Kind::Ttl => commits::put_with_ttl(process, id).await,
            Kind::Wait => commits::wait(process, id).await,
            Kind::Update => updates::update(process, id).await,
            Kind::Stm => updates::stm(process, id).await,
            Kind::Add => updates::add(process, id).await,
            Kind::Lock | Kind::Permit | Kind::Campaign => locks::hold(process, id, kind).await,
            Kind::Lead => locks::lead(process, id).await,
            Kind::Push => jobs::push(process, id).await,
            Kind::Claim | Kind::Ack => jobs::claim(process, &mut claimed).await,
            Kind::Sync => views::sync(process, id).await,
        };
        process.history.call(kind, call).await;
        if let Some(job) = claimed {
            jobs::finish(process, job).await;
        }
    }
}
