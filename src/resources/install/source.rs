//! Where an install's objects come from: a release by its version, or `manifest_file`.

use futures::future::join_all;
use serde_json::{Value as Json, json};

use super::render::ReleaseFiles;
use super::spec::{Pin, Spec};
use crate::diagnostic::{Diagnostic, Diagnostics, Path};
use crate::kueue::frameworks;
use crate::release::{JOB_OPERATORS, JOBSET, KUEUE, Operator, Version};
use crate::resources::Context;
use crate::schema::Input;
use crate::syntax::json::Lookup;
use crate::syntax::suggest;

pub const FILE: &str = "manifest_file";

/// Checks how the attributes of `kueue_operator_install` go together.
pub fn validate(input: &Input) -> Diagnostics {
    let mut found = Diagnostics::default();
    let mut refuse = |attribute: &str, detail: String| {
        found.push(Diagnostic::error(format!("Invalid `{attribute}`"), detail).at(Path::root(attribute)));
    };
    let Some(name) = input.get("operator").and_then(Json::as_str).filter(|_| input.knows(&[FILE])) else {
        return Diagnostics::default();
    };
    let known = || JOB_OPERATORS.iter().map(|known| &*known.name);
    if name == KUEUE.name || name == JOBSET.name {
        refuse("operator", "Install Kueue with `kueue_config`, and JobSet with `kueue_jobset_install`.".to_owned());
    } else if input.get(FILE).is_some() {
        let overrides =
            ["role_overrides", "cluster_overrides"].into_iter().flat_map(|levels| input.json.entries(&[levels]));
        for (level, _) in overrides.filter(|(_, level)| level.get("version").or(level.get("manifest_sha256")).is_some())
        {
            refuse(FILE, format!("Every cluster gets this one file, so {level:?} cannot have a release of its own."));
        }
    } else if known().all(|known| known != name) {
        refuse(
            "operator",
            format!("There is no operator {name:?}.{} Any other needs `{FILE}`.", suggest::hint(name, known())),
        );
    } else if input.get("version").is_none() && input.knows(&["version"]) {
        refuse("version", format!("Set `version`, or `{FILE}`."));
    } else if input.get("frameworks").is_some() {
        refuse("frameworks", format!("It follows from `operator`, and can be set only with `{FILE}`. Remove it."));
    }
    found
}

/// The attribute `frameworks`, where the configuration does not set it.
pub fn frameworks_of(operator: &Operator) -> Json {
    let own = frameworks::ALL.iter().filter(|framework| operator.jobs.contains(&framework.kind));
    json!(own.map(|framework| framework.name).collect::<Vec<_>>())
}

/// The release in `manifest_file`, if that is set.
pub async fn rendered(
    operator: &Operator,
    input: &Input,
    context: &Context,
) -> Result<Option<ReleaseFiles>, Diagnostic> {
    let Some(path) = input.get(FILE).and_then(Json::as_str) else { return Ok(None) };
    let version = input.json.text(&["version"]).parse().unwrap_or(Version::UNSTATED);
    let pin = input.get("manifest_sha256").and_then(Json::as_str);
    Ok(Some([(version, context.releases.rendered(operator, version, path.as_ref(), pin).await?)].into()))
}

/// Each release that the spec names. A digest that does not match is added to `found`.
pub async fn published(
    spec: &Spec<'_>,
    context: &Context,
    found: &mut Diagnostics,
) -> Result<ReleaseFiles, Diagnostic> {
    for Pin { version, digest, path } in spec.pins(&context.fleet) {
        // A refresh passes the digest in state, which must not stop the plan that would replace it.
        if let Err(refusal) = context.releases.get(spec.operator, version, Some(digest)).await {
            found.push(refusal.at(path));
        }
    }
    let get = async |version| Ok((version, context.releases.get(spec.operator, version, None).await?));
    let gets: Vec<_> = spec.releases(&context.fleet).into_iter().map(get).collect();
    join_all(gets).await.into_iter().collect()
}
