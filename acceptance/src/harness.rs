//! Runs the end-to-end tests: each gets a lab of its own, or is reported as not run, with the reason.

use std::process::ExitCode;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use anyhow::Result;
use libtest_mimic::{Arguments, Completion, Trial};

use crate::lab::{Backend, Lab, Needs, NotServed, release_clusters};
use crate::releases::Releases;
use crate::runtime::lock;

/// A test often waits, so it takes four to keep two cores busy. `--test-threads` overrides it.
const AT_ONCE: usize = 4;

type Body = Arc<dyn Fn(&Lab) -> Result<()> + Send + Sync>;

/// A test, and what it needs.
#[derive(Clone)]
pub struct Test {
    name: String,
    needs: Needs,
    body: Body,
}

impl Test {
    /// A test named after its function: `module::function`.
    pub fn new<F: Fn(&Lab) -> Result<()> + Send + Sync + 'static>(body: F, needs: Needs) -> Self {
        let path = std::any::type_name::<F>();
        Self::named(path.split_once("::").map_or(path, |(_crate, name)| name), body, needs)
    }

    /// A test with any name, for one closure per case.
    pub fn named(name: &str, body: impl Fn(&Lab) -> Result<()> + Send + Sync + 'static, needs: Needs) -> Self {
        Self { name: name.to_owned(), needs, body: Arc::new(body) }
    }

    /// The same test under `tofu`, with `_under_tofu` after its name.
    pub fn under_tofu(self) -> Self {
        Self { name: format!("{}_under_tofu", self.name), needs: self.needs.tofu(), body: self.body }
    }

    /// Runs it, and returns what it ran on.
    fn run(&self) -> Result<String> {
        let lab = Lab::start(self.needs.clone())?;
        (self.body)(&lab)?;
        Ok(match lab.clusters().count() {
            0 => "no cluster".to_owned(),
            count if lab.releases().are_upstream() => format!("{count} × {}", lab.controllers()),
            count => format!("{count} × {}, small release", lab.controllers()),
        })
    }
}

/// The `main` of a test target. It takes the usual arguments of `cargo test`.
pub fn run(tests: impl IntoIterator<Item = Test>) -> ExitCode {
    let mut arguments = Arguments::from_args();
    // Other back ends have one set of clusters, which the tests take in turn.
    arguments.test_threads.get_or_insert(if Backend::from_env().ok() == Some(Backend::Local) { AT_ONCE } else { 1 });
    let mut tests: Vec<_> = tests.into_iter().collect();
    // The largest first, so that the run does not end with one long test alone.
    tests.sort_by_key(|test| std::cmp::Reverse(test.needs.clusters.len()));

    let report = Arc::new(Mutex::new(Vec::new()));
    let trials = tests.into_iter().map(|test| trial(test, report.clone())).collect();
    let conclusion = libtest_mimic::run(&arguments, trials);
    let mut report = lock(&report);
    if !report.is_empty() {
        report.sort();
        report.iter().for_each(|(name, outcome)| println!("{outcome}  {name}"));
        if let Ok(releases) = Releases::find(&[]) {
            println!("\nUnless marked, the tests used {releases}.\n");
        }
    }
    if let Err(error) = release_clusters() {
        eprintln!("cleaning up after the tests: {error:?}");
        return ExitCode::FAILURE;
    }
    conclusion.exit_code()
}

fn trial(test: Test, report: Arc<Mutex<Vec<(String, String)>>>) -> Trial {
    Trial::ignorable_test(test.name.clone(), move || {
        let start = Instant::now();
        let (note, outcome) = match test.run() {
            Ok(ran_on) => (ran_on, Ok(Completion::Completed)),
            Err(error) => match error.downcast_ref::<NotServed>() {
                Some(need) => ("not run".to_owned(), Ok(Completion::ignored_with(format!("not run: {need}")))),
                None => ("FAILED".to_owned(), Err(format!("{error:?}").into())),
            },
        };
        lock(&report).push((test.name, format!("{:6.1} s  {note:<40}", start.elapsed().as_secs_f64())));
        outcome
    })
}
