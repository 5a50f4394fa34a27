//! The operator as one cluster has it, since its namespace may differ by cluster and its names may come from a file. Pure.

use serde_json::Value as Json;

use crate::cluster::{Kind, Object};
use crate::marks::CONFIG_HASH;
use crate::reconcile::ChangeSet;
use crate::release::Operator;
use crate::syntax::json::Lookup;

/// It follows the desired objects, or in an uninstall the live ones.
pub fn placed(operator: &Operator, changes: &ChangeSet) -> Operator {
    among(operator, changes.objects().iter().map(|diff| &**diff.desired())).unwrap_or_else(|| {
        let deployments = changes.to_prune().iter().filter(|live| live.kind == Kind::deployment());
        let controller = deployments.map(|live| live.json()).find(|json| is_controller(operator, json));
        controller.map_or_else(|| operator.clone(), |json| operator.fitted_to(&json, [].iter()))
    })
}

/// `None` if the objects hold no controller.
pub fn among<'a>(operator: &Operator, objects: impl Iterator<Item = &'a Object> + Clone) -> Option<Operator> {
    let mut deployments = objects.clone().filter(|object| *object.kind() == Kind::deployment());
    Some(operator.fitted_to(deployments.find(|object| is_controller(operator, object.manifest()))?.manifest(), objects))
}

fn is_controller(operator: &Operator, deployment: &Json) -> bool {
    deployment.text(&["metadata", "name"]) == operator.deployment
        || !deployment.at(&["spec", "template", "metadata", "annotations", CONFIG_HASH]).is_null()
}
