//! What differs between systems: where Terraform connects, and how the process learns that it should end.

#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(unix)]
pub use unix::{Listener, termination};
#[cfg(windows)]
pub use windows::{Listener, termination};
