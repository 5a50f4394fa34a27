//! The ways to put JobSet and Kueue on a fleet.

use std::path::PathBuf;

use acceptance::load;
use acceptance::prelude::*;
use clap::ValueEnum;

use crate::arena::Arena;
use crate::helm::{self, NULL};
use crate::kubectl::Kubectl;
use crate::meter::{self, Timing};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Contender {
    /// This provider
    Provider,
    /// Terraform with resources that do nothing
    Floor,
    /// helm_release
    Helm,
    /// helm_release with experiments.manifest
    HelmDrift,
    /// null_resource that runs helm
    NullHelm,
    /// kubernetes_manifest
    Manifest,
    /// kubectl apply --server-side, on all clusters at once
    Kubectl,
}

impl Contender {
    pub fn title(self) -> &'static str {
        match self {
            Self::Provider => "this provider",
            Self::Floor => "floor: one idle `null_resource`",
            Self::Helm => "`helm_release`",
            Self::HelmDrift => "`helm_release` with `experiments.manifest`",
            Self::NullHelm => "`null_resource` and `helm`",
            Self::Manifest => "`kubernetes_manifest`",
            Self::Kubectl => "parallel `kubectl apply --server-side`",
        }
    }

    pub fn uses_charts(self) -> bool {
        matches!(self, Self::Helm | Self::HelmDrift | Self::NullHelm)
    }
}

/// A cluster's name, and the kubeconfig by which a contender reaches it.
pub struct Target {
    pub name: String,
    pub kubeconfig: PathBuf,
}

/// A contender that is set up on a lab. The job is to install with one `waitForPodsReady.timeout`, and then change it.
pub enum Entrant<'a> {
    Terraform(Contender, Terraform, &'a Lab),
    Kubectl(Kubectl<'a>),
}

impl<'a> Entrant<'a> {
    pub fn new(contender: Contender, arena: &'a Arena) -> Result<Self> {
        let Arena { lab, targets, .. } = arena;
        let tf = lab.terraform("")?;
        match contender {
            Contender::Kubectl => return Ok(Self::Kubectl(Kubectl::new(lab, targets)?)),
            Contender::Provider => return Ok(Self::Terraform(contender, arena.terraform("")?, lab)),
            Contender::Manifest => bail!("`kubernetes_manifest` takes part only in `queues`"),
            Contender::Floor => helm::use_instead(&tf, NULL, r#"resource "null_resource" "idle" {}"#)?,
            Contender::Helm | Contender::HelmDrift => helm::with_releases(&tf, targets)?,
            Contender::NullHelm => helm::with_commands(&tf, targets)?,
        }
        tf.init()?;
        Ok(Self::Terraform(contender, tf, lab))
    }

    pub fn install(&self, timeout: &str) -> Result<Timing> {
        match self {
            Self::Kubectl(kubectl) => kubectl.install(timeout),
            Self::Terraform(contender, tf, _) => {
                let timing = self.change(timeout)?;
                // With this on from the start, the install fails.
                if *contender == Contender::HelmDrift {
                    tf.var("detect_drift", true)?;
                }
                Ok(timing)
            }
        }
    }

    /// For Terraform, one `apply` with its plan.
    pub fn change(&self, timeout: &str) -> Result<Timing> {
        let (contender, tf, lab) = match self {
            Self::Kubectl(kubectl) => return kubectl.change(timeout),
            Self::Terraform(contender, tf, lab) => (contender, tf, lab),
        };
        match contender {
            Contender::Provider => tf.main(&load::installs(timeout))?,
            _ if contender.uses_charts() => helm::write_values(tf, lab, timeout)?,
            _ => {}
        }
        meter::terraform(tf, meter::APPLY, None)
    }

    /// A plan with nothing to do. Helm's drift detection takes the certificate that JobSet has issued for drift.
    pub fn empty_plan(&self) -> Result<Timing> {
        let plan = self.plan()?;
        let is_excused = matches!(self, Self::Terraform(Contender::HelmDrift, ..)) && !plan.changes_kueue();
        if is_excused { Ok(plan) } else { plan.empty() }
    }

    pub fn plan(&self) -> Result<Timing> {
        let Self::Terraform(_, tf, _) = self else { bail!("kubectl makes no plan") };
        meter::terraform(tf, meter::PLAN, None)
    }
}
