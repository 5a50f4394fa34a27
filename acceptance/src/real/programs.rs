//! Where the real controllers are on this machine.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::component::Component;
use crate::json::Object;
use crate::node::Container;
use crate::tools::Tool;
use crate::workspace::setting;

/// Each variable that names a program, and a part of the images that it runs for. The first that matches wins.
const VARIABLES: [(&str, Component, &str); 6] = [
    ("KUEUE_NEXT_BIN", Component::Kueue, ":v0.20."),
    ("KUEUE_BIN", Component::Kueue, ""),
    ("JOBSET_BIN", Component::JobSet, ""),
    ("LWS_NEXT_BIN", Component::Lws, ":v0.10."),
    ("LWS_BIN", Component::Lws, ""),
    ("TRAINER_BIN", Component::Trainer, ""),
];

/// The real controllers' programs, and what confines them.
#[derive(Clone)]
pub(crate) struct Programs {
    by_variable: HashMap<&'static str, PathBuf>,
    pub(super) bubblewrap: PathBuf,
}

impl Programs {
    /// `None` unless `KUEUE_BIN` and `JOBSET_BIN` are set.
    pub fn from_env() -> Result<Option<Self>> {
        if setting("KUEUE_BIN").and(setting("JOBSET_BIN")).is_none() {
            return Ok(None);
        }
        let given = VARIABLES.into_iter().filter_map(|(name, ..)| Some((name, setting(name)?)));
        let found =
            given.map(|(name, path)| Ok((name, fs::canonicalize(&path).context(format!("looking for {path}"))?)));
        Ok(Some(Self { by_variable: found.collect::<Result<_>>()?, bubblewrap: Tool::Bubblewrap.path()? }))
    }

    /// `None` for an operator that a stand-in must run.
    pub fn of(&self, container: &Container) -> Option<&Path> {
        let image = container.spec.text("/image");
        let mut fitting = VARIABLES.iter().filter(|(_, of, tag)| *of == container.component && image.contains(tag));
        fitting.find_map(|(name, ..)| self.by_variable.get(name)).map(PathBuf::as_path)
    }
}
