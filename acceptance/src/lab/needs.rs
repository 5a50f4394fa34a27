//! What a test asks of a lab.

use std::fmt;

use crate::component::Component;
use crate::tools::Tool;

/// The clusters and abilities that a test needs. The default is no cluster, and `terraform`.
#[derive(Clone)]
pub struct Needs {
    pub(crate) clusters: Vec<String>,
    pub(crate) releases: Vec<(Component, String)>,
    pub(crate) shared: Vec<String>,
    pub(crate) variables: Vec<&'static str>,
    pub(crate) tools: Vec<Tool>,
    pub(crate) cli: Tool,
    pub(crate) controllers: Option<Controllers>,
    /// Why only the local lab will do.
    pub(crate) local: Option<&'static str>,
    pub(crate) kind: bool,
    pub(crate) small_release: bool,
    pub(crate) scheduler: bool,
    pub(crate) all_apis: bool,
    pub(crate) rsa_tokens: bool,
    pub(crate) limited_priority: bool,
    pub(crate) admission_policies: bool,
    pub(crate) much_memory: bool,
}

/// What runs in the controllers' pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Controllers {
    StandIn,
    Real,
}

impl fmt::Display for Controllers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Real { "real controllers" } else { "stand-in controllers" })
    }
}

impl Needs {
    /// No cluster: enough for `validate`, and for plans that must fail before they connect.
    pub fn offline() -> Self {
        Self::clusters(&[])
    }

    /// One cluster, `worker1`.
    pub fn one() -> Self {
        Self::workers(1)
    }

    /// `worker1` and on, with no manager.
    pub fn workers(count: usize) -> Self {
        Self { clusters: (1..=count).map(|number| format!("worker{number}")).collect(), ..Self::offline() }
    }

    /// `manager`, and this many workers.
    pub fn fleet(workers: usize) -> Self {
        let mut needs = Self::workers(workers);
        needs.clusters.insert(0, "manager".to_owned());
        needs
    }

    /// Clusters with these names. One named `manager` gets that role.
    pub fn clusters(names: &[&str]) -> Self {
        Self {
            clusters: names.iter().map(ToString::to_string).collect(),
            releases: Vec::new(),
            shared: Vec::new(),
            variables: Vec::new(),
            tools: Vec::new(),
            cli: Tool::Terraform,
            controllers: None,
            local: None,
            kind: false,
            small_release: false,
            scheduler: false,
            all_apis: false,
            rsa_tokens: false,
            limited_priority: false,
            admission_policies: true,
            much_memory: false,
        }
    }

    /// Upstream's own files for the usual versions: the project's small release will not do.
    pub fn upstream(self) -> Self {
        Component::ALL.into_iter().fold(self, |needs, of| needs.release(of, of.version()))
    }

    /// Upstream's file for one version. In the local lab, any but the usual version runs on stand-ins.
    pub fn release(mut self, component: Component, version: &str) -> Self {
        self.releases.push((component, version.to_owned()));
        self
    }

    /// The project's small release on stand-ins, even where upstream's is at hand. It installs in a fraction of the
    /// time, so it suits a test that installs again and again. Its CRDs neither validate nor fill in defaults.
    pub fn small_release(mut self) -> Self {
        self.small_release = true;
        self.stand_ins()
    }

    /// The real configuration and queue files in `../shared/corpus`.
    pub fn corpus(self) -> Self {
        self.shared("corpus")
    }

    /// Any other path under `../shared`.
    pub fn shared(mut self, path: &str) -> Self {
        self.shared.push(path.to_owned());
        self
    }

    /// An environment variable that is set, for a test that is too slow for every run or needs a file from elsewhere.
    pub fn variable(mut self, name: &'static str) -> Self {
        self.variables.push(name);
        self
    }

    /// The real controllers, to admit and dispatch workloads.
    pub fn real_controllers(mut self) -> Self {
        self.controllers = Some(Controllers::Real);
        self.upstream()
    }

    /// Stand-in controllers, to inject faults.
    pub fn stand_ins(mut self) -> Self {
        self.controllers = Some(Controllers::StandIn);
        self.local_for("stand-in controllers")
    }

    /// The API servers' audit logs.
    pub fn audit(self) -> Self {
        self.local_for("an audit log")
    }

    /// Clusters that the lab itself runs: to swap one, to add users, or to put a proxy in front.
    pub fn local(self) -> Self {
        self.local_for("control of the API servers")
    }

    /// kind's clusters, with their real kubelets, probes and Services.
    pub fn kind(mut self) -> Self {
        self.kind = true;
        self.upstream()
    }

    /// kube-scheduler. Workload pods then run only on the nodes that the test makes up.
    pub fn scheduler(mut self) -> Self {
        self.scheduler = true;
        self.all_apis().local_for("made-up nodes")
    }

    /// Also the autoscaling, certificates, flow control, resource and storage API groups, which are otherwise off.
    pub fn all_apis(mut self) -> Self {
        self.all_apis = true;
        self
    }

    /// Tokens that are signed with RSA, as most clusters' are. The same claims then always give the same token.
    pub fn rsa_tokens(mut self) -> Self {
        self.rsa_tokens = true;
        self.local_for("a signing key of its choice")
    }

    /// API servers that admit a pod of a critical PriorityClass only under a ResourceQuota for it, as GKE's do.
    pub fn limited_priority(mut self) -> Self {
        self.limited_priority = true;
        self.local_for("admission settings of its choice")
    }

    /// API servers that do not serve MutatingAdmissionPolicy.
    pub fn without_admission_policies(mut self) -> Self {
        self.admission_policies = false;
        self.local_for("an API server without admission policies")
    }

    /// API servers that collect garbage as on a real cluster. Near the lab's usual memory limit they do little else.
    pub fn much_memory(mut self) -> Self {
        self.much_memory = true;
        self.local_for("API servers with much memory")
    }

    /// The `helm` program.
    pub fn helm(mut self) -> Self {
        self.tools.push(Tool::Helm);
        self
    }

    /// `tofu` in place of `terraform`.
    pub fn tofu(mut self) -> Self {
        self.cli = Tool::Tofu;
        self
    }

    fn local_for(mut self, reason: &'static str) -> Self {
        self.local = Some(reason);
        self
    }
}

/// The error of a need that cannot be met here. The harness reports the test as not run.
#[derive(Debug)]
pub struct NotServed(String);

impl NotServed {
    /// An error that completes the sentence "it needs …".
    pub fn error(need: impl Into<String>) -> anyhow::Error {
        Self(need.into()).into()
    }
}

impl fmt::Display for NotServed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "needs {}", self.0)
    }
}

impl std::error::Error for NotServed {}
