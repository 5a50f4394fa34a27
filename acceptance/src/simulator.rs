//! One server that plays any number of clusters, by replaying what a real API server answered.
//!
//! A request's token tells which cluster it is for. Only reads are recorded, so it serves plans and nothing else.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http::{HeaderMap, Method, Request, Response, StatusCode, header};
use hyper::body::Incoming;
use tokio::net::TcpSocket;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::access::{Access, Credential};
use crate::api::JSON;
use crate::json::Object;
use crate::lab::Cluster;
use crate::pki::Authority;
use crate::runtime::{block_on, lock, spawn};
use crate::server::{self, Body, respond, respond_failure};

/// A request's path with its query, and what it accepts.
type Question = (String, String);

/// What one cluster answered.
#[derive(Default)]
pub struct Recording {
    /// The UID of `kube-system`, by which the provider tells clusters apart.
    identity: String,
    answers: HashMap<Question, Answer>,
}

#[derive(Clone)]
struct Answer {
    status: StatusCode,
    body: Bytes,
    holds_identity: bool,
}

impl Cluster {
    /// Records this cluster's answers to the reads that `run` makes by the access that it is given.
    pub fn record(&self, run: impl FnOnce(&Access) -> Result<()>) -> Result<Recording> {
        let identity = self.get("Namespace", "kube-system")?.uid().to_owned();
        let answers = Arc::new(Mutex::new(HashMap::new()));
        let source = Arc::new((self.api.clone(), identity.clone(), answers.clone()));
        let listener = Listener::start(Duration::ZERO, move |request| {
            let source = source.clone();
            async move {
                let (api, identity, answers) = &*source;
                ensure!(request.method() == Method::GET, "only reads can be recorded");
                let (path, accept) = question(&request);
                let response = api.request(Method::GET, &path).header(header::ACCEPT, &accept).send().await?;
                let (status, text) = (response.status(), response.text().await?);
                let answer = Answer { status, holds_identity: text.contains(identity), body: text.into() };
                lock(answers).insert((path, accept), answer.clone());
                respond(status, JSON, answer.body)
            }
        })?;
        run(&listener.access(0))?;
        let answers = std::mem::take(&mut *lock(&answers));
        Ok(Recording { identity, answers })
    }
}

/// Simulated clusters, numbered from 0. Dropping it stops them.
pub struct Simulator {
    listener: Listener,
    replay: Arc<Replay>,
}

#[derive(Default)]
struct Replay {
    usual: Recording,
    exceptions: Mutex<HashMap<usize, Arc<Recording>>>,
    requests: AtomicUsize,
    unknown: Mutex<BTreeSet<String>>,
}

impl Simulator {
    /// Every answer takes `latency`. A new connection takes two more, for the round trips of TCP and TLS.
    pub fn start(recording: Recording, latency: Duration) -> Result<Self> {
        let replay = Arc::new(Replay { usual: recording, ..Replay::default() });
        let shared = replay.clone();
        let listener = Listener::start(2 * latency, move |request| {
            let answer = shared.answer(&request);
            async move {
                tokio::time::sleep(latency).await;
                answer
            }
        })?;
        Ok(Self { listener, replay })
    }

    /// How to reach one cluster.
    pub fn access(&self, number: usize) -> Access {
        self.listener.access(number)
    }

    /// Lets one cluster answer from another recording, or from the usual one again.
    pub fn replay_on(&self, number: usize, recording: Option<Arc<Recording>>) {
        let mut exceptions = lock(&self.replay.exceptions);
        match recording {
            Some(recording) => exceptions.insert(number, recording),
            None => exceptions.remove(&number),
        };
    }

    /// How many requests have arrived. Fails if one of them had no recorded answer.
    pub fn requests(&self) -> Result<usize> {
        let unknown = lock(&self.replay.unknown);
        ensure!(unknown.is_empty(), "the simulator has no recorded answer to {unknown:#?}");
        Ok(self.replay.requests.load(Ordering::Relaxed))
    }
}

impl Replay {
    fn answer(&self, request: &Request<Incoming>) -> Result<Response<Body>> {
        self.requests.fetch_add(1, Ordering::Relaxed);
        let number = cluster_number(request.headers()).context("the token names no simulated cluster")?;
        let exception = lock(&self.exceptions).get(&number).cloned();
        let recording = exception.as_deref().unwrap_or(&self.usual);
        let Some(answer) = recording.answers.get(&question(request)).filter(|_| request.method() == Method::GET) else {
            lock(&self.unknown).insert(format!("{} {}", request.method(), request.uri().path()));
            return respond_failure(StatusCode::BAD_REQUEST, "the simulator has no recorded answer to this");
        };
        if !answer.holds_identity {
            return respond(answer.status, JSON, answer.body.clone());
        }
        let identity = format!("00000000-0000-4000-8000-{number:012}");
        respond(answer.status, JSON, str::from_utf8(&answer.body)?.replace(&recording.identity, &identity))
    }
}

fn question(request: &Request<Incoming>) -> Question {
    let accept = request.headers().get(header::ACCEPT).and_then(|value| value.to_str().ok()).unwrap_or(JSON);
    (request.uri().path_and_query().map_or("/", |path| path.as_str()).to_owned(), accept.to_owned())
}

fn cluster_number(headers: &HeaderMap) -> Option<usize> {
    headers.get(header::AUTHORIZATION)?.to_str().ok()?.strip_prefix("Bearer cluster-")?.parse().ok()
}

/// A TLS server on loopback, with an authority of its own.
struct Listener {
    host: String,
    ca: String,
    _stops: DropGuard,
}

impl Listener {
    fn start<F>(handshake: Duration, handle: impl Fn(Request<Incoming>) -> F + Clone + Send + 'static) -> Result<Self>
    where
        F: Future<Output = Result<Response<Body>>> + Send + 'static,
    {
        let authority = Authority::new("simulator")?;
        let tls = authority.server(&["127.0.0.1"])?.server_config()?;
        let listener = block_on(async {
            let socket = TcpSocket::new_v4()?;
            socket.bind(([127, 0, 0, 1], 0).into())?;
            socket.listen(4096)
        })?;
        let host = format!("https://{}", listener.local_addr()?);
        let stop = CancellationToken::new();
        let connections = stop.clone();
        spawn(&stop, async move {
            while let Ok((stream, _)) = listener.accept().await {
                let _ = stream.set_nodelay(true);
                let serve = server::serve(stream, tls.clone(), std::future::pending(), handle.clone());
                spawn(&connections, async move {
                    tokio::time::sleep(handshake).await;
                    serve.await
                });
            }
        });
        Ok(Self { host, ca: authority.certificate(), _stops: stop.drop_guard() })
    }

    fn access(&self, number: usize) -> Access {
        let credential = Credential::Token(format!("cluster-{number}"));
        Access { host: self.host.clone(), ca: self.ca.clone(), credential }
    }
}
