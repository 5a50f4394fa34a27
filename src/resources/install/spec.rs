//! An install's attributes, read once, and the variants that its overrides make of them.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value as Json;

use super::rollout;
use crate::diagnostic::{Diagnostic, Diagnostics, Path};
use crate::fleet::{Fleet, Member, Role};
use crate::kueue::config::{Config, Layer, Stack, Target, WaitForPodsReady, Wiring};
use crate::kueue::frameworks;
use crate::kueue::install::{Patch, Settings};
use crate::release::{Operator, Version};
use crate::resources::attributes::tolerations;
use crate::resources::typed::to_api;
use crate::schema::{Format, Input};
use crate::syntax::json::Lookup;
use crate::syntax::names;

const POD_READINESS: &str = "wait_for_pods_ready";
const DIGEST: &str = "manifest_sha256";
const CLUSTER_OVERRIDES: &str = "cluster_overrides";
const NAMESPACE: &str = "namespace";
const CERT_MANAGER: &str = "cert_manager";
/// The attributes beside `config` that shape the Configuration, or what it may say.
const SHAPE_CONFIG: [&str; 3] = [POD_READINESS, NAMESPACE, CERT_MANAGER];
const SETTINGS: [&str; 12] = [
    CERT_MANAGER,
    "high_availability",
    "log_level",
    "monitoring",
    "priority_class_name",
    "image_repository",
    "image_pull_secrets",
    "replicas",
    "resources",
    "node_selector",
    "tolerations",
    "service_account_annotations",
];

/// The attributes that can be overridden, as one level sets them. What cannot be read counts as not known.
struct Level<'a> {
    path: Path,
    json: &'a Json,
    version: Option<Version>,
    /// It sets a version that is not known yet.
    hides_version: bool,
    layer: Option<Layer>,
    patches: Vec<Patch>,
    knows_config: bool,
    knows_patches: bool,
    knows_settings: bool,
}

impl<'a> Level<'a> {
    fn read(operator: &Operator, input: &'a Input, keys: &[&str], path: Path, problems: &mut Diagnostics) -> Self {
        let json = keys.iter().fold(&input.json, |json, key| &json[*key]);
        let knows = |attribute: &str| input.knows(&[keys, &[attribute]].concat());
        let layer =
            json["config"].as_str().map(|text| problems.take(Layer::read(operator, path.attribute("config"), text)));
        let texts = json["patches"].as_array().into_iter().flatten().filter_map(Json::as_str).enumerate();
        let read = |(index, text)| problems.take(Patch::read_all(&path.attribute("patches").index(index), text));
        let patches: Vec<_> = texts.map(read).collect();
        let keyed: [(&str, Format); 2] =
            [("node_selector", names::label_key), ("service_account_annotations", names::annotation_key)];
        for (attribute, format) in keyed {
            let path = path.attribute(attribute);
            let refusals = json[attribute].as_object().into_iter().flatten().filter_map(|(key, _)| format(key).err());
            problems.extend(
                refusals.map(|cause| Diagnostic::error("Invalid key", format!("`{path}`: {cause}")).at(path.clone())),
            );
        }
        Self {
            version: json["version"].as_str().and_then(|version| version.parse().ok()),
            hides_version: json.is_object() && !knows("version"),
            knows_config: knows("config") && SHAPE_CONFIG.into_iter().all(knows) && !matches!(layer, Some(None)),
            knows_patches: knows("patches") && patches.iter().all(Option::is_some),
            knows_settings: SETTINGS.into_iter().all(knows),
            layer: layer.flatten(),
            patches: patches.into_iter().flatten().flatten().collect(),
            path,
            json,
        }
    }

    fn sets_config(&self) -> bool {
        self.layer.is_some() || self.version.is_some() || SHAPE_CONFIG.iter().any(|name| self.json.get(name).is_some())
    }
}

/// A digest that a release's file must have.
#[derive(PartialEq)]
pub struct Pin<'a> {
    pub version: Version,
    pub digest: &'a str,
    pub path: Path,
}

pub struct Spec<'a> {
    pub input: &'a Input,
    pub operator: &'a Operator,
    /// Errors in attributes that nothing can be rendered from.
    pub unreadable: Diagnostics,
    shared: Level<'a>,
    manager: Level<'a>,
    worker: Level<'a>,
    clusters: BTreeMap<&'a str, Level<'a>>,
}

impl<'a> Spec<'a> {
    pub fn read(operator: &'a Operator, input: &'a Input) -> Self {
        let mut unreadable = Diagnostics::default();
        let mut level = |keys: &[&str], path| Level::read(operator, input, keys, path, &mut unreadable);
        let mut shared = level(&[], Path::default());
        if input.get("manifest_file").is_some() && !shared.hides_version {
            shared.version.get_or_insert(Version::UNSTATED);
        }
        let [manager, worker] = ["manager", "worker"]
            .map(|role| level(&["role_overrides", role], Path::root("role_overrides").attribute(role)));
        let names =
            input.get(CLUSTER_OVERRIDES).and_then(Json::as_object).into_iter().flat_map(|overrides| overrides.keys());
        let clusters = names
            .map(|name| (name.as_str(), level(&[CLUSTER_OVERRIDES, name], Path::root(CLUSTER_OVERRIDES).key(name))))
            .collect();
        Self { input, operator, unreadable, shared, manager, worker, clusters }
    }

