//! `--save`: a result's images, audio and blobs as files. The server chooses no part of a name.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use clap::Args;
use serde_json::value::RawValue;

use crate::json::{self, Object};
use crate::print::{self, content::Saved};
use crate::status::{Failure, Status};

const EXTENSIONS: [(&str, &str); 13] = [
    ("image/png", "png"),
    ("image/jpeg", "jpg"),
    ("image/gif", "gif"),
    ("image/webp", "webp"),
    ("image/svg+xml", "svg"),
    ("audio/wav", "wav"),
    ("audio/mpeg", "mp3"),
    ("audio/ogg", "ogg"),
    ("application/pdf", "pdf"),
    ("application/json", "json"),
    ("application/zip", "zip"),
    ("application/gzip", "gz"),
    ("text/plain", "txt"),
];

#[derive(Args)]
pub struct Save {
    /// Write images, audio and blobs to new files in this folder, and print their paths
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,
}

impl Save {
    /// Before the call, which must not run if its result has nowhere to go.
    pub fn prepare(&self) -> Result<(), Failure> {
        let Some(folder) = &self.save else { return Ok(()) };
        let tried = fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder));
        tried.map(drop).map_err(|error| {
            Failure::usage(format!("--save: cannot write in {}: {error}", folder.display()))
        })
    }

    /// Saves and prints a result. If a part cannot be saved, all is printed as JSON, so that nothing is lost.
    pub fn print(
        &self,
        reply: &RawValue,
        as_json: bool,
        plain: impl FnOnce(&Object<'_>, &Saved<'_>) -> Option<String>,
    ) -> Result<(), Failure> {
        let (mut saved, mut number) = (Saved::default(), 0);
        for (folder, (block, members)) in
            self.save.iter().flat_map(|it| binaries(reply).into_iter().map(move |part| (it, part)))
        {
            match write(folder, &members, &mut number) {
                Ok(path) => saved.0.push((block, path)),
                Err(error) => {
                    print::result(&json::line(reply.get()))?;
                    return Err(Failure::new(
                        Status::Failed,
                        format!("the server answered, but its content cannot be saved: {error}"),
                    ));
                }
            }
        }
        for (_, path) in saved.0.iter().filter(|_| as_json) {
            print::message(&format!("saved {}", path.display()));
        }
        print::reply(reply, as_json, |result| plain(result, &saved))
    }
}

/// The blocks that hold Base64, in a result of a tool, a resource or a prompt.
fn binaries(json: &RawValue) -> Vec<(&RawValue, Object<'_>)> {
    let Some(members) = Object::of(json) else {
        let items: Vec<&RawValue> = serde_json::from_str(json.get()).unwrap_or_default();
        return items.into_iter().flat_map(binaries).collect();
    };
    let is_media = members.text("type").is_some_and(|it| it == "image" || it == "audio");
    if members.get(if is_media { "data" } else { "blob" }).is_some() {
        return vec![(json, members)];
    }
    let inner = ["content", "contents", "messages", "resource"].map(|name| members.get(name));
    inner.into_iter().flatten().flat_map(binaries).collect()
}

fn write(folder: &Path, block: &Object<'_>, number: &mut u64) -> io::Result<PathBuf> {
    let (stem, member) = match block.text("type").as_deref() {
        Some("image") => ("image", "data"),
        Some("audio") => ("audio", "data"),
        _ => ("blob", "blob"),
    };
    let mut digits = block.text(member).ok_or_else(|| io::Error::other("its data is no text"))?;
    digits.retain(|it| !it.is_ascii_whitespace());
    let bytes = BASE64_STANDARD_NO_PAD.decode(digits.trim_end_matches('='));
    let bytes = bytes.map_err(|error| io::Error::other(format!("it is not Base64: {error}")))?;
    let kind = block.text("mimeType").unwrap_or_default().to_ascii_lowercase();
    let known = EXTENSIONS.iter().find(|(known, _)| kind.split(';').next() == Some(known));
    loop {
        *number += 1;
        let path = folder.join(format!("{stem}-{number}.{}", known.map_or("bin", |it| it.1)));
        // This neither overwrites a file nor follows a link.
        match File::create_new(&path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            file => {
                return file?
                    .write_all(&bytes)
                    .inspect_err(|_| _ = fs::remove_file(&path))
                    .map(|()| path);
            }
        }
    }
}
