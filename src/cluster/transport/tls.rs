//! TLS settings for an API server, and what a failed handshake means.

mod verifier;

use std::sync::Arc;

use kube::client::ConfigExt;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{CertificateError, ClientConfig, InconsistentKeys};
use secrecy::{ExposeSecret, SecretString};

use self::verifier::Authorities;
use super::user::{ClientCertificate, Pem};
use crate::cluster::{Endpoint, Error};

const SUPPORTED_KEYS: &str = "RSA of 2048 to 4096 bits, ECDSA on P-256, P-384 or P-521, or Ed25519";

pub async fn for_server(endpoint: &Endpoint, certificate: Option<&ClientCertificate>) -> Result<ClientConfig, Error> {
    let crypto = crate::crypto::install();
    let mut base = kube::Config::new(endpoint.server.clone());
    base.accept_invalid_certs = endpoint.insecure;
    let needs_system_roots = endpoint.authority.is_none() && !endpoint.insecure && endpoint.is_https();
    base.root_cert = (!needs_system_roots).then(Vec::new);
    let mut config = base.rustls_client_config().map_err(|cause| {
        Error::Credentials(format!("it has no `cluster_ca_certificate`, and the system's CAs cannot be used: {cause}"))
    })?;
    if endpoint.authority.is_some() && !endpoint.insecure {
        let verifier =
            Authorities { given: authorities(endpoint), algorithms: crypto.signature_verification_algorithms };
        config.dangerous().set_certificate_verifier(Arc::new(verifier));
    }
    if let Some(certificate) = certificate {
        let (chain, key) = (read(&certificate.chain).await?, read(&certificate.key).await?);
        let identity = identity(chain.expose_secret(), key.expose_secret()).map_err(Error::Credentials)?;
        config.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(identity));
    }
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(config)
}

/// client-go meets an `https` proxy with the cluster's own settings. The system's CAs are trusted here as well.
pub fn for_proxy(endpoint: &Endpoint, server: &ClientConfig) -> Result<ClientConfig, Error> {
    let mut config = server.clone();
    config.alpn_protocols.clear();
    if !endpoint.insecure {
        let crypto = config.crypto_provider().clone();
        let verifier = rustls_platform_verifier::Verifier::new_with_extra_roots(authorities(endpoint), crypto)
            .map_err(|cause| Error::Credentials(format!("no CA can be loaded to verify the proxy: {cause}")))?;
        config.dangerous().set_certificate_verifier(Arc::new(verifier));
    }
    Ok(config)
}

fn authorities(endpoint: &Endpoint) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(endpoint.authority.as_deref().unwrap_or_default()).flatten().collect()
}

async fn read(pem: &Pem) -> Result<SecretString, Error> {
    match pem {
        Pem::Text(text) => Ok(text.clone()),
        Pem::File(path) => match tokio::fs::read(path).await {
            Ok(bytes) => Ok(String::from_utf8_lossy(&bytes).as_ref().into()),
            Err(cause) => Err(Error::Credentials(format!("the certificate or key {path:?} cannot be read: {cause}"))),
        },
    }
}

fn identity(chain: &str, key: &str) -> Result<CertifiedKey, String> {
    let chain: Vec<_> = CertificateDer::pem_slice_iter(chain.as_bytes()).flatten().collect();
    if chain.is_empty() {
        return Err("the client certificate is not PEM text that starts with -----BEGIN CERTIFICATE-----".to_owned());
    }
    let key = PrivateKeyDer::from_pem_slice(key.as_bytes())
        .map_err(|_| "the client key is not an unencrypted PEM private key; `openssl pkey` converts one")?;
    let key = crate::crypto::install().key_provider.load_private_key(key).map_err(|_| {
        format!("the TLS library cannot use the client key; have a certificate issued for {SUPPORTED_KEYS}")
    })?;
    let identity = CertifiedKey::new(chain, key);
    // rustls cannot parse an X.509 v1 certificate, such as MicroK8s issues. Only the server has to.
    match identity.keys_match() {
        Err(rustls::Error::InconsistentKeys(InconsistentKeys::KeyMismatch)) => {
            Err("the client key is not the client certificate's; take both from one source".to_owned())
        }
        _ => Ok(identity),
    }
}

/// A failed handshake's cause, and what to do about it.
pub fn explain(error: &rustls::Error) -> String {
    use CertificateError as Fault;
    let advice = match error {
        rustls::Error::InvalidCertificate(Fault::UnknownIssuer | Fault::BadSignature) => {
            "no trusted CA signed it, or that CA has expired; set `cluster_ca_certificate` to the cluster's current CA"
        }
        rustls::Error::InvalidCertificate(Fault::NotValidForName | Fault::NotValidForNameContext { .. }) => {
            "set `tls_server_name` to one of its subject alternative names"
        }
        rustls::Error::InvalidCertificate(
            Fault::UnsupportedSignatureAlgorithmContext { .. }
            | Fault::UnsupportedSignatureAlgorithmForPublicKeyContext { .. },
        ) => {
            return "the TLS library cannot check the signature on the server's certificate; have it signed with \
                    SHA-256 or SHA-384, or set `cluster_ca_certificate` to that certificate itself"
                .to_owned();
        }
        rustls::Error::InvalidCertificate(Fault::Other(_)) => {
            "the TLS library refuses its form, as it does a server's certificate that is marked as a CA; have it \
             issued again, or set `cluster_ca_certificate` to that certificate itself"
        }
        rustls::Error::PeerIncompatible(_)
        | rustls::Error::AlertReceived(
            rustls::AlertDescription::HandshakeFailure | rustls::AlertDescription::ProtocolVersion,
        ) => "the server must offer TLS 1.3, or TLS 1.2 with ECDHE, AES-GCM or ChaCha20, and a key not on P-521",
        rustls::Error::InvalidMessage(_) => "the server does not speak TLS on that port; check `host`",
        _ => return error.to_string(),
    };
    format!("{error}; {advice}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unusable_client_certificate_says_why() {
        let made = || rcgen::generate_simple_self_signed([]).unwrap();
        let (one, other) = (made(), made());
        let (chain, key) = (one.cert.pem(), one.signing_key.serialize_pem());
        assert!(identity(&chain.replace('\n', "\r\n"), &format!("{chain}{}", key.trim_end())).is_ok());
        for (chain, key, expected) in [
            ("LS0tLS1CRUdJTg==", key.as_str(), "not PEM"),
            (&chain, &key.replace("PRIVATE", "ENCRYPTED PRIVATE"), "unencrypted"),
            (&chain, "-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----\n", "RSA of 2048"),
            (&chain, &other.signing_key.serialize_pem(), "not the client certificate's"),
        ] {
            let message = identity(chain, key).unwrap_err();
            assert!(message.contains(expected), "{message}");
        }
    }
}
