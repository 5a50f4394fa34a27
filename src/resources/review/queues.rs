//! Mistakes in Kueue's objects that only other objects can show. Pure.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value as Json;

use super::facts::{Existence, Facts};
use super::finding::{Finding, Findings, Subject};
use crate::cluster::Object;
use crate::fleet::Fleet;
use crate::kueue::api::queue::{checks, cohort_name, flavor_names};
use crate::kueue::lifecycle::{GROUP, MULTIKUEUE_CONTROLLER};
use crate::kueue::objects::{self, Reference};
use crate::kueue::pitfalls::{self, Pitfall};
use crate::syntax::json::Lookup;
use crate::syntax::suggest;

/// One object on one cluster.
struct Reviewed<'a> {
    cluster: &'a str,
    object: &'a Object,
    spec: &'a Json,
    subject: &'a Subject,
    facts: &'a Facts,
}

/// A plan that changes nothing must cost no request. So an object is checked where it changes, or where this run
/// changes an object that it names.
pub fn check(subject: &Subject, fleet: &Fleet, facts: &Facts, found: &mut Findings) {
    let mut cohorts = BTreeMap::new();
    for (cluster, object) in subject.objects() {
        let site = Reviewed { cluster, object, spec: &object.manifest()["spec"], subject, facts };
        let is_changed = subject.changed.contains(cluster);
        let references = objects::references(object.id(), object.manifest());
        let names_a_change = references.iter().any(|reference| facts.is_changed(cluster, reference));
        let mut add = |finding| found.add(cluster, finding);
        if is_changed {
            references.iter().filter_map(|reference| site.missing(reference)).for_each(&mut add);
        }
        let kind = if object.id().group == GROUP { object.id().kind.as_str() } else { "" };
        if is_changed && matches!(kind, "ClusterQueue" | "Cohort") {
            site.lone_in_cohort(&mut cohorts).into_iter().for_each(&mut add);
        }
        let is_manager = fleet.manager().is_some_and(|manager| manager.name == cluster);
        match kind {
            "ClusterQueue" if is_changed || names_a_change => site.pitfalls(is_changed).into_iter().for_each(add),
            "ResourceFlavor" if is_changed => site.cancelled_taint().into_iter().for_each(add),
            "LocalQueue" if is_manager && (names_a_change || !subject.changed.is_empty()) => {
                site.on_no_worker(fleet).into_iter().for_each(add);
            }
            _ => {}
        }
    }
}

/// By cohort name, the ClusterQueues and Cohorts that join it, and its own Cohort object if it has one.
type Members<'a> = BTreeMap<&'a str, BTreeSet<&'a Reference>>;

fn members<'a>(cluster: &str, facts: &'a Facts) -> Option<Members<'a>> {
    let (queues, cohorts) = (facts.all(cluster, "ClusterQueue"), facts.all(cluster, "Cohort"));
    let mut members = Members::new();
    for (reference, spec) in queues?.into_iter().chain(cohorts?) {
        let own = (reference.kind == "Cohort").then_some(reference.name.as_str());
        for cohort in cohort_name(spec).into_iter().chain(own) {
            members.entry(cohort).or_default().insert(reference);
        }
    }
    Some(members)
}

