//! The figures, as Markdown.

use std::collections::BTreeSet;

use crate::arena::Sample;
use crate::contender::Contender;
use crate::job::{Key, Results, Step};
use crate::meter::{Timing, median};
use crate::simulated::{LATENCY, OPEN_FILES, RESOURCES, RESTART, Row};

const REAL: [&str; 8] =
    ["seconds", "runs", "range", "requests", "writes", "traffic, MB", "provider memory, MB", "plan shows"];

const SIMULATED: [&str; 9] = [
    "seconds",
    "runs",
    "range",
    "requests per cluster",
    "provider memory, MB",
    "state, MB",
    "CPU s: Terraform",
    "CPU s: provider",
    "CPU s: simulator",
];

/// One line, for the moment at which a step has been measured.
pub fn progress((clusters, step, contender): Key, samples: &[Sample]) -> String {
    format!("{clusters} clusters, {}, {}: {}", step.title(), contender.title(), line(&REAL, &real_cells(step, samples)))
}

pub fn simulated_progress(row: &Row) -> String {
    format!("{} simulated clusters, {}: {}", row.clusters, row.step.title(), line(&SIMULATED, &simulated_cells(row)))
}

pub fn real(results: &Results) {
    for size in results.samples.keys().map(|(clusters, ..)| *clusters).collect::<BTreeSet<_>>() {
        println!("\n## Real API servers: {size}\n");
        let rows = results.samples.iter().filter(|((clusters, ..), _)| *clusters == size);
        let rows = rows.map(|(&(_, step, contender), samples)| {
            let is_before_it_is_on = (step, contender) == (Step::Install, Contender::HelmDrift);
            let who = format!("{}{}", contender.title(), if is_before_it_is_on { " (still off)" } else { "" });
            [step.title().to_owned(), who].into_iter().chain(real_cells(step, samples)).collect()
        });
        table(&[&["step", "contender"], &REAL[..]].concat(), rows);
        println!(
            "\nMedians, with stand-in controllers. Requests and writes (audit log) and traffic (both directions, at a \
             TCP relay) are those of the busiest cluster."
        );
    }
}

pub fn simulated(rows: &[Row]) {
    if rows.is_empty() {
        return;
    }
    println!("\n## Simulated API servers\n");
    let cells =
        |row: &Row| [vec![row.clusters.to_string(), row.step.title().to_owned()], simulated_cells(row)].concat();
    table(&[&["simulated clusters", "step"], &SIMULATED[..]].concat(), rows.iter().map(cells));
    println!(
        "\nMedians for {RESOURCES} resources, or the teams, and a `kueue_multikueue`, with {LATENCY:?} of latency, restarts of \
         {RESTART:?} and at most {OPEN_FILES} open files."
    );
}

/// The steps of one part, each with its runs.
pub struct Sheet {
    title: String,
    rows: Vec<(String, Vec<Sample>)>,
}

impl Sheet {
    const HEAD: [&str; 7] = ["seconds", "runs", "range", "requests", "traffic, MB", "CPU s", "memory, MB"];

    pub fn new(title: String) -> Self {
        Self { title, rows: Vec::new() }
    }

    /// Gives the medians.
    pub fn add(&mut self, step: &str, samples: Vec<Sample>) -> Medians {
        println!("- {}, {step}: {}", self.title, line(&Self::HEAD, &Self::cells(&samples)));
        let medians = Medians::of(&samples);
        self.rows.push((step.to_owned(), samples));
        medians
    }

    fn cells(samples: &[Sample]) -> Vec<String> {
        let Medians { requests, bytes, cpu, memory, .. } = Medians::of(samples);
        let figures = [(requests, 0), (bytes / 1e6, 2), (cpu, 2), (memory / 1e6, 0)];
        let mut cells = times(&samples.iter().map(|sample| sample.timing.seconds).collect::<Vec<_>>());
        cells.extend(figures.map(|(figure, decimals)| number((figure > 0.0).then_some(figure), decimals)));
        cells
    }

