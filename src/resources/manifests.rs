//! `kueue_manifests`: any objects, from YAML.

mod kueue_objects;
mod reader;

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use self::reader::{Reader, Source};
use super::attributes::Placement;
use super::kept::{self, FromLive};
use super::{Computed, Context, FILE_HASHES, Rendering, Resource};
use crate::cluster::{Object, ObjectId};
use crate::diagnostic::{Diagnostic, Diagnostics, Path};
use crate::fleet::{Desired, Objects, Strategy};
use crate::kinds::is_stopped;
use crate::kueue::lifecycle::GROUP;
use crate::kueue::objects::KINDS;
use crate::reconcile::{Authors, DriftPolicy, Options};
use crate::schema::{Attribute, Input, Schema, Shape};
use crate::syntax::json::{Lookup, set};
use crate::syntax::names;

/// With more lines than this, `yaml` draws a warning.
const MOST_LINES: usize = 2000;

pub struct Manifests;

#[derive(Deserialize)]
struct Spec {
    yaml: Option<String>,
    #[serde(default)]
    files: Vec<String>,
    #[serde(flatten)]
    placement: Placement,
}

/// Each object's hash by its kind and name. Where kinds of different groups would share a key, it has the group too.
fn hashes(objects: &[Arc<Object>]) -> Json {
    let mut uses = BTreeMap::<_, usize>::new();
    objects.iter().for_each(|object| *uses.entry(object.id().to_string()).or_default() += 1);
    let key = |id: &ObjectId| match id.to_string() {
        plain if id.group.is_empty() || uses.get(&plain) == Some(&1) => plain,
        _ => ObjectId { kind: format!("{}.{}", id.kind, id.group), ..id.clone() }.to_string(),
    };
    objects.iter().map(|object| (key(object.id()), json!(format!("{:.12}", object.hash())))).collect()
}

/// What a cluster with `drain` gets.
fn held(wanted: &Desired) -> Desired {
    let hold = |object: &Arc<Object>| {
        if !object.id().is(GROUP, "ClusterQueue") || is_stopped(object.manifest()) {
            return object.clone();
        }
        let mut body = object.to_json();
        set(&mut body, &["spec", "stopPolicy"], "Hold");
        Object::new(body).map_or_else(|_| object.clone(), Arc::new)
    };
    Desired { objects: wanted.objects.iter().map(hold).collect(), ..wanted.clone() }
}

#[async_trait]
impl Resource for Manifests {
    fn schema(&self) -> Schema {
        Schema {
            name: "kueue_manifests",
            description: "Keeps any objects on the fleet, from YAML. They are ordered by kind, so CRDs and their objects \
                          can share one apply, and an object is deleted when its document is removed. Namespaces and \
                          workloads are never deleted. Terraform stores `yaml` in its state, and of `files` only paths and hashes.",
            attributes: vec![
                Attribute::required("name", Shape::Formatted(names::label_value), "A name for this set of objects."),
                Attribute::optional(
                    "yaml",
                    Shape::String,
                    "Any number of YAML documents, or a `List`. A document that is repeated exactly counts once. A \
                     namespaced object that names no namespace goes to `default`. You can paste exported objects: the \
                     provider drops status, server metadata, and Helm's release annotations on anything but a \
                     Namespace.",
                ),
                Attribute::optional(
                    "files",
                    Shape::list(Shape::String),
                    "Paths of files with such documents, in place of `yaml` or beside it. They are read at plan and at \
                     apply, and their text reaches neither plan nor state, so large files and Secrets are safe.",
                ),
                Placement::workers_attribute(),
                Placement::on_manager_attribute(),
                Attribute::optional(
                    "wait",
                    Shape::Bool,
                    "Also wait for rollouts and for queues to be Active. CRDs are always waited for. Default `false`.",
                ),
                Attribute::optional(
                    "delete_crds",
                    Shape::Bool,
                    "Also delete CRDs that are removed or destroyed, unless other objects of their kinds exist. \
                     Default `false`.",
                ),
                Attribute::computed(
                    "objects",
                    Shape::map(Shape::String),
                    "Each object's hash, so that a plan shows which ones change. Keys are like `Service shop/a`, or `Service.serving.knative.dev shop/a` \
                     where only the group tells two objects apart.",
                ),
                Attribute::computed(
                    FILE_HASHES,
                    Shape::map(Shape::String),
                    "A hash of the objects in each file of `files`, by its path. An apply fails if a file has changed \
                     since its plan.",
                ),
            ],
        }
    }

