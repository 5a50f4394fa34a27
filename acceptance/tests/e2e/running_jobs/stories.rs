//! Everyday changes with jobs running, and the safe way that each refusal gives, followed word for word.

pub mod close_calls;
mod quiet_harm;

use std::collections::BTreeSet;

use acceptance::prelude::*;

use super::remember_kinds;
use crate::common::job::{self, Job};
use crate::common::sighting::{Sighting, at_rest, finish, stopped_since};
use crate::common::{KUEUE, NONE, ask_for_report, installs, report};

const ONLY_JOBS: &str = "integrations: {frameworks: [batch/job]}\n";
const DISPATCHED: &str = r#"multikueue = kueue_multikueue.this.checks["multikueue"]"#;
const ON_WORKER1: &str = "workers = [\"worker1\"]\non_manager = false";

type Story = fn(&Fleet<'_>) -> Result<()>;

/// A fleet with Kueue, JobSet and MultiKueue. Each story adds its own queues, in `queues.tf`.
struct Fleet<'a> {
    lab: &'a Lab,
    tf: Terraform,
}

pub fn plans_foretell_everyday_changes_and_their_safe_ways_work(lab: &Lab) -> Result<()> {
    let multikueue = format!("resource \"kueue_multikueue\" \"this\" {{ depends_on = [{KUEUE}] }}\n");
    let tf = lab.terraform(&(installs("config = file(\"config.yaml\")") + &multikueue))?;
    tf.write("config.yaml", ONLY_JOBS)?;
    ask_for_report(&tf);
    each_at_once(lab.clusters(), |cluster| cluster.create_namespace("ml"))?;
    tf.apply()?;
    remember_kinds(lab)?;
    let fleet = Fleet { lab, tf };
    let stories: [(&str, Story); 7] = [
        ("draining a queue", draining_a_queue_stops_its_jobs_and_a_hold_does_not),
        ("deleting a LocalQueue", deleting_a_local_queue_strands_its_waiting_job),
        ("moving quota", moving_quota_puts_the_borrowers_at_risk),
        ("replacing a flavor", a_flavor_is_replaced_without_filling_its_nodes_twice),
        ("adding MultiKueue", multikueue_comes_to_a_busy_queue_through_a_second_queue),
        ("retiring a worker", a_worker_is_retired_once_it_has_drained),
        ("retiring a framework", a_framework_is_retired_once_its_jobs_have_finished),
    ];
    for (name, story) in quiet_harm::STORIES.into_iter().chain(stories) {
        story(&fleet).context(name)?;
        job::remove(lab, |_| true)?;
    }
    Ok(())
}

fn draining_a_queue_stops_its_jobs_and_a_hold_does_not(fleet: &Fleet<'_>) -> Result<()> {
    let research = |policy: &str| {
        flavor("h100") + &queue("research", &[("h100", 8)], "", &format!("{DISPATCHED}\nstop_policy = {}", hcl(policy)))
    };
    fleet.apply(&research("None"))?;
    fleet.start("manager", [Job { kind: "JobSet", ..job("llama", "research", 8) }, job("eval", "research", 4)])?;
    let started = Sighting::take(fleet.lab)?;

    fleet.tf.set_provider("disruption", json!({ "max_stopped": 0 }))?;
    fleet.refused(
        &research("HoldAndDrain"),
        &["max_stopped", "ml/JobSet llama", "ml/Job eval", "`Hold` lets them finish"],
    )?;
    fleet.plan(&research("Hold"), &[])?.apply()?;
    assert_eq!(stopped_since(fleet.lab, &started, &["eval", "llama"])?, NONE);

    fleet.tf.set_provider("disruption", Value::Null)?;
    let plan = fleet.plan(&research("HoldAndDrain"), &[("stopped", "eval"), ("stopped", "llama")])?;
    plan.expect_warning(&["ClusterQueue research: 2 running jobs will be stopped"])?;
    plan.apply()?;
    assert_eq!(stopped_since(fleet.lab, &started, &["eval", "llama"])?, ["eval", "llama"]);
    Ok(())
}

