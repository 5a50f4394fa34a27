//! A fleet that a person names on the command line, by the contexts of a kubeconfig.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use serde::Deserialize;
use serde_json::json;

use crate::cluster::{Cluster, Connection, Kubeconfigs};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::role::Role;
use crate::syntax::names;

pub struct Contexts {
    pub kubeconfigs: Vec<PathBuf>,
    pub manager: Option<Choice>,
    pub workers: Vec<Choice>,
}

/// A cluster that was named on the command line.
pub struct Target {
    pub cluster: Cluster,
    /// A cluster that was not named as the manager counts as a worker, whatever it runs.
    pub role: Role,
    pub context: String,
    /// The context's own, or `default`.
    pub namespace: String,
}

/// A context, and the name of its cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Choice {
    name: String,
    context: String,
}

impl FromStr for Choice {
    type Err = String;

    /// `NAME=CONTEXT`, or a context alone. GKE's and EKS's contexts end with the cluster's name.
    fn from_str(text: &str) -> Result<Self, String> {
        let (name, context) = match text.split_once('=') {
            Some((name, context)) => (name.to_owned(), context),
            None => {
                let separators: &[char] = if text.starts_with("gke_") { &['_'] } else { &['/', '@'] };
                let last = text.rsplit(separators).next().unwrap_or(text).to_lowercase();
                (last.replace(|c: char| !c.is_ascii_alphanumeric(), "-"), text)
            }
        };
        if context.is_empty() {
            return Err("It names no context.".to_owned());
        }
        names::dns_label(&name).map_err(|problem| format!("{problem} Give the cluster a name, as in NAME=CONTEXT."))?;
        Ok(Self { name, context: context.to_owned() })
    }
}

impl Contexts {
    /// The manager and then the workers, or the current context if none is named. It makes no request.
    pub fn connect(&self, request_timeout: Duration) -> Result<Vec<Target>, Diagnostics> {
        let mut files = Kubeconfigs::default();
        let paths: Vec<_> = self.kubeconfigs.iter().map(|path| path.to_string_lossy().into_owned()).collect();
        let manager = self.manager.iter().map(|one| (one.clone(), Role::Manager));
        let mut chosen: Vec<_> = manager.chain(self.workers.iter().map(|one| (one.clone(), Role::Worker))).collect();
        if chosen.is_empty() {
            let refuse = |cause: String| Diagnostic::error("No cluster is named", cause);
            let current = files.current_context(&paths).map_err(|cause| refuse(cause.to_string()))?;
            let advice = "The kubeconfig has no current context. Name a context with --context, --manager or --worker.";
            let context = current.ok_or_else(|| refuse(advice.to_owned()))?;
            let name = context.parse::<Choice>().map_or_else(|_| context.clone(), |choice| choice.name);
            chosen.push((Choice { name, context }, Role::Worker));
        }
        let (mut targets, mut taken, mut problems) = (Vec::new(), BTreeSet::new(), Diagnostics::default());
        for (Choice { name, context }, role) in chosen {
            let refuse = |cause: String| Diagnostic::error(format!("Cluster {name:?} cannot be used"), cause);
            if !taken.insert(name.clone()) {
                problems.push(refuse("Two contexts have this name. Give each its own, as in NAME=CONTEXT.".to_owned()));
            }
            let connection = Connection::deserialize(json!({"config_paths": paths, "config_context": context}));
            let connection = connection.map_err(|cause| cause.to_string());
            let endpoint = connection.and_then(|one| one.resolve(&mut files).map_err(|cause| cause.to_string()));
            if let Some(endpoint) = problems.take(endpoint.map_err(refuse)) {
                let namespace = files.namespace(&paths, &context).unwrap_or_else(|| "default".to_owned());
                let cluster = Cluster::new(&name, endpoint, request_timeout);
                targets.push(Target { cluster, role, context, namespace });
            }
        }
        if problems.has_errors() { Err(problems) } else { Ok(targets) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cluster_is_named_after_its_context() {
        for (text, name, context) in [
            ("us", "us", "us"),
            ("gke_project_us-east5_train-1", "train-1", "gke_project_us-east5_train-1"),
            ("arn:aws:eks:eu-west-1:1:cluster/GPU_eu", "gpu-eu", "arn:aws:eks:eu-west-1:1:cluster/GPU_eu"),
            ("east=admin@one", "east", "admin@one"),
        ] {
            assert_eq!(text.parse(), Ok(Choice { name: name.to_owned(), context: context.to_owned() }));
        }
        assert!(["a=", "=b", "_"].iter().all(|text| text.parse::<Choice>().is_err()));
    }
}
