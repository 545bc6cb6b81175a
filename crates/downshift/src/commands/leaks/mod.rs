mod forget;
mod list;
mod settle;

use clap::Subcommand;

use crate::exit::Result;

/// Work with the ledger of cloud resources that outlived their objects
#[derive(Debug, Subcommand)]
pub enum Command {
    List(list::Args),
    Settle(Box<settle::Args>),
    Forget(forget::Args),
}

pub async fn run(command: Command) -> Result {
    match command {
        Command::List(args) => list::run(args).await,
        Command::Settle(args) => settle::run(*args).await,
        Command::Forget(args) => forget::run(args).await,
    }
}
