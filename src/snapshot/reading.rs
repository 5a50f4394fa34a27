//! What a run has read of one cluster. Each part is read at most once, and only when some change needs it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use futures::future::try_join_all;
use serde_json::Value as Json;

use super::recorder::{Recorder, running_job};
use crate::cluster::{Cluster, Detail, Error, Kind, ObjectId, Query, Recency};
use crate::kueue::api::workload::WorkloadObject;
use crate::kueue::lifecycle::{self, QUEUE_LABEL};
use crate::operator::running;
use crate::release::KUEUE;
use crate::scheduler::queues::Load;
use crate::scheduler::settings::KueueSettings;
use crate::scheduler::setup::{Edit, Loads, Setup};
use crate::scheduler::workload::{Job, LocalQueueName, Workload};
use crate::syntax::json::Lookup;

/// With more queues or namespaces than this, one list for all of them is cheaper than a list for each.
pub(super) const SEPARATE_LISTS: usize = 8;

/// The one field by which Workloads can be selected, from Kueue 0.18 on. It is empty on those that hold no quota.
const QUEUE_FIELD: &str = "status.admission.clusterQueue";

const QUEUE_KINDS: [&str; 6] =
    ["LocalQueue", "Cohort", "ResourceFlavor", "Topology", "AdmissionCheck", "WorkloadPriorityClass"];
const MANAGER_KINDS: [&str; 2] = ["MultiKueueConfig", "MultiKueueCluster"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    /// The ClusterQueues, with their statuses.
    Queues,
    /// Kueue's other objects, and the Namespaces.
    Objects,
    Controller,
    Crds,
    LimitRanges,
}

/// Workloads that can be listed in one go. `None` stands for every namespace or queue.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Selection {
    WaitingIn(Option<String>),
    ReservedIn(Option<String>),
}

impl Selection {
    const ALL: [Self; 2] = [Self::WaitingIn(None), Self::ReservedIn(None)];
}

/// The Workloads to read.
#[derive(Default)]
pub struct Needs {
    pub everything: bool,
    /// Also those that Kueue has deactivated.
    pub deactivated: bool,
    pub reserved_in: BTreeSet<String>,
    pub waiting_in: BTreeSet<LocalQueueName>,
    /// The queues of whole cohort trees, of which all Workloads are among them.
    pub contested: BTreeSet<String>,
}

impl Needs {
    pub fn includes(&self, workload: &Workload) -> bool {
        if workload.is_parked() {
            return self.deactivated;
        }
        self.everything
            || match workload.reserved_in() {
                Some(queue) => self.reserved_in.contains(queue),
                None => self.waiting_in.contains(&workload.local_queue),
            }
    }
}

pub struct Reading {
    pub started: Instant,
    /// Of the lists of Workloads.
    pub recency: Recency,
    pub setup: Arc<Setup>,
    pub loads: Arc<Loads>,
    parts: BTreeMap<Part, Result<(), Error>>,
    selections: BTreeSet<Selection>,
    /// By namespace and name, so that one that changes between two lists is held once.
    workloads: BTreeMap<(Arc<str>, Box<str>), Arc<Workload>>,
    recorder: Recorder,
    jobs: BTreeMap<(Kind, bool), Vec<Arc<Job>>>,
}

impl Default for Reading {
    fn default() -> Self {
        let (recency, setup, loads, parts, selections, workloads, recorder, jobs) = Default::default();
        Self { started: Instant::now(), recency, setup, loads, parts, selections, workloads, recorder, jobs }
    }
}

/// Every object of a kind as an edit, and each ClusterQueue's status.
async fn edits_of(cluster: &Cluster, query: Query) -> Result<(Vec<Edit>, Loads), Error> {
    let (mut edits, mut loads) = (Vec::new(), Loads::new());
    let visit = |object: Json| {
        let namespace = object.at(&["metadata", "namespace"]).as_str();
        let id = ObjectId::new(&query.kind, namespace, object.text(&["metadata", "name"]));
        edits.extend(Edit::of(&id, Some(&object)));
        loads.extend((id.kind == "ClusterQueue").then(|| (id.name, Load::read(&object))));
    };
    cluster.scan(&query, visit).await?;
    Ok((edits, loads))
}

async fn settings(cluster: &Cluster) -> Result<Option<KueueSettings>, Error> {
    let Some(kueue) = running::first(cluster, &KUEUE).await? else { return Ok(None) };
    let Some((_, configuration)) = kueue.configuration(cluster).await? else { return Ok(None) };
    let configuration = running::with_gate_flag(&kueue.deployment.json(), configuration);
    let namespace = kueue.deployment.id.namespace.as_deref().unwrap_or_default();
    Ok(Some(KueueSettings::read(kueue.image.version(), namespace, &configuration)))
}

impl Reading {
    /// Whether it holds Workloads from a cache.
    pub fn may_lag(&self) -> bool {
        self.recency != Recency::Latest && !self.selections.is_empty()
    }

    pub async fn read(&mut self, cluster: &Cluster, part: Part) -> Result<(), Error> {
        if let Some(outcome) = self.parts.get(&part) {
            return outcome.clone();
        }
        let outcome = self.fetch(cluster, part).await;
        self.parts.insert(part, outcome.clone());
        outcome
    }

