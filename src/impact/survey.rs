//! Reads as much of the fleet as one resource's edits call for: the queues' statuses, then the other objects of the
//! clusters that have jobs, then the Workloads within reach.

pub mod capacity;
pub mod scope;
pub mod usage;

use std::collections::{BTreeMap, BTreeSet};

use self::scope::ChangeScope;
use self::usage::QuotaUse;
use super::edits::Edits;
use super::site::{Site, Sites};
use crate::cluster::{Cluster, Error};
use crate::concurrency::each;
use crate::fleet::{Clusters, Proposal};
use crate::scheduler::queues::Load;
use crate::scheduler::setup::Edit;
use crate::snapshot::reading::{Part, Reading};

/// One resource's edits on one cluster.
pub struct Proposed {
    pub edits: Edits,
    pub creates_only: bool,
}

/// By cluster.
pub type Edited = BTreeMap<String, Proposed>;

/// What a run knows of one cluster.
#[derive(Default)]
pub struct Known {
    pub reading: Reading,
    /// The edits of the resources that have been judged and not refused.
    pub edits: Edits,
}

#[derive(Default)]
pub struct FleetSurvey {
    pub sites: Sites,
    pub quotas: Vec<QuotaUse>,
    /// The clusters on which the effect cannot be told.
    pub unknown: BTreeMap<String, Error>,
    /// Whether the change is of a kind that can lose jobs which one of those is known to have.
    pub may_lose_unread: bool,
}

struct Surveyor<'a> {
    clusters: &'a Clusters,
    known: &'a mut BTreeMap<String, Known>,
    proposed: &'a Edited,
    scopes: BTreeMap<String, ChangeScope>,
    failed: BTreeMap<String, Error>,
}

type Names = BTreeSet<String>;

/// The named clusters that may be contacted, each with what is known of it, so that they can be read side by side.
pub fn with_known<'k>(
    clusters: &'k Clusters,
    known: &'k mut BTreeMap<String, Known>,
    names: &BTreeSet<&str>,
) -> Vec<(&'k Cluster, &'k mut Known)> {
    names.iter().for_each(|name| _ = known.entry((*name).to_owned()).or_default());
    let named = known.iter_mut().filter(|(name, _)| names.contains(name.as_str()));
    named.filter_map(|(name, known)| Some((clusters.get(name)?, known))).collect()
}

pub async fn survey(proposal: &Proposal<'_>, known: &mut BTreeMap<String, Known>, proposed: &Edited) -> FleetSurvey {
    let (clusters, manager) = (proposal.clusters, proposal.fleet.manager().map(|manager| manager.name.as_str()));
    let mut surveyor = Surveyor { clusters, known, proposed, scopes: BTreeMap::new(), failed: BTreeMap::new() };
    let edited: Names = proposed.keys().cloned().collect();
    surveyor.read(&edited.iter().cloned().chain(manager.map(str::to_owned)).collect(), &[Part::Queues]).await;
    let dispatching = manager.filter(|manager| surveyor.may_dispatch(manager, &edited));
    let mut concerned: Names =
        edited.iter().filter(|name| dispatching.is_some() || !surveyor.is_harmless(name)).cloned().collect();
    concerned.extend(dispatching.map(str::to_owned));
    surveyor.scope(&concerned).await;
    if let Some(manager) = dispatching {
        surveyor.follow_multikueue(manager).await;
    }
    surveyor.finish(manager).await
}

