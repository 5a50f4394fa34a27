//! One cluster of the local lab: its files, its programs and its node.

use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::etcd::Etcd;
use super::needs::Needs;
use crate::access::{Access, Credential};
use crate::api::Api;
use crate::json::Object;
use crate::node::{self, Node, Site};
use crate::pki::{Authority, new_key};
use crate::port::Port;
use crate::profiles::PROFILE_USER;
use crate::runtime::{block_on, lock};
use crate::sandbox::{Sandbox, Server, output};
use crate::tools::Tool;

const CONTROLLERS: &str = "deployment,replicaset,namespace,garbagecollector,serviceaccount,serviceaccount-token,\
                           clusterrole-aggregation,root-ca-cert-publisher,job,endpointslice,endpoint";

/// Groups that neither the provider nor a stand-in uses. Each resource costs a cache, and a watch by the collector.
const SPARE_APIS: [&str; 6] = [
    "autoscaling/v1",
    "autoscaling/v2",
    "certificates.k8s.io/v1",
    "flowcontrol.apiserver.k8s.io/v1",
    "resource.k8s.io/v1",
    "storage.k8s.io/v1",
];

/// The users in the token file.
#[derive(Clone, Copy)]
pub(super) enum User {
    /// The control plane's own programs and the node.
    System,
    /// A test's own client.
    Tester,
    Provider,
    /// The provider again, with another token.
    ProviderRenewed,
    /// Has no permission until a test grants some.
    Limited,
}

impl User {
    const ALL: [Self; 5] = [Self::System, Self::Tester, Self::Provider, Self::ProviderRenewed, Self::Limited];

    pub fn name(self) -> &'static str {
        match self {
            Self::System => "lab",
            Self::Tester => "tester",
            Self::Provider | Self::ProviderRenewed => "provider",
            Self::Limited => "limited",
        }
    }
}

pub(crate) struct ControlPlane {
    site: Site,
    running: Mutex<Option<Running>>,
    pub authority: Authority,
    tokens: [String; User::ALL.len()],
    port: Port,
    needs: Needs,
    etcd: Arc<Etcd>,
    /// A new prefix makes the cluster empty.
    etcd_prefix: Mutex<String>,
    files: Sandbox,
}

struct Running {
    node: Arc<Node>,
    _node_stops: DropGuard,
    _servers: Vec<Server>,
}

impl ControlPlane {
    pub(super) fn start(name: &str, etcd: Arc<Etcd>, needs: &Needs, site: &Site) -> Result<Self> {
        let plane = Self {
            site: site.clone(),
            running: Mutex::default(),
            authority: Authority::new(name)?,
            tokens: User::ALL.map(|_| secret()),
            port: Port::claim()?,
            needs: needs.clone(),
            etcd,
            etcd_prefix: Mutex::default(),
            files: Sandbox::in_memory()?,
        };
        plane.write_files()?;
        plane.restart_empty()?;
        Ok(plane)
    }

    pub(super) fn access(&self, user: User) -> Access {
        Access {
            host: format!("https://{}", self.port.address()),
            ca: self.authority.certificate(),
            credential: Credential::Token(self.tokens[user as usize].clone()),
        }
    }

    pub fn node(&self) -> Result<Arc<Node>> {
        lock(&self.running).as_ref().map(|running| running.node.clone()).context("the cluster is stopped")
    }

    /// `resource` is a group and a plural, as in `kueue.x-k8s.io/workloads`.
    pub(super) fn store(&self, resource: &str, objects: &[Value]) -> Result<()> {
        let prefix = lock(&self.etcd_prefix).clone();
        let entry = |object: &Value| (format!("{prefix}/{resource}/{}", object.id()), object.to_string());
        self.etcd.put(objects.iter().map(entry))
    }

    pub fn audit_log(&self) -> PathBuf {
        self.files.dir().join("audit.log")
    }

