//! One set of objects on one cluster, by server-side apply. It knows kinds only through [`crate::kinds`].
//!
//! [`observe::diff`] compares the desired objects with the live ones and gives a [`ChangeSet`]. Then [`preflight`] and
//! [`ownership`] judge that value, and [`write`](mod@write) and [`rollback`] act on it, through a [`ClusterReconciler`].

mod failure;
pub mod observe;
mod options;
pub mod ownership;
pub mod preflight;
mod reconciler;
mod relayed;
pub mod rollback;
mod warning;
pub mod write;

pub use failure::{Failure, Reason, advice_on};
pub use observe::ObjectSet;
pub use observe::alike::Alike;
pub use observe::change_set::{Action, ChangeSet, ObjectChange, ObjectDiff};
pub use observe::drift::Drift;
pub use observe::drift::platforms::without_platform_items;
pub use observe::drift::policy::{Authors, DriftPolicy, IgnoreRule};
pub use observe::drift::wording::may_show;
pub use observe::full::Full;
pub use options::Options;
pub use ownership::Owner;
pub use reconciler::{ClusterReconciler, Phase};
pub use relayed::RelayedWarnings;
pub use warning::Warning;
pub use write::conflict::patch_metadata;
