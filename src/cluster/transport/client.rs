//! One request to one cluster, with its time limit, retries and credentials.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBuilder};
use bytes::Bytes;
use futures::FutureExt;
use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_TYPE, RETRY_AFTER, USER_AGENT};
use http::{HeaderValue, Method, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use secrecy::ExposeSecret;
use tokio::sync::{Mutex, Semaphore};

use super::credentials::Credentials;
use super::pool::Lease;
use super::{gzip, warning};
use crate::cluster::discovery::collection::Discovery;
use crate::cluster::error::root_cause;
use crate::cluster::read::query::SharedLists;
use crate::cluster::status::{Class, Status};
use crate::cluster::{Endpoint, Error};
use crate::concurrency::lock;

const AGENT: &str = concat!("terraform-provider-kueue/", env!("CARGO_PKG_VERSION"));

/// Tries at a request before a change is under way. They take about three seconds in all.
const QUICK_TRIES: u32 = 10;

/// How long a cluster found unreachable fails at once, so that it costs a run one timeout and not one per resource.
const DOWN_FOR: Duration = Duration::from_secs(120);

/// A request that fails for longer than this has met an outage, and not a passing fault.
const LEAST_OUTAGE: Duration = Duration::from_secs(2);

/// How long a server error in unknown words is tried again before the server is asked whether it is well.
const FOR_UNEXPLAINED: Duration = Duration::from_secs(10);

/// For how many request timeouts a list is sent again while the server is busy. It answers 429 until its cache is full,
/// which after a restart takes as long as a list of everything.
const TIMEOUTS_IF_BUSY: u32 = 4;

/// The most bytes of a list in one answer. It is soon reached if the server does not compress.
const LONGEST_HELD: usize = 48 << 20;

tokio::task_local! {
    /// Resources share a cluster but each has its own timeout, so the timeout goes with the work and not the cluster.
    static DEADLINE: Deadline;
}

struct Deadline {
    cluster: String,
    started: Instant,
    timeout: Duration,
}

pub(crate) struct ApiRequest<'a> {
    pub method: Method,
    pub path: String,
    pub accept: &'static str,
    pub body: Option<(&'static str, Bytes)>,
    /// The RBAC verb and the kind, to tell a user who lacks the permission.
    pub verb: &'static str,
    pub kind: &'a str,
    /// A whole list. The time limit is on silence, the answer stays compressed, and slowness is no outage.
    pub is_long: bool,
}

impl<'a> ApiRequest<'a> {
    pub fn get(path: String, verb: &'static str, kind: &'a str) -> Self {
        Self { method: Method::GET, path, accept: "application/json, */*", body: None, verb, kind, is_long: false }
    }
}

pub(crate) struct Answer {
    pub body: Bytes,
    pub is_compressed: bool,
    pub warnings: Vec<String>,
}

pub struct Cluster {
    name: String,
    endpoint: Endpoint,
    timeout: Duration,
    credentials: Mutex<Option<Arc<Credentials>>>,
    down: std::sync::Mutex<Option<(Instant, Error)>>,
    is_being_changed: AtomicBool,
    has_answered: AtomicBool,
    last_outage: std::sync::Mutex<Option<Instant>>,
    in_flight: Semaphore,
    pub(crate) discovery: Discovery,
    pub(crate) cache: SharedLists,
}

impl Cluster {
    /// Connects at the first request.
    pub fn new(name: &str, endpoint: Endpoint, timeout: Duration) -> Self {
        Self {
            name: name.to_owned(),
            endpoint,
            timeout,
            credentials: Mutex::default(),
            down: std::sync::Mutex::default(),
            is_being_changed: AtomicBool::new(false),
            has_answered: AtomicBool::new(false),
            last_outage: std::sync::Mutex::default(),
            in_flight: Semaphore::new(24),
            discovery: Discovery::default(),
            cache: SharedLists::default(),
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    /// Runs part of a change. Until `timeout` after `started`, its requests wait out an outage of this cluster, and of
    /// any other on which this run has begun a change.
    pub fn waiting_out_outages<F: Future>(
        &self,
        started: Instant,
        timeout: Duration,
        work: F,
    ) -> impl Future<Output = F::Output> + use<F> {
        self.is_being_changed.store(true, Ordering::Relaxed);
        DEADLINE.scope(Deadline { cluster: self.name.clone(), started, timeout }, Box::pin(work))
    }

    /// Whether this run has begun a change here, and has not given the cluster up since.
    pub fn is_being_changed(&self) -> bool {
        self.is_being_changed.load(Ordering::Relaxed)
    }

    /// Whether no request has had to wait out an outage in the last `period`.
    pub fn has_answered_for(&self, period: Duration) -> bool {
        lock(&self.last_outage).is_none_or(|time| time.elapsed() >= period)
    }

    /// How much longer the current work waits for this cluster, or `None` if it does not wait out outages.
    fn time_left(&self) -> Option<Duration> {
        let left = |deadline: &Deadline| {
            (deadline.cluster == self.name || self.is_being_changed())
                .then(|| deadline.timeout.saturating_sub(deadline.started.elapsed()))
        };
        DEADLINE.try_with(left).ok().flatten()
    }

    pub(crate) async fn send(&self, call: &ApiRequest<'_>) -> Result<Bytes, Error> {
        Ok(self.answer_to(call).await?.body)
    }

    pub(crate) async fn answer_to(&self, call: &ApiRequest<'_>) -> Result<Answer, Error> {
        let started = Instant::now();
        let mut pauses = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(20))
            .with_max_delay(Duration::from_millis(400))
            .with_jitter()
            .without_max_times()
            .build();
        let (mut tries, mut is_outage, mut unexplained_since) = (0, false, None);
        loop {
            tries += 1;
            let answer = self.try_once(call).await;
            if is_outage && let Ok(mut last) = self.last_outage.lock() {
                *last = Some(Instant::now());
            }
            let error = match answer {
                Ok(answer) => {
                    self.note_answer();
                    return Ok(answer);
                }
                Err(error) if call.is_long && error.is_too_much() => return Err(error),
                Err(error) => error,
            };
            let time_left = self.time_left();
            let again = match (&error, time_left) {
                _ if !error.is_transient() || self.check_up().is_err() => false,
                (_, Some(left)) if !left.is_zero() => true,
                (Error::Timeout(_), _) => false,
                _ if call.verb == "list" && error.is_busy() && self.has_answered.load(Ordering::Relaxed) => {
                    started.elapsed() < self.timeout.saturating_mul(TIMEOUTS_IF_BUSY)
                }
                _ => started.elapsed() < self.timeout && tries < QUICK_TRIES,
            };
            unexplained_since = error.is_unexplained().then(|| unexplained_since.unwrap_or_else(Instant::now));
            if unexplained_since.is_some_and(|since| !again || since.elapsed() >= FOR_UNEXPLAINED) {
                if self.is_ready().await {
                    return Err(error.into_lasting());
                }
                unexplained_since = None;
            }
            if !again {
                if time_left.is_some() && error.is_transient() {
                    self.is_being_changed.store(false, Ordering::Relaxed);
                }
                self.note_failure(&error);
                return Err(error);
            }
            if !is_outage && time_left.is_some() && started.elapsed() >= LEAST_OUTAGE {
                is_outage = true;
                tracing::info!(cluster = self.name, "{}: waiting for the cluster to answer: {error}", self.name);
            }
            tracing::debug!(cluster = self.name, path = call.path, %error, "retrying");
            let pause = match error.status().and_then(|status| status.retry_after) {
                Some(asked) => asked.min(Duration::from_secs(5)),
                None if is_outage => Duration::from_secs(1),
                None => pauses.next().unwrap_or_default(),
            };
            tokio::time::sleep(pause).await;
        }
    }

    /// Whether the API server finds itself and its storage well. Any user may ask.
    async fn is_ready(&self) -> bool {
        self.try_once(&ApiRequest::get("/readyz".to_owned(), "get", "/readyz")).await.is_ok()
    }

    /// An answer that is read as it comes. It is tried once, and has no time limit.
    pub(crate) async fn stream(&self, call: &ApiRequest<'_>) -> Result<(Lease, Incoming), Error> {
        let credentials = self.credentials().await?;
        let mut lease = credentials.pool.lease().await?;
        if !lease.can_be_spared() {
            return Err(Error::Unusable("too many connections are open".to_owned()));
        }
        let response = lease.send(self.request(call, &credentials)?).await.map_err(broken)?;
        Ok((lease, response.into_body()))
    }

    pub(crate) async fn send_once(&self, call: &ApiRequest<'_>) -> Result<Bytes, Error> {
        Ok(self.try_once(call).await?.body)
    }

    async fn try_once(&self, call: &ApiRequest<'_>) -> Result<Answer, Error> {
        let _turn = self.in_flight.acquire().await;
        let mut credentials = self.credentials().await?;
        let mut response = self.exchange(call, &credentials).await?;
        if response.status() == 401 && credentials.renewable {
            self.credentials.lock().await.take_if(|current| Arc::ptr_eq(current, &credentials));
            credentials = self.credentials().await?;
            response = self.exchange(call, &credentials).await?;
        }
        tracing::trace!(cluster = self.name, verb = call.verb, path = call.path, status = response.status().as_u16());
        if response.status().is_success() {
            let is_compressed = call.is_long && gzip::is_compressed(&response);
            return Ok(Answer {
                warnings: warning::texts(response.headers()),
                is_compressed,
                body: response.into_body(),
            });
        }
        Err(refusal(call, &response, &credentials)
            .without(credentials.token.as_ref().map(ExposeSecret::expose_secret).as_slice()))
    }

    async fn exchange(&self, call: &ApiRequest<'_>, credentials: &Credentials) -> Result<Response<Bytes>, Error> {
        let mut request = self.request(call, credentials)?;
        request.headers_mut().insert(ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
        let mut lease = credentials.pool.lease().await?;
        let mut deadline = tokio::time::Instant::now() + self.timeout;
        let answer = async {
            let (head, mut frames) = self.before(deadline, lease.send(request)).await?.into_parts();
            let mut body = Vec::new();
            // The API server ends any request after a minute, even if its answer has begun.
            let cut = |error| match error {
                Error::Broken(cause) if call.is_long => Error::Garbled(format!("it was cut short: {cause}")),
                error => error,
            };
            while let Some(frame) = self.before(deadline, frames.frame().map(Option::transpose)).await.map_err(cut)? {
                body.extend_from_slice(frame.data_ref().map_or(&[], |data| &data[..]));
                if call.is_long {
                    if body.len() > LONGEST_HELD {
                        return Err(Error::Garbled("it is too long to hold".to_owned()));
                    }
                    deadline = tokio::time::Instant::now() + self.timeout;
                }
            }
            Ok(Response::from_parts(head, Bytes::from(body)))
        };
        let answer: Result<_, Error> = answer.await;
        match answer {
            Ok(_) => credentials.pool.restore(lease).await,
            Err(_) => credentials.pool.discard(lease).await,
        }
        let answer = answer?;
        if call.is_long && answer.status().is_success() { Ok(answer) } else { gzip::decoded(answer) }
    }

    async fn before<T>(
        &self,
        deadline: tokio::time::Instant,
        step: impl Future<Output = hyper::Result<T>>,
    ) -> Result<T, Error> {
        tokio::time::timeout_at(deadline, step).await.map_err(|_| Error::Timeout(self.timeout))?.map_err(broken)
    }

    fn request(&self, call: &ApiRequest<'_>, credentials: &Credentials) -> Result<Request<Full<Bytes>>, Error> {
        let url = format!("{}{}", self.endpoint.server.to_string().trim_end_matches('/'), call.path);
        let mut request = Request::builder()
            .method(call.method.clone())
            .uri(url)
            .header(USER_AGENT, AGENT)
            .header(ACCEPT, call.accept);
        if let Some((content_type, _)) = call.body {
            request = request.header(CONTENT_TYPE, content_type);
        }
        let body = call.body.as_ref().map(|(_, body)| body.clone()).unwrap_or_default();
        let mut request = request
            .body(Full::new(body))
            .map_err(|cause| Error::Unusable(format!("no request can be made: {cause}")))?;
        request.headers_mut().extend(credentials.headers.clone());
        Ok(request)
    }

    /// Concurrent requests wait here, so that a plugin runs once for all of them.
    async fn credentials(&self) -> Result<Arc<Credentials>, Error> {
        let mut slot = self.credentials.lock().await;
        self.check_up()?;
        if let Some(current) = slot.as_ref().filter(|current| current.is_current()) {
            return Ok(current.clone());
        }
        let issued =
            Credentials::issue(&self.endpoint, self.timeout).await.inspect_err(|error| self.note_failure(error))?;
        Ok(slot.insert(Arc::new(issued)).clone())
    }

    /// Work that waits out outages always asks the cluster itself, or a rollback would fail without a request.
    fn check_up(&self) -> Result<(), Error> {
        match &*lock(&self.down) {
            Some((since, error)) if since.elapsed() < DOWN_FOR && self.time_left().is_none() => Err(error.clone()),
            _ => Ok(()),
        }
    }

    fn note_answer(&self) {
        self.has_answered.store(true, Ordering::Relaxed);
        *lock(&self.down) = None;
    }

    fn note_failure(&self, error: &Error) {
        if error.is_unreachable() && self.check_up().is_ok() {
            *lock(&self.down) = Some((Instant::now(), error.clone()));
        }
    }
}

fn broken(error: hyper::Error) -> Error {
    Error::Broken(root_cause(&error))
}

fn refusal(call: &ApiRequest<'_>, response: &Response<Bytes>, credentials: &Credentials) -> Error {
    let seconds = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
    let retry_after = seconds.filter(|seconds| *seconds > 0).map(Duration::from_secs);
    let status = Status::new(response.status(), response.body(), retry_after);
    match status.code {
        401 if status.class != Class::Denied => {
            Error::Credentials(format!("it refuses the credentials (401 Unauthorized){}", credentials.if_refused))
        }
        _ if status.class == Class::NotPermitted => {
            Error::Forbidden { verb: call.verb, kind: call.kind.to_owned(), message: status.message }
        }
        _ => Error::Status(Box::new(status)),
    }
}