    fn validate(&self, input: &Input) -> Diagnostics {
        let warning = |summary: &str, detail: &str| Diagnostic::warning(summary, detail).at(Path::root("yaml"));
        let is_unset = |name| input.get(name).is_none() && input.knows(&[name]);
        if is_unset("yaml") && is_unset("files") {
            return Diagnostic::error("Missing required attribute", "Set `yaml`, `files` or both.")
                .at(Path::root("yaml"))
                .into();
        }
        let Some(text) = input.get("yaml").and_then(Json::as_str) else { return Diagnostics::default() };
        let mut reader = Reader::default();
        reader.add(text, Source::Yaml, true);
        let Reader { wanted, mut found, .. } = reader;
        let name = input.json.text(&["name"]);
        if wanted.is_empty() && is_unset("files") && !found.has_errors() {
            found.push(warning("Invalid manifest", "`yaml`: it has no documents, so all that it had is deleted."));
        }
        if wanted.objects.iter().any(|object| object.id().is("", "Secret") && object.manifest().get("data").is_some()) {
            let detail = "Terraform keeps `yaml` in its plans and its state, with the Secret's values. Name the file in \
                          `files`, whose text reaches neither.";
            found.push(warning(&format!("`yaml` of {name:?} holds a Secret"), detail));
        } else if text.lines().count() > MOST_LINES {
            let detail = "Terraform prints all of it, and can run out of memory when it draws a change. Name the file in \
                          `files`, or use `kueue_operator_install` for an operator.";
            found.push(warning(&format!("`yaml` of {name:?} has thousands of lines"), detail));
        }
        found
    }

    async fn render(&self, input: &Input, context: &Context) -> Result<Rendering, Diagnostics> {
        let (spec, mut rendering): (Spec, _) = (input.parse()?, Rendering::default());
        let targets = spec.placement.targets(&context.fleet, &mut rendering.diagnostics);
        if !input.knows(&["yaml"]) || !input.knows(&["files"]) {
            return Ok(rendering);
        }
        let mut reader = Reader::default();
        // Validation has checked Kueue's objects in `yaml`. It reads no file, since another resource may write it.
        spec.yaml.iter().for_each(|text| reader.add(text, Source::Yaml, false));
        spec.files.iter().enumerate().for_each(|(index, path)| reader.add_file(index, path));
        if reader.found.has_errors() {
            return Err(reader.found);
        }
        let file_hashes = spec.files.iter().map(|path| (path, reader.file_hash(path))).collect();
        let file_hashes = if spec.files.is_empty() { Json::Null } else { file_hashes };
        rendering.diagnostics.extend(reader.found);
        let fleet = context.fleet.name();
        kept::defer(&mut reader.wanted, |_| Arc::new(FromLive { fleet: fleet.to_owned(), is_companion: false }));
        let wanted = Arc::new(reader.wanted);
        let drained = Arc::new(held(&wanted));
        rendering.computed = Computed::from([("objects", hashes(&wanted.objects)), (FILE_HASHES, file_hashes)]);
        rendering.clusters = targets
            .iter()
            .map(|member| (member.name.clone(), if member.drain { &drained } else { &wanted }.clone()))
            .collect();
        Ok(rendering)
    }

    fn strategy(&self, input: &Input) -> Box<dyn Strategy> {
        let options = Options {
            delete_crds: input.json.at(&["delete_crds"]) == true,
            namespace_manager: Some(input.json.text(&["name"]).to_owned()),
            is_confidential: self.has_own_files(input),
            drift: DriftPolicy { additions_by: Authors::People, ..DriftPolicy::default() },
            ..Options::default()
        };
        Box::new(Objects { options, waits: input.json.at(&["wait"]) == true })
    }

    fn is_bundle(&self) -> bool {
        true
    }

