//! From the name that a user typed to a job's Workloads on one cluster.

use std::collections::BTreeSet;
use std::str::FromStr;

use futures::future::try_join_all;
use serde_json::Value as Json;

use crate::cluster::{Cluster, Detail, Error, Kind, Query, Recency, group_of};
use crate::kueue::{frameworks, lifecycle, selector};
use crate::snapshot::objects::{get, if_permitted, list, served};
use crate::syntax::json::Lookup;
use crate::syntax::suggest;

/// Jobs and JobSets, which are asked for before any Workload is listed.
const COMMON_KINDS: usize = 2;

/// How far up a pod's owners its job is looked for.
const MOST_OWNERS: usize = 4;

/// `[NAMESPACE/[KIND/]]NAME`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JobPath {
    pub(super) namespace: Option<String>,
    pub(super) kind: Option<String>,
    pub(super) name: String,
}

/// What one cluster has under a name.
pub(super) enum Found {
    Workloads(Vec<Json>),
    WithoutWorkload(Json),
    /// The kinds of the jobs that share the name.
    Several(Vec<String>),
}

/// A cluster has nothing under a name.
pub(super) struct Absent {
    /// The names of the namespace's other Workloads and their jobs, as far as the path allows their kinds.
    pub others: BTreeSet<String>,
}

impl FromStr for JobPath {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts: Vec<_> = text.split('/').map(str::to_owned).collect();
        let (namespace, kind, name) = match &parts[..] {
            _ if parts.iter().any(|part| ["", ".", ".."].contains(&part.as_str())) => (None, None, None),
            [name] => (None, None, Some(name)),
            [namespace, name] => (Some(namespace), None, Some(name)),
            [namespace, kind, name] => (Some(namespace), Some(kind), Some(name)),
            _ => (None, None, None),
        };
        let name = name.ok_or("write NAMESPACE/NAME, or NAMESPACE/KIND/NAME")?.clone();
        Ok(Self { namespace: namespace.cloned(), kind: kind.cloned(), name })
    }
}

impl JobPath {
    fn allows(&self, kind: &str) -> bool {
        self.kind.as_ref().is_none_or(|own| own.eq_ignore_ascii_case(kind))
    }

    pub(super) async fn search(&self, cluster: &Cluster, namespace: &str) -> Result<Result<Found, Absent>, Error> {
        let kind = workload_kind(cluster).await?;
        if self.allows(&kind.name)
            && let Some(workload) = if_permitted(get(cluster, &kind, Some(namespace), &self.name).await)?.flatten()
        {
            return Ok(Ok(Found::Workloads(vec![workload])));
        }
        let (common, rare) = frameworks::ALL.split_at(COMMON_KINDS);
        let (mut jobs, mut others) = (self.jobs(cluster, namespace, common).await?, BTreeSet::new());
        if jobs.is_empty() {
            let owned = workloads_where(cluster, namespace, |workload| {
                others.extend(self.other_names(workload).map(str::to_owned));
                jobs_of(workload).any(|(kind, name)| self.allows(kind) && name == self.name)
            });
            let owned = owned.await?;
            if !owned.is_empty() {
                return Ok(Ok(Found::Workloads(owned)));
            }
            jobs = self.jobs(cluster, namespace, rare).await?;
        }
        Ok(match <[Json; 1]>::try_from(jobs) {
            Ok([job]) => Ok(of_job(cluster, namespace, job).await?),
            Err(jobs) if jobs.is_empty() => Err(Absent { others }),
            Err(jobs) => Ok(Found::Several(jobs.iter().map(|job| job.text(&["kind"]).to_owned()).collect())),
        })
    }

    /// The names by which a path of this kind would find a Workload, but for its own.
    fn other_names<'a>(&self, workload: &'a Json) -> impl Iterator<Item = &'a str> {
        let names = jobs_of(workload).chain([("Workload", workload.text(&["metadata", "name"]))]);
        names.filter(|(kind, name)| self.allows(kind) && *name != self.name).map(|(_, name)| name)
    }

    /// A sentence, with a leading space, if one of the names is near this one.
    pub(super) fn hint(&self, others: &BTreeSet<String>) -> String {
        suggest::did_you_mean(&self.name, others.iter().map(String::as_str)).unwrap_or_default()
    }

    async fn jobs(
        &self,
        cluster: &Cluster,
        namespace: &str,
        frameworks: &[frameworks::Framework],
    ) -> Result<Vec<Json>, Error> {
        let kinds = frameworks.iter().map(frameworks::Framework::job_kind).filter(|kind| self.allows(&kind.name));
        let gets =
            kinds.map(|kind| async move { if_permitted(get(cluster, &kind, Some(namespace), &self.name).await) });
        Ok(try_join_all(gets).await?.into_iter().flatten().flatten().collect())
    }
}