    /// Stops what runs, and starts a cluster with no objects at the same address.
    pub fn restart_empty(&self) -> Result<()> {
        let mut running = lock(&self.running);
        *running = None;
        let egress = self.files.dir().join("egress");
        let _ = std::fs::remove_file(&egress);
        // A new cluster does not honour the old one's ServiceAccount tokens.
        self.write_signing_key()?;

        let access = self.access(User::System);
        let api = Api::new(&access, "lab")?;
        let mut api_server = self.files.start("kube-apiserver", &mut self.api_server()?)?;
        wait_for(&api, "/readyz", &mut api_server)?;
        let mut manager = self.files.start("kube-controller-manager", &mut self.controller_manager()?)?;
        let scheduler =
            self.needs.scheduler.then(|| self.files.start("kube-scheduler", &mut self.client(Tool::Scheduler)?));
        let scheduler = scheduler.transpose()?;
        let stop = CancellationToken::new();
        let node_stops = stop.clone().drop_guard();
        let node = block_on(node::start(&access, &egress, self.site.clone(), stop))?;
        wait_for(&api, "/api/v1/namespaces/default/serviceaccounts/default", &mut manager)?;
        let servers = scheduler.into_iter().chain([manager, api_server]).collect();
        *running = Some(Running { node, _node_stops: node_stops, _servers: servers });
        Ok(())
    }

    fn write_signing_key(&self) -> Result<()> {
        let key = match self.needs.rsa_tokens {
            true => {
                rcgen::KeyPair::from_pem(&output(self.files.command(Tool::OpenSsl.path()?).args(["genrsa", "2048"]))?)?
            }
            false => new_key()?,
        };
        self.files.write("accounts.key", key.serialize_pem())?;
        self.files.write("accounts.pub", key.public_key_pem()).map(drop)
    }

    fn write_files(&self) -> Result<()> {
        let front_proxy = Authority::new("front-proxy")?;
        let identities = [
            ("server", self.authority.server(&["127.0.0.1", "localhost"])?),
            ("front-proxy", front_proxy.client("front-proxy", None)?),
        ];
        for (name, identity) in identities {
            self.files.write(format!("{name}.crt"), identity.certificate)?;
            self.files.write(format!("{name}.key"), identity.key)?;
        }
        self.files.write("ca.crt", self.authority.certificate())?;
        self.files.write("front-proxy-ca.crt", front_proxy.certificate())?;
        self.files.write("kubeconfig", self.access(User::System).kubeconfig("lab"))?;

        let line = |(user, token): (User, &String)| {
            let group = if matches!(user, User::Limited) { "limited" } else { "system:masters" };
            format!("{token},{0},{0},{group}\n", user.name())
        };
        let tokens: String = User::ALL.into_iter().zip(&self.tokens).map(line).collect();
        self.files
            .write("tokens.csv", format!("{tokens}{},{PROFILE_USER},{PROFILE_USER}\n", self.site.profile_token))?;

        let audit = json!({
            "apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["ResponseStarted"],
            "rules": [
                { "level": "None", "users": [User::System.name(), User::Tester.name(), PROFILE_USER, "system:apiserver"] },
                { "level": "None", "userGroups": ["system:serviceaccounts"] },
                { "level": "Metadata" },
            ],
        });
        self.files.write("audit.json", audit.to_string())?;
        let transport = json!({ "uds": { "udsName": self.files.dir().join("egress") } });
        let egress = json!({
            "apiVersion": "apiserver.k8s.io/v1beta1", "kind": "EgressSelectorConfiguration",
            "egressSelections": [{ "name": "cluster", "connection": { "proxyProtocol": "HTTPConnect", "transport": transport } }],
        });
        self.files.write("egress.json", egress.to_string()).map(drop)
    }

