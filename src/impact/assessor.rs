//! Judges each resource's change in turn, on top of those before it, and holds the run to the provider's limits.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::time::Instant;

use tokio::sync::{MappedMutexGuard, Mutex, MutexGuard};

use super::doubts::{self, Changed};
use super::effect::Effect;
use super::flaws::{Coverage, RunFlaws};
use super::installs::Installs;
use super::orders::Orders;
use super::predict::{JobId, Prediction, blocking};
use super::site::Sites;
use super::summary::{Impact, Restart};
use super::survey::{Edited, FleetSurvey, Known, Proposed, capacity, survey, with_known};
use super::verdict::{Disruption, Verdict};
use super::wording::warnings;
use super::{edits, redesign};
use crate::cluster::{Cluster, Error, Kind, ObjectId, Recency};
use crate::concurrency::each;
use crate::diagnostic::Diagnostics;
use crate::fleet::{Clusters, Fleet, Proposal};
use crate::reconcile::{Action, Phase};
use crate::scheduler::amount::FlavorResource;
use crate::scheduler::design::Flaw;
use crate::scheduler::queues::Load;
use crate::scheduler::setup::Edit;
use crate::snapshot::reading::{Needs, Part, Reading};

/// With no more queues than this, listing them is as cheap as asking whether there is any Workload.
const FEW_QUEUES: usize = 8;

/// One for each run of the provider.
pub struct Assessor {
    limits: Disruption,
    run: Mutex<Assessment>,
}

#[derive(Default)]
struct Assessment {
    impact: Impact,
    clusters: BTreeMap<String, Known>,
    /// The jobs in `impact` whose cause was refused. Another change that affects them must answer for them again.
    spared: BTreeSet<JobId>,
    has_applied: bool,
    orders: Orders,
    flaws: RunFlaws,
    installs: Installs,
    /// The resources of flavors whose capacity is in `impact` already.
    counted: BTreeSet<FlavorResource>,
}

impl Assessor {
    pub fn new(limits: Disruption) -> Self {
        Self { limits, run: Mutex::default() }
    }

