//! `regtune completions`.

use super::{CommandLine, Status};
use crate::system::output;
use anyhow::Result;
use clap::{Command, CommandFactory};
use clap_complete::Shell;

/// Print a script that completes regtune's commands and options in a shell
#[derive(clap::Args)]
#[command(after_help = "Examples:
  regtune completions bash > ~/.local/share/bash-completion/completions/regtune
  regtune completions zsh > ~/.zfunc/_regtune
  regtune completions fish > ~/.config/fish/completions/regtune.fish")]
pub struct Arguments {
    shell: Shell,
}

pub fn run(Arguments { shell }: Arguments) -> Result<Status> {
    // The generator would offer hidden commands too.
    let all = CommandLine::command();
    let visible = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let mut command = Command::new("regtune").version(env!("CARGO_PKG_VERSION")).subcommands(visible);
    // It also panics when a write fails, as it does on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "regtune", &mut script);
    output::text(&String::from_utf8(script)?)?;
    Ok(Status::Done)
}
