//! Schemas, values and diagnostics as protocol messages.

use std::collections::{BTreeMap, HashMap};

use super::codec::{self, json, msgpack, types};
use super::proto::tfplugin6 as wire;
use super::proto::tfplugin6::attribute_path::step::Selector;
use super::{Block, Function, Parameter, Presence, Schemas, Type, Value};
use crate::diagnostic::{Diagnostic, Diagnostics, Path, Severity, Step};

const MARKDOWN: i32 = wire::StringKind::Markdown as i32;

impl Block {
    pub(super) fn object_type(&self) -> Type {
        Type::Object(self.attributes.iter().map(|each| (each.name.clone(), each.value_type.clone())).collect())
    }
}

pub fn decode(message: Option<wire::DynamicValue>, of: &Type) -> Result<Value, Diagnostic> {
    let decoded = match message {
        Some(message) if !message.msgpack.is_empty() => msgpack::decode(&message.msgpack, of),
        Some(message) if !message.json.is_empty() => {
            json::parse(&message.json).and_then(|json| json::decode(&json, of))
        }
        _ => Ok(Value::Null),
    };
    decoded.map_err(|cause| {
        let detail = format!("Terraform sent a value that the provider cannot read: {cause}.");
        Diagnostic::error("Cannot read a value", detail)
    })
}

pub fn encode(value: &Value, of: &Type) -> Result<wire::DynamicValue, Diagnostic> {
    let msgpack = msgpack::encode(value, of).map_err(|cause| {
        let detail = format!("{cause}. This is a fault in the provider; please report it.");
        Diagnostic::error("The provider made a value that does not fit its schema", detail)
    })?;
    Ok(wire::DynamicValue { msgpack, json: Vec::new() })
}

pub fn unreadable_state(cause: codec::Error) -> Diagnostic {
    let detail = format!(
        "The stored state does not fit this resource: {cause}. Restore the state from a backup, or remove the \
         resource from state and import it again."
    );
    Diagnostic::error("Cannot read the stored state", detail)
}

pub fn diagnostics(found: Diagnostics) -> Vec<wire::Diagnostic> {
    let message = |found: Diagnostic| wire::Diagnostic {
        severity: match found.severity {
            Severity::Error => wire::diagnostic::Severity::Error.into(),
            Severity::Warning => wire::diagnostic::Severity::Warning.into(),
        },
        attribute: found.path.as_ref().and_then(attribute_path),
        summary: found.summary,
        detail: found.detail,
    };
    found.into_iter().map(message).collect()
}

/// Core finds the source of an attribute and of one key or index in it, and no deeper. It takes a longer path for
/// nested blocks, and then quotes the block's first line, or a top-level attribute that shares the last step's name.
fn attribute_path(path: &Path) -> Option<wire::AttributePath> {
    let [Step::Attribute(attribute), rest @ ..] = path.steps() else { return None };
    let element = rest.first().and_then(|step| match step {
        Step::Attribute(key) | Step::Key(key) => Some(Selector::ElementKeyString(key.clone())),
        Step::Index(index) => i64::try_from(*index).ok().map(Selector::ElementKeyInt),
    });
    let selectors = [Selector::AttributeName(attribute.clone())].into_iter().chain(element);
    let steps = selectors.map(|selector| wire::attribute_path::Step { selector: Some(selector) });
    Some(wire::AttributePath { steps: steps.collect() })
}

pub fn schemas(schemas: &Schemas) -> wire::get_provider_schema::Response {
    let blocks = |all: &BTreeMap<String, Block>| all.iter().map(|(name, each)| (name.clone(), block(each))).collect();
    wire::get_provider_schema::Response {
        provider: Some(block(&schemas.provider)),
        resource_schemas: blocks(&schemas.resources),
        data_source_schemas: blocks(&schemas.data_sources),
        functions: functions(schemas),
        server_capabilities: Some(wire::ServerCapabilities {
            plan_destroy: true,
            get_provider_schema_optional: true,
            move_resource_state: true,
        }),
    }
}

pub fn functions(schemas: &Schemas) -> HashMap<String, wire::Function> {
    schemas.functions.iter().map(|(name, each)| (name.clone(), function(each))).collect()
}

fn block(block: &Block) -> wire::Schema {
    let attributes = block.attributes.iter().map(|attribute| wire::schema::Attribute {
        name: attribute.name.clone(),
        r#type: types::to_bytes(&attribute.value_type),
        description: attribute.description.clone(),
        description_kind: MARKDOWN,
        required: attribute.presence == Presence::Required,
        optional: matches!(attribute.presence, Presence::Optional | Presence::OptionalComputed),
        computed: matches!(attribute.presence, Presence::Computed | Presence::OptionalComputed),
        sensitive: attribute.sensitive,
    });
    wire::Schema {
        version: block.version,
        block: Some(wire::schema::Block {
            attributes: attributes.collect(),
            description: block.description.clone(),
            description_kind: MARKDOWN,
        }),
    }
}

fn function(function: &Function) -> wire::Function {
    let parameter = |parameter: &Parameter| wire::function::Parameter {
        name: parameter.name.clone(),
        r#type: types::to_bytes(&parameter.value_type),
        allow_null_value: parameter.allows_null,
        description: parameter.description.clone(),
        description_kind: MARKDOWN,
    };
    wire::Function {
        parameters: function.parameters.iter().map(parameter).collect(),
        variadic_parameter: function.variadic.as_ref().map(parameter),
        r#return: Some(wire::function::Return { r#type: types::to_bytes(&function.returns) }),
        summary: function.summary.clone(),
        description: function.description.clone(),
        description_kind: MARKDOWN,
    }
}
