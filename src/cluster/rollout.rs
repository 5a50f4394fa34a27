//! How far a Deployment has got, and why it goes no further.

use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::apps::v1::{DaemonSetStatus, DeploymentStatus, StatefulSetStatus};
use k8s_openapi::api::core::v1::{ContainerStatus, PodCondition, PodStatus};
use serde::de::DeserializeOwned;
use serde_json::Value as Json;

use super::{Cluster, Detail, Error, Kind, Live, ObjectId, Query, View};
use crate::syntax::json::Lookup;

/// How long a container that cannot be pulled or set up gets, when its status does not say whether that will pass. A
/// kubelet tries a pull again after 10 seconds and after 30.
const FOR_UNEXPLAINED: Duration = Duration::from_secs(45);

pub const REVISION: &str = "deployment.kubernetes.io/revision";

pub enum Progress {
    Done,
    Waiting(Obstacle),
    Failed(Obstacle),
}

impl Progress {
    /// Whether a container has failed to start, for good or not.
    pub fn is_stuck(&self) -> bool {
        matches!(self, Self::Failed(_) | Self::Waiting(Obstacle { grace: Some(_), .. }))
    }
}

pub struct Obstacle {
    pub reason: String,
    /// How long it may last before it counts as a failure. With `None`, only the timeout ends the wait.
    pub grace: Option<Duration>,
    /// Set if only another resource can remove it: how long to wait once none is at work.
    pub patience: Option<Duration>,
    /// The pod and container whose log tells more.
    culprit: Option<(Arc<Live>, String)>,
}

impl From<String> for Obstacle {
    fn from(reason: String) -> Self {
        Self { reason, grace: None, patience: None, culprit: None }
    }
}

impl Obstacle {
    pub fn with_grace(self, grace: Duration) -> Self {
        Self { grace: Some(grace), ..self }
    }

    pub fn with_patience(self, patience: Duration) -> Self {
        Self { patience: Some(patience), ..self }
    }

    /// The reason, and the container's last log lines if there are any to be had.
    pub async fn explain(self, cluster: &Cluster) -> String {
        let Some((pod, container)) = &self.culprit else { return self.reason };
        for previous in [false, true] {
            if let Some(log) =
                cluster.log_tail(pod, container, previous).await.ok().filter(|log| !log.trim().is_empty())
            {
                let lines: String = last_words(&log).iter().map(|line| format!("\n  {line:.800}")).collect();
                return format!("{}\n\nIts last log lines:{lines}", self.reason);
            }
        }
        self.reason
    }
}

/// The last ten lines of a log. A Go program gives the cause before its usage or its goroutines, so those are left out.
fn last_words(log: &str) -> Vec<&str> {
    let mut lines: Vec<_> = log.lines().collect();
    let is_appendix = |line: &&str| line.starts_with("Usage of ") || line.starts_with("goroutine ");
    lines.truncate(lines.iter().position(is_appendix).filter(|start| *start > 0).unwrap_or(lines.len()));
    lines.split_off(lines.len().saturating_sub(10))
}

/// An object's status, which is empty until its controller has written one.
pub fn status<T: DeserializeOwned + Default>(object: &Json) -> T {
    T::deserialize(object.at(&["status"])).unwrap_or_default()
}

/// What a Deployment's, StatefulSet's or DaemonSet's own status says is still to do.
pub fn unfinished(workload: &Json) -> Option<String> {
    if !is_acted_on(workload) {
        return Some("its latest change has not been acted on".to_owned());
    }
    let replicas = workload.at(&["spec", "replicas"]).as_i64().unwrap_or(1);
    let (wanted, all, updated, ready) = match workload.text(&["kind"]) {
        "DaemonSet" => {
            let set: DaemonSetStatus = status(workload);
            (set.desired_number_scheduled.into(), None, set.updated_number_scheduled, set.number_available)
        }
        "StatefulSet" => {
            let set: StatefulSetStatus = status(workload);
            (replicas, Some(set.replicas), set.updated_replicas, set.available_replicas)
        }
        _ => {
            let deployment: DeploymentStatus = status(workload);
            (replicas, deployment.replicas, deployment.updated_replicas, deployment.available_replicas)
        }
    };
    let [all, updated, ready] = [all, updated, ready].map(|count| i64::from(count.unwrap_or(0)));
    // The pods below a StatefulSet's partition keep their revision.
    let kept = workload.at(&["spec", "updateStrategy", "rollingUpdate", "partition"]).as_i64().unwrap_or(0);
    if updated.saturating_add(kept) < wanted.max(all) {
        Some("it has not finished restarting".to_owned())
    } else {
        (ready < wanted).then(|| format!("{ready} of {wanted} pods are ready"))
    }
}