impl Surveyor<'_> {
    /// The clusters among these that may be contacted and have not failed, each with what is known of it.
    fn each_known(&mut self, names: &Names) -> impl Iterator<Item = (&Cluster, &mut Known)> {
        let names = names.iter().filter(|name| !self.failed.contains_key(*name)).map(String::as_str).collect();
        with_known(self.clusters, self.known, &names).into_iter()
    }

    async fn read(&mut self, names: &Names, parts: &[Part]) {
        async fn read(cluster: &Cluster, known: &mut Known, parts: &[Part]) -> Option<(String, Error)> {
            for part in parts {
                if let Err(error) = known.reading.read(cluster, *part).await {
                    return Some((cluster.name().to_owned(), error));
                }
            }
            None
        }
        let reads: Vec<_> = self.each_known(names).map(|(cluster, known)| read(cluster, known, parts)).collect();
        let failures = each(reads).await;
        self.failed.extend(failures.into_iter().flatten());
    }

    fn is_harmless(&self, name: &str) -> bool {
        let (Some(proposed), Some(known)) = (self.proposed.get(name), self.known.get(name)) else { return true };
        scope::is_harmless(proposed.edits.values(), proposed.creates_only, &known.reading.loads)
    }

    /// Whether the manager has jobs in a queue that may be MultiKueue's, and the edits could reach them.
    fn may_dispatch(&self, manager: &str, edited: &Names) -> bool {
        let Some(Known { reading, .. }) = self.known.get(manager) else { return false };
        let has_checks = |name: &String| reading.setup.queues.get(name).is_some_and(|queue| !queue.checks.is_empty());
        let mut loads = reading.loads.iter().filter(|(name, _)| has_checks(name)).map(|(_, load)| load);
        let creates_only = edited.iter().all(|name| self.proposed.get(name).is_some_and(|one| one.creates_only));
        let runs_nothing =
            || !self.known.values().flat_map(|known| known.reading.loads.values()).any(Load::has_reserving);
        !(loads.all(Load::is_idle) || (creates_only && runs_nothing()))
    }

    fn edits_any(&self, name: &str, test: fn(&Edit) -> bool) -> bool {
        self.proposed.get(name).is_some_and(|proposed| proposed.edits.values().any(test))
    }

    /// Reads the setups of these clusters, and works out the reach of the edits on each.
    async fn scope(&mut self, names: &Names) {
        self.read(names, &[Part::Queues, Part::Objects]).await;
        // Without the Configuration, a change to a queue is judged for every kind of preemption. So only a change to
        // the controller fails for want of it.
        let failed = self.failed.clone();
        self.read(names, &[Part::Controller]).await;
        let reconfigures = |name: &&String| self.edits_any(name, |edit| matches!(edit, Edit::Kueue(Some(_))));
        let reconfigured: Names = names.iter().filter(reconfigures).cloned().collect();
        self.failed.retain(|name, _| failed.contains_key(name) || reconfigured.contains(name));
        self.read(&names.iter().filter(|name| self.needs_crds(name)).cloned().collect(), &[Part::Crds]).await;
        self.read(&names.iter().filter(|name| self.recounts(name)).cloned().collect(), &[Part::LimitRanges]).await;
        self.rescope(names);
    }

    /// Whether the edits may change which jobs Kueue manages. CRDs are slow to list, and matter only then.
    fn needs_crds(&self, name: &str) -> bool {
        let (Some(proposed), Some(known)) = (self.proposed.get(name), self.known.get(name)) else { return false };
        proposed.edits.values().any(|edit| match edit {
            Edit::Kueue(Some(next)) => known.reading.setup.kueue.as_ref().is_none_or(|last| last.jobs != next.jobs),
            _ => matches!(edit, Edit::Kueue(None) | Edit::Namespace(..) | Edit::Crd(_, None)),
        })
    }

    /// Whether the run may change what a waiting job asks for, so that Kueue's record of that no longer stands.
    fn recounts(&self, name: &str) -> bool {
        let Some(known) = self.known.get(name).filter(|it| !it.reading.loads.values().all(Load::is_idle)) else {
            return false;
        };
        let own = self.proposed.get(name).into_iter().flat_map(|proposed| proposed.edits.values());
        own.chain(known.edits.values()).any(|edit| match edit {
            Edit::Kueue(Some(next)) => {
                known.reading.setup.kueue.as_ref().is_some_and(|last| last.counting != next.counting)
            }
            _ => matches!(edit, Edit::LimitRange { .. }),
        })
    }

    fn rescope(&mut self, names: &Names) {
        for name in names.iter().filter(|name| !self.failed.contains_key(*name) && self.clusters.get(name).is_some()) {
            if let Some(known) = self.known.get(name) {
                self.scopes.insert(name.clone(), known.scope(self.proposed.get(name)));
            }
        }
    }

    /// A dispatched job stands in a queue of the manager's and in one of every worker's, under one LocalQueue name.
    async fn follow_multikueue(&mut self, manager: &str) {
        let workers: Names =
            self.clusters.iter().map(|cluster| cluster.name().to_owned()).filter(|name| name != manager).collect();
        let watches_more = self.scopes.get(manager).is_some_and(|scope| {
            self.proposed.contains_key(manager) && !scope.after.worker_crds().is_subset(&scope.before.worker_crds())
        });
        if watches_more || workers.iter().any(|name| self.edits_any(name, |edit| matches!(edit, Edit::Crd(_, None)))) {
            self.read(&workers, &[Part::Crds]).await;
            self.scope(&workers).await;
            self.scopes.get_mut(manager).into_iter().for_each(ChangeScope::add_dispatched);
        }
        loop {
            let reached = self.scopes.values().flat_map(ChangeScope::local_queues).cloned().collect();
            let Some(shared) = self.scopes.get(manager).map(|scope| scope.dispatching(&reached)) else { return };
            if shared.is_empty() {
                return;
            }
            self.scope(&workers.iter().filter(|name| !self.scopes.contains_key(*name)).cloned().collect()).await;
            if self.scopes.values_mut().map(|scope| scope.link(&shared)).filter(|grew| *grew).count() == 0 {
                return;
            }
        }
    }

    async fn finish(mut self, manager: Option<&str>) -> FleetSurvey {
        async fn site(
            cluster: &Cluster,
            reading: &mut Reading,
            scope: &ChangeScope,
            feeds_preemption: bool,
        ) -> Result<Site, Error> {
            let (mut needs, mut jobs) = (scope.needs(feeds_preemption), Vec::new());
            for (kind, names_queue) in &scope.job_kinds {
                jobs.extend(reading.jobs(cluster, kind, *names_queue).await?);
            }
            // A job that has a Workload already is not suspended.
            needs.everything |= !jobs.is_empty();
            let workloads = reading.workloads(cluster, &needs).await?;
            Ok(Site {
                before: scope.before.clone(),
                after: scope.after.clone(),
                workloads,
                contested: needs.contested,
                jobs,
            })
        }
        let scopes = std::mem::take(&mut self.scopes);
        let is_manager = |name: &str| manager == Some(name);
        let workers_preempt = scopes.iter().any(|(name, scope)| !is_manager(name) && scope.has_linked_preemption());
        let scoped = scopes.keys().cloned().collect();
        let (mut names, mut reads) = (Vec::new(), Vec::new());
        for (cluster, known) in self.each_known(&scoped) {
            let Some(scope) = scopes.get(cluster.name()) else { continue };
            names.push(cluster.name().to_owned());
            reads.push(site(cluster, &mut known.reading, scope, workers_preempt && is_manager(cluster.name())));
        }
        let sites = each(reads).await;
        let mut survey = FleetSurvey::default();
        (survey.sites.manager, survey.sites.now) = (manager.map(str::to_owned), jiff::Timestamp::now().as_second());
        for (name, site) in names.into_iter().zip(sites) {
            match site {
                Ok(site) => _ = survey.sites.by_cluster.insert(name, site),
                Err(error) => _ = self.failed.insert(name, error),
            }
        }
        for (name, proposed) in self.proposed.iter().filter(|(name, _)| !self.failed.contains_key(*name)) {
            let Some(known) = self.known.get(name) else { continue };
            // A cluster without jobs has no scope yet, but still has quota to show.
            let has_queue = proposed.edits.values().any(|edit| matches!(edit, Edit::Queue(..)));
            let idle = (has_queue && !proposed.creates_only && !scopes.contains_key(name))
                .then(|| known.scope(Some(proposed)));
            let workloads = survey.sites.by_cluster.get(name).map_or(&[][..], |site| &site.workloads);
            if let Some(scope) = scopes.get(name).or(idle.as_ref()) {
                survey.quotas.extend(usage::changes(name, scope, workloads));
            }
            survey.quotas.extend(usage::of_new_queues(name, &known.reading.setup, proposed.edits.values()));
        }
        let mut unread = self.failed.keys().filter_map(|name| Some((self.proposed.get(name)?, self.known.get(name)?)));
        survey.may_lose_unread = unread.any(|(proposed, Known { reading, .. })| {
            proposed.edits.values().any(|edit| scope::may_lose(edit, &reading.setup, &reading.loads))
        });
        survey.unknown = self.failed;
        survey
    }
}

impl Known {
    fn scope(&self, proposed: Option<&Proposed>) -> ChangeScope {
        let Reading { setup, loads, .. } = &self.reading;
        let own = proposed.map(|proposed| &proposed.edits);
        let others = self.edits.iter().filter(|(id, _)| own.is_none_or(|own| !own.contains_key(id)));
        let others: Vec<_> = others.map(|(_, edit)| edit).collect();
        let earlier =
            if others.is_empty() { setup.clone() } else { setup.edited(others.iter().copied(), loads).into() };
        let after = match own {
            Some(own) => setup.edited(others.into_iter().chain(own.values()), loads).into(),
            None => earlier.clone(),
        };
        ChangeScope::new(setup.clone(), &earlier, after, loads.clone())
    }
}
