//! The product's main job, from start to audit.

use std::time::Duration;

use anyhow::Result;

use crate::fleet;
use crate::setup::Setup;

pub fn run(setup: &Setup) -> Result<()> {
    let program = setup.built_product()?;
    let scene = setup.scene()?;
    let stuck = fleet::create(&scene, fleet::STUCK);

    let line = fleet::deprovision();
    println!(
        "\n$ downshift {}\n",
        line.replace("{ns}", scene.namespace())
            .replace("{creds}", "azure-creds.json")
    );
    let downshift = scene.product(program);
    let outcome = downshift
        .shown()
        .timeout(Duration::from_mins(15))
        .run(&line);

    let report = downshift.audit(&outcome, &stuck);
    print!("\n{report}");
    fleet::require_cleared(&outcome, &report)
}