    pub fn print(&self) {
        println!("\n## {}\n", self.title);
        let rows = self.rows.iter().map(|(step, samples)| [vec![step.clone()], Self::cells(samples)].concat());
        table(&[&["step"], &Self::HEAD[..]].concat(), rows);
        println!("\nMedians. CPU and memory are the provider's or the command's, and never Terraform's.\n");
    }
}

#[derive(Clone, Copy)]
pub struct Medians {
    pub seconds: f64,
    pub requests: f64,
    pub bytes: f64,
    pub cpu: f64,
    pub memory: f64,
}

impl Medians {
    fn of(samples: &[Sample]) -> Self {
        let of = |figure: fn(&Sample) -> f64| median(samples, figure).unwrap_or_default();
        Self {
            seconds: of(|sample| sample.timing.seconds),
            requests: of(|sample| sample.requests),
            bytes: of(|sample| sample.bytes),
            cpu: of(|sample| sample.timing.provider_cpu),
            memory: of(|sample| sample.timing.memory),
        }
    }
}

pub fn table(head: &[&str], rows: impl IntoIterator<Item = Vec<String>>) {
    println!("| {} |\n|{}", head.join(" | "), "---|".repeat(head.len()));
    rows.into_iter().for_each(|row| println!("| {} |", row.join(" | ")));
}

fn real_cells(step: Step, samples: &[Sample]) -> Vec<String> {
    let mut cells = times(&samples.iter().map(|sample| sample.timing.seconds).collect::<Vec<_>>());
    cells.extend([
        number(median(samples, |sample| sample.requests), 0),
        number(median(samples, |sample| sample.writes), 0),
        number(median(samples, |sample| sample.bytes / 1e6), 2),
        number(median(samples, |sample| sample.timing.memory / 1e6).filter(|memory| *memory > 0.0), 0),
        shown(step, samples).to_owned(),
    ]);
    cells
}

fn shown(step: Step, samples: &[Sample]) -> &'static str {
    match step {
        Step::Install | Step::Change => "",
        Step::Edit if samples.iter().all(|sample| sample.timing.changes_kueue()) => "the edit",
        _ if samples.iter().any(|sample| sample.timing.has_changes) => "a false change",
        Step::Plan | Step::Distant | Step::Edit => "nothing",
    }
}

fn simulated_cells(row: &Row) -> Vec<String> {
    let of_runs = |figure: fn(&Timing) -> f64| median(&row.runs, figure);
    let mut cells = times(&row.runs.iter().map(|run| run.seconds).collect::<Vec<_>>());
    cells.extend([
        number(Some(row.requests_per_cluster), 0),
        number(of_runs(|run| run.memory / 1e6), 0),
        number(Some(row.state_bytes / 1e6), 2),
        number(of_runs(|run| run.terraform_cpu), 1),
        number(of_runs(|run| run.provider_cpu), 1),
        number(Some(row.simulator_cpu), 1),
    ]);
    cells
}

/// The median, the count and the range.
fn times(seconds: &[f64]) -> Vec<String> {
    let [least, most] = [f64::min, f64::max].map(|pick| number(seconds.iter().copied().reduce(pick), 2));
    let range = if seconds.len() > 1 { format!("{least} to {most}") } else { String::new() };
    vec![number(median(seconds, |run| *run), 2), seconds.len().to_string(), range]
}

fn line(head: &[&str], cells: &[String]) -> String {
    let filled = head.iter().zip(cells).filter(|(_, cell)| !cell.is_empty());
    filled.map(|(name, cell)| format!("{name} {cell}")).collect::<Vec<_>>().join("; ")
}

fn number(value: Option<f64>, decimals: usize) -> String {
    value.map(|value| format!("{value:.decimals$}")).unwrap_or_default()
}
