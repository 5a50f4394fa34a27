//! One full cohort, in which every queue may preempt and has jobs waiting.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;

use acceptance::prelude::*;
use acceptance::{load, workspace};

use crate::Options;
use crate::arena::Arena;
use crate::goals::Goal;
use crate::goals::Limit::{AtLeast, AtMost};
use crate::meter::{self, APPLY, PLAN, at_once, repeat};
use crate::report::Sheet;
use crate::workloads::{self, GPU, GPUS_PER_JOB, copy, jobs_named, raw_list};

/// The jobs of each queue that run on each worker, and fill its quota.
const RUNNING: usize = 2;
const WAITING: usize = 15;
const CHECK: &str = "multikueue";
const BETWEEN_ARRIVALS: Duration = Duration::from_millis(200);

struct Cohort {
    tf: Terraform,
    arena: Arena,
    queues: usize,
    /// A Workload that waits.
    model: Value,
}

pub fn plans(options: &Options) -> Result<Vec<Goal>> {
    let cohort = Cohort::start(options, Needs::one(), options.cohort)?;
    let (Cohort { arena, tf, queues, .. }, mut sheet) = (&cohort, Sheet::new(cohort.title()));
    let get = || meter::kubectl(&arena.lab, &arena.targets[0], "get workloads -A -o json")?.saying("\"Workload\"");
    let kubectl = sheet.add("`kubectl get workloads -A -o json`", repeat(options, |_| arena.measure(get))?);
    sheet.add("a raw list from the cache", repeat(options, |_| arena.measure(|| raw_list(arena)))?);
    let mut plan = |raised: usize| {
        tf.var("raised", raised)?;
        let plan = || {
            meter::terraform(tf, PLAN, None)?.saying(&if raised > 0 { changes(raised) } else { "No changes".into() })
        };
        let runs = repeat(options, |_| arena.measure(plan))?;
        let warnings = runs.last().map_or(0, |run| run.timing.output.matches("Warning: ").count());
        anyhow::Ok(
            sheet.add(&format!("plan that raises {raised} of the quotas, with {warnings} warnings"), runs).seconds,
        )
    };
    let (_, one, all) = (plan(0)?, plan(1)?, plan(*queues)?);
    sheet.print();
    Ok(vec![
        (format!("a full cohort: the plan of {queues} queues, times that of one"), AtMost(5.0), Some(all / one)),
        (
            "a full cohort: the plan of one queue, times faster than `kubectl`".into(),
            AtLeast(2.5),
            Some(kubectl.seconds / one),
        ),
    ])
}

pub fn busy_fleet(options: &Options) -> Result<Vec<Goal>> {
    let cohort = Cohort::start(options, Needs::fleet(2), options.cohort.div_ceil(4))?;
    let Cohort { arena, tf, queues, .. } = &cohort;
    let mut sheet = Sheet::new(format!("{}, on a manager and two workers", cohort.title()));
    tf.var("raised", *queues)?;
    let run = |command| arena.measure(|| meter::terraform(tf, command, None)?.saying(&changes(*queues)));
    sheet.add("plan that raises every quota", repeat(options, |_| run(PLAN))?);
    let (applied, arrived) = thread::scope(|scope| {
        let (stop, stopped) = mpsc::channel::<()>();
        let arrivals = scope.spawn(|| cohort.submit_until(stopped));
        let applied = run(APPLY);
        drop(stop);
        anyhow::Ok((applied?, arrivals.join().ok().context("the arrivals panicked")??))
    })?;
    sheet.add(&format!("its apply, during which {arrived} jobs arrive"), vec![applied]);
    meter::terraform(tf, PLAN, None)?.empty()?;
    sheet.print();
    Ok(Vec::new())
}