    /// The attribute `version`, if it is known.
    pub fn shared_version(&self) -> Option<Version> {
        self.shared.version
    }

    /// The release of each cluster for which it is known.
    pub fn versions(&self, fleet: &Fleet) -> BTreeMap<String, Version> {
        let of = |member: &Member| Some((member.name.clone(), self.variant_of(member)?.target.version));
        fleet.staying().filter_map(of).collect()
    }

    /// The releases that a rendering takes.
    pub fn releases(&self, fleet: &Fleet) -> BTreeSet<Version> {
        self.variants(fleet).map(|variant| variant.target.version).chain(self.shared.version).collect()
    }

    /// Each digest is for the release of the level that sets it.
    pub fn pins(&self, fleet: &Fleet) -> Vec<Pin<'_>> {
        let mut pins = Vec::new();
        for variant in self.variants(fleet) {
            for (position, level) in variant.levels.iter().enumerate() {
                let pin = version_at(&variant.levels[..=position]).zip(level.json[DIGEST].as_str());
                let pin = pin.map(|(version, digest)| Pin { version, digest, path: level.path.attribute(DIGEST) });
                pins.extend(pin.filter(|pin| !pins.contains(pin)));
            }
        }
        pins
    }

    /// The plain worker's, and each cluster's.
    fn variants(&self, fleet: &Fleet) -> impl Iterator<Item = Variant<'_>> {
        let of_members = fleet.staying().filter_map(|member| self.variant_of(member));
        self.variant(Role::Worker, None).into_iter().chain(of_members)
    }

    /// What a cluster of this role gets, with the overrides for its name if one is given. None while its version is
    /// unknown.
    pub fn variant(&self, role: Role, cluster: Option<&str>) -> Option<Variant<'_>> {
        let of_role = if role == Role::Manager { &self.manager } else { &self.worker };
        let own = cluster.and_then(|name| self.clusters.get(name));
        // An override that is unknown whole leaves no trace but its path.
        let is_hidden = own.is_none() && cluster.is_some_and(|name| !self.input.knows(&[CLUSTER_OVERRIDES, name]));
        let levels: Vec<_> = [&self.shared, of_role].into_iter().chain(own).collect();
        let namespace = levels.iter().rev().find_map(|level| level.json[NAMESPACE].as_str());
        let operator = self.operator.in_namespace(namespace.unwrap_or(&self.operator.namespace));
        let target = Target { operator, version: version_at(&levels)? };
        Some(Variant { input: self.input, target, role, levels, is_hidden })
    }

    pub fn variant_of(&self, member: &Member) -> Option<Variant<'_>> {
        self.variant(member.role, Some(&member.name))
    }

    /// Equal for clusters of one role that get the same. None if that cannot be told yet.
    pub fn overrides_of(&self, cluster: &str) -> Option<&'a Json> {
        let json = self.clusters.get(cluster).map_or(&Json::Null, |level| level.json);
        self.input.knows(&[CLUSTER_OVERRIDES, cluster]).then_some(json)
    }

    pub fn overrides_config(&self, cluster: &str) -> bool {
        self.clusters.get(cluster).is_some_and(Level::sets_config)
    }

    /// Without the fleet, a cluster's role is open, so its overrides are at fault only if they are in either role.
    pub fn validate(&self) -> Diagnostics {
        let check =
            |role, cluster| self.variant(role, cluster).map(|variant| variant.check_offline()).unwrap_or_default();
        let mut found = self.unreadable.clone();
        found.extend(check(Role::Worker, None));
        if !self.manager.json.is_null() {
            found.extend(check(Role::Manager, None));
        }
        let mut checked = Vec::new();
        for (name, level) in self.clusters.iter().filter(|(_, level)| level.sets_config() || !level.patches.is_empty())
        {
            if !checked.contains(&level.json) {
                checked.push(level.json);
                let as_manager = check(Role::Manager, Some(name));
                found.extend(
                    check(Role::Worker, Some(name))
                        .into_iter()
                        .filter(|own| as_manager.iter().any(|other| other == own)),
                );
            }
        }
        found
    }

    /// Overrides and stages that are for no cluster of the fleet.
    pub fn unknown_clusters(&self, fleet: &Fleet) -> Diagnostics {
        let overridden = self.clusters.iter().map(|(name, level)| (*name, level.path.clone()));
        let staged = rollout::named(self.input).map(|(name, _, path)| (name, path));
        let mut found: Diagnostics =
            overridden.chain(staged).filter_map(|(name, path)| fleet.require(name, path).err()).collect();
        if fleet.manager().is_none() && self.manager.json.as_object().is_some_and(|given| !given.is_empty()) {
            let detail = "No cluster gets `role_overrides.manager`. Set `role = \"manager\"` on one entry of the \
                          provider's `clusters`, or remove the override.";
            found.push(Diagnostic::warning("The fleet has no manager", detail).at(self.manager.path.clone()));
        }
        found
    }
}

