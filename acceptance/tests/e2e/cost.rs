//! What a plan and a change cost the API servers, counted from the audit log.

use acceptance::prelude::*;
use acceptance::{Request, load};

pub fn tests() -> Vec<Test> {
    vec![Test::new(plans_and_changes_cost_few_requests, Needs::one().upstream().stand_ins().audit())]
}

fn plans_and_changes_cost_few_requests(lab: &Lab) -> Result<()> {
    let tf = lab.terraform(&load::installs("10m"))?;
    tf.apply()?;
    at_most(20, "requests in an empty plan of the two installs", &reads(lab, || tf.expect_empty_plan())?.1)?;

    tf.main(&load::installs("3h"))?;
    let (change, _) = reads(lab, || tf.plan())?;
    let audit = lab.mark()?;
    change.apply()?;
    at_most(5, "writes for one config change", &audit.writes()?)?;
    assert_eq!(lab["worker1"].loaded_config(Kueue)?.text("/waitForPodsReady/timeout"), "3h");

    tf.write("queues.tf", load::queues(200 / load::PER_SET))?;
    tf.write("late.tf", LATE)?;
    tf.apply()?;
    at_most(35, "requests in an empty plan with 200 queue resources", &reads(lab, || tf.expect_empty_plan())?.1)?;

    // The shared lists hide no single object, and finding an edit writes nothing either.
    lab["worker1"].patch("ResourceFlavor", "flavor-7", json!({ "spec": { "nodeLabels": { "disk": "ssd" } } }))?;
    let (plan, _) = reads(lab, || tf.plan())?;
    assert_eq!(plan.resources(), ["kueue_resource_flavor.set[7]"]);
    an_apply_lists_no_kind_for_each_queue_and_still_sees_a_job_that_arrives(lab, &tf)?;
    a_loan_between_two_teams_asks_for_no_other_teams_queue(lab)
}

const TEAMS: &str = r#"
resource "kueue_resource_flavor" "pool" {
  name        = "pool"
  node_labels = { pool = "gpus" }
}
resource "kueue_teams" "all" {
  name  = "all"
  pools = [{ flavor = kueue_resource_flavor.pool.name, resource = "nvidia.com/gpu", capacity = 80 }]
  teams = { for number in range(20) : "crew-${number}" => { guaranteed = { pool = try([3, 5][number], 4) } } }
}
"#;

fn a_loan_between_two_teams_asks_for_no_other_teams_queue(lab: &Lab) -> Result<()> {
    let tf = lab.terraform(TEAMS)?;
    tf.apply()?;
    tf.replace("main.tf", "[3, 5]", "[5, 3]")?;
    let audit = lab.mark()?;
    tf.apply()?;
    let mut by_name = audit.requests()?;
    by_name.retain(|one| one.resource.ends_with("queues") && !one.name.is_empty());
    at_most(16, "requests for single queues in a loan among 20 teams", &by_name)
}

const LATE: &str = r#"
resource "kueue_cluster_queue" "late" {
  name            = "late"
  resource_groups = [{ flavors = [{ name = kueue_resource_flavor.set[0].name, quota = { cpu = 1 } }] }]
  # drain
}
"#;

/// Holds back the queue `late` until the others have changed and the test has let it go. An apply may go by what it read
/// a second ago.
const GATE: &str = r#"
resource "terraform_data" "gate" {
  depends_on = [kueue_cluster_queue.set]
  provisioner "local-exec" {
    command = "touch waiting; sleep 1; until [ -e go ]; do sleep 0.1; done"
  }
}
"#;

fn an_apply_lists_no_kind_for_each_queue_and_still_sees_a_job_that_arrives(lab: &Lab, tf: &Terraform) -> Result<()> {
    tf.set_provider("disruption", json!({ "max_stopped": 0 }))?;
    tf.replace("queues.tf", "cpu = 100", "cpu = 101")?;
    tf.replace("late.tf", "# drain", "stop_policy = \"HoldAndDrain\"\ndepends_on = [terraform_data.gate]")?;
    tf.write("gate.tf", GATE)?;
    let (audit, apply) = (lab.mark()?, tf.spawn_apply()?);
    eventually("the other queues have changed", || Ok(tf.dir().join("waiting").exists()))?;
    let requests = audit.requests()?;
    lab["worker1"].admit_workload("default/arrives", "late")?;
    tf.write("go", "")?;
    apply.wait()?.failed_with(&["ClusterQueue late", "default/arrives", "`disruption.max_stopped` is 0"])?;

    let those = |test: fn(&Request) -> bool| Vec::from_iter(requests.iter().filter(|one| test(one)).cloned());
    let whole = those(|one| one.verb == "list" && one.resource == "clusterqueues" && one.name.is_empty());
    // The plan and the apply each list them to compare, to check references and to look for jobs.
    at_most(6, "lists of ClusterQueues for a change to 25 of them", &whole)?;
    at_most(10, "requests for discovery", &those(|one| one.resource.is_empty()))
}

/// A plan and its requests, none of which may be a write or a dry run.
fn reads(lab: &Lab, plan: impl FnOnce() -> Result<Plan>) -> Result<(Plan, Vec<Request>)> {
    let audit = lab.mark()?;
    let plan = plan()?;
    let requests = audit.requests()?;
    let others: Vec<_> = requests.iter().filter(|request| !matches!(request.verb.as_str(), "get" | "list")).collect();
    ensure!(others.is_empty(), "a plan may only read, and made {others:#?}");
    Ok((plan, requests))
}

fn at_most(limit: usize, what: &str, requests: &[Request]) -> Result<()> {
    let count = requests.len();
    ensure!((1..=limit).contains(&count), "expected 1 to {limit} {what}, found {count}: {requests:#?}");
    Ok(())
}
