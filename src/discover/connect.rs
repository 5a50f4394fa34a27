//! From kubeconfig contexts to the provider block, and the connections that it would give.

use std::path::Path;
use std::time::Duration;

use serde_json::{Value as Json, json};

use crate::diagnostic::Diagnostics;
use crate::fleet::contexts::{Contexts, Target};
use crate::fleet::{Fleet, Member, Role};
use crate::release::Releases;
use crate::resources::Context;
use crate::syntax::json::set;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Request {
    pub contexts: Contexts,
    /// Unset for the first cluster's name.
    pub fleet: Option<String>,
}

/// The attributes of the provider block, and the fleet that they describe.
pub fn fleet(request: &Request) -> Result<(Json, Context), Diagnostics> {
    let paths: Vec<_> = request.contexts.kubeconfigs.iter().map(|path| portable(path)).collect();
    let (mut block, mut members, mut clusters) = (json!({}), Vec::new(), Vec::new());
    for Target { cluster, role, context, .. } in request.contexts.connect(REQUEST_TIMEOUT)? {
        let mut entry = match paths.as_slice() {
            [only] => json!({"config_path": only, "config_context": context}),
            several => json!({"config_paths": several, "config_context": context}),
        };
        if role == Role::Manager {
            set(&mut entry, &["role"], "manager");
        }
        set(&mut block, &["clusters", cluster.name()], entry);
        members.push(Member { name: cluster.name().to_owned(), role, ..Member::default() });
        clusters.push(cluster);
    }
    let name = request.fleet.clone().or(members.first().map(|first| first.name.clone())).unwrap_or_default();
    set(&mut block, &["fleet"], name.as_str());
    Ok((block, Context::new(Fleet::new(&name, members), Releases::new(None), clusters.into_iter().collect())))
}

/// A path that holds in another folder, and for a colleague if it is under the home folder.
fn portable(path: &Path) -> String {
    let path =
        if path.starts_with("~") { path.to_owned() } else { std::path::absolute(path).unwrap_or(path.to_owned()) };
    match std::env::home_dir().and_then(|home| path.strip_prefix(home).ok()) {
        Some(rest) => format!("~/{}", rest.display()),
        None => path.display().to_string(),
    }
}
