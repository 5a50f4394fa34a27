//! Hands Terraform's calls for a data source to the right one.

use super::session::Session;
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::plugin::{Presence, Value};
use crate::resources::data_sources::{capacity, fleet_status};
use crate::schema::Schema;

pub fn schemas() -> Vec<Schema> {
    vec![capacity::schema(), fleet_status::schema()]
}

pub fn validate(name: &str, config: &Value) -> Diagnostics {
    let schema = capacity::schema();
    if name != schema.name {
        return fleet_status::schema().check(config).err().unwrap_or_default();
    }
    schema.check(config).map_or_else(|found| found, |input| capacity::validate(&input))
}

pub async fn read(
    name: &str,
    config: &Value,
    session: Result<&Session, Diagnostic>,
) -> Result<(Value, Diagnostics), Diagnostics> {
    let schema = capacity::schema();
    if name != schema.name {
        let status = fleet_status::read(session.ok().map(|session| &session.context)).await;
        return Ok((fleet_status::schema().value(&status), Diagnostics::default()));
    }
    let (computed, warnings) = capacity::read(&schema.check(config)?, &session?.context).await?;
    let state = schema.attributes.iter().map(|attribute| {
        let value = match attribute.presence {
            Presence::Computed => attribute.to_value(&computed[attribute.name]),
            _ => config.get(attribute.name).clone(),
        };
        (attribute.name.to_owned(), value)
    });
    Ok((Value::Map(state.collect()), warnings))
}
