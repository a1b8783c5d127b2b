//! TLS for the listener. A peer that is slow to shake hands holds up no other.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::serve::Listener;
use threadle_config::Tls;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::server::TlsStream;

const HANDSHAKE_TIME: Duration = Duration::from_secs(10);

pub fn acceptor(tls: &Tls) -> anyhow::Result<TlsAcceptor> {
    let chain = CertificateDer::pem_file_iter(&tls.cert)
        .and_then(Iterator::collect)
        .with_context(|| format!("cannot read {}", tls.cert.display()))?;
    let key = PrivateKeyDer::from_pem_file(&tls.key)
        .with_context(|| format!("cannot read {}", tls.key.display()))?;
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds with less")]
    let provider = Arc::new(ring::default_provider());
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key)
        .context("cannot use the certificate and key in `[server] tls`")?;
    Ok(Arc::new(config).into())
}

type Accepted<L> = (TlsStream<<L as Listener>::Io>, <L as Listener>::Addr);

pub struct Handshaking<L: Listener> {
    socket: L,
    acceptor: TlsAcceptor,
    handshakes: JoinSet<Option<Accepted<L>>>,
}

impl<L: Listener> Handshaking<L> {
    pub fn new(socket: L, acceptor: TlsAcceptor) -> Self {
        Self { socket, acceptor, handshakes: JoinSet::new() }
    }
}

impl<L: Listener> Listener for Handshaking<L> {
    type Io = TlsStream<L::Io>;
    type Addr = L::Addr;

    async fn accept(&mut self) -> Accepted<L> {
        loop {
            tokio::select! {
                (stream, peer) = self.socket.accept() => {
                    let handshake = tokio::time::timeout(HANDSHAKE_TIME, self.acceptor.accept(stream));
                    self.handshakes.spawn(async move { Some((handshake.await.ok()?.ok()?, peer)) });
                }
                Some(ended) = self.handshakes.join_next() => {
                    if let Ok(Some(accepted)) = ended {
                        return accepted;
                    }
                }
            }
        }
    }

    fn local_addr(&self) -> io::Result<L::Addr> {
        self.socket.local_addr()
    }
}
