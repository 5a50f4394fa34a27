//! `kueue_config`: Kueue itself, and its Configuration.

use super::InstallResource;
use crate::release::KUEUE;
use crate::resources::install;
use crate::schema::{Attribute, Schema, Shape};
use crate::syntax::duration;

pub const KUEUE_CONFIG: InstallResource = InstallResource { operator: |_| KUEUE.clone(), key: None, schema };

fn schema() -> Schema {
    let version = Shape::Formatted(|text| install::check_version(&KUEUE, text));
    let mut attributes = install::attributes(version, &[wait_for_pods_ready()]);
    attributes.push(Attribute::optional(
        "jobset",
        super::jobset_install::version_shape(),
        "The JobSet version, as in `kueue_jobset_install.this.version`. It orders Kueue after JobSet, and adds \
         `jobset.x-k8s.io/jobset` to the frameworks on every cluster.",
    ));
    attributes.push(Attribute::optional(
        "extra_frameworks",
        Shape::list(Shape::String),
        "Added to the frameworks on every cluster, as in `kueue_operator_install.lws.frameworks`. That reference orders \
         Kueue after the operator.",
    ));
    Schema {
        name: "kueue_config",
        description: "Installs Kueue on every cluster and keeps its Configuration right. The Configuration is checked \
                      against the named release before anything is written. A change to it restarts Kueue on the \
                      clusters that it applies to, unless only comments or formatting change.",
        attributes,
    }
}

fn wait_for_pods_ready() -> Attribute {
    let count = || Shape::Integer(0, i32::MAX.into());
    let not_negative =
        |text: &str| if duration::nanoseconds(text)? == 0 { Ok(()) } else { duration::check_positive(text) };
    let requeuing_strategy = Shape::Object(vec![
        Attribute::optional(
            "timestamp",
            Shape::OneOf(&["Eviction", "Creation"]),
            "The time by which a requeued workload takes its place in line. Default `Eviction`.",
        ),
        Attribute::optional(
            "backoff_limit_count",
            count(),
            "Requeues before a workload is deactivated. Unset for no limit.",
        ),
        Attribute::optional("backoff_base_seconds", count(), "The first delay, which doubles each time. Default 60."),
        Attribute::optional("backoff_max_seconds", count(), "The longest delay. Default 3600."),
    ]);
    let settings = Shape::Object(vec![
        Attribute::required("enabled", Shape::Bool, "Whether the feature is on."),
        Attribute::optional(
            "timeout",
            Shape::Formatted(duration::check_positive),
            "How long an admitted workload has for its pods to become ready. Default `30m`.",
        ),
        Attribute::optional(
            "block_admission",
            Shape::Bool,
            "Whether to admit nothing more until the admitted workloads are ready. Default `false`.",
        ),
        Attribute::optional(
            "recovery_timeout",
            Shape::Formatted(not_negative),
            "How long a running workload has to become ready again. Default: `timeout`. `0s` for no limit.",
        ),
        Attribute::optional("requeuing_strategy", requeuing_strategy, "How an evicted workload returns to its queue."),
    ]);
    Attribute::optional(
        "wait_for_pods_ready",
        settings,
        "Evicts and requeues a workload whose pods do not become ready in time. It means the same on every release. It \
         cannot go with a `waitForPodsReady` block in `config`.",
    )
}
