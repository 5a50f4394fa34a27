//! What a plan says of the stored objects that an apply will rewrite.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use crate::cluster::Cluster;
use crate::concurrency::each;
use crate::diagnostic::Diagnostic;
use crate::reconcile::write::migrate::Migration;
use crate::syntax::prose::{indented, listed};

const MOST_CLUSTERS: usize = 10;

/// One warning for the fleet, with a line for each cluster.
pub async fn warning(migrations: Vec<(&Cluster, Vec<Migration>)>) -> Option<Diagnostic> {
    let retired: BTreeSet<_> = migrations.iter().flat_map(|(_, all)| all).flat_map(|one| &one.retired).collect();
    let retired = listed(Some(retired).filter(|all| !all.is_empty())?, 3);
    let concerned: Vec<_> = migrations.iter().filter(|(_, all)| !all.is_empty()).collect();
    let mut lines = each(concerned.into_iter().map(|(cluster, all)| line(cluster, all))).await;
    lines.sort_by_key(|(total, _)| Reverse(*total));
    let lines = indented(lines.into_iter().map(|(_, line)| line), MOST_CLUSTERS);
    let detail = format!(
        "The new CRDs do not serve {retired}, and objects may still be stored at it. Before a cluster gets the change, \
         apply has it store each of these again, and then trims `status.storedVersions`.\n{lines}\n\nNo object changes \
         its meaning, and no job stops. If the apply is interrupted, the next goes on from there."
    );
    Some(Diagnostic::warning("Stored objects will be migrated", detail))
}

/// The cluster's count of objects, and its line.
async fn line(cluster: &Cluster, migrations: &[Migration]) -> (usize, String) {
    let counts = migrations.iter().map(|one| async move { (cluster.census(&one.kind).await.ok(), &one.kind.name) });
    let mut counts: Vec<_> =
        each(counts).await.into_iter().map(|(found, kind)| (found.map(|one| one.count), kind)).collect();
    counts.retain(|(count, _)| *count != Some(0));
    counts.sort_by_key(|(count, _)| Reverse(*count));
    let parts = counts.iter().map(|(count, kind)| match count {
        Some(count) => format!("{count} {kind}"),
        None => format!("{kind} (could not be counted)"),
    });
    let parts = if counts.is_empty() { "no objects".to_owned() } else { listed(parts, 12) };
    let total = counts.iter().filter_map(|(count, _)| *count).fold(0, usize::saturating_add);
    (total, format!("{}  {parts}", cluster.name()))
}
