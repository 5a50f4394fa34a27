//! What it takes to bring one cluster to one resource's desired objects. Pure.
//!
//! A [`ChangeSet`] never changes. A step that learns more, such as the full form of an object, makes a new one.

use std::sync::Arc;

use serde::Serialize;
use serde_json::Value as Json;

use super::diff::{self, FieldChange};
use super::drift::comparison::Comparison;
use super::drift::{self, DriftVerdict, additions, spare, verdict};
use crate::cluster::{Confidential, FIELD_MANAGER, Live, Object, ObjectId};
use crate::kinds::{self, Deletion};
use crate::marks::STAMP_PREFIX;
use crate::reconcile::ownership::owners::Owners;
use crate::reconcile::{Drift, DriftPolicy, Options, Owner, Warning};

/// The most drifted objects listed by name in `applied`. The rest appear as "and N more".
const MOST_NAMED: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Create,
    Update,
    /// Delete the object and create it again, since an immutable field changes or it is being deleted already.
    Recreate,
    Delete,
    /// Remove our labels and leave the object, as is done with jobs and, by default, with CRDs.
    Abandon,
}

impl Action {
    /// What becomes of an object that is no longer declared.
    pub fn of_undeclared(live: &Live, delete_crds: bool) -> Self {
        if kinds::is_job(live) || (live.id.is_crd() && !delete_crds) { Self::Abandon } else { Self::Delete }
    }
}

/// One desired object beside the live one.
#[derive(Clone)]
pub struct ObjectDiff {
    desired: Arc<Object>,
    live: Option<Arc<Live>>,
    verdict: DriftVerdict,
    policy: DriftPolicy,
}

impl ObjectDiff {
    pub fn new(desired: Arc<Object>, live: Option<Arc<Live>>, owner: &Owner, options: &Options) -> Self {
        let verdict = match &live {
            None => Drift::Missing.into(),
            Some(live) if live.id.is_namespace() => {
                drift::of_namespace(&desired, live, &options.namespace_manager(), &options.drift)
            }
            Some(live) => drift::of_object(&desired, live, owner, &options.drift),
        };
        Self { desired, live, verdict, policy: options.drift.clone() }
    }

    /// For a live object that is known to be just as desired.
    pub(crate) fn unchanged(desired: Arc<Object>, live: Option<Arc<Live>>, options: &Options) -> Self {
        Self { desired, live, verdict: DriftVerdict::default(), policy: options.drift.clone() }
    }

    pub(crate) fn is_unchanged(&self) -> bool {
        self.verdict.drift.is_none() && self.verdict.warnings.is_empty() && !self.verdict.is_partly_ignored
    }

    /// The same objects, with drift that only the caller can see.
    pub fn with_drift(&self, drift: Option<Drift>) -> Self {
        Self { verdict: DriftVerdict { drift, ..self.verdict.clone() }, ..self.clone() }
    }

    /// The same verdict, with the live object read again in full.
    pub fn with_live(&self, live: Option<Arc<Live>>) -> Self {
        Self { live, ..self.clone() }
    }

    pub fn id(&self) -> &ObjectId {
        self.desired.id()
    }

    pub fn desired(&self) -> &Arc<Object> {
        &self.desired
    }

    pub fn live(&self) -> Option<&Arc<Live>> {
        self.live.as_ref()
    }

    pub fn drift(&self) -> Option<&Drift> {
        self.verdict.drift.as_ref()
    }

    /// Whether a declared field is in somebody else's hands, and `ignore_drift` allows that.
    pub fn is_partly_ignored(&self) -> bool {
        self.verdict.is_partly_ignored
    }

    pub fn needs_write(&self) -> bool {
        !matches!(self.verdict.drift, None | Some(Drift::NotReady(_)))
    }