impl<'a> Reviewed<'a> {
    fn warning(&self, summary: &str, detail: String, attributes: &'static [&'static str]) -> Finding {
        let (summary, object) =
            (format!("{summary} ({})", self.object.id().name), self.subject.describe(self.cluster, self.object));
        Finding { summary, object, detail, attributes, ..Finding::default() }
    }

    fn missing(&self, reference: &Reference) -> Option<Finding> {
        let is_unseen = self.facts.is_unseen(self.cluster, reference);
        if self.facts.spec(self.cluster, reference) != Existence::Absent && !is_unseen {
            return None;
        }
        let near = suggest::nearest(&reference.name, self.facts.names_beside(self.cluster, reference));
        let state = match (is_unseen, near) {
            (false, _) => "is neither there nor planned for there",
            (true, Some(_)) => "is not planned for there, while the cluster cannot be asked",
            (true, None) => return None,
        };
        let hint = near.map(|name| format!(" Did you mean {name:?}?")).unwrap_or_default();
        let detail = format!(
            "It names the {reference}, which {state}. It will not work without it.{hint}\
             \n\nCorrect the name, or give that object to the same clusters. If something else in this \
             configuration makes it, add that to `depends_on`."
        );
        let attributes: &[&str] = match reference.kind.as_str() {
            "ResourceFlavor" => &["resource_groups"],
            "AdmissionCheck" => &["admission_checks", "multikueue"],
            _ => &["cluster_queue", "topology_name", "parameters"],
        };
        Some(Finding { may_be_lifted: true, ..self.warning(&format!("{reference} is missing"), detail, attributes) })
    }

    /// Any name makes a cohort, and the first queue in one is alone. So joining an empty cohort is taken for a mistake
    /// only if another cohort has nearly that name, or if the object leaves others behind for it.
    fn lone_in_cohort(&self, known: &mut BTreeMap<&'a str, Option<Members<'a>>>) -> Option<Finding> {
        let (cohort, own) = (cohort_name(self.spec)?, Reference::to(self.object.id()));
        if self.facts.planned_spec(self.cluster, &Reference::new("Cohort", cohort)) != Existence::Absent {
            return None;
        }
        let before = self.facts.live_spec(self.cluster, &own).known().and_then(cohort_name);
        if before == Some(cohort) {
            return None;
        }
        let members = known.entry(self.cluster).or_insert_with(|| members(self.cluster, self.facts)).as_ref()?;
        let has_others = |name: &&str| members.get(name).is_some_and(|all| all.iter().any(|member| **member != own));
        if has_others(&cohort) {
            return None;
        }
        let meant = suggest::nearest(cohort, members.keys().copied().filter(has_others)).or(before.filter(has_others));
        let Some(meant) = meant else { return Some(Finding::undecided()) };
        let detail = format!(
            "It would be alone in the cohort {cohort:?}, with nobody to borrow from or lend to. Did you mean {meant:?}? \
             If the cohort is new, declare it with a `kueue_cohort`."
        );
        Some(Finding {
            may_be_lifted: true,
            ..self.warning("Nothing else is in the cohort", detail, &["cohort", "parent"])
        })
    }

    fn cancelled_taint(&self) -> Option<Finding> {
        let Pitfall { summary, detail } = pitfalls::cancelled_taint(&self.object.id().name, self.spec)?;
        Some(Finding { summary: summary.to_owned(), detail, attributes: &["tolerations"], ..Finding::default() })
    }

    fn pitfalls(&self, may_read: bool) -> Vec<Finding> {
        let (mut flavors, mut found) = (BTreeMap::new(), Vec::new());
        for name in flavor_names(self.spec) {
            let flavor = Reference::new("ResourceFlavor", name);
            let look = if may_read { Facts::spec } else { Facts::planned_spec };
            let Some(spec) = look(self.facts, self.cluster, &flavor).known() else { continue };
            flavors.insert(name, spec);
            // A flavor that changes in this run gives this warning itself.
            found.extend(
                pitfalls::cancelled_taint(name, spec).filter(|_| !self.facts.is_changed(self.cluster, &flavor)),
            );
        }
        found.extend(pitfalls::of_queue(self.spec, &flavors));
        found
            .into_iter()
            .map(|Pitfall { summary, detail }| self.warning(summary, detail, &["resource_groups"]))
            .collect()
    }

    /// MultiKueue submits a job to the LocalQueue of the same namespace and name on each worker.
    fn on_no_worker(&self, fleet: &Fleet) -> Option<Finding> {
        let own = Reference::to(self.object.id());
        let workers: Vec<_> = fleet.workers().map(|worker| worker.name.as_str()).collect();
        if workers.iter().any(|worker| self.facts.planned_spec(worker, &own) != Existence::Absent) {
            return None;
        }
        let queue = Reference::new("ClusterQueue", self.spec.text(&["clusterQueue"]));
        let dispatches = |(check, _): &(&str, _)| {
            let spec = self.facts.spec(self.cluster, &Reference::new("AdmissionCheck", check)).known();
            spec.is_some_and(|spec| spec["controllerName"] == MULTIKUEUE_CONTROLLER)
        };
        let (check, _) = checks(self.facts.spec(self.cluster, &queue).known()?).find(dispatches)?;
        // A worker that this resource changes and has no objects for is one that it deletes the LocalQueue from.
        let is_left =
            |worker: &str| self.subject.changed.contains(worker) && !self.subject.clusters.contains_key(worker);
        let copy = |worker: &&str| if is_left(worker) { Existence::Absent } else { self.facts.spec(worker, &own) };
        let copies: Vec<_> = workers.iter().map(copy).collect();
        if !copies.contains(&Existence::Absent) || copies.iter().any(|copy| copy.known().is_some()) {
            return None;
        }
        let detail = format!(
            "Its {queue} dispatches jobs through the check {check:?}, and no worker has this LocalQueue. Its jobs would \
             hold the manager's quota and run nowhere. Give it to the workers too, by leaving `workers` out or naming \
             them."
        );
        Some(Finding { may_be_lifted: true, ..self.warning("No worker has the LocalQueue", detail, &["workers"]) })
    }
}
