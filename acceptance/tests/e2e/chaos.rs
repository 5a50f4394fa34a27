//! Seeded faults. After each, one clean apply must mend the fleet, with no harm done and no false claim made.

mod bystanders;
mod faults;
mod inventory;
mod lane;
mod scenarios;
mod wanted;

use std::collections::BTreeMap;
use std::sync::mpsc;

use acceptance::prelude::*;
use lane::{Lane, Tally};
use scenarios::{ROUND, scenario};

/// Lanes run side by side, each on two clusters of its own, since an outage is mostly sleep.
const MOST_LANES: usize = 4;

pub fn tests() -> Vec<Test> {
    vec![Test::new(a_broken_apply_does_no_harm_and_one_clean_apply_mends_it, needs())]
}

fn needs() -> Needs {
    Needs::fleet(1).small_release()
}

fn seeds() -> Result<Vec<u64>> {
    let range = std::env::var("ACCEPTANCE_SEEDS").unwrap_or_else(|_| "0..12".to_owned());
    let (first, end) = range.split_once("..").context("ACCEPTANCE_SEEDS is a range, as in 0..100")?;
    let seeds: Vec<_> = (first.parse()?..end.parse()?).collect();
    ensure!(!seeds.is_empty(), "ACCEPTANCE_SEEDS is an empty range");
    Ok(seeds)
}

fn a_broken_apply_does_no_harm_and_one_clean_apply_mends_it(lab: &Lab) -> Result<()> {
    let seeds = seeds()?;
    let rounds: Vec<_> = seeds.chunk_by(|one, next| one / ROUND == next / ROUND).collect();
    let lanes = rounds.len().min(MOST_LANES);
    let (tally, failures) = (Tally::default(), mpsc::channel());
    each_at_once(0..lanes, |number| {
        let own = (number > 0).then(|| Lab::start(needs())).transpose()?;
        let rounds = rounds.iter().copied().skip(number).step_by(lanes);
        run_rounds(own.as_ref().unwrap_or(lab), rounds, &tally, &failures.0)
    })?;
    eprintln!("of {} seeds: {tally}", seeds.len());
    let failures: BTreeMap<_, _> = failures.1.try_iter().collect();
    ensure!(failures.is_empty(), "{}", failures.into_values().collect::<Vec<_>>().join("\n\n"));
    Ok(())
}

/// A seed that fails ends its round. The next round starts on empty clusters, so that one run finds every fault.
fn run_rounds<'a>(
    lab: &Lab,
    rounds: impl Iterator<Item = &'a [u64]>,
    tally: &Tally,
    failures: &mpsc::Sender<(u64, String)>,
) -> Result<()> {
    let (mut lane, mut is_spoilt) = (Lane::new(lab, tally)?, false);
    for round in rounds {
        if std::mem::take(&mut is_spoilt) {
            each_at_once(lab.clusters(), Cluster::swap_for_empty)?;
            lane = Lane::new(lab, tally)?;
        }
        for &seed in round {
            let (name, run) = scenario(seed);
            lane.begin(seed, (seed / ROUND).is_multiple_of(3));
            if let Err(error) = run(&mut lane) {
                let replay = format!("ACCEPTANCE_SEEDS={}..{}", round[0], seed + 1);
                failures.send((seed, format!("seed {seed}, {name} ({replay}): {error:#}\n{}", lane.transcript())))?;
                is_spoilt = true;
                break;
            }
            tally.count("seeds passed");
        }
    }
    Ok(())
}