pub fn commands(options: &Options) -> Result<Vec<Goal>> {
    for queues in [options.cohort.div_ceil(10), options.cohort] {
        let cohort = Cohort::start(options, Needs::one(), queues)?;
        let (Cohort { arena, tf, .. }, mut sheet) = (&cohort, Sheet::new(cohort.title()));
        let (lab, kubeconfig) = (&arena.lab, &arena.targets[0].kubeconfig);
        let ask = |arguments: &str| {
            let mut command = lab.question(arguments)?;
            command.env("KUEUE_RELEASE_MIRROR", lab.releases().mirror());
            command.env("KUEUE_CACHE_DIR", workspace::cache("provider-cache")?);
            command.args(["--worker", "worker1", "--kubeconfig"]).arg(kubeconfig).current_dir(lab.files().dir());
            at_once(lab, vec![command])
        };
        let explain = format!("explain team-0/{}", cohort.waiting(0).name());
        for (step, arguments) in [("`status`", "status"), ("`explain`", &explain)] {
            sheet.add(step, repeat(options, |_| arena.measure(|| ask(arguments)?.saying("team-0")))?);
        }
        let discover = |run| {
            let sample = arena.measure(|| ask(&format!("discover --out found-{run}")))?;
            let files = std::fs::read_dir(lab.files().dir().join(format!("found-{run}")))?;
            ensure!(files.count() > 0, "`discover` wrote nothing");
            Ok(sample)
        };
        sheet.add("`discover`", repeat(options, discover)?);
        let plan = |_| arena.measure(|| meter::terraform(tf, PLAN, None));
        sheet.add("empty plan", repeat(options, plan)?);
        tf.write("fleet.tf", "data \"kueue_fleet\" \"this\" {}")?;
        sheet.add("the same, with `kueue_fleet`", repeat(options, plan)?);
        tf.write("fleet.tf", "")?;
        tf.var("raised", 1)?;
        sheet.add("plan that raises one quota", repeat(options, plan)?);
        for file in ["report.md", "report.json"] {
            tf.env("KUEUE_REPORT_FILE", file);
            sheet.add(&format!("the same, with `{file}`"), repeat(options, plan)?);
        }
        ensure!(jobs_named(tf)? == 0, "a higher quota harms no job here");
        sheet.print();
    }
    Ok(Vec::new())
}

fn changes(count: usize) -> String {
    format!("0 to add, {count} to change")
}

impl Cohort {
    fn start(options: &Options, needs: Needs, queues: usize) -> Result<Self> {
        let arena = Arena::start(options, needs.much_memory())?;
        let (lab, home) = (&arena.lab, &arena.lab[&*arena.targets[0].name]);
        let is_fleet = arena.targets.len() > 1;
        for (cluster, queue) in lab.clusters().flat_map(|cluster| (0..queues).map(move |queue| (cluster, queue))) {
            cluster.create_namespace(&format!("team-{queue}"))?;
        }
        let tf = arena.terraform(&configuration(lab, queues, is_fleet))?;
        tf.apply()?;
        let [running, model] = workloads::models(home)?;
        let cohort = Self { tf, arena, queues, model };
        cohort.fill(&running)?;
        Ok(cohort)
    }

    fn title(&self) -> String {
        format!("A full cohort of {} queues with {} jobs waiting", self.queues, self.queues * WAITING)
    }

    /// The cluster to which jobs are submitted.
    fn home(&self) -> &Cluster {
        &self.arena.lab[&*self.arena.targets[0].name]
    }

    fn in_queue(&self, model: &Value, number: usize) -> Value {
        let mut workload = copy(model, number);
        workload["metadata"]["namespace"] = format!("team-{}", number % self.queues).into();
        workload["spec"]["queueName"] = "main".into();
        workload
    }

    /// A queue's jobs come in four sizes and three priorities, all below that of the jobs that run.
    fn waiting(&self, number: usize) -> Value {
        let (mut workload, place) = (self.in_queue(&self.model, number), number / self.queues);
        workload["spec"]["priority"] = (place % 3).into();
        workload["spec"]["podSets"][0]["count"] = (1 << (place % 4)).into();
        workload
    }

