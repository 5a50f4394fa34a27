//! The settings that one resource changes and the table does not call harmless.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::cluster::{Cluster, Error, Live, ObjectId};
use crate::concurrency::each;
use crate::fleet::Proposal;
use crate::impact::classes::{self, Difference, Doubt, Installed};
use crate::operator::{placed, running, running_controller};
use crate::reconcile::{Action, ChangeSet};
use crate::release::{Image, Operator};
use crate::syntax::json::Lookup;

/// An object or a controller, and what changes in it.
pub struct Subject {
    pub name: String,
    /// Unset for a controller.
    pub object: Option<ObjectId>,
    differences: Vec<Difference>,
}

#[derive(Default)]
pub struct Changed {
    pub(super) by_cluster: BTreeMap<String, Vec<Subject>>,
    pub(super) unread: BTreeMap<String, Error>,
}

impl Subject {
    /// Each doubt, with the names of the settings that cause it.
    pub fn doubts(&self) -> BTreeMap<Doubt, BTreeSet<String>> {
        let mut all = BTreeMap::<_, BTreeSet<_>>::new();
        for difference in &self.differences {
            difference
                .doubts()
                .into_iter()
                .for_each(|doubt| _ = all.entry(doubt).or_default().insert(difference.to_string()));
        }
        all
    }

    /// The extended resources that it comes to stand behind, if it is a DeviceClass.
    pub fn device_resources(&self) -> impl Iterator<Item = &str> {
        self.differences.iter().filter_map(Difference::device_resource)
    }
}

impl Changed {
    pub async fn by(proposal: &Proposal<'_>) -> Self {
        let clusters =
            proposal.changes.iter().filter_map(|(name, changes)| Some((proposal.clusters.get(name)?, changes)));
        let reads = clusters.map(|(cluster, changes)| async move {
            let subjects = match proposal.operator {
                Some(operator) => controller(cluster, changes, &placed(operator, changes)).await.map(Vec::from_iter),
                None => objects(cluster, changes).await,
            };
            (cluster.name().to_owned(), subjects)
        });
        let mut changed = Self::default();
        for (name, subjects) in each(reads.collect::<Vec<_>>()).await {
            match subjects {
                Ok(mut subjects) => {
                    subjects.iter_mut().for_each(|subject| subject.differences.retain(|one| !one.is_harmless()));
                    subjects.retain(|subject| !subject.differences.is_empty());
                    changed.by_cluster.extend((!subjects.is_empty()).then_some((name, subjects)));
                }
                Err(error) => _ = changed.unread.insert(name, error),
            }
        }
        changed
    }

    /// The clusters on which some setting is not known, whatever jobs they have.
    pub(super) fn in_doubt(&self) -> impl Iterator<Item = &str> {
        let has_doubts = |subjects: &[Subject]| subjects.iter().any(|subject| !subject.doubts().is_empty());
        self.by_cluster.iter().filter(move |(_, subjects)| has_doubts(subjects)).map(|(name, _)| name.as_str())
    }

    /// Whether every setting is harmless or modelled.
    pub fn is_known(&self) -> bool {
        self.unread.is_empty() && self.in_doubt().next().is_none()
    }
}

/// Some kinds are compared by their metadata alone.
async fn in_full(cluster: &Cluster, live: &Arc<Live>) -> Result<Option<Arc<Live>>, Error> {
    Ok(if live.is_full() { Some(live.clone()) } else { cluster.get_again(live).await?.map(Arc::new) })
}

async fn objects(cluster: &Cluster, changes: &ChangeSet) -> Result<Vec<Subject>, Error> {
    let read = changes.changes().filter(|change| classes::is_read(&change.id.group, &change.id.kind));
    let mut subjects = Vec::new();
    for change in read.filter(|change| change.action != Action::Abandon).collect::<Vec<_>>() {
        let fields = match change.diff.zip(change.live) {
            Some((diff, live)) => in_full(cluster, live).await?.map(|live| diff.with_live(Some(live)).fields()),
            None => None,
        };
        let after = change.diff.map(|diff| diff.desired().manifest());
        let differences = classes::of_object(change.id, after, fields.as_deref());
        subjects.push(Subject { name: change.id.to_string(), object: Some(change.id.clone()), differences });
    }
    Ok(subjects)
}

/// Nothing for an install or an uninstall, which the model judges.
async fn controller(cluster: &Cluster, changes: &ChangeSet, operator: &Operator) -> Result<Option<Subject>, Error> {
    let config_map = operator.config_map_id().and_then(|id| changes.object(&id));
    let Some((deployment, config_map)) = changes.object(&operator.deployment_id()).zip(config_map) else {
        return Ok(None);
    };
    let is_written = operator.config_tables.is_some() && (deployment.needs_write() || config_map.needs_write());
    let Some(live) = running_controller(operator, changes).filter(|_| is_written) else { return Ok(None) };
    let Some(running) = running::among(in_full(cluster, live).await?.as_slice(), operator).pop() else {
        return Ok(None);
    };
    let Some(next) = running::configuration_in(operator, config_map.desired().manifest()) else { return Ok(None) };
    let last = match config_map.live().and_then(|live| running.configuration_from(live)) {
        Some(file) => file,
        // If the ConfigMap was deleted, the controller still runs what was last applied.
        None => running.configuration(cluster).await?.map_or_else(|| next.clone(), |(_, file)| file),
    };
    let desired = deployment.desired().manifest();
    let image = operator.container_in(desired).map_or("", |container| container.text(&["image"]));
    let before =
        Installed { configuration: running::with_gate_flag(&running.deployment.json(), last), image: running.image };
    let after = Installed { configuration: running::with_gate_flag(desired, next), image: Image(image.to_owned()) };
    let differences = classes::of_controller(operator, &before, &after);
    Ok(Some(Subject { name: operator.to_string(), object: None, differences }))
}
