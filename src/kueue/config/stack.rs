//! The layers that apply to one kind of cluster: their merge, and its problems traced back to them.

use serde_json::{Value as Json, json};

use super::finding::{ConfigFinding, ConfigFindings, ConfigVerdict};
use super::gates::Gates;
use super::{Api, Config, GateFlag, Layer, Target, WaitForPodsReady, Wiring, pods_ready, rules, shape};
use crate::diagnostic::{Diagnostic, Diagnostics, Path};
use crate::kueue::frameworks;
use crate::kueue::node::Node;
use crate::role::Role;
use crate::syntax::json::drop_nulls;

pub struct Stack<'a> {
    pub target: Target,
    pub role: Role,
    /// Lowest first.
    pub layers: Vec<&'a Layer>,
    /// Those that the attributes `jobset` and `extra_frameworks` add.
    pub added_frameworks: Vec<&'a str>,
    /// Whether the attribute `cert_manager` is set.
    pub uses_cert_manager: bool,
    pub wait_for_pods_ready: Option<(Path, WaitForPodsReady)>,
    pub gate_flag: Option<GateFlag>,
}

impl Stack<'_> {
    /// Lays the stack over the release's own Configuration.
    pub fn merge(&self, shipped: &Json) -> Config {
        let target = &self.target;
        let api_version = self.api_versions().next().map(|(_, named)| named).or(shipped.get("apiVersion"));
        let api = api_version.and_then(|named| self.target.api(named));
        let mut json = shipped.clone();
        for layer in self.layers.iter().filter(|layer| layer.value().is_object()) {
            json_patch::merge(&mut json, layer.value());
        }
        if self.has_tables() {
            json_patch::merge(&mut json, &json!({"apiVersion": api_version, "kind": "Configuration"}));
        }
        if target.operator.is_kueue() {
            let listed = self.frameworks(&json);
            json_patch::merge(&mut json, &listed);
        }
        if let Some((_, attribute)) = &self.wait_for_pods_ready {
            json_patch::merge(&mut json, &attribute.layer(target, api));
        }
        if self.uses_cert_manager {
            json_patch::merge(&mut json, &json!({"internalCertManagement": {"enable": false}}));
        }
        // A merge leaves the nulls inside lists.
        drop_nulls(&mut json);
        let gates = Gates::new(target.clone(), self.gate_flag.as_ref().map_or(&json, |flag| &flag.as_config));
        Config { target: target.clone(), api, json, gates }
    }

    /// Whether the list of frameworks is the user's.
    pub fn names_frameworks(&self) -> bool {
        let place = Path::root("integrations").attribute("frameworks");
        self.layers.iter().any(|layer| layer.reach(&place) == place.steps().len())
    }

    /// Where the layers and the attributes contradict each other. No release could settle these.
    pub fn conflicts(&self) -> Diagnostics {
        let mut found = Diagnostics::default();
        let mut named = self.api_versions();
        if let Some((first, api_version)) = named.next() {
            let place = Path::root("apiVersion");
            found.extend(named.filter(|(_, other)| *other != api_version).map(|(layer, other)| {
                let detail = format!(
                    "{} names {other}, but {} names {api_version}. The layers merge into one file: write them for one version.",
                    layer.locate(&place),
                    first.locate(&place),
                );
                Diagnostic::error("The layers disagree on apiVersion", detail).at(layer.path.clone())
            }));
        }
        let block = self.layers.iter().rev().find_map(|layer| Some((layer, layer.value().get(pods_ready::KEY)?)));
        if let (Some((path, _)), Some((layer, block))) = (&self.wait_for_pods_ready, block)
            && !block.is_null()
        {
            let detail = format!(
                "`{path}` is set, and {} has a `waitForPodsReady` block. Remove the block, and keep its values in the attribute.",
                layer.locate(&Path::root(pods_ready::KEY)),
            );
            found.push(Diagnostic::error("waitForPodsReady is set twice", detail).at(path.clone()));
        }
        found
    }

    /// Keys and types alone, for when other layers are not known yet.
    pub fn check_layers(&self) -> Diagnostics {
        let api = self.api_versions().next().and_then(|(_, named)| self.target.api(named));
        self.decode(api).into_iter().map(|(layer, finding)| self.report(&finding, Some(layer))).collect()
    }

    /// What would stop the controller, or be ignored by it. `config` is this stack's merge.
    pub fn check(&self, config: &Config, wiring: Option<&Wiring>) -> Diagnostics {
        let decoded = self.decode(config.api);
        let mut report: Diagnostics =
            decoded.iter().map(|(layer, finding)| self.report(finding, Some(layer))).collect();
        // A merge of layers for different versions means nothing.
        if config.api.is_none() || self.api_versions().any(|(_, named)| self.target.api(named) != config.api) {
            return report;
        }
        let mut found = ConfigFindings::default();
        match &self.gate_flag {
            None => config.gates.check(&config.json, &mut found),
            Some(flag) => report.extend(self.check_flag(flag, config)),
        }
        rules::check(config, &mut found);
        if let Some(wiring) = wiring {
            wiring.check(config, &mut found);
        }
        // A value that cannot be read would break its other rules too, and one that is fatal needs no lesser remark.
        let is_moot = |finding: &&ConfigFinding| {
            let is_within = |other: &ConfigFinding| finding.place.steps().starts_with(other.place.steps());
            decoded.iter().any(|(_, unreadable)| is_within(unreadable))
                || (matches!(finding.verdict, ConfigVerdict::Misfit | ConfigVerdict::Surprising)
                    && found.0.iter().any(|other| other.verdict == ConfigVerdict::Fatal && is_within(other)))
        };
        let relevant = found.0.iter().filter(|finding| !is_moot(finding));
        report.extend(relevant.map(|finding| self.report(finding, self.origin(&finding.place))));
        report
    }

    fn has_tables(&self) -> bool {
        self.target.operator.config_tables.is_some()
    }

    fn api_versions(&self) -> impl Iterator<Item = (&Layer, &Json)> {
        let named = self.layers.iter().filter_map(|layer| Some((*layer, layer.value().get("apiVersion")?)));
        named.filter(|(_, api_version)| !api_version.is_null())
    }

    /// The layer that settles the frameworks.
    fn frameworks(&self, merged: &Json) -> Json {
        let (block, list) = (Node::root(merged).at("integrations"), Node::root(merged).at("integrations.frameworks"));
        if (block.is_set() && !block.value.is_object()) || (list.is_set() && !list.value.is_array()) {
            return json!({});
        }
        let mut listed: Vec<Json> = list.items().map(|item| item.value.clone()).collect();
        // A framework on the manager whose CRD a worker lacks would disconnect that worker.
        if listed.is_empty() || (self.role == Role::Manager && !self.names_frameworks()) {
            listed = vec![frameworks::BATCH_JOB.into()];
        }
        for added in &self.added_frameworks {
            if listed.iter().all(|name| name != added) {
                listed.push((*added).into());
            }
        }
        json!({"integrations": {"frameworks": listed}})
    }

    fn decode(&self, api: Option<Api>) -> Vec<(&Layer, ConfigFinding)> {
        let target = &self.target;
        let decode = |layer: &Layer| {
            let mut found = shape::check(layer.value(), target, api);
            let named = Node::root(layer.value()).at("apiVersion");
            if named.value.is_string() && self.target.api(named.value).is_none() {
                let known: Vec<_> = target.apis().iter().map(|api| target.api_version(*api)).collect();
                let text = format!("{target} does not read {}. Write {}.", named.value, known.join(" or "));
                // A version that Kueue has dropped does not come back in a release that the tables do not know.
                let is_dropped = *named.value == target.api_version(Api::V1beta1);
                found.add(if is_dropped { ConfigVerdict::Fatal } else { ConfigVerdict::Unknown }, &named, text);
            }
            found.0
        };
        self.layers
            .iter()
            .filter(|_| self.has_tables())
            .flat_map(|layer| decode(layer).into_iter().map(|finding| (*layer, finding)))
            .collect()
    }

    fn check_flag(&self, flag: &GateFlag, config: &Config) -> Diagnostics {
        let mut found = ConfigFindings::default();
        let block = Node::root(&flag.as_config).at("featureGates");
        let in_file = config.root().at("featureGates");
        if !self.target.operator.is_kueue() {
            found.fatal(&block, "JobSet has no such flag. Move the gates to `featureGates` in `config`.");
        } else if in_file.has_content() {
            let source = self.origin(&in_file.place).map(|layer| layer.locate(&in_file.place));
            let text = format!(
                "{} sets feature gates too, and Kueue exits when it gets them both ways. Remove the flag, and put its gates \
                 in `featureGates` in `config`.",
                source.unwrap_or_else(|| "`wait_for_pods_ready`".to_owned())
            );
            found.fatal(&block, text);
        }
        for (_, node) in block.entries().filter(|(_, node)| !node.value.is_boolean()) {
            found.fatal(&node, "It needs `=true` or `=false`.");
        }
        config.gates.check(&flag.as_config, &mut found);
        let source = format!("`{}`, flag --feature-gates", flag.path);
        found.0.iter().map(|finding| self.diagnostic(finding, &source).at(flag.path.clone())).collect()
    }

    /// The layer that comes nearest to writing a place, and of those the last.
    fn origin(&self, place: &Path) -> Option<&Layer> {
        self.layers.iter().copied().filter(|layer| layer.reach(place) > 0).max_by_key(|layer| layer.reach(place))
    }

    fn report(&self, finding: &ConfigFinding, origin: Option<&Layer>) -> Diagnostic {
        match origin {
            Some(layer) => self.diagnostic(finding, &layer.locate(&finding.place)).at(layer.path.clone()),
            None => self.diagnostic(finding, "The merged Configuration"),
        }
    }

    fn diagnostic(&self, finding: &ConfigFinding, source: &str) -> Diagnostic {
        let operator = &self.target.operator;
        let detail = format!("{source}, `{}`: {}", finding.place, finding.text);
        // Terraform folds warnings that share a summary, so each names its key.
        match finding.verdict {
            ConfigVerdict::Unknown if !self.target.is_known() => Diagnostic::warning(
                format!("Unchecked {operator} setting: {}", finding.place),
                format!("{detail} The provider does not know this release, and goes by the nearest one before it."),
            ),
            ConfigVerdict::Fatal | ConfigVerdict::Unknown => {
                Diagnostic::error(format!("Invalid {operator} configuration: {}", finding.place), detail)
            }
            ConfigVerdict::Misfit => {
                Diagnostic::error(format!("The install does not follow {}", finding.place), detail)
            }
            ConfigVerdict::Surprising => {
                Diagnostic::warning(format!("Surprising {operator} setting: {}", finding.place), detail)
            }
        }
    }
}