    fn fill(&self, model: &Value) -> Result<()> {
        let (home, queues) = (self.home(), self.queues);
        for (position, worker) in self.arena.lab.workers().enumerate() {
            let first = queues * (WAITING + position * RUNNING);
            let running = |change: fn(&mut Value, &str)| {
                (first..first + queues * RUNNING).map(move |number| {
                    let mut workload = self.in_queue(model, number);
                    workload["spec"]["priority"] = 10.into();
                    workload["status"]["admission"]["clusterQueue"] = format!("team-{}", number % queues).into();
                    change(&mut workload, worker.name());
                    workload
                })
            };
            if worker.name() == home.name() {
                workloads::store(worker, running(|_, _| ()))?;
            } else {
                workloads::store(worker, running(as_copy))?;
                workloads::store(home, running(as_dispatched))?;
            }
        }
        workloads::store(home, (0..queues * WAITING).map(|number| self.waiting(number)))?;
        for (cluster, queue) in self.arena.lab.clusters().flat_map(|on| (0..queues).map(move |queue| (on, queue))) {
            let is_home = cluster.name() == home.name();
            let running = RUNNING * if is_home { self.arena.lab.workers().count() } else { 1 };
            let waiting = if is_home { WAITING } else { 0 };
            let counts =
                json!({ "reservingWorkloads": running, "admittedWorkloads": running, "pendingWorkloads": waiting });
            cluster.patch_status("ClusterQueue", &format!("team-{queue}"), counts)?;
        }
        Ok(())
    }

    /// Gives how many jobs it has submitted.
    fn submit_until(&self, stopped: mpsc::Receiver<()>) -> Result<usize> {
        let mut count = 0;
        while stopped.recv_timeout(BETWEEN_ARRIVALS) == Err(RecvTimeoutError::Timeout) {
            workloads::store(self.home(), [self.waiting(100 * self.queues + count)].into_iter())?;
            count += 1;
        }
        Ok(count)
    }
}

fn as_copy(workload: &mut Value, _worker: &str) {
    workload["metadata"]["labels"]["kueue.x-k8s.io/multikueue-origin"] = "multikueue".into();
}

fn as_dispatched(workload: &mut Value, worker: &str) {
    let since = workload.at("/metadata/creationTimestamp").clone();
    workload["status"]["clusterName"] = worker.into();
    workload["status"]["admissionChecks"] =
        json!([{ "name": CHECK, "state": "Ready", "message": "", "lastTransitionTime": since }]);
}

/// The variable `raised` says how many of the queues get room for one more job.
fn configuration(lab: &Lab, queues: usize, is_fleet: bool) -> String {
    let (mut text, mut dispatch) = (load::installs("10m"), String::new());
    if is_fleet {
        // The manager reaches its workers directly, and only the provider goes through the relays.
        let direct = lab.workers().map(|worker| (worker.name(), json!({ "host": worker.access().host })));
        text += &format!(
            "resource \"kueue_multikueue\" \"this\" {{\n  connections = {}\n  depends_on = [kueue_config.this]\n}}\n",
            hcl(direct.collect::<Value>())
        );
        dispatch = format!("multikueue = \"{CHECK}\"\ndepends_on = [kueue_multikueue.this]");
    }
    let quota = format!("{GPUS_PER_JOB} * (count.index < var.raised ? {} : {RUNNING})", RUNNING + 1);
    text + &format!(
        r#"
        variable "raised" {{ default = 0 }}
        resource "kueue_resource_flavor" "this" {{
          name       = "h100"
          depends_on = [kueue_config.this]
        }}
        resource "kueue_cluster_queue" "team" {{
          count           = {queues}
          name            = "team-${{count.index}}"
          cohort          = "all"
          preemption      = {{ within_cluster_queue = "LowerPriority", reclaim_within_cohort = "Any" }}
          resource_groups = [{{ flavors = [{{ name = kueue_resource_flavor.this.name, quota = {{ "{GPU}" = {quota} }} }}] }}]
          {dispatch}
        }}
        resource "kueue_local_queue" "team" {{
          count         = {queues}
          name          = "main"
          namespace     = "team-${{count.index}}"
          cluster_queue = kueue_cluster_queue.team[count.index].name
        }}
        "#
    )
}
