//! Keeps what the real Kueue did, for the provider's unit tests to replay. `docs/testing.md` gives the form.

use std::collections::BTreeMap;
use std::path::PathBuf;

use acceptance::prelude::*;

use super::entries;
use crate::common::job::{QUEUE_LABEL, name_in};

/// The kinds that the provider reads, besides the jobs.
pub const KINDS: &str = "AdmissionCheck ClusterQueue Cohort DeviceClass LimitRange LocalQueue MultiKueueCluster \
                         MultiKueueConfig Namespace PriorityClass ProvisioningRequestConfig ResourceFlavor RuntimeClass \
                         Topology WorkloadPriorityClass";

/// What the provider does not read, at any depth.
const UNREAD: &str = "accumulatedPastExecutionTimeSeconds blockOwnerDeletion dnsPolicy enableServiceLinks finalizers \
                      generation image imagePullPolicy kueue.x-k8s.io/job-uid managedFields message \
                      nominatedClusterNames observedGeneration podSetUpdates resourceVersion schedulerName \
                      schedulingStats securityContext selector serviceAccount serviceAccountName \
                      terminationGracePeriodSeconds terminationMessagePath terminationMessagePolicy topologyAssignment \
                      volumeMounts volumes";

/// What sets an object apart from another that is just like it.
const IDENTITY: &str = "creationTimestamp lastTransitionTime uid";

/// All that the provider reads: by cluster, and then by kind and name.
#[derive(Clone)]
pub struct Scene(Value);

pub struct Recording {
    file: PathBuf,
    /// Each with its whole scene.
    lines: Vec<Value>,
}

/// Takes out these keys and the provider's own marks, at any depth.
fn forget(json: &mut Value, keys: &str) {
    match json {
        Value::Object(fields) => {
            let is_listed = |key: &str| keys.split(' ').any(|listed| listed == key) || key.contains("terraform");
            fields.retain(|key, value| !is_listed(key) && !value.is_null());
            fields.values_mut().for_each(|value| forget(value, keys));
        }
        Value::Array(items) => items.iter_mut().for_each(|item| forget(item, keys)),
        _ => {}
    }
}

/// The merge patch from one value to another.
fn patch(from: &Value, to: &Value) -> Value {
    if !from.is_object() || !to.is_object() {
        return to.clone();
    }
    let changed = entries(from).chain(entries(to)).map(|(key, _)| key).filter(|key| from[key] != to[key]);
    changed.map(|key| (key.clone(), patch(&from[key], &to[key]))).collect()
}

fn is_job(key: &str) -> bool {
    key.starts_with("Workload ") || key.starts_with("Job ")
}

/// The unfinished Workloads, named for their jobs, and the Jobs that no Workload stands for.
fn jobs_of(cluster: &Cluster) -> Result<Value> {
    let (mut jobs, mut names) = (json!({}), Vec::new());
    for mut workload in cluster.list("Workload")?.into_iter().filter(|workload| !workload.is("Finished")) {
        let mut name = name_in(workload.at("/spec/podSets/0/template")).to_owned();
        if name.is_empty() {
            continue;
        }
        while !jobs[format!("Workload {name}")].is_null() {
            name += "-too";
        }
        names.push((format!("{}\"", workload.name()), format!("{name}\"")));
        forget(&mut workload["spec"], "metadata");
        forget(&mut workload["metadata"]["ownerReferences"], "uid");
        if let Some(conditions) = workload["status"]["conditions"].as_array_mut() {
            conditions.sort_by_key(|condition| condition.text("/type").to_owned());
        }
        jobs[format!("Workload {name}")] = workload;
    }
    for mut job in cluster.list("Job")? {
        let is_alone = match job.text("/metadata/ownerReferences/0/kind") {
            "" => job["metadata"]["labels"][QUEUE_LABEL].is_null(),
            kind => kind != "JobSet",
        };
        if is_alone {
            forget(&mut job["spec"], "metadata");
            let key = format!("Job {}", job.name());
            jobs[key] = job;
        }
    }
    renamed(&jobs, &names)
}

fn renamed(json: &Value, names: &[(String, String)]) -> Result<Value> {
    Ok(serde_json::from_str(&names.iter().fold(json.to_string(), |text, (from, to)| text.replace(from, to)))?)
}

