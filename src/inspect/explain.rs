//! Why a job waits, and what would make it start.
//!
//! [`read`] reads a [`Scene`], and all the rest is pure. A job is judged where it was submitted, and then on each worker
//! that a manager would send it to. A remedy is found by making its steps in the model until the job starts there.

mod answer;
pub mod draft;
pub mod find;
mod fixes;
mod quota;
pub mod read;
mod remedies;
mod scene;
mod standing;
mod text;

pub use self::answer::Explanation;
use self::answer::{ClusterAnswer, Finding, JobState, Passage, Reason, Remedy};
use self::scene::{Route, Scene, Stage, cannot_read, record};

/// What becomes of a job from one cluster to which it was or could be submitted.
struct Course {
    state: JobState,
    is_certain: bool,
    clusters: Vec<ClusterAnswer>,
    remedies: Vec<Remedy>,
}

impl Course {
    fn of(scene: &Scene) -> Self {
        let home = scene.judge_home();
        let routes = if home.reason.is_after_admission() { None } else { scene.routes() };
        let workers: Vec<_> = routes.iter().flatten().map(|route| scene.judge_route(route, &home)).collect();
        let passes = |row: &ClusterAnswer| row.finding.passage != Passage::Stopped;
        let starts = home.passage != Passage::Stopped && (routes.is_none() || workers.iter().any(passes));
        let is_new = scene.stage == Stage::Draft;
        let state = match home.reason {
            Reason::Finished => JobState::Finished,
            _ if is_new && starts => JobState::WouldStart,
            _ if is_new => JobState::WouldWait,
            Reason::Admitted => JobState::Running,
            Reason::NotManaged if starts => JobState::Running,
            _ => JobState::Waiting,
        };
        let is_read = routes.iter().flatten().any(|route| matches!(route, Route::Read(_)));
        let is_hopeless = routes.is_some() && workers.iter().all(|row| row.finding.reason.is_lasting());
        let is_certain = home.is_sure
            && match (starts, home.passage) {
                (true, _) => routes.is_none() || workers.iter().any(|row| passes(row) && row.finding.is_sure),
                (false, Passage::Stopped) => true,
                (false, _) => workers.iter().all(|row| row.finding.is_sure),
            };
        let home = match home.passage {
            Passage::Stopped => Some(home),
            _ if is_hopeless => {
                Some(Finding { jobs: home.jobs, ..Finding::new(Reason::NoWorker, "No worker can take it.") })
            }
            // A manager that lets the job through is not worth a line.
            _ if is_read && home.jobs.is_empty() => None,
            _ => Some(home),
        };
        let home = home.map(|finding| scene.answer_at_home(finding));
        let is_waiting = matches!(state, JobState::Waiting | JobState::WouldWait);
        let remedies = if is_waiting { remedies::of(scene) } else { Vec::new() };
        Self { state, is_certain, clusters: home.into_iter().chain(workers).collect(), remedies }
    }
}

/// A job that is not submitted yet has one scene for each cluster that stands alone. Nothing if there is no scene.
///
/// `unread` has each further cluster that might start such a job, and why it gave no answer.
fn explain(scenes: &[Scene], unread: &[(String, String)]) -> Option<Explanation> {
    let (first, mut courses) = (scenes.first()?, Vec::from_iter(scenes.iter().map(Course::of)));
    let starting = courses.iter().filter(|course| course.state == JobState::WouldStart);
    let (state, certain) = match starting.map(|course| course.is_certain).max() {
        Some(is_certain) => (JobState::WouldStart, is_certain),
        None => (courses.first()?.state, unread.is_empty() && courses.iter().all(|course| course.is_certain)),
    };
    let is_copy = state == JobState::Waiting && record(&first.home.workload).is_some_and(|job| job.is_copy);
    let of_copy =
        is_copy.then(|| "This is a manager's copy, and the manager may start the job on another worker.".to_owned());
    let ahead = first.ahead_of_manager();
    let may_run = state == JobState::Waiting && ahead.is_some();
    let of_ahead = ahead.map(|worker| {
        let pods = if may_run { " Its pods may run there already." } else { "" };
        format!(
            "{} has admitted it, and the manager has not recorded that.{pods} If this lasts, Kueue's log on the manager \
             says why.",
            worker.name
        )
    });
    // A draft's note is about how Kueue admits its kind.
    let is_managed = courses.iter().flat_map(|it| &it.clusters).all(|row| row.finding.reason != Reason::NotManaged);
    let of_kind = first
        .draft
        .as_ref()
        .and_then(|draft| if is_managed && first.stage == Stage::Draft { draft.note } else { None });
    let unknown = unread.iter().map(|(name, _)| ClusterAnswer::unreadable(name));
    let remedies = courses.iter_mut().filter(|course| course.state == state).flat_map(|it| it.remedies.drain(..));
    let remedies: Vec<_> = remedies.collect();
    let mut explanation = Explanation {
        format: 1,
        state,
        certain: certain && !is_copy && !may_run,
        job: first.job.clone(),
        summary: String::new(),
        clusters: courses.into_iter().flat_map(|course| course.clusters).chain(unknown).collect(),
        evicted: standing::eviction(first),
        notes: first.notes.iter().cloned().chain(of_kind.map(str::to_owned)).chain(of_copy).chain(of_ahead).collect(),
        unread: scenes.iter().flat_map(Scene::unread).chain(unread.iter().map(cannot_read)).collect(),
        conclusion: String::new(),
        remedies,
    };
    (explanation.summary, explanation.conclusion) = (explanation.summarise(first), explanation.conclude());
    Some(explanation)
}

#[cfg(test)]
mod tests;
