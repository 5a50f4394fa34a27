//! The operators that the provider knows by name.

use std::borrow::Cow;

use super::Version;
use super::operator::{ConfigFile, ConfigTables, Operator, WebhookProbe};

const ZAP: &str = "--zap-log-level";
const ANY: Version = Version::new(0, 0, 0);

const fn text(text: &'static str) -> Cow<'static, str> {
    Cow::Borrowed(text)
}

const fn config_file(config_map: &'static str, key: &'static str) -> ConfigFile {
    ConfigFile { config_map: text(config_map), key: text(key) }
}

const fn probe(service: &'static str, kind: &'static str, spec: &'static str) -> WebhookProbe {
    WebhookProbe { service: text(service), kind: text(kind), spec: text(spec) }
}

pub static KUEUE: Operator = Operator {
    name: text("kueue"),
    title: text("Kueue"),
    namespace: text("kueue-system"),
    deployment: text("kueue-controller-manager"),
    container: text("manager"),
    config_file: Some(config_file("kueue-manager-config", "controller_manager_config.yaml")),
    config_tables: Some(ConfigTables::Kueue),
    webhook: Some(probe("kueue-webhook-service", "ResourceFlavor", "{}")),
    jobs: Cow::Borrowed(&["Workload.v1beta2.kueue.x-k8s.io"]),
    log_flag: ZAP,
    finalizer: Some("kueue.x-k8s.io/resource-in-use"),
    oldest: Version::new(0, 14, 0),
    download_url: text("https://github.com/kubernetes-sigs/kueue/releases/download/v{version}/manifests.yaml"),
    releases_url: text("https://github.com/kubernetes-sigs/kueue/releases"),
};

pub static JOBSET: Operator = Operator {
    name: text("jobset"),
    title: text("JobSet"),
    namespace: text("jobset-system"),
    deployment: text("jobset-controller-manager"),
    container: text("manager"),
    config_file: Some(config_file("jobset-manager-config", "controller_manager_config.yaml")),
    config_tables: Some(ConfigTables::JobSet),
    webhook: Some(probe("jobset-webhook-service", "JobSet", r#"{"suspend": true}"#)),
    jobs: Cow::Borrowed(&["JobSet.v1alpha2.jobset.x-k8s.io"]),
    log_flag: ZAP,
    finalizer: None,
    oldest: Version::new(0, 10, 0),
    download_url: text("https://github.com/kubernetes-sigs/jobset/releases/download/v{version}/manifests.yaml"),
    releases_url: text("https://github.com/kubernetes-sigs/jobset/releases"),
};

pub static LWS: Operator = Operator {
    name: text("lws"),
    title: text("LeaderWorkerSet"),
    namespace: text("lws-system"),
    deployment: text("lws-controller-manager"),
    container: text("manager"),
    config_file: Some(config_file("lws-manager-config", "controller_manager_config.yaml")),
    config_tables: None,
    webhook: Some(probe("lws-webhook-service", "LeaderWorkerSet", "{}")),
    jobs: Cow::Borrowed(&["LeaderWorkerSet.v1.leaderworkerset.x-k8s.io"]),
    log_flag: ZAP,
    finalizer: None,
    // An earlier release has no ConfigMap for its Configuration.
    oldest: Version::new(0, 6, 0),
    download_url: text("https://github.com/kubernetes-sigs/lws/releases/download/v{version}/manifests.yaml"),
    releases_url: text("https://github.com/kubernetes-sigs/lws/releases"),
};

pub static APPWRAPPER: Operator = Operator {
    name: text("appwrapper"),
    title: text("AppWrapper"),
    namespace: text("appwrapper-system"),
    deployment: text("appwrapper-controller-manager"),
    container: text("manager"),
    config_file: Some(config_file("appwrapper-operator-config", "config.yaml")),
    config_tables: None,
    webhook: Some(probe("appwrapper-webhook-service", "AppWrapper", "{}")),
    jobs: Cow::Borrowed(&["AppWrapper.v1beta2.workload.codeflare.dev"]),
    log_flag: ZAP,
    finalizer: None,
    oldest: ANY,
    download_url: text("https://github.com/project-codeflare/appwrapper/releases/download/v{version}/install.yaml"),
    releases_url: text("https://github.com/project-codeflare/appwrapper/releases"),
};

pub static MPI_OPERATOR: Operator = Operator {
    name: text("mpi-operator"),
    title: text("MPI Operator"),
    namespace: text("mpi-operator"),
    deployment: text("mpi-operator"),
    container: text("mpi-operator"),
    config_file: None,
    config_tables: None,
    webhook: None,
    jobs: Cow::Borrowed(&["MPIJob.v2beta1.kubeflow.org"]),
    log_flag: "-v",
    finalizer: None,
    // An earlier release's file names the image `master` or `latest`.
    oldest: Version::new(0, 5, 0),
    download_url: text(
        "https://raw.githubusercontent.com/kubeflow/mpi-operator/v{version}/deploy/v2beta1/mpi-operator.yaml",
    ),
    releases_url: text("https://github.com/kubeflow/mpi-operator/releases"),
};

static KUBERAY: Operator = Operator {
    name: text("kuberay"),
    title: text("KubeRay"),
    namespace: text("ray-system"),
    deployment: text("kuberay-operator"),
    container: text("kuberay-operator"),
    config_file: None,
    config_tables: None,
    webhook: None,
    jobs: Cow::Borrowed(&["RayCluster.v1.ray.io", "RayJob.v1.ray.io", "RayService.v1.ray.io"]),
    log_flag: ZAP,
    finalizer: None,
    oldest: ANY,
    download_url: text(""),
    releases_url: text("https://github.com/ray-project/kuberay/releases"),
};

/// Those that `kueue_operator_install` installs.
pub static JOB_OPERATORS: &[&Operator] = &[&LWS, &APPWRAPPER, &MPI_OPERATOR, &KUBERAY];

pub static OPERATORS: &[&Operator] = &[&KUEUE, &JOBSET, &LWS, &APPWRAPPER, &MPI_OPERATOR, &KUBERAY];

/// An operator of which only the name is known until its file is read.
pub fn by_name_alone(name: &str) -> Operator {
    Operator {
        name: name.to_owned().into(),
        title: name.to_owned().into(),
        namespace: format!("{name}-system").into(),
        deployment: format!("{name}-controller-manager").into(),
        container: text("manager"),
        jobs: Cow::Borrowed(&[]),
        releases_url: text(""),
        ..KUBERAY.clone()
    }
}
