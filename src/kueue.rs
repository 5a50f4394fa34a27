//! What the provider knows of Kueue, JobSet and accelerators. Pure.
