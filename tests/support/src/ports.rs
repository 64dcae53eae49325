//! Loopback ports that no other test can inherit.
//!
//! Tests kill servers, and their clients go on calling them. If another test's server got such a
//! port, it would answer. So these ports lie below those that the system hands out, and each is given
//! once. A process reserves a block of them by keeping a UDP socket on the block's first port.

use std::net::{Ipv4Addr, UdpSocket};
use std::ops::Range;
use std::sync::Mutex;

use tokio::net::TcpSocket;

const ALL: Range<u16> = 10_000..21_000;
const BLOCK: u16 = 100;

/// What is left of the latest block, and the sockets that reserve every block so far.
static RESERVED: Mutex<(Range<u16>, Vec<UdpSocket>)> = Mutex::new((0..0, Vec::new()));

/// A free port on 127.0.0.1 that stays this process's for as long as it runs.
pub(crate) fn reserve() -> u16 {
    let (left, sockets) = &mut *RESERVED.lock().unwrap();
    loop {
        if let Some(port) = left.find(|port| is_free(*port)) {
            return port;
        }
        let claim = |first| Some((first, UdpSocket::bind((Ipv4Addr::LOCALHOST, first)).ok()?));
        let block = ALL.step_by(BLOCK.into()).find_map(claim);
        let (first, socket) = block.expect("every block of ports is reserved");
        *left = first..first + BLOCK;
        sockets.push(socket);
    }
}

/// It binds and does not listen, so a copy of the socket in a child that is just starting blocks nobody.
fn is_free(port: u16) -> bool {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket.bind((Ipv4Addr::LOCALHOST, port).into()).is_ok()
}
