use std::collections::VecDeque;

use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

use super::*;
use crate::release::{JOBSET, KUEUE, LWS, MPI_OPERATOR, file_in_mirror};

const SMALL: &str = include_str!("small.yaml");
const VERSION: Version = Version::new(0, 12, 0);

/// A web mirror that gives its scripted answers in turn, and a cache.
struct Mirror {
    url: String,
    requests: Arc<Mutex<Vec<String>>>,
    cache: TempDir,
}

impl Mirror {
    async fn answering(answers: impl IntoIterator<Item = String>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://user:hunter2@{}/r?sig=hunter2", listener.local_addr().unwrap());
        let requests = Arc::<Mutex<Vec<String>>>::default();
        let (seen, mut answers) = (Arc::clone(&requests), VecDeque::from_iter(answers));
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (mut stream, mut head) = (BufReader::new(stream), String::new());
                while !head.ends_with("\r\n\r\n") && stream.read_line(&mut head).await.unwrap() > 0 {}
                seen.lock().unwrap().push(head);
                stream.write_all(answers.pop_front().unwrap_or_default().as_bytes()).await.unwrap();
            }
        });
        Self { url, requests, cache: TempDir::new().unwrap() }
    }

    /// What a new process would have.
    fn releases(&self) -> Releases {
        Releases::with(Source::parse(&self.url), Cache(Some(self.cache.path().into())))
    }

    async fn get(&self, pin: Option<&str>) -> Result<Arc<Release>, Diagnostic> {
        self.releases().get(&JOBSET, VERSION, pin).await
    }

    fn requests(&self) -> usize {
        self.requests.lock().unwrap().len()
    }
}

fn answer(status: u16, body: &str) -> String {
    format!("HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}", body.len())
}

fn cut_short() -> String {
    answer(200, SMALL)[..200].to_owned()
}

fn folder_with(text: &str) -> TempDir {
    let folder = TempDir::new().unwrap();
    let file = file_in_mirror(folder.path(), &JOBSET, VERSION);
    std::fs::create_dir_all(file.parent().unwrap()).unwrap();
    std::fs::write(file, text).unwrap();
    folder
}

fn from_folder(folder: &TempDir, cache: &str) -> Releases {
    Releases::with(Ok(Source::Folder(folder.path().into())), Cache(Some(folder.path().join(cache))))
}

#[tokio::test]
async fn downloads_once_for_concurrent_callers_and_later_processes() {
    let mirror = Mirror::answering([answer(200, SMALL)]).await;
    let releases = mirror.releases();
    let all = futures::future::try_join_all((0..8).map(|_| releases.get(&JOBSET, VERSION, None))).await.unwrap();
    assert!(all.iter().all(|release| Arc::ptr_eq(release, &all[0])));
    assert_eq!(all[0].sha256, digest::sha256(SMALL.as_bytes()));

    let contents = |release: &Release| release.objects.iter().map(|object| object.to_json()).collect::<Vec<_>>();
    assert_eq!(contents(&mirror.get(Some(&all[0].sha256.to_uppercase())).await.unwrap()), contents(&all[0]));
    assert_eq!(mirror.requests(), 1);
    assert!(mirror.requests.lock().unwrap()[0].starts_with("GET /r/jobset/v0.12.0/manifests.yaml?sig=hunter2 "));
}

#[tokio::test]
async fn retries_transient_faults() {
    let mirror = Mirror::answering([answer(503, ""), cut_short(), answer(200, SMALL)]).await;
    assert_eq!(mirror.get(None).await.unwrap().objects.len(), 7);
}

#[tokio::test]
async fn each_bad_download_has_its_own_diagnostic_without_credentials() {
    let cases = [
        (answer(404, ""), 1, "There is no JobSet 0.12.0 at http://127.0.0.1:"),
        (answer(403, ""), 1, "the server answered 403 Forbidden"),
        (answer(502, ""), 4, "502 Bad Gateway (tried 4 times)"),
        (cut_short(), 4, "the download was truncated"),
        (String::new(), 4, "could not be downloaded"),
        (answer(200, "\n<!DOCTYPE html><html>"), 1, "is an HTML page"),
        (answer(200, "a: [b"), 1, "is not valid Kubernetes YAML: line "),
        (answer(200, ""), 1, "lacks the Namespace jobset-system"),
    ];
    let case = async |(answer, requests, expected): (String, usize, &str)| {
        let mirror = Mirror::answering(vec![answer; 9]).await;
        let found = mirror.get(None).await.unwrap_err();
        assert!(found.detail.contains(expected) && !found.detail.contains("hunter2"), "{found:?}");
        assert_eq!((found.path.unwrap().to_string().as_str(), mirror.requests()), ("version", requests));
        assert_eq!(std::fs::read_dir(mirror.cache.path()).unwrap().count(), 0);
    };
    futures::future::join_all(cases.map(case)).await;
}

