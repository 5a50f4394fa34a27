//! The attributes of `kueue_teams`.

use crate::kueue::frameworks;
use crate::resources::attributes::{self, Placement};
use crate::resources::queues::quota;
use crate::resources::typed::reference;
use crate::schema::{Attribute, Schema, Shape};
use crate::syntax::{names, suggest};

pub fn schema() -> Schema {
    Schema {
        name: "kueue_teams",
        description: "Divides a fleet's accelerators among teams, each with a guarantee, a namespace and a queue of its \
                      own. Every figure is for each worker. See [Teams](../guides/teams.md).",
        attributes: vec![
            Attribute::required("name", Shape::Formatted(names::dns_label), "The name of the Cohort of all teams."),
            Attribute::required("pools", Shape::list(pool()), "What is divided, in the order in which jobs try it."),
            Attribute::required("teams", Shape::map(team()), "By name, which is also that of the team's ClusterQueue."),
            Attribute::optional(
                "departments",
                Shape::map(Shape::Object(vec![weight()])),
                "By name, which is also that of the department's Cohort. A department's teams have the first call on \
                 each other's idle guarantees.",
            ),
            Attribute::optional(
                "multikueue",
                reference(),
                "A group's entry in `checks` of `kueue_multikueue`. With it, teams submit their jobs to the manager. \
                 Without it, they submit to the workers, and the manager gets nothing.",
            ),
            Placement::workers_attribute(),
            Attribute::optional(
                "frameworks",
                Shape::set(Shape::Formatted(framework)),
                "The kinds of job that members may submit, as in Kueue's `integrations.frameworks`. List only those \
                 that Kueue manages, since any other would run outside the quota. Default: `batch/job` and \
                 `jobset.x-k8s.io/jobset`.",
            ),
            Attribute::optional(
                "other_resources",
                Shape::set(Shape::Formatted(names::label_key)),
                "What pods may request without limit besides `cpu`, `memory` and `ephemeral-storage`, such as \
                 `hugepages-2Mi`. A pod that requests anything else outside the pools is never admitted.",
            ),
            Attribute::optional(
                "cpu_flavor",
                reference(),
                "An existing ResourceFlavor for the resources that have no limit. Its node labels go to every pod, so it \
                 should have none. Default: the resource writes one named `<name>-cpu`.",
            ),
        ],
    }
}

fn pool() -> Shape {
    Shape::Object(vec![
        Attribute::required("flavor", reference(), "The ResourceFlavor. Teams' figures are keyed by this name."),
        Attribute::required("resource", Shape::Formatted(names::label_key), "What is counted, as `nvidia.com/gpu`."),
        Attribute::optional(
            "capacity",
            count(),
            "How many each worker has. What is guaranteed to no team is shared. Without it, the pool is only on the \
             workers in `cluster_capacity`.",
        ),
        Attribute::optional("cluster_capacity", Shape::map(count()), "Overrides of `capacity`, by worker."),
        Attribute::optional("workers", Shape::set(Shape::String), "The workers that have the pool. Default: all."),
    ])
}

fn team() -> Shape {
    let (by_flavor, members) = (|| Shape::map(count()), || Shape::set(Shape::Formatted(member)));
    Shape::Object(vec![
        Attribute::optional("department", reference(), "A key of `departments`. Default: none."),
        Attribute::optional(
            "guaranteed",
            by_flavor(),
            "By flavor, what the team gets at once on each worker that has the pool, by preempting borrowers if need \
             be. Default 0.",
        ),
        Attribute::optional("cluster_guaranteed", Shape::map(by_flavor()), "Overrides of `guaranteed`, by worker."),
        Attribute::optional(
            "maximum",
            by_flavor(),
            "By flavor, the most that the team holds on each worker, its guarantee included. Default: no limit.",
        ),
        Attribute::optional("cluster_maximum", Shape::map(by_flavor()), "Overrides of `maximum`, by worker."),
        Attribute::optional("borrow", Shape::Bool, "Whether it may use more than its guarantee. Default `true`."),
        Attribute::optional("lend", Shape::Bool, "Whether others may use its guarantee while idle. Default `true`."),
        weight(),
        Attribute::optional(
            "namespaces",
            Shape::set(Shape::Formatted(names::dns_label)),
            "The team's namespaces, each of which gets a LocalQueue `default`. They are made where missing, and never \
             deleted. Default: a new one with the team's name. To use one that exists, name it here.",
        ),
        Attribute::optional(
            "namespace_labels",
            Shape::map(Shape::Formatted(names::label_value)),
            "Labels to put on the team's namespaces.",
        ),
        Attribute::optional("groups", members(), "Kubernetes groups whose users are members of the team."),
        Attribute::optional("users", members(), "Kubernetes users who are members of the team."),
        attributes::stop_policy(),
        Attribute::optional(
            "spec_patch",
            Shape::String,
            "YAML with the API's own field names, merged last into the spec of the team's ClusterQueue on each worker: \
             maps merge, lists replace and `null` deletes.",
        ),
    ])
}

fn count() -> Shape {
    Shape::Integer(0, 1_000_000_000)
}

fn weight() -> Attribute {
    Attribute::optional(
        "weight",
        Shape::Formatted(quota::amount),
        "Its share of what is borrowed, against its siblings', when Kueue's fair sharing is on. Default 1.",
    )
}

fn member(text: &str) -> Result<(), String> {
    if text.is_empty() { Err("a name is empty. Leave it out.".to_owned()) } else { Ok(()) }
}

fn framework(text: &str) -> Result<(), String> {
    let hint = || suggest::hint(text, frameworks::ALL.iter().map(|framework| framework.name));
    frameworks::named(text).map(drop).ok_or_else(|| format!("Kueue has no framework {text:?}.{}", hint()))
}
