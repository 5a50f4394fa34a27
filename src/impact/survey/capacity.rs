//! What the nodes of a flavor can allocate, to stand beside its quota in a report.

use std::collections::{BTreeMap, BTreeSet};

use crate::cluster::{Cluster, Error, View};
use crate::impact::edits::Edits;
use crate::kueue::lifecycle;
use crate::scheduler::amount::{Amount, FlavorResource};
use crate::scheduler::setup::{Edit, Setup};

/// It has no entry for a flavor that the cluster lacks.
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
    let amount = |of: &FlavorResource| {
        Some(
            nodes.sum(&setup.flavors.get(&of.flavor)?.node_labels).allocatable.remove(&of.resource).unwrap_or_default(),
        )
    };
    Ok(wanted.iter().filter_map(|of| Some((of.clone(), amount(of)?))).collect())
}
