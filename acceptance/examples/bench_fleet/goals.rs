//! The project's goals for speed, each beside what this run measured.

use crate::arena::Sample;
use crate::contender::Contender::{self, Floor, Helm, HelmDrift, Kubectl, Provider};
use crate::job::Step::{self, Change, Distant, Install, Plan};
use crate::job::{ROUND_TRIP, Results};
use crate::meter::{Timing, median};
use crate::report;
use crate::simulated::{self, Row};

pub enum Limit {
    AtMost(f64),
    AtLeast(f64),
    Under(f64),
}

use Limit::{AtLeast, AtMost, Under};

/// What is measured, its limit, and the figure.
pub type Goal = (String, Limit, Option<f64>);

pub fn print(results: &Results, rows: &[Row], cpu_growth: Option<f64>, more: Vec<Goal>) {
    let ours =
        |clusters, step, figure: fn(&Sample) -> f64| median(results.samples.get(&(clusters, step, Provider))?, figure);
    let seconds = |key| median(results.samples.get(&key)?, |sample| sample.timing.seconds);
    let ratio =
        |clusters, step: Step, a: Contender, b| Some(seconds((clusters, step, a))? / seconds((clusters, step, b))?);
    let faster = |clusters, step, other| ratio(clusters, step, other, Provider);

    let beyond_floor = seconds((3, Distant, Provider)).zip(seconds((3, Plan, Floor))).map(|(ours, floor)| ours - floor);

    let find = |clusters, step| rows.iter().find(|row| row.clusters == clusters && row.step == step);
    let fleet = |clusters| find(clusters, simulated::Step::Plan);
    let of_plans = |clusters, figure: fn(&Timing) -> f64| median(&fleet(clusters)?.runs, figure);
    let on_100 = |step| median(&find(100, step)?.runs, |run| run.seconds);
    let quota_change = on_100(simulated::Step::QuotaChange).zip(on_100(simulated::Step::Plan)).map(|(a, b)| a / b);
    let config_change =
        on_100(simulated::Step::ConfigChange).map(|time| time / simulated::least_wait(100).as_secs_f64());
    let growth = |figure| Some(of_plans(1000, figure)? / of_plans(100, figure)?);
    let state_growth = fleet(1000).zip(fleet(100)).map(|(large, small)| large.state_bytes / small.state_bytes);

    #[rustfmt::skip]
    let goals = [
        ("empty plan, 3 clusters: times the floor", AtMost(1.5), ratio(3, Plan, Provider, Floor)),
        ("empty plan, 3 clusters: times faster than Helm with drift detection", AtLeast(30.0), faster(3, Plan, HelmDrift)),
        ("empty plan, 3 clusters: times faster than Helm without", AtLeast(3.0), faster(3, Plan, Helm)),
        ("empty plan, 10 clusters: times faster than Helm with drift detection", AtLeast(50.0), faster(10, Plan, HelmDrift)),
        ("empty plan, 3 clusters: requests per cluster", AtMost(16.0), ours(3, Plan, |sample| sample.requests)),
        ("empty plan, 3 clusters, 80 ms away: round trips beyond the floor", AtMost(6.0), beyond_floor.map(|time| time / ROUND_TRIP.as_secs_f64())),
        ("one config change, 3 clusters: times faster than Helm", AtLeast(10.0), faster(3, Change, Helm)),
        ("one config change, 3 clusters: requests per cluster", AtMost(60.0), ours(3, Change, |sample| sample.requests)),
        ("one config change, 3 clusters: writes per cluster", AtMost(5.0), ours(3, Change, |sample| sample.writes)),
        ("first install, 3 clusters: times faster than parallel `kubectl`", AtLeast(1.0), faster(3, Install, Kubectl)),
        ("first install, 3 clusters: times faster than Helm", AtLeast(1.5), faster(3, Install, Helm)),
        ("first install, 3 clusters: requests per cluster", AtMost(200.0), ours(3, Install, |sample| sample.requests)),
        ("simulated, 100 clusters: one quota change, times the empty plan", AtMost(3.0), quota_change),
        ("simulated, 100 clusters: one config change, times what its waves must wait", AtMost(1.2), config_change),
        ("simulated, 1,000 clusters: seconds", AtMost(8.0), of_plans(1000, |plan| plan.seconds)),
        ("simulated, 1,000 clusters: provider memory, MB", AtMost(250.0), of_plans(1000, |plan| plan.memory / 1e6)),
        ("simulated, 100 clusters: seconds", Under(5.0), of_plans(100, |plan| plan.seconds)),
        ("simulated, 100 clusters: provider memory, MB", Under(200.0), of_plans(100, |plan| plan.memory / 1e6)),
        ("simulated, 1,000 clusters: times the time at 100", AtMost(12.0), growth(|plan| plan.seconds)),
        ("simulated, 1,000 clusters: times the memory at 100", AtMost(12.0), growth(|plan| plan.memory)),
        ("simulated, 1,000 clusters: times the state at 100", AtMost(12.0), state_growth),
        ("applying 5,000 objects: times the provider's CPU at 500", AtMost(11.0), cpu_growth),
    ];
    println!("\n## Goals\n");
    let goals = goals.into_iter().map(|(what, limit, measured)| (what.to_owned(), limit, measured));
    report::table(&["what", "goal", "measured", "result"], goals.chain(more).map(row));
    println!("\nThe limit of 35 requests with 200 queue resources is pinned by `cargo test --test e2e -- cost`.");
}

fn row((what, limit, measured): Goal) -> Vec<String> {
    let (goal, is_met) = match limit {
        AtMost(limit) => (format!("at most {limit}"), measured.map(|figure| figure <= limit)),
        AtLeast(limit) => (format!("at least {limit}"), measured.map(|figure| figure >= limit)),
        Under(limit) => (format!("under {limit}"), measured.map(|figure| figure < limit)),
    };
    let result = is_met.map_or("not measured", |is_met| if is_met { "met" } else { "missed" });
    vec![what, goal, measured.map(|figure| format!("{figure:.2}")).unwrap_or_default(), result.to_owned()]
}
