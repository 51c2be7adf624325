//! The threads that show what the servers are doing: as events, as a trace or on the status line.

use std::io;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use crossbeam_channel::{select, tick};
use serde::Serialize;
use steadfast::{Event, State, mcp};

use super::Servers;
use super::wait::{FRAME, Wait};
use crate::print::{self, escape, status_line};

fn spawn(watch: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    thread::Builder::new().name("watcher".into()).spawn(watch)
}

/// Gives `show` each event until the shutdown, with its server's name if there are several.
pub fn follow(
    servers: &Servers,
    mut show: impl FnMut(Option<&str>, Event) + Send + 'static,
) -> io::Result<JoinHandle<()>> {
    match servers {
        Servers::One(client) => {
            let events = client.events();
            spawn(move || events.iter().for_each(|event| show(None, event)))
        }
        Servers::Merged(registry) => {
            let events = registry.events();
            spawn(move || events.iter().for_each(|(server, event)| show(Some(&server), event)))
        }
    }
}

pub fn print_event(server: Option<&str>, event: Event) {
    #[derive(Serialize)]
    struct EventLine<'a> {
        #[serde(skip_serializing_if = "Option::is_none")]
        server: Option<&'a str>,
        #[serde(flatten)]
        event: Event,
    }
    print::event(&EventLine { server, event });
}

pub fn print_trace(server: Option<&str>, event: Event) {
    let (arrow, message) = match event {
        Event::Sending { message, .. } => ('>', message),
        Event::Received { message, .. } => ('<', message),
        Event::Lagged => {
            return print::message("the trace has a gap here, as messages came too fast");
        }
        _ => return,
    };
    let server = server.map(|name| format!("{name} ")).unwrap_or_default();
    print::stderr(
        &(escape::inline(&format!("{server}{arrow} {}", message.replace(['\r', '\n'], " ")))
            + "\n"),
    );
}

/// Hosts keep their servers' stderr as a log, so the server's own goes there too.
pub fn proxy_log() -> impl FnMut(Option<&str>, Event) + Send {
    let mut last_causes = std::collections::HashMap::new();
    move |server, event| {
        let whose = server.map(|name| format!("{name}: ")).unwrap_or_default();
        let message = match event {
            Event::Stderr { line, .. } => {
                return print::stderr(&(escape::lines(&(whose + &line)) + "\n"));
            }
            Event::Transition(change) if change.to == State::Recovering => {
                // A merged server is tried for as long as it is broken.
                let last = last_causes.insert(whose.clone(), change.cause.clone());
                if server.is_some() && last.as_ref() == Some(&change.cause) {
                    return;
                }
                format!("the server failed: {}", change.cause)
            }
            Event::Transition(change) if change.to == State::Running => {
                match last_causes.remove(&whose) {
                    Some(_) if server.is_some() => "the server is back".into(),
                    _ => return,
                }
            }
            Event::Skipped { what, .. } => format!("skipped {what}"),
            Event::SubscriptionLost { topic, cause, .. } => {
                format!("lost the subscription to {topic}: {cause}")
            }
            _ => return,
        };
        print::message(&(whose + &message));
    }
}

/// Until all have shut down, draws `wait` for a client that is busy.
pub fn draw(clients: Vec<mcp::Client>, wait: Arc<Wait>) -> io::Result<JoinHandle<()>> {
    let is_busy = |client: &&mcp::Client| {
        client.in_flight() > 0 || matches!(client.state(), State::Starting | State::Recovering)
    };
    let (events, frames) = (Vec::from_iter(clients.iter().map(mcp::Client::events)), tick(FRAME));
    spawn(move || {
        for (client, events) in clients.iter().zip(events) {
            loop {
                select! {
                    recv(frames) -> _ => wait.draw(clients.iter().find(is_busy).unwrap_or(client)),
                    recv(events) -> event => if event.is_err() { break },
                }
            }
        }
        drop(status_line::erase());
    })
}
