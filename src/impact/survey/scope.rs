//! Which queues one resource's change can reach, and so which Workloads must be read. Pure.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::cluster::Kind;
use crate::impact::predict::moved_quota::moves;
use crate::impact::predict::running::{recounts_ray, stricter_timeouts};
use crate::kueue::frameworks;
use crate::scheduler::admission::inactivity;
use crate::scheduler::queues::{ClusterQueue, Load};
use crate::scheduler::setup::{Edit, Loads, Setup};
use crate::scheduler::workload::{LocalQueueName, Time};
use crate::snapshot::reading::Needs;

/// The reach of a change on one cluster.
pub struct ChangeScope {
    pub before: Arc<Setup>,
    /// With the edits of the whole run so far.
    pub after: Arc<Setup>,
    pub loads: Arc<Loads>,
    /// The queues whose running jobs the change itself may affect.
    direct: BTreeSet<String>,
    /// The queues whose rules or quota may change, and the rest of their cohort trees.
    pub touched: BTreeSet<String>,
    /// The queues that MultiKueue ties to a touched queue of another cluster, and the rest of their trees.
    linked: BTreeSet<String>,
    /// The change is to the controller, and may reach a job in any queue.
    everything: bool,
    /// The change shortens the life of deactivated jobs.
    deletes_sooner: bool,
    /// The kinds of job to read, each with whether only those that name a queue matter.
    pub job_kinds: BTreeMap<Kind, bool>,
}

/// Whether the statuses of the ClusterQueues alone show that these edits affect no job of their cluster.
pub fn is_harmless<'e>(mut edits: impl Iterator<Item = &'e Edit>, creates_only: bool, loads: &Loads) -> bool {
    // What is new strands nothing, except for a Cohort or a LimitRange, whose limits bind what is there already.
    let runs_nothing = !loads.values().any(Load::has_reserving);
    let is_idle = loads.values().all(Load::is_idle);
    edits.all(|edit| match edit {
        // These also reach jobs that are in no queue.
        Edit::Kueue(Some(_)) => false,
        Edit::Namespace(..) => creates_only,
        Edit::Cohort(..) | Edit::LimitRange { .. } => is_idle,
        _ => is_idle || (creates_only && runs_nothing),
    })
}

/// Whether an edit is of a kind that can make Kueue lose track of a job, and the statuses show jobs that it could reach.
pub fn may_lose(edit: &Edit, before: &Setup, loads: &Loads) -> bool {
    let is_busy = |load: &Load| load.has_reserving() || load.pending > Some(0);
    let any_job = loads.values().any(is_busy);
    match edit {
        Edit::Queue(name, after) => before.queues.get(name).zip(loads.get(name)).is_some_and(|(before, load)| {
            let keeps_flavors =
                |after: &Arc<ClusterQueue>| before.flavors().all(|old| after.flavors().any(|new| new == old));
            load.has_reserving() && !after.as_ref().is_some_and(keeps_flavors)
                || is_busy(load) && after.as_ref().is_some_and(|after| !after.checks.keys().eq(before.checks.keys()))
        }),
        Edit::Kueue(Some(next)) => before.kueue.as_ref().is_some_and(|last| {
            any_job && (last.jobs.may_lose_to(&next.jobs) || last.multikueue_origin != next.multikueue_origin)
                || next.keeps_deactivated_for.is_some() && last.keeps_deactivated_for != next.keeps_deactivated_for
        }),
        Edit::Namespace(name, labels) => {
            let manages = |labels| before.kueue.as_ref().is_some_and(|kueue| kueue.jobs.covers(labels, true));
            any_job
                && before
                    .namespaces
                    .get(name)
                    .zip(labels.as_ref())
                    .is_some_and(|(old, new)| manages(old) && !manages(new))
        }
        Edit::Kueue(None) | Edit::Uninstalled { .. } | Edit::WorkerReplaced(_) => any_job,
        _ => false,
    }
}

