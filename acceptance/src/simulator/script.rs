//! What a real API server answered, before and after each write.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use bytes::Bytes;
use http::{Method, StatusCode, header};

use crate::api::{Api, JSON};
use crate::runtime::lock;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Question {
    pub method: Method,
    /// With its query.
    pub path: String,
    pub accept: String,
    pub content_type: String,
}

impl Question {
    pub fn of(head: &http::request::Parts) -> Self {
        let text = |name| head.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or(JSON).to_owned();
        Self {
            method: head.method.clone(),
            path: head.uri.path_and_query().map_or("/", |path| path.as_str()).to_owned(),
            accept: text(header::ACCEPT),
            content_type: text(header::CONTENT_TYPE),
        }
    }

    pub fn is_write(&self) -> bool {
        self.method != Method::GET && !self.path.contains("dryRun=")
    }

    pub fn is_watch(&self) -> bool {
        self.path.contains("watch=true")
    }

    pub fn is_for_a_later_page(&self) -> bool {
        self.path.contains("continue=")
    }

    pub fn is_about_one_deployment(&self) -> bool {
        self.path.contains("/deployments/")
    }

    /// A watch is answered with the objects as they are now.
    pub async fn ask(&self, api: &Api, body: Bytes) -> Result<Answer> {
        let path = format!("{}{}", self.path, if self.is_watch() { "&timeoutSeconds=1" } else { "" });
        // A deletion names the simulated object's UID, which the real one does not have.
        let body = if self.method == Method::DELETE { Bytes::new() } else { body };
        let request = api.request(self.method.clone(), &path).header(header::ACCEPT, &self.accept);
        let response = request.header(header::CONTENT_TYPE, &self.content_type).body(body).send().await?;
        Ok(Answer::new(response.status(), response.text().await?))
    }
}

pub struct Answer {
    pub status: StatusCode,
    body: String,
    /// Where the body has characters that differ between real clusters.
    places: Vec<usize>,
}

/// A field, and how far into its value a cluster's number goes. In a time, the number becomes the year.
const VARYING: [(&str, usize); 7] = [
    (r#""uid":""#, 0),
    (r#""time":""#, 0),
    (r#"Time":""#, 0),
    (r#""creationTimestamp":""#, 0),
    (r#""caBundle":""#, 60),
    (r#""ca.crt":""#, 60),
    (r#""tls.crt":""#, 60),
];

impl Answer {
    fn new(status: StatusCode, body: String) -> Self {
        let mut places = Vec::new();
        for (field, depth) in VARYING {
            let values = body.match_indices(field).map(|(start, _)| start + field.len());
            let long_enough = values.filter(|start| body[*start..].find('"').is_some_and(|end| end >= depth + 4));
            places.extend(long_enough.map(|start| start + depth));
        }
        Self { status, body, places }
    }

    pub fn text(&self) -> &str {
        &self.body
    }

    /// With the cluster's own UIDs, times and certificates, so that clusters are no more alike than real ones.
    pub fn for_cluster(&self, number: usize) -> Bytes {
        let (mut body, digits) = (self.body.clone().into_bytes(), format!("{:04}", number + 1));
        self.places.iter().for_each(|place| body[*place..*place + 4].copy_from_slice(&digits.as_bytes()[..4]));
        body.into()
    }
}

/// By question, and by how many writes came before it.
#[derive(Default)]
pub struct Script(Mutex<HashMap<Question, BTreeMap<usize, Arc<Answer>>>>);

impl Script {
    pub fn get(&self, question: &Question, writes: usize) -> Option<Arc<Answer>> {
        lock(&self.0).get(question)?.get(&writes).cloned()
    }

    /// The answer that was given after the most similar number of writes.
    pub fn nearest(&self, question: &Question, writes: usize) -> Option<Arc<Answer>> {
        let script = lock(&self.0);
        script.get(question)?.iter().min_by_key(|(before, _)| before.abs_diff(writes)).map(|(_, answer)| answer.clone())
    }

    pub fn add(&self, question: &Question, writes: usize, answer: Answer) -> Arc<Answer> {
        lock(&self.0).entry(question.clone()).or_default().entry(writes).or_insert(Arc::new(answer)).clone()
    }
}
