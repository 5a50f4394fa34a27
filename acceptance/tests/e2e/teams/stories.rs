//! The blueprint's organisation through the recipes of the guide, with jobs running.

use acceptance::prelude::*;

use super::{TURNED_AWAY, add_nodes, job, remember_kinds, side_door, stray};
use crate::common::job::GPU;
use crate::common::sighting::{Sighting, at_rest, finish, stopped_since};
use crate::common::{NONE, ask_for_report, recipes, report};

const TPU: &str = "google.com/tpu";
const ROBOTS: [&str; 4] = ["arm", "leg", "eye", "ear"];

type Story = fn(&Acme<'_>) -> Result<()>;

struct Acme<'a> {
    lab: &'a Lab,
    manager: &'a Cluster,
    tf: Terraform,
}

pub fn teams_come_trade_and_go_while_their_jobs_run(lab: &Lab) -> Result<()> {
    let tf = lab.example("blueprints/teams")?;
    tf.var("large_worker", "worker1")?;
    tf.var("reservation", "reserved")?;
    ask_for_report(&tf);
    add_nodes(&lab["worker1"], 64)?;
    add_nodes(&lab["worker2"], 32)?;
    let applied = tf.apply()?;
    remember_kinds(lab)?;
    let acme = Acme { lab, manager: &lab["manager"], tf };
    let stories: [(&str, Story); 5] = [
        ("onboarding", a_member_of_a_new_team_submits_to_its_queue_and_no_other),
        ("the guide's loan", a_loan_is_a_short_plan),
        ("moving a guarantee", a_guarantee_moves_whole_or_not_at_all_and_evicts_only_what_the_plan_named),
        ("offboarding", a_busy_team_leaves_once_it_has_drained),
        ("adopting", typed_queues_move_in_and_no_job_stops),
    ];
    let mut faults = Vec::from_iter(applied.expect_no_warnings().err().map(|fault| format!("{fault:#}")));
    for (name, story) in stories {
        let fault = story(&acme).err().map(|fault| format!("{name}: {fault:#}"));
        println!("{}", fault.as_deref().unwrap_or(name));
        faults.extend(fault);
    }
    ensure!(faults.is_empty(), "{}", faults.join("\n\n"));
    acme.tf.expect_empty_plan()?;

    acme.manager.kubectl(&["delete", "jobsets,jobs", "--all", "--all-namespaces"])?;
    lab.clusters().try_for_each(|on| eventually("no job is left", || Ok(on.list("Workload")?.is_empty())))?;
    acme.tf.destroy()?.expect_no_warnings().map(drop)
}

fn a_member_of_a_new_team_submits_to_its_queue_and_no_other(acme: &Acme<'_>) -> Result<()> {
    acme.tf.replace("teams.tf", "teams = {\n", &format!("teams = {{\n{}", recipes("teams", "text")?.concat()))?;
    acme.tf.apply()?;
    let access = acme.manager.certificate_user("ann", Some("speech@example.com"))?;
    let member = Client::new(&access)?;
    let mut set = job("speech/chorus", GPU, 2);
    set["spec"] = json!({ "replicatedJobs": [{ "name": "main", "template": { "spec": set["spec"] } }] });
    (set["apiVersion"], set["kind"]) = (json!("jobset.x-k8s.io/v1alpha2"), json!("JobSet"));
    for object in [job("speech/solo", GPU, 1), set, job("speech/prepare", "cpu", 4)] {
        member.apply(&object)?;
    }
    let now = acme.wait_until_running(&["solo", "chorus", "prepare"])?;
    let selector = |name: &str| now.of(name).pods[0].1.at("/spec/nodeSelector").clone();
    ensure!(selector("solo")["cloud.google.com/reservation-name"] == "reserved", "{}", selector("solo"));
    ensure!(selector("prepare").is_null(), "a pod with no accelerator selects {}", selector("prepare"));

    acme.lab.files().write("member", access.kubeconfig("manager"))?;
    eventually("the member is told that the job runs", || {
        let answer = acme.lab.ask("explain speech/solo -o json --kubeconfig member --manager manager")?;
        ensure!(answer.json()?["state"] == "running", "{answer:?}");
        Ok(true)
    })?;

    let side_door = side_door("speech", "nlp");
    let on_worker = Client::new(&acme.lab["worker1"].certificate_user("ann", Some("speech@example.com"))?)?;
    for (what, tried) in [
        ("a job in another team's namespace", member.apply(&job("nlp/guest", GPU, 1))),
        ("a LocalQueue", member.apply(&side_door)),
        ("another team's queue", member.get("ClusterQueue", "nlp")),
        ("a job on a worker", on_worker.apply(&job("speech/direct", GPU, 1))),
    ] {
        ensure!(tried.as_ref().err().and_then(Refusal::code_of) == Some(403), "{what}: {tried:?}");
    }
    acme.lab.clusters().try_for_each(|cluster| cluster.apply(&side_door).map(drop))?;
    member.apply(&stray("speech/stray"))?;
    eventually("another team's queue turns the job away", || {
        let seen = Sighting::take(acme.lab)?.of("stray").describe();
        mentions(&seen, &[TURNED_AWAY]).map(|()| true)
    })?;
    member.delete("Job", "speech/stray")
}

