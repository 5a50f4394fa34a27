//! `kueue_operator_install`: a job operator other than JobSet.

use super::InstallResource;
use crate::kueue::frameworks;
use crate::plugin::Presence;
use crate::release::{JOB_OPERATORS, Operator, Version, by_name_alone};
use crate::resources::install;
use crate::schema::{Attribute, Input, Schema, Shape};
use crate::syntax::json::Lookup;
use crate::syntax::names;

pub const OPERATOR_INSTALL: InstallResource = InstallResource { operator, key: Some("operator"), schema };

fn operator(input: &Input) -> Operator {
    let name = input.json.text(&["operator"]);
    let known = JOB_OPERATORS.iter().find(|known| known.name == name);
    let operator = known.map_or_else(|| by_name_alone(name), |known| (*known).clone());
    let Some(listed) = input.get("frameworks") else { return operator };
    let jobs = listed.items(&[]).filter_map(|name| Some(frameworks::named(name.as_str()?)?.kind));
    Operator { jobs: jobs.collect(), ..operator }
}

fn schema() -> Schema {
    let mut attributes = vec![
        Attribute::required(
            "operator",
            Shape::Formatted(names::dns_label),
            "`lws`, `appwrapper`, `mpi-operator` or `kuberay`, which is also its folder in a mirror. With \
             `manifest_file`, any name.",
        ),
        Attribute::optional(
            "manifest_file",
            Shape::String,
            "The path of a rendered file, in place of a download. `version` is then optional. KubeRay needs this or a \
             mirror.",
        ),
        Attribute::optional_computed(
            "frameworks",
            Shape::list(Shape::String),
            "Kueue's names for the operator's jobs, for `extra_frameworks` of `kueue_config`. It can be set only with \
             `manifest_file`.",
        ),
    ];
    attributes.extend(install::attributes(Shape::Formatted(|text| text.parse::<Version>().map(drop)), &[]));
    attributes.iter_mut().filter(|one| one.name == "version").for_each(|version| version.presence = Presence::Optional);
    Schema {
        name: "kueue_operator_install",
        description: "Installs a job operator on every cluster: LeaderWorkerSet, AppWrapper, the MPI Operator, KubeRay, or \
                      any other from a rendered file. It has the settings, stages, rollback and takeover of the other \
                      installs.",
        attributes,
    }
}
