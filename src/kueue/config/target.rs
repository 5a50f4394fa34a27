//! The release that a Configuration is for.

use std::fmt;

use serde_json::{Value as Json, json};

use super::tables;
use super::tables::fields::{self, Type};
use super::tables::gates::History;
use crate::kueue::frameworks;
use crate::release::{ConfigTables, Operator, Version};

/// The version in a Configuration's `apiVersion`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    V1alpha1,
    V1beta1,
    V1beta2,
}

impl fmt::Display for Api {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::V1alpha1 => "v1alpha1",
            Self::V1beta1 => "v1beta1",
            Self::V1beta2 => "v1beta2",
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    pub operator: Operator,
    pub version: Version,
}

impl Target {
    /// The release of a controller that loads this file. An image whose tag is no version is taken for the newest
    /// known release that reads the file's `apiVersion`.
    pub fn running(operator: &Operator, tag: Option<Version>, file: &Json) -> Self {
        let at = |version| Self { operator: operator.clone(), version };
        let known = || operator.config_tables.into_iter().flat_map(tables::releases).rev();
        let reader = || known().find(|version| at(*version).api(&file["apiVersion"]).is_some());
        at(tag.or_else(reader).or_else(|| known().next()).unwrap_or(operator.oldest))
    }

    /// What the checks need of the release's own Configuration, for when its file is not at hand.
    pub fn shipped(&self) -> Json {
        let mut shipped = json!({"apiVersion": self.apis().first().map(|api| self.api_version(*api))});
        if let (true, Some(shipped)) = (self.operator.is_kueue(), shipped.as_object_mut()) {
            let listed = frameworks::ALL.iter().filter(|framework| framework.shipped.contains(&self.minor()));
            let listed: Vec<_> = listed.map(|framework| framework.name).collect();
            shipped.insert("integrations".to_owned(), json!({"frameworks": listed}));
        }
        shipped
    }

    /// The tables count in minor releases of version 0, and take anything later as the newest.
    pub(super) fn minor(&self) -> u32 {
        if self.version.major == 0 { self.version.minor.min(u32::MAX - 1) } else { u32::MAX - 1 }
    }

    /// Whether the tables were compared with this very release.
    pub fn is_known(&self) -> bool {
        self.operator.config_tables.is_some_and(|tables| tables::covers(tables, self.version))
    }

    /// The API version at which this Kueue reads ClusterProfiles, if that is known.
    pub fn cluster_profile_version(&self) -> Option<&'static str> {
        match self.minor() {
            ..=20 => Some("v1alpha1"),
            21 => Some("v1alpha2"),
            _ => None,
        }
    }

    /// Whether any known release of Kueue or JobSet has a setting at these keys. Lists have no step of their own.
    pub fn any_has_key(path: &[&str]) -> bool {
        fn has(within: Type, path: &[&str]) -> bool {
            match (within, path) {
                (Type::List(item) | Type::Set(item), _) => has(*item, path),
                (Type::Map(entry), [_, rest @ ..]) => has(*entry, rest),
                (Type::Struct(keys), [name, rest @ ..]) => {
                    keys.iter().any(|key| key.name == *name && has(key.value, rest))
                }
                _ => path.is_empty(),
            }
        }
        has(fields::KUEUE, path) || has(fields::JOBSET, path)
    }

    /// The step of a history that this release is at.
    pub(super) fn step<T: Copy>(&self, history: History<T>) -> Option<T> {
        let reached = history.iter().rfind(|(minor, patch, _)| (*minor, *patch) <= (self.minor(), self.version.patch));
        reached.map(|(_, _, value)| *value)
    }

    /// The one that the release ships comes first.
    pub(super) fn apis(&self) -> &'static [Api] {
        match self.operator.config_tables {
            Some(ConfigTables::JobSet) => &[Api::V1alpha1],
            Some(ConfigTables::Kueue) if self.minor() < 15 => &[Api::V1beta1],
            Some(ConfigTables::Kueue) if self.minor() < 20 => &[Api::V1beta2, Api::V1beta1],
            Some(ConfigTables::Kueue) => &[Api::V1beta2],
            None => &[],
        }
    }

    /// The version that an `apiVersion` names, if the release reads it.
    pub(super) fn api(&self, api_version: &Json) -> Option<Api> {
        self.apis().iter().copied().find(|api| *api_version == self.api_version(*api))
    }

    pub(super) fn api_version(&self, api: Api) -> String {
        format!("config.{}.x-k8s.io/{api}", self.operator.name)
    }

    pub(super) fn fields(&self) -> Type {
        match self.operator.config_tables {
            Some(ConfigTables::Kueue) => fields::KUEUE,
            Some(ConfigTables::JobSet) => fields::JOBSET,
            None => Type::Struct(&[]),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.operator, self.version)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::release::KUEUE;

    #[test]
    fn an_untagged_image_is_the_newest_release_that_reads_its_file() {
        let taken_for = |tag, api: &str| {
            let file = json!({"apiVersion": format!("config.kueue.x-k8s.io/{api}")});
            Target::running(&KUEUE, tag, &file).version.to_string()
        };
        assert_eq!(["v1beta1", "v1beta2", "v9"].map(|api| taken_for(None, api)), ["0.19.2", "0.20.0", "0.20.0"]);
        assert_eq!(taken_for(Some(Version::new(0, 16, 1)), "v1beta2"), "0.16.1");
    }
}
