//! What a run has read of one cluster. Each part is read at most once, and only when some change needs it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::try_join_all;
use serde_json::Value as Json;

use super::recorder::{Recorder, running_job};
use crate::cluster::{Cluster, Detail, Error, Extent, Kind, ObjectId, Query, Recency};
use crate::kueue::api::workload::{QUEUE_FIELD, WorkloadObject};
use crate::kueue::lifecycle::{self, QUEUE_LABEL};
use crate::operator::running;
use crate::release::KUEUE;
use crate::scheduler::queues::Load;
use crate::scheduler::settings::KueueSettings;
use crate::scheduler::setup::{Edit, Loads, Setup};
use crate::scheduler::workload::{Job, LocalQueueName, Workload};

/// With more queues or namespaces than this, one list for all of them is cheaper than a list for each.
pub(super) const SEPARATE_LISTS: usize = 8;

/// How old a reading may be when an apply asks for it. Kueue itself updates a queue's status once a second, and
/// resources that are applied side by side can then share one reading.
const FRESH_FOR: Duration = Duration::from_secs(1);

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
    started: Instant,
    /// When the cluster was last asked and had no Workload at all. The rest of the reading may be much older.
    empty_at: Option<Instant>,
    /// Whether ClusterQueues were found not to be served, as before Kueue's first install.
    lacks_kueue: bool,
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
        let (started, empty_at, lacks_kueue) = (Instant::now(), None, false);
        Self { started, empty_at, lacks_kueue, recency, setup, loads, parts, selections, workloads, recorder, jobs }
    }
}

/// Every object of a kind as an edit, and each ClusterQueue's status. Nothing if the kind is not served.
async fn edits_of(cluster: &Cluster, query: Query) -> Result<Option<(Vec<Edit>, Loads)>, Error> {
    let (mut edits, mut loads) = (Vec::new(), Loads::new());
    let visit = |object: Json| {
        let id = ObjectId::of_served(&query.kind, &object);
        edits.extend(Edit::of(&id, Some(&object)));
        loads.extend((id.kind == "ClusterQueue").then(|| (id.name, Load::read(&object))));
    };
    let is_served = cluster.scan_if_served(&query, visit).await?;
    Ok(is_served.then_some((edits, loads)))
}

async fn settings(cluster: &Cluster) -> Result<Option<KueueSettings>, Error> {
    let Some(kueue) = running::first(cluster, &KUEUE).await? else { return Ok(None) };
    let Some((_, configuration)) = kueue.configuration(cluster).await? else { return Ok(None) };
    let configuration = running::with_gate_flag(&kueue.deployment.json(), configuration);
    let namespace = kueue.deployment.id.namespace.as_deref().unwrap_or_default();
    Ok(Some(KueueSettings::read(kueue.image.version(), namespace, &configuration)))
}

impl Reading {
    /// Whether an apply that asked at this time may go by it. Workloads from a cache may lag by any time.
    pub fn is_fresh_at(&self, asked: Instant) -> bool {
        let may_lag = self.recency != Recency::Latest && !self.selections.is_empty();
        asked <= self.started + FRESH_FOR && !may_lag && self.empty_at.is_none()
    }

    /// Whether no queue's status counts a job.
    pub fn seems_empty(&self) -> bool {
        let has_job = |load: &Load| load.has_reserving() || load.pending > Some(0);
        self.parts.get(&Part::Queues).is_some_and(Result::is_ok) && !self.loads.values().any(has_job)
    }

    /// Whether the cluster has no Workload at all, for an apply that asked at this time. That takes one small request
    /// however many queues there are, and says all that their statuses could.
    pub async fn is_empty_at(&mut self, cluster: &Cluster, asked: Instant) -> bool {
        if self.empty_at.is_some_and(|seen| asked <= seen + FRESH_FOR) {
            return true;
        }
        let now = Instant::now();
        if !cluster.census(&lifecycle::kind("Workload")).await.is_ok_and(|census| census.count == 0) {
            return false;
        }
        let idle = Load { pending: Some(0), reserving: Some(0), admitted: Some(0), reserved: None };
        Arc::make_mut(&mut self.loads).values_mut().for_each(|load| *load = idle.clone());
        self.parts.retain(|_, outcome| outcome.is_ok());
        self.selections.extend(Selection::ALL);
        self.workloads.clear();
        self.empty_at = Some(now);
        true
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
                let kinds = if self.lacks_kueue { Vec::new() } else { [&QUEUE_KINDS[..], &MANAGER_KINDS].concat() };
                kinds
                    .into_iter()
                    .map(lifecycle::query)
                    .chain([Query::new(Kind::namespace(), Detail::Metadata)])
                    .collect()
            }
        };
        for found in try_join_all(queries.into_iter().map(|query| edits_of(cluster, query))).await? {
            self.lacks_kueue |= part == Part::Queues && found.is_none();
            let (edits, loads) = found.unwrap_or_default();
            edits.iter().for_each(|edit| Arc::make_mut(&mut self.setup).set(edit));
            Arc::make_mut(&mut self.loads).extend(loads);
        }
        if part == Part::Objects && self.setup.has_provisioning_check() {
            let (configs, _) =
                edits_of(cluster, lifecycle::query("ProvisioningRequestConfig")).await?.unwrap_or_default();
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
            self.list(cluster, None, None).await?;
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
        self.list(cluster, namespace, Some(&fields)).await?;
        self.selections.insert(selection);
        Ok(())
    }

    async fn list(&mut self, cluster: &Cluster, namespace: Option<&str>, fields: Option<&str>) -> Result<(), Error> {
        let (query, mut recency) = (lifecycle::query("Workload").in_namespace(namespace), self.recency.clone());
        let extent = cluster.select_at_least(&query, fields, &mut recency, |served| self.record(served)).await?;
        self.recency = recency;
        if extent == Extent::WholeKind {
            self.selections.extend(Selection::ALL);
        }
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
        let mut jobs = BTreeMap::new();
        let keep = |served| {
            let job = running_job(kind, served).filter(|job| !names_queue || job.queue.is_some());
            jobs.extend(job.map(|job| ((job.namespace.clone(), job.id.name.clone()), Arc::new(job))));
        };
        if names_queue {
            cluster.select_at_least(&query.labelled(QUEUE_LABEL.to_owned()), None, &mut Recency::Latest, keep).await?;
        } else {
            cluster.scan(&query, keep).await?;
        }
        Ok(self.jobs.entry(key).or_insert(jobs.into_values().collect()).clone())
    }
}
