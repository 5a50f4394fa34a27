//! The small languages that users write in attributes and read in messages. Pure, but for `file`.

pub mod digest;
pub mod duration;
pub mod file;
pub mod json;
pub mod markdown;
pub mod names;
pub mod prose;
pub mod quantity;
pub mod suggest;
pub mod withheld;
pub mod yaml;