pub(super) async fn workload_kind(cluster: &Cluster) -> Result<Kind, Error> {
    let served = served(cluster, &lifecycle::kind("Workload")).await?.into_iter().next();
    served.ok_or_else(|| Error::Unusable("Kueue is not installed there".to_owned()))
}

pub(super) fn owners(object: &Json) -> std::slice::Iter<'_, Json> {
    object.items(&["metadata", "ownerReferences"])
}

/// The kind and name of each job that a Workload belongs to.
fn jobs_of(workload: &Json) -> impl Iterator<Item = (&str, &str)> {
    let notes = workload.at(&["metadata", "annotations"]);
    let noted = notes.text(&["kueue.x-k8s.io/job-owner-gvk"]).split_once(", Kind=");
    let noted = noted.map(|(_, kind)| (kind, notes.text(&["kueue.x-k8s.io/job-owner-name"])));
    // A manager's copy has no owner. Its name is the job's kind, the job's name and a hash.
    let is_copy = workload.at(&["metadata", "labels", "kueue.x-k8s.io/multikueue-origin"]).is_string();
    let of_copy = if is_copy { workload.text(&["metadata", "name"]).rsplit_once('-') } else { None };
    let of_copy = of_copy.and_then(|(name, _)| name.split_once('-'));
    owners(workload).map(|owner| (owner.text(&["kind"]), owner.text(&["name"]))).chain(noted).chain(of_copy)
}

async fn workloads_where(
    cluster: &Cluster,
    namespace: &str,
    mut is_chosen: impl FnMut(&Json) -> bool,
) -> Result<Vec<Json>, Error> {
    let mut found = Vec::new();
    let keep = |workload: Json| found.extend(is_chosen(&workload).then_some(workload));
    cluster.scan(&lifecycle::query("Workload").in_namespace(Some(namespace)), keep).await?;
    Ok(found)
}

/// The Workloads of a job, or of the job that it is a part of.
async fn of_job(cluster: &Cluster, namespace: &str, mut job: Json) -> Result<Found, Error> {
    for _ in 0..MOST_OWNERS {
        let is_job = |owner: &&Json| {
            owner["controller"] == true
                && frameworks::of_kind(group_of(owner.text(&["apiVersion"])), owner.text(&["kind"])).is_some()
        };
        let Some(owner) = owners(&job).find(is_job) else { break };
        let kind = Kind::new(owner.text(&["apiVersion"]), owner.text(&["kind"]));
        let Some(parent) = if_permitted(get(cluster, &kind, Some(namespace), owner.text(&["name"])).await)?.flatten()
        else {
            break;
        };
        job = parent;
    }
    let query = lifecycle::query("Workload").in_namespace(Some(namespace));
    let labelled = query.labelled(format!("kueue.x-k8s.io/job-uid={}", job.text(&["metadata", "uid"])));
    let mut workloads = Vec::new();
    cluster.select(&labelled, None, &mut Recency::Latest, |workload| workloads.push(workload)).await?;
    if workloads.is_empty() {
        // The Workloads of a Deployment belong to its pods.
        let labels =
            job.entries(&["spec", "selector", "matchLabels"]).map(|(key, value)| format!("{key}={}", value.text(&[])));
        let query = Query::new(Kind::pod(), Detail::Metadata)
            .in_namespace(Some(namespace))
            .labelled(Vec::from_iter(labels).join(","));
        let mut pods =
            if job["kind"] == "Deployment" { list(cluster, query).await?.unwrap_or_default() } else { Vec::new() };
        pods.retain(|pod| {
            let labels =
                pod.entries(&["metadata", "labels"]).map(|(key, value)| (key.clone(), value.text(&[]).to_owned()));
            selector::matches(job.at(&["spec", "selector"]), &labels.collect())
        });
        let is_chosen = |(kind, name): (&str, &str)| {
            (job["kind"] == kind && job["metadata"]["name"] == name)
                || (kind == "Pod" && pods.iter().any(|pod| pod["metadata"]["name"] == name))
        };
        workloads = workloads_where(cluster, namespace, |workload| jobs_of(workload).any(is_chosen)).await?;
    }
    Ok(if workloads.is_empty() { Found::WithoutWorkload(job) } else { Found::Workloads(workloads) })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_misspelt_name_gets_a_near_one_of_its_kind() {
        let owner = json!({"kind": "JobSet", "name": "llama"});
        let workload = json!({"metadata": {"name": "jobset-llama-1a2b3", "ownerReferences": [owner]}});
        for (path, expected) in [
            ("lama", r#" Did you mean "llama"?"#),
            ("ml/jobset/lama", r#" Did you mean "llama"?"#),
            ("jobset-llama-1a2b", r#" Did you mean "jobset-llama-1a2b3"?"#),
            ("ml/Job/lama", ""),
            ("bert", ""),
        ] {
            let path: JobPath = path.parse().unwrap();
            assert_eq!(path.hint(&path.other_names(&workload).map(str::to_owned).collect()), expected, "{path:?}");
        }
    }
}
