//! Terraform may apply resources in any order, and may stop after any of them. So a change is also judged without the
//! changes that were accepted before it, which may be all that protects a job. A resource of several objects writes them
//! one by one, so it is also judged in part.

use std::collections::{BTreeMap, BTreeSet};

use super::classes::Surroundings;
use super::effect::Effect;
use super::predict::{Affected, JobId, Prediction, predict};
use super::site::Sites;
use super::survey::{Edited, Known, Proposed, survey};
use crate::cluster::ObjectId;
use crate::fleet::Proposal;
use crate::reconcile::Action;
use crate::scheduler::queues::StopPolicy;
use crate::scheduler::setup::{Edit, Loads, Setup};
use crate::scheduler::workload::LocalQueueName;

/// With up to this many other changes that bear on the same jobs, every part of them is left out in turn.
const EVERY_PART: usize = 3;
/// With up to this many, each is left out by itself. Beyond that, the time would grow with the square of the run.
const EACH_ALONE: usize = 8;

/// The objects whose change may not have been made yet.
pub type Absent = BTreeSet<ObjectId>;

/// Two changes can act on the same job only if they share one of these. MultiKueue ties clusters by a LocalQueue's name.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Bearing {
    Queue(String),
    LocalQueue(LocalQueueName),
    PriorityClass(String),
}

/// The changes that a run has accepted.
#[derive(Default)]
pub struct Orders {
    /// The objects that each resource changes or deletes, with what they bear on. New objects are left out, since whatever
    /// names one waits for it.
    accepted: BTreeMap<Absent, BTreeSet<Bearing>>,
    /// The queues among them that stop admitting.
    holds: Absent,
}

impl Orders {
    pub fn accept(&mut self, proposal: &Proposal<'_>, edited: &Edited, sites: &Sites) {
        let existing = existing(proposal, edited);
        self.holds.extend(existing.iter().filter(|(_, edit)| stops_admitting(edit)).map(|(id, _)| (*id).clone()));
        let objects: Absent = existing.into_iter().map(|(id, _)| id.clone()).collect();
        if !objects.is_empty() {
            self.accepted.entry(objects).or_default().extend(bearings(edited, sites));
        }
    }

    /// The smallest first, so that a message names no more changes than it must.
    fn parts(&self, is_own: impl Fn(&ObjectId) -> bool, own: &BTreeSet<Bearing>) -> Vec<Absent> {
        let others: Vec<_> = self.accepted.iter().filter(|(objects, _)| !objects.iter().any(&is_own)).collect();
        let near = others.iter().filter(|(_, theirs)| !theirs.is_disjoint(own)).map(|(objects, _)| *objects);
        let mut parts = subsets(&near.collect::<Vec<_>>(), EVERY_PART);
        let all: Absent = others.into_iter().flat_map(|(objects, _)| objects).cloned().collect();
        parts.extend([&all & &self.holds, all]);
        smallest_first(parts)
    }

    /// What this change does to jobs, with those that it evicts or loses only in some order. Gives, for each of those,
    /// the changes that must come first.
    pub async fn predict(
        &self,
        proposal: &Proposal<'_>,
        edited: &Edited,
        whole: &Sites,
        clusters: &mut BTreeMap<String, Known>,
    ) -> (Prediction, BTreeMap<JobId, Absent>) {
        let is_own = |id: &ObjectId| edited.values().any(|proposed| proposed.edits.contains_key(id));
        let mut parts = Vec::new();
        // With no site, the queues' statuses have shown that there is no job to harm in any order.
        if !whole.by_cluster.is_empty() {
            parts = self.parts(is_own, &with_priority_classes(bearings(edited, whole), whole));
            let at_once =
                if proposal.options.moves_quota_at_once { with_new_quota(edited, whole) } else { Absent::new() };
            parts.extend(smallest_first(
                own_parts(&existing(proposal, edited)).iter().map(|it| it - &at_once).collect(),
            ));
        }
        if parts.is_empty() {
            return (predict(whole), BTreeMap::new());
        }
        // No other resource is judged meanwhile, so a core is free to predict the whole change beside its parts.
        let beside = whole.clone();
        let beside = tokio::task::spawn_blocking(move || predict(&beside));
        let mut in_part = BTreeMap::<JobId, (Affected, &Absent)>::new();
        for absent in &parts {
            let rest = absent.iter().any(is_own).then(|| without(edited, absent));
            let take = |known: &mut Known| Vec::from_iter(known.edits.extract_if(.., |id, _| absent.contains(id)));
            let taken: Vec<_> = clusters.iter_mut().map(|(name, known)| (name.clone(), take(known))).collect();
            let sites = survey(proposal, clusters, rest.as_ref().unwrap_or(edited)).await.sites;
            taken.into_iter().for_each(|(name, edits)| clusters.entry(name).or_default().edits.extend(edits));
            // A job is stranded only by how the run ends. Half a resource is soon completed or put back, so only a
            // preemption outlasts it.
            let counts = |effect| effect == Effect::AtRisk || (rest.is_none() && effect != Effect::Stranded);
            for (id, job) in predict(&sites).into_iter().filter(|(_, job)| counts(job.effect)) {
                if in_part.get(&id).is_none_or(|(known, _)| job.effect < known.effect) {
                    in_part.insert(id, (job, absent));
                }
            }
        }
        let (mut prediction, mut first) = (beside.await.unwrap_or_else(|_| predict(whole)), BTreeMap::new());
        for (id, (job, absent)) in in_part {
            if prediction.get(&id).is_none_or(|known| job.effect < known.effect) {
                first.insert(id.clone(), absent.clone());
                prediction.insert(id, job);
            }
        }
        (prediction, first)
    }
}