/// The keys whose values differ.
fn changed<'a, K: Ord, V: PartialEq>(a: &'a BTreeMap<K, V>, b: &'a BTreeMap<K, V>) -> BTreeSet<&'a K> {
    a.keys().chain(b.keys()).filter(|key| a.get(key) != b.get(key)).collect()
}

impl ChangeScope {
    /// `earlier` is the setup with the edits of the run's other resources, whose reach has been judged already.
    pub fn new(before: Arc<Setup>, earlier: &Setup, after: Arc<Setup>, loads: Arc<Loads>) -> Self {
        let [direct, touched, linked] = Default::default();
        let job_kinds = BTreeMap::new();
        let mut scope =
            Self { before, after, loads, direct, touched, linked, everything: false, deletes_sooner: false, job_kinds };
        scope.add_objects(earlier);
        scope.add_controller(earlier);
        if scope.everything {
            scope.direct.extend(scope.after.queues.keys().cloned());
        }
        scope.touched.extend(scope.direct.iter().cloned());
        scope.touched = scope.whole_trees(&scope.touched);
        // Any queue of a tree may have borrowed the quota that moves to another flavor.
        for tree in scope.after.trees().into_values().filter(|tree| tree.iter().any(|it| scope.touched.contains(*it))) {
            if !moves(&scope.before, &scope.after, &tree).is_empty() {
                scope.direct.extend(tree.into_iter().map(str::to_owned));
            }
        }
        scope
    }

    fn add_objects(&mut self, earlier: &Setup) {
        let after = self.after.clone();
        self.direct.extend(changed(&earlier.queues, &after.queues).into_iter().cloned());
        let (local_queues, namespaces) =
            (changed(&earlier.local_queues, &after.local_queues), changed(&earlier.namespaces, &after.namespaces));
        for (name, local) in earlier.local_queues.iter().chain(&after.local_queues) {
            if local_queues.contains(name) || namespaces.iter().any(|namespace| **namespace == *name.0) {
                self.direct.insert(local.cluster_queue.clone());
            }
        }
        // Any job's pods may name a PriorityClass.
        let (ranges, loses_class) = (
            changed(&earlier.limit_ranges, &after.limit_ranges),
            earlier.removed.pod_priorities != after.removed.pod_priorities,
        );
        let restricted =
            after.local_queues.iter().filter(|(name, _)| loses_class || ranges.contains(&name.0.to_string()));
        self.direct.extend(restricted.map(|(_, local)| local.cluster_queue.clone()));
        let (flavors, mut checks) =
            (changed(&earlier.flavors, &after.flavors), changed(&earlier.checks, &after.checks));
        checks.extend(after.checks.keys().filter(|name| earlier.provisioning_of(name) != after.provisioning_of(name)));
        // A cohort with no queue beneath it reaches queues through those above it.
        let mut cohorts = BTreeSet::new();
        for name in changed(&earlier.cohorts, &after.cohorts) {
            cohorts.insert(name.as_str());
            for setup in [earlier, &*after] {
                cohorts.extend(setup.cohorts.get(name).into_iter().flat_map(|cohort| setup.ancestors(cohort)));
            }
        }
        let reorders = !changed(&earlier.priorities, &after.priorities).is_empty();
        let connections = |setup: &Setup| -> Vec<_> {
            setup.connections.keys().filter(|name| setup.has_connection(name)).cloned().collect()
        };
        let reroutes = earlier.groups != after.groups
            || earlier.removed.workers != after.removed.workers
            || connections(earlier) != connections(&after);
        let has_new_topology = |flavor: &str| {
            let topology = after.flavors.get(flavor).and_then(|flavor| flavor.topology_name.as_ref());
            topology.is_some_and(|name| earlier.topologies.get(name) != after.topologies.get(name))
        };
        for (name, queue) in &after.queues {
            let mut ancestors = earlier.ancestors(&queue.share).into_iter().chain(after.ancestors(&queue.share));
            if reroutes || queue.checks.keys().any(|check| checks.contains(check)) {
                self.direct.insert(name.clone());
            } else if queue.flavors().any(|flavor| flavors.contains(&flavor.to_owned()) || has_new_topology(flavor))
                || ancestors.any(|cohort| cohorts.contains(cohort))
                || (reorders && (queue.preemption.is_on() || queue.is_strict_fifo || !queue.checks.is_empty()))
            {
                self.touched.insert(name.clone());
            }
        }
    }

