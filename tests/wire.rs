//! The real program, started as Terraform starts it: whom it serves, and how it ends.

#![cfg(unix)]
#![cfg(test)]

use std::error::Error;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper_util::rt::{TokioExecutor, TokioIo};
use p521::ecdsa::signature::Signer as _;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use rustls::sign::{CertifiedKey, Signer, SigningKey, SingleCertAndKey};
use rustls::{ClientConfig, RootCertStore, SignatureAlgorithm, SignatureScheme};
use terraform_provider_kueue::crypto;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::UnixStream;
use tokio::process::{Child, ChildStdout, Command};

const PROGRAM: &str = env!("CARGO_BIN_EXE_terraform-provider-kueue");
const SCHEMA: &str = "/tfplugin6.Provider/GetProviderSchema";
/// Like Terraform's: self-signed, on P-521 and marked as a CA. Every byte of its private key is 1.
const CLIENT_PEM: &str = include_str!("fixtures/client-p521.pem");
/// Only so that a fault fails the test instead of hanging it.
const PATIENCE: Duration = Duration::from_secs(60);

struct Plugin {
    child: Child,
    stdout: BufReader<ChildStdout>,
    socket: PathBuf,
    certificate: CertificateDer<'static>,
}

fn launcher(program: &str) -> Command {
    let mut command = Command::new(program);
    command
        .env_clear()
        .env("TF_PLUGIN_MAGIC_COOKIE", "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2")
        .env("PLUGIN_PROTOCOL_VERSIONS", "5,6")
        .env("PLUGIN_CLIENT_CERT", CLIENT_PEM)
        .stdout(Stdio::piped())
        .kill_on_drop(true);
    command
}

impl Plugin {
    async fn start(command: &mut Command) -> Self {
        let mut child = command.spawn().unwrap();
        let (mut stdout, mut line) = (BufReader::new(child.stdout.take().unwrap()), String::new());
        stdout.read_line(&mut line).await.unwrap();
        let ["1", "6", "unix", socket, "grpc", certificate] = line.trim_end().split('|').collect::<Vec<_>>()[..] else {
            panic!("not a handshake: {line:?}");
        };
        let certificate = BASE64_STANDARD_NO_PAD.decode(certificate).unwrap().into();
        Self { child, stdout, socket: socket.into(), certificate }
    }

    /// Sends an empty message, and returns the gRPC status and the answer's length.
    async fn call(&self, identity: Option<CertifiedKey>, path: &str) -> Result<(String, usize), Box<dyn Error>> {
        let mut roots = RootCertStore::empty();
        roots.add(self.certificate.clone())?;
        let config = ClientConfig::builder_with_provider(crypto::install()).with_safe_default_protocol_versions()?;
        let config = config.with_root_certificates(roots);
        let config = match identity {
            Some(identity) => config.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity))),
            None => config.with_no_client_auth(),
        };
        let connector = tokio_rustls::TlsConnector::from(Arc::new(config));
        let stream = connector.connect("localhost".try_into()?, UnixStream::connect(&self.socket).await?).await?;
        let (mut sender, connection) =
            hyper::client::conn::http2::handshake(TokioExecutor::new(), TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        let request =
            http::Request::post(format!("https://localhost{path}")).header("content-type", "application/grpc");
        let (head, body) = sender.send_request(request.body(Full::new(Bytes::from(vec![0; 5])))?).await?.into_parts();
        let body = body.collect().await?;
        let status = body.trailers().unwrap_or(&head.headers)["grpc-status"].to_str()?.to_owned();
        Ok((status, body.to_bytes().len()))
    }

    async fn assert_serves(&self, identity: CertifiedKey) {
        let (status, length) = self.call(Some(identity), SCHEMA).await.unwrap();
        assert!(status == "0" && length > 100, "status {status}, {length} bytes");
    }

    async fn signal(&self, name: &str) {
        let script = format!("kill -{name} {}", self.child.id().unwrap());
        assert!(Command::new("sh").args(["-c", &script]).status().await.unwrap().success());
    }

    /// Its stdout closes when it exits, whoever its parent is by then.
    async fn assert_ends(&mut self) {
        let mut rest = String::new();
        tokio::time::timeout(PATIENCE, self.stdout.read_to_string(&mut rest)).await.unwrap().unwrap();
        assert_eq!(rest, "");
        assert!(!self.socket.parent().unwrap().exists());
    }

    async fn shut_down(mut self, identity: CertifiedKey) {
        assert_eq!(self.call(Some(identity), "/plugin.GRPCController/Shutdown").await.unwrap().0, "0");
        self.assert_ends().await;
        assert!(self.child.wait().await.unwrap().success());
    }
}