/// The pods that a Deployment selects.
pub fn pods_of(deployment: &Json) -> Query {
    selected(deployment, Kind::pod(), Detail::Full)
}

fn selected(deployment: &Json, kind: Kind, detail: Detail) -> Query {
    let labels = deployment.entries(&["spec", "selector", "matchLabels"]);
    let labels: Vec<_> = labels.map(|(key, value)| format!("{key}={}", value.text(&[]))).collect();
    let namespace = deployment.at(&["metadata", "namespace"]).as_str().unwrap_or("default");
    Query::new(kind, detail).in_namespace(Some(namespace)).labelled(labels.join(","))
}

/// Done means that the new pods are ready and the old ones gone.
pub async fn progress(cluster: &Cluster, id: &ObjectId) -> Result<Progress, Error> {
    let Some(deployment) = cluster.get_by_id(&Kind::deployment(), id).await? else {
        return Ok(Progress::Failed("someone has deleted it".to_owned().into()));
    };
    let json = deployment.json();
    // Until the change is acted on, the "current" pods are the ones that it replaces.
    if let Some(reason) = unfinished(&json).filter(|_| !is_acted_on(&json)) {
        return Ok(Progress::Waiting(reason.into()));
    }
    let (sets, pods) = (selected(&json, Kind::replica_set(), Detail::Metadata), pods_of(&json));
    let (sets, pods) = futures::try_join!(cluster.list(&sets, View::Fresh), cluster.list(&pods, View::Fresh))?;
    let (current, former): (Vec<_>, Vec<_>) = sets
        .iter()
        .filter(|set| set.is_child_of(&deployment))
        .partition(|set| set.annotation(REVISION) == deployment.annotation(REVISION));
    let belongs = |pod: &Live, sets: &[&Arc<Live>]| sets.iter().any(|set| pod.is_child_of(set));
    let Some(reason) = unfinished(&json) else {
        let lingering = pods.iter().find(|pod| belongs(pod, &former) && is_running(pod));
        return Ok(lingering.map_or(Progress::Done, |pod| {
            Progress::Waiting(format!("the old pod {} is still shutting down", pod.id.name).into())
        }));
    };
    if json.at(&["spec", "paused"]) == true {
        return Ok(Progress::Failed("its rollout is paused; `kubectl rollout resume` goes on".to_owned().into()));
    }
    let troubles = pods.iter().filter(|pod| belongs(pod, &current) && !pod.is_terminating()).filter_map(trouble);
    let cannot_create = json.condition("ReplicaFailure").map(|failure| failure.text(&["message"]).to_owned());
    let worst = troubles.max_by_key(|progress| (matches!(progress, Progress::Failed(_)), progress.is_stuck()));
    Ok(worst.unwrap_or_else(|| Progress::Waiting(cannot_create.unwrap_or(reason).into())))
}

/// Whether a Deployment is moving to a new form, as opposed to having lost a pod, been paused or run out of time.
pub fn is_under_way(deployment: &Json) -> bool {
    let is_moving = |it: &Json| it["status"] == "True" && it["reason"] != "NewReplicaSetAvailable";
    !is_acted_on(deployment) || deployment.condition("Progressing").is_some_and(is_moving)
}

fn is_acted_on(workload: &Json) -> bool {
    let number = |path| workload.at(path).as_i64().unwrap_or(0);
    number(&["status", "observedGeneration"]) >= number(&["metadata", "generation"])
}

