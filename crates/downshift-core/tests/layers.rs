//! Keeps the clouds out of the planner, the diagnosis, the ledger and the engine.

use std::fs;
use std::path::{Path, PathBuf};

fn sources(path: &Path) -> Vec<PathBuf> {
    let skipped = ["catalog", "platform", "tests", "lib"];
    if skipped
        .iter()
        .any(|name| path.file_stem().unwrap() == *name)
    {
        return Vec::new();
    }
    match fs::read_dir(path) {
        Ok(entries) => entries
            .flat_map(|it| sources(&it.unwrap().path()))
            .collect(),
        Err(_) => vec![path.to_owned()],
    }
}

#[test]
fn only_the_catalog_and_the_platforms_name_a_cloud() {
    let cloud = regex::Regex::new("(?i)azure|aws|armid|gcp|kubevirt|openstack|powervs").unwrap();
    let files = ["src", "../downshift-engine/src"]
        .map(|it| sources(Path::new(it)))
        .concat();
    assert!(files.len() > 40);
    for file in files {
        let text = fs::read_to_string(&file).unwrap();
        let code = text.lines().take_while(|line| *line != "mod tests {");
        let naming = Vec::from_iter(code.filter(|line| cloud.is_match(line)));
        assert!(naming.is_empty(), "{}: {naming:#?}", file.display());
    }
}
