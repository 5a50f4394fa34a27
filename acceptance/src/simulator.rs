//! One server that plays any number of clusters, by repeating what one real API server answers.
//!
//! A request's token tells which cluster it is for. In a rehearsal, the first cluster to send a request gets the real
//! server's answer, writes included. Every cluster that sends it after the same number of writes gets that answer too.

mod listener;
mod script;

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures::{StreamExt, stream};
use http::{Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use listener::{Listener, cluster_number};
use script::{Answer, Question, Script};
use serde_json::Value;
use tokio::time::{Instant, sleep, sleep_until};

use crate::access::Access;
use crate::api::{Api, JSON};
use crate::json::Object;
use crate::lab::Cluster;
use crate::runtime::lock;
use crate::server::{Body, respond, respond_failure};

/// Long enough for the provider to begin waiting, so that a rehearsal meets those requests too.
const REHEARSED_RESTART: Duration = Duration::from_secs(1);

/// Simulated clusters, numbered from 0 to 9,998. Dropping it stops them.
pub struct Simulator {
    listener: Listener,
    replay: Arc<Replay>,
}

struct Replay {
    source: Api,
    /// Held while the real server is asked, so that it gets each write once.
    asking: tokio::sync::Mutex<()>,
    stage: Mutex<Stage>,
    requests: AtomicUsize,
    unknown: Mutex<BTreeSet<String>>,
}

#[derive(Default)]
struct Stage {
    script: Arc<Script>,
    /// The one cluster that has a script of its own.
    apart: Option<(usize, Arc<Script>)>,
    is_rehearsal: bool,
    restart: Duration,
    progress: HashMap<usize, Progress>,
}

/// How far one cluster has got in its script.
#[derive(Clone, Default)]
struct Progress {
    writes: usize,
    /// When its controller's restart ends, and its Deployment until then.
    restart: Option<(Instant, Arc<Answer>)>,
}

impl Simulator {
    /// Every answer takes `latency`. A new connection takes two more, for the round trips of TCP and TLS.
    pub fn start(source: &Cluster, latency: Duration) -> Result<Self> {
        let replay = Arc::new(Replay {
            source: source.api.clone(),
            asking: tokio::sync::Mutex::default(),
            stage: Mutex::default(),
            requests: AtomicUsize::default(),
            unknown: Mutex::default(),
        });
        let shared = replay.clone();
        let listener = Listener::start(2 * latency, move |request| {
            let replay = shared.clone();
            async move {
                sleep(latency).await;
                replay.answer(request).await
            }
        })?;
        Ok(Self { listener, replay })
    }

    /// How to reach one cluster.
    pub fn access(&self, number: usize) -> Access {
        self.listener.access(number)
    }

    /// Starts a new script, from the real cluster as it is now.
    pub fn rehearse(&self) {
        *lock(&self.replay.stage) = Stage { is_rehearsal: true, restart: REHEARSED_RESTART, ..Stage::default() };
    }

    /// The same for one cluster, while the others keep their script.
    pub fn rehearse_apart(&self, number: usize) {
        let mut stage = lock(&self.replay.stage);
        (stage.apart, stage.is_rehearsal) = (Some((number, Arc::default())), true);
    }

    /// Goes back to the start of the script, and asks the real cluster no more. A Deployment that is written takes
    /// `restart` to roll out.
    pub fn replay(&self, restart: Duration) {
        let mut stage = lock(&self.replay.stage);
        (stage.is_rehearsal, stage.restart, stage.progress) = (false, restart, HashMap::new());
    }

    /// How many requests have arrived. Fails if one of them had no answer in the script.
    pub fn requests(&self) -> Result<usize> {
        let unknown = lock(&self.replay.unknown);
        ensure!(unknown.is_empty(), "the simulator has no recorded answer to {unknown:#?}");
        Ok(self.replay.requests.load(Ordering::Relaxed))
    }
}

impl Replay {
    async fn answer(&self, request: Request<Incoming>) -> Result<Response<Body>> {
        self.requests.fetch_add(1, Ordering::Relaxed);
        let (head, body) = request.into_parts();
        let number = cluster_number(&head.headers).context("the token names no simulated cluster")?;
        let (question, body) = (Question::of(&head), body.collect().await?.to_bytes());
        let (script, progress, is_rehearsal) = {
            let stage = lock(&self.stage);
            let apart = stage.apart.as_ref().filter(|(apart, _)| *apart == number).map(|(_, script)| script);
            let progress = stage.progress.get(&number).cloned().unwrap_or_default();
            (apart.unwrap_or(&stage.script).clone(), progress, stage.is_rehearsal)
        };
        let restart = progress.restart.filter(|(end, _)| *end > Instant::now());
        let mut answer = script.get(&question, progress.writes);
        if answer.is_none() && is_rehearsal {
            answer = Some(self.learn(&script, &question, progress.writes, body).await?);
        } else if answer.is_none() && (question.is_write() || question.is_for_a_later_page()) {
            // Writes that are sent together arrive in any order, and a later page is of its first page's snapshot.
            answer = script.nearest(&question, progress.writes);
        }
        let Some(mut answer) = answer else {
            lock(&self.unknown).insert(format!("{} {}", question.method, question.path));
            return respond_failure(StatusCode::BAD_REQUEST, "the simulator has no recorded answer to this");
        };

        if question.is_watch() {
            let events = async move {
                sleep_until(restart.map_or_else(Instant::now, |(end, _)| end)).await;
                Ok(Frame::data(answer.for_cluster(number)))
            };
            let open = stream::once(events).chain(stream::pending());
            return Ok(Response::new(StreamBody::new(open).boxed_unsync()));
        }
        if question.is_write() {
            let mut stage = lock(&self.stage);
            let restart = question.is_about_one_deployment().then(|| (Instant::now() + stage.restart, answer.clone()));
            let progress = stage.progress.entry(number).or_default();
            progress.writes += 1;
            progress.restart = restart.or(progress.restart.take());
        } else if question.method == Method::GET && question.is_about_one_deployment() {
            answer = restart.map_or(answer, |(_, as_written)| as_written);
        }
        respond(answer.status, JSON, answer.for_cluster(number))
    }

    async fn learn(&self, script: &Script, question: &Question, writes: usize, body: Bytes) -> Result<Arc<Answer>> {
        // A watch takes a second to answer, and the provider gives up on those that wait in line.
        let _turn = if question.is_watch() { None } else { Some(self.asking.lock().await) };
        if let Some(answer) = script.get(question, writes) {
            return Ok(answer);
        }
        let answer = question.ask(&self.source, body).await?;
        if question.is_write() {
            self.settle(question, &serde_json::from_str(answer.text())?).await?;
        }
        Ok(script.add(question, writes, answer))
    }

    /// Waits until the real controllers have acted on a write, since the next answers stand for all later ones.
    async fn settle(&self, question: &Question, written: &Value) -> Result<()> {
        sleep(Duration::from_millis(500)).await;
        let pods = format!("/api/v1/namespaces/{}/pods", written.text("/metadata/namespace"));
        let mut is_rolling = question.is_about_one_deployment();
        while is_rolling {
            is_rolling = !matches!(self.source.get(&pods).await?.items("/items"), [pod] if pod.is("Ready"));
            sleep(Duration::from_secs(1)).await;
        }
        Ok(())
    }
}