    fn add_controller(&mut self, earlier: &Setup) {
        let after = self.after.clone();
        self.everything =
            earlier.removed.operators != after.removed.operators || earlier.removed.kueue != after.removed.kueue;
        let Some(next) = after.running_kueue() else { return };
        let last = earlier.kueue.as_deref();
        let relabelled = changed(&earlier.namespaces, &after.namespaces);
        // Pods that exist are left alone, and so are the kinds that Kueue manages through their pods.
        let is_suspendable =
            |framework: &&frameworks::Framework| !framework.needs_pod && framework.name != frameworks::POD;
        for framework in frameworks::ALL.iter().filter(is_suspendable).filter(|framework| next.jobs.has(framework)) {
            let widens = last.is_none_or(|last| {
                let takes_in = |namespace: &&String| {
                    [true, false].into_iter().any(|names_queue| {
                        next.jobs.covers(&after.labels_of(namespace), names_queue)
                            && !last.jobs.covers(&earlier.labels_of(namespace), names_queue)
                    })
                };
                !last.jobs.has(framework)
                    || last.jobs.drops_external(&next.jobs)
                    || !last.jobs.selects_alike(&next.jobs)
                    || (next.jobs.without_queue_name && !last.jobs.without_queue_name)
                    || relabelled.iter().filter(|name| earlier.namespaces.contains_key(**name)).any(takes_in)
            });
            if widens && framework.crd().is_none_or(|crd| self.before.crds.contains_key(&crd)) {
                self.job_kinds.insert(framework.job_kind(), !next.jobs.without_queue_name);
            }
        }
        let is_busy = self.loads.values().any(Load::may_have_reserving);
        if is_busy && stricter_timeouts(earlier, &after).is_some() {
            self.everything = true;
            let reporting = [frameworks::BATCH_JOB, frameworks::JOBSET].into_iter().filter_map(frameworks::named);
            for framework in reporting.filter(|_| last.is_none_or(|last| last.pods_ready.is_none())) {
                self.job_kinds.entry(framework.job_kind()).or_insert(!next.jobs.without_queue_name);
            }
        }
        let Some(last) = last else { return };
        self.everything |= last.jobs.may_lose_to(&next.jobs) || recounts_ray(last, next);
        self.everything |=
            last.multikueue_origin != next.multikueue_origin || (next.blocks_admission && !last.blocks_admission);
        self.deletes_sooner =
            next.keeps_deactivated_for.unwrap_or(Time::MAX) < last.keeps_deactivated_for.unwrap_or(Time::MAX);
        // Only a pod itself tells whether Kueue manages it for a parent, and so goes on managing it.
        let pods = frameworks::named(frameworks::POD).filter(|pods| next.jobs.has(pods));
        if let Some(pods) = pods
            && last.jobs.plain_pods
            && !next.jobs.plain_pods
        {
            self.job_kinds.insert(pods.job_kind(), !last.jobs.without_queue_name);
        }
        if (&last.counting, last.fair_sharing, last.gates) != (&next.counting, next.fair_sharing, next.gates) {
            self.touched.extend(after.queues.keys().cloned());
        }
    }

    /// These queues, and every queue that shares a cohort tree with one of them before or after the change.
    fn whole_trees(&self, queues: &BTreeSet<String>) -> BTreeSet<String> {
        let mut all = queues.clone();
        for setup in [&self.before, &self.after].into_iter().filter(|_| !queues.is_empty()) {
            let trees = setup.trees().into_values().filter(|members| members.iter().any(|name| all.contains(*name)));
            let members: Vec<_> = trees.flatten().map(str::to_owned).collect();
            all.extend(members);
        }
        all
    }

