//! The small languages that users write in attributes. Pure.

pub mod digest;
pub mod duration;
pub mod json;
pub mod names;
pub mod quantity;
pub mod suggest;
pub mod yaml;
