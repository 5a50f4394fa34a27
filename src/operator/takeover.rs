//! What a takeover from another installer needs beyond the adoption of objects.

pub mod chart_labels;
pub mod previous;
pub mod selectors;
pub mod services;
