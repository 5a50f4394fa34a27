//! Connections to one API server: a single shared HTTP/2 one, or a few HTTP/1.1 ones where that is all it speaks.
//!
//! Hyper's own pool would shake hands once for every request in the first burst, and has no limit across hosts.

use std::sync::{Arc, LazyLock, Weak};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::HOST;
use http::{Request, Response};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::sync::{Mutex, Semaphore};

use super::dial::{Dialer, Protocol};
use super::tls;
use crate::cluster::Error;
use crate::cluster::error::root_cause;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// The usual limit on a process's open files. The process raises a lower one, such as the 256 of macOS, to this.
const OPEN_FILES: u64 = 1024;

/// Sockets that may be open at once in this process. A tenth of the open files is left for exec plugins' pipes.
static SOCKETS: LazyLock<Semaphore> = LazyLock::new(|| {
    let limit = rlimit::increase_nofile_limit(OPEN_FILES).map_or(OPEN_FILES, |limit| limit.min(OPEN_FILES));
    Semaphore::new((limit - limit / 10) as usize)
});

/// Once fewer sockets than this are free, a new connection closes as soon as it is idle.
const RESERVE: usize = 96;

type Body = Full<Bytes>;

/// A connection on loan. It stays open at least as long as this does.
pub enum Lease {
    Shared(Arc<http2::SendRequest<Body>>),
    Sole { sender: http1::SendRequest<Body>, keep: bool },
}

impl Lease {
    /// Whether it may be held for a watch. Watches that took the last sockets would starve their own waiters' reads.
    pub fn can_be_spared(&self) -> bool {
        matches!(self, Self::Shared(_)) || SOCKETS.available_permits() >= RESERVE / 2
    }

    pub async fn send(&mut self, mut request: Request<Body>) -> Result<Response<Incoming>, hyper::Error> {
        match self {
            Self::Shared(sender) => http2::SendRequest::clone(sender).send_request(request).await,
            Self::Sole { sender, .. } => {
                let uri = std::mem::take(request.uri_mut()).into_parts();
                if let Some(host) = uri.authority.and_then(|authority| authority.as_str().parse().ok()) {
                    request.headers_mut().insert(HOST, host);
                }
                *request.uri_mut() = uri.path_and_query.map(Into::into).unwrap_or_default();
                sender.ready().await?;
                sender.send_request(request).await
            }
        }
    }
}

#[derive(Default)]
struct Connections {
    shared: Weak<http2::SendRequest<Body>>,
    /// Holds `shared` open between requests.
    kept: Option<Arc<http2::SendRequest<Body>>>,
    idle: Vec<http1::SendRequest<Body>>,
    speaks_http1: bool,
    failure: Option<(Instant, Error)>,
}

pub struct Pool {
    dialer: Dialer,
    timeout: Duration,
    connections: Mutex<Connections>,
}

impl Pool {
    pub fn new(dialer: Dialer, request_timeout: Duration) -> Self {
        Self { dialer, timeout: request_timeout.min(CONNECT_TIMEOUT), connections: Mutex::default() }
    }

    pub async fn lease(&self) -> Result<Lease, Error> {
        let asked = Instant::now();
        let mut connections = self.connections.lock().await;
        if let Some(sender) = connections.shared.upgrade().filter(|sender| !sender.is_closed()) {
            return Ok(Lease::Shared(sender));
        }
        connections.idle.retain(|sender| !sender.is_closed());
        if let Some(sender) = connections.idle.pop() {
            return Ok(Lease::Sole { sender, keep: true });
        }
        if connections.speaks_http1 {
            drop(connections);
            return Ok(self.connect().await?.0);
        }
        // Those who queued behind a failed attempt share its outcome, rather than each wait as long again.
        if let Some((_, error)) = connections.failure.as_ref().filter(|(time, _)| *time >= asked) {
            return Err(error.clone());
        }
        let connected = self.connect().await;
        match &connected {
            Ok((Lease::Shared(sender), keep)) => {
                connections.shared = Arc::downgrade(sender);
                connections.kept = keep.then(|| sender.clone());
            }
            Ok((Lease::Sole { .. }, _)) => connections.speaks_http1 = true,
            Err(error) => connections.failure = Some((Instant::now(), error.clone())),
        }
        Ok(connected?.0)
    }

    /// Takes back a connection whose answer was read to the end.
    pub async fn restore(&self, lease: Lease) {
        if let Lease::Sole { sender, keep: true } = lease {
            self.connections.lock().await.idle.push(sender);
        }
    }

    /// Stops sharing a connection that gave no answer, since it may be dead without having closed.
    pub async fn discard(&self, lease: Lease) {
        let mut connections = self.connections.lock().await;
        if matches!(&lease, Lease::Shared(sender) if connections.shared.ptr_eq(&Arc::downgrade(sender))) {
            (connections.shared, connections.kept) = (Weak::new(), None);
        }
    }

    async fn connect(&self) -> Result<(Lease, bool), Error> {
        let socket = SOCKETS.acquire().await;
        let keep = SOCKETS.available_permits() >= RESERVE;
        let handshake = async {
            let (stream, protocol) = self.dialer.dial().await?;
            let stream = TokioIo::new(stream);
            Ok::<_, tower::BoxError>(match protocol {
                Protocol::Http2 => {
                    let (sender, connection) = http2::handshake(TokioExecutor::new(), stream).await?;
                    tokio::spawn(async move { (connection.await.ok(), drop(socket)) });
                    Lease::Shared(Arc::new(sender))
                }
                Protocol::Http1 => {
                    let (sender, connection) = http1::handshake(stream).await?;
                    tokio::spawn(async move { (connection.await.ok(), drop(socket)) });
                    Lease::Sole { sender, keep }
                }
            })
        };
        let route = if self.dialer.has_proxy() { " (through the proxy)" } else { "" };
        match tokio::time::timeout(self.timeout, handshake).await {
            Ok(Ok(lease)) => Ok((lease, keep)),
            Ok(Err(cause)) => Err(Error::Connect(format!("{}{route}", why_not_connected(cause.as_ref())))),
            Err(_) => Err(Error::Timeout(self.timeout)),
        }
    }
}

fn why_not_connected(error: &(dyn std::error::Error + 'static)) -> String {
    // An I/O error's `source` skips the error that it wraps.
    let mut causes = std::iter::successors(Some(error), |error| match error.downcast_ref::<std::io::Error>() {
        Some(io) => io.get_ref().map(|wrapped| wrapped as _),
        None => error.source(),
    });
    causes.find_map(|cause| cause.downcast_ref()).map_or_else(|| root_cause(error), tls::explain)
}
