//! Puts objects back as they were before a change, and says truthfully how far that went. CRDs keep their schemas.

pub mod annotation;
pub mod merge;
pub mod object;
pub mod safeguard;

use std::cmp::Reverse;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::write::prune;
use super::{ChangeSet, ClusterReconciler, Failure, Full, ObjectDiff};
use crate::cluster::{Error, Kind, Live, ObjectId};
use crate::concurrency::at_most;
use crate::kinds::{self, Stage, staged};
use crate::syntax::json::{Lookup, set};
use crate::syntax::prose::listed;

const CONVERSION_WEBHOOK: [&str; 4] = ["spec", "conversion", "webhook", "clientConfig"];

/// The most objects that are restored at once on one cluster.
const RESTORES_AT_ONCE: usize = 8;

/// What became of a cluster after its change failed.
#[derive(Clone, Debug)]
pub enum Rollback {
    /// The change failed before its first write.
    NotNeeded,
    /// There was nothing to go back to, or no way back, so the cluster may hold part of the change.
    NotTried,
    /// `except` names what stays changed.
    Done {
        to: Form,
        except: Vec<String>,
    },
    Failed(Failure),
}

/// The form that a rollback returns to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// As before this apply.
    Before,
    /// As before an earlier apply, which was cut short or could not roll back.
    LastWorking,
    /// As before this apply, when it did not work either.
    Broken,
}

impl Rollback {
    /// Whether what state said of the cluster before the apply still holds.
    pub fn is_complete(&self) -> bool {
        match self {
            Self::NotNeeded => true,
            Self::Done { to, except } => *to == Form::Before && except.is_empty(),
            Self::NotTried | Self::Failed(_) => false,
        }
    }
}

impl fmt::Display for Rollback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (to, except) = match self {
            Self::NotNeeded => return f.write_str("Nothing was written there."),
            Self::NotTried => {
                return f.write_str("Nothing was undone, so the cluster may hold part of the change.");
            }
            Self::Failed(failure) => {
                return write!(f, "Rolling it back failed too, so the cluster may still hold the change: {failure}");
            }
            Self::Done { to, except } if except.is_empty() => (to, String::new()),
            Self::Done { to, except } => (to, format!(", but for {}", listed(except, 5))),
        };
        match to {
            Form::Before => write!(f, "The cluster was rolled back to how it was{except}."),
            Form::LastWorking => write!(
                f,
                "The cluster was rolled back to the last form that worked, from before an earlier apply that did not \
                 finish{except}."
            ),
            Form::Broken => write!(
                f,
                "This apply's writes were undone{except}. The cluster did not work before them either, and no form \
                 that worked is on record."
            ),
        }
    }
}

/// The objects that a change writes, as they were before it. Later releases must go on reading this.
#[derive(Clone, Deserialize, Serialize)]
pub struct Snapshot {
    objects: Vec<Saved>,
    /// CRDs whose conversion the change points at another Service, which a rollback deletes, and where it pointed.
    rerouted_crds: Vec<(String, Json)>,
    changes_crds: bool,
}

#[derive(Clone, Deserialize, Serialize)]
struct Saved {
    kind: Kind,
    id: ObjectId,
    /// `None` for an object that the change creates.
    before: Option<Json>,
}

impl Snapshot {
    pub fn of(changes: &Full<ChangeSet>) -> Self {
        let (crds, objects): (Vec<_>, Vec<_>) = changes.to_write().partition(|diff| diff.id().is_crd());
        let rerouted_crds = crds.iter().filter_map(|diff| {
            let former = diff.live()?.json().at(&CONVERSION_WEBHOOK).clone();
            let services =
                [&former, diff.desired().manifest().at(&CONVERSION_WEBHOOK)].map(|to| to.text(&["service", "name"]));
            (services[0] != services[1] && !services.contains(&"")).then(|| (diff.id().name.clone(), former.clone()))
        });
        let save = |diff: &ObjectDiff| Saved {
            kind: diff.live().map_or(diff.desired().kind(), |live| &live.kind).clone(),
            id: diff.id().clone(),
            before: diff.live().filter(|live| !live.is_terminating()).map(|live| live.json()),
        };
        let namespaces = changes.missing_namespaces().iter().map(|name| Saved {
            kind: Kind::namespace(),
            id: ObjectId::new(&Kind::namespace(), None, name),
            before: None,
        });
        Self {
            objects: objects.into_iter().map(save).chain(namespaces).collect(),
            rerouted_crds: rerouted_crds.collect(),
            changes_crds: !crds.is_empty(),
        }
    }

