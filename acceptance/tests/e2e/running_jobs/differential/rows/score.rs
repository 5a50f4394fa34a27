//! Compares each plan with what became of the jobs, and accounts for every row of the table.

use std::collections::{BTreeMap, BTreeSet};

use acceptance::prelude::*;

use super::crew::Harms;
use super::steps::{Row, Step, Table, rows_in};

const BLOCKED: &str = "will stop admitting";

#[derive(Default)]
pub struct Score {
    rows: BTreeSet<Row>,
    /// By what the plan said, how many steps there were and how many of them harmed no job.
    plans: BTreeMap<&'static str, (usize, usize)>,
    /// How many reasons for not knowing the plans gave, and how many of them had no harmed job in reach.
    doubts: (usize, usize),
    /// By harm, the jobs that it befell.
    harmed: BTreeMap<&'static str, usize>,
    faults: Vec<String>,
}

impl Score {
    pub fn fault(&mut self, step: &Step, text: &str) {
        println!("  WRONG: {text}");
        self.faults.push(format!("{}: {text}", step.sample.text("/name")));
    }

    /// Gives what the plan said, in a word.
    pub fn add(&mut self, step: &Step, report: &Value, warnings: &str, harms: &Harms) -> &'static str {
        let (named, is_blocked) = (report.items("/jobs"), warnings.contains(BLOCKED));
        let reached: Vec<_> = report.items("/unknown").iter().flat_map(|entry| entry.items("/reached")).collect();
        for (job, harm) in harms {
            *self.harmed.entry(harm).or_default() += 1;
            // A Deployment's pod is a job of its own, with a name that starts with the Deployment's.
            let is_it = |entry: &Value| entry.text("/name").split('-').next() == Some(job);
            let covers = |entry: &Value| match *harm {
                "lost" => entry["effect"] == "lost",
                "stranded" => true,
                _ => entry["effect"] != "stranded",
            };
            let is_told = named.iter().any(|entry| is_it(entry) && covers(entry))
                || reached.iter().any(|entry| is_it(entry))
                || (is_blocked && *harm == "stranded");
            if !is_told {
                self.fault(step, &format!("{job} was {harm}, and the plan did not say so"));
            }
        }
        for doubt in report.items("/unknown") {
            let is_harmed = |job: &Value| harms.contains_key(job.text("/name").split('-').next().unwrap_or_default());
            self.doubts.0 += 1;
            self.doubts.1 += usize::from(!doubt.items("/reached").iter().any(is_harmed));
        }
        let said = match (named.is_empty() && !is_blocked, report.items("/unknown").is_empty()) {
            (true, true) => "silent",
            (false, true) => "named jobs",
            (_, false) => "not known",
        };
        let listed: Vec<_> = named.iter().map(|job| format!("{} {}", job.text("/effect"), job.text("/name"))).collect();
        let doubts: Vec<_> = report.items("/unknown").iter().map(|entry| entry.text("/reason")).collect();
        if said != "silent" {
            println!("  the plan named {listed:?}, and doubted {doubts:?}");
            if step.sample["silent"] == true {
                self.fault(step, "it reaches no job, and the plan warned");
            }
        }
        let (steps, harmless) = self.plans.entry(said).or_default();
        *steps += 1;
        *harmless += usize::from(harms.is_empty());
        self.rows.extend(step.rows.iter().cloned());
        said
    }

    /// `excuses` are the groups of rows that cannot be changed, each with its reason.
    pub fn verdict(&self, table: &Table, steps: &[Step], excuses: &[Value]) -> Result<()> {
        let classes: BTreeMap<_, _> = table.rows().map(|(row, group)| (row, group.text("/class"))).collect();
        let (mut counts, mut faults) = (BTreeMap::<_, BTreeMap<_, Vec<_>>>::new(), self.faults.clone());
        for (row, class) in &classes {
            let excuse = excuses.iter().find(|group| rows_in(group).any(|excused| excused == *row));
            let has_step = steps.iter().any(|step| step.rows.contains(row));
            if has_step == excuse.is_some() {
                faults.push(format!("{} {} must have either a sample or a reason to have none", row.0, row.1));
            }
            let fate = if self.rows.contains(row) { "changed" } else { "not changed in this run" };
            let fate = excuse.map_or(fate, |group| group.text("/why"));
            counts.entry(fate).or_default().entry(*class).or_default().push(format!("{} {}", row.0, row.1));
        }
        for (fate, by_class) in counts {
            println!("{fate}");
            for (class, rows) in by_class {
                println!(
                    "  {class}: {} {}",
                    rows.len(),
                    if fate == "changed" { String::new() } else { rows.join(", ") }
                );
            }
        }
        println!("jobs harmed: {:?}", self.harmed);
        println!("{} reasons for not knowing, of which {} had no harmed job in reach", self.doubts.0, self.doubts.1);
        for (said, (steps, harmless)) in &self.plans {
            println!("{said}: {steps} plans, of which {harmless} harmed no job");
        }
        ensure!(faults.is_empty(), "{}", faults.join("\n"));
        ensure!(!self.plans.is_empty(), "no step was run");
        let is_whole = self.plans.values().map(|(count, _)| count).sum::<usize>() == steps.len();
        ensure!(!is_whole || !self.harmed.is_empty(), "no step harmed a job, so the test cannot see harm");
        Ok(())
    }
}
