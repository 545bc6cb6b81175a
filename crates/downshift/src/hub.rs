//! Where the layers above a HostedCluster are.

use downshift_kube::{Hub, Kube};

use crate::args::KubeArgs;
use crate::exit::{Failure, Result};

#[derive(Debug, Clone, clap::Args)]
pub struct HubArgs {
    /// The kubeconfig context of the hub that has the ManagedClusters, ManifestWorks or Argo CD Applications [default: the management cluster]
    #[arg(
        global = true,
        long,
        value_name = "NAME",
        help_heading = "Management cluster"
    )]
    pub hub_context: Vec<String>,
}

pub fn shell_word(text: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "/._-:@".contains(c);
    match !text.is_empty() && text.chars().all(is_plain) {
        true => text.to_owned(),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}

impl HubArgs {
    pub async fn connect(&self, args: &KubeArgs, here: &Kube) -> Result<Hub> {
        let Some(context) = self.hub_context.first() else {
            return Ok(Hub::on(here));
        };
        if self.hub_context.iter().any(|it| it != context) {
            return Err(Failure::bad_input(format_args!(
                "--hub-context was given as {}; run the command once for each hub",
                self.hub_context.join(" and ")
            )));
        }
        let hub = Kube::connect(&args.target_in(Some(context))).await;
        let hub =
            hub.map_err(|why| Failure::from(why).about(format_args!("--hub-context {context}")))?;
        Ok(Hub::apart(here, hub, shell_word(context))?)
    }
}