    fn reaches(&self, queue: &str) -> bool {
        self.touched.contains(queue) || self.linked.contains(queue)
    }

    fn all_local_queues(&self) -> impl Iterator<Item = (&LocalQueueName, &str)> {
        let all = self.before.local_queues.iter().chain(&self.after.local_queues);
        all.map(|(name, local)| (name, local.cluster_queue.as_str()))
    }

    fn dispatches(&self, queue: &str) -> bool {
        self.before.queue_dispatches(queue) || self.after.queue_dispatches(queue)
    }

    /// The LocalQueues that lead into the scope.
    pub fn local_queues(&self) -> impl Iterator<Item = &LocalQueueName> {
        self.all_local_queues().filter(|(_, queue)| self.reaches(queue)).map(|(name, _)| name)
    }

    /// On a manager, those of these LocalQueues that have jobs for the workers.
    pub fn dispatching(&self, among: &BTreeSet<LocalQueueName>) -> BTreeSet<LocalQueueName> {
        let is_busy = |queue: &str| self.counts_claims() || self.loads.get(queue).is_none_or(|load| !load.is_idle());
        let all = self
            .all_local_queues()
            .filter(|(name, queue)| among.contains(*name) && is_busy(queue) && self.dispatches(queue));
        all.map(|(name, _)| name.clone()).collect()
    }

    /// Takes in the trees that these LocalQueues lead to. Tells whether any is new.
    pub fn link(&mut self, local_queues: &BTreeSet<LocalQueueName>) -> bool {
        let all = self
            .all_local_queues()
            .filter(|(name, queue)| local_queues.contains(*name) && !self.linked.contains(*queue));
        let new = self.whole_trees(&all.map(|(_, queue)| queue.to_owned()).collect());
        self.linked.extend(new.iter().cloned());
        !new.is_empty()
    }

    /// On a manager whose connection to a worker is in doubt, takes in every job that it has dispatched.
    pub fn add_dispatched(&mut self) {
        let queues: Vec<_> = self.before.queues.keys().filter(|queue| self.dispatches(queue)).cloned().collect();
        self.direct.extend(queues);
    }

    fn may_have_reserving(&self, queue: &str) -> bool {
        self.loads.get(queue).is_some_and(Load::may_have_reserving)
    }

    /// Whether a job that arrives through MultiKueue, or that waits here, could preempt in this tree.
    fn can_preempt(&self, members: &[&str]) -> bool {
        let preempts = |name: &&str| self.after.queues.get(*name).is_some_and(|queue| queue.preemption.is_on());
        members.iter().any(preempts) && members.iter().any(|name| self.may_have_reserving(name))
    }

    pub fn has_linked_preemption(&self) -> bool {
        self.after
            .trees()
            .values()
            .any(|tree| tree.iter().any(|name| self.linked.contains(*name)) && self.can_preempt(tree))
    }

    /// After a restart of Kueue, a queue's status misses the waiting jobs that claim devices.
    fn counts_claims(&self) -> bool {
        self.before.kueue.as_ref().is_some_and(|kueue| kueue.counts_claims())
    }

    /// A queue's status does not count the jobs that wait behind a closed LocalQueue, nor those that it has drained.
    fn may_have_waiting(&self, local_queue: &LocalQueueName) -> bool {
        let counts_them = |(name, queue): &(&String, &Arc<ClusterQueue>)| {
            self.before.is_open(local_queue) && inactivity(&self.before, name, queue).is_none() && !self.counts_claims()
        };
        let local = self.before.local_queues.get(local_queue);
        let queue = local.and_then(|local| self.before.queues.get_key_value(&local.cluster_queue)).filter(counts_them);
        queue.is_none_or(|(name, _)| self.loads.get(name).is_none_or(Load::may_have_pending))
    }