    /// What the resources judged so far do to the fleet. No resource is judged while this is held.
    pub async fn impact(&self) -> MappedMutexGuard<'_, Impact> {
        MutexGuard::map(self.run.lock().await, |run| &mut run.impact)
    }

    /// Adds what the nodes hold of each flavor whose quota changes. A cluster whose nodes cannot be read has no figure.
    pub async fn add_capacity(&self, clusters: &Clusters) {
        let mut run = self.run.lock().await;
        let wanted: BTreeSet<_> =
            run.impact.quotas.keys().map(|(_, of)| of).filter(|of| !run.counted.contains(of)).cloned().collect();
        if wanted.is_empty() {
            return;
        }
        let edits = |cluster: &Cluster| run.clusters.get(cluster.name()).map(|known| &known.edits);
        let reads: Vec<_> = clusters.iter().map(|cluster| capacity::of(cluster, edits(cluster), &wanted)).collect();
        let found = each(reads).await;
        for (cluster, found) in clusters.iter().zip(found) {
            let known = run.impact.capacity.entry(cluster.name().to_owned()).or_insert(Some(BTreeMap::new()));
            *known = known.take().zip(found.ok()).map(|(earlier, found)| earlier.into_iter().chain(found).collect());
        }
        run.counted.extend(wanted);
    }

    /// How many unfinished Workloads the manager has dispatched to the worker of this name in `clusters`.
    pub async fn dispatched_to(&self, manager: &Cluster, worker: &str) -> Result<usize, Error> {
        let mut run = self.run.lock().await;
        let reading = &mut run.clusters.entry(manager.name().to_owned()).or_default().reading;
        reading.read(manager, Part::Queues).await?;
        reading.read(manager, Part::Objects).await?;
        let busy = reading.loads.iter().filter(|(_, load)| load.may_have_reserving());
        let needs = Needs { reserved_in: busy.map(|(name, _)| name.clone()).collect(), ..Needs::default() };
        let workloads = reading.workloads(manager, &needs).await?;
        let is_worker =
            |name: &&str| reading.setup.connections.get(*name).map_or(*name, |known| &known.worker) == worker;
        Ok(workloads.iter().filter_map(|workload| workload.dispatched_to.as_deref()).filter(is_worker).count())
    }

    pub async fn check(&self, proposal: &Proposal<'_>) -> Diagnostics {
        if proposal.changes.is_empty() && proposal.phase == Phase::Plan {
            return Diagnostics::default();
        }
        let (asked, mut edited) = (Instant::now(), edited(proposal));
        let mut run = self.run.lock().await;
        match proposal.phase {
            // Terraform plans each resource again just before it applies it, and the apply is judged on fresher data.
            Phase::Plan if run.has_applied => return Diagnostics::default(),
            Phase::Plan => run.allow_caches(proposal.clusters),
            Phase::Apply => run.drop_old_readings(proposal, &edited, asked).await,
        }
        let mut found = run.add_restarts(proposal);
        run.add_replaced_workers(proposal, &mut edited).await;
        found.extend(run.add_design(proposal, &edited).await);
        let changed = Changed::by(proposal).await;
        // Writing a CRD affects no job. It is noted because a manager may come to need it on its workers.
        if changed.is_known()
            && edited
                .values()
                .flat_map(|proposed| proposed.edits.values())
                .all(|edit| matches!(edit, Edit::Crd(_, Some(()))))
        {
            run.accept(edited);
            return found;
        }
        let mut survey = survey(proposal, &mut run.clusters, &edited).await;
        let (doubts, mut unread) = doubts::find(changed, proposal.clusters, &mut run.clusters, &survey.sites).await;
        unread.append(&mut survey.unknown);
        survey.unknown = unread;
        found.extend(run.impact.doubts.admit(doubts, self.limits.refuses_unknown()));
        let verdict = Verdict { limits: self.limits, proposal, edited: &edited, survey: &survey };
        let Assessment { orders, clusters, .. } = &mut *run;
        let (prediction, first) = orders.predict(proposal, &edited, &survey.sites, clusters).await;
        let named = run.add_jobs(prediction, &survey.sites);
        found.extend(verdict.on_deleted_queues());
        found.extend(verdict.on_jobs(&run.impact, &named, &first));
        found.extend(verdict.on_unknown());
        if proposal.operator.is_some_and(|operator| operator.is_kueue()) {
            found.extend(blocking::warnings(&survey.sites));
        }
        found.extend(run.add_quotas(&survey));
        run.impact.unknown.extend(survey.unknown.iter().map(|(name, error)| (name.clone(), error.to_string())));

        if found.has_errors() {
            run.refuse(&edited, named);
        } else {
            run.orders.accept(proposal, &edited, &survey.sites);
            run.accept(edited);
        }
        found
    }

    /// Notes that a resource has been planned. Gives how many queues the designs have, which is what judging them costs.
    pub async fn note_planned(&self, id: String, is_known: bool, coverage: Coverage) -> usize {
        let mut run = self.run.lock().await;
        run.flaws.note_planned(id, is_known, coverage);
        run.impact.setups.values().map(|design| design.after.queues.len()).sum()
    }

    /// Whether the run so far brings a flaw into the design that is due to be told.
    pub async fn has_flaws(&self, fleet: &Fleet, clusters: &Clusters) -> bool {
        !self.run.lock().await.due_flaws(fleet, clusters).await.is_empty()
    }

    pub async fn tell_flaws(&self, fleet: &Fleet, clusters: &Clusters) -> Diagnostics {
        let mut run = self.run.lock().await;
        let due = run.due_flaws(fleet, clusters).await;
        run.flaws.tell(&due)
    }

    /// For when no resource is left that could mend a flaw.
    pub async fn tell_all_flaws(&self, fleet: &Fleet, clusters: &Clusters) -> Diagnostics {
        {
            let run = &mut *self.run.lock().await;
            run.flaws.find(&run.impact, &mut run.clusters, fleet, clusters).await;
        }
        self.tell_held_flaws().await
    }

    /// Tells the flaws that have been found and held back so far. It asks no cluster.
    pub async fn tell_held_flaws(&self) -> Diagnostics {
        let flaws = &mut self.run.lock().await.flaws;
        flaws.tell(&flaws.untold())
    }

    /// Tells only of the checks of the design that could not run.
    pub async fn tell_unread(&self) -> Diagnostics {
        self.run.lock().await.flaws.tell(&[])
    }

    /// The namespace and name of each Workload whose eviction or loss the run has predicted.
    pub async fn foreseen(&self) -> BTreeSet<(String, String)> {
        let impact = self.impact().await;
        let running = impact.jobs.iter().filter(|(_, job)| job.effect != Effect::Stranded);
        running.flat_map(|(id, job)| job.workloads().map(|name| (id.namespace.to_string(), name.to_owned()))).collect()
    }
}

