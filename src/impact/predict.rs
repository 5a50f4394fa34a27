//! From the fleet before and after a change, to the effects on its jobs. Pure.

pub mod blocking;
mod dispatch;
pub mod moved_quota;
pub mod running;
mod upheaval;
mod waiting;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fmt;
use std::sync::Arc;

use self::dispatch::Routes;
use self::running::Rules;
use super::effect::{Effect, EffectReason};
use super::site::{Admissions, Sites, When};
use crate::scheduler::amount::{self, Amounts};
use crate::scheduler::preemption::Outside;
use crate::scheduler::workload::{FullName, Job, Standing, Time, Workload};

/// What makes a job one job, though a manager and a worker both hold it, or it has several Workloads.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct JobId {
    /// The cluster to which it was submitted.
    pub home: Arc<str>,
    pub namespace: Arc<str>,
    /// `Workload` for one that no job owns.
    pub kind: Arc<str>,
    pub name: Box<str>,
}

#[derive(Clone, Debug)]
pub struct Affected {
    pub effect: Effect,
    pub reason: Arc<EffectReason>,
    /// Where it runs or waits.
    pub cluster: Arc<str>,
    /// Its ClusterQueue, if it has one.
    pub queue: Option<Arc<str>>,
    pub state: State,
    records: Vec<JobRecord>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    RunningSince(Time),
    WaitingSince(Time),
}

#[derive(Clone, Debug)]
enum JobRecord {
    Workload(Arc<Workload>),
    Job(Arc<Job>),
}

pub type Prediction = BTreeMap<JobId, Affected>;

impl JobId {
    pub(super) fn of(job: &Job, cluster: &str, sites: &Sites) -> Self {
        let (home, namespace) = (sites.home(cluster, job.is_copy).into(), job.namespace.as_str().into());
        Self { home, namespace, kind: job.id.kind.clone(), name: job.id.name.clone() }
    }
}

/// As `ml/JobSet llama-70b`, or as `ml/name` for a Workload that no job owns.
impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.kind {
            "Workload" => write!(f, "{}/{}", self.namespace, self.name),
            kind => write!(f, "{}/{kind} {}", self.namespace, self.name),
        }
    }
}

impl Affected {
    /// What the affected part of the job holds, or else asks for.
    pub fn requests(&self) -> Amounts {
        let mut total = Amounts::new();
        for record in &self.records {
            match record {
                // The Workload with which an elastic job asks to grow includes all that the job holds.
                JobRecord::Workload(it)
                    if it.replaces.as_ref().is_some_and(|old| self.workloads().any(|name| name == &**old)) => {}
                JobRecord::Workload(workload) => amount::add(&mut total, workload.requests()),
                JobRecord::Job(job) => amount::add(&mut total, job.requests.iter().cloned()),
            }
        }
        total
    }

    /// A job that runs or waits on a cluster, in a queue, and asks for one resource.
    #[cfg(test)]
    pub fn fake(
        effect: Effect,
        reason: EffectReason,
        at: (&str, &str),
        state: State,
        request: (&str, amount::Amount),
    ) -> Self {
        let job = Job { requests: [(request.0.to_owned(), request.1)].into(), ..Job::default() };
        let (cluster, queue, records) = (at.0.into(), Some(at.1.into()), vec![JobRecord::Job(job.into())]);
        Self { effect, reason: reason.into(), cluster, queue, state, records }
    }

    /// The names of the Workloads through which it is affected.
    pub fn workloads(&self) -> impl Iterator<Item = &str> {
        self.records.iter().filter_map(|record| match record {
            JobRecord::Workload(workload) => Some(&*workload.name),
            JobRecord::Job(_) => None,
        })
    }
}

/// The gravest effect so far on each Workload, by the cluster to which its job was submitted.
struct Tally<'a> {
    sites: &'a Sites,
    hits: BTreeMap<(&'a str, FullName<'a>), Hit<'a>>,
    reasons: BTreeSet<Arc<EffectReason>>,
}

struct Hit<'a> {
    effect: Effect,
    reason: Arc<EffectReason>,
    cluster: &'a str,
    workload: &'a Workload,
}

