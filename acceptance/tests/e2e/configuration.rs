//! A controller's Configuration: what is caught before a write, and how the install follows it.

pub mod differential;
mod generator;

use acceptance::Diagnostic;
use acceptance::prelude::*;

use crate::common::KUEUE;

const JOBSET_FRAMEWORK: &str = "jobset.x-k8s.io/jobset";
const VISIBILITY: &str = "v1beta2.visibility.kueue.x-k8s.io";

pub fn tests() -> Vec<Test> {
    vec![
        Test::new(
            validate_gives_the_controllers_verdict_on_real_files,
            Needs::offline().corpus().shared("config-cases"),
        ),
        Test::new(validate_says_where_and_how_to_mend, Needs::offline()),
        Test::new(validate_says_where_and_how_to_mend, Needs::offline()).under_tofu(),
        Test::new(differential::validate_agrees_with_the_real_controller, Needs::offline()),
        Test::new(a_bad_config_fails_the_plan_before_any_write, Needs::fleet(1).audit()),
        Test::new(an_upgrade_warns_that_it_turns_waiting_on, Needs::one().upstream().release(Kueue, "0.18.6")),
        Test::new(jobset_is_ready_before_kueue_restarts_for_it, Needs::one().stand_ins()),
        Test::new(an_outage_reaches_only_what_kueue_manages, Needs::one().stand_ins()),
    ]
}

/// The lone `kueue_config`, with its Configuration in `config.yaml`.
fn kueue(version: &str, attributes: &str) -> String {
    format!(
        "resource \"kueue_config\" \"this\" {{\nversion = \"{version}\"\nconfig = file(\"config.yaml\")\n{attributes}\n}}\n"
    )
}

/// A working folder with no provider block, which `validate` does not need.
fn without_a_fleet(lab: &Lab) -> Result<Terraform> {
    let tf = lab.terraform("")?;
    tf.own_provider_block()?;
    Ok(tf)
}

/// What one run of `validate` says of each expression as a `config`.
fn validate_each(tf: &Terraform, expressions: &[String]) -> Result<Vec<Vec<Diagnostic>>> {
    let version = Kueue.version();
    let resource = |(index, config)| {
        format!("resource \"kueue_config\" \"c{index}\" {{\nversion = \"{version}\"\nconfig = {config}\n}}\n")
    };
    tf.main(&expressions.iter().enumerate().map(resource).collect::<String>())?;
    let run = tf.run(&["validate", "-json"])?;
    ensure!(run.stdout.contains("\"valid\""), "validate gave no verdict: {}", run.output());
    let mut found = vec![Vec::new(); expressions.len()];
    for diagnostic in run.diagnostics {
        let index = diagnostic.address.strip_prefix("kueue_config.c").and_then(|index| index.parse::<usize>().ok());
        found
            .get_mut(index.with_context(|| format!("about no resource: {diagnostic:?}"))?)
            .context("no such resource")?
            .push(diagnostic);
    }
    Ok(found)
}

/// The controller cannot see the objects around it, so the install's own checks are no part of its verdict.
fn is_fatal(found: &[Diagnostic]) -> bool {
    found.iter().any(|found| found.is_error && !found.summary.starts_with("The install does not follow"))
}

fn validate_gives_the_controllers_verdict_on_real_files(lab: &Lab) -> Result<()> {
    let tf = without_a_fleet(lab)?;
    let table = std::fs::read_to_string(lab.shared("config-cases/verdicts.tsv")?)?;
    let (mut rows, mut expressions) = (Vec::new(), Vec::new());
    for row in table.lines().skip(1) {
        let (file, verdict) = row.split_once('\t').context("a row without a verdict")?;
        tf.write(file, std::fs::read(lab.shared(file)?)?)?;
        let whole = format!("file({})", hcl(file));
        if file.ends_with("-values.yaml") {
            expressions.push(format!("yamldecode({whole}).managerConfig.controllerManagerConfigYaml"));
            rows.push((file, verdict));
        }
        rows.push((file, if file.ends_with("-values.yaml") { "fatal\tHelm values" } else { verdict }));
        expressions.push(whole);
    }
    assert!(rows.len() > 30, "the table has only {} rows", rows.len());
    for ((file, verdict), found) in rows.into_iter().zip(validate_each(&tf, &expressions)?) {
        assert_eq!(is_fatal(&found), verdict.starts_with("fatal"), "{file}: {verdict}: {found:?}");
        let warns = found.iter().any(|found| !found.is_error);
        assert!(is_fatal(&found) || warns == file.contains("v1beta1-inert"), "{file}: {found:?}");
        if verdict.ends_with("Helm values") {
            mentions(&format!("{found:?}"), &["is a Helm values file", "managerConfig.controllerManagerConfigYaml"])?;
        }
    }
    Ok(())
}

