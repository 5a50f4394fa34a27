//! The steps that change a cluster, and the waits between them.

pub mod apply;
pub mod conflict;
pub mod dependencies;
pub mod dry_run;
pub mod managed_fields;
pub mod mend;
pub mod migrate;
pub mod postponed;
pub mod prune;
pub mod recreate;
pub mod transitional;
pub mod wait;
