//! The life of the process: handshake, connections, shutdown.

use std::convert::Infallible;
use std::io::{self, Write};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use futures::FutureExt;
use hyper::body::Incoming;
use hyper::server::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tonic::body::Body;
use tonic::codegen::BoxFuture;
use tonic::{Request, Response, Status};
use tower::Service as _;

use super::listener::{self, Listener};
use super::proto::control::Empty;
use super::proto::control::grpc_controller_server::{GrpcController, GrpcControllerServer};
use super::proto::tfplugin6::provider_server::ProviderServer;
use super::service::Service;
use super::tls::Tls;
use super::{Provider, log};

const COOKIE: &str = "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2";
const PROTOCOL: &str = "6";
const LARGEST_MESSAGE: usize = 256 << 20;
/// For running calls to answer. Terraform kills a plugin 2 s after it has asked it to end.
const GRACE: Duration = Duration::from_millis(1500);
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error("this provider needs plugin protocol 6; use Terraform 1.0 or later, or OpenTofu")]
    Protocol,
    #[error("Terraform sent no certificate in PLUGIN_CLIENT_CERT, and TF_DISABLE_PLUGIN_TLS is not set")]
    NoCertificate,
    #[error("PLUGIN_CLIENT_CERT is not a PEM certificate")]
    ClientCertificate,
    #[error("cannot make a certificate: {0}")]
    ServerCertificate(#[from] rcgen::Error),
    #[error("cannot set up TLS: {0}")]
    Tls(#[from] rustls::Error),
    #[error("cannot listen for Terraform: {0}")]
    Listen(#[from] io::Error),
}

/// False when a person ran the program.
pub fn started_by_terraform() -> bool {
    variable("TF_PLUGIN_MAGIC_COOKIE").is_some_and(|cookie| cookie == COOKIE)
}

/// Serves the Terraform that started this process, until it says to end or dies.
pub async fn serve(provider: impl Provider) -> Result<(), ServeError> {
    log::install();
    if !variable("PLUGIN_PROTOCOL_VERSIONS").is_some_and(|all| all.split(',').any(|version| version == PROTOCOL)) {
        return Err(ServeError::Protocol);
    }
    let tls = match (variable("PLUGIN_CLIENT_CERT"), variable("TF_DISABLE_PLUGIN_TLS")) {
        (Some(client), _) => Some(Tls::new(&client)?),
        (None, Some(_)) => None,
        (None, None) => return Err(ServeError::NoCertificate),
    };
    let mut termination = pin!(listener::termination()?);
    let listener = Listener::bind()?;
    let certificate = tls.as_ref().map(|tls| BASE64_STANDARD_NO_PAD.encode(&tls.certificate)).unwrap_or_default();
    writeln!(io::stdout(), "1|{PROTOCOL}|{}|grpc|{certificate}", listener.address())?;
    io::stdout().flush()?;

    let provider: Arc<dyn Provider> = Arc::new(provider);
    let router = Router::new(Arc::clone(&provider), tls.map(|tls| tls.acceptor));
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            () = &mut termination => break,
            () = router.ending.cancelled() => break,
            // Ctrl-C reaches the whole process group, and Terraform does not pass it on while `apply` is planning.
            Ok(()) = tokio::signal::ctrl_c() => provider.stop(),
            Some(_) = connections.join_next() => {}
            accepted = listener.accept() => match accepted {
                Ok(stream) => drop(connections.spawn(router.clone().connection(stream))),
                // Out of file descriptors, most likely. Calls that are running must go on.
                Err(cause) => {
                    tracing::warn!("cannot accept a connection: {cause}");
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                }
            },
        }
    }
    drop(listener);
    provider.stop();
    router.ending.cancel();
    tokio::time::timeout(GRACE, connections.join_all()).await.ok();
    // Terraform waits for the process to end, which need not free a whole fleet's objects one by one.
    std::mem::forget(provider);
    Ok(())
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

#[derive(Clone)]
struct Router {
    acceptor: Option<TlsAcceptor>,
    provider: ProviderServer<Service>,
    controller: GrpcControllerServer<Controller>,
    ending: CancellationToken,
}

impl Router {
    fn new(provider: Arc<dyn Provider>, acceptor: Option<TlsAcceptor>) -> Self {
        let ending = CancellationToken::new();
        let controller = GrpcControllerServer::new(Controller { provider: provider.clone(), ending: ending.clone() });
        let provider = ProviderServer::new(Service::new(provider))
            .max_decoding_message_size(LARGEST_MESSAGE)
            .max_encoding_message_size(LARGEST_MESSAGE);
        Self { acceptor, provider, controller, ending }
    }

    async fn connection(self, stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) {
        let served = match &self.acceptor {
            None => self.calls(stream),
            Some(acceptor) => match self.ending.run_until_cancelled(acceptor.accept(stream)).await {
                Some(Ok(stream)) => self.calls(stream),
                Some(Err(cause)) => return tracing::warn!("refused a connection: {cause}"),
                None => return,
            },
        };
        if let Err(cause) = served.await
            && !self.ending.is_cancelled()
        {
            tracing::debug!("a connection broke: {cause}");
        }
    }

    /// Boxed, as the compiler cannot prove an `async fn` that holds hyper's connection to be `Send`.
    fn calls(&self, stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) -> BoxFuture<(), hyper::Error> {
        let router = self.clone();
        let route = hyper::service::service_fn(move |request| router.route(request));
        let connection = http2::Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(stream), route);
        let mut connection = Box::pin(connection);
        let mut ending = Box::pin(self.ending.clone().cancelled_owned().fuse());
        Box::pin(std::future::poll_fn(move |context| {
            if ending.poll_unpin(context).is_ready() {
                connection.as_mut().graceful_shutdown();
            }
            connection.poll_unpin(context)
        }))
    }

    /// Each service answers Unimplemented to a call that it does not know, which suits go-plugin's optional ones.
    fn route(&self, request: http::Request<Incoming>) -> BoxFuture<http::Response<Body>, Infallible> {
        if request.uri().path().starts_with("/plugin.") {
            self.controller.clone().call(request)
        } else {
            self.provider.clone().call(request)
        }
    }
}

struct Controller {
    provider: Arc<dyn Provider>,
    ending: CancellationToken,
}

#[tonic::async_trait]
impl GrpcController for Controller {
    /// Terraform's two seconds begin once this has answered.
    async fn shutdown(&self, _: Request<Empty>) -> Result<Response<Empty>, Status> {
        self.provider.finish().await;
        self.ending.cancel();
        Ok(Empty {}.into())
    }
}
