//! Renders schemas as pages in the registry's layout. Pure.

use terraform_provider_kueue::plugin::{Function, Parameter, Type};
use terraform_provider_kueue::schema::{Attribute, Presence, Schema, Shape};

const NOTICE: &str =
    "# Generated from the provider's schema and examples/. Rewrite it with: UPDATE_DOCS=1 cargo test --test docs";
const I32_MIN: i64 = i32::MIN as i64;
const I32_MAX: i64 = i32::MAX as i64;

/// A page is a list of paragraphs.
pub struct Page(Vec<String>);

impl Page {
    /// `kind` is the registry's word: Provider, Resource, Data Source or Function.
    pub fn new(name: &str, kind: &str, summary: &str, description: &str) -> Self {
        let quoted = |text: &str| serde_json::Value::from(text).to_string();
        let (title, summary) = (quoted(&format!("{name} {kind}")), quoted(summary));
        Self(vec![
            format!("---\n{NOTICE}\npage_title: {title}\nsubcategory: \"\"\ndescription: {summary}\n---"),
            format!("# {name} ({kind})"),
            description.to_owned(),
        ])
    }

    pub fn of(schema: &Schema, kind: &str) -> Self {
        Self::new(schema.name, kind, &first_sentence(schema.description), schema.description)
    }

    pub fn code(mut self, heading: &str, language: &str, code: &str) -> Self {
        self.0.extend([format!("## {heading}"), format!("```{language}\n{}\n```", code.trim_end())]);
        self
    }

    pub fn schema(mut self, schema: &Schema) -> Self {
        let mut nested = Vec::new();
        self.0.push("## Schema".to_owned());
        self.attributes("###", "", &schema.attributes, &mut nested);
        // A section may add further sections.
        let mut next = 0;
        while let Some(Nested { path, attributes }) = nested.get(next).cloned() {
            self.0.extend([format!("<a id=\"{}\"></a>", anchor(&path)), format!("### `{path}`")]);
            self.attributes("####", &format!("{path}."), attributes, &mut nested);
            next += 1;
        }
        self
    }

    pub fn signature(self, name: &str, function: &Function) -> Self {
        let parameters = || {
            let variadic = function.variadic.iter().map(|parameter| (parameter, "..."));
            function.parameters.iter().map(|parameter| (parameter, "")).chain(variadic)
        };
        let declared = |(each, dots): (&Parameter, &str)| format!("{} {dots}{}", each.name, hcl_type(&each.value_type));
        let declared = parameters().map(declared).collect::<Vec<_>>().join(", ");
        let mut page = self.code("Signature", "text", &format!("{name}({declared}) {}", hcl_type(&function.returns)));
        let arguments = parameters().map(|(each, dots)| {
            let variadic = if dots.is_empty() { "" } else { ", variadic" };
            format!("1. `{}` ({}{variadic}) {}", each.name, hcl_type(&each.value_type), each.description)
        });
        page.0.extend(["## Arguments".to_owned(), arguments.collect::<Vec<_>>().join("\n")]);
        page
    }

    pub fn text(self) -> String {
        self.0.join("\n\n") + "\n"
    }

    fn attributes<'a>(&mut self, level: &str, prefix: &str, attributes: &'a [Attribute], nested: &mut Vec<Nested<'a>>) {
        for (heading, presences) in [
            ("Required", &[Presence::Required][..]),
            ("Optional", &[Presence::Optional, Presence::OptionalComputed]),
            ("Read-Only", &[Presence::Computed]),
        ] {
            let group = attributes.iter().filter(|attribute| presences.contains(&attribute.presence));
            let items: Vec<_> = group.map(|attribute| item(prefix, attribute, nested)).collect();
            if !items.is_empty() {
                self.0.extend([format!("{level} {heading}"), items.join("\n")]);
            }
        }
    }
}

/// An object's own section.
#[derive(Clone)]
struct Nested<'a> {
    path: String,
    attributes: &'a [Attribute],
}

fn item<'a>(prefix: &str, attribute: &'a Attribute, nested: &mut Vec<Nested<'a>>) -> String {
    let Attribute { name, shape, description, sensitive, .. } = attribute;
    assert!(!description.is_empty(), "`{prefix}{name}` has no description");
    let mut kind = words(shape);
    if let Some(attributes) = shape.attributes() {
        // An object that turns up in several places is described once.
        let known = nested.iter().find(|other| are_alike(other.attributes, attributes)).map(|other| other.path.clone());
        let path = known.unwrap_or_else(|| {
            nested.push(Nested { path: format!("{prefix}{name}"), attributes });
            format!("{prefix}{name}")
        });
        kind = format!("[{kind}](#{})", anchor(&path));
    }
    let sensitive = if *sensitive { ", sensitive" } else { "" };
    format!("- `{name}` ({kind}{sensitive}) {}", description.replace('\n', "\n  "))
}

fn are_alike(these: &[Attribute], those: &[Attribute]) -> bool {
    let shown = |each: &Attribute| (each.name, each.presence, each.sensitive, each.description, words(&each.shape));
    let inner = |(this, that): (&Attribute, &Attribute)| {
        are_alike(this.shape.attributes().unwrap_or_default(), that.shape.attributes().unwrap_or_default())
    };
    these.iter().map(shown).eq(those.iter().map(shown)) && these.iter().zip(those).all(inner)
}

fn words(shape: &Shape) -> String {
    match shape {
        Shape::Bool => "bool".to_owned(),
        // The bounds of the API's integer types are not worth a reader's time.
        Shape::Integer(..=I32_MIN, I32_MAX..) => "integer".to_owned(),
        Shape::Integer(least, I32_MAX..) => format!("integer from {least}"),
        Shape::Integer(least, most) => format!("integer from {least} to {most}"),
        Shape::String | Shape::Formatted(_) => "string".to_owned(),
        Shape::OneOf(choices) => choices.iter().map(|choice| format!("`{choice:?}`")).collect::<Vec<_>>().join(" or "),
        Shape::List(element) => format!("list of {}", words(element)),
        Shape::Set(element) => format!("set of {}", words(element)),
        Shape::Map(element) => format!("map of {}", words(element)),
        Shape::Object(_) => "object".to_owned(),
    }
}

fn hcl_type(of: &Type) -> String {
    match of {
        Type::String => "string".to_owned(),
        Type::Number => "number".to_owned(),
        Type::Bool => "bool".to_owned(),
        Type::Dynamic => "any".to_owned(),
        Type::List(element) => format!("list({})", hcl_type(element)),
        Type::Set(element) => format!("set({})", hcl_type(element)),
        Type::Map(element) => format!("map({})", hcl_type(element)),
        Type::Tuple(elements) => format!("tuple([{}])", elements.iter().map(hcl_type).collect::<Vec<_>>().join(", ")),
        Type::Object(attributes) => {
            let lines = attributes.iter().map(|(name, of)| format!("  {name} = {}\n", hcl_type(of)));
            format!("object({{\n{}}})", lines.collect::<String>())
        }
    }
}

fn anchor(path: &str) -> String {
    format!("nested--{}", path.replace('.', "--"))
}

fn first_sentence(description: &str) -> String {
    let line = description.split_whitespace().collect::<Vec<_>>().join(" ");
    line.split_once(". ").map_or_else(|| line.clone(), |(sentence, _)| format!("{sentence}."))
}
