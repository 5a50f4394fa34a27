//! Compares an object once for all the clusters that hold it alike. Pure.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use crate::cluster::{Likeness, Live, Object};
use crate::concurrency::lock;
use crate::marks::HASH;
use crate::reconcile::{ObjectDiff, Options, Owner};

/// The forms that one operation has found to be just as desired, with nothing ignored and nothing to warn of.
#[derive(Default)]
pub struct Alike(Mutex<HashSet<Likeness>>);

impl Alike {
    /// The same as [`ObjectDiff::new`]. Every call must have the same owner and options.
    pub fn diff(&self, desired: &Arc<Object>, live: Option<Arc<Live>>, owner: &Owner, options: &Options) -> ObjectDiff {
        // The hash ties a form to one desired object. What `ignore_drift` matches can depend on who wrote last.
        let is_comparable = |live: &&Arc<Live>| {
            live.annotation(HASH) == Some(desired.hash())
                && !live.id.is_namespace()
                && options.drift.rules_for(&live.id).next().is_none()
        };
        let likeness = live.as_ref().filter(is_comparable).map(|live| live.likeness());
        if likeness.as_ref().is_some_and(|likeness| lock(&self.0).contains(likeness)) {
            return ObjectDiff::unchanged(desired.clone(), live, options);
        }
        let diff = ObjectDiff::new(desired.clone(), live, owner, options);
        lock(&self.0).extend(likeness.filter(|_| diff.is_unchanged() && Likeness::covers(desired)));
        diff
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::cluster::FIELD_MANAGER;
    use crate::syntax::json::set;

    #[test]
    fn a_clean_cluster_hides_no_edit_on_another() {
        let (owner, options) =
            (Owner { fleet: "f".to_owned(), instance: "i".to_owned(), ..Owner::default() }, Options::default());
        // Someone has written the field on both clusters, and on the first has put the declared value back.
        for field in ["size", "uid", "time", "caBundle"] {
            let body =
                |value| json!({"apiVersion": "a.b/v1", "kind": "A", "metadata": {"name": "n"}, "spec": {field: value}});
            let (desired, alike) = (Arc::new(Object::new(body("declared")).unwrap()), Alike::default());
            let has_drift = |value| {
                let mut live = body(value);
                owner.add_labels(&mut live);
                set(&mut live, &["metadata", "annotations", HASH], desired.hash());
                let ours = json!({"manager": FIELD_MANAGER, "operation": "Apply", "fieldsV1": {"f:metadata": {}}});
                let theirs = json!({"manager": "kubectl-edit", "fieldsV1": {"f:spec": {format!("f:{field}"): {}}}});
                set(&mut live, &["metadata", "managedFields"], json!([ours, theirs]));
                alike.diff(&desired, Some(Arc::new(Live::fake(&live))), &owner, &options).drift().is_some()
            };
            assert_eq!(["declared", "declared", "edited"].map(has_drift), [false, false, true], "{field}");
        }
    }
}
