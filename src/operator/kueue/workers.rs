//! Whether a change makes Kueue, as a manager, use permissions on its workers that it does not use now. Pure.
//!
//! A worker that is paused or down cannot be asked for its role, so the answer comes from the manager's own objects.

use std::collections::BTreeSet;

use serde_json::Value as Json;

use crate::kueue::config::{Config, Target};
use crate::kueue::lifecycle::GROUP;
use crate::kueue::worker_role;
use crate::operator::restart::restarts_controller;
use crate::operator::running::configuration_in;
use crate::operator::takeover::previous::running_controller;
use crate::reconcile::ChangeSet;
use crate::release::{CONTAINERS, Operator};
use crate::syntax::json::Lookup;

/// It is true, too, if what the controller runs now cannot be told.
pub fn role_widens(operator: &Operator, changes: &ChangeSet) -> bool {
    let restarts = changes.to_write().any(|diff| restarts_controller(operator, diff.id()));
    let Some(running) = running_controller(operator, changes).filter(|_| restarts && operator.is_kueue()) else {
        return false;
    };
    let widens = || {
        let (before, after) = roles(operator, changes)?;
        let new = changes.object(&operator.deployment_id())?.desired().manifest();
        Some(gate_flags(&running.json()) != gate_flags(new) || !covers(&before, &after))
    };
    widens().unwrap_or(true)
}

/// The CRDs of the kinds of job that the manager will begin to watch on its workers.
pub fn new_crds(operator: &Operator, changes: &ChangeSet) -> BTreeSet<String> {
    roles(operator, changes).map(|(before, after)| &job_crds(&after) - &job_crds(&before)).unwrap_or_default()
}

/// The role that the running controller uses, and the one that it will use.
fn roles(operator: &Operator, changes: &ChangeSet) -> Option<(Json, Json)> {
    let running = running_controller(operator, changes).filter(|_| operator.is_kueue())?;
    let config_map = changes.object(&operator.config_map_id()?)?;
    let file = config_map.desired().manifest();
    let old_file = if config_map.needs_write() { config_map.live()?.json() } else { file.clone() };
    let deployment = changes.object(&operator.deployment_id())?.desired().manifest();
    Some((role(operator, &old_file, &running.json())?, role(operator, file, deployment)?))
}

fn job_crds(role: &Json) -> BTreeSet<String> {
    let crd = |rule: &Json| {
        let (group, plural) = (rule["apiGroups"][0].as_str()?, rule["resources"][0].as_str()?);
        (group.contains('.') && group != GROUP && !plural.contains('/')).then(|| format!("{plural}.{group}"))
    };
    role.items(&["rules"]).filter_map(crd).collect()
}

fn gate_flags(deployment: &Json) -> Vec<&str> {
    let arguments = deployment.items(CONTAINERS).flat_map(|container| container.texts(&["args"]));
    arguments.filter(|argument| argument.contains("feature-gates")).collect()
}

fn role(operator: &Operator, config_map: &Json, deployment: &Json) -> Option<Json> {
    let file = configuration_in(operator, config_map)?;
    let target = Target::running(operator, operator.version_in(deployment), &file);
    Some(worker_role::for_manager(&Config::loaded(target, file)))
}

/// Each rule of these roles is for one resource.
fn covers(role: &Json, other: &Json) -> bool {
    other.items(&["rules"]).all(|needed| {
        role.items(&["rules"]).any(|held| {
            ["apiGroups", "resources"].iter().all(|key| held.get(key) == needed.get(key))
                && needed.items(&["verbs"]).all(|verb| held.items(&["verbs"]).any(|other| other == verb))
        })
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::release::KUEUE;

    #[test]
    fn a_framework_or_a_gate_widens_the_role_and_other_settings_do_not() {
        let role = |text: &str| {
            let pod = json!({"containers": [{"name": "manager", "image": "kueue:v0.19.2"}]});
            let config_map = json!({"data": {"controller_manager_config.yaml": text}});
            role(&KUEUE, &config_map, &json!({"spec": {"template": {"spec": pod}}})).unwrap()
        };
        let jobs = |gate: bool| {
            format!(
                "integrations: {{frameworks: [batch/job]}}\nfeatureGates: {{MultiKueueManagerQuotaAutomation: {gate}}}\n"
            )
        };
        for (text, widens) in [
            (jobs(false) + "clientConnection: {burst: 1}", false),
            (jobs(false).replace("batch/job", ""), false),
            (jobs(false).replace("batch/job", "batch/job, pod"), true),
            (jobs(true), true),
        ] {
            assert_eq!(!covers(&role(&jobs(false)), &role(&text)), widens, "{text}");
        }
        let with_ray = role(&jobs(true).replace("batch/job", "batch/job, pod, ray.io/rayjob"));
        assert_eq!(Vec::from_iter(job_crds(&with_ray)), ["rayjobs.ray.io"]);
    }
}
