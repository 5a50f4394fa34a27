//! The replacement of a resource, which passes the objects to the new instance and deletes nothing.
//!
//! Terraform plans the new half with the old half's private bytes, and gives the bytes of that plan to the destroy. So
//! a destroy that comes first is told, and tells the create. Under `create_before_destroy` the create comes first, and
//! before Terraform 1.16 gets nothing from the plan. There the proof is the old instance's [`Note`], which
//! holds the prefix of its successor's id.

use crate::diagnostic::Diagnostic;
use crate::fleet::{FleetReconciler, unread_advice, unread_summary};
use crate::provider::note::Note;

/// What the attribute `handover` says. Terraform drops the warnings of a replacement's plan, so a value must say it.
pub const BY_NOTE: &str = "The objects pass to the new instance. With create_before_destroy, the apply needs the note \
                           that this plan has left in .terraform.";

/// What an instance's note says while its first apply removes the `unfinished` annotations. After a kill at that moment,
/// nothing else shows that no state records the objects.
pub const FINISHING: &str = "finishing";

/// The destroy half. It marks the objects as no state's, so that a retry inherits them if the create half fails.
pub async fn release(reconciler: &FleetReconciler<'_>, successor: &str) -> Result<(), Diagnostic> {
    let answers = reconciler.release().await;
    // One mark is enough, since a successor searches every cluster.
    if !answers.iter().any(|(_, answer)| matches!(answer, Ok(true)))
        && let Some((name, Err(error))) = answers.iter().find(|(_, answer)| answer.is_err())
    {
        let advice = unread_advice(error, false);
        let detail =
            format!("The objects on cluster {name:?} cannot be passed to the new instance: {error:#}\n\n{advice}");
        return Err(Diagnostic::error(unread_summary(name, error), detail));
    }
    let replaced = reconciler.owner.instances().map(|id| (id.to_owned(), successor.to_owned()));
    reconciler.call.run.announced().replaced.extend(replaced);
    Note::of(&reconciler.owner.instance).forget();
    Ok(())
}
