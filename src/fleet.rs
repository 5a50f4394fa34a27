//! Many clusters: what each should hold, what each does hold, and the way from one to the other.

mod clusters;
mod policy;
mod roster;
mod wanted;

pub use clusters::Clusters;
pub use policy::{Policy, Rollout};
pub use roster::{Member, Role, Roster};
pub use wanted::Wanted;