fn deleting_a_local_queue_strands_its_waiting_job(fleet: &Fleet<'_>) -> Result<()> {
    let whole = flavor("h100") + &queue("batch", &[("h100", 4)], ON_WORKER1, "");
    fleet.apply(&whole)?;
    fleet.start("worker1", [job("first", "batch", 4)])?;
    fleet.enqueue("worker1", job("second", "batch", 4))?;

    let without = flavor("h100") + &cluster_queue("batch", &[("h100", 4)], ON_WORKER1);
    let plan = fleet.plan(&without, &[("stranded", "second")])?;
    plan.expect_warning(&["LocalQueue ml/batch", "ml/Job second"])?;
    plan.apply()?;
    fleet.finish("first")?;
    assert_eq!(fleet.running(&["second"])?, NONE);
    fleet.plan(&whole, &[])?.apply()?;
    fleet.wait_until_running("second").map(drop)
}

fn moving_quota_puts_the_borrowers_at_risk(fleet: &Fleet<'_>) -> Result<()> {
    let quotas = |training, serving| {
        let shared = "cohort = \"ml\"\npreemption = { reclaim_within_cohort = \"Any\" }";
        flavor("h100")
            + &queue("training", &[("h100", training)], ON_WORKER1, shared)
            + &queue("serving", &[("h100", serving)], ON_WORKER1, shared)
    };
    let names = ["one", "two", "three", "four"];
    fleet.apply(&quotas(16, 0))?;
    fleet.start("worker1", names.map(|name| job(name, "training", 4)))?;
    let started = Sighting::take(fleet.lab)?;

    let plan = fleet.plan(&quotas(4, 12), &[])?;
    plan.expect_warning(&["ClusterQueue training", "16", "4"])?;
    plan.apply()?;
    assert_eq!(stopped_since(fleet.lab, &started, &names)?, NONE, "nobody waits, so nobody reclaims");
    fleet.plan(&quotas(16, 0), &[])?.apply()?;

    fleet.enqueue("worker1", job("launch", "serving", 8))?;
    fleet.propose(&quotas(4, 12))?;
    let plan = fleet.tf.plan()?;
    let named = fleet.named()?;
    plan.apply()?;
    fleet.wait_until_running("launch")?;
    let stopped = stopped_since(fleet.lab, &started, &names)?;
    assert_eq!(stopped.len(), 2);
    assert!(stopped.iter().all(|name| named.contains(&("at_risk".to_owned(), (*name).to_owned()))), "{named:?}");
    Ok(())
}

fn a_flavor_is_replaced_without_filling_its_nodes_twice(fleet: &Fleet<'_>) -> Result<()> {
    let quotas = |flavors: &[(&str, u32)]| {
        let declared: String = flavors.iter().map(|(name, _)| flavor(name)).collect();
        declared + &queue("pool", flavors, "workers = [\"worker1\"]", DISPATCHED)
    };
    let names = ["a", "b", "c", "d"];
    fleet.apply(&quotas(&[("h100", 8)]))?;
    fleet.start("manager", [job("a", "pool", 4), job("b", "pool", 4)])?;
    fleet.enqueue("manager", job("c", "pool", 4))?;
    fleet.enqueue("manager", job("d", "pool", 4))?;

    fleet.refused(&quotas(&[("hopper", 8)]), &["ml/Job a", "ml/Job b", "To replace a flavor"])?;
    let steps = [(0, None, ["a", "b"]), (4, Some("a"), ["b", "c"]), (8, Some("b"), ["c", "d"])];
    for (new_quota, finished, running) in steps {
        finished.map(|name| fleet.finish(name)).transpose()?;
        fleet.apply(&quotas(&[("h100", 0), ("hopper", new_quota)]))?;
        fleet.wait_until_running(running[1])?;
        assert_eq!(fleet.running(&names)?, running);
    }
    let moved = Sighting::take(fleet.lab)?;
    fleet.plan(&quotas(&[("hopper", 8)]), &[])?.apply()?;
    assert_eq!(stopped_since(fleet.lab, &moved, &["c", "d"])?, NONE);
    fleet.finish("c")
}