/// Whether an event of a Deployment or its pod may bring its rollout to an end, or show what holds it up.
pub fn is_decisive(event: &Json) -> bool {
    let object = event.at(&["object"]);
    match object.text(&["kind"]) {
        _ if event.text(&["type"]) == "DELETED" => true,
        "Deployment" => {
            unfinished(object).is_none()
                || object.at(&["spec", "paused"]) == true
                || object.condition("ReplicaFailure").is_some()
        }
        "Pod" => {
            let pod = status(object);
            has_ended(&pod) || unmet(&pod, "PodScheduled").is_some() || containers(&pod).any(|one| fault(one).is_some())
        }
        _ => true,
    }
}

fn containers(pod: &PodStatus) -> impl Iterator<Item = &ContainerStatus> {
    pod.init_container_statuses.iter().chain(&pod.container_statuses).flatten()
}

fn has_ended(pod: &PodStatus) -> bool {
    matches!(pod.phase.as_deref(), Some("Failed" | "Succeeded"))
}

fn unmet<'a>(pod: &'a PodStatus, kind: &str) -> Option<&'a PodCondition> {
    pod.conditions.iter().flatten().find(|condition| condition.type_ == kind && condition.status != "True")
}

/// Why a container does not start, and for how long that may be so.
fn fault(container: &ContainerStatus) -> Option<(String, Duration)> {
    let waiting = container.state.as_ref()?.waiting.as_ref()?;
    let (reason, message) = (waiting.reason.as_deref()?, waiting.message.as_deref().unwrap_or_default());
    Some((format!("{reason}: {message}"), grace(reason, message)?))
}

/// A pod that is long overdue for deletion is on a node that is gone.
pub fn is_running(pod: &Live) -> bool {
    let due = pod.metadata.deletion_timestamp.as_ref().and_then(|time| time.parse::<Timestamp>().ok());
    due.is_none_or(|due| Timestamp::now().duration_since(due) < SignedDuration::from_secs(30))
        && !has_ended(&status(&pod.json()))
}

fn trouble(pod: &Arc<Live>) -> Option<Progress> {
    let (status, name) = (status(&pod.json()), &pod.id.name);
    let blame = |container: Option<&ContainerStatus>, reason: String| Obstacle {
        culprit: container.map(|container| (pod.clone(), container.name.clone())),
        ..reason.into()
    };
    if let Some((container, (why, grace))) = containers(&status).find_map(|one| Some((one, fault(one)?))) {
        let mut reason = format!("pod {name} is in {why}");
        if let Some(ended) = container.last_state.as_ref().and_then(|state| state.terminated.as_ref()) {
            let how = ended.reason.as_deref().unwrap_or_default();
            reason += &format!(" (it last ended with {how}, exit code {})", ended.exit_code);
        }
        let obstacle = blame(Some(container), reason).with_grace(grace);
        return Some(if grace.is_zero() { Progress::Failed(obstacle) } else { Progress::Waiting(obstacle) });
    }
    let condition = unmet(&status, "PodScheduled").or(unmet(&status, "Ready"))?;
    let [why, message] = [&condition.reason, &condition.message].map(|text| text.as_deref().unwrap_or_default());
    let reason = format!("pod {name} is not ready: {why} {message}").trim_end_matches([' ', ':']).to_owned();
    Some(Progress::Waiting(blame(containers(&status).find(|container| !container.ready), reason)))
}