fn validate_says_where_and_how_to_mend(lab: &Lab) -> Result<()> {
    let jobset = "resource \"kueue_jobset_install\" \"this\" {\nversion = \"0.11.1\"\nconfig = \"tls: {}\"\n}";
    let overrides = r#"role_overrides = { manager = { config = "featureGates:\n  MultiQueue: true" } }"#;
    let tf = without_a_fleet(lab)?;
    tf.main(&(kueue("0.19.2", overrides) + jobset))?;
    tf.write("config.yaml", "integrations:\n  framework: [pod]\nwaitForPodsReady:\n  enable: true\n")?;
    let run = tf.validate_fails(&[
        r#"`config`, line 2, `integrations.framework`: Kueue 0.19.2 has no such key. Did you mean "frameworks"?"#,
        "`config`, line 4, `waitForPodsReady.enable`",
        "the block alone turns the feature on",
        "`wait_for_pods_ready = { enabled = true }`",
        "`role_overrides.manager.config`, line 2, `featureGates.MultiQueue`",
        r#"Did you mean "MultiKueue"?"#,
        "JobSet 0.11.1 has no such key. It arrived in 0.12.",
    ])?;
    assert_eq!(run.diagnostics.len(), 4, "{}", run.errors());

    tf.main(&kueue("0.19.2", ""))?;
    tf.write("config.yaml", "apiVersion: config.kueue.x-k8s.io/v1beta1\nwaitForPodsReady:\n  timeout: 3h\n")?;
    tf.validate()?.expect_warning(&["line 2, `waitForPodsReady`", "does nothing without `enable: true`"])
}