    async fn fetch(&mut self, cluster: &Cluster, part: Part) -> Result<(), Error> {
        let queries = match part {
            Part::Queues => vec![lifecycle::query("ClusterQueue")],
            Part::Controller => {
                Arc::make_mut(&mut self.setup).kueue = settings(cluster).await?.map(Arc::new);
                return Ok(());
            }
            Part::LimitRanges => vec![Query::new(Kind::new("v1", "LimitRange"), Detail::Full)],
            Part::Crds => vec![Query::new(Kind::crd(), Detail::Metadata)],
            Part::Objects => {
                let kinds = QUEUE_KINDS.into_iter().chain(MANAGER_KINDS);
                kinds.map(lifecycle::query).chain([Query::new(Kind::namespace(), Detail::Metadata)]).collect()
            }
        };
        for (edits, loads) in try_join_all(queries.into_iter().map(|query| edits_of(cluster, query))).await? {
            edits.iter().for_each(|edit| Arc::make_mut(&mut self.setup).set(edit));
            Arc::make_mut(&mut self.loads).extend(loads);
        }
        if part == Part::Objects && self.setup.has_provisioning_check() {
            let (configs, _) = edits_of(cluster, lifecycle::query("ProvisioningRequestConfig")).await?;
            configs.iter().for_each(|edit| Arc::make_mut(&mut self.setup).set(edit));
        }
        Ok(())
    }

    pub async fn workloads(&mut self, cluster: &Cluster, needs: &Needs) -> Result<Vec<Arc<Workload>>, Error> {
        let spread = |names: BTreeSet<&str>| match needs.everything || names.len() > SEPARATE_LISTS {
            true => vec![None],
            false => names.into_iter().map(|name| Some(name.to_owned())).collect(),
        };
        let waiting = spread(needs.waiting_in.iter().map(|(namespace, _)| &**namespace).collect());
        let reserved = spread(needs.reserved_in.iter().map(String::as_str).collect());
        if waiting == [None] && reserved == [None] && self.selections.is_empty() {
            self.select_all(cluster).await?;
        }
        // Waiting ones come first, so that a Workload that is admitted between the two lists is in both, not in neither.
        let selections =
            waiting.into_iter().map(Selection::WaitingIn).chain(reserved.into_iter().map(Selection::ReservedIn));
        for selection in selections.collect::<Vec<_>>() {
            self.select(cluster, selection).await?;
        }
        Ok(self.workloads.values().filter(|workload| needs.includes(workload)).cloned().collect())
    }

    async fn select(&mut self, cluster: &Cluster, selection: Selection) -> Result<(), Error> {
        let (whole, namespace, fields) = match &selection {
            Selection::WaitingIn(namespace) => {
                (Selection::WaitingIn(None), namespace.as_deref(), format!("{QUEUE_FIELD}="))
            }
            Selection::ReservedIn(None) => (Selection::ReservedIn(None), None, format!("{QUEUE_FIELD}!=")),
            Selection::ReservedIn(Some(queue)) => (Selection::ReservedIn(None), None, format!("{QUEUE_FIELD}={queue}")),
        };
        if self.selections.contains(&whole) || self.selections.contains(&selection) {
            return Ok(());
        }
        let (query, mut recency) = (lifecycle::query("Workload").in_namespace(namespace), self.recency.clone());
        match cluster.select(&query, Some(&fields), &mut recency, |served| self.record(served)).await {
            // An older Kueue or Kubernetes cannot select by that field.
            Err(error) if error.status().is_some_and(|status| status.code == 400) => self.select_all(cluster).await,
            Err(error) if error.is_too_much() => self.scan_all(cluster).await,
            selected => {
                selected?;
                self.recency = recency;
                self.selections.insert(selection);
                Ok(())
            }
        }
    }

    async fn select_all(&mut self, cluster: &Cluster) -> Result<(), Error> {
        let mut recency = self.recency.clone();
        match cluster.select(&lifecycle::query("Workload"), None, &mut recency, |served| self.record(served)).await {
            Err(error) if error.is_too_much() => self.scan_all(cluster).await,
            selected => selected.map(|()| self.selections.extend(Selection::ALL)),
        }
    }

    /// With no selector, each page takes the server a short time, however many Workloads there are.
    async fn scan_all(&mut self, cluster: &Cluster) -> Result<(), Error> {
        cluster.scan(&lifecycle::query("Workload"), |served| self.record(served)).await?;
        self.selections.extend(Selection::ALL);
        Ok(())
    }

    fn record(&mut self, served: WorkloadObject) {
        if let Some(workload) = self.recorder.record(served) {
            self.workloads.insert((workload.local_queue.0.clone(), workload.name.clone()), Arc::new(workload));
        }
    }

    /// The jobs of a kind that are running, or of those only the ones that name a queue.
    pub async fn jobs(&mut self, cluster: &Cluster, kind: &Kind, names_queue: bool) -> Result<Vec<Arc<Job>>, Error> {
        let key = (kind.clone(), names_queue);
        if let Some(jobs) = self.jobs.get(&key) {
            return Ok(jobs.clone());
        }
        let query = Query::new(kind.clone(), Detail::Full);
        let (labelled, mut jobs) = (query.clone().labelled(QUEUE_LABEL.to_owned()), Vec::new());
        let keep = |jobs: &mut Vec<_>, served| {
            jobs.extend(running_job(kind, served).filter(|job| !names_queue || job.queue.is_some()).map(Arc::new));
        };
        let selected = match names_queue {
            true => Some(cluster.select(&labelled, None, &mut Recency::Latest, |served| keep(&mut jobs, served)).await),
            false => None,
        };
        match selected {
            Some(selected) if !selected.as_ref().is_err_and(Error::is_too_much) => selected?,
            _ => {
                jobs.clear();
                cluster.scan(&query, |served| keep(&mut jobs, served)).await?;
            }
        }
        Ok(self.jobs.entry(key).or_insert(jobs).clone())
    }
}
