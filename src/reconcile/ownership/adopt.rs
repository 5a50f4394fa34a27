//! Objects that exist already and are somebody else's: refusing them, or taking them over.

pub mod helm;
pub mod preview;
mod takeover;

pub use takeover::Takeover;
