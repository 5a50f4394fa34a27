//! The two things that are installed, and the names that their releases use.

use std::fmt;

use super::Version;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Product {
    Kueue,
    JobSet,
}

impl Product {
    /// The key of the Configuration in [`Product::config_map`].
    pub const CONFIG_KEY: &str = "controller_manager_config.yaml";
    /// The controller's container in [`Product::deployment`].
    pub const CONTAINER: &str = "manager";

    /// As in repository, image and object names.
    pub fn slug(self) -> &'static str {
        match self {
            Self::Kueue => "kueue",
            Self::JobSet => "jobset",
        }
    }

    pub fn oldest(self) -> Version {
        match self {
            Self::Kueue => Version::new(0, 14, 0),
            Self::JobSet => Version::new(0, 10, 0),
        }
    }

    pub fn namespace(self) -> String {
        format!("{}-system", self.slug())
    }

    /// The Deployment's name, and its ServiceAccount's.
    pub fn deployment(self) -> String {
        format!("{}-controller-manager", self.slug())
    }

    pub fn config_map(self) -> String {
        format!("{}-manager-config", self.slug())
    }

    pub fn webhook_service(self) -> String {
        format!("{}-webhook-service", self.slug())
    }
}

impl fmt::Display for Product {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Kueue => "Kueue",
            Self::JobSet => "JobSet",
        })
    }
}
