//! Why an apply stopped on one cluster, as data, and the text that is made from it last.

use std::fmt;
use std::time::Duration;

use crate::cluster::{Confidential, Error, ObjectId};

/// One problem, or all the problems of the objects that were written together.
#[derive(Clone, Debug)]
pub struct Failure(Vec<Problem>);

#[derive(Clone, Debug)]
struct Problem {
    object: Option<ObjectId>,
    /// Where the user wrote the object.
    origin: Option<String>,
    reason: Reason,
}

#[derive(Clone, Debug)]
pub enum Reason {
    Api(Error),
    /// The object can change only by being made again, and the API server would refuse the new one.
    Irreplaceable(Error),
    /// The object does not work. `timeout` is set if the time ran out, and unset if waiting would not help.
    NotReady {
        status: String,
        timeout: Option<Duration>,
        advice: &'static str,
    },
    /// An object of the same name is being deleted, and these finalizers hold it.
    Terminating {
        finalizers: Vec<String>,
    },
    /// The provider declines to go on.
    Refused {
        why: String,
        advice: &'static str,
    },
}

/// The most problems that a failure's text spells out.
const MOST_SHOWN: usize = 5;

impl Failure {
    pub fn new(object: Option<&ObjectId>, origin: Option<&String>, reason: Reason) -> Self {
        Self(vec![Problem { object: object.cloned(), origin: origin.cloned(), reason }])
    }

    /// All the values, or else all the failures as one.
    pub fn gather<T>(results: Vec<Result<T, Self>>) -> Result<Vec<T>, Self> {
        let (mut values, mut problems) = (Vec::new(), Vec::new());
        for result in results {
            result.map_or_else(|failure| problems.extend(failure.0), |value| values.push(value));
        }
        if problems.is_empty() { Ok(values) } else { Err(Self(problems)) }
    }

    /// This failure, and then one that followed from it.
    pub fn and(mut self, later: Self) -> Self {
        self.0.extend(later.0);
        self
    }

    /// The same failure without these values.
    pub fn hiding(mut self, confidential: Option<Confidential>) -> Self {
        for problem in &mut self.0 {
            match (&mut problem.reason, &confidential) {
                (Reason::Api(error) | Reason::Irreplaceable(error), Some(values)) => error.hide(values),
                (Reason::NotReady { status, .. }, Some(values)) => *status = values.hide_in(status),
                _ => {}
            }
        }
        self
    }

    /// The error, if a request failed because the cluster could not be reached.
    pub fn outage(&self) -> Option<&Error> {
        self.0.iter().find_map(|problem| match &problem.reason {
            Reason::Api(error) if error.is_outage() => Some(error),
            _ => None,
        })
    }

    /// What to do about the first problem.
    pub fn advice(&self) -> String {
        self.0.first().map(|problem| problem.reason.advice()).unwrap_or_default()
    }
}

impl Reason {
    fn advice(&self) -> String {
        match self {
            // Advice is only ever shown, so it may hold a plugin's own words.
            Self::Api(error @ Error::Plugin(_)) => format!("Mend the plugin and apply again: {error:#}"),
            Self::Api(error) | Self::Irreplaceable(error) => advice_on(error).to_owned(),
            Self::NotReady { timeout: Some(_), advice, .. } => {
                format!("{advice} If it is only slow, raise `timeouts`.")
            }
            Self::NotReady { advice, .. } | Self::Refused { advice, .. } => (*advice).to_owned(),
            Self::Terminating { .. } => {
                "Apply again once nothing uses it and it has gone, or give it a new name.".to_owned()
            }
        }
    }
}

/// What to do about a request that failed.
pub fn advice_on(error: &Error) -> &'static str {
    match error {
        Error::Forbidden { .. } => "Grant the provider's user that permission, and apply again.",
        Error::NotServed(_) => {
            "Install what serves that kind first, and name it in `depends_on`. Kueue serves v1beta2 from 0.15 on."
        }
        error if error.is_forbidden() => {
            "Mend what forbids it, which may be a rule of the cluster or a proxy in front of it, and apply again."
        }
        Error::Credentials(_) => "Renew the credentials, or set `paused = true` on the cluster to go on without it.",
        error if error.is_outage() => {
            "Apply again when the cluster answers, or set `paused = true` on it to go on without it."
        }
        error if error.is_webhook_down() => {
            "The webhook did not answer in time. Check that its pod is ready and that the API server can reach it."
        }
        error if error.is_not_found() => "Create the namespace first, and name what creates it in `depends_on`.",
        error if error.is_immutable() => {
            "That field cannot change. Declare a second object under another name, and remove this one when nothing uses it."
        }
        error if error.is_malformed() => "Correct the object, and apply again.",
        _ => "Mend the cause and apply again; only what is left will be done.",
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Api(error) => write!(f, "{error}"),
            Self::Irreplaceable(error) => {
                write!(
                    f,
                    "an immutable field changes, but it was not deleted, since its replacement is refused: {error}"
                )
            }
            Self::NotReady { status, timeout: Some(timeout), .. } => write!(f, "not ready after {timeout:?}: {status}"),
            Self::NotReady { status: text, .. } | Self::Refused { why: text, .. } => f.write_str(text),
            Self::Terminating { finalizers } => {
                write!(f, "it is being deleted, and the finalizers {finalizers:?} hold it")
            }
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.object, &self.origin) {
            (Some(object), Some(origin)) => write!(f, "{object} ({origin}): {}", self.reason),
            (Some(object), None) => write!(f, "{object}: {}", self.reason),
            (None, _) => write!(f, "{}", self.reason),
        }
    }
}

/// A paragraph for each problem. The first line goes into `applied`.
impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut paragraphs: Vec<_> = self.0.iter().take(MOST_SHOWN).map(Problem::to_string).collect();
        let more = self.0.len() - paragraphs.len();
        paragraphs.extend((more > 0).then(|| format!("And {more} more.")));
        f.write_str(&paragraphs.join("\n\n"))
    }
}
