//! A TCP proxy on loopback that loses and delays what a test tells it to.

use std::collections::HashSet;
use std::io;
use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicBool, AtomicU16, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::OwnedReadHalf;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, watch};
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::{Instant, sleep_until};

/// What the proxy understands of the bytes.
#[derive(Clone, Copy, PartialEq)]
pub enum Protocol {
    /// Nothing.
    Plain,
    /// HTTP/2 frames, so that a fault can hit one call and let later ones pass it.
    Grpc,
}

/// What happens to one request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// It is delivered, and the connection breaks in place of the reply.
    DropReply,
    /// It is kept until [`Proxy::deliver_held`], and the server never learns that its sender gave up.
    Hold,
}

type ToServer = mpsc::UnboundedSender<Vec<u8>>;

#[derive(Default)]
struct Shared {
    upstream: AtomicU16,
    refusing: AtomicBool,
    /// The most bytes of replies that a connection carries in a second. 0 is no limit.
    rate: AtomicU64,
    reply_bytes: AtomicU64,
    armed: Mutex<Vec<(Fault, Vec<u8>)>>,
    held: Mutex<Vec<(ToServer, Vec<u8>)>>,
    requests: Mutex<Vec<Vec<u8>>>,
    /// The next message of the server's that holds these bytes is dropped.
    to_lose: Mutex<Option<Vec<u8>>>,
    /// Connections whose first bytes hold these are stalled.
    silenced: watch::Sender<Option<Vec<u8>>>,
    cut: watch::Sender<()>,
}

/// Stands in front of one port. Once it is dropped, its own port refuses connections.
pub struct Proxy {
    /// The port that it listens on.
    pub port: u16,
    shared: Arc<Shared>,
    task: JoinHandle<()>,
}

fn contains(bytes: &[u8], needle: &[u8]) -> bool {
    needle.is_empty() || bytes.windows(needle.len()).any(|window| window == needle)
}

impl Proxy {
    /// Starts to forward to `upstream`.
    pub async fn start(upstream: u16, protocol: Protocol) -> Proxy {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, crate::ports::reserve()))
            .await
            .unwrap();
        let (port, shared) = (
            listener.local_addr().unwrap().port(),
            Arc::<Shared>::default(),
        );
        shared.upstream.store(upstream, Relaxed);
        let state = Arc::clone(&shared);
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(relay(client, protocol, Arc::clone(&state)));
                while connections.try_join_next().is_some() {}
            }
        });
        Proxy { port, shared, task }
    }

    /// Stands in front of the etcd at `endpoint`.
    pub async fn before(endpoint: &str) -> Proxy {
        Proxy::start(
            endpoint.rsplit(':').next().unwrap().parse().unwrap(),
            Protocol::Grpc,
        )
        .await
    }

    /// The proxy's address as an etcd endpoint.
    pub fn endpoint(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// Applies `fault` to the next request that holds `needle`.
    pub fn inject(&self, fault: Fault, needle: &str) {
        self.shared
            .armed
            .lock()
            .unwrap()
            .push((fault, needle.into()));
    }

    /// Withdraws the faults that no request has met, and counts them.
    pub fn disarm(&self) -> usize {
        std::mem::take(&mut *self.shared.armed.lock().unwrap()).len()
    }

    /// Drops the server's next message that holds `needle`, such as a watch event. Its stream goes on.
    pub fn lose_reply_with(&self, needle: &str) {
        *self.shared.to_lose.lock().unwrap() = Some(needle.into());
    }

    /// Whether that message has been dropped.
    pub fn has_lost_reply(&self) -> bool {
        self.shared.to_lose.lock().unwrap().is_none()
    }

    /// Whether a request is being held.
    pub fn is_holding(&self) -> bool {
        !self.shared.held.lock().unwrap().is_empty()
    }

    /// Lets the held requests go on to the server.
    pub fn deliver_held(&self) {
        for (server, request) in self.shared.held.lock().unwrap().drain(..) {
            let _ = server.send(request);
        }
    }

    /// How many requests have held `needle` since this was last called.
    pub fn take_requests(&self, needle: &str) -> usize {
        let requests = std::mem::take(&mut *self.shared.requests.lock().unwrap());
        requests
            .iter()
            .filter(|request| contains(request, needle.as_bytes()))
            .count()
    }

    /// Stalls every connection that opens with `needle` among its first bytes. `""` stalls all.
    pub fn silence(&self, needle: &str) {
        self.shared.silenced.send_replace(Some(needle.into()));
    }

    /// Limits each connection to so many bytes of replies in a second. 0 lifts the limit.
    pub fn throttle(&self, rate: u64) {
        self.shared.rate.store(rate, Relaxed);
    }

    /// How many bytes of replies it has passed on.
    pub fn reply_bytes(&self) -> u64 {
        self.shared.reply_bytes.load(Relaxed)
    }

    /// Ends a silence.
    pub fn resume(&self) {
        self.shared.silenced.send_replace(None);
    }

    /// Forwards new connections to another port, as a name does after a failover.
    pub fn redirect(&self, upstream: u16) {
        self.shared.upstream.store(upstream, Relaxed);
    }

    /// Starts or stops to break every connection, the open ones and each new one.
    pub fn refuse(&self, refusing: bool) {
        self.shared.refusing.store(refusing, Relaxed);
        if refusing {
            self.cut();
        }
    }

    /// Breaks the connections that are open now.
    pub fn cut(&self) {
        self.shared.cut.send_replace(());
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.task.abort();
    }
}

