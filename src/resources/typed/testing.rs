//! Runs typed resources from JSON, in which `"?"` stands for an unknown value.

use serde_json::Value as Json;

use super::draft::Draft;
use super::{Found, Typed, describe, resource};
use crate::diagnostic::Diagnostics;
use crate::fleet::{Fleet, Member, Role};
use crate::plugin::Value;
use crate::resources::Rendering;
use crate::resources::imported::plain;
use crate::schema::Input;

/// The manager is named `m`. A name may go on with ` drain`, ` paused` or ` retire`.
pub fn fleet(members: &[&str]) -> Fleet {
    let member = |text: &&str| {
        let (name, state) = text.split_once(' ').unwrap_or((text, ""));
        let role = if name == "m" { Role::Manager } else { Role::Worker };
        Member {
            name: name.to_owned(),
            role,
            paused: state == "paused",
            drain: state == "drain",
            retire: state == "retire",
        }
    };
    Fleet::new("fleet", members.iter().map(member).collect())
}

fn input<T: Typed>(config: &Json) -> Result<Input, Diagnostics> {
    let mut config = config.clone();
    config.as_object_mut().unwrap().entry("name").or_insert("q".into());
    resource::<T>().schema().check(&Value::fake(&config))
}

pub fn validate<T: Typed>(config: &Json) -> String {
    input::<T>(config).map_or_else(|found| found, |input| resource::<T>().validate(&input)).to_string()
}

pub fn render<T: Typed>(config: &Json, members: &[&str]) -> Rendering {
    Draft::<T>::read(&input::<T>(config).unwrap()).unwrap().render(&fleet(members)).unwrap()
}

pub fn spec(rendering: &Rendering, cluster: &str) -> Json {
    rendering.clusters[cluster].objects[0].manifest()["spec"].clone()
}

/// Imports what the renderings hold, and gives the attributes and the clusters left out.
pub fn import<T: Typed>(renderings: &[Rendering], members: &[&str]) -> (Json, Vec<String>) {
    let fleet = fleet(members);
    let found = renderings.iter().flat_map(|rendering| &rendering.clusters).map(|(name, wanted)| {
        let mut objects = wanted.objects.iter().map(|object| plain(object.to_json()));
        Found { member: fleet.member(name).unwrap(), object: objects.next().unwrap(), companion: objects.next() }
    });
    describe::describe_most::<T>(found.collect(), &fleet).unwrap()
}
