//! The provider block.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;

use super::ignore_drift;
use super::plan_note::PlanNotes;
use super::session::Session;
use crate::cluster::{Cluster, Connection, ConnectionError, Kubeconfigs};
use crate::diagnostic::{Diagnostic, Diagnostics, Path, Step};
use crate::fleet::{Fleet, Member, Role};
use crate::impact::{Assessor, Disruption};
use crate::plugin::Value;
use crate::release::Releases;
use crate::report::Reporter;
use crate::resources::Context;
use crate::run::Run;
use crate::schema::{Attribute, Input, Schema, Shape};
use crate::syntax::{duration, names};

const DEFAULT_REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

pub fn schema() -> Schema {
    let text = |name, description| Attribute::optional(name, Shape::String, description);
    let exec = Shape::Object(vec![
        Attribute::required("api_version", Shape::String, "Such as `client.authentication.k8s.io/v1beta1`."),
        Attribute::required("command", Shape::String, "The program, by name or by path."),
        Attribute::optional("args", Shape::list(Shape::String), "Its arguments.").sensitive(),
        Attribute::optional("env", Shape::map(Shape::String), "Variables to add to its environment.").sensitive(),
    ]);
    let cluster = Shape::Object(vec![
        Attribute::optional(
            "role",
            Shape::OneOf(&["manager", "worker"]),
            "The cluster's role in MultiKueue. Default `worker`. A fleet has at most one manager.",
        ),
        Attribute::optional(
            "paused",
            Shape::Bool,
            "Do not contact this cluster, as during an outage. Its state, its objects on the manager and its share of \
             the manager's quota are kept, and every plan warns.",
        ),
        Attribute::optional(
            "drain",
            Shape::Bool,
            "Hold this cluster's ClusterQueues, so that running jobs finish and no new ones are admitted. The cluster \
             stays in its MultiKueue groups, and still counts towards the manager's quota.",
        ),
        Attribute::optional(
            "retire",
            Shape::Bool,
            "Take this worker out of the fleet. The manager disconnects, its tokens are revoked, and this state's objects \
             are deleted there as in a destroy. It is refused while the worker has jobs. Afterwards, removing the entry \
             changes nothing.",
        ),
        text("host", "The API server's URL. A bare host gets `https://`."),
        text("cluster_ca_certificate", "The server's CA, as PEM text."),
        Attribute::optional("insecure", Shape::Bool, "Do not verify the server's certificate."),
        text("tls_server_name", "The name to verify the server's certificate against."),
        text("proxy_url", "An `http`, `https` or `socks5` proxy. Default: `HTTPS_PROXY` and `NO_PROXY`.").sensitive(),
        text("token", "A bearer token.").sensitive(),
        text("username", "For basic authentication."),
        text("password", "For basic authentication.").sensitive(),
        text("client_certificate", "As PEM text."),
        text("client_key", "As PEM text.").sensitive(),
        Attribute::optional("exec", exec, "A credential plugin. It runs once, and again on expiry or a 401."),
        text("config_path", "A kubeconfig file. The attributes above override it."),
        Attribute::optional("config_paths", Shape::list(Shape::String), "Kubeconfig files. The first definition wins."),
        text("config_raw", "A kubeconfig's text.").sensitive(),
        text("config_context", "The kubeconfig's context. Default: its current one."),
        text("config_context_auth_info", "A user in place of the context's."),
        text("config_context_cluster", "A cluster in place of the context's."),
    ]);
    let disruption = Shape::Object(vec![
        Attribute::optional(
            "max_stopped",
            Shape::Integer(0, i32::MAX.into()),
            "The most running jobs that one run may stop or put at risk. The limit is checked at plan, and again at \
             apply before each resource's first write. If it is unset, the plan only warns.",
        ),
        Attribute::optional(
            "allow_lost",
            Shape::Bool,
            "Whether a change may make Kueue lose track of a job. Default `false`: such a change is an error, which \
             explains how to make it safely.",
        ),
        Attribute::optional(
            "allow_unknown",
            Shape::Bool,
            "Whether a change may go ahead when its effect on jobs is not known. Default `false`: with `max_stopped` or \
             `allow_lost = false` written, such a change is an error. With neither, the plan only warns.",
        ),
    ]);
    Schema {
        name: "kueue",
        description: "Keeps Kueue, JobSet and their queues right on a MultiKueue manager and every worker. When the plan \
                      is empty, every cluster that is not paused runs what the configuration says.",
        attributes: vec![
            Attribute::required(
                "fleet",
                Shape::Formatted(fleet_name),
                "A name for the fleet, which the provider puts in a label on every object. Give each Terraform state a \
                 name of its own.",
            ),
            Attribute::required(
                "clusters",
                Shape::map(cluster),
                "The clusters of the fleet, under names of your choice. Each entry must say how to connect: the \
                 provider does not fall back on the current context or on any `KUBE_*` variable.",
            ),
            Attribute::optional(
                "disruption",
                disruption,
                "Limits on what one run may do to jobs. See [What a change does to jobs](guides/jobs.md).",
            ),
            text(
                "report_file",
                "A file that each run replaces with what it does to the clusters and their jobs: Markdown if the name \
                 ends in `.md`, and JSON otherwise. Default: the variable `KUEUE_REPORT_FILE`. See \
                 [Reviewing a change](guides/reviewing.md).",
            ),
            Attribute::optional(
                "report_files",
                Shape::list(Shape::String),
                "Several such files, as for both formats from one run. Default: the variable `KUEUE_REPORT_FILES`, with \
                 the names joined as in `PATH`. Both variables are ignored if this or `report_file` is set.",
            ),
            ignore_drift::attribute(),
            text(
                "release_mirror",
                "A folder or URL that holds `<operator>/v<version>/manifests.yaml`. Default: the variable \
                 `KUEUE_RELEASE_MIRROR`, else upstream's release assets.",
            ),
            Attribute::optional(
                "request_timeout",
                Shape::Formatted(duration::check_positive),
                "The limit for one API call or one run of an exec plugin. Default `30s`. Connecting gives up after 5 s.",
            ),
        ],
    }
}