    /// The immutable field that a write would change. It can be seen only once the live object is read in full.
    pub fn immutable_change(&self) -> Option<&'static str> {
        let live = self.live.as_ref().filter(|live| self.needs_write() && live.is_full() && !live.is_terminating())?;
        kinds::of(self.id()).immutable_change(&live.json(), self.desired.manifest())
    }

    /// `None` if there is nothing to write.
    pub fn action(&self) -> Option<Action> {
        self.needs_write().then(|| match &self.live {
            None => Action::Create,
            Some(live) if live.is_terminating() => Action::Recreate,
            Some(live) if can_recreate(live) && self.immutable_change().is_some() => Action::Recreate,
            Some(_) => Action::Update,
        })
    }

    /// What a message about a write must not repeat. A policy can quote the live object as well as the new one.
    pub fn confidential(&self, options: &Options) -> Option<Confidential> {
        let live = self.live.as_ref().map(|live| live.json()).unwrap_or_default();
        options.confidential(&[self.desired.manifest(), &live])
    }

    /// The desired object, with the live values of the fields that `ignore_drift` keeps a write from changing.
    pub fn with_ignored_fields(&self) -> Json {
        let mut body = self.desired.manifest().clone();
        if let Some(live) = self.live.as_ref().filter(|live| !live.is_terminating()) {
            spare::ignored_fields(&Comparison::new(&self.desired, live, &self.policy), &mut body);
        }
        body
    }

    /// The fields that a write changes: those declared with another value, those that we wrote and no longer declare,
    /// and those whose addition is drift. It is empty until the live object is read in full.
    pub fn fields(&self) -> Vec<FieldChange> {
        let Some(live) = self.live.as_ref().filter(|live| self.needs_write() && live.is_full()) else {
            return Vec::new();
        };
        if let Some(Drift::Changed(fields) | Drift::Added(fields)) = &self.verdict.drift {
            return fields.clone();
        }
        let defaults = kinds::of(self.id()).defaults;
        let changes = |field: &FieldChange| {
            let was_ours = field.writer.as_ref().is_some_and(|writer| writer.manager == FIELD_MANAGER);
            let is_removed = was_ours || (field.lost.is_some() && !field.is_default(defaults));
            (field.desired.is_some() || is_removed) && !field.path.fields().any(|name| name.starts_with(STAMP_PREFIX))
        };
        if live.id.is_namespace() {
            return diff::objects(live, &self.desired).into_iter().filter(changes).collect();
        }
        let comparison = Comparison::new(&self.desired, live, &self.policy);
        let (added, mut all) = (additions::all(&comparison), comparison.differences());
        all.retain(|field| changes(field) || verdict::is_added(&comparison, field, &added));
        all.retain(|field| !spare::is_kept(&comparison, field, &added));
        all.into_iter().map(|field| field.masked(&live.id)).collect()
    }
}

pub(crate) fn can_recreate(live: &Live) -> bool {
    kinds::of(&live.id).deletion == Deletion::AlsoToRecreate && !kinds::is_job(live)
}

/// One object that an apply writes or removes.
pub struct ObjectChange<'a> {
    pub id: &'a ObjectId,
    pub action: Action,
    pub live: Option<&'a Arc<Live>>,
    /// `None` for an object that is no longer declared.
    pub diff: Option<&'a ObjectDiff>,
}

#[derive(Clone, Default)]
pub struct ChangeSet {
    objects: Vec<ObjectDiff>,
    to_prune: Vec<Arc<Live>>,
    previous_install: Vec<Arc<Live>>,
    missing_namespaces: Vec<String>,
    delete_crds: bool,
    owners: Arc<Owners>,
}

impl ChangeSet {
    pub fn new(
        objects: Vec<ObjectDiff>,
        to_prune: Vec<Arc<Live>>,
        missing_namespaces: Vec<String>,
        options: &Options,
    ) -> Self {
        Self { objects, to_prune, missing_namespaces, delete_crds: options.delete_crds, ..Self::default() }
    }

    pub fn with_objects(&self, objects: impl IntoIterator<Item = ObjectDiff>) -> Self {
        Self {
            objects: objects.into_iter().collect(),
            to_prune: self.to_prune.clone(),
            previous_install: self.previous_install.clone(),
            missing_namespaces: self.missing_namespaces.clone(),
            owners: self.owners.clone(),
            ..*self
        }
    }

    pub(super) fn with_owners(self, owners: Owners) -> Self {
        Self { owners: Arc::new(owners), ..self }
    }

    pub fn owners(&self) -> &Arc<Owners> {
        &self.owners
    }

    pub fn with_to_prune(&self, to_prune: impl IntoIterator<Item = Arc<Live>>) -> Self {
        Self { to_prune: to_prune.into_iter().collect(), ..self.clone() }
    }

    pub fn with_previous_install(&self, previous_install: Vec<Arc<Live>>) -> Self {
        Self { previous_install, ..self.clone() }
    }

    /// What every refresh warns of, even when the plan is empty.
    pub fn warnings(&self) -> Vec<Warning> {
        self.objects.iter().flat_map(|object| &object.verdict.warnings).cloned().collect()
    }

    /// Every desired object, whether or not it differs.
    pub fn objects(&self) -> &[ObjectDiff] {
        &self.objects
    }

    pub fn object(&self, id: &ObjectId) -> Option<&ObjectDiff> {
        self.objects.iter().find(|object| object.id() == id)
    }

    pub fn to_write(&self) -> impl Iterator<Item = &ObjectDiff> + Clone {
        self.objects.iter().filter(|object| object.needs_write())
    }

    /// The live objects that have a desired object's name. Namespaces are left out, since they have no owner.
    pub fn existing(&self) -> impl Iterator<Item = &Arc<Live>> + Clone {
        self.objects.iter().filter_map(ObjectDiff::live).filter(|live| !live.id.is_namespace())
    }