fn a_loan_is_a_short_plan(acme: &Acme<'_>) -> Result<()> {
    let diff = recipes("teams", "diff")?.concat();
    let side = |sign: char| diff.lines().filter_map(move |line| line.strip_prefix(sign));
    side('-').zip(side('+')).try_for_each(|(from, to)| acme.tf.replace("teams.tf", from, to))?;
    let plan = acme.tf.plan()?;
    let text = plan.text()?;
    println!("{text}");
    plan.apply()?;
    let lines =
        text.lines().skip_while(|line| !line.contains("~ resource")).take_while(|line| !line.is_empty()).count();
    ensure!((1..25).contains(&lines), "the plan has {lines} lines");
    plan.expect_no_warnings()
}

fn a_guarantee_moves_whole_or_not_at_all_and_evicts_only_what_the_plan_named(acme: &Acme<'_>) -> Result<()> {
    ROBOTS.iter().try_for_each(|name| acme.manager.apply(&job(&format!("robotics/{name}"), TPU, 4)).map(drop))?;
    acme.wait_until_running(&ROBOTS)?;
    // Of the 8 chips that move, 4 go to a team with no job, so one job has to stop and not two.
    acme.manager.apply(&job("nlp/reader", TPU, 4))?;
    let started = at_rest(acme.lab)?;
    ensure!(!started.of("reader").runs(), "the pool was not full");
    acme.tf.replace("teams.tf", "guaranteed = { tpu = 16 }", "guaranteed = { tpu = 8 }")?;
    acme.tf.replace("teams.tf", "{ h100 = 4 }, maximum", "{ h100 = 4, tpu = 4 }, maximum")?;
    acme.tf.replace("teams.tf", "{ h100 = 8 }, groups = [\"vision", "{ h100 = 8, tpu = 4 }, groups = [\"vision")?;

    let worker = &acme.lab["worker1"];
    let specs =
        || Ok::<_, anyhow::Error>(worker.list("ClusterQueue")?.iter().map(|it| it["spec"].clone()).collect::<Vec<_>>());
    let before = specs()?;
    worker.apply_yaml(FREEZE)?;
    // The policy spares dry runs. A patch that changes nothing is still put to it.
    eventually("the policy acts", || {
        Ok(worker.patch("ClusterQueue", "nlp", json!({})).is_err_and(|error| format!("{error:#}").contains("frozen")))
    })?;
    let failed = acme.tf.apply_fails(&["nlp is frozen", "rolled back to how it was"]);
    worker.delete("ValidatingAdmissionPolicyBinding", "freeze")?;
    failed?;
    ensure!(specs()? == before, "the queues were not all put back");
    ensure!(stopped_since(acme.lab, &started, &ROBOTS)? == NONE, "the change that failed stopped a job");

    let plan = acme.tf.plan()?;
    let report = report(&acme.tf)?;
    let named: Vec<_> = report.items("/jobs").iter().map(|job| job.text("/name")).collect();
    plan.apply()?;
    acme.wait_until_running(&["reader"])?;
    let stopped = stopped_since(acme.lab, &started, &ROBOTS)?;
    println!("named {named:?}, stopped {stopped:?}\n{}", plan.warnings());
    ensure!(matches!(stopped[..], [only] if named.contains(&only)), "stopped {stopped:?}, and named {named:?}");
    ensure!(!plan.warnings().contains("apply that change first"), "the plan doubts an order that the apply keeps");
    Ok(())
}

/// Refuses the real write of one queue, though not its dry run.
const FREEZE: &str = r#"
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: freeze}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [kueue.x-k8s.io], apiVersions: ["*"], operations: [UPDATE], resources: [clusterqueues]}]
  validations: [{expression: "request.dryRun || request.name != 'nlp'", message: nlp is frozen, reason: Forbidden}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: freeze}
spec: {policyName: freeze, validationActions: [Deny]}
"#;

