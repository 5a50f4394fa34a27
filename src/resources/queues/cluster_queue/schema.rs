//! The attributes of `kueue_cluster_queue`.

use crate::kueue::objects::choices;
use crate::resources::attributes;
use crate::resources::queues::quota;
use crate::resources::typed::{int32, reference};
use crate::schema::{Attribute, Shape};
use crate::syntax::names;

pub fn fields() -> Vec<Attribute> {
    let check = Shape::Object(vec![
        Attribute::required("name", reference(), "The AdmissionCheck."),
        Attribute::optional("on_flavors", Shape::list(reference()), "The flavors that it applies to. Default: all."),
    ]);
    let mode = Attribute::required(
        "admission_mode",
        Shape::OneOf(choices::ADMISSION_MODE),
        "Whether LocalQueues that have used less go first.",
    );
    vec![
        Attribute::optional(
            "cohort",
            reference(),
            "The cohort within which the queue borrows and lends quota. Borrowing and lending limits need one.",
        ),
        Attribute::optional(
            "queueing_strategy",
            Shape::OneOf(choices::QUEUEING_STRATEGY),
            "With `StrictFIFO`, a workload that does not fit blocks later ones. Default `BestEffortFIFO`.",
        ),
        Attribute::optional("preemption", preemption(), "Which workloads a waiting one may evict. Default: none."),
        Attribute::optional("flavor_fungibility", fungibility(), "When to try the next flavor."),
        Attribute::optional(
            "admission_checks",
            Shape::list(check),
            "The AdmissionChecks of the queue on the workers. The manager's queue gets them only if the queue is on no \
             worker.",
        ),
        Attribute::optional("admission_scope", Shape::Object(vec![mode]), "Fair sharing among its LocalQueues."),
        Attribute::optional(
            "concurrent_admission_policy",
            concurrent_admission(),
            "Tries several flavors at once. It needs Kueue 0.18 and the gate `ConcurrentAdmission`. It is immutable, \
             so to change it, change the queue's `name` too.",
        ),
        attributes::stop_policy(),
        quota::fair_sharing(),
    ]
}

pub fn extras() -> Vec<Attribute> {
    let own = [
        Attribute::optional(
            "namespaces",
            Shape::set(Shape::Formatted(names::dns_label)),
            "The namespaces whose jobs the queue admits, or `[]` for none. Without this or `namespace_selector`, it \
             admits from all.",
        ),
        Attribute::optional("namespace_selector", attributes::label_selector(), "Picks the namespaces by label."),
        Attribute::optional(
            "multikueue",
            reference(),
            "Makes the manager send this queue's jobs to a group of workers. Set it to that group's entry in `checks` \
             of `kueue_multikueue`.",
        ),
    ];
    quota::attributes().into_iter().chain(own).collect()
}

fn preemption() -> Shape {
    let borrow = Shape::Object(vec![
        Attribute::optional("policy", Shape::OneOf(choices::BORROW_WITHIN_COHORT), "Default `Never`."),
        Attribute::optional("max_priority_threshold", int32(), "The highest priority that it may evict."),
    ]);
    Shape::Object(vec![
        Attribute::optional(
            "within_cluster_queue",
            Shape::OneOf(choices::WITHIN_CLUSTER_QUEUE),
            "Which workloads of this queue a waiting one may evict. Default `Never`.",
        ),
        Attribute::optional(
            "reclaim_within_cohort",
            Shape::OneOf(choices::RECLAIM_WITHIN_COHORT),
            "Which workloads of other queues may be evicted to take back quota that they borrowed. Default `Never`.",
        ),
        Attribute::optional(
            "borrow_within_cohort",
            borrow,
            "Which workloads of other queues may be evicted so that this queue can borrow. It needs \
             `reclaim_within_cohort`.",
        ),
    ])
}

fn fungibility() -> Shape {
    Shape::Object(vec![
        Attribute::optional(
            "when_can_borrow",
            Shape::OneOf(choices::FUNGIBILITY),
            "What to do when a workload fits a flavor only by borrowing. Default `MayStopSearch`.",
        ),
        Attribute::optional(
            "when_can_preempt",
            Shape::OneOf(choices::FUNGIBILITY),
            "What to do when a workload fits a flavor only by preempting. Default `TryNextFlavor`.",
        ),
        Attribute::optional(
            "preference",
            Shape::OneOf(choices::FUNGIBILITY_PREFERENCE),
            "Whether to prefer borrowing or preempting. Both other attributes must then be `TryNextFlavor`.",
        ),
    ])
}

fn concurrent_admission() -> Shape {
    let last = Attribute::optional("last_acceptable_flavor_name", reference(), "The least preferred one to move to.");
    let migration = Shape::Object(vec![
        Attribute::required("mode", Shape::OneOf(choices::MIGRATION_MODE), "Whether it moves to an earlier flavor."),
        Attribute::optional("constraints", Shape::Object(vec![last]), "With `TryPreferredFlavors`."),
    ]);
    Shape::Object(vec![Attribute::required("migration", migration, "What a workload does once it is admitted.")])
}
