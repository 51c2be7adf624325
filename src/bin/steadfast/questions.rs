//! Puts a server's questions to the user at the terminal.

use std::io::{self, BufRead, IsTerminal, Read};

use serde_json::{Map, Value};
use steadfast::mcp::{Builder, Context, Elicitation, Elicited, UrlElicitation};

use crate::browser::open_browser;
use crate::print::{self, escape, status_line};
use crate::schema::{Parameter, Schema};

const MAX_ANSWER: u64 = 1 << 20;

pub fn are_possible() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

pub fn answer_on_terminal(builder: Builder) -> Builder {
    builder
        .on_elicitation(|form, context| Ok(one_at_a_time(context, || fill_in(form, context))))
        .on_url_elicitation(|page, context| Ok(one_at_a_time(context, || visit(page, context))))
}

/// The end of the input dismisses a question.
fn one_at_a_time(context: &Context, ask: impl FnOnce() -> Option<Elicited>) -> Elicited {
    let _alone = status_line::PAUSED.lock();
    (!context.is_cancelled()).then(ask).flatten().unwrap_or(Elicited::Cancel)
}

fn say(text: &str) {
    print::stderr(&(escape::lines(text) + "\n"));
}

fn read(prompt: &str, context: &Context) -> Option<String> {
    print::stderr(&escape::inline(prompt));
    let mut line = String::new();
    io::stdin().lock().take(MAX_ANSWER).read_line(&mut line).ok()?;
    Some(line.strip_suffix('\n')?.trim_end_matches('\r').to_owned())
        .filter(|_| !context.is_cancelled())
}

fn yes_or_no(answer: &str) -> Option<bool> {
    match answer.trim().to_lowercase().as_str() {
        "y" | "yes" | "true" => Some(true),
        "n" | "no" | "false" => Some(false),
        _ => None,
    }
}

/// Nothing is agreed to by an empty line.
fn confirm(question: &str, context: &Context) -> Option<bool> {
    loop {
        if let Some(answer) = yes_or_no(&read(&format!("{question} [y/n] "), context)?) {
            return Some(answer);
        }
    }
}

fn visit(page: &UrlElicitation, context: &Context) -> Option<Elicited> {
    say(&format!("The server asks: {}", page.message));
    let Some(url) =
        url::Url::parse(&page.url).ok().filter(|it| ["https", "http"].contains(&it.scheme()))
    else {
        say("It is declined, since its address is not on the web.");
        return Some(Elicited::Decline);
    };
    say(&format!("  {url}"));
    if !confirm(&format!("Open this page at {}?", url.host_str().unwrap_or_default()), context)? {
        return Some(Elicited::Decline);
    }
    if let Err(error) = open_browser(url.as_str()) {
        say(&format!("No browser could be started ({error}), so open it yourself."));
    }
    // A server may look for the outcome as soon as it has the answer.
    read("Press Enter when you are done there. ", context).map(|_| Elicited::Accept(Map::new()))
}

fn fill_in(form: &Elicitation, context: &Context) -> Option<Elicited> {
    say(&format!("The server asks: {}", form.message));
    let (fields, mut answers) = (Schema::of(&form.requested_schema).parameters(), Map::new());
    if !fields.is_empty() {
        say("An empty line leaves a field out, or takes its default. Ctrl-D dismisses the form.");
    }
    for field in &fields {
        answers.insert(field.name.to_owned(), ask(field, context)?);
    }
    let is_accepted =
        confirm(if fields.is_empty() { "Accept?" } else { "Send these answers?" }, context)?;
    Some(if is_accepted { Elicited::Accept(answers) } else { Elicited::Decline })
}

fn ask(
    Parameter { name, schema, is_required }: &Parameter<'_>,
    context: &Context,
) -> Option<Value> {
    schema.get("description").as_str().iter().for_each(|text| say(&format!("  {text}")));
    let (label, default) = (schema.get("title").as_str().unwrap_or(name), schema.get("default"));
    let note = match default {
        Value::Null if *is_required => ", required".into(),
        Value::Null => String::new(),
        default => format!(", default {default}"),
    };
    loop {
        let line = read(&format!("{label} ({}{note}): ", schema.in_words()), context)?;
        let value = match line.as_str() {
            "" if *is_required && default.is_null() => Err("it is required".into()),
            "" => Ok(Value::Null),
            text => parse(*schema, text),
        };
        match value {
            Ok(value) => return Some(value),
            Err(why) => say(&format!("  Try again: {why}.")),
        }
    }
}

fn parse(schema: Schema<'_>, text: &str) -> Result<Value, String> {
    let number = || serde_json::from_str::<serde_json::Number>(text).ok();
    let (value, bounds) = match schema.types().first().copied() {
        Some("boolean") => (yes_or_no(text).ok_or("answer y or n")?.into(), None),
        Some("integer") => (
            number().filter(|it| !it.is_f64()).ok_or("give a whole number")?.into(),
            Some(["minimum", "maximum"]),
        ),
        Some("number") => (number().ok_or("give a number")?.into(), Some(["minimum", "maximum"])),
        Some("array") => {
            let items = text.split(',').map(|item| parse(schema.items(), item.trim()));
            (
                items
                    .collect::<Result<Value, _>>()
                    .map_err(|why| why + ", with commas between them")?,
                Some(["minItems", "maxItems"]),
            )
        }
        _ => (Value::from(text), Some(["minLength", "maxLength"])),
    };
    let size =
        value.as_f64().unwrap_or(value.as_array().map_or(text.chars().count(), Vec::len) as f64);
    for (bound, is_lower) in bounds.into_iter().flatten().zip([true, false]) {
        if let Some(limit) =
            schema.get(bound).as_f64().filter(|it| if is_lower { size < *it } else { size > *it })
        {
            return Err(format!("its {bound} is {limit}"));
        }
    }
    match schema.choices() {
        choices if choices.is_empty() || choices.contains(&&value) => Ok(value),
        _ => Err(format!("choose from {}", schema.in_words())),
    }
}