/// The edits of objects that are there already, on each cluster.
fn existing<'e>(proposal: &Proposal<'_>, edited: &'e Edited) -> Vec<(&'e ObjectId, &'e Edit)> {
    let mut existing = Vec::new();
    for (cluster, proposed) in edited {
        let changes = proposal.changes.get(cluster.as_str()).into_iter().flat_map(|changes| changes.changes());
        let created: BTreeSet<_> = changes.filter(|one| one.action == Action::Create).map(|one| one.id).collect();
        existing.extend(proposed.edits.iter().filter(|(id, _)| !created.contains(id)));
    }
    existing
}

fn without(edited: &Edited, absent: &Absent) -> Edited {
    let rest = edited.iter().map(|(cluster, Proposed { edits, creates_only })| {
        let edits = edits.iter().filter(|(id, _)| !absent.contains(*id)).map(|(id, edit)| (id.clone(), edit.clone()));
        (cluster.clone(), Proposed { edits: edits.collect(), creates_only: *creates_only })
    });
    rest.filter(|(_, proposed)| !proposed.edits.is_empty()).collect()
}

/// Every part of up to `most` changes. Of more, the whole, and each by itself while they are few.
fn subsets(changes: &[&Absent], most: usize) -> BTreeSet<Absent> {
    let mut parts = BTreeSet::from([Absent::new(), changes.iter().copied().flatten().cloned().collect()]);
    if changes.len() <= most {
        changes.iter().for_each(|objects| parts.extend(Vec::from_iter(parts.iter().map(|part| part | objects))));
    } else if changes.len() <= EACH_ALONE {
        parts.extend(changes.iter().copied().cloned());
    }
    parts
}

fn smallest_first(parts: BTreeSet<Absent>) -> Vec<Absent> {
    let mut parts: Vec<_> = parts.into_iter().filter(|part| !part.is_empty()).collect();
    parts.sort_by_key(BTreeSet::len);
    parts
}

/// What one resource may not have written yet, of the objects that decide who preempts whom.
fn own_parts(existing: &[(&ObjectId, &Edit)]) -> Vec<Absent> {
    let objects = |test: fn(&Edit) -> bool| -> Absent {
        existing.iter().filter(|(_, edit)| test(edit)).map(|(id, _)| (*id).clone()).collect()
    };
    let all =
        objects(|edit| matches!(edit, Edit::Queue(..) | Edit::LocalQueue(..) | Edit::Cohort(..) | Edit::Priority(..)));
    let each: Vec<Absent> = all.iter().map(|id| [id.clone()].into()).collect();
    let mut parts = subsets(&Vec::from_iter(&each), EVERY_PART + 1);
    parts.insert(objects(stops_admitting));
    parts.remove(&all);
    smallest_first(parts)
}

/// The queues and cohorts whose nominal quota changes.
fn with_new_quota(edited: &Edited, sites: &Sites) -> Absent {
    let nominal = |setup: &Setup, edit: &Edit| {
        let share = match edit {
            Edit::Queue(name, _) => &setup.queues.get(name)?.share,
            Edit::Cohort(name, _) => &**setup.cohorts.get(name)?,
            _ => return None,
        };
        Some(Vec::from_iter(share.quotas.iter().map(|(of, quota)| (of.clone(), quota.nominal))))
    };
    let mut found = Absent::new();
    for (proposed, site) in edited.iter().filter_map(|(name, proposed)| Some((proposed, sites.by_cluster.get(name)?))) {
        let differing = proposed.edits.iter().filter(|(_, it)| nominal(&site.before, it) != nominal(&site.after, it));
        found.extend(differing.map(|(id, _)| id.clone()));
    }
    found
}