impl Scene {
    pub fn take(lab: &Lab) -> Result<Self> {
        let is_built_in =
            |name: &str| name == "default" || name.starts_with("kube-") || name.split('-').any(|word| word == "system");
        let clusters = each_at_once(lab.clusters(), |cluster| {
            let mut scene = jobs_of(cluster)?;
            for kind in KINDS.split(' ') {
                for mut object in cluster.list(kind)?.into_iter().filter(|object| !is_built_in(object.name())) {
                    // Two namespaces may each have a LocalQueue of one name.
                    let key = format!("{kind} {}", object.id());
                    forget(&mut object, &format!("{IDENTITY} status"));
                    scene[key] = object;
                }
            }
            for object in scene.as_object_mut().into_iter().flat_map(|objects| objects.values_mut()) {
                (object["apiVersion"], object["kind"]) = (Value::Null, Value::Null);
            }
            forget(&mut scene, UNREAD);
            scene["Configuration"] = eventually_some("Kueue is up", || cluster.loaded_config(Kueue).map(Some))?;
            Ok((cluster.name().to_owned(), scene))
        })?;
        Ok(Self(clusters.into_iter().collect()))
    }

    /// With these jobs under the names of their roles, so that the next job in a role is no change.
    pub fn with_roles(mut self, roles: &BTreeMap<String, String>) -> Result<Self> {
        for (key, object) in self.objects().flatten() {
            if roles.keys().any(|job| key.contains(job)) {
                forget(object, IDENTITY);
            }
        }
        renamed(&self.0, &Vec::from_iter(roles.clone())).map(Self)
    }

    /// Only what is in one namespace or has its name in front, with that name taken out. `round` is in each job's name.
    pub fn of_world(mut self, world: &str, round: &str) -> Result<Self> {
        let is_its =
            |key: &str| key.split_once(' ').is_none_or(|(_, name)| name.split(['-', '/']).next() == Some(world));
        self.objects().for_each(|objects| objects.retain(|key, _| is_its(key)));
        let names = [("-", ""), ("/", "ml/"), ("\"", "ml\"")].map(|(end, to)| (format!("{world}{end}"), to.to_owned()));
        renamed(&self.0, &[&[(format!("{world}-{round}-"), String::new())], &names[..]].concat()).map(Self)
    }

    fn objects(&mut self) -> impl Iterator<Item = &mut serde_json::Map<String, Value>> {
        self.0.as_object_mut().into_iter().flat_map(|clusters| clusters.values_mut()).filter_map(Value::as_object_mut)
    }
}

impl Recording {
    /// Nothing unless `ACCEPTANCE_RECORD` names a file. What the file has is kept, so that steps can be made again singly.
    pub fn start() -> Result<Option<Self>> {
        let Some(file) = std::env::var_os("ACCEPTANCE_RECORD").map(PathBuf::from) else { return Ok(None) };
        let text = if file.exists() { std::fs::read_to_string(&file)? } else { String::new() };
        let (mut scene, mut lines) = (json!({}), Vec::new());
        for line in text.lines() {
            let mut line: Value = serde_json::from_str(line)?;
            json_patch::merge(&mut scene, &line["scene"]);
            line["scene"] = scene.clone();
            lines.push(line);
        }
        Ok(Some(Self { file, lines }))
    }

    /// `line` has a name, the time of the plan, the jobs harmed, and whatever else the replay is to know. It takes the
    /// place of a line of that name.
    pub fn add(&mut self, mut line: Value, mut before: Scene, mut after: Scene) -> Result<()> {
        line["scene"] = before.0.clone();
        before.objects().chain(after.objects()).for_each(|objects| objects.retain(|key, _| !is_job(key)));
        line["change"] = patch(&before.0, &after.0);
        match self.lines.iter_mut().find(|known| known["name"] == line["name"]) {
            Some(known) => *known = line,
            None => self.lines.push(line),
        }
        let (mut text, mut last) = (String::new(), &json!({}));
        for line in &self.lines {
            let mut written = line.clone();
            written["scene"] = patch(last, &line["scene"]);
            text += &format!("{written}\n");
            last = &line["scene"];
        }
        Ok(std::fs::write(&self.file, text)?)
    }
}