pub fn predict(sites: &Sites) -> Prediction {
    let mut tally = Tally { sites, hits: BTreeMap::new(), reasons: BTreeSet::new() };
    let (mut suspended, mut admissions) = (Vec::new(), Admissions::default());
    for (cluster, site) in &sites.by_cluster {
        let rules = Rules::new(site, sites.now);
        let routes = sites.is_manager(cluster).then(|| Routes::new(sites, site));
        for workload in &site.workloads {
            let cut = routes.as_ref().and_then(|routes| Some((Effect::Lost, routes.cut(workload)?)));
            for (effect, reason) in rules.verdict(workload).into_iter().chain(cut) {
                tally.add(cluster, workload, effect, reason);
            }
        }
        for (workload, reason) in moved_quota::overbooked(site) {
            tally.add(cluster, workload, Effect::Lost, reason);
        }
        suspended.extend(rules.newly_managed().map(|(job, reason)| (cluster.as_str(), job, reason)));
    }
    for (cluster, workload, (effect, reason)) in waiting::harmed(sites, &mut admissions) {
        tally.add(cluster, workload, effect, reason);
    }
    tally.add_preemptions(&mut admissions);
    let mut prediction = tally.into_jobs();
    for (cluster, job, reason) in suspended {
        prediction.entry(JobId::of(job, cluster, sites)).or_insert_with(|| Affected {
            effect: Effect::Stopped,
            reason: reason.into(),
            cluster: cluster.into(),
            queue: None,
            state: State::RunningSince(job.created),
            records: vec![JobRecord::Job(Arc::new(job.clone()))],
        });
    }
    prediction
}

impl<'a> Tally<'a> {
    fn add(&mut self, cluster: &'a str, workload: &'a Workload, effect: Effect, reason: EffectReason) {
        let workload = self.parent_of(cluster, workload).unwrap_or(workload);
        let key = (self.sites.home(cluster, workload.is_copy), workload.full_name());
        if self.hits.get(&key).is_none_or(|hit| effect < hit.effect) {
            let reason = self.reasons.get(&reason).cloned().unwrap_or_else(|| Arc::new(reason));
            self.reasons.insert(reason.clone());
            self.hits.insert(key, Hit { effect, reason, cluster, workload });
        }
    }

