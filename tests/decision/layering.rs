//! The shape of the source, which the compiler cannot check within one crate.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use syn::visit::{self, Visit};
use syn::{Item, UseTree};

/// Each may use those before it, and nothing else of the crate.
const PURE_LAYERS: [&str; 12] = [
    "text",
    "json",
    "yaml",
    "model",
    "snapshot",
    "policy",
    "simulate",
    "rewrite",
    "notes",
    "decision",
    "scenario",
    "admission",
];
const IMPURE: [&str; 11] = [
    "tokio",
    "kube::",
    "axum",
    "tracing",
    "async ",
    "std::fs",
    "std::net",
    "std::env",
    "std::thread",
    "::now(",
    "println!",
];

/// A module's path below the crate's root.
type Module = Vec<String>;

#[derive(Default)]
struct Source {
    code: String,
    /// Every path that it names, as written.
    paths: Vec<Vec<String>>,
    /// What `pub use` gives each name.
    exports: BTreeMap<String, Vec<String>>,
}

fn flatten(tree: &UseTree, prefix: Vec<String>, paths: &mut Vec<Vec<String>>) {
    let with = |name: &syn::Ident| [prefix.clone(), vec![name.to_string()]].concat();
    match tree {
        UseTree::Path(path) => flatten(&path.tree, with(&path.ident), paths),
        UseTree::Name(name) => paths.push(with(&name.ident)),
        UseTree::Rename(name) => paths.push(with(&name.ident)),
        UseTree::Glob(_) => paths.push(prefix),
        UseTree::Group(group) => group.items.iter().for_each(|item| flatten(item, prefix.clone(), paths)),
    }
}

impl Visit<'_> for Source {
    fn visit_item(&mut self, item: &Item) {
        let Item::Use(import) = item else { return visit::visit_item(self, item) };
        let mut paths = Vec::new();
        flatten(&import.tree, Vec::new(), &mut paths);
        if matches!(import.vis, syn::Visibility::Inherited) {
            self.paths.extend(paths);
        } else {
            self.exports.extend(paths.into_iter().map(|path| (path.last().unwrap().clone(), path)));
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.paths.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        }
        visit::visit_path(self, path);
    }

    fn visit_visibility(&mut self, _: &syn::Visibility) {}
}

fn read(folder: &Path, parent: &Module, sources: &mut BTreeMap<Module, Source>) {
    for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_stem().unwrap().to_str().unwrap();
        let module = [parent.clone(), vec![name.into()]].concat();
        if path.is_dir() {
            read(&path, &module, sources);
        } else if path.extension().is_some_and(|extension| extension == "rs") && name != "tests" {
            let text = std::fs::read_to_string(&path).unwrap().replace("#[cfg(test)]\nmod tests;", "");
            let code = text.split("\n#[cfg(test)]").next().unwrap();
            let mut source = Source { code: code.into(), ..Source::default() };
            source.visit_file(&syn::parse_file(code).unwrap());
            sources.insert(module, source);
        }
    }
}

fn sources() -> BTreeMap<Module, Source> {
    let mut sources = BTreeMap::new();
    read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &Vec::new(), &mut sources);
    assert!(sources.len() > 100);
    sources
}

/// The file that defines what `path` names in `from`. `None` if it is not the crate's.
fn resolve(from: &Module, path: &[String], sources: &BTreeMap<Module, Source>) -> Option<Module> {
    let mut module = from.clone();
    for (at, segment) in path.iter().enumerate() {
        let child = [module.clone(), vec![segment.clone()]].concat();
        match segment.as_str() {
            "crate" => module.clear(),
            "super" => drop(module.pop()),
            "self" => {}
            _ if sources.contains_key(&child) => module = child,
            _ if at == 0 => return None,
            _ => {
                let export = sources.get(&module)?.exports.get(segment);
                return export.map_or(Some(module.clone()), |path| resolve(&module, path, sources));
            }
        }
    }
    Some(module)
}

fn imports(sources: &BTreeMap<Module, Source>) -> BTreeMap<Module, BTreeSet<Module>> {
    let of = |module: &Module| sources[module].paths.iter().filter_map(|path| resolve(module, path, sources)).collect();
    sources.keys().map(|module| (module.clone(), of(module))).collect()
}

#[test]
fn pure_modules_import_only_lower_pure_modules() {
    let sources = sources();
    let rank = |module: &Module| PURE_LAYERS.iter().position(|layer| *layer == module[0]);
    for (module, imported) in imports(&sources).iter().filter(|(module, _)| rank(module).is_some()) {
        let above = imported.iter().find(|other| rank(other).is_none() || rank(other) > rank(module));
        assert_eq!(above, None, "in {module:?}");
        assert_eq!(IMPURE.iter().find(|word| sources[module].code.contains(**word)), None, "in {module:?}");
    }
}

#[test]
fn no_import_circle_spans_more_than_two_files() {
    let imports = imports(&sources());
    let reachable_from = |start: &Module| {
        let (mut reached, mut open) = (BTreeSet::new(), vec![start]);
        while let Some(module) = open.pop() {
            open.extend(imports.get(module).into_iter().flatten().filter(|next| reached.insert((*next).clone())));
        }
        reached
    };
    let reach: BTreeMap<&Module, BTreeSet<Module>> =
        imports.keys().map(|module| (module, reachable_from(module))).collect();
    let mut circles = BTreeSet::new();
    for (module, reached) in &reach {
        let circle: Vec<&Module> =
            reached.iter().filter(|other| reach.get(other).is_some_and(|back| back.contains(*module))).collect();
        if circle.len() > 2 {
            let describe = |file: &&Module| {
                let within = imports[*file].iter().filter(|other| circle.contains(other) && other != file);
                format!("{} uses {}", file.join("/"), Vec::from_iter(within.map(|other| other.join("/"))).join(" "))
            };
            circles.insert(Vec::from_iter(circle.iter().map(describe)));
        }
    }
    assert!(circles.is_empty(), "{circles:#?}");
}

#[test]
fn only_the_workload_table_and_the_controllers_name_a_kind_of_workload() {
    let may_name_them = ["model/kind", "model/workload", "simulate/controller"];
    for (module, source) in sources() {
        let path = module.join("/");
        let named = ["Kind::Deployment", "Kind::StatefulSet", "Kind::DaemonSet"]
            .into_iter()
            .find(|kind| source.code.contains(kind));
        assert!(
            named.is_none() || may_name_them.iter().any(|allowed| path.starts_with(allowed)),
            "{path} names {named:?}"
        );
    }
}
