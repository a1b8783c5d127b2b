//! A TCP proxy that counts what passes, and can lose or delay it as a network would.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;

pub struct Relay {
    pub address: SocketAddr,
    shared: Arc<Shared>,
    _running: JoinSet<()>,
}

#[derive(Default)]
struct Shared {
    bytes: AtomicUsize,
    loses_replies: AtomicBool,
    cut: Notify,
    stalls: watch::Sender<usize>,
}

/// Until this is dropped nothing passes, not even the end of a connection.
pub struct Stall(Arc<Shared>);

impl Drop for Stall {
    fn drop(&mut self) {
        self.0.stalls.send_modify(|stalls| *stalls -= 1);
    }
}

impl Relay {
    pub async fn to(target: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("loopback has a free port");
        let address = listener.local_addr().expect("a bound socket has an address");
        let (shared, mut running) = (Arc::new(Shared::default()), JoinSet::new());
        let state = Arc::clone(&shared);
        running.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                while connections.try_join_next().is_some() {}
                connections.spawn(Arc::clone(&state).connect(client, target));
            }
        });
        Self { address, shared, _running: running }
    }

    /// How many bytes have passed, in either direction.
    pub fn bytes(&self) -> usize {
        self.shared.bytes.load(SeqCst)
    }

    /// Until the next [`cut`](Self::cut), requests arrive and nothing comes back.
    pub fn lose_replies(&self) {
        self.shared.loses_replies.store(true, SeqCst);
    }

    /// What is sent meanwhile arrives afterwards, even if its sender has given up.
    pub fn stall(&self) -> Stall {
        self.shared.stalls.send_modify(|stalls| *stalls += 1);
        Stall(Arc::clone(&self.shared))
    }

    /// Closes every open connection. New ones work.
    pub fn cut(&self) {
        self.shared.cut.notify_waiters();
        self.shared.loses_replies.store(false, SeqCst);
    }
}

impl Shared {
    async fn connect(
        self: Arc<Self>,
        mut client: TcpStream,
        target: SocketAddr,
    ) -> std::io::Result<()> {
        let cut = self.cut.notified();
        let mut server = TcpStream::connect(target).await?;
        client.set_nodelay(true).and(server.set_nodelay(true))?;
        let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
        tokio::select! {
            biased;
            () = cut => Ok(()),
            ended = self.pass(from_client, to_server, || false) => ended,
            ended = self.pass(from_server, to_client, || self.loses_replies.load(SeqCst)) => ended,
        }
    }

    async fn pass(
        &self,
        mut from: ReadHalf<'_>,
        mut to: WriteHalf<'_>,
        is_lost: impl Fn() -> bool,
    ) -> std::io::Result<()> {
        let mut buffer = vec![0; 64 << 10];
        let mut stalls = self.stalls.subscribe();
        loop {
            let read = from.read(&mut buffer).await;
            drop(stalls.wait_for(|stalls| *stalls == 0).await);
            let length @ 1.. = read? else { return Ok(()) };
            self.bytes.fetch_add(length, SeqCst);
            if !is_lost() {
                to.write_all(&buffer[..length]).await?;
            }
        }
    }
}
