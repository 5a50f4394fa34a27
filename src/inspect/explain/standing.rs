//! What a job and its Workload tell by themselves, before any arithmetic of quota.

use std::collections::BTreeSet;

use serde_json::{Value as Json, json};

use super::answer::{Action, Eviction, Finding, Reason, Step};
use super::fixes;
use super::scene::{Place, Scene, Stage, is_new, record, stamp};
use crate::kueue::api::time;
use crate::kueue::frameworks;
use crate::kueue::lifecycle::QUEUE_LABEL;
use crate::scheduler::workload::{Standing, Time};
use crate::snapshot::cohort::Hidden;
use crate::syntax::json::Lookup;
use crate::syntax::prose::{counted, listed, span};

/// Words of Kueue's messages, for a user who may read nothing but the Workload. A message has a part for each flavor,
/// so the most hopeful words come first.
const TELLING_WORDS: [(&str, Reason, &str, &str); 9] = [
    ("Pending the preemption", Reason::Preempts, "it is preempting other jobs", "when those jobs have stopped"),
    ("insufficient unused quota", Reason::QuotaInUse, "the quota that it needs is in use", "when other jobs end"),
    (
        "maximum capacity",
        Reason::ExceedsMaximum,
        "it can never fit",
        "if it asks for less, or its queue gets more quota",
    ),
    ("unavailable in ClusterQueue", Reason::ResourceNotCovered, "its queue lacks a resource", "without that resource"),
    ("untolerated taint", Reason::NoFlavorMatches, "no flavor suits it", "with a toleration of that taint"),
    ("doesn't match node affinity", Reason::NoFlavorMatches, "no flavor suits it", "with another node selector"),
    ("namespace doesn't match", Reason::NamespaceNotSelected, "its queue refuses this namespace", "in another queue"),
    ("is inactive", Reason::QueueInactive, "its ClusterQueue is inactive or held", "when that queue admits again"),
    (
        "in PodsReady condition",
        Reason::AdmissionBlocked,
        "another job's pods are not ready",
        "when those pods are ready",
    ),
];

/// What the reason of an eviction's Event begins with.
pub const EVICTION_EVENT: &str = "EvictedDueTo";

pub fn changed_at(workload: &Json, condition: &str) -> Time {
    time(workload.condition(condition).and_then(|it| it["lastTransitionTime"].as_str()))
}

/// When a job that has run was last evicted, unless it runs again.
pub fn stopped_at(workload: &Json) -> Option<Time> {
    // The field is misspelt at v1beta1.
    let has_run = workload.entries(&["status"]).any(|(field, _)| field.starts_with("accumulatedPastEx"));
    if workload.holds("Admitted") {
        return workload.holds("Evicted").then(|| changed_at(workload, "Evicted"));
    }
    (has_run && workload.condition("Admitted").is_some()).then(|| changed_at(workload, "Admitted"))
}

pub fn was_evicted_by_worker(workload: &Json) -> bool {
    workload.condition("Evicted").is_some_and(|it| it.text(&["message"]).contains("evicted on worker"))
}

fn open_checks(workload: &Json) -> impl Iterator<Item = &Json> {
    workload.items(&["status", "admissionChecks"]).filter(|check| check["state"] != "Ready")
}

/// What Kueue itself says of a Workload as it stands.
pub fn kueue_message(workload: &Json) -> Option<String> {
    let said = |condition| workload.condition(condition).map_or("", |it| it.text(&["message"])).to_owned();
    let message = if workload.holds("Finished") {
        said("Finished")
    } else if workload.holds("QuotaReserved") {
        listed(open_checks(workload).map(|check| check.text(&["message"])).filter(|it| !it.is_empty()), usize::MAX)
    } else {
        said("QuotaReserved")
    };
    (!message.is_empty()).then_some(message)
}

