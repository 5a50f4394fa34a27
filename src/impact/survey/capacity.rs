//! What the nodes of a flavor can allocate, to stand beside its quota in a report.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use crate::cluster::{Cluster, Error, View};
use crate::impact::edits::Edits;
use crate::kueue::lifecycle;
use crate::scheduler::amount::{Amount, FlavorResource};
use crate::scheduler::setup::{Edit, Labels};
use crate::syntax::json::Lookup;

/// It has no entry for a flavor that the cluster lacks.
pub type Capacity = BTreeMap<FlavorResource, Amount>;

/// The flavors are taken as the run's `edits` leave them.
pub async fn of(
    cluster: &Cluster,
    edits: Option<&Edits>,
    wanted: &BTreeSet<FlavorResource>,
) -> Result<Capacity, Error> {
    let live = cluster.list_any_version(&lifecycle::query("ResourceFlavor"), View::Shared).await?;
    let labels_of = |flavor: &str| {
        let edited = edits.into_iter().flat_map(|all| all.values()).find_map(|edit| match edit {
            Edit::Flavor(name, Some(edited)) if name == flavor => Some(edited.node_labels.clone()),
            _ => None,
        });
        edited.or_else(|| {
            let json = live.iter().find(|live| live.id.name == flavor)?.json();
            Some(Labels::deserialize(json.at(&["spec", "nodeLabels"])).unwrap_or_default())
        })
    };
    let nodes = cluster.nodes().await?;
    let amount = |of: &FlavorResource| {
        Some(nodes.sum(&labels_of(&of.flavor)?).allocatable.remove(&of.resource).unwrap_or_default())
    };
    Ok(wanted.iter().filter_map(|of| Some((of.clone(), amount(of)?))).collect())
}