    /// The same with objects that the change deletes.
    pub(super) fn with_deleted(mut self, deleted: &[Full<Arc<Live>>]) -> Self {
        let save =
            |live: &Full<Arc<Live>>| Saved { kind: live.kind.clone(), id: live.id.clone(), before: Some(live.json()) };
        self.objects.extend(deleted.iter().map(save));
        self
    }

    /// The snapshot of an earlier change and this one together. It takes only objects that `changes` declares or
    /// prunes, since the earlier one was read from the cluster, where others may write too.
    pub fn after(mut self, mut earlier: Self, changes: &ChangeSet) -> Self {
        let is_ours = |id: &ObjectId| changes.object(id).is_some() || changes.to_delete().any(|live| live.id == *id);
        earlier.objects.retain(|saved| is_ours(&saved.id) && saved.id.is(saved.kind.group(), &saved.kind.name));
        earlier.rerouted_crds.retain(|(name, _)| is_ours(&ObjectId::new(&Kind::crd(), None, name)));
        self.objects.retain(|saved| earlier.objects.iter().all(|other| other.id != saved.id));
        self.rerouted_crds.retain(|(name, _)| earlier.rerouted_crds.iter().all(|(other, _)| other != name));
        self.objects.extend(earlier.objects);
        self.rerouted_crds.extend(earlier.rerouted_crds);
        Self { changes_crds: self.changes_crds || earlier.changes_crds, ..self }
    }

    pub fn is_empty(&self) -> bool {
        self.objects.is_empty() && self.rerouted_crds.is_empty()
    }

    /// An object as it was, if the change writes it and it existed.
    pub fn before(&self, id: &ObjectId) -> Option<&Json> {
        self.objects.iter().find(|saved| saved.id == *id)?.before.as_ref()
    }
}

/// Restores all that it can, even if one object fails, and gives the names of what stays changed.
pub async fn restore(on: &ClusterReconciler<'_>, snapshot: &Snapshot) -> Result<Vec<String>, Failure> {
    on.log("putting it back as it was");
    let mut results = Vec::new();
    for (name, webhook) in &snapshot.rerouted_crds {
        let id = ObjectId::new(&Kind::crd(), None, name);
        results.push(reroute(on, name, webhook).await.map(|()| None).map_err(|error| on.failed(&id, error)));
    }
    // A broken webhook may refuse the other writes, so webhooks go first. A controller's new pods must find the old
    // ConfigMap, and an object goes only once nothing names it.
    let turn = |saved: &&Saved| match (kinds::of(&saved.id).stage, &saved.before) {
        (Stage::Extensions, _) => (0, None, None),
        (stage, Some(_)) => (1, Some(stage), None),
        (stage, None) => (2, None, Some(Reverse(stage))),
    };
    for stage in staged(&snapshot.objects, turn) {
        results.extend(at_most(RESTORES_AT_ONCE, stage.into_iter().map(|saved| put_back(on, saved))).await);
        if results.iter().any(|result| result.as_ref().is_err_and(|failure| failure.outage().is_some())) {
            break;
        }
    }
    let crds = snapshot.changes_crds.then(|| "its CRDs".to_owned());
    Ok(crds.into_iter().chain(Failure::gather(results)?.into_iter().flatten()).collect())
}

async fn reroute(on: &ClusterReconciler<'_>, name: &str, webhook: &Json) -> Result<(), Error> {
    let Some(crd) = on.cluster.get(&Kind::crd(), None, name).await? else { return Ok(()) };
    let mut patch = json!({});
    set(&mut patch, &CONVERSION_WEBHOOK, webhook.clone());
    on.cluster.merge(&crd, &patch).await.map(drop)
}

/// Gives the object's name if it stays, as a new Namespace or job does.
async fn put_back(on: &ClusterReconciler<'_>, Saved { kind, id, before }: &Saved) -> Result<Option<String>, Failure> {
    if let Some(before) = before {
        return object::restore(on, kind, id, before).await.map(|()| None);
    }
    let find = || async { on.cluster.get_by_id(kind, id).await.map_err(|error| on.failed(id, error)) };
    match find().await? {
        Some(now) if id.is_namespace() || (on.owner.owns(&now) && kinds::is_job(&now)) => {
            Ok(Some(format!("the new {id}")))
        }
        Some(now) if on.owner.owns(&now) => {
            prune::objects(on, &[Arc::new(now)]).await?;
            Ok(find().await?.map(|_| format!("the new {id}, which is being deleted")))
        }
        _ => Ok(None),
    }
}
