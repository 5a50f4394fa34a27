//! Tells a person's tool from a controller, by the name of its field manager.

/// Tools whose subcommands and plugins add a suffix, as in `kubectl-edit`.
const PREFIXES: [&str; 4] = ["kubectl", "k9s", "kubernetes-dashboard", "headlamp"];

/// A manager that is not named takes the start of its user agent: `Mozilla` for a console that runs in the browser,
/// such as OpenShift's, and `node-fetch` for Lens. Rancher's dashboard writes as `rancher`, or as `agent` downstream.
const NAMES: [&str; 12] = [
    "agent",
    "curl",
    "dashboard",
    "dashboard-api",
    "freelens",
    "googlecloudconsole",
    "lens",
    "mozilla",
    "node-fetch",
    "oc",
    "openlens",
    "rancher",
];

pub fn is_person(manager: &str) -> bool {
    let manager = manager.to_lowercase();
    PREFIXES.iter().any(|prefix| manager.starts_with(prefix)) || NAMES.contains(&manager.trim_end_matches(".exe"))
}
