//! `cargo bench-fleet`: the same job by this provider and by the other ways to do it, and plans on large fleets.

mod arena;
mod cohort;
mod contender;
mod goals;
mod helm;
mod job;
mod kubectl;
mod machine;
mod meter;
mod nodes;
mod objects;
mod queues;
mod relay;
mod report;
mod simulated;
mod status;
mod workloads;

use acceptance::prelude::*;
use acceptance::sandbox::output;
use acceptance::tools::Tool;
use acceptance::{Backend, workspace};
use clap::builder::RangedU64ValueParser;
use clap::{Parser, ValueEnum};
use contender::Contender;
use job::{Results, Step};

/// Measures this provider beside Helm and kubectl on local control planes, and prints Markdown.
#[derive(Parser)]
#[command(name = "cargo bench-fleet")]
pub struct Options {
    /// What to run
    #[arg(
        long,
        value_delimiter = ',',
        default_value = "job,large,simulated,teams,objects,queues,cohort,multikueue,commands,workloads,nodes,status"
    )]
    parts: Vec<Part>,
    /// Who takes part
    #[arg(long, value_delimiter = ',', default_value = "provider,floor,helm,helm-drift,null-helm,manifest,kubectl")]
    contenders: Vec<Contender>,
    /// What follows the install in `job`
    #[arg(long, value_delimiter = ',', default_value = "plan,distant,change,edit")]
    steps: Vec<Step>,
    /// Clusters in `job`
    #[arg(long, default_value = "3", value_parser = positive())]
    clusters: usize,
    /// Clusters in `large`
    #[arg(long, default_value = "10", value_parser = positive())]
    large: usize,
    /// Clusters in `simulated`
    #[arg(long, value_delimiter = ',', default_value = "100,1000", value_parser = RangedU64ValueParser::<usize>::new().range(2..9999))]
    simulated: Vec<usize>,
    /// Clusters in `teams`
    #[arg(long, default_value = "100", value_parser = RangedU64ValueParser::<usize>::new().range(2..9999))]
    team_clusters: usize,
    /// Objects in `objects`, which also applies a tenth as many
    #[arg(long, default_value = "5000", value_parser = positive())]
    objects: usize,
    /// ClusterQueues in `queues`, where this provider also applies a tenth as many
    #[arg(long, default_value = "250", value_parser = positive())]
    queues: usize,
    /// ClusterQueues in `cohort` and `commands`, each with 15 jobs that wait. `multikueue` has a quarter as many
    #[arg(long, default_value = "200", value_parser = positive())]
    cohort: usize,
    /// Workloads in `workloads`
    #[arg(long, default_value = "50000", value_parser = positive())]
    workloads: usize,
    /// Nodes in `nodes`
    #[arg(long, default_value = "15000", value_parser = positive())]
    nodes: usize,
    /// Workloads on each of the three clusters in `status`
    #[arg(long, default_value = "10000", value_parser = RangedU64ValueParser::<usize>::new().range(2..))]
    status_workloads: usize,
    /// The most runs of a plan or a change
    #[arg(long, default_value = "7", value_parser = positive())]
    repeats: usize,
    /// A step is not run again once its runs have taken this many seconds
    #[arg(long, default_value = "20")]
    budget: u64,
    /// Fresh labs for each contender, and so runs of the install
    #[arg(long, default_value = "1", value_parser = positive())]
    labs: usize,
    /// The most seconds to wait for a quiet machine before each step
    #[arg(long, default_value = "10")]
    settle: u64,
    /// Print what the busiest cluster was asked in each run
    #[arg(long)]
    requests: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Part {
    /// An install, an empty plan, a config change and a plan after a hand edit, by every contender
    Job,
    /// An empty plan on more clusters, by this provider, the floor and Helm with drift detection
    Large,
    /// This provider's plans and applies of 50 resources, on simulated clusters with a manager
    Simulated,
    /// This provider's plan and apply of 200 teams, on simulated clusters with a manager
    Teams,
    /// An apply of very many objects to one cluster
    Objects,
    /// Creating, planning and changing many queues, beside kubernetes_manifest and kubectl
    Queues,
    /// Plans that change one queue or all of a full cohort, beside `kubectl get` of its Workloads
    Cohort,
    /// A change to every queue of a busy MultiKueue fleet, with jobs arriving during the apply
    Multikueue,
    /// The commands, `kueue_fleet` and the reports on that cohort, and on one of a tenth the size
    Commands,
    /// This provider's plans on one cluster with very many Workloads
    Workloads,
    /// A plan of `kueue_capacity` on one cluster with very many nodes
    Nodes,
    /// The command `status` on three clusters with many Workloads, beside `kubectl get` of them
    Status,
}