#[tokio::test]
async fn a_pin_that_the_cache_does_not_meet_is_tried_on_a_new_download() {
    let changed = format!("# changed\n{SMALL}");
    let mirror = Mirror::answering([answer(200, SMALL), answer(200, &changed), answer(200, &changed)]).await;
    let (old, new) = (mirror.get(None).await.unwrap().sha256.clone(), digest::sha256(changed.as_bytes()));
    assert_eq!(mirror.get(Some(&new)).await.unwrap().sha256, new);

    let found = mirror.get(Some(&old)).await.unwrap_err();
    assert!(found.detail.contains(&old) && found.detail.contains(&new), "{found:?}");
    assert_eq!((found.path.unwrap().to_string().as_str(), mirror.requests()), ("manifest_sha256", 3));
}

#[tokio::test]
async fn a_damaged_cache_is_not_believed() {
    let mirror = Mirror::answering([answer(200, SMALL), answer(200, SMALL)]).await;
    mirror.get(None).await.unwrap();
    for file in std::fs::read_dir(mirror.cache.path()).unwrap().map(|entry| entry.unwrap().path()) {
        let damaged = std::fs::read_to_string(&file).unwrap().replace("example.com/controller", "damaged");
        std::fs::write(file, damaged).unwrap();
    }
    let release = mirror.get(None).await.unwrap();
    assert!(release.objects[4].to_json().to_string().contains("example.com/controller"));
    assert_eq!(mirror.requests(), 2);
}

#[tokio::test]
async fn an_unwritable_cache_is_no_obstacle() {
    let folder = folder_with(SMALL);
    let under_a_file = "jobset/v0.12.0/manifests.yaml/cache";
    assert_eq!(from_folder(&folder, under_a_file).get(&JOBSET, VERSION, None).await.unwrap().objects.len(), 7);
}

#[tokio::test]
async fn a_folder_is_read_again_but_a_known_file_is_not_parsed_again() {
    let folder = folder_with(SMALL);
    let get = async || from_folder(&folder, "cache").get(&JOBSET, VERSION, None).await;
    let first = get().await.unwrap();

    std::fs::write(file_in_mirror(folder.path(), &JOBSET, VERSION), "a: [b").unwrap();
    assert_eq!(get().await.unwrap_err().summary, "The release file does not parse");

    let cache = Cache(Some(folder.path().join("cache")));
    cache.keep_objects(&digest::sha256(b"a: [b"), &cache.objects(&first.sha256).unwrap());
    assert_eq!(get().await.unwrap().objects.len(), 7);
}

#[tokio::test]
async fn says_what_to_choose_instead() {
    let folder = folder_with(SMALL);
    let releases = from_folder(&folder, "cache");
    for (operator, version, expected) in [
        (&JOBSET, Version::new(0, 99, 0), "The mirror has 0.12.0."),
        (&KUEUE, Version::new(0, 19, 2), "The mirror has no Kueue release."),
        (&JOBSET, Version::new(0, 9, 1), "Set `version` to 0.10.0 or later."),
    ] {
        let found = releases.get(operator, version, None).await.unwrap_err();
        assert!(found.detail.contains(expected), "{found:?}");
    }
}

#[tokio::test]
async fn a_release_whose_file_cannot_work_is_refused_before_any_download() {
    let mirror = Mirror::answering([]).await;
    for (operator, version, advice) in
        [(&MPI_OPERATOR, Version::new(0, 4, 0), "0.5.0 or later"), (&LWS, Version::new(0, 5, 1), "0.6.0 or later")]
    {
        let refusal = mirror.releases().get(operator, version, None).await.err().unwrap();
        assert!(refusal.detail.contains(advice), "{}", refusal.detail);
    }
    assert_eq!(mirror.requests(), 0);
}

#[test]
fn a_file_cut_at_any_byte_is_refused() {
    let read = |text: &str| manifest::check_complete(&JOBSET, &manifest::parse(text.as_bytes())?);
    assert_eq!(read(SMALL), Ok(()));
    for end in 0..SMALL.trim_end().len() {
        assert!(read(&SMALL[..end]).is_err(), "accepted:\n{}", &SMALL[..end]);
    }
}