    fn api_server(&self) -> Result<Command> {
        let mut command = self.program(Tool::ApiServer)?;
        command.args([
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            // Inside loopback, so that no call to a Service can leave the machine.
            "--service-cluster-ip-range=127.200.0.0/24",
            "--egress-selector-config-file=egress.json",
            "--kubelet-preferred-address-types=InternalIP",
            "--tls-cert-file=server.crt",
            "--tls-private-key-file=server.key",
            "--client-ca-file=ca.crt",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-key-file=accounts.pub",
            "--service-account-signing-key-file=accounts.key",
            "--requestheader-client-ca-file=front-proxy-ca.crt",
            "--requestheader-allowed-names=front-proxy",
            "--requestheader-username-headers=X-Remote-User",
            "--requestheader-group-headers=X-Remote-Group",
            "--requestheader-extra-headers-prefix=X-Remote-Extra-",
            "--proxy-client-cert-file=front-proxy.crt",
            "--proxy-client-key-file=front-proxy.key",
            "--audit-policy-file=audit.json",
            "--audit-log-path=audit.log",
            "--allow-privileged",
            "--enable-priority-and-fairness=false",
            "--max-requests-inflight=0",
            "--max-mutating-requests-inflight=0",
            "--etcd-count-metric-poll-period=0",
            "--etcd-db-metric-poll-interval=0",
            "--etcd-compaction-interval=0",
        ]);
        command.arg(format!("--secure-port={}", self.port.number()));
        let prefix = format!("/{}", secret());
        command.args([format!("--etcd-servers={}", self.etcd.url()), format!("--etcd-prefix={prefix}")]);
        *lock(&self.etcd_prefix) = prefix;

        // Streaming lists need progress reports that an old etcd does not give.
        let mut gates = vec!["WatchList=false"];
        let mut apis = Vec::new();
        // No controller lifts the taint that this plugin puts on a new node.
        let mut plugins_off = vec!["TaintNodesByCondition"];
        if self.needs.admission_policies {
            gates.push("MutatingAdmissionPolicy=true");
            apis.push("admissionregistration.k8s.io/v1beta1=true".to_owned());
        }
        if !self.needs.all_apis && self.site.real.is_none() {
            apis.extend(SPARE_APIS.map(|api| format!("{api}=false")));
            plugins_off.extend(["DefaultStorageClass", "PersistentVolumeClaimResize", "StorageObjectInUseProtection"]);
        }
        if self.needs.limited_priority {
            let classes = ["system-cluster-critical", "system-node-critical"];
            let scope = json!({ "scopeName": "PriorityClass", "operator": "In", "values": classes });
            let version = "apiserver.config.k8s.io/v1";
            let limits = json!({
                "apiVersion": version, "kind": "ResourceQuotaConfiguration",
                "limitedResources": [{ "resource": "pods", "matchScopes": [scope] }],
            });
            let plugins = [json!({ "name": "ResourceQuota", "configuration": limits })];
            let admission = json!({ "apiVersion": version, "kind": "AdmissionConfiguration", "plugins": plugins });
            self.files.write("admission.json", admission.to_string())?;
            command.arg("--admission-control-config-file=admission.json");
        }
        command.arg(format!("--feature-gates={}", gates.join(",")));
        command.arg(format!("--runtime-config={}", apis.join(",")));
        command.arg(format!("--disable-admission-plugins={}", plugins_off.join(",")));
        Ok(command)
    }

    fn controller_manager(&self) -> Result<Command> {
        let mut command = self.client(Tool::ControllerManager)?;
        // The real LeaderWorkerSet controller makes its pods through StatefulSets.
        let more = if self.site.real.is_some() { ",statefulset" } else { "" };
        let quotas = if self.needs.limited_priority { ",resourcequota" } else { "" };
        command.arg(format!("--controllers={CONTROLLERS}{more}{quotas}"));
        command.args(["--service-account-private-key-file=accounts.key", "--root-ca-file=ca.crt"]);
        Ok(command)
    }

    fn client(&self, tool: Tool) -> Result<Command> {
        let mut command = self.program(tool)?;
        command.args(["--kubeconfig=kubeconfig", "--secure-port=0", "--leader-elect=false"]);
        command.args(["--kube-api-qps=1000", "--kube-api-burst=2000"]);
        Ok(command)
    }

    fn program(&self, tool: Tool) -> Result<Command> {
        let mut command = self.files.command(tool.path()?);
        // Collecting garbage is much of what a young API server does. This trades memory for that time. Real
        // controllers fill it with jobs, and close to its limit it would do little else.
        let memory = if self.site.real.is_some() { "1800MiB" } else { "700MiB" };
        if self.needs.much_memory {
            // Lists of 50,000 Workloads leave so much garbage that it would otherwise outgrow the machine.
            command.env("GOMEMLIMIT", "12GiB");
        } else {
            command.env("GOGC", "400").env("GOMEMLIMIT", memory);
        }
        command.arg("--profiling=false");
        Ok(command)
    }
}

pub(super) fn secret() -> String {
    std::iter::repeat_with(fastrand::alphanumeric).take(32).collect()
}

fn wait_for(api: &Api, path: &str, server: &mut Server) -> Result<()> {
    let start = Instant::now();
    while let Err(error) = block_on(api.get_text(path)) {
        server.check()?;
        ensure!(start.elapsed().as_secs() < 300, "{path} never answered: {error:#}\n{}", server.last_lines());
        thread::sleep(Duration::from_millis(50));
    }
    Ok(())
}
