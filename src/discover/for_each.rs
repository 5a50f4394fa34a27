//! Makes one resource with `for_each` of several that are alike. Pure.

use super::term::{Term, TermEntries, label};

/// The attributes of one resource that stands for all of these, each of which has its key and the same attributes.
pub fn combine(members: &[(&str, &Term)]) -> TermEntries {
    let mut table = Table { keys: members.iter().map(|(key, _)| Term::text(key)).collect(), columns: Vec::new() };
    let bodies: Vec<_> = members.iter().map(|(_, body)| *body).collect();
    let attributes = table.entries(&bodies, "").unwrap_or_default();
    let row = |position: usize| {
        let cells = table.columns.iter().filter_map(|(name, cells)| Some((name.clone(), cells.get(position)?.clone())));
        Term::Map(cells.collect())
    };
    let for_each = match table.columns.is_empty() {
        true => Term::Call("toset", Box::new(Term::List(table.keys.clone()))),
        false => Term::Map(
            members.iter().enumerate().map(|(position, (key, _))| ((*key).to_owned(), row(position))).collect(),
        ),
    };
    [("for_each".to_owned(), for_each)].into_iter().chain(attributes).collect()
}

/// The values in which the members differ.
struct Table {
    keys: Vec<Term>,
    columns: Vec<(String, Vec<Term>)>,
}

impl Table {
    /// The one term that gives each member its own of these. `name` names the column, if one is needed.
    fn template(&mut self, terms: &[&Term], name: &str) -> Term {
        if let [first, rest @ ..] = terms
            && rest.iter().all(|other| other == first)
        {
            return (*first).clone();
        }
        // A map of plain values, such as a quota, reads best whole.
        let is_deep = |term: &&Term| term.children().iter().any(|child| !matches!(child, Term::Literal(_)));
        let taken_apart = match terms.iter().all(is_deep) {
            true => self.entries(terms, name).map(Term::Map).or_else(|| self.items(terms, name)),
            false => self.reference(terms, name),
        };
        taken_apart.unwrap_or_else(|| self.column(terms, name))
    }

    fn entries(&mut self, terms: &[&Term], parent: &str) -> Option<TermEntries> {
        let maps = terms.iter().map(|term| if let Term::Map(entries) = term { Some(entries) } else { None });
        let maps: Vec<_> = maps.collect::<Option<_>>()?;
        let keys = |entries: &TermEntries| entries.iter().map(|(key, _)| key.clone()).collect::<Vec<_>>();
        let shared = keys(maps.first()?);
        maps.iter().all(|entries| keys(entries) == shared).then_some(())?;
        let entry = |(position, key): (usize, String)| {
            let values: Vec<_> =
                maps.iter().filter_map(|entries| entries.get(position)).map(|(_, value)| value).collect();
            // The `name` in an item of `flavors` is the `flavor`.
            let name = if key == "name" && !parent.is_empty() { parent.trim_end_matches('s') } else { &key };
            let value = self.template(&values, name);
            (key, value)
        };
        Some(shared.into_iter().enumerate().map(entry).collect())
    }

    fn items(&mut self, terms: &[&Term], name: &str) -> Option<Term> {
        let lists = terms.iter().map(|term| if let Term::List(items) = term { Some(items) } else { None });
        let lists: Vec<_> = lists.collect::<Option<_>>()?;
        let length =
            lists.first().map(|first| first.len()).filter(|length| lists.iter().all(|one| one.len() == *length))?;
        let item =
            |position| self.template(&lists.iter().filter_map(|items| items.get(position)).collect::<Vec<_>>(), name);
        Some(Term::List((0..length).map(item).collect()))
    }

    /// References to instances of one resource differ only in their keys.
    fn reference(&mut self, terms: &[&Term], name: &str) -> Option<Term> {
        let Term::Reference { start, end, .. } = terms.first()? else { return None };
        let keys = terms.iter().map(|term| match term {
            Term::Reference { start: own_start, key, end: own_end } if own_start == start && own_end == end => {
                key.as_deref()
            }
            _ => None,
        });
        let key = self.column(&keys.collect::<Option<Vec<_>>>()?, name);
        Some(Term::Reference { start: start.clone(), key: Some(Box::new(key)), end: end.clone() })
    }

    fn column(&mut self, terms: &[&Term], wish: &str) -> Term {
        let cells: Vec<_> = terms.iter().map(|term| (*term).clone()).collect();
        if cells == self.keys {
            return Term::variable("each.key");
        }
        let wish = label(wish);
        let is_free = |name: &String| self.columns.iter().all(|(taken, _)| taken != name);
        let name =
            (2..).map(|number| format!("{wish}_{number}")).find(is_free).filter(|_| !is_free(&wish)).unwrap_or(wish);
        self.columns.push((name.clone(), cells));
        Term::variable(&format!("each.value.{name}"))
    }
}
