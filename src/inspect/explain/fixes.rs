//! Each obstacle that no ending job removes, in words, and the step that does remove it.

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};

use super::answer::{Action, Finding, Reason, Resubmission, Step};
use super::scene::{Place, Scene, record};
use super::text::WITH_QUOTA;
use crate::kueue::lifecycle::QUEUE_LABEL;
use crate::kueue::objects::Reference;
use crate::kueue::selector::{self, NAMESPACE_NAME};
use crate::marks::{FLEET, TEAMS};
use crate::scheduler::admission::{Admission, Inadmissible};
use crate::scheduler::amount::{self, Amount, Amounts, FlavorResource};
use crate::scheduler::queues::{Policy, StopPolicy};
use crate::scheduler::setup::Setup;
use crate::snapshot::cohort::Hidden;
use crate::syntax::json::Lookup;
use crate::syntax::prose::listed;
use crate::syntax::suggest;

/// A kind of preemption that a queue could be given.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Licence {
    Reclaim,
    WithinQueue,
}

/// The operation of a JSON patch that sets a value, with whichever of its parents are missing.
pub fn add_operation(object: &Json, path: &[&str], value: Json) -> Json {
    match path.split_last() {
        Some((last, parents)) if !parents.is_empty() && !object.at(parents).is_object() => {
            add_operation(object, parents, json!({*last: value}))
        }
        _ => {
            let pointer: String =
                path.iter().map(|key| format!("/{}", key.replace('~', "~0").replace('/', "~1"))).collect();
            json!({"op": "add", "path": pointer, "value": value})
        }
    }
}

pub fn patch(place: &Place, kind: &str, object: &Json, patch: Vec<Json>, message: String) -> Step {
    let (cluster, kind, name) = (place.name.clone(), kind.to_owned(), object.text(&["metadata", "name"]).to_owned());
    let namespace = object.at(&["metadata", "namespace"]).as_str().map(str::to_owned);
    Step { action: Action::Patch { cluster, kind, namespace, name, patch }, message }
}

fn local_queues<'a>(setup: &'a Setup, namespace: &'a str) -> impl Iterator<Item = &'a str> + Clone {
    setup.local_queues.keys().filter(move |(own, _)| **own == *namespace).map(|(_, name)| &**name)
}

/// The LocalQueue that a job names, or else the one that it most likely should.
pub fn likely_queue(setup: &Setup, namespace: &str, named: &str) -> Option<String> {
    let all = local_queues(setup, namespace);
    let exactly = |wanted: &str| all.clone().find(|name| *name == wanted);
    let only = if all.clone().count() == 1 { all.clone().next() } else { None };
    exactly(named).or_else(|| suggest::nearest(named, all.clone())).or(exactly("default")).or(only).map(str::to_owned)
}

/// A job is submitted anew, since Kueue decides at a job's creation whether a manager dispatches it.
pub fn another_queue(scene: &Scene) -> Step {
    let (setup, namespace) = (&scene.home.view.setup, &scene.job.namespace);
    match likely_queue(setup, namespace, scene.home.local_queue()) {
        Some(name) => Step {
            message: format!("if it is submitted with the label {QUEUE_LABEL}={name}"),
            action: Action::Resubmit(Resubmission { local_queue: Some(name), ..Resubmission::default() }),
        },
        None if local_queues(setup, namespace).next().is_none() => {
            Step::other(format!("when {namespace} has a LocalQueue, and the job names it"))
        }
        None => {
            Step::other(format!("if its label {QUEUE_LABEL} is one of {}", listed(local_queues(setup, namespace), 8)))
        }
    }
}

/// Nothing if the queue preempts so already.
pub fn licence(place: &Place, queue: &str, licence: Licence) -> Option<Step> {
    let (object, preemption) =
        (place.view.object("ClusterQueue", queue)?, place.view.setup.queues.get(queue)?.preemption);
    let (field, attribute, value) = match licence {
        Licence::Reclaim if preemption.reclaim != Policy::Any => {
            ("reclaimWithinCohort", "reclaim_within_cohort", "Any")
        }
        Licence::WithinQueue if preemption.within_queue == Policy::Never => {
            ("withinClusterQueue", "within_cluster_queue", "LowerPriority")
        }
        _ => return None,
    };
    let operation = add_operation(object, &["spec", "preemption", field], json!(value));
    Some(patch(place, "ClusterQueue", object, vec![operation], format!("with {attribute} = \"{value}\"")))
}

