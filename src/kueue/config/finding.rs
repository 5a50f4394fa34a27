//! Problems by their place in a Configuration, before they are traced to a layer.

use std::collections::BTreeSet;

use crate::diagnostic::Path;
use crate::kueue::node::Node;
use crate::schema::Format;
use crate::syntax::suggest;

/// Of each verdict. Text that is no Configuration at all would otherwise give thousands.
const MOST: usize = 50;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConfigVerdict {
    /// The controller exits.
    Fatal,
    /// A name that the tables lack. Fatal, unless the release is newer than they are.
    Unknown,
    /// The controller would run, out of reach of the objects around it.
    Misfit,
    /// The controller takes it, and does not do what it seems to say.
    Surprising,
}

pub struct ConfigFinding {
    pub verdict: ConfigVerdict,
    pub place: Path,
    /// Whole sentences: the cause, then the fix.
    pub text: String,
}

#[derive(Default)]
pub struct ConfigFindings(pub Vec<ConfigFinding>);

impl ConfigFindings {
    pub fn is_full(&self, verdict: ConfigVerdict) -> bool {
        self.0.iter().filter(|found| found.verdict == verdict).count() >= MOST
    }

    pub fn add(&mut self, verdict: ConfigVerdict, node: &Node, text: impl Into<String>) {
        if !self.is_full(verdict) {
            self.0.push(ConfigFinding { verdict, place: node.place.clone(), text: text.into() });
        }
    }

    pub fn fatal(&mut self, node: &Node, text: impl Into<String>) {
        self.add(ConfigVerdict::Fatal, node, text);
    }

    pub fn misfit(&mut self, node: &Node, text: impl Into<String>) {
        self.add(ConfigVerdict::Misfit, node, text);
    }

    pub fn surprising(&mut self, node: &Node, text: impl Into<String>) {
        self.add(ConfigVerdict::Surprising, node, text);
    }

    /// Whether the text is there.
    pub fn require(&mut self, node: &Node) -> bool {
        if node.text().is_empty() {
            self.fatal(node, "It is required. Give it a value.");
        }
        !node.text().is_empty()
    }

    pub fn format(&mut self, node: &Node, format: Format) {
        if let Err(text) = format(node.text()) {
            self.fatal(node, text);
        }
    }

    pub fn one_of(&mut self, node: &Node, choices: &[&str]) {
        if !choices.contains(&node.text()) && !self.is_full(ConfigVerdict::Fatal) {
            let hint = suggest::hint(node.text(), choices.iter().copied());
            self.fatal(node, format!("{:?} is not allowed.{hint}", node.text()));
        }
    }

    pub fn not_negative(&mut self, node: &Node) {
        if node.is_negative() {
            self.fatal(node, "It is negative. Write zero or more.");
        }
    }

    pub fn at_most(&mut self, list: &Node, most: usize) {
        if list.count() > most {
            self.fatal(list, format!("It has {} entries. Keep at most {most}.", list.count()));
        }
    }

    pub fn no_repeats<'a>(&mut self, nodes: impl Iterator<Item = Node<'a>>) {
        let mut seen = BTreeSet::new();
        for node in nodes.filter(|node| !seen.insert(node.value.to_string())) {
            self.fatal(&node, format!("{} is listed twice. Keep one.", node.value));
        }
    }
}
