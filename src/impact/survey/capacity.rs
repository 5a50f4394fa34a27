//! What the nodes of a flavor can allocate, to stand beside its quota in a report.

use std::collections::{BTreeMap, BTreeSet};

use crate::cluster::{Cluster, Devices, Error, View};
use crate::impact::edits::Edits;
use crate::kueue::lifecycle;
use crate::scheduler::amount::{Amount, FlavorResource};
use crate::scheduler::setup::{Edit, Setup};

/// It has no entry for a flavor that the cluster lacks, or for what its nodes may have through DRA.
pub type Capacity = BTreeMap<FlavorResource, Amount>;

/// The flavors are taken as the run's `edits` leave them.
pub async fn of(
    cluster: &Cluster,
    edits: Option<&Edits>,
    wanted: &BTreeSet<FlavorResource>,
) -> Result<Capacity, Error> {
    let live = cluster.list_any_version(&lifecycle::query("ResourceFlavor"), View::Shared).await?;
    let mut setup = Setup::default();
    live.iter().filter_map(|live| Edit::of(&live.id, Some(&live.json()))).for_each(|edit| setup.set(&edit));
    let written = edits.into_iter().flat_map(Edits::values).filter(|edit| matches!(edit, Edit::Flavor(_, Some(_))));
    written.for_each(|edit| setup.set(edit));
    let nodes = cluster.nodes().await?;
    let mut capacity = Capacity::new();
    for of in wanted {
        let Some(flavor) = setup.flavors.get(&of.flavor) else { continue };
        let sum = nodes.sum(&flavor.node_labels);
        let held = sum.allocatable.get(&of.resource).copied().unwrap_or_default();
        let has_no_driver = |devices: &Devices| devices.drivers(nodes, &flavor.node_labels).is_empty();
        if held > 0 || sum.nodes == 0 || cluster.devices().await.is_ok_and(has_no_driver) {
            capacity.insert(of.clone(), held);
        }
    }
    Ok(capacity)
}