    fn unknown_kinds(&self, input: &Input) -> Vec<&'static str> {
        let is_known = input.knows(&["yaml"]) && input.knows(&["files"]);
        if is_known { Vec::new() } else { [&KINDS[..], &["CustomResourceDefinition"]].concat() }
    }

    fn has_own_files(&self, input: &Input) -> bool {
        input.json.items(&["files"]).next().is_some()
    }

    /// Nothing on a cluster says which objects are meant, so the first apply takes over those that `yaml` names.
    async fn import(&self, id: &str, _context: &Context) -> Result<Json, Diagnostics> {
        super::import_by_name(id, names::label_value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::syntax::yaml::{self, Limits};

    fn read(text: &str) -> Result<Desired, Diagnostics> {
        let mut reader = Reader::default();
        reader.add(text, Source::Yaml, false);
        if reader.found.is_empty() { Ok(reader.wanted) } else { Err(reader.found) }
    }

    const A: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n";

    #[test]
    fn an_exact_repeat_counts_once_and_a_different_one_names_both_places() {
        assert_eq!(read(&format!("{A}---\n# again\n{A}")).unwrap().objects.len(), 1);
        let report = read(&format!("{A}---\n{A}data: {{k: v}}\n")).unwrap_err().to_string();
        assert!(report.contains("document 1, line 1") && report.contains("document 2, line 5"), "{report}");
    }

    #[test]
    fn a_list_is_its_items() {
        let list =
            json!({"apiVersion": "v1", "kind": "List", "items": [yaml::parse_one(A, Limits::USER).unwrap().value]});
        assert_eq!(read(&list.to_string()).unwrap().hash("f"), read(A).unwrap().hash("f"));
    }

    #[test]
    fn kinds_of_one_name_in_different_groups_have_a_key_each() {
        let text = format!("{A}---\n{}---\n{}", A.replace("v1", "example.com/v1"), A.replace("name: a", "name: b"));
        let keys = hashes(&read(&text).unwrap().objects);
        let mut keys: Vec<_> = keys.entries(&[]).map(|(key, _)| key.as_str()).collect();
        keys.sort_unstable();
        assert_eq!(keys, ["ConfigMap a", "ConfigMap b", "ConfigMap.example.com a"]);
    }

    #[test]
    fn checks_kueues_kinds_and_names_the_line_of_the_field() {
        let validate = |text: &str| Manifests.validate(&Input { json: json!({"yaml": text}), ..Input::default() });
        let queue = "apiVersion: kueue.x-k8s.io/v1beta1\nkind: ClusterQueue\nmetadata: {name: q}\nspec:\n  resourceGroups:\n  \
                     - coveredResources: [memory]\n    flavors:\n    - {name: f, resources: [{name: memory, nominalQuota: 36Gi}]}\n";
        for (from, to, is_error, words) in [
            ("36Gi", "36GB", true, "ClusterQueue q (document 2, line 12), `spec.resourceGroups[0].flavors[0]"),
            ("36Gi", "1, borrowingLimit: 1", true, "Set `cohort`"),
            ("name: q", "name: Q", true, "`metadata.name`"),
            (
                "spec:",
                "spec:\n  cohortName: c",
                false,
                "line 9), `spec.cohortName`: The provider knows no such field. Did you mean \"cohort\"?",
            ),
            ("memory", "memroy", false, "Did you mean \"memory\"?"),
            ("kind: ClusterQueue", "kind: ClusterQeue", false, "Did you mean \"ClusterQueue\"?"),
        ] {
            let found = validate(&format!("{A}---\n{}", queue.replace(from, to)));
            assert!(found.has_errors() == is_error && found.to_string().contains(words), "{to}: {found}");
        }
        let newer = [("spec:", "spec:\n  newerField: 1"), ("v1beta1", "v1"), ("kueue.x-k8s.io", "example.com")];
        for text in newer.map(|(from, to)| queue.replace(from, to)) {
            assert_eq!(validate(&text).to_string(), "", "{text}");
        }
    }

    #[test]
    fn a_type_in_the_wrong_case_is_named_before_any_cluster_serves_it() {
        for (version, kind, meant) in
            [("Apps/v1", "Deployment", "apps/v1"), ("jobset.x-k8s.io/v1alpha2", "Jobset", "JobSet")]
        {
            let report = read(&A.replace("v1", version).replace("ConfigMap", kind)).unwrap_err().to_string();
            assert!(report.contains(&format!("Did you mean {meant:?}?")), "{report}");
        }
    }

    #[test]
    fn the_check_of_a_kueue_object_quotes_no_value_of_a_file() {
        let flavor =
            "{apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: f, labels: {a: open sesame}}}";
        let mut reader = Reader::default();
        reader.add(flavor, Source::File(0, "f.yaml"), true);
        let report = reader.found.to_string();
        assert!(report.contains("metadata.labels") && !report.contains("sesame"), "{report}");
    }

    #[test]
    fn says_what_is_wrong_with_each_document() {
        let report = read("queues.yaml\n---\nkind: A\n---\n[1]").unwrap_err().to_string();
        assert!(report.contains("file(") && report.contains("document 2") && report.contains("document 3"), "{report}");
    }
}