    /// Our objects that are no longer declared.
    pub fn to_prune(&self) -> &[Arc<Live>] {
        &self.to_prune
    }

    /// Another installer's objects that a takeover deletes, since ours have other names.
    pub fn previous_install(&self) -> &[Arc<Live>] {
        &self.previous_install
    }

    pub fn to_delete(&self) -> impl Iterator<Item = &Arc<Live>> {
        self.to_prune.iter().chain(&self.previous_install)
    }

    pub fn missing_namespaces(&self) -> &[String] {
        &self.missing_namespaces
    }

    /// Each object that an apply writes or removes, with its action.
    pub fn changes(&self) -> impl Iterator<Item = ObjectChange<'_>> {
        let written = self.objects.iter().filter_map(|diff| {
            Some(ObjectChange { id: diff.id(), action: diff.action()?, live: diff.live(), diff: Some(diff) })
        });
        written.chain(self.to_delete().map(|live| ObjectChange {
            id: &live.id,
            action: Action::of_undeclared(live, self.delete_crds),
            live: Some(live),
            diff: None,
        }))
    }

    /// Whether the cluster is as desired, and all is ready that a comparison can judge.
    pub fn is_in_sync(&self) -> bool {
        self.objects.iter().all(|object| object.verdict.drift.is_none())
            && self.to_delete().next().is_none()
            && self.missing_namespaces.is_empty()
    }

    /// One line on what differs, for `applied`.
    pub fn summary(&self) -> String {
        let drifted = self.objects.iter().filter_map(|object| Some(object.drift()?.describe(object.id())));
        let undeclared = self.to_prune.iter().map(|live| format!("{} (not wanted)", live.id));
        let namespaces = self.missing_namespaces.iter().map(|name| format!("Namespace {name} (missing)"));
        let mut all = drifted.chain(undeclared).chain(namespaces);
        let named = all.by_ref().take(MOST_NAMED).collect::<Vec<_>>().join("; ");
        match all.count() {
            0 => named,
            more => format!("{named}; and {more} more"),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::*;

    fn object(kind: &str, rest: Json) -> Json {
        let (version, kind) = kind.split_once(' ').unwrap();
        let mut body = json!({"apiVersion": version, "kind": kind, "metadata": {"name": "n"}});
        json_patch::merge(&mut body, &rest);
        body
    }

    fn diff(kind: &str, live: Option<Json>, desired: Json) -> ObjectDiff {
        let owner = Owner { fleet: "f".to_owned(), instance: "i".to_owned(), ..Owner::default() };
        let live = live.map(|live| Arc::new(Live::fake(&object(kind, live))));
        ObjectDiff::new(Arc::new(Object::new(object(kind, desired)).unwrap()), live, &owner, &Options::default())
    }

    #[test]
    fn gives_each_object_its_action() {
        let selector = |app: &str| json!({"spec": {"selector": {"matchLabels": {"app": app}}}});
        let objects = vec![
            diff("apps/v1 Deployment", None, selector("a")),
            diff("apps/v1 Deployment", Some(selector("a")), selector("a")),
            diff("apps/v1 Deployment", Some(selector("b")), selector("a")),
            diff("apps/v1 StatefulSet", Some(selector("b")), selector("a")),
        ];
        let undeclared = ["v1 ConfigMap", "batch/v1 Job", "apiextensions.k8s.io/v1 CustomResourceDefinition"];
        let to_prune = undeclared.map(|kind| Arc::new(Live::fake(&object(kind, json!({})))));
        let changes = ChangeSet::new(objects, to_prune.into(), Vec::new(), &Options::default());
        let actions: Vec<_> = changes.changes().map(|change| format!("{:?}", change.action)).collect();
        assert_eq!(actions, ["Create", "Update", "Recreate", "Update", "Delete", "Abandon", "Abandon"]);
    }

    #[test]
    fn an_update_changes_what_is_declared_or_was_ours_and_no_default() {
        let ours = json!({"manager": FIELD_MANAGER, "operation": "Apply", "fieldsV1": {"f:spec": {"f:replicas": {}, "f:paused": {}}}});
        let live = json!({"metadata": {"managedFields": [ours]}, "spec": {"replicas": 1, "paused": true, "revisionHistoryLimit": 10}});
        let fields = diff("apps/v1 Deployment", Some(live), json!({"spec": {"replicas": 2}})).fields();
        let found: Vec<_> =
            fields.iter().map(|field| json!([field.path.to_string(), field.live, field.desired])).collect();
        assert_eq!(json!(found), json!([["spec.paused", true, null], ["spec.replicas", 1, 2]]));
    }
}
