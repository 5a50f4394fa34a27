//! A typed resource's configuration, read once, and the objects that it makes.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::{OnCluster, Typed, fields};
use crate::diagnostic::{Diagnostic, Diagnostics, Path};
use crate::kueue::objects;
use crate::marks::STAMP_PREFIX;
use crate::resources::attributes::Placement;
use crate::schema::{Format, Input};
use crate::syntax::{json, names, yaml};

const MOST_ANNOTATION_BYTES: usize = 256 * 1024;

/// The attributes that go to the metadata or beyond the object. Only a namespaced kind has the last two.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Common {
    name: Option<String>,
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
    spec_patch: String,
    #[serde(flatten)]
    pub placement: Placement,
    pub namespace: Option<String>,
    pub create_namespace: bool,
}

pub struct Draft<'a, T> {
    pub input: &'a Input,
    pub typed: T,
    pub common: Common,
    copied: Json,
    patch: Result<Option<Json>, Diagnostic>,
}

impl<'a, T: Typed> Draft<'a, T> {
    pub fn read(input: &'a Input) -> Result<Self, Diagnostic> {
        let (typed, mut common) = (input.parse::<T>()?, input.parse::<Common>()?);
        common.placement.on_manager.get_or_insert(typed.is_on_manager_by_default());
        let patch = read_patch(&common.spec_patch);
        Ok(Self { input, typed, common, copied: fields::copy_to_spec::<T>(&input.json), patch })
    }

    pub fn validate(&self) -> Diagnostics {
        let mut found = self.check_metadata();
        found.extend(self.typed.check(self.input));
        found.extend(self.patch.clone().err());
        let explained: Vec<_> = found.iter().filter(|own| own.is_error()).filter_map(|own| own.path.clone()).collect();
        let refusals = self.refusals(&OnCluster::default()).into_iter();
        found.extend(refusals.filter(|refusal| !explained.contains(&refusal.at)).map(|refusal| refusal.report(&[])));
        found
    }

    pub fn patch(&self) -> Result<Option<&Json>, Diagnostic> {
        self.patch.as_ref().map(Option::as_ref).map_err(Clone::clone)
    }

    /// The object, then its companion if it has one.
    pub fn build(&self, site: &OnCluster, patch: Option<&Json>) -> Result<Vec<Json>, Diagnostic> {
        let mut spec = self.copied.clone();
        self.typed.complete(&mut spec, site)?;
        patch.into_iter().for_each(|patch| json_patch::merge(&mut spec, patch));
        T::enforce(&mut spec, site);

        let Common { name, namespace, labels, annotations, .. } = &self.common;
        // An unknown name must break no rule.
        let name = name.as_deref().unwrap_or("unknown");
        let metadata = json!({"name": name, "namespace": namespace, "labels": labels, "annotations": annotations});
        let mut object = Json::Null;
        json::set(&mut object, T::SPEC, spec);
        json::set(&mut object, &["apiVersion"], objects::API_VERSION);
        json::set(&mut object, &["kind"], T::KIND);
        json::set(&mut object, &["metadata"], metadata);
        if let Some((key, value)) = self.typed.mark() {
            json::set(&mut object, &["metadata", "annotations", key], value);
        }
        objects::normalise(&mut object);

        let companion = self.typed.companion(&object).map(|mut companion| {
            json::set(&mut companion, &["metadata", "labels"], json!(labels));
            json::set(&mut companion, &["metadata", "annotations"], json!(annotations));
            companion
        });
        Ok([object].into_iter().chain(companion).collect())
    }

    fn check_metadata(&self) -> Diagnostics {
        let Common { labels, annotations, .. } = &self.common;
        let mut found = Diagnostics::default();
        let mut refuse = |path: Path, cause: String| {
            found.push(Diagnostic::error("Invalid attribute value", format!("`{path}`: {cause}")).at(path));
        };
        let maps: [(_, _, Format); 2] =
            [("labels", labels, names::label_key), ("annotations", annotations, names::annotation_key)];
        for (attribute, entries, format) in maps {
            for key in entries.keys() {
                let reserved = || format!("The provider keeps the prefix {STAMP_PREFIX:?} for itself. Use another.");
                if let Some(cause) = format(key).err().or_else(|| key.starts_with(STAMP_PREFIX).then(reserved)) {
                    refuse(Path::root(attribute).key(key), cause);
                }
            }
        }
        if annotations.iter().map(|(key, value)| key.len() + value.len()).sum::<usize>() > MOST_ANNOTATION_BYTES {
            refuse(Path::root("annotations"), "Kubernetes allows 256 KiB in all. Shorten them.".to_owned());
        }
        found
    }
}

fn read_patch(text: &str) -> Result<Option<Json>, Diagnostic> {
    let refuse = |cause: String| {
        Diagnostic::error("Invalid spec_patch", format!("`spec_patch` {cause}")).at(Path::root("spec_patch"))
    };
    let document =
        yaml::parse_one(text, yaml::Limits::USER).map_err(|cause| refuse(format!("cannot be read: {cause}")))?;
    let outer = ["spec", "apiVersion", "kind", "metadata", "status"];
    match (outer.into_iter().find(|key| document.value.get(key).is_some()), document.value) {
        (_, Json::Null) => Ok(None),
        (None, patch @ Json::Object(_)) => Ok(Some(patch)),
        (None, _) => Err(refuse("must be a map of the API's fields, as in `stopPolicy: Hold`.".to_owned())),
        (Some(key), _) => Err(refuse(format!("has the key `{key}`. Give only the fields that go inside the spec."))),
    }
}