fn edited(proposal: &Proposal<'_>) -> Edited {
    // An install leaves a retiring worker only when that has no job and can get none.
    let matters = |(cluster, _): &(&&str, _)| proposal.operator.is_none() || !proposal.fleet.is_retiring(cluster);
    let all = proposal.changes.iter().filter(matters).map(|(cluster, changes)| {
        let edits = edits::of(changes, proposal.operator, proposal.options);
        let creates_only =
            changes.changes().all(|change| change.action == Action::Create || !edits.contains_key(change.id));
        ((*cluster).to_owned(), Proposed { edits, creates_only })
    });
    all.filter(|(_, proposed)| !proposed.edits.is_empty()).collect()
}

impl Assessment {
    /// The apply judges again on the latest Workloads, so a plan can do with the API servers' caches.
    fn allow_caches(&mut self, clusters: &Clusters) {
        for cluster in clusters.iter() {
            let reading = &mut self.clusters.entry(cluster.name().to_owned()).or_default().reading;
            if reading.recency == Recency::Latest {
                reading.recency = Recency::Cached(None);
            }
        }
    }

    async fn drop_old_readings(&mut self, proposal: &Proposal<'_>, edited: &Edited, asked: Instant) {
        self.has_applied = true;
        let manager = proposal.fleet.manager().map(|manager| manager.name.as_str());
        let concerned: BTreeSet<_> = proposal.changes.keys().copied().chain(manager).collect();
        let mut edits = edited.values().flat_map(|proposed| proposed.edits.values());
        let has_no_jobs = proposal.operator.is_none()
            && edits.all(Edit::acts_only_on_workloads)
            && self.have_no_workloads(proposal.clusters, &concerned, asked).await;
        for (name, Known { reading, .. }) in &mut self.clusters {
            let is_kept = reading.is_fresh_at(asked) || (has_no_jobs && concerned.contains(name.as_str()));
            if !is_kept {
                *reading = Reading::default();
            }
            reading.recency = Recency::Latest;
        }
    }

    /// Whether none of these clusters has a Workload. It gives false without asking them if a queue's status has shown a
    /// job, or if reading the queues again costs no more than asking.
    async fn have_no_workloads(&mut self, clusters: &Clusters, names: &BTreeSet<&str>, asked: Instant) -> bool {
        let known = self.clusters.iter_mut().filter(|(name, _)| names.contains(name.as_str()));
        let readings: Vec<_> =
            known.filter_map(|(name, known)| Some((clusters.get(name)?, &mut known.reading))).collect();
        let is_dear = |reading: &Reading| !reading.is_fresh_at(asked) && reading.setup.queues.len() > FEW_QUEUES;
        let is_worth_it = readings.len() == names.len()
            && readings.iter().all(|(_, reading)| reading.seems_empty())
            && readings.iter().any(|(_, reading)| is_dear(reading));
        if !is_worth_it {
            return false;
        }
        let looks: Vec<_> = readings.into_iter().map(|(cluster, it)| it.is_empty_at(cluster, asked)).collect();
        each(looks).await.into_iter().all(|is_empty| is_empty)
    }

    async fn add_design(&mut self, proposal: &Proposal<'_>, edited: &Edited) -> Diagnostics {
        redesign::add(&mut self.impact, &mut self.clusters, proposal, edited).await;
        self.flaws.note_edits(edited);
        let refusals = self.installs.check(&self.impact, proposal, edited).await;
        if refusals.has_errors() {
            self.flaws.note_held_install();
        }
        refusals
    }

    async fn due_flaws(&mut self, fleet: &Fleet, clusters: &Clusters) -> Vec<Flaw> {
        self.flaws.find(&self.impact, &mut self.clusters, fleet, clusters).await;
        self.flaws.due(&self.impact, fleet, clusters).await
    }

    fn accept(&mut self, edited: Edited) {
        for (cluster, proposed) in edited {
            self.clusters.entry(cluster).or_default().edits.extend(proposed.edits);
        }
    }