fn fleet_name(text: &str) -> Result<(), String> {
    if text.is_empty() { Err("It must not be empty.".to_owned()) } else { names::label_value(text) }
}

#[derive(Deserialize)]
struct ProviderBlock {
    #[serde(default)]
    fleet: String,
    #[serde(default)]
    clusters: BTreeMap<String, ClusterConfig>,
    #[serde(default)]
    disruption: Disruption,
    release_mirror: Option<String>,
    request_timeout: Option<String>,
}

#[derive(Deserialize)]
struct ClusterConfig {
    #[serde(default)]
    role: Role,
    #[serde(default)]
    paused: bool,
    #[serde(default)]
    drain: bool,
    #[serde(default)]
    retire: bool,
}

fn cannot_retire(name: &str, cluster: &ClusterConfig) -> Option<Diagnostic> {
    let cause = match (cluster.retire, cluster.role, cluster.paused) {
        (true, Role::Manager, _) => "it is the manager, and only a worker can retire. Remove `retire`.",
        (true, _, true) => {
            "it is `paused`, so nothing can be deleted there. Remove `paused`, or remove the entry to forget the cluster."
        }
        _ => return None,
    };
    let error = Diagnostic::error(format!("Cluster {name:?} cannot retire"), format!("`clusters[{name:?}]`: {cause}"));
    Some(error.at(Path::root("clusters").key(name)))
}

fn unusable(name: &str, cause: ConnectionError) -> Diagnostic {
    Diagnostic::error(format!("Cluster {name:?} has no usable connection"), format!("`clusters[{name:?}]`: {cause}"))
        .at(Path::root("clusters").key(name))
}

/// Each cluster whose connection is wholly known, unless it is paused.
fn connections<'a>(input: &'a Input, config: &'a ProviderBlock) -> impl Iterator<Item = (&'a str, Connection)> {
    let name_in = |path: &'a Path| match path.steps() {
        [_, Step::Key(name) | Step::Attribute(name), ..] => Some(name.as_str()),
        _ => None,
    };
    let unknown: BTreeSet<_> = input.unknown.iter().filter_map(name_in).collect();
    let usable =
        config.clusters.iter().filter(move |(name, cluster)| !cluster.paused && !unknown.contains(name.as_str()));
    usable
        .filter_map(|(name, _)| Some((name.as_str(), Connection::deserialize(input.get("clusters")?.get(name)?).ok()?)))
}

