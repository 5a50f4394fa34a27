//! The one implementation of cryptography behind every TLS connection.

use std::sync::Arc;

use rustls::crypto::CryptoProvider;

/// Makes ring the process's default, which HTTP clients need before they are built, and returns it.
pub fn install() -> Arc<CryptoProvider> {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds with a C compiler alone")]
    let provider = rustls::crypto::ring::default_provider();
    // It fails only when it has been done already.
    provider.clone().install_default().ok();
    Arc::new(provider)
}