    /// `feeds_preemption` is set for a manager, if a job that it sends could preempt on a worker.
    pub fn needs(&self, feeds_preemption: bool) -> Needs {
        let mut needs = Needs { everything: self.everything && !self.loads.is_empty(), ..Needs::default() };
        // Under `blockAdmission`, one job that no worker can take stops every queue.
        let may_block =
            |(queue, load): (&String, &Load)| self.reaches(queue) && self.dispatches(queue) && load.may_await_checks();
        needs.deactivated = self.deletes_sooner;
        needs.everything |= needs.deactivated || (self.after.blocks_admission() && self.loads.iter().any(may_block));
        let waiting: Vec<_> = self
            .all_local_queues()
            .filter(|(name, queue)| self.reaches(queue) && self.may_have_waiting(name))
            .collect();
        let has_waiting: BTreeSet<_> = waiting.iter().map(|(_, queue)| *queue).collect();
        for tree in self.after.trees().values().filter(|tree| tree.iter().any(|name| self.reaches(name))) {
            let is_linked = tree.iter().any(|name| self.linked.contains(*name));
            let has_rivals = is_linked || self.everything || tree.iter().any(|name| has_waiting.contains(name));
            let migrates = |name: &&str| {
                self.may_have_reserving(name)
                    && self.after.queues.get(*name).is_some_and(|it| self.after.is_concurrent(it))
            };
            if (has_rivals && self.can_preempt(tree)) || tree.iter().any(migrates) || (is_linked && feeds_preemption) {
                needs.contested.extend(tree.iter().map(|name| (*name).to_owned()));
            }
        }
        // A worker's change can strand the jobs that wait on the manager.
        let may_strand = |queue: &str| self.touched.contains(queue) || (self.reaches(queue) && self.dispatches(queue));
        // Jobs that stood in no line before cannot be stranded.
        let stood_in_line = |name: &LocalQueueName| {
            self.before
                .local_queues
                .get(name)
                .is_some_and(|local| self.before.queues.contains_key(&local.cluster_queue))
        };
        let wanted = waiting
            .into_iter()
            .filter(|(name, queue)| needs.contested.contains(*queue) || (may_strand(queue) && stood_in_line(name)));
        needs.waiting_in = wanted.map(|(name, _)| name.clone()).collect();
        let wanted = self.loads.iter().filter(|(queue, load)| {
            let awaits_checks = may_strand(queue) && load.may_await_checks();
            load.may_have_reserving()
                && (self.direct.contains(*queue) || needs.contested.contains(*queue) || awaits_checks)
        });
        needs.reserved_in = wanted.map(|(queue, _)| queue.clone()).collect();
        needs
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::cluster::ObjectId;
    use crate::kueue::lifecycle;
    use crate::scheduler::settings::KueueSettings;

    #[test]
    fn a_count_of_no_waiting_jobs_is_not_trusted_where_jobs_claim_devices() {
        for (mappings, expected) in [(json!([]), false), (json!([{"name": "gpu"}]), true)] {
            let mut setup = Setup::default();
            for (kind, namespace) in [("ClusterQueue", None), ("LocalQueue", Some("ml"))] {
                let id = ObjectId::new(&lifecycle::kind(kind), namespace, "a");
                setup.set(&Edit::of(&id, Some(&json!({"spec": {"clusterQueue": "a"}}))).unwrap());
            }
            let configuration = json!({"resources": {"deviceClassMappings": mappings}});
            setup.kueue = Some(KueueSettings::read(None, "kueue-system", &configuration).into());
            let (setup, idle) = (Arc::new(setup), Load { pending: Some(0), ..Load::default() });
            let scope =
                ChangeScope::new(setup.clone(), &setup, setup.clone(), Arc::new([("a".to_owned(), idle)].into()));
            assert_eq!(scope.may_have_waiting(&("ml".into(), "a".into())), expected);
        }
    }
}
