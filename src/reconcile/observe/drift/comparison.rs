//! One live object beside its desired form, with all that judging their differences takes. Pure.

use serde_json::{Value as Json, json};

use super::additions::ISSUED;
use super::marks::{self, Kept};
use super::people::is_person;
use super::platforms::{self, PlatformItems};
use super::policy::{DriftPolicy, leads_to};
use crate::cluster::{FIELD_MANAGER, Live, Object, ObjectId};
use crate::kinds;
use crate::marks::{HASH, KEPT};
use crate::reconcile::observe::diff::{self, FieldChange, FieldPath, Holders};
use crate::syntax::json::Lookup;

pub struct Comparison<'a> {
    pub desired: &'a Object,
    pub live: &'a Live,
    pub policy: &'a DriftPolicy,
    pub holders: Holders<'a>,
    /// The live object without the platforms' items. `None` if only its metadata was read.
    pub body: Option<Json>,
    pub platform_items: Vec<PlatformItems>,
    pub kept: Vec<Kept>,
}

impl<'a> Comparison<'a> {
    pub fn new(desired: &'a Object, live: &'a Live, policy: &'a DriftPolicy) -> Self {
        let holders = Holders::of(live);
        // The answer to a CRD's write holds only its metadata.
        let mut body =
            live.is_full().then(|| live.json()).filter(|body| !live.id.is_crd() || body.get("spec").is_some());
        let platform_items =
            body.as_mut().map(|body| platforms::take_out(&live.id, body, desired.manifest(), &holders));
        let kept = marks::read(live, KEPT);
        Self { desired, live, policy, holders, body, platform_items: platform_items.unwrap_or_default(), kept }
    }

    pub fn id(&self) -> &ObjectId {
        &self.live.id
    }

    /// Every difference of value, with a Secret's values still in it. Without a body, those of the declared labels
    /// and annotations.
    pub fn differences(&self) -> Vec<FieldChange> {
        let Some(body) = self.body.as_ref().filter(|_| !self.id().is_namespace()) else {
            return self.metadata_differences();
        };
        let mut all = diff::unmasked(body.clone(), self.desired, &self.holders);
        for change in &mut all {
            // Only a custom resource can have a map without a schema, which stays in our set when its keys are removed.
            let is_ours = change
                .writer
                .as_ref()
                .map_or(kinds::is_built_in(&self.id().group), |writer| writer.manager == FIELD_MANAGER);
            let is_held = change.path.depth_in(self.holders.ours(), &[]).is_some();
            match self.kept.iter().find(|kept| kept.path == change.path) {
                Some(kept) if is_held || change.writer.is_none() => {
                    (change.lost, change.writer) = (Some(change.path.clone()), kept.writer.clone());
                }
                // The value is inside a map that we hold whole, so nobody has changed it since we wrote it.
                _ if is_held && is_ours => change.lost = None,
                _ => {}
            }
        }
        all
    }

    fn metadata_differences(&self) -> Vec<FieldChange> {
        let maps = |labels, annotations| json!({"metadata": {"labels": labels, "annotations": annotations}});
        let declared = self.desired.manifest().at(&["metadata"]);
        let mut all = diff::values(
            &maps(json!(self.live.metadata.labels), json!(self.live.metadata.annotations)),
            &maps(declared.at(&["labels"]).clone(), declared.at(&["annotations"]).clone()),
        );
        all.retain(|change| change.desired.is_some());
        for change in &mut all {
            change.writer = change.live.as_ref().and_then(|_| self.holders.writer(&change.path));
        }
        all
    }

    /// Whether the change is neither reported nor overwritten.
    pub fn ignores(&self, change: &FieldChange) -> bool {
        let left = self.body.as_ref().map_or(&[][..], kinds::of(self.id()).left_to_controller);
        if left.iter().any(|pattern| leads_to(pattern, &change.path.0)) {
            return true;
        }
        if let Some(writer) = &change.writer {
            return self.leaves_to(&writer.manager, &change.path);
        }
        // Once the configuration has changed, a field that was removed looks the same as one that is newly declared.
        // So only a rule that names the field leaves it out then.
        let is_removed = self.live.annotation(HASH) == Some(self.desired.hash()) || self.was_kept(&change.path);
        self.policy
            .rules_for(self.id())
            .any(|rule| (is_removed || rule.path.is_some()) && rule.covers(&change.path, None))
    }

    fn leaves_to(&self, manager: &str, path: &FieldPath) -> bool {
        self.policy.ignores(self.id(), path, manager) || self.is_blank_filled_by(manager, path)
    }

    /// Charts declare a certificate's keys with empty values, for the controller to fill in.
    pub fn is_blank_filled_by(&self, manager: &str, path: &FieldPath) -> bool {
        let is_blank =
            |key: &str| ["data", "stringData"].iter().any(|map| self.desired.manifest().at(&[map, key]) == "");
        self.id().is("", "Secret")
            && matches!(path.names()[..], ["data", key] if ISSUED.contains(&key) && is_blank(key))
            && !is_person(manager)
    }

    fn was_kept(&self, path: &FieldPath) -> bool {
        self.kept.iter().any(|kept| kept.path == *path)
    }

    /// The part of another manager's field set that is ignored.
    pub fn ignored_part(&self, manager: &str, set: &Json) -> Json {
        self.ignored_below(manager, set, &FieldPath::default())
    }

    fn ignored_below(&self, manager: &str, set: &Json, at: &FieldPath) -> Json {
        let parts = set.entries(&[]).filter_map(|(key, below)| {
            let path = at.join(diff::Step::parse(key)?);
            if self.leaves_to(manager, &path) {
                return Some((key.clone(), below.clone()));
            }
            let part = self.ignored_below(manager, below, &path);
            part.entries(&[]).next().is_some().then(|| (key.clone(), part))
        });
        Json::Object(parts.collect())
    }
}
