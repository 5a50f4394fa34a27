//! The commands that ask a fleet a question. They only read, and need no Terraform state.
//!
//! Each reads its clusters through `snapshot`, works out an answer with `scheduler`, and only then makes text of it.

pub mod explain;
pub mod follow;
pub mod status;
pub mod terminal;
pub mod wait;

use std::cell::RefCell;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use crate::concurrency::each;
pub use crate::fleet::contexts::Target;
use crate::syntax::prose::listed;

/// A reading that is quicker than this shows no progress.
const QUIET_FOR: Duration = Duration::from_millis(400);
const TICK: Duration = Duration::from_millis(100);

/// How a command ends. Each value is its exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// Nothing is wrong, the job runs or would start, or the wait is over.
    Yes = 0,
    /// Something is wrong, the job waits or would wait, or the time is up.
    No = 1,
    /// The command line, or something that it names, is wrong. This is also clap's code.
    Usage = 2,
    /// Something that the answer depends on could not be read.
    Unknown = 3,
}

/// Reads all the clusters at once, and gives the results in order. Progress shows on standard error if that is a
/// terminal and the reading takes long.
pub async fn read_each<'a, F: Future>(targets: &'a [Target], read: impl Fn(&'a Target) -> F) -> Vec<F::Output> {
    let pending = RefCell::new(Vec::from_iter(targets.iter().map(|target| target.cluster.name())));
    let reads = each(targets.iter().map(|target| {
        let (answer, pending) = (read(target), &pending);
        async move {
            let answer = answer.await;
            pending.borrow_mut().retain(|name| *name != target.cluster.name());
            answer
        }
    }));
    let style = ProgressStyle::with_template("{spinner} Read {pos} of {len} clusters. Waiting for {wide_msg}");
    let bar = ProgressBar::new(targets.len() as u64).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    let (mut reads, mut pause) = (std::pin::pin!(reads), QUIET_FOR);
    loop {
        if let Ok(answers) = tokio::time::timeout(pause, &mut reads).await {
            bar.finish_and_clear();
            return answers;
        }
        let pending = pending.borrow();
        bar.set_message(terminal::safe(listed(pending.iter(), 3)));
        bar.set_position((targets.len() - pending.len()) as u64);
        bar.tick();
        pause = TICK;
    }
}
