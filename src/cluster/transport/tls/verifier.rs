//! Verifies an API server's certificate against a kubeconfig's CAs, as Go does.
//!
//! rustls's own verifier differs in two ways. It refuses a server whose own certificate is given as the CA, and it
//! lets any given certificate sign others, even one that has expired or is no CA.

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use x509_parser::prelude::{FromDer, X509Certificate, X509Version};

#[derive(Debug)]
pub struct Authorities {
    pub given: Vec<CertificateDer<'static>>,
    pub algorithms: WebPkiSupportedAlgorithms,
}

impl Authorities {
    fn signers(&self, now: UnixTime) -> RootCertStore {
        // A v1 certificate has no extension with which to say that it is a CA.
        let can_sign = |der: &&CertificateDer<'_>| {
            parse_current(der, now).is_ok_and(|given| given.is_ca() || given.version() == X509Version::V1)
        };
        let mut signers = RootCertStore::empty();
        signers.add_parsable_certificates(self.given.iter().filter(can_sign).cloned());
        signers
    }
}

fn parse_current<'a>(der: &'a [u8], now: UnixTime) -> Result<X509Certificate<'a>, CertificateError> {
    let (_, certificate) = X509Certificate::from_der(der).map_err(|_| CertificateError::BadEncoding)?;
    match i64::try_from(now.as_secs()).unwrap_or(i64::MAX) {
        now if now < certificate.validity().not_before.timestamp() => Err(CertificateError::NotValidYet),
        now if now > certificate.validity().not_after.timestamp() => Err(CertificateError::Expired),
        _ => Ok(certificate),
    }
}

/// A certificate that is trusted in itself needs no signer, but must still be current and meant for a server.
fn check_pinned(der: &[u8], now: UnixTime) -> Result<(), CertificateError> {
    match parse_current(der, now)?.extended_key_usage() {
        Ok(usage) if usage.as_ref().is_none_or(|usage| usage.value.server_auth || usage.value.any) => Ok(()),
        _ => Err(CertificateError::InvalidPurpose),
    }
}

impl ServerCertVerifier for Authorities {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let parsed = ParsedCertificate::try_from(presented)?;
        if self.given.iter().any(|given| given == presented) {
            check_pinned(presented, now)?;
        } else {
            let signers = self.signers(now);
            verify_server_cert_signed_by_trust_anchor(&parsed, &signers, intermediates, now, self.algorithms.all)?;
        }
        verify_server_name(&parsed, name)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, ExtendedKeyUsagePurpose, IsCa, KeyPair};

    use super::*;

    type Made = CertifiedIssuer<'static, KeyPair>;

    /// A certificate for `api.test`, with each of the traits named in `traits`.
    fn make(traits: &str, signer: Option<&Made>) -> Made {
        let host = if traits.contains("misnamed") { "other.test" } else { "api.test" };
        let mut params = CertificateParams::new([host.to_owned()]).unwrap();
        for word in traits.split_whitespace() {
            match word {
                "authority" => params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained),
                "expired" => params.not_after = rcgen::date_time_ymd(2000, 1, 1),
                "early" => params.not_before = rcgen::date_time_ymd(3000, 1, 1),
                "client" => params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth],
                _ => assert_eq!(word, "misnamed"),
            }
        }
        let key = KeyPair::generate().unwrap();
        match signer {
            Some(signer) => CertifiedIssuer::signed_by(params, key, signer).unwrap(),
            None => CertifiedIssuer::self_signed(params, key).unwrap(),
        }
    }

    fn trusts(given: &Made, presented: &Made) -> bool {
        let unreadable = CertificateDer::from(vec![0; 3]);
        let algorithms = crate::crypto::install().signature_verification_algorithms;
        let verifier = Authorities { given: vec![unreadable, given.der().clone()], algorithms };
        verifier.verify_server_cert(presented.der(), &[], &"api.test".try_into().unwrap(), &[], UnixTime::now()).is_ok()
    }

    #[test]
    fn a_servers_own_certificate_is_trusted_only_while_it_is_valid() {
        let authority = make("authority", None);
        for signer in [None, Some(&authority)] {
            for (traits, expected) in [
                ("", true),
                ("authority", true),
                ("authority expired", false),
                ("authority early", false),
                ("authority client", false),
                ("authority misnamed", false),
            ] {
                let own = make(traits, signer);
                assert_eq!(trusts(&own, &own), expected, "{traits}");
            }
        }
        assert!(!trusts(&authority, &make("authority", None)), "only the same bytes are the same certificate");
    }

    #[test]
    fn only_a_current_authority_vouches_for_a_server() {
        for (signer, server, expected) in [
            ("authority", "", true),
            ("authority", "expired", false),
            ("authority", "client", false),
            ("authority", "misnamed", false),
            ("authority expired", "", false),
            ("", "", false),
        ] {
            let given = make(signer, None);
            assert_eq!(trusts(&given, &make(server, Some(&given))), expected, "{signer:?} signs {server:?}");
        }
        assert!(!trusts(&make("authority", None), &make("", Some(&make("authority", None)))));
    }
}
