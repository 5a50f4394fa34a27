//! The provider's functions.

use std::collections::BTreeMap;

use crate::kueue::accelerators::{InvalidAccelerator, TPU_RESOURCE, Tpu};
use crate::plugin::{Function, FunctionError, Parameter, Type, Value};

pub fn all() -> BTreeMap<String, Function> {
    BTreeMap::from([("tpu_slice".to_owned(), tpu_slice_signature())])
}

pub fn call(name: &str, arguments: &[Value]) -> Result<Value, FunctionError> {
    match name {
        "tpu_slice" => tpu_slice(arguments),
        _ => Err(FunctionError { text: format!("The provider has no function {name:?}."), argument: None }),
    }
}

fn tpu_slice_signature() -> Function {
    let text = |name: &str, description: &str| Parameter {
        name: name.to_owned(),
        description: description.to_owned(),
        value_type: Type::String,
        allows_null: false,
    };
    let returns = [
        ("hosts", Type::Number),
        ("chips", Type::Number),
        ("chips_per_host", Type::Number),
        ("machine_type", Type::String),
        ("node_labels", Type::Map(Box::new(Type::String))),
        ("resource_name", Type::String),
    ];
    Function {
        summary: "Describes a TPU slice on GKE.".to_owned(),
        description: "Returns a slice's `hosts`, `chips`, `chips_per_host`, `machine_type`, `node_labels` and \
                      `resource_name`. An impossible topology is an error that lists the nearest valid ones."
            .to_owned(),
        parameters: vec![
            text("type", "`tpu-v4`, `tpu-v5e`, `tpu-v5p`, `tpu-v6e`, `tpu7` or `tpu7x`, or its node label's value."),
            text("topology", "The slice's shape in chips, such as `4x4` or `2x2x4`."),
        ],
        variadic: Some(Parameter {
            allows_null: true,
            ..text(
                "machine_type",
                "At most one. Where a topology fits two machine types, the default is the one with 4 chips.",
            )
        }),
        returns: Type::Object(returns.into_iter().map(|(name, kind)| (name.to_owned(), kind)).collect()),
    }
}

fn tpu_slice(arguments: &[Value]) -> Result<Value, FunctionError> {
    let blame = |argument, text: String| FunctionError { text, argument: Some(argument) };
    let text = |position: usize| match arguments.get(position) {
        Some(Value::String(text)) => Ok(text.as_str()),
        _ => Err(blame(position, "It must be a string.".to_owned())),
    };
    let machine_type = match arguments.get(2..) {
        None | Some([] | [Value::Null]) => None,
        Some([_]) => Some(text(2)?),
        Some(_) => return Err(blame(2, "Give one machine type at most.".to_owned())),
    };
    let (name, topology) = (text(0)?, text(1)?);
    let slice = Tpu::named(name).and_then(|tpu| tpu.slice(topology, machine_type)).map_err(|cause| match cause {
        InvalidAccelerator::Type(text) => blame(0, text),
        InvalidAccelerator::Topology(text) => blame(1, text),
        InvalidAccelerator::MachineType(text) => blame(2, text),
    })?;
    let number = |count: u64| Value::Number(count.to_string());
    let labels = slice.node_labels.into_iter().map(|(key, value)| (key, Value::String(value)));
    let attributes = [
        ("hosts", number(slice.hosts)),
        ("chips", number(slice.chips)),
        ("chips_per_host", number(slice.chips_per_host)),
        ("machine_type", Value::String(slice.machine_type)),
        ("node_labels", Value::Map(labels.collect())),
        ("resource_name", Value::String(TPU_RESOURCE.to_owned())),
    ];
    Ok(Value::Map(attributes.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_points_at_its_argument() {
        for (arguments, at_fault) in [
            (&["tpu-v9", "2x2"][..], 0),
            (&["tpu-v6e", "3x3"], 1),
            (&["tpu-v6e", "2x2", "ct6e-standard-8t"], 2),
            (&["tpu-v6e", "2x4", "ct6e-standard-8t", "ct6e-standard-4t"], 2),
        ] {
            let arguments: Vec<_> = arguments.iter().map(|text| Value::String((*text).to_owned())).collect();
            assert_eq!(call("tpu_slice", &arguments).unwrap_err().argument, Some(at_fault));
        }
    }
}
