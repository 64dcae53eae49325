//! Measures a wait in round trips to a test's own etcd, so that a slow machine gets more time.

use std::cell::RefCell;
use std::io::{self, BufRead, BufReader, Write};
use std::net::TcpStream;
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// More than any call makes in a row when it has nothing to wait for.
const ROUND_TRIPS: usize = 20;

thread_local! {
    /// A connection to the etcd that this test started last. It is never opened again.
    static SERVER: RefCell<Option<Arc<Mutex<TcpStream>>>> = const { RefCell::new(None) };
}

/// Makes the etcd at `endpoint` this test's yardstick.
pub(crate) fn adopt(endpoint: &str) {
    if let Some(address) = endpoint.strip_prefix("http://") {
        let connection = TcpStream::connect(address).unwrap();
        connection
            .set_read_timeout(Some(Duration::from_secs(5)))
            .unwrap();
        SERVER.set(Some(Arc::new(Mutex::new(connection))));
    }
}

/// Waits until that etcd has served a series of quorum reads. With none running, it ends at once.
pub(crate) async fn round_trips() {
    let Some(connection) = SERVER.with_borrow(Clone::clone) else {
        return;
    };
    let series = move || -> io::Result<()> {
        let connection = &*connection.lock().unwrap();
        for _ in 0..ROUND_TRIPS {
            (&*connection).write_all(b"GET /health HTTP/1.1\r\nHost: etcd\r\n\r\n")?;
            BufReader::new(connection).skip_until(b'}')?;
        }
        Ok(())
    };
    if tokio::task::spawn_blocking(series).await.unwrap().is_err() {
        SERVER.set(None);
    }
}
