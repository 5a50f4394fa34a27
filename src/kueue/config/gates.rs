//! Which feature gates are on, and what a release refuses of them.

use std::collections::BTreeMap;

use serde_json::Value as Json;

use super::Target;
use super::finding::{ConfigFindings, ConfigVerdict};
use super::tables::gates::{self, History, Stage};
use super::tables::library_gates;
use crate::diagnostic::Path;
use crate::kueue::node::Node;
use crate::release::ConfigTables;
use crate::syntax::suggest;

const ALL_ALPHA: &str = "AllAlpha";
const ALL_BETA: &str = "AllBeta";

/// The `--feature-gates` flag that a patch gives the controller.
#[derive(Clone, Debug)]
pub struct GateFlag {
    pub(super) path: Path,
    /// Shaped like a Configuration. A value that is no boolean stays text.
    pub as_config: Json,
}

impl GateFlag {
    /// Finds the flag among the arguments that the patch at `path` sets.
    pub fn find(path: &Path, arguments: &[&str]) -> Option<Self> {
        let lists = arguments.iter().enumerate().filter_map(|(position, argument)| {
            match argument.strip_prefix('-')?.trim_start_matches('-').strip_prefix("feature-gates")? {
                "" => arguments.get(position + 1).copied(),
                rest => rest.strip_prefix('='),
            }
        });
        let list = lists.into_iter().next_back().filter(|list| !list.is_empty())?;
        let setting = |pair: &str| {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            let value = match value.trim() {
                "1" | "t" | "T" | "true" | "True" | "TRUE" => Json::from(true),
                "0" | "f" | "F" | "false" | "False" | "FALSE" => Json::from(false),
                other => Json::from(other),
            };
            (name.trim().to_owned(), value)
        };
        let settings: Json = list.split(',').filter(|pair| !pair.is_empty()).map(setting).collect();
        Some(Self { path: path.clone(), as_config: Json::from_iter([("featureGates", settings)]) })
    }
}

#[derive(Clone, Debug)]
pub struct Gates {
    target: Target,
    settings: BTreeMap<String, bool>,
}

impl Gates {
    /// The gates that a Configuration, or a flag shaped like one, sets.
    pub fn new(target: Target, source: &Json) -> Self {
        let entries = Node::root(source).at("featureGates").entries();
        let settings = entries.filter_map(|(name, node)| Some((name.to_owned(), node.value.as_bool()?)));
        Self { target, settings: settings.collect() }
    }

    pub fn is_on(&self, name: &str) -> bool {
        let set = |name: &str| self.settings.get(name).copied();
        match self.stage(name) {
            Stage::Absent | Stage::LockedOff => false,
            Stage::LockedOn => true,
            Stage::Alpha => set(name).or(set(ALL_ALPHA)).unwrap_or(false),
            Stage::Beta => set(name).or(set(ALL_BETA)).unwrap_or(true),
            Stage::BetaOff => set(name).or(set(ALL_BETA)).unwrap_or(false),
            Stage::Off => set(name).unwrap_or(false),
        }
    }

