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
    tf.apply()?;
    at_most(35, "requests in an empty plan with 200 queue resources", &reads(lab, || tf.expect_empty_plan())?.1)?;

    // The shared lists hide no single object, and finding an edit writes nothing either.
    lab["worker1"].patch("ResourceFlavor", "flavor-7", json!({ "spec": { "nodeLabels": { "disk": "ssd" } } }))?;
    let (plan, _) = reads(lab, || tf.plan())?;
    assert_eq!(plan.resources(), ["kueue_resource_flavor.set[7]"]);
    Ok(())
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
