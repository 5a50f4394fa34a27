//! What a plan says of jobs, held to what the real controllers then do with them.

mod differential;
mod promises;
mod replacement;
mod stories;
mod upgrade;

use acceptance::prelude::*;

pub fn tests() -> Vec<Test> {
    let needs = || Needs::fleet(2).real_controllers().local();
    vec![
        Test::new(stories::plans_foretell_everyday_changes_and_their_safe_ways_work, needs()),
        Test::new(
            replacement::replacing_kueue_restarts_it_and_lets_no_job_in_unqueued,
            Needs::one().real_controllers(),
        ),
        Test::new(promises::queues_get_their_guarantee_and_no_more_than_their_maximum, needs()),
        Test::new(differential::plans_name_the_jobs_that_random_changes_harm, needs()),
        Test::new(differential::explained::doing_what_explain_says_starts_the_job, needs()),
        Test::new(differential::plans_name_the_jobs_that_runs_cut_short_harm, needs()),
        Test::new(
            differential::rows::every_row_of_the_table_keeps_its_word,
            Needs::fleet(1).real_controllers().local(),
        ),
        Test::new(
            stories::close_calls::plans_tell_close_calls_from_false_alarms,
            Needs::one().real_controllers().local(),
        ),
        Test::new(differential::rows::coverage::every_field_of_every_crd_has_a_row, Needs::offline().upstream()),
        Test::new(
            upgrade::a_busy_fleet_moves_to_the_next_release_in_stages,
            needs().release(Kueue, "0.20.0").audit().variable("KUEUE_NEXT_BIN"),
        ),
    ]
}

/// Makes the many calls of these tests cheaper. Kueue and JobSet must be installed.
fn remember_kinds(lab: &Lab) -> Result<()> {
    let kinds = ["Workload", "ClusterQueue", "JobSet"];
    lab.clusters().try_for_each(|cluster| kinds.iter().try_for_each(|kind| cluster.remember(kind)))
}
