//! The jobs that wait, could have run, and no longer can: nothing will admit them, or nothing will start them.

use std::collections::{HashMap, HashSet};

use super::dispatch;
use super::running::{Harm, abandons};
use crate::impact::effect::{Effect, EffectReason};
use crate::impact::site::{Admissions, Site, Sites, When};
use crate::kueue::frameworks;
use crate::scheduler::admission::Inadmissible;
use crate::scheduler::workload::{LocalQueueName, Standing, Workload};

/// The waiting jobs' prospects at one time.
struct Outlook<'o, 'a> {
    sites: &'a Sites,
    when: When,
    admissions: &'o mut Admissions<'a>,
    /// By LocalQueue and the address of the pod sets, why no worker could admit such a job.
    undispatchable: HashMap<(&'a str, &'a str, usize), Option<Inadmissible>>,
    /// Why a worker that admitted such a job would never start it.
    abandoned: HashMap<Arrival<'a>, Option<Harm>>,
}

/// All that decides which workers a job may reach, and what becomes of it there. Like jobs share one answer.
#[derive(PartialEq, Eq, Hash)]
struct Arrival<'a> {
    cluster: &'a str,
    is_copy: bool,
    local_queue: &'a LocalQueueName,
    reserved_in: Option<&'a str>,
    /// The group and the kind of the job.
    owner: (&'a str, &'a str),
    checks: &'a [String],
    /// The address of the pod sets, which like Workloads share.
    pod_sets: usize,
}

/// Each cluster with the jobs that wait on it.
fn waiting(sites: &Sites) -> impl Iterator<Item = (&str, &Site, Vec<&Workload>)> {
    let on_manager = sites.manager().into_iter().flat_map(|(_, manager)| &manager.workloads);
    let on_manager: HashSet<_> = on_manager.map(|workload| workload.full_name()).collect();
    sites.by_cluster.iter().map(move |(cluster, site)| {
        // A copy that waits on one worker may still be admitted on another, so its job is judged on the manager.
        let is_judged_here = |workload: &&Workload| !workload.is_copy || !on_manager.contains(&workload.full_name());
        let waits = |workload: &&Workload| {
            matches!(workload.standing, Standing::InLine | Standing::Gated | Standing::AwaitsPods)
                && workload.reservation.as_ref().is_none_or(|held| held.admitted.is_none())
        };
        let waiting = site.workloads.iter().map(|workload| &**workload).filter(waits).filter(is_judged_here);
        (cluster.as_str(), site, waiting.collect())
    })
}

/// The waiting jobs that the change strands or loses, each with its cluster.
pub fn harmed<'a>(sites: &'a Sites, admissions: &mut Admissions<'a>) -> Vec<(&'a str, &'a Workload, Harm)> {
    let mut harmed = Vec::new();
    for (cluster, site, waiting) in waiting(sites) {
        let (mut after, mut found) = (Outlook::new(sites, When::After, admissions), Vec::new());
        for (position, (workload, later)) in waiting.iter().zip(after.obstacles(cluster, site, &waiting)).enumerate() {
            let inadmissible = later.map(|why| (Effect::Stranded, EffectReason::Inadmissible(why)));
            let runs_here = !workload.is_copy && !site.before.dispatches(workload);
            let here = if runs_here { gets_no_pods(site, workload) } else { None };
            let harms = [inadmissible, here, after.abandoned_on_arrival(cluster, site, workload)].into_iter().flatten();
            found.extend(harms.min_by_key(|(effect, _)| *effect).map(|harm| (position, harm)));
        }
        if found.is_empty() {
            continue;
        }
        let earlier = Outlook::new(sites, When::Before, admissions).obstacles(cluster, site, &waiting);
        found.retain(|(position, (effect, _))| *effect == Effect::Lost || earlier[*position].is_none());
        harmed.extend(found.into_iter().map(|(position, harm)| (cluster, waiting[position], harm)));
    }
    harmed
}

/// The API server refuses a pod whose PriorityClass is missing, and Kueue does not look before it admits the job.
fn gets_no_pods(site: &Site, workload: &Workload) -> Option<Harm> {
    let owner = workload.owner.as_ref()?;
    let class = site.after.deleted_pod_priority(workload)?;
    let has_pods = owner.is_pod() || frameworks::of_kind(&owner.group, &owner.kind).is_some_and(|it| it.needs_pod);
    (!has_pods).then(|| (Effect::Stranded, EffectReason::PodPriorityDeleted(class.to_owned())))
}