/// The cohort trees of the edited objects. A priority class is in the trees of the jobs that name it.
fn bearings(edited: &Edited, sites: &Sites) -> BTreeSet<Bearing> {
    let (mut found, loads) = (BTreeSet::new(), Loads::new());
    for (proposed, site) in edited.iter().filter_map(|(name, proposed)| Some((proposed, sites.by_cluster.get(name)?))) {
        let setups = [&*site.before, &*site.after];
        let whole = Surroundings { setups, loads: &loads, object: None, device_resources: None };
        let (classes, others): (Vec<_>, Vec<_>) =
            proposed.edits.keys().partition(|id| id.kind.ends_with("PriorityClass"));
        let classes: BTreeSet<_> = classes.into_iter().map(|id| id.name.as_str()).collect();
        let classed =
            site.workloads.iter().filter(|one| one.priority_class.as_deref().is_some_and(|it| classes.contains(it)));
        let mut queues: BTreeSet<_> = classed.filter_map(|one| Some(site.before.queue_of(one)?.0)).collect();
        queues.extend(others.into_iter().flat_map(|id| Surroundings { object: Some(id), ..whole }.own_queues()));
        let queues = whole.trees_of(&queues);
        found.extend(whole.local_queues(&queues).into_iter().map(Bearing::LocalQueue));
        found.extend(queues.into_iter().map(|name| Bearing::Queue(name.to_owned())));
        found.extend(classes.into_iter().map(|name| Bearing::PriorityClass(name.to_owned())));
    }
    found
}

/// Adds the priority classes of the jobs in these LocalQueues. An earlier change to a class's value may matter only now
/// that this change lets those jobs preempt.
fn with_priority_classes(mut bearings: BTreeSet<Bearing>, sites: &Sites) -> BTreeSet<Bearing> {
    let workloads = sites.by_cluster.values().flat_map(|site| &site.workloads);
    let named: BTreeSet<_> =
        workloads.filter_map(|one| Some((&one.local_queue, one.priority_class.as_deref()?))).collect();
    for (local_queue, class) in named {
        if bearings.contains(&Bearing::LocalQueue(local_queue.clone())) {
            bearings.insert(Bearing::PriorityClass(class.to_owned()));
        }
    }
    bearings
}

fn stops_admitting(edit: &Edit) -> bool {
    match edit {
        Edit::Queue(_, queue) => queue.as_ref().is_none_or(|queue| queue.stop_policy != StopPolicy::None),
        Edit::LocalQueue(_, queue) => queue.as_ref().is_none_or(|queue| queue.stop_policy != StopPolicy::None),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kueue::lifecycle;

    fn id(number: usize) -> ObjectId {
        ObjectId::new(&lifecycle::kind("ClusterQueue"), None, &number.to_string())
    }

    fn sizes(parts: &[Absent]) -> Vec<usize> {
        parts.iter().map(BTreeSet::len).collect()
    }

    #[test]
    fn changes_to_one_tree_are_judged_in_every_part_however_large_the_run() {
        for (changes, in_each_tree, expected) in [
            (1, 1, vec![]),
            (4, 4, vec![1, 1, 1, 2, 2, 2, 3]),
            (5, 5, vec![1, 1, 1, 1, 4]),
            (200, 4, vec![1, 1, 1, 2, 2, 2, 3, 199]),
            (200, 200, vec![1, 199]),
        ] {
            let tree = |one: usize| BTreeSet::from([Bearing::Queue((one / in_each_tree).to_string())]);
            let accepted = (0..changes).map(|one| ([id(one)].into(), tree(one))).collect();
            let orders = Orders { accepted, holds: [id(1)].into() };
            assert_eq!(sizes(&orders.parts(|own| *own == id(0), &tree(0))), expected, "{changes} {in_each_tree}");
        }
    }

    #[test]
    fn a_resource_is_judged_in_part_and_a_large_one_without_its_holds() {
        for (objects, expected) in [(1, vec![]), (3, vec![1, 1, 1, 2, 2, 2]), (200, vec![2])] {
            let edit = |one| {
                let queue = json!({"spec": {"stopPolicy": if one < 2 { "Hold" } else { "None" }}});
                (id(one), Edit::of(&id(one), Some(&queue)).unwrap())
            };
            let edits: BTreeMap<_, _> = (0..objects).map(edit).collect();
            assert_eq!(sizes(&own_parts(&Vec::from_iter(&edits))), expected, "{objects}");
        }
    }
}
