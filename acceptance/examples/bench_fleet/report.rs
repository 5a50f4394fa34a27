//! The figures, as Markdown.

use std::collections::BTreeSet;

use crate::contender::Contender;
use crate::job::{Key, Results, Sample, Step};
use crate::meter::{Timing, median};
use crate::simulated::{Fleet, LATENCY, OPEN_FILES, RESOURCES};

const REAL: [&str; 8] =
    ["seconds", "runs", "range", "requests", "writes", "traffic, MB", "provider memory, MB", "plan shows"];

const SIMULATED: [&str; 10] = [
    "seconds",
    "runs",
    "range",
    "requests per cluster",
    "provider memory, MB",
    "state, MB",
    "CPU s: Terraform",
    "CPU s: provider",
    "CPU s: simulator",
    "sees a hand edit",
];

/// One line, for the moment at which a step has been measured.
pub fn progress((clusters, step, contender): Key, samples: &[Sample]) -> String {
    format!("{clusters} clusters, {}, {}: {}", step.title(), contender.title(), line(&REAL, &real_cells(step, samples)))
}

pub fn simulated_progress(fleet: &Fleet) -> String {
    format!("{} simulated clusters, empty plan: {}", fleet.clusters, line(&SIMULATED, &simulated_cells(fleet)))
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

pub fn simulated(fleets: &[Fleet]) {
    if fleets.is_empty() {
        return;
    }
    println!("\n## Simulated API servers\n");
    let row = |fleet: &Fleet| [fleet.clusters.to_string()].into_iter().chain(simulated_cells(fleet)).collect();
    table(&[&["simulated clusters"], &SIMULATED[..]].concat(), fleets.iter().map(row));
    println!(
        "\nMedians of an empty plan of {RESOURCES} resources, with {LATENCY:?} of latency and at most {OPEN_FILES} open \
         files."
    );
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
        Step::Plan | Step::Edit => "nothing",
    }
}

fn simulated_cells(fleet: &Fleet) -> Vec<String> {
    let of_plans = |figure: fn(&Timing) -> f64| median(&fleet.plans, figure);
    let mut cells = times(&fleet.plans.iter().map(|plan| plan.seconds).collect::<Vec<_>>());
    cells.extend([
        number(Some(fleet.requests_per_cluster), 0),
        number(of_plans(|plan| plan.memory / 1e6), 0),
        number(Some(fleet.state_bytes / 1e6), 2),
        number(of_plans(|plan| plan.terraform_cpu), 1),
        number(of_plans(|plan| plan.provider_cpu), 1),
        number(Some(fleet.simulator_cpu), 1),
        if fleet.sees_edit { "yes" } else { "no" }.to_owned(),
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