impl<'o, 'a> Outlook<'o, 'a> {
    fn new(sites: &'a Sites, when: When, admissions: &'o mut Admissions<'a>) -> Self {
        Self { sites, when, admissions, undispatchable: HashMap::new(), abandoned: HashMap::new() }
    }

    /// For each of a cluster's waiting jobs, why it can never be admitted.
    fn obstacles(&mut self, cluster: &'a str, site: &'a Site, waiting: &[&'a Workload]) -> Vec<Option<Inadmissible>> {
        let when = self.when;
        let ranked: Vec<_> = waiting.iter().map(|workload| (*workload, site.priority(workload, when))).collect();
        let obstacles = self.admissions.of(cluster, site, when).obstacles(&ranked).into_iter().zip(waiting);
        let gravest = obstacles.map(|(own, workload)| match own {
            None | Some(Inadmissible::BehindHead(_)) => self.no_worker(cluster, site, workload).or(own),
            _ => own,
        });
        let mut obstacles: Vec<_> = gravest.collect();
        let is_stuck = |(obstacle, workload): &(&Option<Inadmissible>, &&Workload)| {
            site.setup(when).blocks_admission()
                && workload.reservation.is_some()
                && matches!(obstacle, Some(Inadmissible::NoWorker(_)))
        };
        if let Some((_, stuck)) = obstacles.iter().zip(waiting).find(is_stuck) {
            let blocked = Inadmissible::Blocked(format!("{}/{}", stuck.namespace(), stuck.name));
            let pending = obstacles.iter_mut().zip(waiting).filter(|(_, workload)| workload.reservation.is_none());
            pending.for_each(|(obstacle, _)| _ = obstacle.get_or_insert_with(|| blocked.clone()));
        }
        obstacles
    }

    /// Why none of the workers that a manager's job may go to could ever admit it. A worker that was not read might.
    fn no_worker(&mut self, cluster: &str, site: &'a Site, workload: &'a Workload) -> Option<Inadmissible> {
        let (sites, when) = (self.sites, self.when);
        if !sites.is_manager(cluster) {
            return None;
        }
        let workers = dispatch::workers_for(sites, site.setup(when), workload)?;
        let key = (workload.namespace(), &*workload.local_queue.1, workload.pod_sets.as_ptr().addr());
        if let Some(known) = self.undispatchable.get(&key) {
            return known.clone();
        }
        let obstacles = workers.map(|worker| {
            let (worker, site) = sites.by_cluster.get_key_value(worker)?;
            let obstacle = self.admissions.of(worker, site, when).obstacle(workload)?;
            Some((self.admissions.of(worker, site, When::Before).obstacle(workload).is_none(), obstacle))
        });
        // The reason to give is that of a worker that could have admitted the job.
        let obstacles: Option<Vec<_>> = obstacles.collect();
        let reason =
            obstacles.map(|all| Inadmissible::NoWorker(all.into_iter().max().map(|(_, reason)| Box::new(reason))));
        self.undispatchable.insert(key, reason.clone());
        reason
    }

    /// Why a job that awaits dispatch may be admitted by a worker and then never start.
    fn abandoned_on_arrival(&mut self, cluster: &'a str, site: &'a Site, workload: &'a Workload) -> Option<Harm> {
        let (sites, when, owner) = (self.sites, self.when, workload.owner.as_ref()?);
        if !sites.is_manager(cluster) && !workload.is_copy {
            return None;
        }
        let key = Arrival {
            cluster,
            is_copy: workload.is_copy,
            local_queue: &workload.local_queue,
            reserved_in: workload.reserved_in(),
            owner: (&*owner.group, &*owner.kind),
            checks: &workload.checks,
            pod_sets: workload.pod_sets.as_ptr().addr(),
        };
        if let Some(known) = self.abandoned.get(&key) {
            return known.clone();
        }
        let workers = dispatch::workers_for(sites, site.setup(when), workload).filter(|_| sites.is_manager(cluster));
        let reason = workers.into_iter().flatten().chain(workload.is_copy.then_some(cluster)).find_map(|worker| {
            let (worker, site) = sites.by_cluster.get_key_value(worker)?;
            let lost = abandons(site, workload, false).map(|reason| (Effect::Lost, reason));
            let harm = lost.or_else(|| gets_no_pods(site, workload))?;
            self.admissions.of(worker, site, when).obstacle(workload).is_none().then_some(harm)
        });
        self.abandoned.insert(key, reason.clone());
        reason
    }
}
