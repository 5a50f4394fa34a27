//! The warning that `blockAdmission` makes a whole cluster wait for a job that awaits a check.

use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::impact::site::Sites;
use crate::scheduler::workload::Workload;
use crate::syntax::prose::listed;

/// Such a job counts as not ready, and no timeout runs before it is admitted. The wait ends when it runs, so the jobs
/// behind it are not stranded.
pub fn warnings(sites: &Sites) -> Diagnostics {
    let blocking =
        sites.by_cluster.iter().filter(|(_, site)| site.after.blocks_admission() && !site.before.blocks_admission());
    let warnings = blocking.filter_map(|(cluster, site)| {
        let awaits_check = |it: &&Workload| it.reservation.as_ref().is_some_and(|held| held.admitted.is_none());
        let awaiting = site.workloads.iter().map(|workload| &**workload).filter(awaits_check);
        let names: Vec<_> = awaiting.map(Workload::job_name).collect();
        let detail = format!(
            "On cluster {cluster:?}, these jobs hold quota and await a worker or another admission check: {}. With \
             `blockAdmission`, no queue there admits anything until they run, and no timeout ends that wait.\n\nLeave \
             `blockAdmission` off on a cluster whose queues have admission checks.",
            listed(&names, 10),
        );
        (!names.is_empty())
            .then(|| Diagnostic::warning(format!("Every queue on {cluster:?} will stop admitting"), detail))
    });
    warnings.collect()
}