pub fn validate(value: &Value) -> Result<(), Diagnostics> {
    // Terraform validates an absent provider block too, as in a module that is checked on its own.
    if value.as_map().is_none_or(|attributes| attributes.values().all(Value::is_null)) {
        return Ok(());
    }
    check(value).map(drop)
}

fn check(value: &Value) -> Result<(Input, ProviderBlock), Diagnostics> {
    let input = schema().check(value)?;
    let config: ProviderBlock = input.parse()?;
    let mut found: Diagnostics = connections(&input, &config)
        .filter_map(|(name, connection)| Some(unusable(name, connection.check().err()?)))
        .collect();
    found.take(ignore_drift::rules(&input));
    found.extend(config.clusters.iter().filter_map(|(name, cluster)| cannot_retire(name, cluster)));
    let managers: Vec<_> =
        config.clusters.iter().filter(|(_, one)| one.role == Role::Manager).map(|(name, _)| name).collect();
    if managers.len() > 1 {
        let detail =
            format!("The clusters {managers:?} all have `role = \"manager\"`. A fleet has at most one manager.");
        found.push(Diagnostic::error("More than one manager", detail).at(Path::root("clusters")));
    }
    if config.clusters.is_empty() && input.knows(&["clusters"]) {
        found.push(
            Diagnostic::error("No clusters", "`clusters` is empty. Name at least one.").at(Path::root("clusters")),
        );
    }
    if found.is_empty() { Ok((input, config)) } else { Err(found) }
}

/// Nothing while who is in the fleet, or in what role, is unknown.
pub fn configure(
    value: &Value,
    run: Arc<Run>,
    (reporter, notes): (Option<Arc<Reporter>>, Arc<PlanNotes>),
    diagnostics: &mut Diagnostics,
) -> Option<Session> {
    let (input, config) = diagnostics.take(check(value))?;
    let timeout = config.request_timeout.as_deref().and_then(|text| duration::positive(text).ok());
    let mut files = Kubeconfigs::default();
    let clusters = connections(&input, &config).filter_map(|(name, connection)| {
        let endpoint = diagnostics.take(connection.resolve(&mut files).map_err(|cause| unusable(name, cause)))?;
        Some(Cluster::new(name, endpoint, timeout.unwrap_or(DEFAULT_REQUEST_TIMEOUT)))
    });
    let clusters = clusters.collect();
    let paused: Vec<_> = config.clusters.iter().filter(|(_, cluster)| cluster.paused).map(|(name, _)| name).collect();
    if !paused.is_empty() {
        let detail = format!(
            "The clusters {paused:?} are `paused`. They are neither checked nor changed, so an empty plan says nothing \
             about them. Remove `paused` to bring them up to date."
        );
        diagnostics.push(Diagnostic::warning("Some clusters are paused", detail));
    }
    let shape = [
        &["fleet"][..],
        &["release_mirror"],
        &["ignore_drift"],
        &["clusters", "*", "role"],
        &["clusters", "*", "paused"],
        &["clusters", "*", "drain"],
        &["clusters", "*", "retire"],
    ];
    if !shape.iter().all(|place| input.knows(place)) {
        return None;
    }
    let member = |(name, one): (&String, &ClusterConfig)| Member {
        name: name.clone(),
        role: one.role,
        paused: one.paused,
        drain: one.drain,
        retire: one.retire,
    };
    let fleet = Fleet::new(&config.fleet, config.clusters.iter().map(member).collect());
    let context = Context { run, ..Context::new(fleet, Releases::new(config.release_mirror.as_deref()), clusters) };
    let ignore_drift = diagnostics.take(ignore_drift::rules(&input))?;
    // A permission that is not known until apply is checked then.
    let permission = |name, written| if input.knows(&["disruption", name]) { written } else { Some(true) };
    let assessor = Assessor::new(Disruption {
        allow_lost: permission("allow_lost", config.disruption.allow_lost),
        allow_unknown: permission("allow_unknown", config.disruption.allow_unknown),
        ..config.disruption
    });
    Some(Session::new(context, assessor, reporter, notes, ignore_drift))
}
