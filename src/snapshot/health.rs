//! What one cluster runs and what is wrong with it, whoever installed it. `kueue_fleet` and `status` both show this.
//!
//! What cannot be read is noted, and the rest is read all the same.

pub mod problems;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Value as Json, json};

use crate::cluster::{Cluster, Detail, Error, Kind, Listing, Live, Query, View, rollout};
use crate::concurrency::each;
use crate::kinds;
use crate::kueue::frameworks::BATCH_JOB;
use crate::kueue::lifecycle::{self, ActiveState, VISIBILITY_GROUP};
use crate::marks::VERSION_OVERRIDE;
use crate::operator::kueue::api_services;
use crate::operator::running::{self, Running};
use crate::release::{JOBSET, KUEUE, Operator};
use crate::scheduler::settings::KueueSettings;
use crate::scheduler::setup::{Edit, Setup};
use crate::syntax::digest;
use crate::syntax::json::Lookup;

static SHOWN: &[&Operator] = &[&KUEUE, &JOBSET];

pub struct RunningController {
    pub operator: &'static Operator,
    pub deployment: Arc<Live>,
    pub version: String,
    /// Whether an override of `version` asks for just this release.
    pub is_override: bool,
    /// Why it is not ready.
    pub trouble: Option<String>,
}

/// Something that could not be read, on a cluster that answers.
pub struct Unread {
    /// As in `its Cohorts`.
    pub what: String,
    pub error: Error,
}

#[derive(Default)]
pub struct ClusterHealth {
    pub kubernetes: Option<String>,
    pub kueue: Option<RunningController>,
    pub jobset: Option<RunningController>,
    pub frameworks: BTreeSet<String>,
    pub config_hash: Option<String>,
    /// The ClusterQueues, with their statuses.
    pub queues: Listing,
    /// Whether it is connected to each worker, as a manager.
    pub connections: BTreeMap<String, bool>,
    /// Whole only for the kinds that [`ClusterHealth::has_read`].
    pub setup: Setup,
    /// Why the API server does not reach Kueue's visibility API.
    pub visibility_fault: Option<String>,
    /// What else is wrong, but for a controller's `trouble`.
    pub faults: Vec<String>,
    pub unread: Vec<Unread>,
    kinds_read: BTreeSet<String>,
}

/// The versions of the API fail together, so the first problem tells all.
async fn visibility_problem(cluster: &Cluster) -> Result<Option<String>, Error> {
    let query = Query::new(Kind::new("apiregistration.k8s.io/v1", "APIService"), Detail::Full);
    let all = cluster.list(&query, View::Fresh).await?;
    for api in all.iter().filter(|api| api.id.name.split_once('.').is_some_and(|(_, group)| group == VISIBILITY_GROUP))
    {
        if let Some(problem) = api_services::problem(cluster, api).await? {
            return Ok(Some(problem));
        }
    }
    Ok(None)
}

impl ClusterHealth {
    /// Fails if the cluster does not give its version or its Deployments.
    pub async fn read_controllers(&mut self, cluster: &Cluster) -> Result<(), Error> {
        let (kubernetes, deployments) = futures::join!(cluster.version(), running::deployments(cluster, SHOWN));
        self.kubernetes = Some(kubernetes?);
        let deployments = deployments?;
        self.kinds_read.insert("Deployment".to_owned());
        self.jobset = self.controller(&JOBSET, &deployments).map(|(controller, _)| controller);
        let Some((kueue, running)) = self.controller(&KUEUE, &deployments) else { return Ok(()) };
        let is_ready = self.kueue.insert(kueue).trouble.is_none();
        let configuration = self.read_configuration(cluster, &running).await;
        self.checked("Kueue's Configuration", configuration)?;
        // A controller that is not ready cannot serve the API, and is reported already.
        if is_ready {
            let visibility = visibility_problem(cluster).await;
            self.visibility_fault = self.checked("its APIServices", visibility)?.flatten();
        }
        Ok(())
    }

    /// Reads some of Kueue's kinds, or `Namespace`, at whatever version is served. Fails if the cluster does not answer.
    pub async fn read_objects(&mut self, cluster: &Cluster, kinds: &[&str]) -> Result<(), Error> {
        let query = |kind: &&str| match *kind {
            "Namespace" => Query::new(Kind::namespace(), Detail::Metadata),
            _ => lifecycle::query(kind),
        };
        let queries: Vec<_> = kinds.iter().map(query).collect();
        let listings = each(queries.iter().map(|query| cluster.first_served(query, View::Fresh))).await;
        for (Query { kind, .. }, listing) in queries.iter().zip(listings) {
            let what = format!("its {}s", kind.name).replace("Topologys", "Topologies");
            let Some(served) = self.checked(&what, listing)? else { continue };
            if served.is_none() {
                self.unread.push(Unread { what, error: Error::NotServed(kind.clone()) });
            }
            self.take_in(&kind.name, served.map(|(_, listing)| listing).unwrap_or_default());
        }
        Ok(())
    }

