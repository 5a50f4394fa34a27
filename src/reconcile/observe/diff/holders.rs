//! Who holds which fields of a live object, from its `managedFields`.

use serde_json::Value as Json;

use super::field::{FieldPath, Writer};
use crate::cluster::{FIELD_MANAGER, FieldOwner, Live};
use crate::kinds;

/// Each entry of `managedFields` with its field set, parsed once. Entries for the status are left out.
pub struct Holders<'a> {
    entries: Vec<(&'a FieldOwner, Json)>,
    renamed: &'static [[&'static str; 2]],
}

impl<'a> Holders<'a> {
    pub fn of(live: &'a Live) -> Self {
        let entries = live.metadata.managed_fields.iter().filter(|owner| owner.subresource != "status");
        Self {
            entries: entries.map(|owner| (owner, owner.field_set())).collect(),
            renamed: kinds::of(&live.id).renamed,
        }
    }

    pub fn all(&self) -> impl Iterator<Item = (&'a FieldOwner, &Json)> {
        self.entries.iter().map(|(owner, set)| (*owner, set))
    }

    /// The entries of everybody but the provider.
    pub fn others(&self) -> impl Iterator<Item = (&'a FieldOwner, &Json)> {
        self.all().filter(|(owner, _)| !owner.manager.starts_with(FIELD_MANAGER))
    }

    /// The fields that the provider applied and still holds. Null if it has no entry.
    pub fn ours(&self) -> &Json {
        self.all().find(|(owner, _)| owner.is_apply_by(FIELD_MANAGER)).map_or(&Json::Null, |(_, set)| set)
    }

    /// Where several managers hold a field: the one that names it most exactly, then the one that made it and did
    /// not only write inside it, and then the latest.
    pub fn writer(&self, path: &FieldPath) -> Option<Writer> {
        let holders = self.all().filter_map(|(owner, set)| Some((path.depth_in(set, self.renamed)?, owner, set)));
        let (_, owner, _) = holders.max_by_key(|(depth, owner, set)| (*depth, path.is_member_of(set), &owner.time))?;
        Some(Writer { manager: owner.manager.clone(), time: owner.time.clone() })
    }
}