const DATA: u8 = 0;
const RST_STREAM: u8 = 3;

/// The length of what an HTTP/2 client sends before its first frame.
const PREFACE: usize = 24;

/// An HTTP/2 frame, or whatever one read returned.
struct Piece {
    bytes: Vec<u8>,
    kind: u8,
    stream: u32,
}

async fn piece(from: &mut OwnedReadHalf, protocol: Protocol) -> io::Result<Piece> {
    if protocol == Protocol::Plain {
        let mut bytes = Vec::with_capacity(1 << 16);
        if from.read_buf(&mut bytes).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        return Ok(Piece {
            bytes,
            kind: DATA,
            stream: 0,
        });
    }
    let mut bytes = vec![0; 9];
    from.read_exact(&mut bytes).await?;
    let [length, stream] = [
        [0, bytes[0], bytes[1], bytes[2]],
        [bytes[5], bytes[6], bytes[7], bytes[8]],
    ]
    .map(u32::from_be_bytes);
    bytes.resize(9 + length as usize, 0);
    from.read_exact(&mut bytes[9..]).await?;
    Ok(Piece {
        kind: bytes[3],
        stream,
        bytes,
    })
}

async fn relay(client: TcpStream, protocol: Protocol, shared: Arc<Shared>) -> io::Result<()> {
    let mut cut = shared.cut.subscribe();
    if shared.refusing.load(Relaxed) {
        return Ok(());
    }
    let server = TcpStream::connect((Ipv4Addr::LOCALHOST, shared.upstream.load(Relaxed))).await?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    let mut opening = vec![0; 4096];
    let peeked = client.peek(&mut opening).await?;
    let audible = async || {
        let quiet = |needle: &Vec<u8>| contains(&opening[..peeked], needle);
        shared
            .silenced
            .subscribe()
            .wait_for(|needle| !needle.as_ref().is_some_and(quiet))
            .await
            .map(drop)
            .unwrap();
    };
    let ((mut from_client, mut to_client), (mut from_server, mut server)) =
        (client.into_split(), server.into_split());
    let (to_server, mut queued) = mpsc::unbounded_channel();
    let doomed = Mutex::new(HashSet::new());

    let requests = async {
        if protocol == Protocol::Grpc {
            let mut preface = vec![0; PREFACE];
            from_client.read_exact(&mut preface).await?;
            let _ = to_server.send(preface);
        }
        let mut held = HashSet::new();
        loop {
            let Piece {
                bytes,
                kind,
                stream,
            } = piece(&mut from_client, protocol).await?;
            let mut armed = shared.armed.lock().unwrap();
            let met = armed
                .iter()
                .position(|(_, needle)| kind == DATA && contains(&bytes, needle));
            match met.map(|index| armed.remove(index).0) {
                Some(Fault::DropReply) => doomed.lock().unwrap().insert(stream),
                Some(Fault::Hold) => held.insert(stream),
                None => false,
            };
            shared.requests.lock().unwrap().push(bytes.clone());
            match kind {
                DATA if held.contains(&stream) => {
                    shared.held.lock().unwrap().push((to_server.clone(), bytes))
                }
                RST_STREAM if held.contains(&stream) => {}
                _ => drop(to_server.send(bytes)),
            }
        }
    };
    let delivery = async {
        while let Some(bytes) = queued.recv().await {
            audible().await;
            server.write_all(&bytes).await?;
        }
        Ok(())
    };
    let replies = async {
        let mut line_is_free = Instant::now();
        loop {
            let Piece {
                bytes,
                kind,
                stream,
            } = piece(&mut from_server, protocol).await?;
            if kind == DATA && doomed.lock().unwrap().contains(&stream) {
                return Ok(());
            }
            let is_met = |needle: &mut Vec<u8>| kind == DATA && contains(&bytes, needle);
            if shared.to_lose.lock().unwrap().take_if(is_met).is_some() {
                continue;
            }
            audible().await;
            let length = bytes.len() as u64;
            if let Some(micros) = (length * 1_000_000).checked_div(shared.rate.load(Relaxed)) {
                // A timer is too coarse for one frame, so the line may make up a little lost time.
                let start = line_is_free.max(Instant::now() - Duration::from_millis(10));
                line_is_free = start + Duration::from_micros(micros);
                if line_is_free > Instant::now() {
                    sleep_until(line_is_free).await;
                }
            }
            to_client.write_all(&bytes).await?;
            shared.reply_bytes.fetch_add(length, Relaxed);
        }
    };
    tokio::select! {
        ended = requests => ended,
        ended = delivery => ended,
        ended = replies => ended,
        _ = cut.changed() => Ok(()),
    }
}
