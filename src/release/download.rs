//! Fetches one file over HTTP, within limits of time and size.

use std::error::Error;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use reqwest::{Client, Proxy, StatusCode, Url};

use super::error::Fault;
use super::source::LARGEST_FILE;
use crate::proxy::Proxies;

const CONNECT_LIMIT: Duration = Duration::from_secs(10);
const SILENCE_LIMIT: Duration = Duration::from_secs(20);
const TOTAL_LIMIT: Duration = Duration::from_secs(180);
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const RETRIES: usize = 3;

enum DownloadFailure {
    Transient(String),
    Final(Fault),
}

pub async fn download(url: &Url) -> Result<Vec<u8>, Fault> {
    let target = url.clone();
    // Building a client reads the system's root certificates from disk.
    let client = tokio::task::spawn_blocking(move || client(&target)).await;
    let client = client.map_err(|cause| Fault::Download(cause.to_string()))?;
    let client = client.map_err(|cause| Fault::Download(describe(cause)))?;
    let attempts = (|| attempt(&client, url))
        .retry(ExponentialBuilder::new().with_min_delay(FIRST_PAUSE).with_max_times(RETRIES))
        .sleep(tokio::time::sleep)
        .when(|failure| matches!(failure, DownloadFailure::Transient(_)));
    match tokio::time::timeout(TOTAL_LIMIT, attempts).await {
        Ok(Ok(bytes)) => Ok(bytes),
        Ok(Err(DownloadFailure::Final(fault))) => Err(fault),
        Ok(Err(DownloadFailure::Transient(cause))) => {
            Err(Fault::Download(format!("{cause} (tried {} times)", RETRIES + 1)))
        }
        Err(_) => Err(Fault::Download(format!("it took over {} s", TOTAL_LIMIT.as_secs()))),
    }
}

fn client(url: &Url) -> reqwest::Result<Client> {
    crate::crypto::install();
    let proxies = Proxies::from_env();
    Client::builder()
        .user_agent(concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION")))
        .https_only(url.scheme() == "https")
        // A redirect must not carry a signed query to the next host.
        .referer(false)
        .connect_timeout(CONNECT_LIMIT)
        .read_timeout(SILENCE_LIMIT)
        .proxy(Proxy::custom(move |url| proxies.for_url(url).cloned()))
        .build()
}

async fn attempt(client: &Client, url: &Url) -> Result<Vec<u8>, DownloadFailure> {
    let mut response = client.get(url.clone()).send().await.map_err(|cause| match cause.is_redirect() {
        true => DownloadFailure::Final(Fault::Download(describe(cause))),
        false => DownloadFailure::Transient(describe(cause)),
    })?;
    let status = response.status();
    let answered = format!("the server answered {status}");
    match status {
        StatusCode::OK => {}
        StatusCode::NOT_FOUND | StatusCode::GONE => return Err(DownloadFailure::Final(Fault::Absent)),
        StatusCode::TOO_MANY_REQUESTS | StatusCode::REQUEST_TIMEOUT => {
            return Err(DownloadFailure::Transient(answered));
        }
        _ if status.is_server_error() => return Err(DownloadFailure::Transient(answered)),
        _ => return Err(DownloadFailure::Final(Fault::Download(answered))),
    }
    let mut bytes = Vec::new();
    let broken = |cause| DownloadFailure::Transient(format!("the download was truncated: {}", describe(cause)));
    while let Some(chunk) = response.chunk().await.map_err(broken)? {
        bytes.extend_from_slice(&chunk);
        if bytes.len() > LARGEST_FILE {
            return Err(DownloadFailure::Final(Fault::TooLarge));
        }
    }
    Ok(bytes)
}

/// The innermost cause, which is the one that says something. The URL is left out, as it may hold credentials.
fn describe(error: reqwest::Error) -> String {
    let error = error.without_url();
    let mut cause: &(dyn Error + 'static) = &error;
    while let Some(deeper) = cause.source() {
        cause = deeper;
    }
    match cause.downcast_ref::<reqwest::Error>() {
        Some(inner) if inner.url().is_some() => "a redirect led to an address that is not allowed".to_owned(),
        _ => cause.to_string(),
    }
}
