//! Opens a byte stream to an API server: TCP, a proxy if there is one, then TLS.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderValue, Uri};
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::rt::TokioIo;
use percent_encoding::percent_decode_str;
use reqwest::Url;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tower::{BoxError, ServiceExt};

use super::tls;
use crate::cluster::{Endpoint, Error};

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub enum Protocol {
    Http1,
    Http2,
}

pub struct Dialer {
    server: Uri,
    server_name: String,
    proxy: Option<Url>,
    tls: Arc<ClientConfig>,
    /// Set for an `https` proxy.
    proxy_tls: Option<Arc<ClientConfig>>,
}

impl Dialer {
    pub fn new(endpoint: &Endpoint, tls: ClientConfig) -> Result<Self, Error> {
        let host = endpoint.server.host().unwrap_or_default().trim_matches(['[', ']']);
        let server_name = endpoint.tls_server_name.clone().unwrap_or_else(|| host.to_owned());
        let proxy = endpoint.proxy();
        let proxy_tls = match &proxy {
            Some(proxy) if proxy.scheme() == "https" => Some(Arc::new(tls::for_proxy(endpoint, &tls)?)),
            _ => None,
        };
        Ok(Self { server: endpoint.server.clone(), server_name, proxy, tls: Arc::new(tls), proxy_tls })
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
        let (host, port) = (proxy.host_str().unwrap_or_default(), proxy.port_or_known_default().unwrap_or_default());
        let address: Uri = format!("{}://{host}:{port}", proxy.scheme()).parse()?;
        if let Some(tls) = &self.proxy_tls {
            let https = HttpsConnector::from((tcp, tls.clone()));
            Ok(Box::new(TokioIo::new(tunnel(address, login(proxy), https)?.oneshot(target).await?)))
        } else if proxy.scheme() == "http" {
            Ok(Box::new(tunnel(address, login(proxy), tcp)?.oneshot(target).await?.into_inner()))
        } else {
            let mut socks = SocksV5::new(address, tcp);
            if let Some((user, password)) = login(proxy) {
                socks = socks.with_auth(user, password);
            }
            Ok(Box::new(socks.oneshot(target).await?.into_inner()))
        }
    }
}

/// The user and the password in a proxy's URL.
fn login(proxy: &Url) -> Option<(String, String)> {
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let has_login = !proxy.username().is_empty() || proxy.password().is_some();
    has_login.then(|| (decode(proxy.username()), decode(proxy.password().unwrap_or_default())))
}

fn tunnel<C>(proxy: Uri, login: Option<(String, String)>, connector: C) -> Result<Tunnel<C>, BoxError> {
    let tunnel = Tunnel::new(proxy, connector);
    let Some((user, password)) = login else { return Ok(tunnel) };
    let header = format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")));
    Ok(tunnel.with_auth(HeaderValue::try_from(header)?))
}