fn a_bad_config_fails_the_plan_before_any_write(lab: &Lab) -> Result<()> {
    let tf = lab.terraform("variable \"config\" {}\nvariable \"checks\" {}")?;
    let resource =
        "version = \"0.19.2\"\nconfig_checks = var.checks\nrole_overrides = { manager = { config = var.config } }";
    tf.write("kueue.tf", format!("resource \"kueue_config\" \"this\" {{\n{resource}\n}}"))?;
    let audit = lab.mark()?;
    tf.var("checks", "error")?;
    tf.var("config", "manageJobWithoutQueueName: true\nfeatureGates: {MultiQueue: true}")?;
    tf.apply_fails(&[r#"Did you mean "manageJobsWithoutQueueName"?"#, r#"Did you mean "MultiKueue"?"#])?;

    tf.var("config", "integrations: {frameworks: [batch/job, kubeflow.org/tfjob]}")?;
    tf.apply_fails(&[r#"The manager has the framework "kubeflow.org/tfjob", and these workers do not: worker1."#])?;

    tf.var("checks", "warn")?;
    tf.var("config", "newerKey: 1")?;
    let plan = tf.plan()?;
    assert_eq!(plan.warnings().matches("has no such key").count(), 1, "{}", plan.warnings());
    mentions(plan.after(KUEUE).text("/effective_config/manager"), &["newerKey: 1"])?;
    audit.expect_no_writes()
}

fn an_upgrade_warns_that_it_turns_waiting_on(lab: &Lab) -> Result<()> {
    let tf = lab.terraform(&kueue("0.18.6", ""))?;
    tf.write("config.yaml", "")?;
    tf.apply()?.expect_no_warnings()?;

    tf.main(&kueue("0.19.2", ""))?;
    let plan = tf.plan()?;
    plan.expect_warning(&["turns waitForPodsReady on", "worker1", "`wait_for_pods_ready = { enabled = false }`"])?;
    mentions(plan.before(KUEUE).text("/effective_config/worker"), &["# waitForPodsReady: off\n"])?;
    mentions(plan.after(KUEUE).text("/effective_config/worker"), &["# waitForPodsReady: on, timeout 30m"])?;

    tf.main(&kueue("0.19.2", "wait_for_pods_ready = { enabled = false }"))?;
    let plan = tf.plan()?;
    plan.expect_no_warnings_but(&["will restart", "moves from 0.18.6 to 0.19.2"])?;
    mentions(
        plan.after(KUEUE).text("/effective_config/worker"),
        &["# waitForPodsReady: off\n", "DisableWaitForPodsReady: true"],
    )?;

    tf.main(&kueue("0.19.2", ""))?;
    // An imported install is known by its version alone, which must be enough for the warning.
    tf.run(&["state", "rm", KUEUE])?.succeeded()?;
    tf.import(KUEUE, "lab")?;
    let imported = tf.attributes(KUEUE)?;
    assert_eq!((&imported["version"], &imported["config"]), (&json!("0.18.6"), &Value::Null));
    tf.plan()?.expect_warning(&["turns waitForPodsReady on"])
}

fn jobset_is_ready_before_kueue_restarts_for_it(lab: &Lab) -> Result<()> {
    let cluster = &lab["worker1"];
    let tf = lab.terraform(&kueue("0.19.2", ""))?;
    tf.write("config.yaml", "integrations: {frameworks: [batch/job]}")?;
    tf.apply()?.expect_no_warnings()?;

    tf.write("config.yaml", "integrations: {frameworks: [batch/job, ray.io/rayjob, kubeflow.org/mpijob]}")?;
    tf.plan()?.expect_warning(&["Missing CRDs", "rayjobs.ray.io", "mpijobs.kubeflow.org", "worker1"])?;
    tf.write("config.yaml", format!("integrations: {{frameworks: [batch/job, {JOBSET_FRAMEWORK}]}}"))?;
    tf.plan()?
        .expect_warning(&["The CRD jobsets.jobset.x-k8s.io is not installed on: worker1", "kueue_jobset_install"])?;

    // A slow JobSet, so that a Kueue that did not wait for it would be seen to start first.
    cluster.fault(JobSet, Fault::SlowStart(Duration::from_secs(2)), Pods::All)?;
    let jobset = "resource \"kueue_jobset_install\" \"this\" { version = \"0.12.0\" }";
    tf.main(&(kueue("0.19.2", "jobset = kueue_jobset_install.this.version") + jobset))?;
    tf.write("config.yaml", "integrations: {frameworks: [batch/job]}")?;
    tf.apply()?.expect_no_warnings_but(&["will restart"])?;
    assert_eq!(cluster.loaded_config(Kueue)?["integrations"]["frameworks"], json!(["batch/job", JOBSET_FRAMEWORK]));
    let (jobset, kueue) = (cluster.controller_pods(JobSet)?, cluster.controller_pods(Kueue)?);
    let ready = jobset[0].condition("Ready").text("/lastTransitionTime");
    let restarted = kueue[0].text("/metadata/creationTimestamp");
    assert!(!ready.is_empty() && ready <= restarted, "JobSet was ready at {ready}, and Kueue restarted at {restarted}");
    Ok(())
}

fn an_outage_reaches_only_what_kueue_manages(lab: &Lab) -> Result<()> {
    const ONE_NAMESPACE: &str = "
integrations: {frameworks: [batch/job, pod]}
managedJobsNamespaceSelector: {matchLabels: {kubernetes.io/metadata.name: queued}}
";
    let cluster = &lab["worker1"];
    cluster.create_namespace("queued")?;
    let tf = lab.terraform(&kueue("0.19.2", ""))?;
    tf.write("config.yaml", ONE_NAMESPACE)?;
    tf.apply()?;
    assert!(cluster.has("APIService", VISIBILITY)?);

    cluster.fault(Kueue, Fault::RefuseWebhooks, Pods::All)?;
    let refusal = cluster.create_pod("queued/held").err().context("a managed pod got past Kueue")?;
    mentions(&format!("{refusal:#}"), &["failed calling webhook"])?;
    cluster.create_pod("default/unrelated")?;
    cluster.mend()?;

    tf.write("config.yaml", "integrations: {frameworks: [batch/job]}\nfeatureGates: {VisibilityOnDemand: false}")?;
    tf.apply()?;
    assert!(!cluster.ids("APIService")?.iter().any(|name| name.contains("visibility")));
    cluster.fault(Kueue, Fault::RefuseWebhooks, Pods::All)?;
    eventually("a pod is created with its framework off", || cluster.create_pod("queued/free").map(|_| true))?;
    cluster.mend()?;

    tf.write("config.yaml", ONE_NAMESPACE)?;
    cluster.fault(Kueue, Fault::VisibilityUnavailable, Pods::All)?;
    let advice = ["worker1", "no namespace can be deleted", "port 8082", "VisibilityOnDemand: false"];
    tf.apply()?.expect_warning(&advice)?;
    let status = lab.terraform(crate::common::FLEET_STATUS)?;
    status.apply()?;
    mentions(&status.output("fleet")?["problems"].to_string(), &advice)?;
    let refusal = cluster.get_text("/apis/visibility.kueue.x-k8s.io/v1beta2").err().context("the group answered")?;
    assert_eq!(Refusal::code_of(&refusal), Some(503));
    tf.expect_empty_plan()?;
    tf.destroy()?;
    assert!(!cluster.has("APIService", VISIBILITY)?);
    Ok(())
}
