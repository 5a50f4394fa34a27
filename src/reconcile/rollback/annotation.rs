//! An object's last working form, kept in an annotation while a change to what it names is unproven. Pure.
//!
//! Terraform's state cannot hold that form, since a killed apply writes no state. An object with the annotation has no
//! hash, so the plan is not empty until an apply has proven the change or put it back.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use crate::cluster::Live;
use crate::kinds;
use crate::marks::{INSTANCE, LAST_WORKING};
use crate::reconcile::{ChangeSet, Full};
use crate::syntax::json::{Lookup, remove};

/// The most bytes of a record. An object's annotations may have 256 KiB in all.
const LONGEST: usize = 128 * 1024;

#[derive(Deserialize, Serialize)]
struct Record {
    object: Json,
    /// The UIDs of the objects that worked beside that form.
    working: BTreeSet<String>,
}

/// What earlier applies, which were killed or could not roll back, have left on record.
#[derive(Default)]
pub(crate) struct LastWorking {
    /// How many objects were given their recorded form.
    pub objects: usize,
    pub working: BTreeSet<String>,
}

/// The annotation's value. `None` for an object that is too large, and for a Secret, whose values must stay in `data`.
pub(crate) fn record(live: &Live, working: &BTreeSet<String>) -> Option<String> {
    let mut object = live.json();
    remove(&mut object, &["metadata", "annotations", LAST_WORKING]);
    let text = json!(Record { object, working: working.clone() }).to_string();
    (text.len() <= LONGEST && !live.id.is("", "Secret")).then_some(text)
}

/// The same changes, with the recorded form in place of each live object that has one and is not seen to work.
pub(crate) fn recall(changes: &Full<ChangeSet>) -> (Full<ChangeSet>, LastWorking) {
    let mut recalled = LastWorking::default();
    let changes = changes.with_live(|diff| {
        let (before, working) = last_working(diff.live().filter(|_| diff.needs_write())?)?;
        recalled.objects += 1;
        recalled.working.extend(working);
        Full::of(Arc::new(before))
    });
    (changes, recalled)
}

/// Anybody may edit an annotation, so a record counts only if it is of this object and this owner.
pub(super) fn last_working(live: &Live) -> Option<(Live, BTreeSet<String>)> {
    let Record { object, working } = serde_json::from_str(live.annotation(LAST_WORKING)?).ok()?;
    let before = Live::of(&live.kind, &object).filter(|_| object.text(&["apiVersion"]) == live.kind.api_version)?;
    let is_same = before.id == live.id && before.label(INSTANCE) == live.label(INSTANCE);
    let is_needed = !live.is_terminating() && !kinds::of(&live.id).readiness.works(&live.json());
    (is_same && is_needed).then_some((before, working))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::syntax::json::set;

    fn queue(name: &str, owner: &str, active: &str) -> Json {
        json!({
            "apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "ClusterQueue",
            "metadata": {"name": name, "labels": {INSTANCE: owner}},
            "status": {"conditions": [{"type": "Active", "status": active}]},
        })
    }

    #[test]
    fn a_record_counts_only_for_its_own_object_while_that_does_not_work() {
        let good = record(&Live::fake(&queue("q", "ours", "True")), &BTreeSet::new()).unwrap();
        for (mut now, text, counts) in [
            (queue("q", "ours", "False"), good.as_str(), true),
            (queue("q", "ours", "True"), &good, false),
            (queue("other", "ours", "False"), &good, false),
            (queue("q", "theirs", "False"), &good, false),
            (queue("q", "ours", "False"), r#"{"object": 1, "working": []}"#, false),
            (queue("q", "ours", "False"), "{", false),
        ] {
            set(&mut now, &["metadata", "annotations", LAST_WORKING], text);
            assert_eq!(last_working(&Live::fake(&now)).is_some(), counts, "{now}");
        }
    }

    #[test]
    fn a_secret_or_a_large_object_gets_no_record() {
        let mut large = queue("q", "ours", "True");
        set(&mut large, &["spec", "text"], "x".repeat(LONGEST));
        for object in [large, json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}})] {
            assert_eq!(record(&Live::fake(&object), &BTreeSet::new()), None);
        }
    }
}
