//! Where Kueue runs on each cluster, since MultiKueue's Secrets and accounts go beside it.

use std::collections::BTreeMap;

use crate::cluster::Error;
use crate::concurrency::each;
use crate::operator::running;
use crate::release::KUEUE;
use crate::resources::Context;

/// The clusters where that is not Kueue's usual namespace, or cannot be told.
#[derive(Default)]
pub struct Namespaces(BTreeMap<String, Result<String, Error>>);

impl Namespaces {
    /// What this run has planned for a cluster counts. Any other cluster is asked.
    pub async fn find(context: &Context) -> Self {
        let planned = &context.run.announced().kueue_namespaces.clone();
        let asks = context.fleet.staying().map(|member| async move {
            let found = match (planned.get(&member.name), context.cluster(&member.name)) {
                (Some(namespace), _) => Ok(namespace.clone()),
                (None, Some(cluster)) => match running::namespace(cluster, &KUEUE, context.fleet.name()).await {
                    Ok(found) => Ok(found?),
                    // A user who may not read Deployments gets the usual namespace.
                    Err(error) => Err(Some(error).filter(|error| !error.is_forbidden())?),
                },
                (None, None) => return None,
            };
            let is_usual = found.as_ref().is_ok_and(|namespace| *namespace == KUEUE.namespace);
            (!is_usual).then(|| (member.name.clone(), found))
        });
        Self(each(asks.collect::<Vec<_>>()).await.into_iter().flatten().collect())
    }

    pub fn are_usual(&self) -> bool {
        self.0.is_empty()
    }

    pub fn of(&self, cluster: &str) -> &str {
        self.0.get(cluster).and_then(|found| found.as_deref().ok()).unwrap_or(&KUEUE.namespace)
    }

    pub fn error(&self, cluster: &str) -> Option<Error> {
        self.0.get(cluster)?.clone().err()
    }
}
