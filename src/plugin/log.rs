//! Logs and panics on stderr, in the forms that Terraform reads.

use std::fmt;
use std::io::Write;

use serde_json::{Map, Value as Json};
use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::span::{Attributes, Id};
use tracing::{Event, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::registry::LookupSpan;

/// Terraform does not parse a line of over 64 KiB.
const LONGEST_FIELD: usize = 8 << 10;

pub fn install() {
    std::panic::set_hook(Box::new(|panic| {
        // A formatted message can hold the data that the code choked on, so only a fixed one is shown.
        let message = panic.payload().downcast_ref::<&str>().unwrap_or(&"unexpected value");
        let place = panic.location().map(ToString::to_string).unwrap_or_default();
        emit(&format!("panic: {message} at {place}"));
    }));
    let setting = ["TF_LOG_PROVIDER", "TF_LOG"].into_iter().flat_map(std::env::var).find(|level| !level.is_empty());
    let most = setting.map_or(LevelFilter::OFF, |setting| level(&setting));
    if most != LevelFilter::OFF {
        tracing::subscriber::set_global_default(tracing_subscriber::registry().with(JsonLines { most, emit })).ok();
    }
}

/// Terraform takes `JSON`, and any word that it does not know, for `TRACE`.
fn level(setting: &str) -> LevelFilter {
    let is_word = setting.chars().all(char::is_alphabetic);
    setting.parse().ok().filter(|_| is_word).unwrap_or(LevelFilter::TRACE)
}

/// Terraform may be gone, and its end of the pipe with it.
fn emit(line: &str) {
    writeln!(std::io::stderr().lock(), "{line}").ok();
}

struct JsonLines<F> {
    most: LevelFilter,
    emit: F,
}

impl<S: Subscriber + for<'a> LookupSpan<'a>, F: Fn(&str) + 'static> Layer<S> for JsonLines<F> {
    /// Only this crate speaks: the HTTP, TLS and Kubernetes libraries log headers and bodies.
    fn enabled(&self, metadata: &Metadata<'_>, _: Context<'_, S>) -> bool {
        *metadata.level() <= self.most && metadata.target().split("::").next() == Some(env!("CARGO_CRATE_NAME"))
    }

    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let mut fields = Fields::default();
        attributes.record(&mut fields);
        if let Some(span) = context.span(id) {
            span.extensions_mut().replace(fields);
        }
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        let mut fields = Fields::default();
        for span in context.event_scope(event).into_iter().flat_map(|scope| scope.from_root()) {
            fields.0.extend(span.extensions().get::<Fields>().map(|outer| outer.0.clone()).unwrap_or_default());
        }
        event.record(&mut fields);
        fields.set("@level", &event.metadata().level().as_str().to_lowercase());
        fields.set("@module", "kueue");
        fields.set("@timestamp", &format!("{:.6}", jiff::Timestamp::now()));
        (self.emit)(&Json::Object(fields.0).to_string());
    }
}

#[derive(Default)]
struct Fields(Map<String, Json>);

impl Fields {
    fn set(&mut self, name: &str, text: &str) {
        let text = text.get(..text.floor_char_boundary(LONGEST_FIELD)).unwrap_or_default();
        self.0.insert(if name == "message" { "@message" } else { name }.to_owned(), text.into());
    }
}

impl Visit for Fields {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.set(field.name(), value);
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.set(field.name(), &format!("{value:?}"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn writes_only_our_own_events_at_the_level_asked_for() {
        let (sender, lines) = std::sync::mpsc::channel();
        let emit = move |line: &str| sender.send(serde_json::from_str::<Json>(line).unwrap()).unwrap();
        tracing::subscriber::with_default(
            tracing_subscriber::registry().with(JsonLines { most: level("INFO"), emit }),
            || {
                let _span = tracing::error_span!("rpc", tf_rpc = "ReadResource").entered();
                tracing::error!(target: "kube_client::client", "Bearer hunter2");
                tracing::debug!("too fine");
                tracing::warn!(cluster = "a", "{}", "é".repeat(LONGEST_FIELD));
            },
        );
        let [mut line] = <[Json; 1]>::try_from(Vec::from_iter(lines.try_iter())).unwrap();
        assert_eq!(line["@timestamp"].take().as_str().unwrap().len(), "2026-01-02T03:04:05.000000Z".len());
        let expected = serde_json::json!({
            "@level": "warn", "@message": "é".repeat(LONGEST_FIELD / 2), "@module": "kueue", "@timestamp": null,
            "cluster": "a", "tf_rpc": "ReadResource",
        });
        assert_eq!(line, expected);
    }

    #[test]
    fn reads_levels_as_terraform_does() {
        let levels = ["off", "Debug", "JSON", "1"].map(level);
        assert_eq!(levels, [LevelFilter::OFF, LevelFilter::DEBUG, LevelFilter::TRACE, LevelFilter::TRACE]);
    }
}