/// How long a container may wait for this reason, or `None` if the reason is no fault. A kubelet gives one reason for
/// every failed pull, so only the registry's words tell a missing image from a busy registry.
fn grace(reason: &str, message: &str) -> Option<Duration> {
    const MISSING: [&str; 5] =
        ["code = notfound", ": not found", "manifest unknown", "name unknown", "no match for platform"];
    const PASSING: [&str; 10] = [
        "too many requests",
        "toomanyrequests",
        "qps exceeded",
        "timeout",
        "deadline exceeded",
        "connection reset",
        "unexpected eof",
        "internal server error",
        "bad gateway",
        "service unavailable",
    ];
    // The image's name is in quotes, and may hold any word.
    let words = message.split('"').step_by(2).collect::<String>().to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| words.contains(phrase));
    match reason {
        "ErrImagePull" | "ImagePullBackOff" if says(&PASSING) => Some(Duration::MAX),
        "ErrImagePull" | "ImagePullBackOff" if says(&MISSING) => Some(Duration::ZERO),
        "ErrImagePull" | "ImagePullBackOff" | "CreateContainerConfigError" => Some(FOR_UNEXPLAINED),
        "CrashLoopBackOff" | "ErrImageNeverPull" | "InvalidImageName" => Some(Duration::ZERO),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_an_end_or_an_obstacle_wakes_the_waiter() {
        let deployment = |ready| json!({"kind": "Deployment", "status": {"replicas": 1, "updatedReplicas": 1, "availableReplicas": ready}});
        let pod = |reason| json!({"kind": "Pod", "status": {"containerStatuses": [{"state": {"waiting": {"reason": reason}}}]}});
        for (kind, object, expected) in [
            ("MODIFIED", deployment(0), false),
            ("MODIFIED", deployment(1), true),
            ("ADDED", pod("ContainerCreating"), false),
            ("MODIFIED", pod("CrashLoopBackOff"), true),
            ("MODIFIED", pod("ErrImagePull"), true),
            ("DELETED", pod(""), true),
            ("ERROR", json!({"kind": "Status"}), true),
        ] {
            assert_eq!(is_decisive(&json!({"type": kind, "object": object})), expected, "{kind} {object}");
        }
    }

    #[test]
    fn a_stateful_set_is_ready_once_the_pods_above_its_partition_are_updated() {
        for (partition, updated, expected) in [(2, 1, true), (2, 0, false), (0, 2, false), (5, 0, true)] {
            let spec = json!({"replicas": 3, "updateStrategy": {"rollingUpdate": {"partition": partition}}});
            let status = json!({"replicas": 3, "updatedReplicas": updated, "availableReplicas": 3});
            assert_eq!(unfinished(&json!({"kind": "StatefulSet", "spec": spec, "status": status})).is_none(), expected);
        }
    }

    #[test]
    fn a_log_ends_with_the_cause_of_a_crash() {
        let filler = "  more\n".repeat(140);
        for (log, last, count) in [
            (
                format!("flag provided but not defined: -x\nUsage of /manager:\n{filler}"),
                "flag provided but not defined: -x",
                1,
            ),
            (format!("{filler}panic: nil map\ngoroutine 1 [running]:\n{filler}"), "panic: nil map", 10),
            (format!("{filler}cannot listen"), "cannot listen", 10),
        ] {
            let lines = last_words(&log);
            assert_eq!((lines.last(), lines.len()), (Some(&last), count));
        }
    }

    #[test]
    fn a_pull_is_waited_for_unless_the_image_does_not_exist() {
        let (never, briefly, always) = (Some(Duration::ZERO), Some(FOR_UNEXPLAINED), Some(Duration::MAX));
        for (reason, message, expected) in [
            ("ErrImagePull", r#"rpc error: code = NotFound desc = failed to resolve "r/a:1": r/a:1: not found"#, never),
            ("ImagePullBackOff", r#"Back-off pulling image "r/timeout:1": ErrImagePull: manifest unknown"#, never),
            ("ErrImagePull", r#"failed to copy "r/a:1": unexpected status code: 429 Too Many Requests"#, always),
            ("ErrImagePull", "pull QPS exceeded", always),
            ("ErrImagePull", "dial tcp: i/o timeout", always),
            ("ErrImagePull", "pull access denied, repository does not exist or may require authorization", briefly),
            ("ImagePullBackOff", r#"Back-off pulling image "r/a:1""#, briefly),
            ("CreateContainerConfigError", r#"secret "s" not found"#, briefly),
            ("CrashLoopBackOff", "", never),
            ("ContainerCreating", "", None),
        ] {
            assert_eq!(grace(reason, message), expected, "{reason}: {message}");
        }
    }
}