    /// Takes in all the objects of one kind.
    pub fn take_in(&mut self, kind: &str, listing: Listing) {
        self.kinds_read.insert(kind.to_owned());
        for live in listing.iter() {
            let json = if live.is_full() { live.json() } else { json!({"metadata": {"labels": live.metadata.labels}}) };
            Edit::of(&live.id, Some(&json)).inspect(|edit| self.setup.set(edit));
            if matches!(kind, "ClusterQueue" | "MultiKueueCluster") {
                self.note(live, &json);
            }
        }
        if kind == "ClusterQueue" {
            self.queues = listing;
        }
    }

    /// Whether all objects of these kinds are known. A kind that is not served has none.
    pub fn has_read(&self, kinds: &[&str]) -> bool {
        kinds.iter().all(|kind| self.kinds_read.contains(*kind))
    }

    pub fn controllers(&self) -> impl Iterator<Item = &RunningController> {
        self.kueue.iter().chain(&self.jobset)
    }

    /// Notes a read that failed. If the fault is the whole cluster's, nothing more can be learnt there.
    pub fn checked<T>(&mut self, what: &str, read: Result<T, Error>) -> Result<Option<T>, Error> {
        match read {
            Err(error) if !error.is_unreachable() => {
                self.unread.push(Unread { what: what.to_owned(), error });
                Ok(None)
            }
            read => read.map(Some),
        }
    }

    async fn read_configuration(&mut self, cluster: &Cluster, running: &Running<'_>) -> Result<(), Error> {
        let Some((config_map, config)) = running.configuration(cluster).await? else {
            return Err(Error::Unusable("no ConfigMap that its pods mount holds one that parses".to_owned()));
        };
        self.frameworks = config.items(&["integrations", "frameworks"]).map(|name| name.text(&[]).to_owned()).collect();
        self.frameworks.extend(self.frameworks.is_empty().then(|| BATCH_JOB.to_owned()));
        if running.may_have_loaded(&config_map) {
            self.config_hash = Some(digest::of_json(&config, 12));
        } else {
            self.faults
                .push("Kueue's pods may not have loaded what its ConfigMap holds, so apply or restart them".to_owned());
        }
        let namespace = running.deployment.id.namespace.as_deref().unwrap_or_default();
        let config = running::with_gate_flag(&running.deployment.json(), config);
        self.setup.kueue = Some(Arc::new(KueueSettings::read(running.image.version(), namespace, &config)));
        Ok(())
    }

    fn controller(
        &mut self,
        operator: &'static Operator,
        deployments: &[Arc<Live>],
    ) -> Option<(RunningController, Running<'static>)> {
        let mut all = running::among(deployments, operator).into_iter();
        let running = all.next()?;
        self.faults.extend(all.map(|other| format!("a second {operator} controller runs as {}", other.deployment.id)));
        let deployment = running.deployment.json();
        let scaled_down = (deployment.at(&["spec", "replicas"]) == 0).then(|| "it is scaled to zero".to_owned());
        let trouble = scaled_down.or(rollout::unfinished(&deployment));
        let version =
            running.image.version().map_or_else(|| running.image.tag().to_owned(), |version| version.to_string());
        let is_override = running.deployment.annotation(VERSION_OVERRIDE) == Some(&version);
        Some((
            RunningController { operator, deployment: running.deployment.clone(), version, is_override, trouble },
            running,
        ))
    }

    fn note(&mut self, live: &Live, json: &Json) {
        let state = kinds::of(&live.id).readiness.active_state(json);
        match state.as_ref().filter(|_| !live.is_terminating()) {
            Some(ActiveState::Inactive { reason, message }) => {
                self.faults.push(format!("{} is not Active: {reason}: {message}", live.id));
            }
            Some(ActiveState::Unseen) => self.faults.push(format!("Kueue has not said whether {} works", live.id)),
            _ => {}
        }
        if live.id.kind == "MultiKueueCluster" {
            let worker = lifecycle::worker_of(live);
            self.connections.insert(worker.to_owned(), state == Some(ActiveState::Active));
        }
    }
}
