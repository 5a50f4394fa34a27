//! Reads the documents of `yaml` and of `files` into one set of objects.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::kueue_objects;
use crate::cluster::{Object, ObjectId};
use crate::diagnostic::{Diagnostic, Diagnostics, Path};
use crate::fleet::Desired;
use crate::kueue::frameworks;
use crate::kueue::objects::normalise;
use crate::syntax::json::Lookup;
use crate::syntax::yaml::{self, Limits};
use crate::syntax::{digest, file};

#[derive(Clone, Copy)]
pub enum Source<'a> {
    Yaml,
    /// Its position in `files`, and its path.
    File(usize, &'a str),
}

impl Source<'_> {
    fn attribute(self) -> Path {
        match self {
            Self::Yaml => Path::root("yaml"),
            Self::File(index, _) => Path::root("files").index(index),
        }
    }

    /// The words for a place, after the file's path if there is one.
    fn place(self, within: &str) -> String {
        match self {
            Self::Yaml => within.to_owned(),
            Self::File(_, path) => format!("{path}, {within}"),
        }
    }

    fn invalid(self, problem: &str) -> Diagnostic {
        Diagnostic::error("Invalid manifest", format!("`{}`: {problem}", self.attribute())).at(self.attribute())
    }
}

#[derive(Default)]
pub struct Reader {
    pub wanted: Desired,
    pub found: Diagnostics,
    /// By path, the hashes of each file's objects, repeats of another file's included.
    in_files: BTreeMap<String, BTreeSet<String>>,
    /// Each object's hash, and where it was first met.
    seen: BTreeMap<ObjectId, (String, String)>,
}

impl Reader {
    pub fn add_file(&mut self, index: usize, path: &str) {
        let (source, count) = (Source::File(index, path), self.wanted.objects.len());
        let bytes = file::read(path.as_ref(), Limits::RELEASE.mebibytes).map_err(|cause| cause.to_string());
        match bytes.and_then(|bytes| String::from_utf8(bytes).map_err(|_| "it is not UTF-8 text".to_owned())) {
            Ok(text) => self.add(&text, source, true),
            Err(cause) => {
                let advice = "A relative path starts in the folder where Terraform runs.";
                self.found.push(source.invalid(&format!("{path} cannot be read: {cause}. {advice}")));
            }
        }
        if self.wanted.objects.len() == count && !self.found.has_errors() {
            let problem = format!("{path} adds no object. Whatever only it had before is deleted.");
            self.found.push(source.invalid(&problem).into_warning());
        }
    }

    pub fn add(&mut self, text: &str, source: Source<'_>, checks_kueues_kinds: bool) {
        let limits = if matches!(source, Source::Yaml) { Limits::USER } else { Limits::RELEASE };
        let documents =
            yaml::parse_all(text, limits).map_err(|cause| source.invalid(&source.place(&cause.to_string())));
        for (position, mut document) in self.found.take(documents).into_iter().flatten().enumerate() {
            let place = |line: usize| source.place(&format!("document {}, line {line}", position + 1));
            let origin = place(document.line);
            let is_list = document.value.text(&["kind"]).ends_with("List") && document.value.at(&["items"]).is_array();
            let value = std::mem::take(&mut document.value);
            let bodies = if is_list { value.items(&["items"]).cloned().collect() } else { vec![value] };
            for (index, mut body) in bodies.into_iter().enumerate() {
                if body.is_string() {
                    let problem =
                        format!("{origin} is plain text. To read a file, name it in `files` or write `file(\"…\")`.");
                    self.found.push(source.invalid(&problem));
                    continue;
                }
                normalise(&mut body);
                let unusable = |cause| source.invalid(&format!("{origin} is not a Kubernetes object: {cause}."));
                let Some(object) = self.found.take(Object::new(body).map_err(unusable)) else { continue };
                if let Source::File(_, path) = source {
                    self.in_files.entry(path.to_owned()).or_default().insert(object.hash().to_owned());
                }
                if !self.is_new(&object, &origin, source) {
                    continue;
                }
                if let Some(problem) = miswritten_type(&object) {
                    self.found.push(source.invalid(&format!("{} ({origin}): {problem}", object.id())));
                }
                if checks_kueues_kinds {
                    let item = if is_list { Path::root("items").index(index) } else { Path::default() };
                    let locate = |field: &Path| place(document.line_of(&[item.keys(), field.keys()].concat()));
                    let is_file = matches!(source, Source::File(..));
                    kueue_objects::check(&object, &source.attribute(), is_file, &locate, &mut self.found);
                }
                self.wanted.origins.insert(object.id().clone(), origin.clone());
                self.wanted.objects.push(Arc::new(object));
            }
        }
    }

    pub fn file_hash(&self, path: &str) -> String {
        digest::of_json(&self.in_files.get(path), 12)
    }

    /// An exact repeat counts once, and any other is an error.
    fn is_new(&mut self, object: &Object, origin: &str, source: Source<'_>) -> bool {
        let namespace = object.id().namespace.clone().filter(|namespace| namespace != "default");
        let key = ObjectId { namespace, ..object.id().clone() };
        let Some((hash, first)) = self.seen.get(&key) else {
            self.seen.insert(key, (object.hash().to_owned(), origin.to_owned()));
            return true;
        };
        if hash != object.hash() {
            let id = object.id();
            self.found.push(source.invalid(&format!("{id} is in {first} and, differently, in {origin}. Keep one.")));
        }
        false
    }
}

/// What no cluster can serve. The plan finds the other misspelt kinds, by asking each cluster.
fn miswritten_type(object: &Object) -> Option<String> {
    let (kind, lower) = (object.kind(), object.kind().api_version.to_lowercase());
    if lower != kind.api_version {
        return Some(format!("`apiVersion` is always in lower case. Did you mean {lower:?}?"));
    }
    let mut jobs = frameworks::ALL.iter().map(frameworks::Framework::job_kind);
    let meant = jobs.find(|job| job.group() == kind.group() && job.name.eq_ignore_ascii_case(&kind.name))?.name;
    (meant != kind.name).then(|| format!("there is no such kind. Did you mean {meant:?}?"))
}
