//! The one part of a kubelet's API that the provider reaches: container logs.

use std::sync::Arc;

use anyhow::Result;
use http::{Response, StatusCode, Uri};
use tokio::net::UnixStream;

use super::{KUBELET_ADDRESS, Node};
use crate::json::Object;
use crate::pki::Authority;
use crate::sandbox::tail;
use crate::server::{self, Body, respond};

pub(super) async fn serve(node: Arc<Node>, stream: UnixStream) -> Result<()> {
    // The API server is given no authority for kubelets, so it takes any certificate.
    let tls = Authority::new("kubelet")?.server(&[KUBELET_ADDRESS])?.server_config()?;
    server::serve(stream, tls, std::future::pending(), move |request| std::future::ready(logs(&node, request.uri())))
        .await
}

fn logs(node: &Node, uri: &Uri) -> Result<Response<Body>> {
    let answer = |status, text: String| respond(status, "text/plain", text);
    let ["", "containerLogs", namespace, pod, name] = uri.path().split('/').collect::<Vec<_>>()[..] else {
        return answer(StatusCode::NOT_FOUND, "this kubelet serves only logs".into());
    };
    let option = |key: &str| {
        uri.query().unwrap_or_default().split('&').find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='))
    };
    let container = node.pods.get(&format!("{namespace}/{pod}")).and_then(|pod| node.container(pod.uid()));
    let container = container.filter(|container| container.spec["name"] == name);
    let log = if option("previous") == Some("true") {
        container.and_then(|container| container.previous_log())
    } else {
        Some(container.map(|container| container.log()).unwrap_or_default())
    };
    let Some(log) = log else {
        let message = format!("previous terminated container \"{name}\" in pod \"{pod}\" not found");
        return answer(StatusCode::BAD_REQUEST, message);
    };
    answer(StatusCode::OK, tail(&log, option("tailLines").and_then(|lines| lines.parse().ok()).unwrap_or(usize::MAX)))
}
