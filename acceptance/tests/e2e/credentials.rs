//! Ways to reach a cluster and to prove who one is.

mod kubeconfigs;
mod one_namespace;

use std::io::{BufRead, BufReader, Write};

use acceptance::prelude::*;

use self::kubeconfigs::what_kubectl_connects_to_the_provider_does;
use crate::common::*;

pub fn tests() -> Vec<Test> {
    vec![
        Test::new(an_expired_token_is_renewed_or_reported, Needs::one().local()),
        Test::new(certificates_proxies_and_limited_users_work, Needs::one().local().small_release()),
        Test::new(what_kubectl_connects_to_the_provider_does, Needs::one().local()),
        Test::new(every_kind_of_proxy_carries_requests_and_downloads, Needs::one().local().small_release()),
        Test::new(a_plugins_output_is_redacted_and_never_stored, Needs::one().local()),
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

    one_namespace::a_local_queue_needs_no_right_outside_it(lab)?;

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

/// The names under `.test` exist only for the proxies, so nothing connects unless it goes through one.
fn every_kind_of_proxy_carries_requests_and_downloads(lab: &Lab) -> Result<()> {
    let (cluster, tf) = (&lab["worker1"], lab.terraform(FLEET_STATUS)?);
    let plain = ConnectProxy::start()?;
    let secure = ConnectProxy::start_with_tls(&cluster.authority()?.server(&["127.0.0.1"])?)?;
    let host = cluster.access().host.replace("127.0.0.1", "api.test");
    tf.set("worker1", "host", host.as_str())?;
    tf.set("worker1", "tls_server_name", "localhost")?;
    tf.env("NO_PROXY", "api.test:1,*.api.test");
    let through = |proxy: &ConnectProxy, scheme: &str| {
        format!("{scheme}me:p%40ss@{}", proxy.url().rsplit('/').next().unwrap_or_default())
    };
    let expect_used = |proxy: &ConnectProxy| {
        tf.apply()?;
        assert_eq!(tf.output("fleet")?.at("/clusters/worker1/reachable"), true);
        mentions(&proxy.take_opened().join(" "), &[&host.replace("https://", "me:p@ss@")])
    };
    for (proxy, scheme) in [(&plain, ""), (&plain, "socks5://"), (&secure, "https://")] {
        tf.env("https_proxy", &through(proxy, scheme));
        expect_used(proxy)?;
    }
    tf.set("worker1", "proxy_url", through(&plain, "http://"))?;
    expect_used(&plain)?;
    assert_eq!(secure.tunnels(), 0, "`proxy_url` wins");

    let manifest = std::fs::read_to_string(lab.releases().manifest(JobSet, "0.12.0"))?;
    let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
    let mirror = format!("mirror.test:{}", listener.local_addr()?.port());
    std::thread::spawn(move || {
        let (mut stream, _) = listener.accept()?;
        BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
        write!(stream, "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{manifest}", manifest.len())
    });
    let mut download = lab.files().command(acceptance::workspace::provider_binary()?);
    download.env("HTTP_PROXY", through(&plain, "socks5://")).env("KUEUE_RELEASE_MIRROR", format!("http://{mirror}"));
    acceptance::sandbox::output(download.args(["mirror", "downloaded", "--jobset", "0.12.0"]))?;
    assert_eq!(plain.take_opened(), [format!("me:p@ss@{mirror}")]);
    Ok(())
}

fn a_plugins_output_is_redacted_and_never_stored(lab: &Lab) -> Result<()> {
    let (cluster, tf) = (&lab["worker1"], lab.terraform(&(note("first", "one", "") + FLEET_STATUS))?);
    let token = cluster.access().token()?;
    tf.apply()?;
    let script =
        format!("set -x; T={token}; echo \"curl -H 'Authorization: Bearer $T'\" $FROM_SHELL log in again >&2; false");
    let plugin = lab.files().script("leaky", &script)?;
    tf.connect("worker1", cluster.access())?;
    tf.unset("worker1", "token")?;
    tf.set("worker1", "exec", json!({ "api_version": "client.authentication.k8s.io/v1", "command": plugin }))?;
    tf.env("FROM_SHELL", "swordfish");
    tf.env("CLOUD_PASSWORD", "swordfish");
    tf.env("TF_LOG", "trace");
    tf.env("KUEUE_REPORT_FILES", "report.md:report.json");
    tf.main(&(note("first", "two", "") + FLEET_STATUS))?;

    let plan = tf.plan()?;
    plan.expect_warning(&["worker1", "exec plugin", "log in again"])?;
    let saved = plan.json()?.to_string();
    let shown = plan.output() + &plan.apply_fails(&["worker1", "log in again"])?.output();
    let reports = [tf.read("report.md")?, tf.read("report.json")?];
    tf.apply_with(&["-refresh-only"])?;
    for stored in [saved, tf.state()].into_iter().chain(reports) {
        assert!(stored.contains("exec plugin") && !stored.contains("log in again") && !stored.contains(token));
    }
    assert!(!shown.contains(token) && !shown.contains("swordfish"));
    Ok(())
}
