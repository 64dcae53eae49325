//! The network between one process and the server.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};
use txn_runtime::testing::{MemoryKv, Trip};

/// The latest that a request arrives.
pub(crate) const MAX_LATENESS: u64 = 3000;

/// A random time in this range of milliseconds.
pub(crate) fn millis(range: std::ops::RangeInclusive<u64>) -> Duration {
    Duration::from_millis(fastrand::u64(range))
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) enum Weather {
    #[default]
    Calm,
    /// Some requests and replies are lost, and some are late.
    Lossy,
    /// Nothing gets through, and nothing says so.
    Partitioned,
    /// Requests run, but no reply comes back.
    Deaf,
    /// Everything is held up until this moment.
    Stalled(Instant),
    /// Like a stall, and the process's own futures are not polled either.
    Paused(Instant),
}

#[derive(Clone, Default)]
pub(crate) struct Network(Arc<Mutex<Weather>>);

impl Network {
    pub(crate) fn connect(&self, kv: &MemoryKv) -> MemoryKv {
        let network = self.clone();
        kv.connect_through(move || network.trip())
    }

    pub(crate) fn set(&self, weather: Weather) {
        *self.0.lock().unwrap() = weather;
    }

    fn weather(&self) -> Weather {
        *self.0.lock().unwrap()
    }

    fn trip(&self) -> Trip {
        let (there, back) = (Some(millis(1..=3)), Some(millis(1..=3)));
        let (there, back) = match self.weather() {
            Weather::Calm => (there, back),
            Weather::Lossy => match fastrand::u8(..20) {
                0 => (None, back),
                1 | 2 => (there, None),
                3 | 4 => (Some(millis(10..=MAX_LATENESS)), back),
                5 => (there, Some(millis(10..=1000))),
                _ => (there, back),
            },
            Weather::Partitioned => (None, None),
            Weather::Deaf => (there, None),
            Weather::Stalled(until) | Weather::Paused(until) => {
                let held = until.saturating_duration_since(Instant::now());
                match fastrand::bool() {
                    true => (there.map(|there| there + held), back),
                    false => (there, back.map(|back| back + held)),
                }
            }
        };
        Trip { there, back }
    }

    /// Runs `work`, except while the process is paused.
    pub(crate) async fn unless_paused(self, work: impl Future<Output = ()>) {
        let mut work = pin!(work);
        while let Some(until) = poll_fn(|cx| match self.weather() {
            Weather::Paused(until) if Instant::now() < until => Poll::Ready(Some(until)),
            _ => work.as_mut().poll(cx).map(|()| None),
        })
        .await
        {
            sleep_until(until).await;
        }
    }
}