    /// A worker that is connected anew and runs nothing cannot be the cluster to which the manager has dispatched jobs.
    async fn add_replaced_workers(&mut self, proposal: &Proposal<'_>, edited: &mut Edited) {
        let Some(manager) = proposal.fleet.manager() else { return };
        let new = proposal.changes.iter().filter(|(_, changes)| edits::connects_anew(changes));
        let new: BTreeSet<_> = new.map(|(name, _)| *name).collect();
        let mut reads = Vec::new();
        for (cluster, known) in with_known(proposal.clusters, &mut self.clusters, &new) {
            reads.push(async move {
                let is_read = known.reading.read(cluster, Part::Queues).await.is_ok();
                let is_busy = is_read && known.reading.loads.values().any(Load::has_reserving);
                (!is_busy).then_some(cluster.name())
            });
        }
        for name in each(reads).await.into_iter().flatten() {
            let nothing = || Proposed { edits: BTreeMap::new(), creates_only: true };
            let proposed = edited.entry(manager.name.clone()).or_insert_with(nothing);
            // No object of the manager's changes, so the edit stands under the kind that the worker gains.
            let id = ObjectId::new(&Kind::new("v1", "ServiceAccount"), None, name);
            proposed.edits.insert(id, Edit::WorkerReplaced(name.to_owned()));
        }
    }

    /// Later resources are judged without these edits, which an earlier plan of the same resource may have noted.
    fn refuse(&mut self, edited: &Edited, named: Vec<JobId>) {
        for (cluster, proposed) in edited {
            self.clusters.entry(cluster.clone()).or_default().edits.retain(|id, _| !proposed.edits.contains_key(id));
        }
        self.spared.extend(named);
    }

    fn add_restarts(&mut self, proposal: &Proposal<'_>) -> Diagnostics {
        let Some(operator) = proposal.operator.filter(|_| !proposal.restarts.waves.is_empty()) else {
            return Diagnostics::default();
        };
        let waves = proposal.restarts.waves.iter().map(|wave| wave.iter().map(|name| (*name).to_owned()).collect());
        let restart = Restart { waves: waves.collect(), max_parallel: proposal.restarts.max_parallel };
        let warning = (proposal.phase == Phase::Plan).then(|| warnings::restart(&operator.to_string(), &restart));
        // A cluster is judged once more at its turn, which must not replace the order of the whole rollout.
        self.impact.restarts.entry(operator.to_string()).or_insert(restart);
        warning.into_iter().collect()
    }

    /// Gives the jobs that are new to the run, or whose effect is now graver.
    ///
    /// A job that an earlier change strands and this one frees is taken off. The other effects stay, since Terraform
    /// applies the changes one by one, and Kueue acts on each at once.
    fn add_jobs(&mut self, prediction: Prediction, sites: &Sites) -> Vec<JobId> {
        if !self.has_applied && self.impact.count(Effect::Stranded) > 0 {
            let judged = sites.by_cluster.iter().flat_map(|(cluster, site)| {
                site.workloads.iter().map(move |workload| (cluster.as_str(), workload.namespace(), &*workload.name))
            });
            let judged: HashSet<_> = judged.collect();
            self.impact.jobs.retain(|id, job| {
                let is_judged = || job.workloads().all(|name| judged.contains(&(&*id.home, &*id.namespace, name)));
                job.effect != Effect::Stranded
                    || prediction.contains_key(id)
                    || self.spared.contains(id)
                    || !is_judged()
            });
        }
        let mut named = Vec::new();
        for (id, job) in prediction {
            if self.spared.remove(&id) || self.impact.jobs.get(&id).is_none_or(|known| job.effect < known.effect) {
                self.impact.jobs.insert(id.clone(), job);
                named.push(id);
            }
        }
        named
    }

    fn add_quotas(&mut self, survey: &FleetSurvey) -> Diagnostics {
        let mut exceeded = Vec::new();
        for quota in &survey.quotas {
            let known = self.impact.quotas.entry((quota.queue.clone(), quota.of.clone())).or_default();
            let known = known.insert(quota.cluster.clone(), quota.clone());
            exceeded.extend((quota.is_exceeded() && !known.is_some_and(|known| known.is_exceeded())).then_some(quota));
        }
        warnings::exceeded_quotas(&exceeded).into_iter().collect()
    }
}