/// Whether Kueue takes the job in at all. Nothing if it has done so, or would.
pub fn intake(scene: &Scene) -> Option<Finding> {
    let (draft, Place { view, .. }, namespace) = (scene.draft.as_ref()?, &scene.home, &scene.job.namespace);
    if draft.has_ended {
        return Some(Finding::new(Reason::Finished, "It has ended, and has no Workload."));
    }
    if view.sees(Hidden::Namespace) && !view.setup.namespaces.contains_key(namespace) {
        let finding = Finding::new(Reason::NoLocalQueue, format!("The namespace {namespace} does not exist."));
        return Some(finding.until("in a namespace that has a LocalQueue"));
    }
    if let Some((cause, fix)) = unmanaged(scene) {
        let finding =
            |outcome| Finding::new(Reason::NotManaged, format!("Kueue does not manage it: {cause}. {outcome}"));
        let is_sure = view.sees(Hidden::Configuration);
        return Some(match draft.is_suspended {
            true => Finding { is_sure, ..finding("It is suspended, and nothing will resume it.").fixed_by(fix) },
            false => Finding { is_sure, ..finding("It runs outside any quota.").passing() },
        });
    }
    if let Some(class) = &draft.missing_class {
        let finding = Finding::new(Reason::NoPriorityClass, format!("It names {class}, which does not exist."));
        return Some(finding.until(format!("when {class} exists")));
    }
    if scene.stage == Stage::WithoutWorkload {
        let finding = Finding::new(Reason::Unknown, "Kueue has made no Workload for it. The job's events may say why.");
        return Some(finding.until("when Kueue's controller runs and accepts the job"));
    }
    draft.unreadable.map(|cause| Finding::new(Reason::Unknown, format!("Its size is not known: {cause}.")))
}

/// Why Kueue leaves the job alone, as a clause, and what would change that.
fn unmanaged(scene: &Scene) -> Option<(String, Step)> {
    let (kind, view) = (&scene.draft.as_ref()?.kind, &scene.home.view);
    let names_queue = !scene.home.local_queue().is_empty();
    let unlabelled = || (format!("it has no label {QUEUE_LABEL}"), fixes::another_queue(scene));
    let Some(kueue) = &view.setup.kueue else { return (!names_queue).then(unlabelled) };
    let framework = frameworks::of_kind(kind.group(), &kind.name)?;
    let is_listed = if framework.name == frameworks::POD { kueue.jobs.plain_pods } else { kueue.jobs.has(framework) };
    let labels = view.setup.labels_of(&scene.job.namespace);
    if !is_listed {
        let fix = Step::other(format!("when integrations.frameworks lists {}", framework.name));
        Some((format!("integrations.frameworks lacks {}", framework.name), fix))
    } else if view.sees(Hidden::Namespace) && !kueue.jobs.covers(&labels, true) {
        let fix = Step::other("in a namespace that Kueue manages");
        Some((format!("managedJobsNamespaceSelector leaves out {}", scene.job.namespace), fix))
    } else {
        (!names_queue && !kueue.jobs.covers(&labels, false)).then(unlabelled)
    }
}

