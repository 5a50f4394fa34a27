//! Times one Terraform command, and watches the providers that it starts.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::process::Command;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Instant;

use acceptance::prelude::*;
use acceptance::sandbox::Sandbox;
use acceptance::tools::Tool;

use crate::contender::Target;
use crate::{Options, machine};

pub const PLAN: &[&str] = &["plan", "-detailed-exitcode"];
pub const APPLY: &[&str] = &["apply", "-auto-approve"];
const INTERVAL: Duration = Duration::from_millis(10);

#[derive(Default)]
pub struct Timing {
    pub seconds: f64,
    /// Whether a plan has changes.
    pub has_changes: bool,
    pub output: String,
    /// The peak, in bytes, of the providers that ran at one time. Helm has a process for each cluster.
    pub memory: f64,
    /// Seconds.
    pub provider_cpu: f64,
    pub terraform_cpu: f64,
}

/// Runs a command that must succeed, with a limit on the open files of Terraform and its providers if one is given.
pub fn terraform(tf: &Terraform, args: &[&str], open_files: Option<usize>) -> Result<Timing> {
    let (sandbox, bare) = (Sandbox::new()?, tf.command());
    let limit = open_files.map(|limit| format!("ulimit -n {limit} && ")).unwrap_or_default();
    let mut command = sandbox.command("/bin/sh");
    command.args(["-c", &format!("{limit}exec \"$@\" 2>&1"), "sh"]).arg(bare.get_program());
    command.args(args).arg("-no-color").current_dir(tf.dir()).stdout(std::process::Stdio::piped());
    command.envs(bare.get_envs().filter_map(|(name, value)| Some((name, value?))));

    let mut newest = machine::newest_id();
    let mut seen: BTreeSet<_> = machine::process_ids().collect();
    let start = Instant::now();
    let child = command.spawn()?;
    let id = child.id();
    let (sender, ended) = mpsc::channel();
    thread::spawn(move || sender.send((child.wait_with_output(), start.elapsed())));

    let (mut timing, mut children, mut cpu) = (Timing::default(), Vec::new(), BTreeMap::new());
    let (output, elapsed) = loop {
        match ended.recv_timeout(INTERVAL) {
            Err(RecvTimeoutError::Timeout) => {}
            end => break end?,
        }
        if std::mem::replace(&mut newest, machine::newest_id()) != newest {
            let new = machine::process_ids().filter(|other| seen.insert(*other));
            children.extend(new.filter(|other| machine::process(*other).is_some_and(|other| other.parent == id)));
        }
        let mut memory = 0.0;
        children.retain(|child| {
            let Some(process) = machine::process(*child) else { return false };
            if process.name.starts_with("terraform-provi") {
                memory += machine::peak_memory(*child).unwrap_or_default();
                cpu.insert(*child, process.cpu);
            }
            true
        });
        timing.memory = timing.memory.max(memory);
        timing.terraform_cpu = machine::process(id).map_or(timing.terraform_cpu, |process| process.cpu);
    };
    let output = output?;
    let (code, output) = (output.status.code(), String::from_utf8_lossy(&output.stdout).into_owned());
    let has_changes = args == PLAN && code == Some(2);
    ensure!(code == Some(0) || has_changes, "terraform {} failed:\n{}", args.join(" "), end_of(&output));
    Ok(Timing { seconds: elapsed.as_secs_f64(), has_changes, output, provider_cpu: cpu.values().sum(), ..timing })
}

/// Runs commands side by side. Memory and CPU are their sums, each as last seen before it ended.
pub fn at_once(lab: &Lab, commands: Vec<Command>) -> Result<Timing> {
    let file = |number: usize| lab.files().dir().join(format!("output-{number}"));
    let (start, mut running) = (Instant::now(), Vec::new());
    for (number, mut command) in commands.into_iter().enumerate() {
        running.push((command.stdout(File::create(file(number))?).spawn()?, 0.0, 0.0, false));
    }
    while running.iter().any(|(.., has_ended)| !has_ended) {
        thread::sleep(Duration::from_millis(2));
        for (child, peak, cpu, has_ended) in running.iter_mut().filter(|(.., has_ended)| !has_ended) {
            *peak = machine::peak_memory(child.id()).unwrap_or(*peak);
            *cpu = machine::process(child.id()).map_or(*cpu, |process| process.cpu);
            *has_ended = child.try_wait()?.is_some();
        }
    }
    let seconds = start.elapsed().as_secs_f64();
    let output = (0..running.len()).map(|number| fs::read_to_string(file(number))).collect::<Result<_, _>>()?;
    let (memory, provider_cpu) = running.iter().fold((0.0, 0.0), |sum, (_, peak, cpu, _)| (sum.0 + peak, sum.1 + cpu));
    Ok(Timing { seconds, output, memory, provider_cpu, ..Timing::default() })
}

/// `kubectl` with these arguments, which spaces divide.
pub fn kubectl(lab: &Lab, target: &Target, arguments: &str) -> Result<Timing> {
    let mut command = lab.files().command(Tool::Kubectl.path()?);
    command.env("KUBECONFIG", &target.kubeconfig).args(arguments.split(' '));
    at_once(lab, vec![command])
}

impl Timing {
    /// Whether the plan changes a resource other than JobSet's.
    pub fn changes_kueue(&self) -> bool {
        let mut headings = self.output.lines().filter_map(|line| line.strip_prefix("  # "));
        self.has_changes && headings.any(|heading| !heading.starts_with('(') && !heading.contains("jobset"))
    }

    /// Fails unless the command printed this text.
    pub fn saying(self, text: &str) -> Result<Self> {
        ensure!(self.output.contains(text), "expected {text:?} in:\n{}", end_of(&self.output));
        Ok(self)
    }

    /// Fails if the plan has changes.
    pub fn empty(self) -> Result<Self> {
        ensure!(!self.has_changes, "the plan should be empty:\n{}", end_of(&self.output));
        Ok(self)
    }
}

/// Runs a step until it has run often enough, or its time is spent.
pub fn repeat<T>(options: &Options, mut step: impl FnMut(usize) -> Result<T>) -> Result<Vec<T>> {
    machine::settle(options.settle);
    let start = Instant::now();
    let in_time = |run: &usize| *run == 0 || start.elapsed().as_secs() < options.budget;
    (0..options.repeats).take_while(in_time).map(&mut step).collect()
}

/// The median of one figure of some runs.
pub fn median<T>(runs: &[T], figure: impl Fn(&T) -> f64) -> Option<f64> {
    let mut figures: Vec<_> = runs.iter().map(figure).collect();
    figures.sort_by(f64::total_cmp);
    Some(f64::midpoint(figures[figures.len().checked_sub(1)? / 2], figures[figures.len() / 2]))
}

fn end_of(output: &str) -> String {
    let lines = output.lines().skip(output.lines().count().saturating_sub(60));
    lines.map(|line| format!("{line:.240}\n")).collect()
}