/// An obstacle on one cluster.
pub struct Obstacle<'a> {
    pub scene: &'a Scene,
    pub place: &'a Place,
    /// All that the job counts against its queue's quota.
    pub total: Amounts,
}

impl Obstacle<'_> {
    pub fn finding(&self, cause: &Inadmissible) -> Finding {
        let namespace = &self.scene.job.namespace;
        let inactive =
            |message: String, until: String| Finding::new(Reason::QueueInactive, message).until(until + &self.on());
        match cause {
            Inadmissible::Missing(queue) if queue.kind == "LocalQueue" => self.no_local_queue(queue),
            Inadmissible::Missing(queue) => {
                inactive(format!("{queue} does not exist, or is being deleted."), format!("when {queue} exists"))
            }
            Inadmissible::Held(queue) => {
                let drain = if self.may_be_drained(queue) { "drain = false and " } else { "" };
                let clause = format!("with {drain}stop_policy = \"None\" for {queue}{}", self.on());
                Finding::new(Reason::QueueHeld, format!("{queue} is held by its stop policy, and admits nothing."))
                    .fixed_by(self.patch(&queue.kind, &queue.name, clause, |object| {
                        Some(vec![add_operation(object, &["spec", "stopPolicy"], json!("None"))])
                    }))
            }
            Inadmissible::Inactive { queue, lacks } => inactive(
                format!("ClusterQueue {queue} is inactive, since {lacks} is missing or not active."),
                format!("when {lacks} exists and is active"),
            ),
            Inadmissible::ChecksConflict(queue) => inactive(
                format!(
                    "ClusterQueue {queue} is inactive: a MultiKueue check must cover every flavor, and have no other MultiKueue or provisioning check beside it."
                ),
                format!("when the checks of ClusterQueue {queue} are corrected"),
            ),
            Inadmissible::CohortCycle(cohort) => inactive(
                format!("Cohort {cohort} is its own ancestor, which stops all admission beneath it."),
                format!("when Cohort {cohort} has another parent"),
            ),
            Inadmissible::NamespaceRefused { queue, .. } => Finding::new(
                Reason::NamespaceNotSelected,
                format!("{queue} does not admit from the namespace {namespace}."),
            )
            .fixed_by(self.select_namespace(queue)),
            Inadmissible::OutsideLimitRange { range, resource } => Finding::new(
                Reason::OutsideLimitRange,
                format!("LimitRange {range} refuses its pods for their {resource}."),
            )
            .until(format!("if its {resource} is within LimitRange {range}")),
            Inadmissible::NotCovered { queue, resource } => {
                let quotas = self.place.view.setup.queues.get(queue).into_iter().flat_map(|it| it.share.quotas.keys());
                let near = suggest::nearest(resource, quotas.map(|of| of.resource.as_str()));
                let hint = near.map(|near| format!(" Did you mean {near}?")).unwrap_or_default();
                let message = format!("It can never fit: {queue} has no quota for {resource}.{hint}");
                Finding::new(Reason::ResourceNotCovered, message).fixed_by(self.cover(queue, resource))
            }
            Inadmissible::NoFlavor(queue) => {
                let message = format!(
                    "It can never fit: no flavor of {queue} suits its node selector, tolerations and topology."
                );
                Finding::new(Reason::NoFlavorMatches, message).fixed_by(self.suit_flavor(queue))
            }
            Inadmissible::AboveCeiling { queue, of, ceiling } => {
                let most = self.scene.amount(&of.resource, *ceiling);
                Finding::new(
                    Reason::ExceedsMaximum,
                    format!("It can never fit: {queue} may hold at most {most} there."),
                )
                .fixed_by(self.raise(queue, of, *ceiling))
            }
            Inadmissible::MultiKueueOff => {
                Finding::new(Reason::NoWorker, "The feature gate MultiKueue is off, so nothing is dispatched.")
                    .until("when the feature gate MultiKueue is on")
            }
            Inadmissible::BehindHead(_)
            | Inadmissible::NoWorker(_)
            | Inadmissible::KueueUninstalled
            | Inadmissible::Blocked(_) => Finding::new(Reason::Unknown, "Its queue cannot admit it."),
        }
    }

    /// The provider's `drain` holds every ClusterQueue, whatever its `stop_policy`.
    fn may_be_drained(&self, queue: &Reference) -> bool {
        let view = &self.place.view;
        queue.kind == "ClusterQueue"
            && view.object(&queue.kind, &queue.name).is_some_and(|it| it.at(&["metadata", "labels", FLEET]).is_string())
            && view.setup.queues.values().all(|queue| queue.stop_policy != StopPolicy::None)
    }

    /// The cluster's name, where there are several.
    fn on(&self) -> String {
        if self.scene.workers.is_empty() { String::new() } else { format!(" on {}", self.place.name) }
    }

    fn patch(
        &self,
        kind: &str,
        name: &str,
        clause: String,
        operations: impl FnOnce(&Json) -> Option<Vec<Json>>,
    ) -> Step {
        match self.place.view.object(kind, name).and_then(|object| Some((object, operations(object)?))) {
            Some((object, operations)) => patch(self.place, kind, object, operations, clause),
            None => Step::other(clause),
        }
    }

    fn no_local_queue(&self, queue: &Reference) -> Finding {
        let message = match queue.name.as_str() {
            "" => format!("It names no LocalQueue: it has no label {QUEUE_LABEL}."),
            _ => format!("{queue} does not exist."),
        };
        let finding = Finding::new(Reason::NoLocalQueue, message);
        match std::ptr::eq(self.place, &self.scene.home) {
            true => finding.fixed_by(another_queue(self.scene)),
            false => finding.until(format!("when {queue} exists{}", self.on())),
        }
    }

    /// Adds the namespace to a selector that lists names, or gives it the labels that the selector asks for.
    fn select_namespace(&self, queue: &str) -> Step {
        let (view, namespace) = (&self.place.view, &self.scene.job.namespace);
        let chosen = view.setup.queues.get(queue).map_or(&Json::Null, |queue| &queue.namespace_selector);
        let clause = format!("when the namespace selector of {queue} picks {namespace}{}", self.on());
        if let [only] = chosen.items(&["matchExpressions"]).as_slice()
            && (only.text(&["key"]), only.text(&["operator"])) == (NAMESPACE_NAME, "In")
            && chosen.entries(&["matchLabels"]).next().is_none()
        {
            let add =
                json!({"op": "add", "path": "/spec/namespaceSelector/matchExpressions/0/values/-", "value": namespace});
            return self.patch(
                "ClusterQueue",
                queue,
                format!("with {namespace} among the namespaces of {queue}{}", self.on()),
                |_| Some(vec![add]),
            );
        }
        let mut labels = (*view.setup.labels_of(namespace)).clone();
        let wanted = chosen.entries(&["matchLabels"]).map(|(key, value)| (key.clone(), value.text(&[]).to_owned()));
        // A label that the namespace has already may be what another queue selects it by.
        let new: BTreeMap<_, _> = wanted.filter(|(key, _)| !labels.contains_key(key)).collect();
        labels.extend(new.clone());
        if !view.sees(Hidden::Namespace) || !selector::matches(chosen, &labels) {
            return Step::other(clause);
        }
        let pairs = listed(new.iter().map(|(key, value)| format!("{key}={value}")), usize::MAX);
        self.patch(
            "Namespace",
            namespace,
            format!("with the label {pairs} on the namespace {namespace}{}", self.on()),
            |object| {
                Some(
                    new.iter()
                        .map(|(key, value)| add_operation(object, &["metadata", "labels", key], json!(value)))
                        .collect(),
                )
            },
        )
    }

    /// Adds the resource to each flavor of a group that the job uses.
    fn cover(&self, queue: &str, resource: &str) -> Step {
        let quota = amount::text(self.total.get(resource).copied().unwrap_or_default());
        let clause = format!("{WITH_QUOTA}{quota} {resource} in {queue}{}", self.on());
        self.patch("ClusterQueue", queue, clause, |object| {
            let groups = object.items(&["spec", "resourceGroups"]).enumerate();
            let is_used = |group: &Json| group.texts(&["coveredResources"]).any(|it| self.total.contains_key(it));
            let (position, group) = groups.min_by_key(|(_, group)| !is_used(group))?;
            let add = |path: String, value| json!({"op": "add", "path": format!("/spec/resourceGroups/{position}/{path}/-"), "value": value});
            let flavors = 0..group.items(&["flavors"]).len();
            let quotas = flavors.map(|flavor| add(format!("flavors/{flavor}/resources"), json!({"name": resource, "nominalQuota": quota})));
            Some([add("coveredResources".to_owned(), json!(resource))].into_iter().chain(quotas).collect())
        })
    }

    /// A queue's ceiling rises by as much as its nominal quota does.
    fn raise(&self, queue: &str, of: &FlavorResource, ceiling: Amount) -> Step {
        let (setup, asked) = (&self.place.view.setup, self.total.get(&of.resource).copied().unwrap_or_default());
        let share = setup.queues.get(queue).map(|queue| &queue.share);
        // A team's guarantee is taken from the pool's capacity, so a greater one would raise no ceiling.
        let root = share.and_then(|share| setup.ancestors(share).pop());
        if root.is_some() && setup.labels_of(&self.scene.job.namespace).get(TEAMS).map(String::as_str) == root {
            let (asked, pool, on) = (amount::text(asked), &of.flavor, self.on());
            return Step::other(format!(
                "when the `capacity` of {pool} and the `maximum` of {queue} in `kueue_teams` let it have {asked}{on}"
            ));
        }
        let quota = amount::text(share.map_or(0, |share| share.nominal(of)) + (asked - ceiling).max(0));
        let clause = format!("{WITH_QUOTA}{quota} {} of {} in {queue}{}", of.resource, of.flavor, self.on());
        self.patch("ClusterQueue", queue, clause, |object| {
            let named = |list: &Json, name: &str| list.items(&[]).position(|item| item["name"] == name);
            let mut groups = object.items(&["spec", "resourceGroups"]).enumerate();
            let (flavor, entry) = groups.find_map(|(position, group)| {
                let flavor = named(&group["flavors"], &of.flavor)?;
                let entry = named(&group["flavors"][flavor]["resources"], &of.resource)?;
                Some((format!("/spec/resourceGroups/{position}/flavors/{flavor}"), entry))
            })?;
            Some(vec![
                json!({"op": "test", "path": format!("{flavor}/name"), "value": of.flavor}),
                json!({"op": "test", "path": format!("{flavor}/resources/{entry}/name"), "value": of.resource}),
                json!({"op": "add", "path": format!("{flavor}/resources/{entry}/nominalQuota"), "value": quota}),
            ])
        })
    }

    /// The least change to the pods by which some flavor suits them.
    fn suit_flavor(&self, queue: &str) -> Step {
        let view = &self.place.view;
        let flavors = view.setup.queues.get(queue).into_iter().flat_map(|queue| queue.flavors());
        let changes = flavors.filter_map(|name| Some(self.change_for(view.object("ResourceFlavor", name)?)));
        let suits = |change: &Resubmission| {
            let mut scene = Scene {
                home: Place { workload: self.scene.home.workload.clone(), ..Place::default() },
                ..Scene::default()
            };
            scene.apply(&Action::Resubmit(change.clone()));
            record(&scene.home.workload).is_some_and(|job| {
                !matches!(
                    Admission::new(&view.setup, &view.setup, std::iter::empty()).obstacle(&job),
                    Some(Inadmissible::NoFlavor(_))
                )
            })
        };
        let Some(change) = changes.filter(suits).min_by_key(|it| (it.node_selector.len(), it.tolerations.len())) else {
            return Step::other(format!("if its node affinity and topology suit a flavor of {queue}"));
        };
        let tolerations = change.tolerations.iter().map(|it| format!("a toleration of {}", it.text(&["key"])));
        let selectors = change.node_selector.iter().map(|(key, value)| format!("the node selector {key}={value}"));
        let message = format!("if it is submitted with {}", Vec::from_iter(tolerations.chain(selectors)).join(" and "));
        Step { action: Action::Resubmit(change), message }
    }

    fn change_for(&self, flavor: &Json) -> Resubmission {
        let pods =
            || self.scene.home.workload.items(&["spec", "podSets"]).map(|pod_set| pod_set.at(&["template", "spec"]));
        let is_tolerated = |taint: &Json| {
            pods().all(|pod| {
                pod.items(&["tolerations"]).any(|it| it["key"] == taint["key"] && it["operator"] == "Exists")
            })
        };
        let taints = flavor
            .items(&["spec", "nodeTaints"])
            .filter(|taint| taint["effect"] != "PreferNoSchedule" && !is_tolerated(taint));
        let conflicts = |(key, value): &(&String, &Json)| {
            pods().any(|pod| pod["nodeSelector"].get(key).is_some_and(|own| own != *value))
        };
        let labels = flavor.entries(&["spec", "nodeLabels"]).filter(conflicts);
        Resubmission {
            local_queue: None,
            tolerations: taints
                .map(|taint| json!({"key": taint["key"], "operator": "Exists", "effect": taint["effect"]}))
                .collect(),
            node_selector: labels.map(|(key, value)| (key.clone(), value.text(&[]).to_owned())).collect(),
        }
    }
}