/// Nothing for a Workload that stands in line for quota.
pub fn of_status(scene: &Scene, place: &Place, workload: &Json) -> Option<Finding> {
    if let Some(finished) = workload.condition("Finished").filter(|it| it["status"] == "True") {
        let outcome = match finished.text(&["reason"]) {
            "Succeeded" => "It succeeded.".to_owned(),
            "Failed" => "It failed.".to_owned(),
            reason => format!("Its Workload was finished, as {reason}."),
        };
        return Some(Finding::new(Reason::Finished, outcome));
    }
    if workload["spec"]["active"] == false {
        let reason = workload.condition("Evicted").map_or("", |it| it.text(&["reason"]));
        let target = workload.condition("DeactivationTarget").filter(|it| it["status"] == "True");
        let cause = reason.strip_prefix("DeactivatedDueTo").or(target.map(|it| it.text(&["reason"])));
        if cause == Some("MaximumExecutionTimeExceeded") {
            let limit = span(workload["spec"]["maximumExecutionTimeSeconds"].as_i64().unwrap_or_default());
            let message = format!("Kueue has deactivated it, since it ran for longer than its limit of {limit}.");
            let clause = "if it is submitted with more in the label kueue.x-k8s.io/max-exec-time-seconds";
            return Some(Finding::new(Reason::Deactivated, message).until(clause));
        }
        let message = match cause {
            Some(cause) => format!("Kueue has deactivated it, for {cause}."),
            None => "It is deactivated: its Workload has spec.active set to false.".to_owned(),
        };
        let clause = format!("with spec.active = true on Workload {}", workload.text(&["metadata", "name"]));
        let fix = fixes::patch(
            place,
            "Workload",
            workload,
            vec![fixes::add_operation(workload, &["spec", "active"], json!(true))],
            clause,
        );
        return Some(Finding::new(Reason::Deactivated, message).fixed_by(fix));
    }
    if workload.holds("QuotaReserved") && !workload.holds("Evicted") {
        let queue = workload.text(&["status", "admission", "clusterQueue"]);
        let finding = if workload.holds("Admitted") {
            admitted(scene, workload, queue)
        } else {
            reserved(scene, place, workload)
        };
        return Some(Finding { queue: Some(queue.to_owned()), ..finding });
    }
    let until = time(workload.at(&["status", "requeueState", "requeueAt"]).as_str());
    if until > scene.now {
        let left = span(until - scene.now);
        let wait =
            Step { action: Action::Wait { until: stamp(until) }, message: format!("in {left}, when its backoff ends") };
        return Some(
            Finding::new(Reason::Backoff, format!("After its eviction, Kueue keeps it out of line for {left} more."))
                .fixed_by(wait),
        );
    }
    let job = record(workload)?;
    let gates = workload.text(&["metadata", "annotations", "kueue.x-k8s.io/admission-gated-by"]);
    Some(match job.standing {
        Standing::Gated if place.view.setup.gates().admission_gated_by => {
            Finding::new(Reason::Gated, format!("Its admission is gated by {gates}."))
                .until(format!("when {gates} lifts its gate"))
        }
        Standing::OnHold => {
            Finding::new(Reason::Gated, "Its owner asks for no pods now.").until("when it is scaled up")
        }
        Standing::AwaitsPods => Finding::new(Reason::PodsPending, "Some pods of its group have failed or are missing.")
            .until("when those pods are made again"),
        _ => return None,
    })
}

fn admitted(scene: &Scene, workload: &Json, queue: &str) -> Finding {
    let is_unready = workload.condition("PodsReady").is_some_and(|ready| ready["status"] == "False");
    let pods = &scene.pending_pods;
    let message = match pods.iter().find(|(_, said)| !said.is_empty()).or(pods.first()) {
        Some((name, said)) => {
            let first = if said.is_empty() { format!("{name} gives no cause.") } else { format!("{name}: {said}") };
            format!("Kueue has admitted it, and it has {} pending. {first}", counted(pods.len(), "pod"))
        }
        None if is_unready => "Kueue has admitted it, and its pods are not ready.".to_owned(),
        None => {
            let assignments = workload.items(&["status", "admission", "podSetAssignments"]);
            let flavors = assignments.flat_map(|it| it.entries(&["flavors"])).filter_map(|(_, flavor)| flavor.as_str());
            let flavors = listed(BTreeSet::from_iter(flavors), usize::MAX);
            let on = if flavors.is_empty() { flavors } else { format!(", on {flavors}") };
            let finding = Finding::new(Reason::Admitted, format!("It holds quota in {queue}{on}.")).passing();
            return Finding { is_sure: !scene.are_pods_unread, ..finding };
        }
    };
    Finding::new(Reason::PodsPending, message).until("when Kubernetes has placed and started its pods")
}

/// It holds quota, and awaits its checks.
fn reserved(scene: &Scene, place: &Place, workload: &Json) -> Finding {
    let open: Vec<_> = open_checks(workload).map(|check| check.text(&["name"])).collect();
    // A user who may not read the checks can tell MultiKueue's by the copies that it has made.
    let has_copies = std::ptr::eq(place, &scene.home) && scene.workers.iter().any(|worker| !worker.workload.is_null());
    let is_dispatch = |check: &&str| place.is_multikueue(check) || (has_copies && open.len() == 1);
    if open.is_empty() {
        let finding =
            Finding::new(Reason::Unknown, "It holds quota and has passed its checks, and Kueue has yet to admit it.");
        return finding.until("when Kueue has placed it on nodes");
    }
    if open.iter().all(is_dispatch) {
        return Finding::new(Reason::AdmissionCheck, "It holds quota here, and waits for a worker to admit it.")
            .passing();
    }
    let checks = listed(open.iter().filter(|check| !is_dispatch(check)), usize::MAX);
    Finding::new(Reason::AdmissionCheck, format!("It holds quota, and waits for the AdmissionCheck {checks}."))
        .until(format!("when the AdmissionCheck {checks} passes"))
}

