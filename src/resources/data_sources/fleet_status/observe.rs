//! What one cluster runs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Map, Value as Json, json};

use crate::cluster::{Cluster, Detail, Error, Kind, Live, Query, View, rollout};
use crate::concurrency::each;
use crate::kinds;
use crate::kueue::api::queue::{self, FlavorFigures};
use crate::kueue::frameworks::BATCH_JOB;
use crate::kueue::lifecycle::{self, ActiveState, VISIBILITY_GROUP};
use crate::marks::VERSION_OVERRIDE;
use crate::operator::kueue::api_services;
use crate::operator::running::{self, Running};
use crate::release::{JOBSET, KUEUE, Operator};
use crate::scheduler::setup::{Edit, Setup};
use crate::syntax::digest;
use crate::syntax::json::Lookup;

static SHOWN: &[&Operator] = &[&KUEUE, &JOBSET];

pub struct RunningController {
    pub version: String,
    /// Whether an override of `version` asks for just this release.
    pub is_override: bool,
    pub ready: bool,
}

#[derive(Default)]
pub struct ClusterSummary {
    pub kubernetes: Option<String>,
    pub kueue: Option<RunningController>,
    pub jobset: Option<RunningController>,
    pub frameworks: BTreeSet<String>,
    pub config_hash: Option<String>,
    pub queues: Map<String, Json>,
    /// Whether it is connected to each worker, as a manager.
    pub connections: BTreeMap<String, bool>,
    /// `None` unless all that it follows from was read.
    pub routes: Option<Setup>,
    pub problems: Vec<String>,
}

/// `manager` is the name of the fleet's manager, if it has one.
pub async fn cluster(cluster: &Cluster, manager: Option<&str>) -> Result<ClusterSummary, Error> {
    let (kubernetes, deployments) = futures::try_join!(cluster.version(), running::deployments(cluster, SHOWN))?;
    let mut status = ClusterSummary { kubernetes: Some(kubernetes), ..ClusterSummary::default() };
    status.jobset = status.controller(&JOBSET, &deployments).map(|(controller, _)| controller);
    let Some((kueue, running)) = status.controller(&KUEUE, &deployments) else {
        status.problems.push("Kueue is not installed".to_owned());
        return Ok(status);
    };
    let is_ready = status.kueue.insert(kueue).ready;
    let configuration = status.read_configuration(cluster, &running).await;
    status.checked("Kueue's Configuration", configuration)?;
    // A controller that is not ready cannot serve the API, and is reported already.
    if is_ready {
        let visibility = visibility_problem(cluster).await;
        let problem = status.checked("its APIServices", visibility)?;
        status.problems.extend(problem.flatten());
    }

    let mut kinds = vec!["ClusterQueue", "MultiKueueCluster"];
    kinds.extend(manager.map(|_| "LocalQueue"));
    if manager == Some(cluster.name()) {
        kinds.extend(["AdmissionCheck", "MultiKueueConfig"]);
    }
    let queries: Vec<_> = kinds.into_iter().map(lifecycle::query).collect();
    let listings = each(queries.iter().map(|query| cluster.first_served(query, View::Fresh))).await;
    let (mut routes, mut is_whole) = (Setup::default(), true);
    for (Query { kind, .. }, listing) in queries.iter().zip(listings) {
        let listing = listing.and_then(|served| served.ok_or_else(|| Error::NotServed(kind.clone())));
        let listing = status.checked(&format!("its {}s", kind.name), listing)?;
        is_whole &= listing.is_some();
        for live in listing.iter().flat_map(|(_, listing)| listing.iter()) {
            let json = live.json();
            Edit::of(&live.id, Some(&json)).inspect(|edit| routes.set(edit));
            if matches!(kind.name.as_str(), "ClusterQueue" | "MultiKueueCluster") {
                status.note(live, &json);
            }
        }
    }
    status.routes = is_whole.then_some(routes);
    Ok(status)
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

impl ClusterSummary {
    /// A read that failed is a problem. If the fault is the whole cluster's, nothing more can be learnt there.
    fn checked<T>(&mut self, what: &str, read: Result<T, Error>) -> Result<Option<T>, Error> {
        match read {
            Err(error) if !error.is_unreachable() => {
                self.problems.push(format!("{what} cannot be read: {error}"));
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
            self.problems.push("Kueue's pods may not have loaded what its ConfigMap holds".to_owned());
        }
        Ok(())
    }

    fn controller<'a>(
        &mut self,
        operator: &'a Operator,
        deployments: &[Arc<Live>],
    ) -> Option<(RunningController, Running<'a>)> {
        let mut all = running::among(deployments, operator).into_iter();
        let running = all.next()?;
        self.problems
            .extend(all.map(|other| format!("a second {operator} controller runs as {}", other.deployment.id)));
        let deployment = running.deployment.json();
        let scaled_down = (deployment.at(&["spec", "replicas"]) == 0).then(|| "it is scaled to zero".to_owned());
        let trouble = scaled_down.or(rollout::unfinished(&deployment));
        self.problems.extend(trouble.iter().map(|trouble| format!("{operator} is not ready: {trouble}")));
        let version =
            running.image.version().map_or_else(|| running.image.tag().to_owned(), |version| version.to_string());
        let is_override = running.deployment.annotation(VERSION_OVERRIDE) == Some(&version);
        Some((RunningController { version, is_override, ready: trouble.is_none() }, running))
    }

    fn note(&mut self, live: &Live, json: &Json) {
        let state = kinds::of(&live.id).readiness.active_state(json);
        match state.as_ref().filter(|_| !live.is_terminating()) {
            Some(ActiveState::Inactive { reason, message }) => {
                self.problems.push(format!("{} is not Active: {reason}: {message}", live.id));
            }
            Some(ActiveState::Unseen) => self.problems.push(format!("Kueue has not said whether {} works", live.id)),
            _ => {}
        }
        if live.id.kind == "MultiKueueCluster" {
            let worker = lifecycle::worker_of(live);
            self.connections.insert(worker.to_owned(), state == Some(ActiveState::Active));
            return;
        }
        let count = |field| json.at(&["status", field]).as_u64().unwrap_or(0);
        let queue = json!({
            "active": json.holds("Active"),
            "admitted_workloads": count("admittedWorkloads"),
            "pending_workloads": count("pendingWorkloads"),
            "quota": amounts(queue::flavors(&json["spec"]), "nominalQuota"),
            "usage": amounts(FlavorFigures::list(&json["status"]["flavorsUsage"]), "total"),
        });
        self.queues.insert(live.id.name.clone(), queue);
    }
}

fn amounts<'a>(flavors: impl Iterator<Item = FlavorFigures<'a>>, field: &str) -> Json {
    let amount = |resource: &Json| match resource.at(&[field]) {
        Json::Null => json!("0"),
        Json::Number(number) => json!(number.to_string()),
        text => text.clone(),
    };
    let resources =
        |flavor: FlavorFigures<'a>| flavor.entries().map(|(name, one)| (name, amount(one))).collect::<Json>();
    flavors.map(|flavor| (flavor.name, resources(flavor))).collect()
}