fn multikueue_comes_to_a_busy_queue_through_a_second_queue(fleet: &Fleet<'_>) -> Result<()> {
    let (old, new) = (queue("here", &[("h100", 2)], "", ""), queue("anywhere", &[("h100", 4)], "", DISPATCHED));
    fleet.apply(&(flavor("h100") + &old))?;
    fleet.start("manager", [job("early", "here", 4)])?;
    fleet.enqueue("manager", job("next", "here", 4))?;

    let in_place = flavor("h100") + &queue("here", &[("h100", 2)], "", DISPATCHED);
    fleet.refused(&in_place, &["ml/Job early", "To put MultiKueue on a busy queue"])?;
    fleet.plan(&(flavor("h100") + &old + &new), &[])?.apply()?;
    fleet.start("manager", [job("late", "anywhere", 4)])?;
    assert_ne!(fleet.wait_until_running("late")?, "manager");
    for name in ["early", "next"] {
        assert_eq!(fleet.wait_until_running(name)?, "manager");
        fleet.finish(name)?;
    }
    fleet.plan(&(flavor("h100") + &new), &[])?.apply()?;
    fleet.finish("late")
}

fn a_worker_is_retired_once_it_has_drained(fleet: &Fleet<'_>) -> Result<()> {
    let queues = flavor("h100") + &queue("spread", &[("h100", 4)], "", DISPATCHED);
    fleet.apply(&queues)?;
    fleet.start("manager", [job("east", "spread", 4)])?;
    fleet.start("manager", [job("west", "spread", 4)])?;
    let (leaves, stays) =
        if fleet.wait_until_running("east")? == "worker2" { ("east", "west") } else { ("west", "east") };
    let started = Sighting::take(fleet.lab)?;

    let advice = [&format!("ml/Job {leaves}"), "To retire a worker", "`drain = true`"];
    fleet.tf.remove_cluster("worker2")?;
    fleet.refused(&queues, &advice)?;
    fleet.tf.add_cluster(&fleet.lab["worker2"])?;
    fleet.tf.set("worker2", "drain", true)?;
    let plan = fleet.plan(&queues, &[])?;
    mentions(&plan.text()?, &["worker2", "drain"])?;
    let change = report(&fleet.tf)?["changes"][0].clone();
    assert_eq!((&change["clusters"], change.text("/fields/0/to")), (&json!(["worker2"]), "Hold"), "{change}");
    plan.apply()?;
    fleet.tf.remove_cluster("worker2")?;
    fleet.refused(&queues, &advice)?;
    assert_eq!(stopped_since(fleet.lab, &started, &[leaves, stays])?, NONE);

    fleet.finish(leaves)?;
    fleet.enqueue("manager", job("after", "spread", 4))?;
    assert_eq!(fleet.running(&["after"])?, NONE, "the drained worker has room, and takes nothing");
    fleet.plan(&queues, &[])?.apply()?;
    assert_eq!(stopped_since(fleet.lab, &started, &[stays])?, NONE);
    fleet.finish(stays)?;
    assert_eq!(fleet.wait_until_running("after")?, "worker1");
    Ok(())
}

fn a_framework_is_retired_once_its_jobs_have_finished(fleet: &Fleet<'_>) -> Result<()> {
    let queues = flavor("h100") + &queue("mixed", &[("h100", 8)], "", DISPATCHED);
    fleet.apply(&queues)?;
    fleet.start("manager", [Job { kind: "JobSet", ..job("set", "mixed", 4) }, job("plain", "mixed", 4)])?;
    let started = Sighting::take(fleet.lab)?;

    fleet.tf.replace("main.tf", "jobset = kueue_jobset_install.this.version", "")?;
    fleet.refused(&queues, &["ml/JobSet set", "To retire a framework"])?;
    fleet.finish("set")?;
    fleet.plan(&queues, &[])?.apply()?;
    assert_eq!(stopped_since(fleet.lab, &started, &["plain"])?, NONE);
    fleet.finish("plain")
}

fn job(name: &str, queue: &str, gpus: u32) -> Job {
    Job::new("ml", name, queue, gpus)
}

/// Every flavor picks the same nodes.
fn flavor(name: &str) -> String {
    format!(
        r#"resource "kueue_resource_flavor" "{name}" {{
  name        = "{name}"
  node_labels = {{ pool = "h100" }}
  depends_on  = [{KUEUE}]
}}
"#
    )
}

fn cluster_queue(name: &str, quotas: &[(&str, u32)], attributes: &str) -> String {
    let flavor = |(name, gpus): &(&str, u32)| {
        format!(r#"{{ name = kueue_resource_flavor.{name}.name, quota = {{ "nvidia.com/gpu" = {gpus} }} }}"#)
    };
    let flavors = quotas.iter().map(flavor).collect::<Vec<_>>().join(", ");
    format!(
        r#"resource "kueue_cluster_queue" "{name}" {{
  name            = "{name}"
  resource_groups = [{{ flavors = [{flavors}] }}]
{attributes}
}}
"#
    )
}

