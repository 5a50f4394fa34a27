//! The end-to-end tests: one module per subject, each with its list of tests.

mod backends;
mod blueprints;
mod capacity;
mod chaos;
mod common;
mod compatibility;
mod configuration;
mod cost;
mod credentials;
mod designs;
mod destroy;
mod discover;
mod drift;
mod explain;
mod install;
mod install_settings;
mod job_effects;
mod kubelets;
mod lab;
mod manifests;
mod migration;
mod multikueue;
mod namespaces;
mod operators;
mod outages;
mod ownership;
mod queues;
mod releases;
mod reports;
mod rollback;
mod rollout;
mod running_jobs;
mod safeguards;
mod scheduling;
mod snippets;
mod soak;
mod status;
mod takeover;
mod teams;
mod upgrades;

fn main() -> std::process::ExitCode {
    let subjects = [
        backends::tests(),
        blueprints::tests(),
        capacity::tests(),
        chaos::tests(),
        compatibility::tests(),
        configuration::tests(),
        cost::tests(),
        credentials::tests(),
        designs::tests(),
        destroy::tests(),
        discover::tests(),
        drift::tests(),
        explain::tests(),
        install::tests(),
        install_settings::tests(),
        job_effects::tests(),
        kubelets::tests(),
        lab::tests(),
        manifests::tests(),
        migration::tests(),
        multikueue::tests(),
        multikueue::credentials::tests(),
        namespaces::tests(),
        operators::tests(),
        outages::tests(),
        ownership::tests(),
        queues::tests(),
        reports::tests(),
        releases::tests(),
        rollback::tests(),
        rollout::tests(),
        running_jobs::tests(),
        safeguards::tests(),
        scheduling::tests(),
        snippets::tests(),
        soak::tests(),
        status::tests(),
        takeover::tests(),
        teams::tests(),
        upgrades::tests(),
    ];
    acceptance::harness::run(subjects.into_iter().flatten())
}
