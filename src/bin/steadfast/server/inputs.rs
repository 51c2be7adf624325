//! The values that a config file's application would ask its user for.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use clap::Args;
use steadfast::registry::{Config, ConfigReader};

use crate::status::Failure;

/// One byte more than a value may have, which shows that a file is too long.
const MAX_FILE: u64 = (1 << 20) + 1;

#[derive(Args)]
pub struct Inputs {
    /// The value of ${input:ID} in the config file; repeatable
    #[arg(long, value_name = "ID=VALUE")]
    input: Vec<String>,

    /// The same from a file, which keeps a secret off the command line; repeatable
    #[arg(long, value_name = "ID=PATH")]
    input_file: Vec<String>,
}

impl Inputs {
    /// For a command line that names no config file.
    pub fn refuse(&self) -> Result<(), Failure> {
        match self.input.is_empty() && self.input_file.is_empty() {
            true => Ok(()),
            false => Err(Failure::usage("--input and --input-file need --config")),
        }
    }

    pub fn read_config(&self, file: &Path) -> Result<Config, Failure> {
        let mut reader = ConfigReader::new();
        for word in &self.input {
            let (id, value) = split(word, "--input takes ID=VALUE")?;
            reader = reader.input(id, value);
        }
        for word in &self.input_file {
            let (id, path) = split(word, "--input-file takes ID=PATH")?;
            reader = reader.input(id, read_secret(&format!("--input-file {id}"), path.as_ref())?);
        }
        Ok(reader.read(file)?)
    }
}

/// A file's text, without its final line breaks.
pub fn read_secret(flag: &str, path: &Path) -> Result<String, Failure> {
    let mut text = String::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE).read_to_string(&mut text))
        .map_err(|error| Failure::usage(format!("{flag}: cannot read it: {error}")))?;
    if text.len() as u64 == MAX_FILE {
        return Err(Failure::usage(format!("{flag}: it is larger than 1 MiB")));
    }
    Ok(text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).to_owned())
}

/// The error does not quote the word, which may be a secret.
fn split<'a>(word: &'a str, usage: &str) -> Result<(&'a str, &'a str), Failure> {
    word.split_once('=').filter(|(id, _)| !id.is_empty()).ok_or_else(|| Failure::usage(usage))
}