/// A ClusterQueue, and a LocalQueue of the same name in `ml`. `placement` holds the attributes that both get.
fn queue(name: &str, quotas: &[(&str, u32)], placement: &str, attributes: &str) -> String {
    let cluster_queue = cluster_queue(name, quotas, &format!("{placement}\n{attributes}"));
    format!(
        r#"{cluster_queue}resource "kueue_local_queue" "{name}" {{
  name          = "{name}"
  namespace     = "ml"
  cluster_queue = kueue_cluster_queue.{name}.name
{placement}
}}
"#
    )
}

impl Fleet<'_> {
    fn apply(&self, queues: &str) -> Result<()> {
        self.tf.write("queues.tf", queues)?;
        self.tf.apply().map(drop)
    }

    /// Plans these queues. The report must name just these jobs, each after its effect.
    fn plan(&self, queues: &str, expected: &[(&str, &str)]) -> Result<Plan> {
        self.propose(queues)?;
        let plan = self.tf.plan()?;
        let expected = expected.iter().map(|(effect, job)| ((*effect).to_owned(), (*job).to_owned())).collect();
        ensure!(self.named()? == expected, "expected {expected:?}, and the plan says:\n{}", plan.warnings());
        Ok(plan)
    }

    fn refused(&self, queues: &str, texts: &[&str]) -> Result<()> {
        self.propose(queues)?;
        self.tf.plan_fails(texts).map(drop)
    }

    /// A plan goes by the queues' statuses, which Kueue writes a second after the jobs have moved.
    fn propose(&self, queues: &str) -> Result<()> {
        at_rest(self.lab)?;
        self.tf.write("queues.tf", queues).map(drop)
    }

    /// Each effect and job in the last report.
    fn named(&self) -> Result<BTreeSet<(String, String)>> {
        let report = report(&self.tf)?;
        Ok(report
            .items("/jobs")
            .iter()
            .map(|job| (job.text("/effect").to_owned(), job.text("/name").to_owned()))
            .collect())
    }

    /// Submits jobs, and waits until they run.
    fn start<const N: usize>(&self, cluster: &str, jobs: [Job; N]) -> Result<()> {
        jobs.iter().try_for_each(|job| job.submit(&self.lab[cluster]))?;
        jobs.iter().try_for_each(|job| self.wait_until_running(&job.name).map(drop))
    }

    /// Submits a job that has to wait, and waits until Kueue has done all it will. Its Workload may never say that it
    /// waits, since Kueue passes over one that is just like another that did not fit.
    fn enqueue(&self, cluster: &str, job: Job) -> Result<()> {
        job.submit(&self.lab[cluster])?;
        eventually(&format!("{} is in line", job.name), || {
            Ok(!Sighting::take(self.lab)?.of(&job.name).workload().is_null())
        })?;
        ensure!(!at_rest(self.lab)?.of(&job.name).runs(), "{} did not have to wait", job.name);
        Ok(())
    }

    /// Waits until a job runs and its own cluster knows so, and gives the cluster that has its pods.
    fn wait_until_running(&self, job: &str) -> Result<String> {
        eventually_some(&format!("{job} runs"), || {
            let sighting = Sighting::take(self.lab)?;
            let seen = sighting.of(job);
            ensure!(seen.clusters().len() == 1 && seen.workload().is("PodsReady"), "{}", seen.describe());
            Ok(seen.clusters().first().map(ToString::to_string))
        })
    }

    /// Lets a job's pods succeed, and waits until Kueue has noticed, which it would not for a job that it had lost.
    fn finish(&self, job: &str) -> Result<()> {
        eventually(&format!("{job} finishes"), || {
            finish(self.lab, |name| name == job)?;
            Ok(Sighting::take(self.lab)?.of(job).workload().is("Finished"))
        })
    }

    /// Those of these jobs that have pods, once Kueue has done all it will.
    fn running<'n>(&self, jobs: &[&'n str]) -> Result<Vec<&'n str>> {
        let now = at_rest(self.lab)?;
        Ok(jobs.iter().copied().filter(|job| now.of(job).runs()).collect())
    }
}
