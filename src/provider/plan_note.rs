//! What a plan tells its apply, which is another process: its warnings, and whether it has left the design to be judged.
//!
//! An apply is not told which call is its last, so the note also lists the plan's changes.

use std::collections::BTreeSet;
use std::sync::{Mutex, OnceLock};

use serde::{Deserialize, Serialize};

use super::invocation::Invocation;
use super::note::Note;
use super::record::{APPLIED, Private, id_of};
use crate::concurrency::lock;
use crate::diagnostic::Diagnostic;
use crate::plugin::{Change, Value};
use crate::report::Notice;

/// The note that this process has found, and the note that it will leave if it is a plan.
#[derive(Default)]
pub struct PlanNotes {
    /// Empty if the fleet's name is not known.
    fleet: OnceLock<String>,
    found: Mutex<PlanNote>,
    own: Mutex<PlanNote>,
}

#[derive(Default, Deserialize, Serialize)]
struct PlanNote {
    /// The Terraform process that made the plan.
    process: Option<String>,
    warnings: Vec<Notice>,
    /// The ids of the resources that are updated or destroyed.
    ids: BTreeSet<String>,
    creates: usize,
    /// Whether the plan has left the design to the apply's last call.
    is_unjudged: bool,
}

fn file(fleet: &str) -> Note {
    Note::of(&format!("plan of {fleet}"))
}

impl PlanNote {
    fn is_of_this_command(&self) -> bool {
        self.process.is_some() && self.process == Invocation::get().process
    }

    fn has_changes(&self) -> bool {
        self.creates > 0 || !self.ids.is_empty()
    }

    /// Takes a change off the list, and tells whether it was listed.
    fn strike(&mut self, prior: &Value) -> bool {
        if !prior.is_null() {
            return self.ids.remove(id_of(prior).unwrap_or_default());
        }
        self.creates.checked_sub(1).map(|left| self.creates = left).is_some()
    }

    /// Whether the design is unjudged and no change is left. It is true only once.
    fn take_if_due(&mut self) -> bool {
        !self.has_changes() && std::mem::take(&mut self.is_unjudged)
    }
}

impl PlanNotes {
    pub fn open(&self, config: &Value) {
        let fleet = self.fleet.get_or_init(|| config.get("fleet").as_str().unwrap_or_default().to_owned());
        let text = file(fleet).read().or_else(|| file("").read());
        *lock(&self.found) = text.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default();
    }

    /// The warnings of the plan that this same Terraform command has made, if it has made one.
    pub fn own_plans_warnings(&self) -> Option<Vec<Notice>> {
        let found = lock(&self.found);
        found.is_of_this_command().then(|| found.warnings.clone())
    }

    /// Whether Terraform has shown its plan already, and asks for each resource's again only to apply it.
    pub fn is_replanning(&self) -> bool {
        Invocation::get().has_saved_plan || lock(&self.found).is_of_this_command()
    }

    pub fn was_shown(&self, warning: &Diagnostic) -> bool {
        lock(&self.found).warnings.iter().any(|it| it.summary == warning.summary && it.detail == warning.detail)
    }

    /// Records a planned change, and tells whether the design is to be judged now. That happens when the apply's last
    /// update turns out to change nothing once its values are known, since Terraform then makes no call to apply it.
    pub fn note_plan(&self, change: &Change, state: &Value, is_applying: bool) -> bool {
        if *state == change.prior {
            let mut found = lock(&self.found);
            return found.strike(&change.prior) && is_applying && found.take_if_due();
        }
        let mut own = lock(&self.own);
        if change.prior.is_null() {
            own.creates += 1;
            // The destroy of a replacement changes no object.
            own.ids.remove(&Private::decode(&change.private).unwrap_or_default().instance);
        } else {
            own.ids.insert(id_of(&change.prior).unwrap_or_default().to_owned());
        }
        own.is_unjudged |= matches!(state.get(APPLIED), Value::Unknown);
        false
    }

    /// Records an applied change, and tells whether the design is to be judged now.
    pub fn note_applied(&self, change: &Change) -> bool {
        let mut found = lock(&self.found);
        // A note that lacks this change is of another plan, and does not tell which call is the last.
        found.is_unjudged &= found.strike(&change.prior);
        found.take_if_due()
    }

    pub fn has_unknown_values(&self) -> bool {
        lock(&self.own).is_unjudged
    }

    pub fn leave(&self, warnings: Vec<Notice>, is_unjudged: bool) {
        self.forget();
        let own = std::mem::take(&mut *lock(&self.own));
        if let Some(fleet) = self.fleet.get()
            && own.has_changes()
        {
            let (process, is_unjudged) = (Invocation::get().process.clone(), is_unjudged || own.is_unjudged);
            file(fleet).write(&serde_json::json!(PlanNote { process, warnings, is_unjudged, ..own }).to_string());
        }
    }

    pub fn forget(&self) {
        self.fleet.get().into_iter().flat_map(|fleet| [file(fleet), file("")]).for_each(|note| note.forget());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn state(id: Option<&str>) -> Value {
        id.map_or(Value::Null, |id| Value::Map([("id".to_owned(), Value::String(id.to_owned()))].into()))
    }

    #[test]
    fn only_the_last_change_of_the_notes_own_plan_judges_the_design() {
        for (applied, expected) in [
            (&[Some("a"), None][..], &[false, true][..]),
            (&[None, Some("a"), None], &[false, true, false]),
            (&[Some("other"), Some("a"), None], &[false, false, false]),
            (&[None, None, Some("a")], &[false, false, false]),
        ] {
            let found = PlanNote { ids: ["a".to_owned()].into(), creates: 1, is_unjudged: true, ..PlanNote::default() };
            let notes = PlanNotes { found: Mutex::new(found), ..PlanNotes::default() };
            let change = |id| Change { prior: state(id), next: Value::Null, private: Vec::new(), keeps_private: false };
            assert_eq!(Vec::from_iter(applied.iter().map(|id| notes.note_applied(&change(*id)))), expected);
        }
    }
}
