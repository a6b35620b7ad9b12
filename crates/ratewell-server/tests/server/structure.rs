//! Imports run one way in every crate, as docs/internals/architecture.md says.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use syn::visit::{self, Visit};
use syn::{ItemMod, ItemUse, UseTree};

/// A module's path from the crate's root.
type Module = Vec<String>;

/// Every path that a file spells out, apart from those in its tests.
#[derive(Default)]
struct Paths(Vec<Vec<String>>);

impl Paths {
    fn add_tree(&mut self, mut start: Vec<String>, tree: &UseTree) {
        match tree {
            UseTree::Path(path) => {
                start.push(path.ident.to_string());
                self.add_tree(start, &path.tree);
            }
            UseTree::Group(group) => group
                .items
                .iter()
                .for_each(|tree| self.add_tree(start.clone(), tree)),
            UseTree::Name(syn::UseName { ident })
            | UseTree::Rename(syn::UseRename { ident, .. }) => {
                start.push(ident.to_string());
                self.0.push(start);
            }
            UseTree::Glob(_) => self.0.push(start),
        }
    }
}

impl Visit<'_> for Paths {
    fn visit_item_use(&mut self, item: &ItemUse) {
        self.add_tree(Vec::new(), &item.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.0.push(
                path.segments
                    .iter()
                    .map(|segment| segment.ident.to_string())
                    .collect(),
            );
        }
        visit::visit_path(self, path);
    }

    fn visit_item_mod(&mut self, _: &ItemMod) {}
}

fn read_modules(folder: &Path, parent: &Module, modules: &mut BTreeMap<Module, Paths>) {
    for path in folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
    {
        let mut module = parent.clone();
        let name = path.file_stem().unwrap().to_str().unwrap();
        if name == "tests" || path.is_file() && path.extension().is_none_or(|it| it != "rs") {
            continue;
        }
        if !["mod", "lib", "main"].contains(&name) {
            module.push(name.into());
        }
        if path.is_dir() {
            read_modules(&path, &module, modules);
        } else {
            modules
                .entry(module)
                .or_default()
                .visit_file(&syn::parse_file(&fs::read_to_string(path).unwrap()).unwrap());
        }
    }
}

/// The module of this crate that a path leads into.
fn target(from: &Module, path: &[String], modules: &BTreeMap<Module, Paths>) -> Option<Module> {
    let supers = path.iter().take_while(|name| *name == "super").count();
    let mut target = match path[0].as_str() {
        "crate" => path[1..].to_vec(),
        "super" => [&from[..from.len() - supers], &path[supers..]].concat(),
        _ => return None,
    };
    while !modules.contains_key(&target) {
        target.pop();
    }
    Some(target)
}

/// Each import, as an edge between the two modules that are side by side. A parent counts as
/// importing its children.
fn imports(modules: &BTreeMap<Module, Paths>) -> BTreeSet<(Module, Module)> {
    let mut edges = BTreeSet::new();
    for (from, paths) in modules {
        for to in paths
            .0
            .iter()
            .filter_map(|path| target(from, path, modules))
        {
            let shared = from
                .iter()
                .zip(&to)
                .take_while(|(one, other)| one == other)
                .count();
            assert!(
                shared < to.len() || to == *from,
                "{from:?} imports from its parent {to:?}"
            );
            if shared < from.len() {
                edges.insert((from[..=shared].to_vec(), to[..=shared].to_vec()));
            }
        }
    }
    edges
}

#[test]
fn no_modules_import_each_other() {
    let crates = testkit::repository()
        .join("crates")
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path().join("src"));
    let others = ["clients/python/src", "clients/node/native", "benches/src"]
        .map(|it| testkit::repository().join(it));
    let mut edge_count = 0;
    for folder in crates.chain(others) {
        let name = folder.display();
        let mut modules = BTreeMap::new();
        read_modules(&folder, &Module::new(), &mut modules);
        let mut edges = imports(&modules);
        edge_count += edges.len();
        // Taking away the imports of modules that import nothing leaves just the cycles.
        while let Some(edge) = edges
            .iter()
            .find(|(_, to)| edges.iter().all(|(from, _)| from != to))
            .cloned()
        {
            edges.remove(&edge);
        }
        assert!(
            edges.is_empty(),
            "{name} has a cycle among these: {edges:#?}"
        );
    }
    assert!(edge_count > 500, "{edge_count}");
}

#[test]
fn the_files_that_the_architecture_page_names_exist() {
    let page =
        fs::read_to_string(testkit::repository().join("docs/internals/architecture.md")).unwrap();
    let is_file_name =
        |word: &&str| word.ends_with(".rs") || word.ends_with(".lua") || word.ends_with('/');
    let names: Vec<_> = page
        .split('`')
        .skip(1)
        .step_by(2)
        .filter(is_file_name)
        .collect();
    assert!(names.len() > 20);
    let roots = [
        "",
        "crates/ratewell",
        "crates/ratewell/src",
        "crates/ratewell-bindings/src",
        "crates/ratewell-replay/src",
        "crates/ratewell/src/store",
        "crates/ratewell-rules/src",
        "crates/ratewell-server/src",
        "clients/php/src",
    ];
    for name in names {
        assert!(
            roots
                .iter()
                .any(|root| testkit::repository().join(root).join(name).exists()),
            "{name}"
        );
    }
}
