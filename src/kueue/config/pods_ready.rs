//! `waitForPodsReady`, which each API version and several releases switch on in a way of their own.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::finding::ConfigFindings;
use super::gates::Gates;
use super::{Api, Config, Target};
use crate::syntax::duration;

pub(super) const KEY: &str = "waitForPodsReady";
const DISABLING_GATE: &str = "DisableWaitForPodsReady";
const UNSCHEDULED_GATE: &str = "WaitForPodsReadyUnscheduledTimeout";
/// Gates that Kueue refuses beside [`DISABLING_GATE`].
const REFINING_GATES: [&str; 2] = [UNSCHEDULED_GATE, "WorkloadLevelWaitForPodsReady"];
const MINUTE: i64 = 60_000_000_000;
/// From this minor release a v1beta2 file with no block has the feature on.
const ON_BY_DEFAULT: u32 = 19;
/// From this one `recoveryTimeout` defaults to `timeout`, and zero turns it off.
const RECOVERY_BY_DEFAULT: u32 = 16;

/// The attribute `wait_for_pods_ready`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct WaitForPodsReady {
    enabled: bool,
    timeout: Option<String>,
    block_admission: bool,
    recovery_timeout: Option<String>,
    requeuing_strategy: Option<RequeuingStrategy>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all(serialize = "camelCase"))]
struct RequeuingStrategy {
    timestamp: Option<String>,
    backoff_limit_count: Option<i64>,
    backoff_base_seconds: Option<i64>,
    backoff_max_seconds: Option<i64>,
}

impl WaitForPodsReady {
    /// The last layer. It spells out every value whose default differs between releases.
    pub(super) fn layer(&self, target: &Target, api: Option<Api>) -> Json {
        let is_v1beta1 = api == Some(Api::V1beta1);
        let needs_gate = !self.enabled && !is_v1beta1 && target.minor() >= ON_BY_DEFAULT;
        let timeout = self.timeout.as_deref().unwrap_or("30m");
        let recovery = self.recovery_timeout.as_deref().unwrap_or(timeout);
        let is_zero = duration::nanoseconds(recovery) == Ok(0);
        let block = json!({
            "enable": is_v1beta1.then_some(true),
            "timeout": timeout,
            "blockAdmission": self.block_admission,
            "recoveryTimeout": (!is_zero || target.minor() >= RECOVERY_BY_DEFAULT).then_some(recovery),
            "requeuingStrategy": self.requeuing_strategy,
        });
        json!({KEY: self.enabled.then_some(block), "featureGates": {DISABLING_GATE: needs_gate.then_some(true)}})
    }
}

/// What a Configuration does about pods that do not become ready.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PodsReady {
    Off,
    /// With this timeout, in nanoseconds.
    On(i64),
    /// On, though nothing asks for it.
    OnByDefault,
}

impl fmt::Display for PodsReady {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Off => write!(f, "off"),
            Self::On(timeout) => write!(f, "on, timeout {}", duration::text(*timeout)),
            Self::OnByDefault => write!(f, "on, timeout 30m (Kueue's default)"),
        }
    }
}

impl Config {
    /// What the file says. It does not follow a gate flag, so that it is known before the patches are.
    pub fn pods_ready(&self) -> PodsReady {
        let block = self.root().at(KEY);
        let timeout = block.at("timeout");
        let is_default = self.target.minor() >= ON_BY_DEFAULT;
        match self.api {
            _ if Gates::new(self.target.clone(), &self.json).is_on(DISABLING_GATE) => PodsReady::Off,
            Some(Api::V1beta1) if !block.at("enable").is_true() => PodsReady::Off,
            Some(Api::V1beta1) if !timeout.is_set() => PodsReady::On(5 * MINUTE),
            Some(Api::V1beta1) => PodsReady::On(timeout.nanoseconds()),
            _ if !block.is_set() && is_default => PodsReady::OnByDefault,
            _ if !block.is_set() => PodsReady::Off,
            _ if is_default && timeout.nanoseconds() == 0 => PodsReady::On(30 * MINUTE),
            _ => PodsReady::On(timeout.nanoseconds()),
        }
    }

    pub(super) fn check_pods_ready(&self, found: &mut ConfigFindings) {
        const FIX: &str = "remove the block and set the attribute `wait_for_pods_ready = { enabled = true }`";
        let (block, state) = (self.root().at(KEY), self.pods_ready());
        let gate = self.root().at("featureGates").child(DISABLING_GATE);
        for refinement in REFINING_GATES.into_iter().filter(|name| self.gate(name) && self.gate(DISABLING_GATE)) {
            let text = format!(
                "It cannot be on while waitForPodsReady is off, by `wait_for_pods_ready` or the gate {DISABLING_GATE}. \
                 Remove this gate, or turn the feature on."
            );
            found.fatal(&self.root().at("featureGates").child(refinement), text);
        }
        if self.gate(DISABLING_GATE) && state != PodsReady::Off {
            let text = "The flag turns waitForPodsReady off, which `effective_config` does not show. Move the flag's gates to \
                        `featureGates`, and set the attribute `wait_for_pods_ready = { enabled = false }`.";
            return found.surprising(&gate, text);
        }
        let PodsReady::On(timeout) = state else {
            let is_v1beta1 = self.api == Some(Api::V1beta1);
            if is_v1beta1 && block.is_set() && !block.at("enable").is_set() {
                let text =
                    format!("In a v1beta1 file the block does nothing without `enable: true`. Add that, or {FIX}.");
                found.surprising(&block, text);
            } else if block.is_set() && (!is_v1beta1 || block.at("enable").is_true()) {
                found.surprising(
                    &block,
                    format!("The block does nothing while the gate {DISABLING_GATE} is on. Remove one of them."),
                );
            }
            return;
        };
        if timeout < 0 || (timeout == 0 && self.target.minor() >= 15) {
            found.fatal(
                &block.at("timeout"),
                "The block turns the feature on, which needs a timeout above zero. Write one, as in `30m`.",
            );
        }
        found.not_negative(&block.at("recoveryTimeout"));
        let unscheduled = block.at("unscheduledTimeout");
        found.not_negative(&unscheduled);
        if unscheduled.is_set() && !self.gate(UNSCHEDULED_GATE) {
            found.fatal(&unscheduled, format!("It needs its gate. Set `featureGates.{UNSCHEDULED_GATE}: true`."));
        } else if unscheduled.nanoseconds() > timeout.max(0) {
            found.fatal(&unscheduled, format!("It is above `timeout`. Write at most {}.", duration::text(timeout)));
        }
        let strategy = block.at("requeuingStrategy");
        if strategy.at("timestamp").is_set() {
            found.one_of(&strategy.at("timestamp"), &["Creation", "Eviction"]);
        }
        for key in ["backoffLimitCount", "backoffBaseSeconds", "backoffMaxSeconds"] {
            found.not_negative(&strategy.at(key));
        }
    }
}