    /// The Workload that stands for a variant's job, if it was read.
    fn parent_of(&self, cluster: &str, workload: &Workload) -> Option<&'a Workload> {
        let (Standing::Variant, Some(parent)) = (workload.standing, &workload.owner) else { return None };
        let mut all = self.sites.by_cluster.get(cluster)?.workloads.iter().map(|other| &**other);
        all.find(|other| other.full_name() == (workload.namespace(), &*parent.name))
    }

    /// An eviction on one cluster frees quota on another, and sends the job to a third. So this goes round the fleet
    /// until no further job is named.
    fn add_preemptions(&mut self, admissions: &mut Admissions<'a>) {
        let sites = self.sites;
        // The manager comes first, since what it admits goes on to the workers.
        let workers = sites.by_cluster.iter().map(|(name, site)| (name.as_str(), site));
        let order: Vec<_> =
            sites.manager().into_iter().chain(workers.filter(|(name, _)| !sites.is_manager(name))).collect();
        loop {
            let named = self.hits.len();
            let (mut dispatched, mut has_migrants) = (Vec::new(), false);
            for (cluster, site) in order.iter().copied().filter(|(_, site)| !site.contested.is_empty()) {
                let leaving = site.workloads.iter().filter(|workload| self.may_be_evicted(cluster, workload));
                let outside = Outside {
                    leaving: leaving.map(|workload| workload.full_name()).collect(),
                    arriving: self.arriving(cluster, &dispatched),
                };
                let upheaval = upheaval::of(cluster, site, sites.is_manager(cluster), &outside, admissions);
                for (victim, queue) in upheaval.victims.into_iter().filter(|(victim, _)| victim.is_running()) {
                    self.add(cluster, victim, Effect::AtRisk, EffectReason::Preempted { by_queue: queue.to_owned() });
                }
                for (migrant, effect) in upheaval.migrants {
                    let queue = migrant.reserved_in().unwrap_or_default().to_owned();
                    self.add(cluster, migrant, effect, EffectReason::Migrates(queue));
                    has_migrants = true;
                }
                if sites.is_manager(cluster) {
                    dispatched = upheaval.admitted;
                }
            }
            if self.hits.len() == named || (order.len() == 1 && !has_migrants) {
                return;
            }
        }
    }

    /// Whether a job may be evicted for another cause than preemption in this cluster.
    fn may_be_evicted(&self, cluster: &'a str, workload: &'a Workload) -> bool {
        let key = (self.sites.home(cluster, workload.is_copy), workload.full_name());
        self.hits.get(&key).is_some_and(|hit| match *hit.reason {
            EffectReason::Preempted { .. } => hit.cluster != cluster,
            // It keeps its quota, whatever becomes of its nodes.
            EffectReason::ProvisioningDeleted(_) => false,
            EffectReason::WorkerLeaves(_) | EffectReason::WorkerLacksCrd { .. } | EffectReason::MultiKueueAdded(_) => {
                hit.cluster == cluster
            }
            _ => matches!(hit.effect, Effect::Stopped | Effect::AtRisk),
        })
    }

    /// The manager's jobs that a worker has no copy of and may get one: those that the manager admits, those that it
    /// sends again after an eviction, and those that await a worker when this one joins.
    fn arriving(&self, cluster: &str, admitted: &[&'a Workload]) -> Vec<(&'a Workload, i32)> {
        let sites = self.sites;
        let (Some((home, manager)), Some(worker)) = (sites.manager(), sites.by_cluster.get(cluster)) else {
            return Vec::new();
        };
        let mut seen: HashSet<_> = worker.workloads.iter().map(|workload| workload.full_name()).collect();
        let goes_here = |workload: &'a Workload, when| {
            let workers = dispatch::workers_for(sites, manager.setup(when), workload);
            workers.is_some_and(|mut workers| workers.any(|worker| worker == cluster))
        };
        let is_sent_again = |workload: &&'a Workload| match workload.running_since() {
            Some(_) => self.hits.contains_key(&(home, workload.full_name())),
            None => workload.reservation.is_some() && !goes_here(workload, When::Before),
        };
        let again = manager.workloads.iter().map(|workload| &**workload).filter(is_sent_again);
        let all = admitted.iter().copied().chain(again).filter(|workload| goes_here(workload, When::After));
        let new = all.filter(|workload| seen.insert(workload.full_name()));
        new.map(|workload| (workload, manager.priority(workload, When::After))).collect()
    }

    fn into_jobs(self) -> Prediction {
        if self.hits.is_empty() {
            return Prediction::new();
        }
        let sites = self.sites;
        let records = sites.by_cluster.iter().flat_map(|(cluster, site)| {
            site.workloads.iter().map(move |workload| ((cluster.as_str(), workload.full_name()), workload))
        });
        let records: BTreeMap<_, _> = records.collect();
        let mut names = BTreeMap::<&str, Arc<str>>::new();
        let mut shared = |name: &'a str| names.entry(name).or_insert_with(|| name.into()).clone();
        let mut jobs = Prediction::new();
        for ((home, name), Hit { effect, reason, cluster, workload }) in self.hits {
            let Some(record) = records.get(&(cluster, name)).map(|record| JobRecord::Workload((*record).clone()))
            else {
                continue;
            };
            // A copy has no owner until the worker admits it.
            let owner = workload.owner.as_ref().or_else(|| records.get(&(home, name))?.owner.as_ref());
            let id = JobId {
                home: shared(home),
                namespace: workload.local_queue.0.clone(),
                kind: owner.map_or_else(|| shared("Workload"), |owner| owner.kind.clone()),
                name: owner.map_or(&workload.name, |owner| &owner.name).clone(),
            };
            let queue = || Some(sites.by_cluster.get(cluster)?.before.queue_of(workload)?.0);
            let state = workload.running_since().map_or(State::WaitingSince(workload.created), State::RunningSince);
            let job = jobs.entry(id).or_insert_with(|| Affected {
                effect,
                reason: reason.clone(),
                cluster: shared(workload.dispatched_to.as_deref().map_or(cluster, |name| sites.worker(name))),
                queue: workload.reserved_in().or_else(queue).map(&mut shared),
                state,
                records: Vec::with_capacity(1),
            });
            if effect < job.effect {
                (job.effect, job.reason, job.state) = (effect, reason, state);
            }
            job.records.push(record);
        }
        jobs
    }
}