/// All that can be said where the queues cannot be read.
pub fn by_kueues_word(place: &Place, workload: &Json) -> Finding {
    let local = place.view.object("LocalQueue", workload.text(&["spec", "queueName"]));
    if let Some(local) = local.filter(|local| local.condition("Active").is_some_and(|it| it["status"] == "False")) {
        let queue = local.text(&["spec", "clusterQueue"]);
        let message = format!("By its LocalQueue's status, ClusterQueue {queue} is missing, inactive or held.");
        return Finding::new(Reason::QueueInactive, message).until(format!("when ClusterQueue {queue} admits again"));
    }
    let said = kueue_message(workload).unwrap_or_default();
    match TELLING_WORDS.iter().find(|(words, ..)| said.contains(words)) {
        Some((_, reason, cause, until)) => {
            Finding { is_sure: false, ..Finding::new(*reason, format!("By Kueue's message, {cause}.")).until(*until) }
        }
        None if is_new(workload) => {
            Finding::new(Reason::Unknown, "Whether it has room cannot be told from what you may read.")
        }
        None => Finding::new(Reason::Unknown, "Why it waits cannot be told from what you may read."),
    }
}

/// The job's last eviction. Kueue keeps its time only until the job has quota again.
pub fn eviction(scene: &Scene) -> Option<Eviction> {
    let workload = &scene.home.workload;
    let (condition, counts) =
        (workload.condition("Evicted")?, workload.items(&["status", "schedulingStats", "evictions"]));
    let (is_current, when) = (condition["status"] == "True", changed_at(workload, "Evicted"));
    // A manager soon gives a job quota again, and it still waits for a worker.
    let at = if is_current { Some(when) } else { stopped_at(workload) };
    let event = scene.worker_eviction.as_ref().map(|(_, event)| event);
    let said = event.unwrap_or(condition).text(&["message"]).trim_start_matches("Previously: ");
    let reason = match counts.as_slice() {
        _ if let Some(event) = event => event.text(&["reason"]).trim_start_matches(EVICTION_EVENT),
        _ if is_current => condition.text(&["reason"]),
        _ if said.starts_with("Preempted") => "Preempted",
        [only] => only.text(&["reason"]),
        _ => "",
    };
    let uid = said.split_once("(UID: ").and_then(|(_, rest)| rest.split([',', ')']).next());
    let by = [&scene.home].into_iter().chain(&scene.workers).find_map(|place| {
        let preemptor = place.view.workloads.iter().find(|other| Some(&*other.uid) == uid)?;
        scene.jobs_of(place, &[&**preemptor]).pop()
    });
    let cause = match (reason, &by) {
        (_, Some(job)) => format!(", to make room for {job}"),
        ("Preempted", None) => ", to make room for another job".to_owned(),
        ("PodsReadyTimeout", _) => ", since its pods were not ready in time".to_owned(),
        ("ClusterQueueStopped" | "LocalQueueStopped", _) => ", since its queue was drained".to_owned(),
        ("AdmissionCheck", _) if was_evicted_by_worker(workload) => ", by the worker that ran it".to_owned(),
        ("AdmissionCheck", _) => ", by an AdmissionCheck".to_owned(),
        ("NodeFailures", _) => ", since nodes failed under it".to_owned(),
        _ if reason.starts_with("Deactivated") => ", since it was deactivated".to_owned(),
        _ => String::new(),
    };
    let count = counts.filter_map(|it| it["count"].as_u64()).sum::<u64>().max(1);
    let on = scene.worker_eviction.as_ref().map(|(worker, _)| format!(" on {worker}")).unwrap_or_default();
    let mut message = match at {
        Some(at) => format!("It was evicted{on} {} ago{cause}.", span(scene.now - at)),
        None => format!("It was evicted{on}{cause}, and got quota again {} ago.", span(scene.now - when)),
    };
    if count > 1 {
        message += &format!(" It has been evicted {count} times.");
    }
    let (at, before) = (at.map(stamp), at.is_none().then(|| stamp(when)));
    Some(Eviction { at, before, reason: reason.to_owned(), count, by, message, kueue_message: said.to_owned() })
}