#[derive(Clone, Debug)]
struct P521(p521::ecdsa::SigningKey);

impl SigningKey for P521 {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        offered.contains(&self.scheme()).then(|| Box::new(self.clone()) as _)
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        SignatureAlgorithm::ECDSA
    }
}

impl Signer for P521 {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rustls::Error> {
        let signature: p521::ecdsa::Signature = self.0.sign(message);
        Ok(signature.to_der().as_bytes().to_vec())
    }

    fn scheme(&self) -> SignatureScheme {
        SignatureScheme::ECDSA_NISTP521_SHA512
    }
}

fn terraforms_certificate_with(key: [u8; 66]) -> CertifiedKey {
    let certificate = CertificateDer::from_pem_slice(CLIENT_PEM.as_bytes()).unwrap();
    CertifiedKey::new(vec![certificate], Arc::new(P521(p521::ecdsa::SigningKey::from_slice(&key).unwrap())))
}

fn terraform() -> CertifiedKey {
    terraforms_certificate_with([1; 66])
}

/// A new P-256 identity, and its certificate as PEM.
fn stranger() -> (CertifiedKey, String) {
    let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    let key = PrivatePkcs8KeyDer::from(made.signing_key.serialize_der()).into();
    (CertifiedKey::from_der(vec![made.cert.der().clone()], key, &crypto::install()).unwrap(), made.cert.pem())
}

#[tokio::test]
async fn serves_only_the_holder_of_terraforms_key() {
    let plugin = Plugin::start(&mut launcher(PROGRAM)).await;
    let mut other_key = [1; 66];
    other_key[65] = 2;
    for (who, identity) in [
        ("no certificate", None),
        ("another certificate", Some(stranger().0)),
        ("the certificate, with another P-521 key", Some(terraforms_certificate_with(other_key))),
        ("the certificate, with a P-256 key", Some(CertifiedKey::new(terraform().cert, stranger().0.key))),
    ] {
        assert!(plugin.call(identity, SCHEMA).await.is_err(), "served a client with {who}");
    }
    plugin.assert_serves(terraform()).await;
    plugin.shut_down(terraform()).await;
}

#[tokio::test]
async fn pins_a_certificate_on_another_curve_too() {
    let (identity, pem) = stranger();
    let plugin = Plugin::start(launcher(PROGRAM).env("PLUGIN_CLIENT_CERT", pem)).await;
    assert!(plugin.call(Some(terraform()), SCHEMA).await.is_err());
    plugin.assert_serves(identity.clone()).await;
    plugin.shut_down(identity).await;
}

#[tokio::test]
async fn refuses_to_start_without_a_certificate_or_protocol_6() {
    for (variable, value, expected) in [
        ("PLUGIN_CLIENT_CERT", "", "sent no certificate"),
        ("PLUGIN_CLIENT_CERT", "text", "not a PEM certificate"),
        ("PLUGIN_PROTOCOL_VERSIONS", "5", "needs plugin protocol 6"),
    ] {
        let output = launcher(PROGRAM).env(variable, value).output().await.unwrap();
        assert!(!output.status.success() && output.stdout.is_empty());
        assert!(String::from_utf8_lossy(&output.stderr).contains(expected), "{output:?}");
    }
}

#[tokio::test]
async fn outlives_ctrl_c_and_calls_that_it_does_not_know() {
    let plugin = Plugin::start(&mut launcher(PROGRAM)).await;
    plugin.signal("INT").await;
    for (path, status) in [
        ("/tfplugin6.Provider/StopProvider", "0"),
        ("/tfplugin6.Provider/GetResourceIdentitySchemas", "12"),
        ("/plugin.GRPCStdio/StreamStdio", "12"),
    ] {
        assert_eq!(plugin.call(Some(terraform()), path).await.unwrap().0, status, "{path}");
    }
    plugin.shut_down(terraform()).await;
}

#[tokio::test]
async fn ends_cleanly_on_sigterm_even_from_a_folder_too_deep_for_a_socket() {
    let deep = tempfile::Builder::new().prefix(&"x".repeat(120)).tempdir().unwrap();
    let mut plugin = Plugin::start(launcher(PROGRAM).env("PLUGIN_UNIX_SOCKET_DIR", deep.path())).await;
    plugin.assert_serves(terraform()).await;
    plugin.signal("TERM").await;
    plugin.assert_ends().await;
}

#[tokio::test]
async fn ends_when_its_parent_is_killed() {
    let mut plugin = Plugin::start(launcher("/bin/sh").args(["-c", r#""$0" & wait"#, PROGRAM])).await;
    plugin.assert_serves(terraform()).await;
    plugin.child.kill().await.unwrap();
    plugin.assert_ends().await;
}
