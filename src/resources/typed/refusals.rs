//! Traces what Kueue would refuse in an object back to the attribute that caused it.

use serde_json::Value as Json;

use super::draft::Draft;
use super::{OnCluster, Typed, attributes, fields};
use crate::diagnostic::{Diagnostic, Path, Step};
use crate::kueue::objects::{self, Ground, Violation, Written};
use crate::resources::attributes::on_clusters;
use crate::resources::queues::quota;
use crate::schema::Shape;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Refusal {
    pub at: Path,
    kind: String,
    /// The API's field, where `at` is the whole of `spec_patch`.
    field: Option<Path>,
    text: String,
    is_certain: bool,
}

impl Refusal {
    /// `clusters` is empty for what is wrong on any cluster.
    pub fn report(self, clusters: &[&str]) -> Diagnostic {
        let Self { at, kind, field, text, is_certain } = self;
        let field = field.map(|field| format!(", at `{field}`")).unwrap_or_default();
        let clusters = if clusters.is_empty() { String::new() } else { format!(", {}", on_clusters(clusters)) };
        let detail = format!("`{at}`{field}{clusters}: {text}");
        let report =
            Diagnostic::error(if is_certain { "Invalid" } else { "Doubtful" }.to_owned() + " " + &kind, detail);
        if is_certain { report.at(at) } else { report.at(at).into_warning() }
    }
}

/// A field that is merely unknown may be a newer Kueue's. The plan asks the CRD about it.
fn check(object: &Json) -> impl Iterator<Item = Violation> + use<> {
    objects::check(object, Written::AsAttributes)
        .into_iter()
        .filter(|violation| violation.ground != Ground::UnknownField)
}

impl<T: Typed> Draft<'_, T> {
    /// Only those that no unknown value could lift.
    pub fn refusals(&self, site: &OnCluster) -> Vec<Refusal> {
        // A patch that cannot be seen might mend anything.
        let Some(patch) = self.patch().ok().filter(|_| self.input.knows(&["spec_patch"])) else { return Vec::new() };
        let Ok(built) = self.build(site, patch) else { return Vec::new() };
        let unpatched = patch.and_then(|_| self.build(site, None).ok());
        let unpatched = unpatched.map(|built| built.iter().flat_map(check).collect::<Vec<_>>());

        let mut found = Vec::new();
        for object in &built {
            for violation in check(object).filter(|each| self.is_certain(each, object)) {
                let is_patched = unpatched.as_ref().is_some_and(|before| !before.contains(&violation));
                let (at, field) = match self.origin(&violation.at, object).filter(|_| !is_patched) {
                    Some(at) => (at, None),
                    None => (Path::root("spec_patch"), Some(violation.at)),
                };
                let kind = object["kind"].as_str().unwrap_or(T::KIND).to_owned();
                let is_certain = violation.ground != Ground::MisspeltField;
                found.push(Refusal { at, kind, field, text: violation.text, is_certain });
            }
        }
        found
    }

    fn is_certain(&self, violation: &Violation, object: &Json) -> bool {
        let overlap = |a: &Path, b: &Path| a.steps().iter().zip(b.steps()).all(|(a, b)| a == b);
        let mut sources = violation.unless.iter().flat_map(|field| self.sources(field, object));
        let may_be_absent = object["kind"] != T::KIND && self.input.unknown.contains(&Path::root(T::COMPANION));
        let is_stand_in = self.sources(&violation.at, object).iter().any(|source| self.input.unknown.contains(source));
        !may_be_absent
            && !is_stand_in
            && !sources.any(|source| self.input.unknown.iter().any(|unknown| overlap(unknown, &source)))
    }

    /// Of the attributes that a field may come from, the one that the user wrote.
    fn origin(&self, field: &Path, object: &Json) -> Option<Path> {
        let sources = self.sources(field, object);
        let is_written =
            |path: &&Path| matches!(path.steps(), [Step::Attribute(name), ..] if self.input.get(name).is_some());
        sources.iter().find(is_written).or(sources.first()).filter(|path| !path.steps().is_empty()).cloned()
    }

    fn sources(&self, field: &Path, object: &Json) -> Vec<Path> {
        let schema = Shape::Object(attributes::<T>());
        match field.steps() {
            [Step::Attribute(first), steps @ ..] if first == "spec" && object["kind"] != T::KIND => {
                vec![fields::within(&schema, T::COMPANION, steps)]
            }
            [Step::Attribute(first), steps @ ..] if first == "spec" || first == "metadata" => {
                quota::sources(steps, &object["spec"]).unwrap_or_else(|| fields::sources::<T>(&schema, steps))
            }
            steps => fields::sources::<T>(&schema, steps),
        }
    }
}
