//! What one worker's matching nodes have through DRA, which their `allocatable` does not show.

use std::collections::BTreeMap;

use super::count::Spec;
use crate::cluster::{Allocatable, Cluster, Nodes};
use crate::kueue::accelerators;
use crate::scheduler::amount::ONE;

/// The amounts to add, or why they are not known. With no `device_classes` a failed read is no error, and its cause comes
/// with the amounts.
pub async fn read(
    spec: &Spec,
    labels: &BTreeMap<String, String>,
    cluster: &Cluster,
    nodes: &Nodes,
) -> Result<(Allocatable, Option<String>), String> {
    let (held, mut published) = (nodes.sum(labels), BTreeMap::new());
    let holds = |resource: &str| held.allocatable.get(resource) > Some(&0);
    let has_accelerator = held.allocatable.keys().any(|name| accelerators::is_resource(name) && holds(name));
    if held.nodes == 0 || (spec.device_classes.is_empty() && (has_accelerator || !spec.counts_accelerators())) {
        return Ok((published, None));
    }
    let devices = match cluster.devices().await {
        Ok(devices) => devices,
        Err(cause) if spec.device_classes.is_empty() => return Ok((published, Some(format!("{cause:#}")))),
        Err(cause) => return Err(format!("its DeviceClasses and ResourceSlices cannot be read: {cause:#}")),
    };
    for (resource, class) in &spec.device_classes {
        let count = devices.count(&[class.as_str()], nodes, labels, resource)?;
        if count == 0 && !holds(resource) {
            return Err(match devices.has_class(class) {
                true => format!("no driver has published a device of the DeviceClass {class} on its matching nodes"),
                false => format!("it has no DeviceClass {class}, which `device_classes` names"),
            });
        }
        published.insert(resource.clone(), count as i128 * ONE);
    }
    if !published.is_empty() {
        return Ok((published, None));
    }
    for driver in devices.drivers(nodes, labels) {
        // The driver gpu.nvidia.com has the devices that a plugin calls nvidia.com/gpu.
        let resource = driver.split_once('.').map(|(device, vendor)| format!("{vendor}/{device}"));
        if let Some(resource) = resource.filter(|resource| accelerators::is_resource(resource)) {
            return Err(format!(
                "{driver} publishes its devices through DRA, and no `device_classes = {{ {resource:?} = {driver:?} }}` \
                 names their DeviceClass"
            ));
        }
    }
    Ok((published, None))
}
