//! The warnings that clusters send with their answers to one resource's writes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use super::warning::Warning;
use crate::cluster::ObjectId;
use crate::concurrency::lock;
use crate::syntax::prose::{indented, listed};

const MOST_OBJECTS: usize = 10;
const MOST_TEXTS: usize = 20;

/// The objects that drew each text, by cluster and text.
#[derive(Default)]
pub struct RelayedWarnings(Mutex<BTreeMap<(String, String), BTreeSet<ObjectId>>>);

impl RelayedWarnings {
    pub fn note(&self, cluster: &str, id: &ObjectId, text: String) {
        lock(&self.0).entry((cluster.to_owned(), text)).or_default().insert(id.clone());
    }

    /// Each warning with its cluster. A text is in one warning, however many objects and writes drew it.
    pub fn take(&self) -> Vec<(String, Warning)> {
        let mut texts = BTreeMap::<_, Vec<String>>::new();
        for ((cluster, text), objects) in std::mem::take(&mut *lock(&self.0)) {
            texts.entry((cluster, objects)).or_default().push(text);
        }
        let warnings = texts.into_iter().map(|((cluster, objects), texts)| {
            let detail = format!(
                "the API server accepted {}, and said:{}\n\nThe words are Kubernetes's own, or those of a policy or \
                 webhook there. They come again at each write until their cause is mended.",
                listed(&objects, MOST_OBJECTS),
                indented(texts, MOST_TEXTS),
            );
            (cluster, Warning { summary: format!("Kubernetes warns of {}", listed(&objects, 1)), detail })
        });
        warnings.collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::Kind;

    #[test]
    fn a_text_is_said_once_with_all_its_objects() {
        let relayed = RelayedWarnings::default();
        for (name, text) in [("a", "old"), ("b", "old"), ("a", "old"), ("a", "unsafe"), ("a", "unowned")] {
            relayed.note("w", &ObjectId::new(&Kind::secret(), None, name), text.to_owned());
        }
        let said: Vec<_> = relayed.take().into_iter().map(|(_, warning)| warning.detail).collect();
        let expected = [
            "the API server accepted Secret a, and said:\n  unowned\n  unsafe",
            "the API server accepted Secret a, Secret b, and said:\n  old",
        ];
        assert_eq!(Vec::from_iter(said.iter().filter_map(|detail| detail.split("\n\n").next())), expected);
    }
}
