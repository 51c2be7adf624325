//! `steadfast completions`

use clap::Args;
use clap_complete::Shell;

use crate::print;
use crate::status::{Outcome, Status};

const HELP: &str = "\
To load it in every new shell:
  bash        echo 'source <(steadfast completions bash)' >> ~/.bashrc
  zsh         echo 'source <(steadfast completions zsh)' >> ~/.zshrc     (after compinit)
  fish        steadfast completions fish > ~/.config/fish/completions/steadfast.fish
  powershell  Add-Content $PROFILE 'steadfast completions powershell | Out-String | iex'";

/// Print a script that completes commands and flags in a shell
#[derive(Args)]
#[command(after_help = HELP)]
pub struct Completions {
    /// The shell that will read the script
    shell: Shell,
}

impl Completions {
    pub fn run(self) -> Outcome {
        // Not straight to stdout, since the generator panics if that is closed.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut crate::command_line(), "steadfast", &mut script);
        print::result(&String::from_utf8_lossy(&script))?;
        Ok(Status::Success)
    }
}
