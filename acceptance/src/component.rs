//! The controllers that the provider installs.

use serde_json::Value;

use crate::json::Object;

/// Kueue, or an operator of jobs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Component {
    Kueue,
    JobSet,
    Lws,
    AppWrapper,
    MpiOperator,
    KubeRay,
    Trainer,
}

impl Component {
    /// Those that every fleet has, in the order of installation.
    pub const ALL: [Self; 2] = [Self::JobSet, Self::Kueue];

    /// Those whose pods must answer webhooks. The others' pods need only turn ready.
    const SERVING: [Self; 5] = [Self::JobSet, Self::Kueue, Self::Lws, Self::AppWrapper, Self::Trainer];

    /// Its name in images, object names and release mirrors.
    pub fn name(self) -> &'static str {
        match self {
            Self::Kueue => "kueue",
            Self::JobSet => "jobset",
            Self::Lws => "lws",
            Self::AppWrapper => "appwrapper",
            Self::MpiOperator => "mpi-operator",
            Self::KubeRay => "kuberay",
            Self::Trainer => "trainer-controller-manager",
        }
    }

    /// The version that tests use unless they say otherwise, and that the real controllers are taken to be.
    pub fn version(self) -> &'static str {
        match self {
            Self::Kueue => "0.19.2",
            Self::JobSet => "0.12.0",
            Self::Lws => "0.9.0",
            Self::AppWrapper => "1.2.1",
            Self::MpiOperator => "0.8.0",
            Self::KubeRay => "1.6.2",
            Self::Trainer => "2.2.1",
        }
    }

    /// The image of that version of Kueue or JobSet.
    pub fn image(self) -> String {
        format!("registry.k8s.io/{0}/{0}:v{1}", self.name(), self.version())
    }

    /// The id of its Deployment in upstream's manifests.
    pub fn deployment(self) -> String {
        match self {
            Self::MpiOperator => "mpi-operator/mpi-operator".to_owned(),
            Self::KubeRay => "ray-system/kuberay-operator".to_owned(),
            Self::Trainer => "kubeflow-system/kubeflow-trainer-controller-manager".to_owned(),
            _ => format!("{0}-system/{0}-controller-manager", self.name()),
        }
    }

    /// The id of its ConfigMap in upstream's manifests.
    pub fn config_map(self) -> String {
        format!("{0}-system/{0}-manager-config", self.name())
    }

    /// The controller that a pod runs, and its container. The image decides, since charts choose other names.
    pub(crate) fn of(pod: &Value) -> Option<(Self, &Value)> {
        pod.items("/spec/containers").iter().find_map(|container| {
            let image = container.text("/image").rsplit('/').next()?.split([':', '@']).next()?;
            Self::SERVING.into_iter().find(|known| known.name() == image).map(|known| (known, container))
        })
    }
}

/// Where a controller's Configuration comes from.
pub(crate) struct ConfigSource {
    pub config_map: String,
    pub key: String,
}

impl ConfigSource {
    /// Follows the controller's `--config` flag through its mounts to a ConfigMap.
    pub fn of(pod: &Value) -> Option<Self> {
        let (_, container) = Component::of(pod)?;
        let path = container.items("/args").iter().find_map(|arg| arg.as_str()?.strip_prefix("--config="))?;
        container.items("/volumeMounts").iter().find_map(|mount| {
            let key = match path.strip_prefix(mount.text("/mountPath").trim_end_matches('/'))? {
                "" => mount.text("/subPath"),
                rest => rest.strip_prefix('/')?,
            };
            let volume = pod.items("/spec/volumes").iter().find(|volume| volume["name"] == mount["name"])?;
            let config_map = volume.at("/configMap/name").as_str()?.to_owned();
            Some(Self { config_map, key: key.to_owned() })
        })
    }
}