/// The version that the last of these levels has, by its own word or from those below.
fn version_at(levels: &[&Level]) -> Option<Version> {
    levels.iter().rfind(|level| level.version.is_some() || level.hides_version)?.version
}

/// Failed checks, as `config_checks` wants them.
pub fn judge(input: &Input, found: Diagnostics) -> Diagnostics {
    if !input.knows(&["config_checks"]) {
        return Diagnostics::default();
    }
    let only_warns = input.get("config_checks").is_some_and(|mode| mode == "warn");
    found.into_iter().map(|diagnostic| if only_warns { diagnostic.into_warning() } else { diagnostic }).collect()
}

/// The levels that apply to one kind of cluster, lowest first.
pub struct Variant<'a> {
    input: &'a Input,
    pub target: Target,
    role: Role,
    levels: Vec<&'a Level<'a>>,
    is_hidden: bool,
}

impl<'a> Variant<'a> {
    pub fn knows_config(&self) -> bool {
        !self.is_hidden
            && ["jobset", "extra_frameworks"].iter().all(|name| self.input.knows(&[name]))
            && self.levels.iter().all(|level| level.knows_config)
    }

    /// Whether the Configuration and the gate flag are known.
    pub fn knows_controller(&self) -> bool {
        self.knows_config() && self.levels.iter().all(|level| level.knows_patches)
    }

    pub fn knows_objects(&self) -> bool {
        self.knows_controller() && self.levels.iter().all(|level| level.knows_settings)
    }

    /// The namespace that the configuration asks for, if any.
    pub fn namespace(&self) -> Option<&'a str> {
        self.levels.iter().rev().find_map(|level| level.json[NAMESPACE].as_str())
    }

    pub fn patches(&self) -> Vec<&'a Patch> {
        self.levels.iter().flat_map(|level| &level.patches).collect()
    }

    pub fn stack(&self) -> Stack<'a> {
        let last_to_set = self.levels.iter().rfind(|level| level.json.get(POD_READINESS).is_some());
        let attribute = WaitForPodsReady::deserialize(self.merged(POD_READINESS)).ok();
        let (jobset, extra) =
            (self.input.get("jobset").map(|_| frameworks::JOBSET), self.input.json.items(&["extra_frameworks"]));
        Stack {
            target: self.target.clone(),
            role: self.role,
            layers: self.levels.iter().filter_map(|level| level.layer.as_ref()).collect(),
            added_frameworks: jobset.into_iter().chain(extra.filter_map(Json::as_str)).collect(),
            uses_cert_manager: !self.merged(CERT_MANAGER).is_null(),
            wait_for_pods_ready: last_to_set.map(|level| level.path.attribute(POD_READINESS)).zip(attribute),
            gate_flag: Patch::gate_flag(&self.target.operator, &self.patches()),
        }
    }

    /// The merge over what the tables know of the release's own file.
    pub fn offline_config(&self) -> Config {
        self.stack().merge(&self.target.shipped())
    }

    pub fn settings(&self) -> Result<Settings, Diagnostic> {
        let merged = |attribute| Some((attribute, self.merged(attribute))).filter(|(_, value)| !value.is_null());
        let mut settings: Settings =
            Input { json: SETTINGS.into_iter().filter_map(merged).collect(), ..Input::default() }.parse()?;
        settings.tolerations = to_api(&tolerations(), &self.merged("tolerations")).items(&[]).cloned().collect();
        Ok(settings)
    }

    /// Everything that can be found in what is known. `config` is the merge of [`Variant::stack`].
    pub fn check(&self, config: &Config, wiring: Option<&Wiring>) -> Diagnostics {
        let stack = self.stack();
        let mut found = if self.knows_config() { stack.conflicts() } else { Diagnostics::default() };
        let checked = if self.knows_controller() { stack.check(config, wiring) } else { stack.check_layers() };
        found.extend(judge(self.input, checked));
        found
    }

    fn check_offline(&self) -> Diagnostics {
        // A patch may move a port, which only the release's objects can show.
        let is_as_shipped = self.patches().is_empty() && self.merged(CERT_MANAGER).is_null();
        let wiring = is_as_shipped.then(|| Wiring::shipped(&self.target.operator));
        self.check(&self.offline_config(), wiring.as_ref())
    }

    /// Maps merge, and anything else replaces.
    fn merged(&self, attribute: &str) -> Json {
        let mut merged = Json::Null;
        self.levels
            .iter()
            .filter_map(|level| level.json.get(attribute))
            .for_each(|value| json_patch::merge(&mut merged, value));
        merged
    }
}
