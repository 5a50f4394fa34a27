//! The warning about a ClusterQueue that needs the groups of `kueue_multikueue`.

use crate::diagnostic::{Diagnostic, Path};
use crate::resources::attributes::on_clusters;
use crate::resources::{Context, Review};

pub fn outside_group(check: &str, review: &Review, context: &Context) -> Option<Diagnostic> {
    let group = context.run.announced().groups.get(check).cloned()?;
    let workers = context.fleet.workers().map(|worker| worker.name.as_str());
    let outside = workers.filter(|name| review.rendering.clusters.contains_key(*name) && !group.contains(*name));
    let outside: Vec<_> = outside.collect();
    let detail = format!(
        "The queue is {}, outside the group of the check {check:?}. The manager counts that quota and dispatches \
         nothing there. Set `workers` to the group's, or add them to the group.",
        on_clusters(&outside)
    );
    let warning = Diagnostic::warning("A queue's worker is outside its MultiKueue group", detail);
    (!outside.is_empty()).then(|| warning.at(Path::root("multikueue")))
}