fn positive() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..)
}

fn main() -> Result<()> {
    let options = Options::parse();
    ensure!(cfg!(target_os = "linux"), "the benchmark reads /proc, so it needs Linux");
    ensure!(
        matches!(Backend::from_env()?, Backend::Local),
        "the benchmark starts its own labs: unset ACCEPTANCE_BACKEND"
    );
    machine::lift_open_file_limit()?;
    eprintln!("Building the provider, unless KUEUE_PROVIDER_BIN names one");
    println!("Provider: {}\n\nMachine: {}\n", workspace::provider_binary()?.display(), machine::describe());
    let etcd = output(std::process::Command::new(Tool::Etcd.path()?).arg("--version"))?;
    println!("{}\n", etcd.lines().next().unwrap_or_default());

    let mut contenders = options.contenders.clone();
    contenders.sort();
    contenders.dedup();
    if let Err(cause) = helm::charts()
        && options.parts.iter().any(|part| matches!(part, Part::Job | Part::Large))
        && contenders.iter().any(|contender| contender.uses_charts())
    {
        println!("The contenders that use Helm are left out: {cause:#}.\n");
        contenders.retain(|contender| !contender.uses_charts());
    }

    contenders.retain(|contender| *contender != Contender::Manifest);

    let mut results = Results::default();
    if options.parts.contains(&Part::Job) {
        job::compare(&options, options.clusters, &contenders, &options.steps, &mut results);
    }
    if options.parts.contains(&Part::Large) {
        contenders.retain(|one| matches!(one, Contender::Provider | Contender::Floor | Contender::HelmDrift));
        job::compare(&options, options.large, &contenders, &[Step::Plan], &mut results);
    }
    let mut fleets = Vec::new();
    if options.parts.contains(&Part::Simulated) {
        for &clusters in &options.simulated {
            results.attempt(&format!("{clusters} simulated clusters"), |_| {
                simulated::run(&options, clusters, &mut fleets)
            });
        }
    }
    if options.parts.contains(&Part::Teams) {
        results.attempt("the teams", |_| simulated::run_teams(&options, options.team_clusters, &mut fleets));
    }
    let mut cpu_growth = None;
    if options.parts.contains(&Part::Objects) {
        results.attempt("the objects", |_| objects::run(&options).map(|growth| cpu_growth = Some(growth)));
    }
    let mut more = Vec::new();
    for (part, what, run) in [
        (Part::Queues, "the queues", queues::run as fn(&Options) -> _),
        (Part::Cohort, "the cohort", cohort::plans),
        (Part::Multikueue, "the busy fleet", cohort::busy_fleet),
        (Part::Commands, "the commands", cohort::commands),
        (Part::Workloads, "the Workloads", workloads::run),
    ] {
        if options.parts.contains(&part) {
            results.attempt(what, |_| run(&options).map(|goals| more.extend(goals)));
        }
    }
    if options.parts.contains(&Part::Nodes) {
        results.attempt("the nodes", |_| nodes::run(&options));
    }
    if options.parts.contains(&Part::Status) {
        results.attempt("`status`", |_| status::run(&options));
    }

    report::real(&results);
    report::simulated(&fleets);
    goals::print(&results, &fleets, cpu_growth.filter(|_| options.objects == 5000), more);
    ensure!(results.failures.is_empty(), "these failed: {}", results.failures.join("; "));
    Ok(())
}
