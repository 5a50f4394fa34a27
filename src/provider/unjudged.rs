//! A design that a plan cannot judge to its end, as with a value that is not known yet, is judged by the apply.
//!
//! The apply is another process, and is not told which call is its last. So the plan leaves a note of its changes.

use std::collections::BTreeSet;
use std::sync::Mutex;

use serde::{Deserialize, Serialize};

use super::ownership::handover::Note;
use super::record::{APPLIED, id_of};
use super::session::Session;
use crate::concurrency::lock;
use crate::diagnostic::Diagnostics;
use crate::fleet::Fleet;
use crate::plugin::{Change, Value};

pub struct Unjudged {
    note: Note,
    planned: Mutex<PlannedChanges>,
    /// What is left of the note's changes, if there is a note.
    to_apply: Mutex<Option<PlannedChanges>>,
}

#[derive(Default, Deserialize, Serialize)]
struct PlannedChanges {
    /// The ids of the resources that are updated or destroyed.
    ids: BTreeSet<String>,
    creates: usize,
    has_unknown: bool,
}

impl Unjudged {
    pub fn new(fleet: &Fleet) -> Self {
        let note = Note::of(&format!("design of {}", fleet.name()));
        let to_apply = note.read().and_then(|text| serde_json::from_str(&text).ok());
        Self { note, planned: Mutex::default(), to_apply: Mutex::new(to_apply) }
    }

    /// Tells whether this was the last of the note's changes.
    fn strike(&self, prior: &Value) -> bool {
        let mut to_apply = lock(&self.to_apply);
        let Some(left) = to_apply.as_mut() else { return false };
        if prior.is_null() {
            left.creates = left.creates.saturating_sub(1);
        } else {
            left.ids.remove(id_of(prior).unwrap_or_default());
        }
        left.creates == 0 && left.ids.is_empty()
    }
}

impl Session {
    pub async fn after_plan(&self, change: &Change, state: &Value) -> Diagnostics {
        // Once its values are known, an update can turn out to be none, and Terraform then makes no call to apply it.
        if *state == change.prior {
            let is_last = self.unjudged.strike(&change.prior) && self.context.run.is_applying();
            return self.judge_if(is_last).await;
        }
        let mut planned = lock(&self.unjudged.planned);
        if change.prior.is_null() {
            planned.creates += 1;
        } else {
            planned.ids.insert(id_of(&change.prior).unwrap_or_default().to_owned());
        }
        planned.has_unknown |= matches!(state.get(APPLIED), Value::Unknown);
        Diagnostics::default()
    }

    /// For a resource whose apply has succeeded.
    pub async fn after_apply(&self, change: &Change) -> Diagnostics {
        self.judge_if(self.unjudged.strike(&change.prior)).await
    }

    async fn judge_if(&self, is_last: bool) -> Diagnostics {
        if !is_last {
            return Diagnostics::default();
        }
        self.assessor.tell_all_flaws(&self.context.fleet, &self.context.clusters).await
    }

    /// Terraform has made its last call. Gives the warnings that waited for a resource that never came.
    pub async fn leave_unjudged(&self) -> Diagnostics {
        let (context, Unjudged { note, planned, .. }) = (&self.context, &self.unjudged);
        if context.run.is_applying() {
            note.forget();
            return Diagnostics::default();
        }
        let held = self.assessor.tell_held_flaws().await;
        let mut members = context.fleet.members().iter();
        let has_pending = members.any(|member| !member.paused && context.cluster(&member.name).is_none());
        let planned = lock(planned);
        if has_pending || planned.has_unknown || !held.is_empty() {
            note.write(&serde_json::json!(*planned).to_string());
        } else {
            note.forget();
        }
        // A value that is not known yet may mend them.
        if planned.has_unknown { Diagnostics::default() } else { held }
    }
}
