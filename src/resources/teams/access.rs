//! What a team's members may do.

use serde_json::{Value as Json, json};

use super::organisation::{Organisation, Team};
use crate::kueue::frameworks::{self, BATCH_JOB, JOBSET};
use crate::kueue::lifecycle::GROUP;

const RBAC: &str = "rbac.authorization.k8s.io";
const READ: &[&str] = &["get", "list", "watch"];
const SUBMIT: &[&str] = &["create", "delete", "get", "list", "patch", "update", "watch"];

/// What members do with jobs on a cluster.
#[derive(Clone, Copy)]
pub enum Jobs {
    Submit,
    /// The manager sends the jobs here, and their pods and logs are here.
    Read,
}

fn rule(group: &str, resources: &[&str], verbs: &[&str]) -> Json {
    json!({"apiGroups": [group], "resources": resources, "verbs": verbs})
}

fn object(kind: &str, name: &str) -> Json {
    json!({"apiVersion": format!("{RBAC}/v1"), "kind": kind, "metadata": {"name": name}})
}

fn role(name: &str, rules: Vec<Json>) -> Json {
    let mut role = object("ClusterRole", name);
    role["rules"] = rules.into();
    role
}

fn binding(kind: &str, role: &str, subjects: &[Json]) -> Json {
    let mut binding = object(kind, role);
    binding["roleRef"] = json!({"apiGroup": RBAC, "kind": "ClusterRole", "name": role});
    binding["subjects"] = json!(subjects);
    binding
}

impl Team {
    fn subjects(&self) -> Vec<Json> {
        let all = self.groups.iter().map(|name| ("Group", name)).chain(self.users.iter().map(|name| ("User", name)));
        all.map(|(kind, name)| json!({"apiGroup": RBAC, "kind": kind, "name": name})).collect()
    }
}

impl Organisation {
    fn member_role_name(&self) -> String {
        format!("kueue-teams:{}", self.name)
    }

    /// The role that members have in their team's namespaces. Nothing if no team has members.
    pub fn member_role(&self, jobs: Jobs) -> Option<Json> {
        let verbs = match jobs {
            Jobs::Submit => SUBMIT,
            Jobs::Read => READ,
        };
        let names: Vec<&str> = match &self.frameworks {
            Some(names) => names.iter().map(String::as_str).collect(),
            None => vec![BATCH_JOB, JOBSET],
        };
        let kinds = names.into_iter().filter_map(|name| frameworks::resource(frameworks::named(name)?.kind));
        let mut rules: Vec<_> = kinds.map(|(group, plural)| rule(group, &[&plural], verbs)).collect();
        rules.push(rule(GROUP, &["localqueues", "workloads"], READ));
        rules.push(rule("", &["events", "limitranges", "pods", "pods/log"], READ));
        self.teams.values().any(|team| !team.subjects().is_empty()).then(|| role(&self.member_role_name(), rules))
    }

    /// A team's bindings, and its ClusterRole for reading its own queue.
    pub fn access(&self, name: &str, team: &Team) -> Vec<Json> {
        let (subjects, namespaces) = (team.subjects(), team.namespaces(name));
        if subjects.is_empty() {
            return Vec::new();
        }
        let (shared, own) = (self.member_role_name(), format!("{}:{name}", self.member_role_name()));
        let mut all =
            vec![role(&own, self.own_queue_rules(name, team)), binding("ClusterRoleBinding", &own, &subjects)];
        for namespace in namespaces {
            let mut binding = binding("RoleBinding", &shared, &subjects);
            binding["metadata"]["namespace"] = namespace.into();
            all.push(binding);
        }
        all
    }

    /// What `explain` reads of a team's queue and of all that it names.
    fn own_queue_rules(&self, name: &str, team: &Team) -> Vec<Json> {
        let host_flavor = self.host_flavor();
        let flavors = self.pools.iter().map(|pool| &pool.flavor).chain([&host_flavor]);
        let named: [(&str, &str, Vec<&str>); 4] = [
            (GROUP, "clusterqueues", vec![name]),
            (GROUP, "cohorts", team.department.iter().chain([&self.name]).map(String::as_str).collect()),
            (GROUP, "resourceflavors", flavors.map(String::as_str).collect()),
            ("", "namespaces", team.namespaces(name)),
        ];
        let named = named.into_iter().map(|(group, resource, names)| {
            let mut rule = rule(group, &[resource], &["get"]);
            rule["resourceNames"] = json!(names);
            rule
        });
        // A `spec_patch`, a flavor or a job may name any of these, and they hold nothing of a team's.
        named.chain([rule(GROUP, &["admissionchecks", "topologies", "workloadpriorityclasses"], &["get"])]).collect()
    }
}
