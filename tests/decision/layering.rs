//! The core stays pure, and each layer sees only those below it. Within one crate, the compiler cannot check that.

use std::path::{Path, PathBuf};

const LAYERS: [&str; 7] = ["model", "snapshot", "policy", "simulate", "rewrite", "decision", "admission"];
const OUTSIDE: [&str; 5] = ["cli", "cluster", "metrics", "server", "tls"];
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

fn files(path: &Path) -> Vec<PathBuf> {
    let inner = std::fs::read_dir(path)
        .into_iter()
        .flatten()
        .flat_map(|entry| files(&entry.unwrap().path().with_extension("")));
    inner.chain(Some(path.with_extension("rs")).filter(|file| file.exists())).collect()
}

#[test]
fn pure_modules_import_only_lower_pure_modules() {
    for (at, layer) in LAYERS.iter().enumerate() {
        let above = LAYERS[at + 1..].iter().chain(&OUTSIDE).map(|module| format!("crate::{module}"));
        let forbidden: Vec<String> = above.chain(IMPURE.map(String::from)).collect();
        let sources = files(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(layer));
        assert!(sources.len() > 1, "{layer} has no sources");
        for file in sources {
            let text = std::fs::read_to_string(&file).unwrap();
            let code = text.split("#[cfg(test)]").next().unwrap();
            assert_eq!(forbidden.iter().find(|word| code.contains(word.as_str())), None, "in {}", file.display());
        }
    }
}
