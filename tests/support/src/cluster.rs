//! A real three-member etcd cluster, with a proxy before each of its ports.

use std::io;
use std::time::Duration;

use tokio::time::timeout;
use txn_runtime::etcd_client::Client;
use txn_runtime::testing::process::{self, ETCD_READY, Process};

use crate::proxy::{Protocol, Proxy};

/// The cluster, which ends when it is dropped.
pub struct Cluster {
    /// The three members.
    pub members: Vec<Member>,
}

/// One member.
pub struct Member {
    /// What clients connect to. Taking it away leaves an endpoint that refuses them.
    pub front: Option<Proxy>,
    endpoint: String,
    peers: Proxy,
    /// Its URL for clients, with no proxy between.
    pub direct: String,
    process: Option<Process>,
}

impl Member {
    /// Stops the process where it stands.
    pub fn pause(&self) {
        self.signal("STOP");
    }

    /// Lets a paused process go on.
    pub fn resume(&self) {
        self.signal("CONT");
    }

    /// Kills the process.
    pub fn kill(&mut self) {
        self.process.as_mut().unwrap().kill();
    }

    /// Kills the process, starts it on the same ports and data, and waits until it serves.
    pub async fn restart(&mut self) {
        crate::restart(self.process.as_mut().unwrap()).await;
    }

    fn signal(&self, name: &str) {
        crate::signal(self.process.as_ref().unwrap().id(), name);
    }

    /// A client of this member alone, with no proxy between.
    pub async fn client(&self) -> Client {
        Client::connect([&self.direct], None).await.unwrap()
    }
}

impl Cluster {
    /// Starts the members, and waits until all serve.
    pub async fn start() -> Cluster {
        process::retrying(Cluster::try_start).await.unwrap()
    }

    async fn try_start() -> io::Result<Cluster> {
        let ports = [(); 6].map(|()| crate::ports::reserve());
        let url = |port: u16| format!("http://127.0.0.1:{port}");
        let mut members = Vec::new();
        for pair in ports.chunks(2) {
            let (front, peers) = (
                Proxy::start(pair[0], Protocol::Grpc).await,
                Proxy::start(pair[1], Protocol::Plain).await,
            );
            members.push(Member {
                endpoint: front.endpoint(),
                front: Some(front),
                peers,
                direct: url(pair[0]),
                process: None,
            });
        }
        let all: Vec<String> = members
            .iter()
            .enumerate()
            .map(|(index, member)| format!("m{index}={}", member.peers.endpoint()))
            .collect();
        for (index, member) in members.iter_mut().enumerate() {
            member.process = Some(Process::spawn(|dir| {
                let mut command = process::etcd(
                    dir,
                    &format!("m{index}"),
                    &member.direct,
                    &url(ports[2 * index + 1]),
                );
                command.args([
                    "--initial-advertise-peer-urls",
                    &member.peers.endpoint(),
                    "--initial-cluster",
                    &all.join(","),
                ]);
                command.args([
                    "--heartbeat-interval",
                    "50",
                    "--election-timeout",
                    "500",
                    "--pre-vote",
                    crate::server::CHEAP_PASSWORDS,
                ]);
                command
            })?);
        }
        for process in members
            .iter_mut()
            .filter_map(|member| member.process.as_mut())
        {
            process.logs(ETCD_READY).await?;
        }
        Ok(Cluster { members })
    }

    /// A client of all three members, through their proxies.
    pub async fn client(&self) -> Client {
        Client::connect(
            self.members
                .iter()
                .map(|member| &member.endpoint)
                .collect::<Vec<_>>(),
            None,
        )
        .await
        .unwrap()
    }

    /// The proxies that clients connect to.
    pub fn fronts(&self) -> impl Iterator<Item = &Proxy> {
        self.members
            .iter()
            .filter_map(|member| member.front.as_ref())
    }

    /// The index of the leader, once there is one.
    pub async fn leader(&self) -> usize {
        let mut leader = None;
        crate::eventually("there is a leader", async || {
            for (index, member) in self.members.iter().enumerate() {
                if let Ok(Ok(status)) =
                    timeout(Duration::from_secs(1), member.client().await.status()).await
                    && status.header().unwrap().member_id() == status.leader()
                {
                    leader = Some(index);
                }
            }
            leader.is_some()
        })
        .await;
        leader.unwrap()
    }

    /// Cuts one member off from the other two. Clients still reach it.
    pub fn isolate(&self, index: usize) {
        // A member names its own peer URL in the headers of each connection that it makes.
        let own = format!("{}\r\n", self.members[index].peers.endpoint());
        for (other, member) in self.members.iter().enumerate() {
            member.peers.silence(if other == index { "" } else { &own });
        }
    }

    /// Ends an isolation.
    pub fn heal(&self) {
        self.members.iter().for_each(|member| member.peers.resume());
    }
}
