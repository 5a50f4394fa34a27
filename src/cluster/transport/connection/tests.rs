use serde_json::{Value as Json, json};

use super::*;

const KUBECONFIG: &str = "
current-context: one
contexts: [{name: one, context: {cluster: one, user: me}}, {name: other, context: {cluster: two, user: me}}]
clusters: [{name: one, cluster: {server: 'https://one.test'}}, {name: two, cluster: {server: 'https://two.test/k8s'}}]
users: [{name: me, user: {token: from-the-file}}]";

fn resolve(attributes: Json) -> Result<Endpoint, String> {
    Connection::deserialize(attributes).unwrap().resolve(&mut Kubeconfigs::default()).map_err(|error| error.0)
}

#[test]
fn attributes_win_over_the_kubeconfig() {
    let exec = json!({"api_version": "v1", "command": "login"});
    let endpoint = resolve(json!({"config_raw": KUBECONFIG, "config_context": "other", "exec": exec})).unwrap();
    assert_eq!(endpoint.server, "https://two.test/k8s");
    assert!(endpoint.user.token.is_none() && endpoint.user.plugin.is_some());
    assert_eq!(resolve(json!({"config_raw": KUBECONFIG, "host": "bare:1"})).unwrap().server, "https://bare:1");
}

#[test]
fn a_kubeconfigs_plugin_runs_only_for_a_user_with_no_other_credential() {
    for (others, runs) in [
        ("", true),
        ("token: '', tokenFile: '', username: '', client-certificate-data: '', client-key-data: ''", true),
        ("client-key: key.pem", true),
        ("token: a", false),
        ("tokenFile: a", false),
        ("username: a, password: b", false),
        ("client-certificate: a.pem, client-key: key.pem", false),
    ] {
        let kubeconfig = KUBECONFIG.replace("token: from-the-file", &format!("exec: {{command: login}}, {others}"));
        assert_eq!(resolve(json!({"config_raw": kubeconfig})).unwrap().user.plugin.is_some(), runs, "{others}");
    }
}

#[test]
fn a_kubeconfigs_token_is_never_sent_in_clear() {
    assert!(resolve(json!({"config_raw": KUBECONFIG})).unwrap().user.token.is_some());
    assert!(resolve(json!({"config_raw": KUBECONFIG, "host": "http://one.test"})).unwrap().user.token.is_none());
}

#[test]
fn an_authority_turns_verification_back_on() {
    let unverified = KUBECONFIG.replace("{server:", "{insecure-skip-tls-verify: true, server:");
    assert!(resolve(json!({"config_raw": unverified})).unwrap().insecure);
    let authority = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
    assert!(!resolve(json!({"config_raw": unverified, "cluster_ca_certificate": authority})).unwrap().insecure);
}

#[test]
fn the_first_file_to_name_a_current_context_wins() {
    let folder = tempfile::tempdir().unwrap();
    let paths = [("a", "current-context: ''"), ("b", KUBECONFIG)].map(|(name, text)| {
        std::fs::write(folder.path().join(name), text).unwrap();
        folder.path().join(name)
    });
    assert_eq!(resolve(json!({"config_paths": paths})).unwrap().server, "https://one.test");
}

#[test]
fn a_bad_connection_says_what_to_do_and_quotes_no_secret() {
    let user = |fields| json!({"config_raw": KUBECONFIG.replace("token: from-the-file", fields)});
    for (attributes, expected) in [
        (json!({"token": "hunter22"}), "names no connection"),
        (json!({"host": ""}), "names no connection"),
        (json!({"host": "h", "config_context": "one"}), "no kubeconfig"),
        (json!({"config_path": "a", "config_raw": "hunter22"}), "only one"),
        (json!({"config_path": "/no/such/file"}), "cannot be read"),
        (json!({"config_path": "users:\n- token: hunter22"}), "`config_raw`"),
        (json!({"config_raw": "users: hunter22"}), "not a valid kubeconfig"),
        (json!({"config_raw": KUBECONFIG, "config_context": "othre"}), "Did you mean \"other\"?"),
        (user("auth-provider: {name: gcp, config: {access-token: hunter22}}"), "exec plugin"),
        (user("auth-provider: {name: oidc, config: {refresh-token: hunter22}}"), "`kubectl get`"),
        (user("client-certificate-data: hunter22"), "no key"),
        (json!({"host": "https://me:hunter22@h"}), "not a URL"),
        (json!({"host": "h", "cluster_ca_certificate": "LS0tLS1CRUdJTg=="}), "base64decode"),
        (json!({"host": "h", "client_key": "hunter22"}), "together"),
        (json!({"host": "h", "proxy_url": "ftp://me:hunter22@p"}), "socks5"),
    ] {
        let message = resolve(attributes).err().unwrap();
        assert!(message.contains(expected) && !message.contains("hunter22"), "{message}");
    }
}