fn a_busy_team_leaves_once_it_has_drained(acme: &Acme<'_>) -> Result<()> {
    let whole = acme.tf.read("teams.tf")?;
    let line = whole.lines().find(|line| line.contains("robotics  =")).context("no such team")?;
    acme.tf.write("teams.tf", whole.replace(line, ""))?;
    let refused = acme.tf.plan_fails(&["robotics/Job", "`stop_policy = \"Hold\"`", "its team in `kueue_teams`"]);
    acme.tf.write("teams.tf", whole.replace(line, &line.replace("groups", "stop_policy = \"Hold\", groups")))?;
    println!("{}", refused?.errors());
    let held = at_rest(acme.lab)?;
    acme.tf.apply()?;
    ensure!(stopped_since(acme.lab, &held, &ROBOTS)? == NONE, "the hold stopped a job");
    finish(acme.lab, |name| ROBOTS.contains(&name))?;
    ROBOTS.iter().try_for_each(|name| acme.manager.delete("Job", &format!("robotics/{name}")))?;

    // The others fill the pool with what the team lends, and want more.
    let borrowers = ["one", "two", "three", "four"];
    borrowers.iter().try_for_each(|name| acme.manager.apply(&job(&format!("vision/{name}"), TPU, 4)).map(drop))?;
    let count = |now: &Sighting| borrowers.iter().filter(|name| now.of(name).runs()).count();
    eventually("the pool is full", || Ok(count(&Sighting::take(acme.lab)?) == 3))?;
    let full = at_rest(acme.lab)?;
    acme.tf.replace("teams.tf", "vision    = {", "vision = { stop_policy = \"Hold\",")?;
    acme.tf.write("teams.tf", acme.tf.read("teams.tf")?.replace("stop_policy = \"Hold\", groups", "groups"))?;
    let warned = acme.tf.plan()?.expect_warning(&["A hold keeps other teams", "8 google.com/tpu", "by vision"]);
    acme.tf.write("teams.tf", whole.replace(line, ""))?;
    acme.tf.apply()?;
    ensure!(stopped_since(acme.lab, &full, &["one", "two", "three", "four", "reader"])? == NONE, "a job stopped");
    ensure!(count(&Sighting::take(acme.lab)?) == 3, "the team's chips were given out twice");
    for cluster in acme.lab.clusters() {
        cluster.wait_until_gone("ClusterQueue", "robotics")?;
        ensure!(cluster.has("Namespace", "robotics")? && !cluster.has("RoleBinding", "robotics/kueue-teams:acme")?);
    }
    warned.map(drop)
}

const TYPED: &str = r#"
resource "kueue_cohort" "old" {
  name       = "old"
  depends_on = [module.fleet]
}
resource "kueue_cluster_queue" "old" {
  for_each        = toset(["red", "blue"])
  name            = each.key
  cohort          = kueue_cohort.old.name
  multikueue      = module.fleet.fleet.multikueue
  resource_groups = [{ flavors = [{ name = kueue_resource_flavor.a100.name, quota = { cpu = 64, memory = "1Ti", "nvidia.com/gpu" = 4 } }] }]
}
resource "kueue_local_queue" "old" {
  for_each         = kueue_cluster_queue.old
  name             = "default"
  namespace        = each.key
  cluster_queue    = each.value.name
  create_namespace = true
}
"#;

const A100: &str = r#"
resource "kueue_resource_flavor" "a100" {
  name        = "a100"
  node_labels = { pool = "a100" }
  depends_on  = [module.fleet]
}
"#;

const ADOPTING: &str = r#"
resource "kueue_teams" "old" {
  name       = "old"
  multikueue = module.fleet.fleet.multikueue
  pools      = [{ flavor = kueue_resource_flavor.a100.name, resource = "nvidia.com/gpu", capacity = 8 }]
  teams      = { red = { guaranteed = { a100 = 4 } }, blue = { guaranteed = { a100 = 4 } } }
  adopt      = true
}
"#;

fn typed_queues_move_in_and_no_job_stops(acme: &Acme<'_>) -> Result<()> {
    acme.tf.write("old.tf", [A100, TYPED].concat())?;
    acme.tf.apply()?;
    for (id, gpus) in [("red/borrower", 6), ("blue/owner", 2)] {
        acme.manager.apply(&job(id, GPU, gpus))?;
    }
    let names = ["borrower", "owner"];
    acme.wait_until_running(&names)?;
    let uids = || {
        let of = |cluster: &Cluster| Ok(cluster.get("ClusterQueue", "red")?.uid().to_owned());
        acme.lab.clusters().map(of).collect::<Result<Vec<_>>>()
    };
    let (started, before) = (at_rest(acme.lab)?, uids()?);
    for text in [[A100, TYPED, ADOPTING].concat(), [A100, &ADOPTING.replace("adopt      = true", "")].concat()] {
        acme.tf.write("old.tf", text)?;
        println!("{}", acme.tf.apply()?.warnings());
    }
    ensure!(stopped_since(acme.lab, &started, &names)? == NONE && uids()? == before, "a job or a queue did not last");
    acme.manager.apply(&job("blue/later", GPU, 2))?;
    acme.wait_until_running(&["later"]).map(drop)
}

impl Acme<'_> {
    fn wait_until_running(&self, jobs: &[&str]) -> Result<Sighting> {
        eventually_some(&format!("{jobs:?} run"), || {
            let now = Sighting::take(self.lab)?;
            for seen in jobs.iter().map(|job| now.of(job)) {
                ensure!(seen.clusters().len() == 1 && seen.workload().is("Admitted"), "{}", seen.describe());
            }
            Ok(Some(now))
        })
    }
}
