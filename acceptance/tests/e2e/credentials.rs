//! Ways to reach a cluster and to prove who one is.

use acceptance::prelude::*;

use crate::common::*;

pub fn tests() -> Vec<Test> {
    vec![
        Test::new(an_expired_token_is_renewed_or_reported, Needs::one().local()),
        Test::new(certificates_proxies_and_limited_users_work, Needs::one().local().small_release()),
    ]
}

fn notes(text: &str) -> String {
    note("first", text, "") + &note("second", text, "depends_on = [kueue_manifests.first]")
}

fn an_expired_token_is_renewed_or_reported(lab: &Lab) -> Result<()> {
    let cluster = &lab["worker1"];
    let (tf, proxy) = (lab.terraform(&notes("one"))?, std::sync::Arc::new(cluster.proxy()?));
    let (old, new) = (cluster.access().token()?.to_owned(), cluster.renewed_access()?.token()?.to_owned());
    tf.connect("worker1", proxy.access())?;
    let plan = tf.plan()?;
    proxy.reject_token(&old)?;
    let run = plan.apply_fails(&["worker1", "401", "may have expired"])?;
    assert!(!run.output().contains(&old));
    tf.set("worker1", "token", new.as_str())?;
    tf.apply()?;
    proxy.pass()?;
    tf.set("worker1", "token", old.as_str())?;
    tf.expect_empty_plan()?;

    let plugin = std::sync::Arc::new(AuthPlugin::new(&old)?);
    tf.unset("worker1", "token")?;
    tf.set("worker1", "exec", plugin.exec())?;
    tf.main(&notes("two"))?;
    let plan = tf.plan()?;
    assert_eq!(plugin.runs(), 1, "once for all requests and resources");

    // The token expires at the apply's first write.
    let (expiring, renewing, tokens) = (std::sync::Arc::downgrade(&proxy), plugin.clone(), (old.clone(), new));
    proxy.on_request(move |call| {
        if let Some(proxy) = expiring.upgrade().filter(|_| call.is_write()) {
            renewing.give(&tokens.1).and_then(|()| proxy.reject_token(&tokens.0)).ok();
        }
    });
    plan.apply()?;
    assert_eq!((plugin.runs(), note_on(cluster, "second")?), (3, "two".to_owned()));
    proxy.forget_hooks();
    proxy.pass()?;

    // One that says when it expires is run again in time, with no 401.
    plugin.give_expiring(&old, Duration::from_secs(4))?;
    let (before, waiting) = (plugin.runs(), plugin.clone());
    proxy.at_request(1, move || {
        std::thread::sleep(Duration::from_secs(4));
        waiting.give(&old).ok();
    });
    tf.main(
        &(notes("two")
            + &manifests(
                "third",
                "{apiVersion: v1, kind: ServiceAccount, metadata: {name: a}}",
                "depends_on = [kueue_manifests.second]",
            )),
    )?;
    tf.plan()?;
    assert_eq!(plugin.runs(), before + 2);

    plugin.fail("please log in again")?;
    tf.plan()?.expect_warning(&["worker1", "exec plugin", "please log in again"])?;
    plugin.hang()?;
    tf.set_provider("request_timeout", "2s")?;
    tf.plan()?.expect_warning(&["worker1", "did not finish within 2s"])
}

fn certificates_proxies_and_limited_users_work(lab: &Lab) -> Result<()> {
    let cluster = &lab["worker1"];
    let (tf, tunnel) = (lab.terraform(&(kueue("") + &flavor("")))?, ConnectProxy::start()?);
    tf.connect("worker1", &cluster.certificate_user("installer", Some("system:masters"))?)?;
    tf.set("worker1", "proxy_url", tunnel.url())?;
    tf.apply()?;
    assert!(tunnel.tunnels() > 0);

    // A plan needs only to read.
    let reader = json!([{ "apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"] }]);
    tf.add_cluster(cluster)?;
    tf.connect("worker1", &cluster.limited_user(reader)?)?;
    tf.expect_empty_plan()?;
    tf.main(&(kueue("") + &flavor(r#"node_labels = { pool = "a" }"#)))?;
    tf.apply_fails(&["worker1", "not permitted to patch ResourceFlavor"])?;

    cluster.limited_user(json!([{ "apiGroups": [""], "resources": ["namespaces"], "verbs": ["list"] }]))?;
    eventually("the plan names the missing permission", || Ok(tf.plan()?.warnings().contains("not permitted to list")))
}
