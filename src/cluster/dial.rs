//! Opens a byte stream to an API server: TCP, a proxy if there is one, then TLS.

use std::net::IpAddr;
use std::sync::Arc;

use http::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tower::{BoxError, ServiceExt};

use super::Endpoint;

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub enum Protocol {
    Http1,
    Http2,
}

pub struct Dialer {
    server: Uri,
    server_name: String,
    proxy: Option<Intercept>,
    tls: Arc<rustls::ClientConfig>,
}

impl Dialer {
    pub fn new(endpoint: &Endpoint, tls: Arc<rustls::ClientConfig>) -> Self {
        let host = endpoint.server.host().unwrap_or_default().trim_matches(['[', ']']);
        let is_loopback = host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback());
        // As in client-go: an explicit proxy always applies, and the environment's never does to loopback.
        let proxy = match &endpoint.proxy {
            Some(url) => Matcher::builder().all(url.clone()).build().intercept(&endpoint.server),
            None if is_loopback => None,
            None => Matcher::from_env().intercept(&endpoint.server),
        };
        let server_name = endpoint.tls_server_name.clone().unwrap_or_else(|| host.to_owned());
        Self { server: endpoint.server.clone(), server_name, proxy, tls }
    }

    pub fn has_proxy(&self) -> bool {
        self.proxy.is_some()
    }

    pub async fn dial(&self) -> Result<(Box<dyn Stream>, Protocol), BoxError> {
        let stream = self.reach().await?;
        if !self.is_secure() {
            return Ok((stream, Protocol::Http1));
        }
        let name = ServerName::try_from(self.server_name.clone())?;
        let stream = tokio_rustls::TlsConnector::from(self.tls.clone()).connect(name, stream).await?;
        let protocol =
            if stream.get_ref().1.alpn_protocol() == Some(b"h2") { Protocol::Http2 } else { Protocol::Http1 };
        Ok((Box::new(stream), protocol))
    }

    fn is_secure(&self) -> bool {
        self.server.scheme_str() == Some("https")
    }

    async fn reach(&self) -> Result<Box<dyn Stream>, BoxError> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let port = self.server.port_u16().unwrap_or(if self.is_secure() { 443 } else { 80 });
        let target: Uri = format!("tcp://{}:{port}", self.server.host().unwrap_or_default()).parse()?;
        let Some(proxy) = &self.proxy else { return Ok(Box::new(tcp.oneshot(target).await?.into_inner())) };
        match proxy.uri().scheme_str() {
            Some("http") => Ok(Box::new(tunnel(proxy, tcp).oneshot(target).await?.into_inner())),
            Some("https") => {
                let https = hyper_rustls::HttpsConnectorBuilder::new()
                    .with_provider_and_native_roots(self.tls.crypto_provider().clone())?;
                let https = https.https_only().enable_http1().wrap_connector(tcp);
                Ok(Box::new(TokioIo::new(tunnel(proxy, https).oneshot(target).await?)))
            }
            _ => {
                let mut socks = SocksV5::new(proxy.uri().clone(), tcp);
                if let Some((user, password)) = proxy.raw_auth() {
                    socks = socks.with_auth(user.to_owned(), password.to_owned());
                }
                Ok(Box::new(socks.oneshot(target).await?.into_inner()))
            }
        }
    }
}

fn tunnel<C>(proxy: &Intercept, connector: C) -> Tunnel<C> {
    let tunnel = Tunnel::new(proxy.uri().clone(), connector);
    match proxy.basic_auth() {
        Some(header) => tunnel.with_auth(header.clone()),
        None => tunnel,
    }
}
