//! How a request reaches an API server: the endpoint, the credentials, TLS and the connections.

pub mod client;
pub mod connection;
pub mod credentials;
pub mod dial;
pub mod exec;
pub mod gzip;
pub mod pool;
pub mod tls;
pub mod user;
mod warning;
