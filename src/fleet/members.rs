//! Who is in the fleet. Holds no connection, so that what depends on it stays pure.

use crate::diagnostic::{Diagnostic, Path};
use crate::role::Role;
use crate::syntax::suggest;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Member {
    pub name: String,
    pub role: Role,
    pub paused: bool,
    pub drain: bool,
    /// It should hold nothing, and every other cluster should hold what it would without it.
    pub retire: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fleet {
    name: String,
    /// Sorted by name.
    members: Vec<Member>,
}

impl Fleet {
    pub fn new(name: &str, mut members: Vec<Member>) -> Self {
        members.sort_by(|a, b| a.name.cmp(&b.name));
        Self { name: name.to_owned(), members }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn members(&self) -> &[Member] {
        &self.members
    }

    /// The members that do not retire.
    pub fn staying(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| !member.retire)
    }

    /// The names of the workers that retire.
    pub fn retiring(&self) -> impl Iterator<Item = &str> {
        self.members.iter().filter(|member| member.retire).map(|member| member.name.as_str())
    }

    pub fn is_retiring(&self, name: &str) -> bool {
        self.member(name).is_some_and(|member| member.retire)
    }

    pub fn member(&self, name: &str) -> Option<&Member> {
        self.members.get(self.members.binary_search_by(|member| member.name.as_str().cmp(name)).ok()?)
    }

    /// A cluster that has left the fleet counts as a worker.
    pub fn role_of(&self, name: &str) -> Role {
        self.member(name).map(|member| member.role).unwrap_or_default()
    }

    pub fn manager(&self) -> Option<&Member> {
        self.members.iter().find(|member| member.role == Role::Manager)
    }

    /// The workers that do not retire.
    pub fn workers(&self) -> impl Iterator<Item = &Member> {
        self.staying().filter(|member| member.role == Role::Worker)
    }

    /// The cluster that the attribute at `path` names.
    pub fn require(&self, name: &str, path: Path) -> Result<&Member, Diagnostic> {
        self.member(name).ok_or_else(|| {
            let hint = suggest::hint(name, self.members.iter().map(|member| member.name.as_str()));
            let detail = format!("`{path}` names {name:?}, which is not in the provider's `clusters`.{hint}");
            Diagnostic::error("Unknown cluster", detail).at(path)
        })
    }

    /// The worker that the attribute at `path` names. It may be one that retires.
    pub fn require_worker(&self, name: &str, path: Path) -> Result<&Member, Diagnostic> {
        let member = self.require(name, path.clone())?;
        if member.role == Role::Manager {
            let detail = format!("`{path}` names {name:?}, which is the manager. Name only workers there.");
            return Err(Diagnostic::error("Not a worker", detail).at(path));
        }
        Ok(member)
    }
}
