//! The flags, which the parent module describes.

use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use super::faults::{self, CallFault, Fault, ProcessFault};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Era {
    #[default]
    Legacy,
    Modern,
    Dual,
}

#[derive(Default)]
pub enum Listen {
    #[default]
    Stdio,
    Unix(String),
    Tcp(u16),
}

#[derive(Default)]
pub struct Options {
    pub args: Vec<String>,
    pub journal: PathBuf,
    pub era: Era,
    pub protocol_version: String,
    pub ttl_ms: u64,
    pub page_size: Option<usize>,
    pub listen: Listen,
    pub faults: Vec<Fault<ProcessFault>>,
    pub call_fault: Option<Fault<CallFault>>,
    pub on_call: usize,
    pub first_starts: Option<usize>,
    pub lifetime: Duration,
    /// Set in a grandchild: the file that lets it read, or empty if it never does.
    pub grandchild: Option<String>,
}

const NO_JOURNAL: &str = "/dev/null";

impl Options {
    pub fn parse(args: Vec<String>) -> Result<Self, String> {
        let mut options = Self {
            journal: NO_JOURNAL.into(),
            protocol_version: "2025-11-25".into(),
            ttl_ms: 60_000,
            on_call: 1,
            lifetime: Duration::from_secs(120),
            ..Self::default()
        };
        let mut words = args.iter();
        while let Some(flag) = words.next().filter(|word| *word != "--") {
            if flag == "--help" {
                faults::print("For --fault:", ProcessFault::TABLE);
                faults::print("For --call-fault, or a call's `fault` argument:", CallFault::TABLE);
                std::process::exit(0);
            }
            let value = words.next().ok_or_else(|| format!("{flag} needs a value"))?;
            options.set(flag, value).map_err(|error| format!("{flag}: {error}"))?;
        }
        if options.first_starts.is_some() && !options.has_journal() {
            return Err("--first-starts needs --journal".into());
        }
        Ok(Self { args, ..options })
    }

    pub fn has_journal(&self) -> bool {
        self.journal.as_os_str() != NO_JOURNAL
    }

    fn set(&mut self, flag: &str, value: &str) -> Result<(), String> {
        match (flag, value) {
            ("--journal", _) => self.journal = value.into(),
            ("--era", "legacy") => self.era = Era::Legacy,
            ("--era", "modern") => self.era = Era::Modern,
            ("--era", "dual") => self.era = Era::Dual,
            ("--era", _) => {
                return Err(format!("expected legacy, modern or dual, found `{value}`"));
            }
            ("--protocol-version", _) => self.protocol_version = value.into(),
            ("--ttl-ms", _) => self.ttl_ms = number(value)?,
            ("--page-size", _) => self.page_size = Some(number(value)?),
            ("--unix", _) => self.listen = Listen::Unix(value.into()),
            ("--tcp", _) => self.listen = Listen::Tcp(number(value)?),
            ("--fault", _) => self.faults.push(Fault::parse(ProcessFault::TABLE, value)?),
            ("--call-fault", _) => self.call_fault = Some(Fault::parse(CallFault::TABLE, value)?),
            ("--on-call", _) => self.on_call = number(value)?,
            ("--first-starts", _) => self.first_starts = Some(number(value)?),
            ("--lifetime", _) => self.lifetime = Duration::from_secs(number(value)?),
            ("--as-grandchild", _) => self.grandchild = Some(value.into()),
            _ => return Err("unknown flag".into()),
        }
        Ok(())
    }
}

fn number<T: FromStr>(text: &str) -> Result<T, String> {
    text.parse().map_err(|_| format!("`{text}` is not a whole number in range"))
}
