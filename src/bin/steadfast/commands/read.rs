//! `steadfast read`

use clap::Args;
use serde_json::value::RawValue;
use steadfast::Request;

use crate::json::Object;
use crate::print::content;
use crate::print::content::Saved;
use crate::save::Save;
use crate::server::{self, Runner};
use crate::status::{self, Outcome, Status};

/// Print one resource; --save writes binary data to a file
#[derive(Args)]
#[command(override_usage = server::usage("read URI"), after_help = status::HELP)]
pub struct Read {
    /// The resource's URI, as `steadfast resources` lists it
    uri: String,

    #[command(flatten)]
    save: Save,

    #[command(flatten)]
    server: server::Options,
}

impl Read {
    pub fn run(self) -> Outcome {
        self.save.prepare()?;
        Runner::run_one(&self.server, |runner, client| {
            let request = Request::new("resources/read").param("uri", &self.uri);
            let result = runner.request(client, "resources/read", request)?;
            self.save.print(&result, self.server.json, plain)?;
            Ok(Status::Success)
        })
    }
}

fn plain(result: &Object<'_>, saved: &Saved<'_>) -> Option<String> {
    let contents = result.array("contents")?;
    // A lone text gets nothing added, so that it can be saved as the file that it is.
    let text = |only: &RawValue| Object::of(only)?.text("text");
    let lone = if let [only] = contents[..] { text(only) } else { None };
    lone.or_else(|| Some(contents.into_iter().map(|it| content::resource(it, saved)).collect()))
}
