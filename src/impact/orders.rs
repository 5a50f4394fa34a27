//! Terraform may apply resources in any order, and may stop after any of them. So a change is also judged without the
//! changes that were accepted before it, which may be all that protects a job.

use std::collections::{BTreeMap, BTreeSet};

use super::effect::Effect;
use super::predict::{JobId, Prediction, predict};
use super::survey::{Edited, Known, survey};
use crate::cluster::ObjectId;
use crate::fleet::Proposal;
use crate::reconcile::Action;
use crate::scheduler::queues::StopPolicy;
use crate::scheduler::setup::Edit;

/// With up to this many earlier changes, every part of them is left out in turn.
const EVERY_PART: usize = 3;
/// With up to this many, each is left out by itself. Beyond that, the time would grow with the square of the run.
const EACH_ALONE: usize = 8;

/// The objects whose change may not have been made yet.
pub type Absent = BTreeSet<ObjectId>;

/// The changes that a run has accepted.
#[derive(Default)]
pub struct Orders {
    /// By resource, the objects that it changes or deletes. What it creates is waited for by whatever names it.
    accepted: BTreeSet<Absent>,
    /// The queues among them that stop admitting.
    holds: Absent,
}

impl Orders {
    pub fn accept(&mut self, proposal: &Proposal<'_>, edited: &Edited) {
        let mut existing = Absent::new();
        for (cluster, proposed) in edited {
            let changes = proposal.changes.get(cluster.as_str()).into_iter().flat_map(|changes| changes.changes());
            let created: BTreeSet<_> = changes.filter(|one| one.action == Action::Create).map(|one| one.id).collect();
            for (id, edit) in proposed.edits.iter().filter(|(id, _)| !created.contains(id)) {
                existing.insert(id.clone());
                self.holds.extend(stops_admitting(edit).then(|| id.clone()));
            }
        }
        self.accepted.extend((!existing.is_empty()).then_some(existing));
    }

    /// The smallest first, so that a message names no more changes than it must.
    fn parts(&self, is_own: impl Fn(&ObjectId) -> bool) -> Vec<Absent> {
        let others: Vec<_> = self.accepted.iter().filter(|objects| !objects.iter().any(&is_own)).collect();
        let all: Absent = others.iter().copied().flatten().cloned().collect();
        let mut parts = BTreeSet::from([Absent::new(), &all & &self.holds, all]);
        if others.len() <= EVERY_PART {
            others.iter().for_each(|objects| parts.extend(Vec::from_iter(parts.iter().map(|part| part | objects))));
        } else if others.len() <= EACH_ALONE {
            parts.extend(others.into_iter().cloned());
        }
        let mut parts: Vec<_> = parts.into_iter().filter(|part| !part.is_empty()).collect();
        parts.sort_by_key(BTreeSet::len);
        parts
    }

    /// Adds the jobs that this change evicts or loses only in some order. Gives, for each, the changes that must come first.
    pub async fn add_jobs(
        &self,
        prediction: &mut Prediction,
        (proposal, edited): (&Proposal<'_>, &Edited),
        clusters: &mut BTreeMap<String, Known>,
    ) -> BTreeMap<JobId, Absent> {
        let (manager, mut first) = (proposal.fleet.manager().map(|manager| manager.name.as_str()), BTreeMap::new());
        for absent in self.parts(|id| edited.values().any(|proposed| proposed.edits.contains_key(id))) {
            let take = |known: &mut Known| Vec::from_iter(known.edits.extract_if(.., |id, _| absent.contains(id)));
            let taken: Vec<_> = clusters.iter_mut().map(|(name, known)| (name.clone(), take(known))).collect();
            let sites = survey(proposal.clusters, manager, clusters, edited).await.sites;
            taken.into_iter().for_each(|(name, edits)| clusters.entry(name).or_default().edits.extend(edits));
            // A job is stranded only by how the run ends.
            for (id, job) in predict(&sites).into_iter().filter(|(_, job)| job.effect != Effect::Stranded) {
                if prediction.get(&id).is_none_or(|known| job.effect < known.effect) {
                    first.insert(id.clone(), absent.clone());
                    prediction.insert(id, job);
                }
            }
        }
        first
    }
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
    use super::*;
    use crate::kueue::lifecycle;

    #[test]
    fn a_small_run_is_judged_in_every_part_and_a_large_one_without_its_holds() {
        let id = |number: usize| ObjectId::new(&lifecycle::kind("ClusterQueue"), None, &number.to_string());
        for (changes, sizes) in
            [(1, vec![]), (4, vec![1, 1, 1, 2, 2, 2, 3]), (5, vec![1, 1, 1, 1, 4]), (200, vec![1, 199])]
        {
            let orders = Orders { accepted: (0..changes).map(|one| [id(one)].into()).collect(), holds: [id(1)].into() };
            assert_eq!(Vec::from_iter(orders.parts(|own| *own == id(0)).iter().map(BTreeSet::len)), sizes, "{changes}");
        }
    }
}