    pub fn all(&self) -> BTreeMap<&'static str, bool> {
        let present = self.table().iter().map(|(name, _)| *name).filter(|name| self.stage(name) != Stage::Absent);
        present.map(|name| (name, self.is_on(name))).collect()
    }

    /// Whether the feature behind each gate of any release is on, and each other name that is set.
    pub fn features(&self) -> BTreeMap<&str, bool> {
        let is_on = |name: &str, history: History<Stage>| match (self.stage(name), self.settings.get(name)) {
            // A patch that is newer than the table may have the gate.
            (Stage::Absent, Some(is_on)) if !self.links(name) => *is_on,
            // A gate that is gone for good leaves its feature at its last default.
            (Stage::Absent, _) => matches!(
                history,
                [.., (_, _, Stage::Beta | Stage::LockedOn), (minor, _, Stage::Absent)] if *minor <= self.target.minor()
            ),
            _ => self.is_on(name),
        };
        let set = self.settings.iter().map(|(name, is_on)| (name.as_str(), *is_on));
        let own = self.table().iter().map(|(name, history)| (*name, is_on(name, history)));
        set.filter(|(name, _)| ![ALL_ALPHA, ALL_BETA].contains(name)).chain(own).collect()
    }

    /// Whether a library of Kubernetes's registers the gate in this release.
    pub fn links(&self, name: &str) -> bool {
        self.linked().any(|entry| entry.split('=').next() == Some(name))
    }

    fn linked(&self) -> impl Iterator<Item = &'static str> {
        let tables = self.target.operator.config_tables.into_iter();
        tables.flat_map(|tables| library_gates::linked(tables, self.target.minor()))
    }

    /// Whether this release has the gate, has it off, and lets it be turned on.
    pub fn is_switched_off(&self, name: &str) -> bool {
        !self.is_on(name) && !matches!(self.stage(name), Stage::Absent | Stage::LockedOff)
    }

    /// Checks the source that these gates came from.
    pub fn check(&self, source: &Json, found: &mut ConfigFindings) {
        let block = Node::root(source).at("featureGates");
        for (name, node) in block.entries().filter(|(name, _)| ![ALL_ALPHA, ALL_BETA].contains(name)) {
            let lock = match self.stage(name) {
                Stage::LockedOn => Some(true),
                Stage::LockedOff => Some(false),
                Stage::Absent if found.is_full(ConfigVerdict::Unknown) => None,
                Stage::Absent => {
                    self.check_foreign(name, &node, found);
                    None
                }
                _ => None,
            };
            if let Some(lock) = lock.filter(|lock| *node.value == !lock) {
                found.fatal(&node, format!("{} locks this gate to {lock}. Remove it.", self.target));
            }
        }
        if self.target.operator.is_kueue() && self.target.step(gates::NEEDS_CHECKED) == Some(true) {
            self.check_needs(&block, found);
        }
    }

    fn table(&self) -> &'static [(&'static str, History<Stage>)] {
        match self.target.operator.config_tables {
            Some(ConfigTables::Kueue) => gates::KUEUE,
            Some(ConfigTables::JobSet) => gates::JOBSET,
            None => &[],
        }
    }

    fn history(&self, name: &str) -> History<Stage> {
        self.table().iter().find(|(known, _)| *known == name).map_or(&[], |(_, history)| history)
    }

    fn stage(&self, name: &str) -> Stage {
        self.target.step(self.history(name)).unwrap_or(Stage::Absent)
    }

    /// A name that is not one of this release's own gates.
    fn check_foreign(&self, name: &str, node: &Node, found: &mut ConfigFindings) {
        let target = &self.target;
        let lock = self
            .linked()
            .find_map(|entry| entry.strip_prefix(name).filter(|rest| rest.is_empty() || rest.starts_with('=')));
        let advice = match lock.map(|lock| lock.trim_start_matches('=')) {
            Some(lock) if lock.parse().is_ok_and(|lock: bool| *node.value == !lock) => {
                return found
                    .fatal(node, format!("In {target} this gate is Kubernetes's, and locked to {lock}. Remove it."));
            }
            Some(_) => {
                let text = format!(
                    "In {target} this gate is Kubernetes's. It reaches only the libraries inside the controller, and turns \
                     on no feature of {} or of the cluster. Remove it, unless that is what you mean.",
                    target.operator
                );
                return found.surprising(node, text);
            }
            None => self.advice(name),
        };
        found.add(ConfigVerdict::Unknown, node, format!("{target} has no such feature gate.{advice}"));
    }

    fn advice(&self, name: &str) -> String {
        let (history, now) = (self.history(name), (self.target.minor(), self.target.version.patch));
        match history.iter().find(|(minor, patch, stage)| (*minor, *patch) > now && *stage != Stage::Absent) {
            Some((minor, patch, _)) => format!(" It arrives in 0.{minor}.{patch}. Remove it, or raise `version`."),
            None if !history.is_empty() => " Only earlier releases had it. Remove it.".to_owned(),
            None => suggest::did_you_mean(name, self.all().into_keys()).unwrap_or_else(|| " Remove it.".to_owned()),
        }
    }

    fn check_needs(&self, block: &Node, found: &mut ConfigFindings) {
        let late = gates::LATE_NEEDS.iter().filter(|(_, _, history)| self.target.step(history) == Some(true));
        let mut dependants: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        for (gate, needs) in gates::NEEDS.iter().copied().chain(late.map(|(gate, needs, _)| (*gate, *needs))) {
            for need in needs.iter().filter(|need| self.is_on(gate) && !self.is_on(need)) {
                dependants.entry(need).or_default().push(gate);
            }
        }
        for (need, gates) in dependants {
            let written =
                [need].into_iter().chain(gates.iter().copied()).map(|name| block.child(name)).find(Node::is_set);
            let gates = gates.join(", ");
            let text =
                format!("{need} is off, while gates that need it are on. Set it to true, or these to false: {gates}.");
            found.fatal(written.as_ref().unwrap_or(block), text);
        }
        if self.is_on("TASProfileMixed") && self.is_on("TASProfileLeastFreeCapacity") {
            let node = block.child("TASProfileLeastFreeCapacity");
            found.fatal(&node, "Only one TAS profile may be on. Set TASProfileMixed to false, or remove this gate.");
        }
    }
}
